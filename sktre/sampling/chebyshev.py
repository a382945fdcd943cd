"""Piecewise Chebyshev approximation of many one-dimensional densities at once.

A *panel* is an interval on which one row's density is a polynomial. Evaluate the density at the
panel's Chebyshev points, turn the values into coefficients, and halve the panel until the last
coefficients are negligible beside the row's mass. A smooth peak needs one panel; kinks, jumps and
far-apart modes get more. The integrated series is the CDF, which a bracketed Newton step inverts.

Arrays over nodes are `(n_nodes, n_panels)`, so that every operation runs along the long axis.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial import chebyshev as cheb

from sktre._saving import learned
from sktre.data.rows import row_chunks
from sktre.data.validation import Array

type LogDensity = Callable[[Array, Array], Array]  # (points, the row of each column) -> log densities

PANEL_DEGREE = 32
_CACHE_VALUES = 2**15
_MAX_ROUNDS = 120
_MAX_NEWTON_STEPS = 60


class Basis(NamedTuple):
    """The nodes on [−1, 1], and matrices that take the values there to what we need."""

    nodes: Array
    cuts: Array  # the nodes, with the outer two moved to ±1
    to_coefficients: Array
    to_cdf_coefficients: Array
    to_cells: Array  # the mass between neighbouring cuts
    to_summary: Array  # the whole mass, then the last four coefficients


@cache
def basis(degree: int, dtype: np.dtype) -> Basis:
    cuts = cheb.chebpts2(degree + 1)
    nodes = cuts * (1 - 1e-5)  # a density may be infinite at an edge, or belong to the next cell
    to_coefficients = np.linalg.inv(cheb.chebvander(nodes, degree))
    to_cdf = cheb.chebint(to_coefficients, lbnd=-1)
    to_cells = np.diff(cheb.chebvander(cuts, degree + 1) @ to_cdf, axis=0)
    to_summary = np.vstack([to_cells.sum(axis=0), to_coefficients[-4:]])
    matrices = (to_coefficients, to_cdf, to_cells, to_summary)
    return Basis(nodes, cuts, *(matrix.astype(dtype) for matrix in matrices))


@learned("chebyshev_panels")
class Panels:
    """Normalised densities, one per row. Panels are sorted by row, then by position."""

    rows: Array
    lower: Array
    upper: Array
    values: Array  # at the nodes; times `weight`, the density per unit of the panel's [−1, 1]
    weight: Array
    log_integral: Array  # per row, of the density as it was given
    error: Array  # per row, an estimate of the CDF's error in the panels that did not converge
    tol: float

    @property
    def basis(self) -> Basis:
        return basis(len(self.values) - 1, self.values.dtype)

    @property
    def _cells_per_panel(self) -> int:
        """A *cell* lies between two neighbouring nodes."""
        return len(self.values) - 1

    @cached_property
    def _cumulative(self) -> Array:
        """The mass before each cell, running on through all rows. It is monotone by construction."""
        cell_mass = self.values.T @ self.basis.to_cells.T
        np.maximum(cell_mass, 0, out=cell_mass)
        cumulative = np.zeros(1 + cell_mass.size)
        np.multiply(cell_mass, self.weight[:, None], out=cumulative[1:].reshape(cell_mass.shape))
        return np.cumsum(cumulative, out=cumulative)

    @cached_property
    def _series(self) -> Array:
        """Coefficients of each panel's CDF and density, `(degree + 2, 2, n_panels)`."""
        series = np.zeros((len(self.values) + 1, 2, len(self.rows)), self.values.dtype)
        series[:, 0] = self.basis.to_cdf_coefficients @ self.values
        series[:-1, 1] = self.basis.to_coefficients @ self.values
        return series

    def expectation(self) -> Array:
        """The mean of each row."""
        weights = self.basis.to_summary[0]
        mass, moment = np.array([weights, weights * (self.basis.nodes + 1) / 2], weights.dtype) @ self.values
        return np.bincount(self.rows, self.weight * (mass * self.lower + moment * (self.upper - self.lower)))

    def at_nodes(self) -> tuple[Array, Array]:
        """The nodes, and the density there as it was given: `(n_nodes, n_panels)` each."""
        half_width = (self.upper - self.lower) / 2
        nodes = self.lower + half_width * (self.basis.nodes[:, None] + 1)
        return nodes, self.values * (self.weight * np.exp(self.log_integral)[self.rows] / half_width)

    def ppf(self, u: Array) -> Array:
        """The quantiles `u`, of shape `(n_rows, n_draws)`."""
        if u.shape[1] == 1 and len(self.rows) > len(u):
            return self._single_quantiles(u[:, 0])
        cumulative = self._cumulative
        row_starts = np.searchsorted(self.rows, np.arange(len(u) + 1))[:, None] * self._cells_per_panel
        first, last = row_starts[:-1], row_starts[1:]
        target = cumulative[first] + u * (cumulative[last] - cumulative[first])
        cell = np.clip(np.searchsorted(cumulative, target) - 1, first, last - 1).ravel()
        parts = [self._invert(target.ravel()[part], cell[part]) for part in row_chunks(u.size, 8, _CACHE_VALUES)]
        return np.concatenate(parts).reshape(u.shape)

    def _single_quantiles(self, u: Array) -> Array:
        """With one quantile a row, only the panel that holds it needs its cells and its series."""
        mass = np.maximum(self.basis.to_summary[0] @ self.values, 0) * self.weight
        before = np.append(0, mass.cumsum())
        row_starts = np.searchsorted(self.rows, np.arange(len(u) + 1))
        target = before[row_starts[:-1]] + u * np.diff(before[row_starts])
        panel = np.clip(np.searchsorted(before, target) - 1, row_starts[:-1], row_starts[1:] - 1)
        share = np.clip((target - before[panel]) / (mass[panel] + 1e-300), 0, 1)
        return self._take(panel).ppf(share[:, None])

    def _take(self, panel: Array) -> Self:
        return replace(
            self,
            rows=self.rows[panel],
            lower=self.lower[panel],
            upper=self.upper[panel],
            values=self.values.take(panel, axis=1),
            weight=self.weight[panel],
        )

    def _invert(self, target: Array, cell: Array) -> Array:
        """Where the cumulative mass is `target`: Newton steps in t ∈ [−1, 1], or bisection where one overshoots."""
        cumulative = self._cumulative
        panel, node = np.divmod(cell, self._cells_per_panel)
        low, high = self.basis.cuts[node], self.basis.cuts[node + 1]
        share = np.clip((target - cumulative[cell]) / (cumulative[cell + 1] - cumulative[cell] + 1e-300), 0, 1)
        t = low + (high - low) * _linear_quantile(share, self.values[node, panel], self.values[node + 1, panel])

        weight = self.weight[panel] + 1e-300
        target_in_panel = (target - cumulative[panel * self._cells_per_panel]) / weight
        active = np.arange(len(t))
        for _ in range(_MAX_NEWTON_STEPS):
            current = t[active]
            series = self._series.take(panel[active], axis=2)
            cdf, density = cheb.chebval(current.astype(series.dtype), series, tensor=False)
            excess = cdf - target_in_panel[active]
            low = np.where(excess < 0, current, low)
            high = np.where(excess > 0, current, high)
            newton = current - excess / np.maximum(density, 1e-30)
            in_bracket = (newton >= low) & (newton <= high)
            converged = np.abs(excess) * weight[active] <= self.tol
            fallback = np.where(converged, current, (low + high) / 2)
            t[active] = np.where(in_bracket, newton, fallback)
            again = ~converged & (high - low > 1e-15)
            if not again.any():
                break
            active, low, high = active[again], low[again], high[again]
        return self.lower[panel] + (self.upper[panel] - self.lower[panel]) * (t + 1) / 2

    def cdf_and_pdf(self, points: Array) -> Array:
        """The CDF and the density of a single row at `points`, which lie in its range: `(2, n)`."""
        cumulative = self._cumulative
        panel = np.clip(np.searchsorted(self.lower, points, side="right") - 1, 0, None)
        half_width = (self.upper[panel] - self.lower[panel]) / 2
        t = np.clip((points - self.lower[panel]) / half_width - 1, -1, 1)
        cdf, density = cheb.chebval(t, self._series.take(panel, axis=2), tensor=False) * self.weight[panel]
        first_cell = panel * self._cells_per_panel
        cell = first_cell + np.clip(np.searchsorted(self.basis.cuts, t) - 1, 0, self._cells_per_panel - 1)
        cdf = np.clip(cumulative[first_cell] + cdf, cumulative[cell], cumulative[cell + 1])
        return np.array([cdf, np.maximum(density, 0) / half_width]) / cumulative[-1]


