"""Mixtures of truncated normals: the default head's density, and the proposal of every kind of factor.

    q(e) = Σ_k w_k N(e; mean_k, sd_k²) / Z_k   for |e − middle| ≤ half

Here e = (z − centre) / scale is the residual of the least-squares start, and Z_k is the share of
component k inside the axis's limits. The component is the first axis of every array.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from sktre._backend import Tensor, like, logsumexp, namespace, ndtr, special
from sktre.data.validation import Array
from sktre.parameters.axes import LOG_ROOT_2PI, Axis, DiscreteAxis

_ROOT_HALF = 0.5**0.5
_REACH = 4.0  # how many sds outside the limits a mean may lie, which keeps Z_k clear of zero
_FARTHEST_MEAN = 7.0  # of a normal reference; only an absurd observation is moved, and Z_k stays 1


class Components(NamedTuple):
    log_weight: Tensor
    mean: Tensor
    log_sd: Tensor
    log_inside: Tensor  # log Z_k


def initial_output(n_components: int) -> Array:
    """Network outputs for a mixture of unit variance, close to a normal, with components that differ."""
    mean = np.linspace(-0.5, 0.5, n_components)
    log_sd = 0.2 * np.cos(2.4 * np.arange(n_components)) - 0.1
    mean -= mean.mean()
    sd = np.sqrt((mean**2 + np.exp(2 * log_sd)).mean())
    return np.concatenate([0 * mean, mean / sd, log_sd - np.log(sd)])


def widest(axis: Axis) -> float:
    """The largest sd in z: flat across a uniform reference, or a little wider than a normal one."""
    return 20.0 if axis.bounded else 1.25


def components(raw: Tensor, max_log_sd: Tensor, middle: Tensor, half: Tensor | None) -> Components:
    """Read outputs `(3, K, ...)` as a mixture. Without `half`, the limits are too far away to matter."""
    xp = namespace(raw)
    logits, mean, log_sd = raw
    log_weight = logits - logsumexp(logits + 0)  # on a copy, which logsumexp overwrites
    log_sd = xp.minimum(log_sd.clip(min=-12), max_log_sd)
    if half is None:
        return Components(log_weight, mean, log_sd, 0.0)
    return truncate(log_weight, mean, log_sd, middle, half)


def truncate(log_weight: Tensor, mean: Tensor, log_sd: Tensor, middle: Tensor, half: Tensor) -> Components:
    """Confine the components to `middle` ± `half`. A mean that lies too far outside is pulled in."""
    xp = namespace(mean)
    sd = xp.exp(log_sd)
    offset = mean - middle
    overshoot = (abs(offset) - half - _REACH * sd).clip(min=0)
    distance = abs(offset) - overshoot
    inside = ndtr((half - distance) / sd) - ndtr((-half - distance) / sd)
    return Components(log_weight, mean - xp.sign(offset) * overshoot, log_sd, xp.log(inside))


def log_density(c: Components, e: Tensor) -> Tensor:
    """log q(e). `e` broadcasts against one component's arrays."""
    height = c.log_weight - c.log_sd - c.log_inside - LOG_ROOT_2PI
    terms = e - c.mean
    terms *= namespace(e).exp(-c.log_sd) * _ROOT_HALF
    if isinstance(terms, np.ndarray):  # the innermost loop of Chebyshev sampling
        np.square(terms, out=terms)
        np.subtract(height, terms, out=terms)
        return logsumexp(terms)
    return logsumexp(height - terms * terms)


def log_mass(c: Components, low: Tensor, high: Tensor) -> Tensor:
    """The log probability between `low` and `high`, which must be float64."""
    xp = namespace(low)
    log_ndtr = special(low).log_ndtr
    rate = xp.exp(-c.log_sd)
    # Mirror the interval into the left tail, where the CDF keeps its digits.
    reach = (high - low) / 2 * rate
    near = (reach - abs((low + high) / 2 - c.mean) * rate).clip(min=-1e3)
    top = log_ndtr(near)
    bottom = log_ndtr((near - 2 * reach).clip(min=-2e3))
    log_share_between = xp.log(-xp.expm1((bottom - top).clip(max=-1e-14)))
    return logsumexp(c.log_weight - c.log_inside + top + log_share_between)


