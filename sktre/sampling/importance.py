"""The integral of many targets f at once, by importance sampling.

    Z ≈ Σ_i w(y_i) / N,    w = f / g,    g = a mixture of a wide start and of a Student-t that is fitted to f

Such a Z is usually too small, which would overstate a poor model's density at a point y. With y itself counted among
the draws, log f(y) − log Z is a lower bound on average.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from sktre.data.validation import Array
from sktre.sampling.smc import LogTarget, StudentT, temper

_PILOT_PARTICLES = 256
_LENT = 2.0  # effective points
_LEAST_EVEN = 256
_WIDE_SHARE = 1 / 8  # of the draws, which come from the start in case the fit has missed some mass
_ENOUGH = (0.45, 0.1)  # effective shares of the points, after the first fit and after the second


class _Weighted(NamedTuple):
    """Points from `wide` and from `fitted`, and their weights under the mixture of the two."""

    wide: StudentT
    fitted: StudentT
    wide_share: float
    points: Array
    log_weights: Array

    @classmethod
    def of(cls, wide: StudentT, fitted: StudentT, n_wide: int, points: Array, log_f: Array) -> Self:
        unweighted = cls(wide, fitted, n_wide / points.shape[1], points, log_f)
        return unweighted._replace(log_weights=log_f - unweighted.log_proposal(points))

    def log_proposal(self, y: Array) -> Array:
        wide = self.wide.log_density(y) + np.log(self.wide_share)
        return np.logaddexp(wide, self.fitted.log_density(y) + np.log1p(-self.wide_share))

    def log_integral(self, y: Array, at_y: Array) -> Array:
        peak = np.maximum(self.log_weights.max(axis=1, keepdims=True), -1e300)
        log_total = peak + np.log(np.exp(self.log_weights - peak).sum(axis=1, keepdims=True) + 1e-300)
        return np.logaddexp(log_total, at_y - self.log_proposal(y)) - np.log(self.points.shape[1] + 1)

    def efficiency(self) -> Array:
        has_mass = self.log_weights.max(axis=1) > -np.inf
        return has_mass / (_shares(self.log_weights) ** 2).sum(axis=1) / self.points.shape[1]


def log_integral(
    target: LogTarget, start: StudentT, y: Array, at_y: Array, n_draws: int, rng: np.random.Generator
) -> Array:
    """log Z for each of the points `y`, `(n, m, d)`, at which the target is `at_y`. It is worth `n_draws` random draws.

    Evenly spread points are worth several times their number. A row whose weights are uneven gets twice as many from
    a second fit, and at last SMC.
    """
    size = max(2 ** int(np.log2(n_draws / 8)), _LEAST_EVEN)
    result = np.empty(at_y.shape)
    rows = np.arange(len(y))
    points = start.spread(max(size // 8, _LEAST_EVEN // 2))
    log_weights = target(points, rows) - start.log_density(points)
    for enough in _ENOUGH:
        wide = start.take(rows)
        fitted = _fit(points, log_weights)
        n_wide = int(size * _WIDE_SHARE)
        points = np.hstack([wide.spread(n_wide), fitted.spread(size)])
        weighted = _Weighted.of(wide, fitted, n_wide, points, target(points, rows))
        result[rows] = weighted.log_integral(y[rows], at_y[rows])
        is_left = weighted.efficiency() < enough
        if not is_left.any():
            return result
        rows = rows[is_left]
        points = points[is_left]
        log_weights = weighted.log_weights[is_left]
        size *= 2
    weighted = _after_smc(lambda points, among: target(points, rows[among]), start.take(rows), n_draws, rng)
    result[rows] = weighted.log_integral(y[rows], at_y[rows])
    return result


def _fit(points: Array, log_weights: Array) -> StudentT:
    """Few effective points say little of a covariance, so the unweighted ones lend some of theirs."""
    shares = _shares(log_weights)
    lent = np.minimum(_LENT * (shares**2).sum(axis=1, keepdims=True), 1)
    return StudentT.fit(points, (1 - lent) * shares + lent / points.shape[1])


def _after_smc(target: LogTarget, start: StudentT, n_draws: int, rng: np.random.Generator) -> _Weighted:
    pilot, _ = temper(target, start, max(min(_PILOT_PARTICLES, n_draws // 4), n_draws // 16), rng, max_moves=2)
    fitted = StudentT.fit(pilot)
    n_wide = int(n_draws * _WIDE_SHARE)
    points = np.hstack([start.draw(n_wide, rng), fitted.draw(n_draws - n_wide, rng)])
    return _Weighted.of(start, fitted, n_wide, points, target(points, np.arange(len(points))))


def _shares(log_weights: Array) -> Array:
    return softmax(np.maximum(log_weights, -1e300), axis=1)
