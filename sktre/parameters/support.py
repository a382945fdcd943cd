"""What draws show of the support of their distribution: its edges, its gaps, and its point masses.

Where the density is p, neighbouring draws lie about 1 / (n p) apart, with exponential scatter. So the spacings stay
even up to a hard edge, widen into a tail, and jump across a gap.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sktre.data.validation import Array

_EDGE_MARGIN = 12  # mean spacings past the last draw: the true edge is further with probability e⁻¹²
_LEAST_MARGIN = 1000  # floats past the last draw, where the draws pile up on the edge
_EDGE_SCATTER = 2.5  # over √k, about two standard errors. A hard edge that is taken for a tail costs little
_GAP_SCATTER = 6.0  # and about five, where the draws have already shown a gap
_NEIGHBOURS = 20  # distinct values on each side, that a spacing or a count is compared with
_GAP_SPACINGS = 30  # chance gives one so much wider than its neighbours' mean less than once in 10⁸
_ATOM_EXCESS = 10  # times the count of its busier neighbours: more than rounding or unequal repeats give
_BUSY_QUANTILE = 0.8
_LEAST_ATOM_SHARE = 0.002  # a lighter one moves no probability that the simulations could resolve
_SURE_ATOM_SHARE = 0.25  # a heavier one is a point mass whatever its neighbours hold
_UNDERFLOW = 1e-30  # of the range of the draws


def bounds(ordered: Array, scatter: float = _EDGE_SCATTER) -> tuple[float, float]:
    """Just outside the sorted draws where they stop at a hard edge, and infinite where they tail off."""
    return _lower_bound(ordered, scatter), -_lower_bound(-ordered[::-1], scatter)


def _lower_bound(ordered: Array, scatter: float) -> float:
    k = max(2, int(len(ordered) ** 0.5 / 2))
    outer_spacing = (ordered[k] - ordered[0]) / k
    inner_spacing = (ordered[min(4 * k, len(ordered) - 1)] - ordered[k]) / (3 * k)
    if outer_spacing > (1 + scatter / np.sqrt(k)) * inner_spacing:
        return -np.inf
    bound = ordered[0] - max(_EDGE_MARGIN * outer_spacing, _LEAST_MARGIN * np.spacing(abs(ordered[0])))
    return float(max(bound, 0) if ordered[0] >= 0 else bound)


def gaps(values: Array) -> Array:
    """The indices i of sorted, distinct `values` such that a gap with two hard edges lies just below `values[i]`."""
    k = _NEIGHBOURS
    i = np.arange(k + 1, len(values) - k)
    below = (values[i - 1] - values[i - 1 - k]) / k
    above = (values[i + k] - values[i]) / k
    wide = i[values[i] - values[i - 1] > _GAP_SPACINGS * np.maximum(below, above)]
    if not len(wide):
        return wide
    ends = np.array([bounds(piece, _GAP_SCATTER) for piece in np.split(values, wide)])
    return wide[ends[:-1, 1] < ends[1:, 0]]


def separate_boxes(draws: Array) -> Array:
    """Boxes `(k, 2, d)`, as lower and upper corners, around the groups of draws `(n, d)` that gaps separate."""
    columns = [np.unique(column) for column in draws.T]
    for j, values in enumerate(columns):
        cuts = values[gaps(values)]
        if len(cuts):
            group = np.searchsorted(cuts, draws[:, j], side="right")
            return np.concatenate([separate_boxes(draws[group == g]) for g in range(len(cuts) + 1)])
    sides = [bounds(values, _GAP_SCATTER) if len(values) > _NEIGHBOURS else (-np.inf, np.inf) for values in columns]
    return np.transpose(sides)[None]


def point_masses(values: Array, counts: Array) -> list[int]:
    """The indices of the sorted, distinct `values` that were drawn far more often than those around them.

    Rounding, a grid and repeated runs make ties too, but make them among the neighbours as well.
    """
    shares = counts / counts.sum()
    windows = sliding_window_view(np.pad(counts, _NEIGHBOURS), 2 * _NEIGHBOURS + 1)
    found = []
    for i in np.flatnonzero((counts > _ATOM_EXCESS) & (shares > _LEAST_ATOM_SHARE)).tolist():
        around = np.delete(windows[i], _NEIGHBOURS)
        busy = np.quantile(around[around > 0], _BUSY_QUANTILE)
        stands_out = counts[i] > _ATOM_EXCESS * busy or shares[i] > _SURE_ATOM_SHARE
        if stands_out and not _is_pole(values, i):
            found.append(i)
    return found


def _is_pole(values: Array, i: int) -> bool:
    """Whether draws pile up on `values[i]` only because floats run out there, as in a Beta(0.1, 0.1) at 1."""
    is_single = np.array_equal(values, values.clip(-1e38, 1e38).astype(np.float32))
    resolution = np.finfo(np.float32 if is_single else np.float64).eps * abs(values[i])
    distances = np.sort(np.abs(values[max(i - 3, 0) : i + 4] - values[i]))
    # Three neighbours within a few floats are no chance.
    return len(distances) > 3 and distances[3] < max(8 * resolution, _UNDERFLOW * np.ptp(values))
