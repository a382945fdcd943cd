"""How far the simulations reach in the directions of x that tell of θ. Beyond that, a network only guesses.

Each direction is a least-squares prediction s of one parameter. Where the simulations with the largest s are those
with the largest θ, s is a smooth function of θ's normal score q. That function is continued, as a parabola, to the
score that the prior exceeds with probability `RATE`. Where noise makes the largest s, the tail's shape is unknown,
and that end gets no limit here.
"""

from typing import Any, Self

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from sktre._saving import learned
from sktre.data.rows import evenly_spaced, row_chunks
from sktre.data.validation import Array

RATE = 4e-5
_MOST_ROWS = 20_000
_MOST_VALUES = 2**20
_MOST_JOINT_COLUMNS = 300  # with more, each column is weighed by itself
_RIDGE = 1e-3
_LEAST_ROWS = 200
_TAIL_SHARE = 0.3
_N_LARGEST = 10
_LEAST_AGREEMENT = 0.65
_OUTWARD = 2.0
_INWARD = 0.5
_SAFETY = 6  # over the root of the number of rows: how far the continuation may be off, in normal scores


@learned("reach")
class Reach:
    """The simulations' `view(x) @ slope` all lie well between `low` and `high`."""

    view: Any
    slope: Array
    low: Array
    high: Array

    @classmethod
    def fit(cls, view: Any, x: Any, z: Array) -> Self:
        """From the rows `x`, `(n, p)`, which were simulated at the standard coordinates `z`."""
        rows = evenly_spaced(len(x), _MOST_ROWS)
        chunks = [rows[part] for part in row_chunks(len(rows), x.shape[1])]
        some = evenly_spaced(len(x), min(_MOST_ROWS, max(_MOST_VALUES // x.shape[1], 500)))
        slope = _regress(view(x[some]), z[some])
        predictions = np.concatenate([view(x[chunk]) @ slope for chunk in chunks])
        scores = ndtri((rankdata(z[rows], axis=0) - 0.5) / len(rows))
        farthest = -ndtri(RATE / (2 * z.shape[1])) + _SAFETY / np.sqrt(len(rows))
        low = [-_upper_limit(-s, -q, farthest) for s, q in zip(predictions.T, scores.T, strict=True)]
        high = [_upper_limit(s, q, farthest) for s, q in zip(predictions.T, scores.T, strict=True)]
        return cls(view, slope, np.array(low), np.array(high))

    def is_exceeded(self, x: Array) -> Array:
        predictions = self.view(x) @ self.slope
        return ((predictions < self.low) | (predictions > self.high)).any(axis=1)


def _regress(features: Array, z: Array) -> Array:
    n, p = features.shape
    features = features - features.mean(axis=0)
    covariance = features.T @ z / n
    if p <= _MOST_JOINT_COLUMNS:
        return np.linalg.solve(features.T @ features / n + (_RIDGE + p / n) * np.eye(p), covariance)
    return np.where(np.abs(covariance) > 3 / np.sqrt(n), covariance, 0)


def _upper_limit(prediction: Array, score: Array, farthest: float) -> float:
    """The prediction at the normal score `farthest`, and well past any that was seen."""
    n = len(prediction)
    order = np.argsort(prediction)[-int(_TAIL_SHARE * n) :]
    tail = prediction[order]
    q = ndtri((np.arange(n - len(tail), n) + 0.5) / n)
    largest = slice(-_N_LARGEST, None)
    if n < _LEAST_ROWS or np.sort(score[order][largest])[1] < _LEAST_AGREEMENT * q[largest][0]:
        return np.inf
    # Each stretch of q weighs about the same, or the crowded near end would decide the curve.
    weights = np.exp(np.minimum(q, 2.5) ** 2 / 8)
    parabola, line = (np.polyval(np.polyfit(q, tail, degree, w=weights), farthest) for degree in (2, 1))
    # A curve is trusted to go on bending outward, and more, but only partly to go on bending inward.
    continued = line + (parabola - line) * (_OUTWARD if parabola > line else _INWARD)
    # Counts pile up on a few values, and the next one up may not have occurred yet.
    steps = np.diff(np.unique(prediction))[-_N_LARGEST:]
    step = np.median(steps) if len(steps) else 0
    return float(max(continued, tail[-1] + 1.01 * step + 0.1 * prediction.std()))
