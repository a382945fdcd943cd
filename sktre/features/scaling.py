"""Put the columns of x on one scale, whatever their units and tails.

    feature = gain · (g((x − anchor) / unit) − mean),    g = asinh for a heavy-tailed column, and the identity otherwise

With the anchor at a column's minimum and a small unit, asinh is a logarithm that allows zeros and does not depend on
where the column's origin lies. The anchor and the unit are those that make the normal Q-Q plot straightest.
"""

from dataclasses import fields
from typing import Self

import numpy as np
from scipy.special import ndtri

from sktre._saving import learned
from sktre.data.rows import row_chunks
from sktre.data.validation import Array

_LEVELS = np.linspace(0, 1, 65)  # the points of the Q-Q plot
_HEAVY = 0.93  # correlation with a normal's quantiles; an exponential has 0.85, a uniform 0.97
_LEAST_GAIN = 0.02  # in that correlation; small counts gain less, and stay as they are
_N_UNITS = 16  # tried for each anchor
_SAMPLE_ROWS = 20_000  # these two bound the time of the sort
_SAMPLE_VALUES = 2**23
_FARTHEST = 1e4  # keeps an absurd observation finite in float32


@learned("column_scaler")
class ColumnScaler:
    """g is asinh where `warped`. A constant column has a gain of zero."""

    anchor: Array
    unit: Array
    warped: Array
    mean: Array
    gain: Array

    @classmethod
    def fit(cls, x: Array, may_warp: bool = True) -> Self:
        """Choose each column's transformation from the rows `x`, of shape `(n, p)`."""
        sample = x[:: 1 + max(len(x) // _SAMPLE_ROWS, x.size // _SAMPLE_VALUES)]
        ranks = np.round(_LEVELS * (len(sample) - 1)).astype(int)
        normal_scores = ndtri((ranks + 0.5) / len(sample))
        quantiles = np.sort(sample, axis=0)[ranks].astype(float)
        for rows in row_chunks(*x.shape):
            chunk = x[rows]
            quantiles[0] = np.minimum(quantiles[0], chunk.min(axis=0))
            quantiles[-1] = np.maximum(quantiles[-1], chunk.max(axis=0))

        anchor = quantiles[len(ranks) // 2].copy()
        unit = quantiles[-1] / 2 - quantiles[0] / 2  # halved first, lest the difference overflow
        varies = unit > 4 * np.spacing(np.abs(anchor))
        unit[~varies] = 1.0

        straightness = _correlation(quantiles / unit - anchor / unit, normal_scores)
        heavy = np.flatnonzero(varies & (straightness < _HEAVY))
        warped = np.zeros_like(varies)
        if may_warp and len(heavy):
            best, best_anchor, best_unit = _straightest_warp(quantiles[:, heavy], normal_scores)
            helps = best > straightness[heavy] + _LEAST_GAIN
            warped[heavy[helps]] = True
            anchor[warped] = best_anchor[helps]
            unit[warped] = best_unit[helps]

        # The extremes join the sample, so that a rarely non-zero column still has a spread.
        values = _warp(np.vstack([sample, quantiles[[0, -1]]]), anchor, unit, warped)
        gain = np.divide(1, values.std(axis=0), out=np.zeros_like(unit), where=varies)
        return cls(anchor, unit, warped, values.mean(axis=0), gain)

    @classmethod
    def identity(cls, n_columns: int) -> Self:
        zeros = np.zeros(n_columns)
        return cls(zeros, zeros + 1, zeros.astype(bool), zeros, zeros + 1)

    def take(self, columns: Array) -> ColumnScaler:
        return ColumnScaler(*(getattr(self, field.name)[columns] for field in fields(self)))

    def __call__(self, x: Array) -> Array:
        values = _warp(x, self.anchor, self.unit, self.warped)
        values -= self.mean
        values *= self.gain
        return values.clip(-_FARTHEST, _FARTHEST, out=values)


def _warp(x: Array, anchor: Array, unit: Array, warped: Array) -> Array:
    """g((x − anchor) / unit), kept finite, and so small that its square is too."""
    with np.errstate(over="ignore"):
        values = np.subtract(x, anchor, order="C") / unit
    if warped.any():
        values[..., warped] = np.arcsinh(values[..., warped].clip(-1e300, 1e300))
    return values.clip(-1e100, 1e100, out=values)


def _straightest_warp(quantiles: Array, normal_scores: Array) -> tuple[Array, Array, Array]:
    """For each column, how normal its asinh can look, and the anchor (median, minimum or maximum) and unit for that."""
    everywhere = np.ones(quantiles.shape[1], bool)
    candidates = []
    for anchor in quantiles[[len(quantiles) // 2, 0, -1]]:
        distance = np.abs(quantiles / 2 - anchor / 2)
        nearest = np.where(distance > 0, distance, np.inf).min(axis=0).clip(1e-300, 1e300)
        farthest = distance.max(axis=0).clip(1e-300, 1e300)
        for unit in np.geomspace(nearest, farthest, _N_UNITS):
            straightness = _correlation(_warp(quantiles, anchor, unit, everywhere), normal_scores)
            candidates.append((straightness, anchor, unit))
    table = np.array(candidates)
    best = table[table[:, 0].argmax(axis=0), :, np.arange(quantiles.shape[1])]
    return best[:, 0], best[:, 1], best[:, 2]


def _correlation(columns: Array, scores: Array) -> Array:
    columns = columns - columns.mean(axis=0)
    scores = scores - scores.mean()
    return scores @ columns / (np.linalg.norm(columns, axis=0) * np.linalg.norm(scores) + 1e-300)