def _linear_quantile(share: Array, left: Array, right: Array) -> Array:
    """The quantile `share` of a density on [0, 1] that runs straight from `left` to `right`."""
    left, right = left.astype(float), right.astype(float)
    height = np.sqrt(left**2 + share * (right**2 - left**2))
    return np.minimum(share * (left + right) / (left + height + 1e-300), 1)


def fit_panels(
    log_density: LogDensity,
    rows: Array,
    lower: Array,
    upper: Array,
    *,
    tol: float,
    max_panels: int,
    degree: int = PANEL_DEGREE,
    domain: tuple[float, float] | None = None,
    snap: Callable[[Array], Array] | None = None,
) -> Panels:
    """Refine the given panels, sorted by row and position, until each one's error is below `tol`.

    A row stops being refined at `max_panels`. Where its panels stop short of `domain` and the density has
    not died out there, they are extended. `snap` moves a cut to the nearest point where the density jumps.
    """
    n_rows = rows[-1] + 1
    values, summary = _evaluate(log_density, rows, lower, upper, degree)
    all_values = [values]
    is_leaf = np.ones(len(rows), bool)  # a panel that was cut stays in the arrays until the end
    for round_ in range(_MAX_ROUNDS):
        log_scale, mass, tail = summary
        weight, log_integral = _normalise(rows, log_scale, mass, is_leaf, n_rows)
        rough = np.flatnonzero(weight * tail > tol)

        cut = _cut_points(lower[rough], upper[rough], snap)
        has_room = np.bincount(rows[is_leaf], minlength=n_rows)[rows[rough]] < max_panels
        can_cut = has_room & (cut > lower[rough]) & (cut < upper[rough])
        parents = rough[can_cut]
        cut = cut[can_cut]
        new = [(rows[parents], lower[parents], cut), (rows[parents], cut, upper[parents])]
        if round_ == 0 and domain is not None:
            new += _extensions(rows, lower, upper, values, weight / tol, domain)
        new_rows, new_lower, new_upper = map(np.concatenate, zip(*new, strict=True))
        if not len(new_rows) or round_ == _MAX_ROUNDS - 1:
            break

        values, new_summary = _evaluate(log_density, new_rows, new_lower, new_upper, degree)
        all_values.append(values)
        summary = np.hstack([summary, new_summary])
        is_leaf[parents] = False
        is_leaf = np.append(is_leaf, np.ones(len(new_rows), bool))
        rows = np.append(rows, new_rows)
        lower = np.append(lower, new_lower)
        upper = np.append(upper, new_upper)

    error = np.bincount(rows[rough], (weight * tail)[rough], n_rows)
    if len(all_values) == 1:
        return Panels(rows, lower, upper, values, weight, log_integral, error, tol)
    leaves = np.flatnonzero(is_leaf)
    leaves = leaves[np.lexsort((lower[leaves], rows[leaves]))]
    values = np.hstack(all_values).take(leaves, axis=1)
    return Panels(rows[leaves], lower[leaves], upper[leaves], values, weight[leaves], log_integral, error, tol)


