"""The parameters as the factors see them: standard coordinates, in the order of the blocks."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np

from sktre._saving import learned
from sktre.data.validation import Array, brief
from sktre.parameters.agreement import Agreement
from sktre.parameters.axes import DiscreteAxis, ParameterAxis
from sktre.parameters.empirical import axis_of_draws, continuous_axis_of_draws
from sktre.parameters.prior import TIED_REMEDY, Prior, as_marginal
from sktre.parameters.support import separate_boxes
from sktre.parameters.tabulated import axis_of_distribution

_JOINT_DRAWS = 100_000  # from which the axes of a joint prior are made
_MARGINAL_DRAWS = 20_000  # these only guide the table of a known distribution
_SUPPORT_PROBES = 4096
_NEGLIGIBLE_LEAK = 1e-3  # of the reference's mass, outside the support


@learned("parameter_space")
class Transform:
    """Position j of z holds column `order[j]` of θ, and block b ends before position `ends[b]`.

    `proposal` is the distribution that θ was drawn from, or None where it was learned;
    if its draws fell into separate groups, `boxes` `(k, 2, d)` holds the lower and upper corner of each.
    The transform `leaks` if the axes span much more than the support.
    """

    proposal: Prior | None
    names: tuple[str, ...]
    is_named: bool
    order: Array
    ends: tuple[int, ...]
    axes: tuple[ParameterAxis, ...]
    leaks: bool
    boxes: Array | None = None

    @classmethod
    def build(cls, prior: Prior | None, theta: Array, names: list[str] | None, blocks: Any) -> Self:
        """The transform of `prior` or, without one, of the draws `theta`. `names` are theta's own."""
        if prior is not None and prior.is_named:
            names = prior.names
        is_named = names is not None
        names = names or [f"theta_{j}" for j in range(theta.shape[1])]
        groups = resolve_blocks(blocks, names)
        order = np.concatenate(groups)
        ends = tuple(np.cumsum([len(group) for group in groups]).tolist())

        marginals = [] if prior is None else [as_marginal(each) for each in prior.marginals]
        draws = theta if prior is None else prior.sample(_MARGINAL_DRAWS if marginals else _JOINT_DRAWS, 0)
        axes = []
        for j in order:
            with _blaming(repr(names[j])):
                column = draws[:, j]
                axes.append(axis_of_distribution(marginals[j], column) if marginals else axis_of_draws(column))
        transform = cls(prior, tuple(names), is_named, order, ends, tuple(axes), leaks=False)

        if prior is None:
            boxes = separate_boxes(draws)
            if len(boxes) == 1:
                return transform
            transform = replace(transform, boxes=boxes)
        u = np.random.default_rng(0).random((_SUPPORT_PROBES, len(axes)))
        outside = ~transform.contains(transform.from_standard(transform.reference_quantiles(u)))
        if outside.all() and np.linalg.matrix_rank(np.corrcoef(draws.T), tol=1e-9) < len(axes):
            raise ValueError(f"The prior makes one parameter a function of the others. {TIED_REMEDY}")
        return replace(transform, leaks=bool(outside.mean() > _NEGLIGIBLE_LEAK))

    @classmethod
    def unbounded(cls, draws: Array) -> Self:
        """The normal scores of continuous `draws`, with one block per column."""
        d = draws.shape[1]
        axes = []
        for j in range(d):
            with _blaming(f"column {j}"):
                axes.append(continuous_axis_of_draws(draws[:, j], -np.inf, np.inf))
        names = tuple(map(str, range(d)))
        return cls(None, names, False, np.arange(d), tuple(range(1, d + 1)), tuple(axes), leaks=False)

    @property
    def blocks(self) -> list[range]:
        return [range(start, end) for start, end in zip((0, *self.ends), self.ends, strict=False)]

    def block_of(self, position: int) -> int:
        return sum(end <= position for end in self.ends)

    @cached_property
    def _agreements(self) -> list[Agreement]:
        """Of each axis with its parameter's own distribution. A joint or a learned prior has none."""
        if self.proposal is None or self.proposal.joint is not None:
            return []
        marginals = [as_marginal(self.proposal.marginals[j]) for j in self.order]
        return [Agreement(marginal, axis) for marginal, axis in zip(marginals, self.axes, strict=True)]

    @cached_property
    def is_independent(self) -> bool:
        """Whether the reference is the prior itself, to 0.01 nats, wherever simulations fall."""
        return bool(self._agreements) and all(agreement.is_close for agreement in self._agreements)

    @cached_property
    def is_exact(self) -> bool:
        """Whether the reference is the prior itself everywhere, far tails included."""
        return bool(self._agreements) and all(agreement.is_exact for agreement in self._agreements)

    @property
    def has_discrete(self) -> bool:
        return any(isinstance(axis, DiscreteAxis) for axis in self.axes)

    @cached_property
    def has_holes(self) -> bool:
        """Whether a point within every axis may still be outside the prior's support."""
        if self.proposal is None:
            return self.boxes is not None
        return self.leaks or not self._agreements or any(agreement.has_holes for agreement in self._agreements)

    def to_standard(self, theta: Array) -> tuple[Array, Array]:
        """z for θ `(..., d)`, and the reference's log density at θ by position, `(..., d)`."""
        z = np.empty(theta.shape)
        log_reference = np.empty(theta.shape)
        for j, axis in enumerate(self._agreements or self.axes):
            z[..., j], log_reference[..., j] = axis.to_standard(theta[..., self.order[j]])
        return z, log_reference

    def from_standard(self, z: Array) -> Array:
        theta = np.empty(z.shape)
        for j, axis in enumerate(self.axes):
            theta[..., self.order[j]] = axis.from_standard(z[..., j])
        return theta

    def log_prior_over_reference(self, theta: Array) -> Array:
        """Terms `(n, n_blocks)` that sum to log prior − log reference, for θ `(n, d)` in a given prior's support.

        Independent parameters each add to their own block's term. A joint prior has only the last.
        """
        assert self.proposal is not None
        terms = np.zeros((len(theta), len(self.ends)))
        if self.proposal.joint is not None and len(theta):
            terms[:, -1] = self.proposal.log_prob(theta) - self.to_standard(theta)[1].sum(axis=-1)
        for j, agreement in enumerate(self._agreements):
            if not agreement.is_exact and len(theta):
                terms[:, self.block_of(j)] += agreement.log_prior_over_reference(theta[:, self.order[j]])
        return np.where(terms < np.inf, terms, 0)  # a draw may round onto a pole, where the ratio stays finite

    def snap(self, z: Array) -> Array:
        """Move discrete coordinates to the centres of their cells."""
        return np.stack([axis.snap(z[..., j]) for j, axis in enumerate(self.axes)], axis=-1)

    def log_reference(self, z: Array) -> Array:
        """The reference's log density at z `(..., d)`."""
        return sum((axis.log_reference(z[..., j]) for j, axis in enumerate(self.axes)), np.zeros(z.shape[:-1]))

    def reference_quantiles(self, u: Array) -> Array:
        return np.stack([axis.quantile(u[..., j]) for j, axis in enumerate(self.axes)], axis=-1)

    def contains(self, theta: Array) -> Array:
        """Whether each θ is in the prior's support. A learned prior only knows its boxes and its discrete values."""
        if self.proposal is not None:
            log_prob = self.proposal.log_prob(theta.reshape(-1, theta.shape[-1]))
            return log_prob.reshape(theta.shape[:-1]) > -np.inf
        inside = np.full(theta.shape[:-1], self.boxes is None)
        for lower, upper in () if self.boxes is None else self.boxes:
            inside |= ((theta >= lower) & (theta <= upper)).all(axis=-1)
        for axis, j in zip(self.axes, self.order, strict=True):
            if isinstance(axis, DiscreteAxis):
                column = theta[..., j]
                inside &= np.isin(column, axis.values) | (column == np.round(column))
        return inside