@dataclass(frozen=True)
class Mixture:
    """One mixture over z for each of R rows. `centre` is `(R,)`, and the components, over e, are `(K, R)`."""

    axis: Axis
    centre: Array
    scale: float
    log_weight: Array
    mean: Array
    log_sd: Array

    @classmethod
    def normal(cls, axis: Axis, centre: Array, scale: float) -> Self:
        """For each of the means `centre`, one normal with the sd `scale`, cut off at the axis's limits."""
        zeros = np.zeros((1, len(centre)))
        return cls(axis, centre, scale, zeros, zeros, zeros)

    @cached_property
    def parts(self) -> Components:
        middle = like(-self.centre / self.scale, self.mean)
        if self.axis.bounded:
            return truncate(self.log_weight, self.mean, self.log_sd, middle, self.axis.limit / self.scale)
        mean = self.mean.clip(middle - _FARTHEST_MEAN / self.scale, middle + _FARTHEST_MEAN / self.scale)
        return Components(self.log_weight, mean, self.log_sd, np.zeros_like(mean))

    def take(self, rows: Array) -> Self:
        """The mixtures of those rows."""
        parts = Components(*(part.take(rows, axis=1) for part in self.parts))
        taken = replace(
            self, centre=self.centre[rows], log_weight=parts.log_weight, mean=parts.mean, log_sd=parts.log_sd
        )
        vars(taken)["parts"] = parts
        return taken

    def expectation(self) -> Array:
        """The mean of z in each row."""
        log_weight, mean, log_sd, log_inside = self.parts
        if self.axis.bounded:  # a limit pushes a component's mean away from it
            ends = ((np.array([[-1], [1]]) * self.axis.limit - self.centre) / self.scale).astype(mean.dtype)
            distances = (ends[:, None] - mean) * np.exp(-log_sd)
            lower, upper = np.exp(log_sd - log_inside - LOG_ROOT_2PI - np.minimum(distances**2 / 2, 60))
            mean = mean + (lower - upper)
        return self.centre + self.scale * (np.exp(log_weight) * mean).sum(axis=0)

    def log_density(self, z: Array, rows: Array | slice = slice(None)) -> Array:
        """The log density of `z`, `(N, P)`, whose column p belongs to row `rows[p]`."""
        e = ((z - self.centre[rows]) * (1 / self.scale)).astype(self.mean.dtype)
        return log_density(self._columns(rows), e) - float(np.log(self.scale))

    def log_ratio(self, z: Array, rows: Array | slice = slice(None)) -> Array:
        """Like `log_density`, over the reference. On a discrete axis it is the ratio of the cell's masses."""
        if not isinstance(self.axis, DiscreteAxis):
            return self.log_density(z, rows) - self.axis.log_reference(z.astype(self.mean.dtype))
        cell = self.axis.cell(z)
        low = (self.axis.edges[cell] - self.centre[rows]) / self.scale
        high = (self.axis.edges[cell + 1] - self.centre[rows]) / self.scale
        return log_mass(self._columns(rows), low, high) - self.axis.log_mass[cell]

    def _columns(self, rows: Array | slice) -> Components:
        """The components of `rows`, as `(K, 1, P)`."""
        if isinstance(rows, slice):
            return Components(*(part[:, None, rows] for part in self.parts))
        return Components(*(part.take(rows, axis=1)[:, None] for part in self.parts))

    def draw(self, u: Tensor) -> Tensor:
        """Turn uniforms `(R, m)` into draws: u picks a component, and what is left of it the quantile."""
        limit = self.axis.limit
        picked, u = self._pick_components(u)
        sd = self.scale * namespace(u).exp(like(self.log_sd.take(picked), u))
        mean = self.centre[:, None] + self.scale * like(self.mean.take(picked), u)
        farthest = limit + _REACH * sd if self.axis.bounded else _FARTHEST_MEAN
        mean = mean.clip(-farthest, farthest)  # as `parts` moves it
        if self.axis.bounded:
            low = ndtr((-limit - mean) / sd)
            high = ndtr((limit - mean) / sd)
            u = low + u * (high - low)
        return (mean + sd * special(u).ndtri(u)).clip(-limit, limit)

    def _pick_components(self, u: Tensor) -> tuple[Tensor, Tensor]:
        """For each of `u`, a flat index into the `(K, R)` components, and a uniform within that component."""
        xp = namespace(u)
        n_components, n_rows = self.mean.shape
        weight = xp.exp(self.log_weight)
        weight_before = like(np.tri(n_components, k=-1), weight) @ weight
        component = (weight_before[1:, :, None] < like(u, weight)).sum(0, dtype=xp.int16)
        picked = xp.arange(n_rows, device=u.device)[:, None] + n_rows * like(component, component, np.int64)
        within = (u - weight_before.take(picked)) / weight.take(picked).clip(min=1e-30)
        return picked, within.clip(1e-7, 1 - 1e-7)

    def widened(self) -> Self:
        """A proposal that also covers a posterior several times wider than this one, or anywhere."""
        cap = np.log(widest(self.axis) / self.scale)
        ones = np.ones((1, len(self.centre)))
        # Three parts: these components a little wider, the same much wider, and one across the whole axis.
        log_weights = [self.log_weight + np.log(0.6), self.log_weight + np.log(0.3), ones * np.log(0.1)]
        means = [self.mean, self.mean, -self.centre / self.scale]
        log_sds = [np.minimum(self.log_sd + 0.1, cap), np.minimum(self.log_sd + 1.2, cap), ones * cap]
        return replace(self, log_weight=np.vstack(log_weights), mean=np.vstack(means), log_sd=np.vstack(log_sds))

    def edges(self, negligible: float) -> Array:
        """Sorted cuts `(R, E)` that hold all but a `negligible` mass, and fence in every narrow component."""
        low, high = self.extent(negligible)
        sd = np.exp(self.parts.log_sd)
        is_heavy = self.parts.log_weight > np.log(30 * negligible)
        is_narrow = is_heavy & (sd < (high - low) / (60 * self.scale))
        rows = np.flatnonzero(is_narrow.any(axis=0))
        if not rows.size:
            return np.column_stack([low, high])
        fences = _fences(self.parts.mean[:, rows].astype(float), sd[:, rows].astype(float))
        fences = self.centre[rows] + self.scale * fences
        fences = np.where(np.tile(is_narrow[:, rows], (2, 1)), fences, np.inf)
        # A cut that a row does not need lies at its upper end.
        edges = np.column_stack([low, np.repeat(high[:, None], len(fences) + 1, axis=1)])
        edges[rows, 1:-1] = np.sort(np.clip(fences, low[rows], high[rows]), axis=0).T
        return edges

    def extent(self, negligible: float) -> tuple[Array, Array]:
        """For each row, the ends in z of an interval that holds all but a `negligible` mass."""
        log_weight, mean, log_sd, log_inside = self.parts
        depth = log_weight - log_inside - float(np.log(negligible))
        matters = depth > 0
        # Out to where the density could not matter even if it stayed level across the whole axis.
        depth = depth + np.maximum(float(np.log(1 / self.scale)) - log_sd, 0)
        reach = np.where(matters, np.exp(log_sd) * np.sqrt(2 * np.maximum(depth, 0)), -np.inf)
        low = self.centre + self.scale * (mean - reach).min(axis=0).astype(float)
        high = self.centre + self.scale * (mean + reach).max(axis=0).astype(float)
        limit = self.axis.limit
        low = np.clip(low, -limit, limit - 1e-12)
        return low, np.clip(high, low + 1e-12, limit)


def _fences(mean: Array, sd: Array) -> Array:
    """A cut below each of K components, then one above each. On a grid of powers of two, neighbours share them."""
    reach = 4 * sd
    grid = 2 ** np.ceil(np.log2(2 * reach))
    below = np.floor((mean - reach) / grid) * grid
    above = np.ceil((mean + reach) / grid) * grid
    return np.vstack([below, above])
