"""Edges of a column's support that move with θ, such as the delay before which no response can come.

    y = log(x − lower(θ)) − log(upper(θ) − x),    with either term or both

Among many trials the most extreme one all but fixes such an edge, so it has to be known to four digits. It is the
highest polynomial below all the runs, by linear programming (Aigner and Chu, 1968). Where the density fades away toward
the edge, it is then moved out to where y is most nearly normal.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import linprog

from sktre._saving import learned
from sktre.data.rows import evenly_spaced
from sktre.data.validation import Array
from sktre.likelihood.mixtures import cells_of
from sktre.likelihood.polynomials import highest_degree, polynomials, quick_residuals

_LEAST_ROWS = 1500
_ROWS_PER_TERM = 300
_MOST_TERMS = 40
_ACTIVE_ROWS = 400
_TAIL_LEVELS = np.array([0.0025, 0.01, 0.04])
_TAIL_ROWS = 10_000  # with fewer, those levels are raised
_ABRUPT = 3.0  # the steps between those quantiles grow fourfold where a density jumps, and twofold where it ramps
_SHIFTS = np.geomspace(0.01, 3, 12)  # of the usual gap
_LEAST_GAIN = 0.03  # nats
_CURVE_COST = 0.1  # nats
_CLOSEST = 1e-6  # of the usual gap
_PROFILE_ROWS = 6000


@learned("edge")
class Edge:
    """`side · x[column]` is above a polynomial in the inputs, usually by about `gap`."""

    column: int
    side: int
    limits: Array
    degree: int
    coefficients: Array
    gap: float

    def gaps(self, x: Array, inputs: Array) -> Array:
        """In units of the usual one, for `x` `(n, 1, p)` and `inputs` `(n or 1, m, d)`."""
        edge = polynomials(inputs.reshape(-1, inputs.shape[-1]), self.limits, self.degree) @ self.coefficients
        return (self.side * x[..., self.column] - edge.reshape(inputs.shape[:2])) / self.gap


def within_edges(edges: Sequence[Edge], x: Array, inputs: Array) -> dict[int, tuple[Array, Array]]:
    """y and log dy/dx for each column with an edge. Past one the density falls steeply, which points the way back."""
    found = {}
    for column in {edge.column for edge in edges}:
        y = slope = beyond = np.zeros(1)
        for edge in (edge for edge in edges if edge.column == column):
            gaps = edge.gaps(x, inputs)
            inside = np.maximum(gaps, _CLOSEST)
            y = y + edge.side * np.log(inside)
            slope = slope + 1 / (inside * edge.gap)
            beyond = beyond + (gaps < _CLOSEST) * (30 + 1e3 * (inside - gaps))
        found[column] = y, np.log(slope) - beyond
    return found


def find_edges(inputs: Array, limits: Array, x: Array) -> tuple[Edge, ...]:
    """Of the continuous columns of `x`, if it has the rows to show one."""
    if len(x) < _LEAST_ROWS:
        return ()
    columns = [j for j, column in enumerate(x.T) if not cells_of(column)[0]]
    edges = []
    for column in columns:
        found = {side: _edge(inputs, limits, x, column, side, may_log=True) for side in (1, -1)}
        if found[-1] and not found[1]:  # a column with an edge has no other way to a log scale
            found[1] = _edge(inputs, limits, x, column, 1, may_log=False)
        edges += [edge for edge in found.values() if edge]
    return tuple(edges)


def _edge(inputs: Array, limits: Array, x: Array, column: int, side: int, may_log: bool) -> Edge | None:
    values = side * x[:, column]
    most = max(highest_degree(len(limits), min(_MOST_TERMS, len(x) // _ROWS_PER_TERM)), 1)
    soft: dict[Edge, float] = {}
    for degree in sorted({0, 1, most}):
        basis = polynomials(inputs, limits, degree)
        coefficients = _highest_below(basis, values)
        gaps = values - basis @ coefficients
        if not (usual := float(np.median(gaps))) > 1e-9 * values.std():
            return None
        log_gap = np.log(gaps + 0.01 * usual)
        local = np.exp(log_gap - quick_residuals(inputs, limits, log_gap, _MOST_TERMS))
        edge = Edge(column, side, limits, degree, coefficients, usual)
        steps = np.diff(np.quantile(gaps / local, np.maximum(_TAIL_LEVELS, _TAIL_LEVELS * _TAIL_ROWS / len(x))))
        if steps[1] > _ABRUPT * steps[0]:
            return _moved_out(edge, np.eye(1, len(coefficients))[0] * usual / len(x))
        if degree:
            soft |= _softened(edge, inputs, values, local, basis)
    plain = _normal_score(inputs, limits, values)
    if may_log and ((values > 0).all() or (values < 0).all()):
        plain = max(plain, _normal_score(inputs, limits, np.abs(values), of_logs=True))
    best = max(soft, key=soft.__getitem__, default=None)
    return best if best and soft[best] > plain + _LEAST_GAIN else None


def _softened(edge: Edge, inputs: Array, values: Array, local: Array, basis: Array) -> dict[Edge, float]:
    """The edge at several distances, with their scores.

    Few runs place a soft edge, so a curved one has ripples that the network would have to undo.
    """
    outward = np.linalg.lstsq(basis / local[:, None], np.ones(len(local)))[0]
    scores = {}
    for moved in (_moved_out(edge, shift * outward) for shift in _SHIFTS):
        if ((gaps := values - basis @ moved.coefficients) > 0).all():
            scores[moved] = _normal_score(inputs, edge.limits, gaps, of_logs=True) - _CURVE_COST * (edge.degree > 1)
    return scores


def _normal_score(inputs: Array, limits: Array, values: Array, of_logs: bool = False) -> float:
    """Their mean log density, but for a constant, if they or their logs are normal with a smooth mean and sd."""
    rows = evenly_spaced(len(values), _PROFILE_ROWS)
    y = np.log(values[rows]) if of_logs else values[rows]
    residuals = quick_residuals(inputs[rows], limits, y)
    log_size = np.log(np.abs(residuals) + 0.1 * np.abs(residuals).mean() + 1e-300)
    log_sd = log_size - quick_residuals(inputs[rows], limits, log_size, _MOST_TERMS)
    return float(-log_sd.mean() - np.log(np.mean((residuals / np.exp(log_sd)) ** 2) + 1e-300) / 2 - of_logs * y.mean())


def _moved_out(edge: Edge, by: Array) -> Edge:
    return replace(edge, coefficients=edge.coefficients - by)


def _highest_below(basis: Array, values: Array) -> Array:
    """The coefficients of the highest curve below all `values`. Only the rows that it may touch enter the programme."""
    centre, unit = np.median(values), values.std() + 1e-300
    values = (values - centre) / unit
    slack = values - basis @ np.linalg.lstsq(basis.T @ basis, basis.T @ values)[0]
    active = np.arange(0, len(values), 1 + len(values) // _ACTIVE_ROWS)
    coefficients = np.zeros(basis.shape[1])
    for _ in range(20):
        active = np.union1d(active, np.argsort(slack)[:_ACTIVE_ROWS])
        solution = linprog(-basis.mean(axis=0), basis[active], values[active], bounds=(-1e4, 1e4))
        coefficients = coefficients if solution.x is None else solution.x
        if (slack := values - basis @ coefficients).min() > -1e-7:
            break
    coefficients[0] += slack.min() + centre / unit
    return coefficients * unit