@contextmanager
def _blaming(parameter: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Cannot learn a distribution over {parameter}: {error}.") from None


def resolve_blocks(blocks: Any, names: list[str]) -> list[list[int]]:
    """The columns of each block. None gives each its own, and Ellipsis one for all."""
    if blocks is None:
        return [[j] for j in range(len(names))]
    if blocks is Ellipsis:
        return [list(range(len(names)))]

    def members(group: Any) -> list[Any]:
        return list(group) if isinstance(group, Iterable) and not isinstance(group, str) else [group]

    given = [members(group) for group in members(blocks)]
    columns: dict[Any, int] = {**{j: j for j in range(len(names))}, **{name: j for j, name in enumerate(names)}}
    unknown = [m for group in given for m in group if not isinstance(m, str | Integral) or m not in columns]
    groups = [[columns[m] for m in group if m not in unknown] for group in given]
    counts = np.bincount([j for group in groups for j in group], minlength=len(names))
    faults = {
        "unknown": unknown,
        "missing": [name for name, count in zip(names, counts, strict=True) if count == 0],
        "repeated": [name for name, count in zip(names, counts, strict=True) if count > 1],
        "empty": [group for group in given if not group],
    }
    if any(faults.values()):
        found = "; ".join(f"{fault}: {brief(items)}" for fault, items in faults.items() if items)
        raise ValueError(f"blocks must list each of {brief(names)} once, by name or column number; {found}.")
    return groups
