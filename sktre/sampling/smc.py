"""Tempered sequential Monte Carlo, for many targets at once.

Particles go from a Student-t start g to the target f through g^(1−β) f^β. Each step raises β as far
as the weights allow, resamples, and moves the particles by Metropolis steps until they have forgotten
where they were. Particles are `(n_rows, n_particles, d)`, on the whole real line.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammaln, softmax

from sktre.data.validation import Array

LogTarget = Callable[[Array, Array], Array]  # (particles, their rows) -> log densities, up to a constant

_DEGREES_OF_FREEDOM = 8
_KEPT_SHARE = 0.4  # of the effective sample size, in each step
_MAX_STEPS = 200


class StudentT(NamedTuple):
    mean: Array  # (n, 1, d)
    root: Array  # (n, d, d), the Cholesky factor of the scale

    @classmethod
    def fit(cls, particles: Array) -> Self:
        mean = particles.mean(axis=1, keepdims=True)
        scale = (particles - mean).mT @ (particles - mean) / particles.shape[1]
        return cls(
            mean,
            np.linalg.cholesky(scale * (1 + 1e-9 * np.eye(mean.shape[-1])) + 1e-24 * np.eye(mean.shape[-1])),
        )

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        n, _, d = self.mean.shape
        stretch = np.sqrt(_DEGREES_OF_FREEDOM / rng.chisquare(_DEGREES_OF_FREEDOM, (n, size, 1)))
        return self.mean + stretch * rng.standard_normal((n, size, d)) @ self.root.mT

    def log_density(self, y: Array) -> Array:
        df, d = _DEGREES_OF_FREEDOM, y.shape[-1]
        white = (y - self.mean) @ np.linalg.inv(self.root).mT
        constant = gammaln((df + d) / 2) - gammaln(df / 2) - d / 2 * np.log(df * np.pi)
        log_volume = np.log(np.diagonal(self.root, axis1=1, axis2=2)).sum(axis=1, keepdims=True)
        return constant - log_volume - (df + d) / 2 * np.log1p(np.einsum("npd,npd->np", white, white) / df)

    def take(self, rows: Array) -> "StudentT":
        return StudentT(self.mean[rows], self.root[rows])


def temper(
    log_target: LogTarget, start: StudentT, n_particles: int, rng: np.random.Generator, max_moves: int = 20
) -> tuple[Array, Array]:
    """Particles from each row's target, and each row's effective sample size: 0 if β never reached 1."""
    rows = np.arange(len(start.mean))
    y = start.draw(n_particles, rng)
    log_f, beta, inflation = log_target(y, rows), np.zeros(len(rows)), np.zeros(len(rows))
    for _ in range(_MAX_STEPS):
        own_start = start.take(rows)
        gain = np.maximum(log_f[rows], -1e300) - own_start.log_density(y[rows])
        rise = _largest_rise(gain, 1 - beta[rows])
        beta[rows] = np.where(rise < 1 - beta[rows], beta[rows] + rise, 1)
        weights = softmax(rise[:, None] * gain, axis=1)
        parents = rows[:, None], resample(weights, rng, n_particles)
        y[rows], log_f[rows], memory = _move(
            log_target, rows, own_start, beta[rows, None], y[parents], log_f[parents], rng, max_moves
        )
        # Resampling inflates the variance of a mean, and the moves take that back as far as they forget.
        inflation[rows] = (inflation[rows] + n_particles * (weights**2).sum(axis=1) - 1) * memory**2
        if not (rows := np.flatnonzero(beta < 1)).size:
            break
    return y[:, rng.permutation(n_particles)], np.where(beta < 1, 0, n_particles / (1 + inflation))


def _largest_rise(gain: Array, room: Array) -> Array:
    """The largest step of β, by bisection of its logarithm, that keeps enough of the possible particles."""
    gain = gain - gain.max(axis=1, keepdims=True)
    wanted = _KEPT_SHARE * (gain > -1e299).sum(axis=1)

    def keeps_enough(rise: Array) -> Array:
        weights = np.exp(np.maximum(rise[:, None] * gain, -300))
        return weights.sum(axis=1) ** 2 >= wanted * np.einsum("np,np->n", weights, weights)

    low, high = 1e-20 * room, room
    for _ in range(10):
        middle = np.sqrt(low * high)
        fits = keeps_enough(middle)
        low, high = np.where(fits, middle, low), np.where(fits, high, middle)
    return np.where(keeps_enough(room), room, low)


def effective_size(log_weight: Array) -> float:
    """How many equally weighted draws these weighted ones are worth."""
    return 0.0 if log_weight.max() == -np.inf else float(1 / (softmax(log_weight) ** 2).sum())


def resample(weights: Array, rng: np.random.Generator, size: int) -> Array:
    """Systematic resampling: `size` particles' numbers for each row of `weights`."""
    n, n_particles = weights.shape
    reached = np.floor(np.minimum(weights.cumsum(axis=1), 1) * size + rng.random((n, 1))).astype(int)
    reached[:, -1] = size
    return np.repeat(np.tile(np.arange(n_particles), n), np.diff(reached, prepend=0).ravel()).reshape(n, size)


def _move(
    log_target: LogTarget,
    rows: Array,
    start: StudentT,
    beta: Array,
    y: Array,
    log_f: Array,
    rng: np.random.Generator,
    max_moves: int,
) -> tuple[Array, Array, Array]:
    """Metropolis moves; also returns each row's largest correlation with where its particles began."""
    (n, size, d), fitted, origin = y.shape, StudentT.fit(y), _standardised(y)
    log_g, enough = start.log_density(y), np.where(beta[:, 0] < 1, 0.5, 0.2)
    for move in range(max_moves):
        if move % 2 == 0:
            proposal = fitted.draw(size, rng)
            correction = fitted.log_density(y) - fitted.log_density(proposal)
        else:
            # Differences of particles fit any shape: short ones stay within a mode, whole ones jump between modes.
            length = np.minimum(np.exp(rng.uniform(-4, 1, (n, size, 1))) * 2 / np.sqrt(2 * d), 1)
            proposal, correction = (
                y + length * (y[:, rng.permutation(size)] - y[:, rng.permutation(size)]),
                np.zeros(1),
            )
        new_f, new_g = log_target(proposal, rows), start.log_density(proposal)
        with np.errstate(invalid="ignore"):
            accept = beta * (new_f - log_f) + (1 - beta) * (new_g - log_g) + correction > -rng.exponential(
                size=(n, size)
            )
        y, log_f, log_g = (
            np.where(accept[..., None], proposal, y),
            np.where(accept, new_f, log_f),
            np.where(accept, new_g, log_g),
        )
        memory = np.einsum("npd,npd->nd", origin, _standardised(y)).max(axis=1)
        if move and (memory < enough).all():
            break
    return y, log_f, memory


def _standardised(y: Array) -> Array:
    centred = y - y.mean(axis=1, keepdims=True)
    return centred / (np.sqrt(np.einsum("npd,npd->nd", centred, centred))[:, None] + 1e-300)
