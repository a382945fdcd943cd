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
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev as cheb

from sktre._saving import learned
from sktre.data.rows import row_chunks
from sktre.data.validation import Array

LogDensity = Callable[[Array, Array], Array]  # (points, the row of each column) -> log densities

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
    return Basis(nodes, cuts, *(m.astype(dtype) for m in (to_coefficients, to_cdf, to_cells, to_summary)))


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

    @cached_property
    def _cumulative(self) -> Array:
        """The mass before each cell, running on through all rows. It is monotone by construction."""
        cells, cumulative = self.values.T @ self.basis.to_cells.T, np.zeros(1 + self.values.size - len(self.rows))
        np.multiply(np.maximum(cells, 0, out=cells), self.weight[:, None], out=cumulative[1:].reshape(cells.shape))
        return np.cumsum(cumulative, out=cumulative)

    @cached_property
    def _series(self) -> Array:
        """Coefficients of each panel's CDF and density, `(degree + 2, 2, n_panels)`."""
        series = np.zeros((len(self.values) + 1, 2, len(self.rows)), self.values.dtype)
        series[:, 0] = self.basis.to_cdf_coefficients @ self.values
        series[:-1, 1] = self.basis.to_coefficients @ self.values
        return series

    def ppf(self, u: Array) -> Array:
        """The quantiles `u`, of shape `(n_rows, n_draws)`."""
        if u.shape[1] == 1 and len(self.rows) > len(u):
            return self._single_quantiles(u[:, 0])
        n_cells, cumulative = len(self.values) - 1, self._cumulative
        bounds = np.searchsorted(self.rows, np.arange(len(u) + 1))[:, None] * n_cells
        first, last = bounds[:-1], bounds[1:]
        target = cumulative[first] + u * (cumulative[last] - cumulative[first])
        cell = np.clip(np.searchsorted(cumulative, target) - 1, first, last - 1).ravel()
        parts = [self._invert(target.ravel()[part], cell[part]) for part in row_chunks(u.size, 8, _CACHE_VALUES)]
        return np.concatenate(parts).reshape(u.shape)

    def _single_quantiles(self, u: Array) -> Array:
        """With one quantile a row, only the panel that holds it needs its cells and its series."""
        mass = np.maximum(self.basis.to_summary[0] @ self.values, 0) * self.weight
        before, bounds = np.append(0, mass.cumsum()), np.searchsorted(self.rows, np.arange(len(u) + 1))
        target = before[bounds[:-1]] + u * np.diff(before[bounds])
        k = np.clip(np.searchsorted(before, target) - 1, bounds[:-1], bounds[1:] - 1)
        own = {name: getattr(self, name).take(k, axis=-1) for name in ("rows", "lower", "upper", "values", "weight")}
        return replace(self, **own).ppf(np.clip((target - before[k]) / (mass[k] + 1e-300), 0, 1)[:, None])

    def _invert(self, target: Array, cell: Array) -> Array:
        cumulative, n_cells = self._cumulative, len(self.values) - 1
        panel, node = np.divmod(cell, n_cells)
        low, high = self.basis.cuts[node], self.basis.cuts[node + 1]
        # Start from the quantile of a density that is linear across the cell.
        share = np.clip((target - cumulative[cell]) / (cumulative[cell + 1] - cumulative[cell] + 1e-300), 0, 1)
        left, right = self.values[node, panel].astype(float), self.values[node + 1, panel].astype(float)
        root = np.sqrt(left**2 + share * (right**2 - left**2))
        t = low + (high - low) * np.minimum(share * (left + right) / (left + root + 1e-300), 1)

        weight = self.weight[panel] + 1e-300
        goal = (target - cumulative[panel * n_cells]) / weight
        todo = np.arange(len(t))
        for _ in range(_MAX_NEWTON_STEPS):
            now, series = t[todo], self._series.take(panel[todo], axis=2)
            cdf, density = cheb.chebval(now.astype(series.dtype), series, tensor=False)
            excess = cdf - goal[todo]
            low, high = np.where(excess < 0, now, low), np.where(excess > 0, now, high)
            step = now - excess / np.maximum(density, 1e-30)
            close, inside = np.abs(excess) * weight[todo] <= self.tol, (step >= low) & (step <= high)
            t[todo] = np.where(inside, step, np.where(close, now, (low + high) / 2))
            again = ~close & (high - low > 1e-15)
            if not again.any():
                break
            todo, low, high = todo[again], low[again], high[again]
        return self.lower[panel] + (self.upper[panel] - self.lower[panel]) * (t + 1) / 2

    def cdf_and_pdf(self, points: Array) -> Array:
        """The CDF and the density of a single row at `points`, which lie in its range: `(2, n)`."""
        n_cells, cumulative = len(self.values) - 1, self._cumulative
        panel = np.clip(np.searchsorted(self.lower, points, side="right") - 1, 0, None)
        half = (self.upper[panel] - self.lower[panel]) / 2
        t = np.clip((points - self.lower[panel]) / half - 1, -1, 1)
        cdf, density = cheb.chebval(t, self._series.take(panel, axis=2), tensor=False) * self.weight[panel]
        cell = panel * n_cells + np.clip(np.searchsorted(self.basis.cuts, t) - 1, 0, n_cells - 1)
        cdf = np.clip(cumulative[panel * n_cells] + cdf, cumulative[cell], cumulative[cell + 1])
        return np.array([cdf, np.maximum(density, 0) / half]) / cumulative[-1]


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
    values, table = _evaluate(log_density, rows, lower, upper, degree)
    all_values, alive = [values], np.ones(len(rows), bool)
    for round_ in range(_MAX_ROUNDS):
        log_scale, mass, tail = table
        top = np.full(n_rows, -1e300)
        np.maximum.at(top, rows[alive], log_scale[alive])
        weight = np.exp(np.where(alive, log_scale - top[rows], -np.inf))
        total = np.bincount(rows, weight * mass, n_rows) + 1e-300
        weight /= total[rows]
        rough = np.flatnonzero(weight * tail > tol)

        cut = lower[rough] / 2 + upper[rough] / 2
        if snap is not None:
            cut = np.where((snap(cut) > lower[rough]) & (snap(cut) < upper[rough]), snap(cut), cut)
        has_room = np.bincount(rows[alive], minlength=n_rows)[rows[rough]] < max_panels
        can_cut = has_room & (cut > lower[rough]) & (cut < upper[rough])
        split, cut = rough[can_cut], cut[can_cut]
        new = [(rows[split], lower[split], cut), (rows[split], cut, upper[split])]
        if round_ == 0 and domain is not None:
            new += _extensions(rows, lower, upper, values, weight / tol, domain)
        new_rows, new_lower, new_upper = map(np.concatenate, zip(*new, strict=True))
        if not len(new_rows) or round_ == _MAX_ROUNDS - 1:
            break
        alive[split] = False
        values, new_table = _evaluate(log_density, new_rows, new_lower, new_upper, degree)
        all_values.append(values)
        table, alive = np.hstack([table, new_table]), np.append(alive, np.ones(len(new_rows), bool))
        rows, lower, upper = (
            np.append(rows, new_rows),
            np.append(lower, new_lower),
            np.append(upper, new_upper),
        )

    error = np.bincount(rows[rough], (weight * tail)[rough], n_rows)
    if len(all_values) > 1:
        order = np.flatnonzero(alive)[np.lexsort((lower[alive], rows[alive]))]
        rows, lower, upper, weight = rows[order], lower[order], upper[order], weight[order]
        values = np.hstack(all_values).take(order, axis=1)
    return Panels(rows, lower, upper, values, weight, top + np.log(total), error, tol)