def _normalise(rows: Array, log_scale: Array, mass: Array, is_leaf: Array, n_rows: int) -> tuple[Array, Array]:
    """The weight of each panel that makes its row's mass 1, and the log integral of each row."""
    largest = np.full(n_rows, -1e300)
    np.maximum.at(largest, rows[is_leaf], log_scale[is_leaf])
    weight = np.exp(np.where(is_leaf, log_scale - largest[rows], -np.inf))
    total = np.bincount(rows, weight * mass, n_rows) + 1e-300
    weight /= total[rows]
    return weight, largest + np.log(total)


def _cut_points(lower: Array, upper: Array, snap: Callable[[Array], Array] | None) -> Array:
    """Each panel's middle, or the jump nearest to it, if that lies in the panel."""
    middle = lower / 2 + upper / 2
    if snap is None:
        return middle
    jump = snap(middle)
    return np.where((jump > lower) & (jump < upper), jump, middle)


def _evaluate(log_density: LogDensity, rows: Array, lower: Array, upper: Array, degree: int) -> tuple[Array, Array]:
    """The values at the nodes, at most 1 in each panel, and each panel's (log scale, mass, tail).

    The *tail* is the largest of the last coefficients, which estimates the error of the series.
    """
    offsets = basis(degree, np.dtype(float)).nodes[:, None] + 1
    half_width = (upper - lower) / 2
    parts = row_chunks(len(rows), len(offsets), _CACHE_VALUES)
    logs = np.hstack([log_density(lower[part] + half_width[part] * offsets, rows[part]) for part in parts])
    peak = logs.max(axis=0)
    logs -= np.where(peak > -np.inf, peak, 0)
    floor = np.log(np.finfo(logs.dtype).tiny) * 0.6  # clear of subnormal numbers, which slow matrix products
    np.clip(logs, floor, 0, out=logs)
    values = np.exp(logs, out=logs)
    summary = basis(degree, values.dtype).to_summary @ values
    mass = summary[0]
    tail = np.abs(summary[1:]).max(axis=0)
    return values, np.array([peak + np.log(half_width), mass, tail])


def _extensions(
    rows: Array, lower: Array, upper: Array, values: Array, importance: Array, domain: tuple[float, float]
) -> list[tuple[Array, Array, Array]]:
    """Panels out to the domain's ends, where the density at the outermost node could matter over that gap."""

    def extend(panel: Array, node: int, edge: Array, end: float) -> tuple[Array, Array, Array]:
        gap = 2 * np.abs(end - edge[panel]) / (upper[panel] - lower[panel])
        panel = panel[values[node, panel] * importance[panel] * gap > 1]
        return rows[panel], np.minimum(edge[panel], end), np.maximum(edge[panel], end)

    row_changes = np.flatnonzero(np.diff(rows))
    first_panels = np.append(0, row_changes + 1)
    last_panels = np.append(row_changes, -1)
    return [extend(first_panels, 0, lower, domain[0]), extend(last_panels, -1, upper, domain[1])]


def between(edges: Array) -> tuple[Array, Array, Array]:
    """The panels between sorted `edges`, `(n_rows, n_edges)`, as (rows, lower, upper); empty ones are dropped."""
    rows, position = np.nonzero(edges[:, 1:] > edges[:, :-1])
    return rows, edges[rows, position], edges[rows, position + 1]
