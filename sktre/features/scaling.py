"""Put the columns of x on one scale, whatever their units and tails."""

from dataclasses import fields
from typing import Self

import numpy as np
from scipy.special import ndtri

from sktre._saving import learned
from sktre.data.rows import row_chunks
from sktre.data.validation import Array

_LEVELS = np.concatenate([[0], (np.arange(1, 64)) / 64, [1]])
_HEAVY = 0.93  # correlation with a normal's quantiles; an exponential has 0.90, a uniform 0.97
_SAMPLE_VALUES = 2**23
_FARTHEST = 1e4  # keeps an absurd observation finite in float32


@learned("column_scaler")
class ColumnScaler:
    """(x − anchor) / unit, through asinh where `warped`, then centred and scaled.

    With the anchor at a column's minimum and a small unit, asinh is a logarithm that allows zeros and
    does not depend on where the column's origin lies. Constant columns become zero.
    """

    anchor: Array
    unit: Array
    warped: Array
    mean: Array
    gain: Array

    @classmethod
    def fit(cls, x: Array, may_warp: bool = True) -> Self:
        """Choose each column's transformation from the rows `x`, of shape `(n, p)`."""
        sample = x[:: 1 + max(len(x) // 20_000, x.size // _SAMPLE_VALUES)]
        ranks = np.round(_LEVELS * (len(sample) - 1)).astype(int)
        quantiles = np.sort(sample, axis=0)[ranks].astype(float)
        for chunk in map(x.__getitem__, row_chunks(*x.shape)):
            quantiles[0], quantiles[-1] = (
                np.minimum(quantiles[0], chunk.min(0)),
                np.maximum(quantiles[-1], chunk.max(0)),
            )
        scores = ndtri((ranks + 0.5) / len(sample))

        anchor, unit = quantiles[len(ranks) // 2].copy(), quantiles[-1] / 2 - quantiles[0] / 2
        varies = unit > 4 * np.spacing(np.abs(anchor))
        unit[~varies] = 1.0
        straightness = _correlation(quantiles / unit - anchor / unit, scores)
        warped = np.zeros_like(varies)
        if (heavy := np.flatnonzero(varies & (straightness < _HEAVY) & may_warp)).size:
            best, best_anchor, best_unit = _straightest_warp(quantiles[:, heavy], scores)
            helps = best > straightness[heavy] + 0.02
            chosen = heavy[helps]
            warped[chosen], anchor[chosen], unit[chosen] = True, best_anchor[helps], best_unit[helps]

        # The extremes join the sample, so that a rarely non-zero column still has a spread.
        values = _warp(np.vstack([sample, quantiles[[0, -1]]]), anchor, unit, warped)
        gain = np.divide(1, values.std(axis=0), out=np.zeros_like(unit), where=varies)
        return cls(anchor, unit, warped, values.mean(axis=0), gain)

    @classmethod
    def identity(cls, used: Array) -> Self:
        """Leaves the `used` columns as they are, and makes the others zero."""
        return cls(0.0 * used, np.ones(len(used)), np.zeros_like(used), 0.0 * used, 1.0 * used)

    def take(self, columns: Array) -> "ColumnScaler":
        return ColumnScaler(*(getattr(self, field.name)[columns] for field in fields(self)))

    def __call__(self, x: Array) -> Array:
        values = _warp(x, self.anchor, self.unit, self.warped)
        values -= self.mean
        values *= self.gain
        return np.clip(values, -_FARTHEST, _FARTHEST, out=values)


def _warp(x: Array, anchor: Array, unit: Array, warped: Array) -> Array:
    with np.errstate(over="ignore"):
        values = np.clip(np.subtract(x, anchor, order="C") / unit, -1e300, 1e300)
    if warped.any():
        values[..., warped] = np.arcsinh(values[..., warped])
    return np.clip(values, -1e100, 1e100, out=values)


def _straightest_warp(quantiles: Array, scores: Array) -> tuple[Array, Array, Array]:
    """For each column, the anchor and unit whose asinh looks most normal, and how normal it looks."""
    candidates, everywhere = [], np.ones(quantiles.shape[1], bool)
    for anchor in quantiles[[len(quantiles) // 2, 0, -1]]:
        distance = np.abs(quantiles / 2 - anchor / 2)
        nearest = np.where(distance > 0, distance, np.inf).min(axis=0)
        for unit in np.geomspace(nearest.clip(1e-300, 1e300), distance.max(axis=0).clip(1e-300, 1e300), 16):
            straightness = _correlation(_warp(quantiles, anchor, unit, everywhere), scores)
            candidates.append((straightness, anchor, unit))
    table = np.array(candidates)
    best = table[table[:, 0].argmax(axis=0), :, np.arange(quantiles.shape[1])]
    return best[:, 0], best[:, 1], best[:, 2]


def _correlation(columns: Array, scores: Array) -> Array:
    columns, scores = columns - columns.mean(axis=0), scores - scores.mean()
    return scores @ columns / (np.linalg.norm(columns, axis=0) * np.linalg.norm(scores) + 1e-300)
