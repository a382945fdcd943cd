"""Whether the data look like the runs whose θ is near their posterior. No network has a part in this.

    u_j ∝ x_j − E[x_j | the other columns],    by ridge regression over the runs, with the row itself left out

The data are treated as one more run, so each statistic is judged by its own distribution among the runs, whatever the
noise. The statistics are the largest u, the Mahalanobis distance, and the energy in slow and in faster waves of u.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft

from sktre.data.rows import evenly_spaced
from sktre.data.validation import Array
from sktre.features.scaling import ColumnScaler
from sktre.sequential.neighbourhood import Neighbourhood

LEVEL = 0.015  # of each statistic

_WILD_LEVEL = 0.005
_MOST_RUNS = 1500
_MOST_VALUES = 2**22
_MOST_WILD = 20
_RIDGES = np.geomspace(1e-7, 10, 33)
_TAIL = 0.1  # of the runs, to which an exponential tail is fitted
_SCALE_COLUMNS = 10  # that a row needs before its own scale counts as much as the common one
_SHORTEST_CURVE = 8


class Misfit(NamedTuple):
    """p-values of the data as a whole, and the `wild` columns that were left out of them, worst first."""

    wild: Array
    scatter_p: float = 1.0
    pattern_p: float = 1.0
    scatter: float = 1.0  # over the runs' own
    shape_p: float = 1.0  # of the distribution of trials

    @property
    def is_absent(self) -> bool:
        return not len(self.wild) and min(self.scatter_p, self.pattern_p, self.shape_p) >= LEVEL


def misfit_of(runs: Neighbourhood) -> Misfit:
    table, _ = _table(runs)
    wild = _wild_columns(table)
    rest = np.delete(table, wild, axis=1)
    if not rest.any():
        return Misfit(wild)
    residuals, distance = _left_out(rest)
    scatter = np.sqrt(distance[-1] / np.median(distance))
    return Misfit(wild, _p_value(distance), _pattern_p(residuals), float(scatter))


def columns_to_set_aside(runs: Neighbourhood) -> Array:
    """The wild columns that the others can stand in for. One that alone tells of some θ may just be far in its tail."""
    table, z = _table(runs)
    wild = _wild_columns(table)
    if not len(wild):
        return wild
    with_theta = np.hstack([table[:-1], ColumnScaler.fit(z)(z)])
    given_others, given_all = (_left_out(each)[0][:, wild].var(axis=0) for each in (table[:-1], with_theta))
    alone = table[:-1, wild].var(axis=0)
    # What θ would add to the other columns, beside what those already tell.
    is_replaceable = given_others - given_all <= np.maximum(0.25 * given_all, alone - given_others)
    wild = wild[is_replaceable & ~runs.is_condition[wild]]
    return np.sort(wild[: (table.shape[1] - 1) // 2])


def _table(runs: Neighbourhood) -> tuple[Array, Array]:
    """Some standardised runs with the data below them, and those runs' z."""
    rows = np.flatnonzero(runs.by_theta)
    rows = rows[evenly_spaced(len(rows), np.clip(_MOST_VALUES // runs.x.shape[1], 200, _MOST_RUNS))]
    x = np.vstack([runs.x[rows], runs.observed])
    scaler = ColumnScaler.fit(runs.x[rows])
    table = scaler(x)
    table[-1] += (scaler.gain == 0) & ~np.isclose(x[-1], x[0], rtol=1e-6, atol=0)  # a constant that is not kept
    return table, runs.z[rows]


def _wild_columns(table: Array) -> Array:
    """One at a time, since a wild value spoils what the others are expected to be."""
    remaining = np.arange(table.shape[1])
    wild: list[int] = []
    while len(wild) < _MOST_WILD and table[:, remaining].any():
        scores = np.abs(_by_own_scale(_scores(_left_out(table[:, remaining])[0])))
        if _p_value(scores.max(axis=1)) > _WILD_LEVEL:
            break
        wild.append(remaining[scores[-1].argmax()])
        remaining = remaining[remaining != wild[-1]]
    return np.array(wild, int)


def _left_out(table: Array) -> tuple[Array, Array]:
    """Each row's residuals given its other columns, and its squared Mahalanobis distance, by the other rows."""
    n, p = table.shape
    left, singular, right = np.linalg.svd((table - table.mean(axis=0)) / np.sqrt(n), full_matrices=False)
    variances = singular**2 + _RIDGES[:, None]
    leverages = np.minimum((singular**2 / variances) @ left.T**2 + 1 / n, 1 - 1e-12)
    log_volumes = np.log(variances).sum(axis=1) + (p - len(singular)) * np.log(_RIDGES)
    distances = (n * leverages - 1) / (1 - leverages)
    best = (log_volumes + np.median(distances, axis=1)).argmin()
    precision = (1 / variances[best] - 1 / _RIDGES[best]) @ right**2 + 1 / _RIDGES[best]
    residuals = (left * (singular / variances[best])) @ right * np.sqrt(n) / precision
    return residuals / (1 - leverages[best, :, None]), distances[best]


def _scores(residuals: Array) -> Array:
    """In units of each column's spread among the runs."""
    return residuals / (residuals[:-1].std(axis=0) + 1e-9)


def _by_own_scale(scores: Array) -> Array:
    """Each row over its own usual size, as far as it has the columns to show that. Its noise may follow θ."""
    p = scores.shape[1]
    own = np.quantile(np.abs(scores), 0.7, axis=1, keepdims=True) + 0.05
    return scores / own ** (p / (p + _SCALE_COLUMNS))


def _pattern_p(residuals: Array) -> float:
    p = residuals.shape[1]
    if p < _SHORTEST_CURVE:
        return 1.0
    energy = _by_own_scale(_scores(fft.dct(_scores(residuals)))) ** 2
    bands = 1 / (1 + (np.arange(p)[:, None] / np.array([min(8, p / 3), p / 3])) ** 4)
    return min(map(_p_value, (energy @ bands).T))


def _p_value(statistic: Array) -> float:
    """Of the last value among the others, with an exponential tail for their logs."""
    *others, own = np.log(statistic.clip(min=0) + 1e-3)
    threshold = np.quantile(others, 1 - _TAIL)
    if own <= threshold + 1e-6:
        return float(np.mean(others >= own - 1e-6))
    mean_excess = np.maximum(others - threshold, 0).mean() / _TAIL + 1e-3
    return float(max(_TAIL * np.exp((threshold - own) / mean_excess), np.mean(others >= own)))
