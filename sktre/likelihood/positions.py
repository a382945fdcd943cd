"""What tells the columns apart to the network, as features `(R, p)` of which the first is constant.

Every feature costs a function of θ for each output, and their errors add up. So the fewer do, the better.
"""

import numpy as np

from sktre.data.validation import Array
from sktre.likelihood.curve import FEW_COLUMNS
from sktre.likelihood.density import Likelihood
from sktre.likelihood.waves import Waves

_MOST_POSITIONS = 24
_MOST_PATTERNS = 6
_MOST_LACKING = 32
_MEMORIES = (0.6, 0.85)
_FREQUENCY_DEGREE = 6


def column_positions(likelihood: Likelihood, traits: Array, residual: Array) -> Array:
    """One for each of a few columns. For many, the curve's shapes, and the ways in which their `traits` vary."""
    n_rows, p = residual.shape
    if p <= FEW_COLUMNS:
        return np.vstack([np.ones(p), np.eye(p)])
    _, strength, patterns = np.linalg.svd(traits - traits.mean(axis=1, keepdims=True), full_matrices=False)
    patterns = patterns[strength > 4 * np.sqrt(p / n_rows)][:_MOST_PATTERNS]
    shapes = _shapes(likelihood)[: _MOST_POSITIONS - len(patterns)]
    if likelihood.curve.is_rough:  # the network has to draw what the outline lacks
        _, strength, lacking = np.linalg.svd(residual, full_matrices=False)
        shapes = np.vstack([shapes, lacking[strength > 2 * np.median(strength)][:_MOST_LACKING]])
    features = _orthogonal(np.vstack([shapes, patterns]))
    return np.vstack([features, np.eye(2, p)])  # a series' first values have little before them


def series_positions(p: int) -> Array:
    """For a stationary series, whose columns differ only in how much has come before them."""
    return np.vstack([np.ones(p), np.eye(3, p), np.array(_MEMORIES)[:, None] ** np.arange(p)])


def wave_positions(likelihood: Likelihood, waves: Waves) -> Array:
    """Smooth functions of the frequency, and the curve's shapes."""
    down, across, overall = waves.log_frequencies(len(likelihood.columns))
    scaled = np.interp(overall, [overall.min(), overall.max()], [-1, 1])
    smooth = np.polynomial.chebyshev.chebvander(scaled, _FREQUENCY_DEGREE).T[1:]
    direction = [np.tanh((down - across) / 2)] if waves.n_across > 1 else []
    return _orthogonal(np.vstack([smooth, *direction, np.log(likelihood.unit), _shapes(likelihood)[:_MOST_PATTERNS]]))


def _shapes(likelihood: Likelihood) -> Array:
    return likelihood.curve.shapes / likelihood.unit


def _orthogonal(features: Array) -> Array:
    """A constant, and what each of `features` adds to those before it, scaled to reach 1."""
    orthonormal = np.linalg.qr(np.vstack([np.ones(features.shape[1]), features]).T).Q.T
    orthonormal /= np.abs(orthonormal).max(axis=1, keepdims=True)
    orthonormal[0] = 1
    return orthonormal