def _evaluate(log_density: LogDensity, rows: Array, lower: Array, upper: Array, degree: int) -> tuple[Array, Array]:
    """The values at the nodes, at most 1 in each panel, and each panel's (log scale, mass, tail)."""
    nodes, half = basis(degree, np.dtype(float)).nodes[:, None] + 1, (upper - lower) / 2
    parts = row_chunks(len(rows), len(nodes), _CACHE_VALUES)
    logs = np.hstack([log_density(lower[part] + half[part] * nodes, rows[part]) for part in parts])
    peak = logs.max(axis=0)
    logs -= np.where(peak > -np.inf, peak, 0)
    # The floor keeps the matrix products clear of subnormal numbers, which are very slow.
    values = np.exp(np.clip(logs, np.log(np.finfo(logs.dtype).tiny) * 0.6, 0, out=logs), out=logs)
    summary = basis(degree, values.dtype).to_summary @ values
    return values, np.array([peak + np.log(half), summary[0], np.abs(summary[1:]).max(axis=0)])


def _extensions(
    rows: Array, lower: Array, upper: Array, values: Array, importance: Array, domain: tuple[float, float]
) -> list[tuple[Array, Array, Array]]:
    """Panels out to the domain's ends, where the density at the outermost node could matter over that gap."""
    change = np.flatnonzero(np.diff(rows))
    new = []
    for panel, node, edge, end in (
        (np.append(0, change + 1), 0, lower, domain[0]),
        (np.append(change, -1), -1, upper, domain[1]),
    ):
        gap = 2 * np.abs(end - edge[panel]) / (upper[panel] - lower[panel])
        panel = panel[values[node, panel] * importance[panel] * gap > 1]
        new.append((rows[panel], np.minimum(edge[panel], end), np.maximum(edge[panel], end)))
    return new


def between(edges: Array) -> tuple[Array, Array, Array]:
    """The panels between sorted `edges`, `(n_rows, n_edges)`, as (rows, lower, upper); empty ones are dropped."""
    rows, position = np.nonzero(edges[:, 1:] > edges[:, :-1])
    return rows, edges[rows, position], edges[rows, position + 1]
