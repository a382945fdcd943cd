"""Tempered sequential Monte Carlo, for many targets at once.

    π_β ∝ g^(1−β) f^β,   with β rising from 0 to 1

Particles go from a start g, such as a Student-t, to the target f. Each step raises β as far as the weights allow,
resamples, and moves the particles by Metropolis steps until they have forgotten where they were. Particles are
`(n_rows, n_particles, d)`, on the whole real line.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy.special import chdtri, gammaln, ndtri, softmax

from sktre._random import even_uniforms
from sktre.data.validation import Array

type LogTarget = Callable[[Array, Array], Array]  # (particles, their rows) -> log densities, up to a constant

_DEGREES_OF_FREEDOM = 8
_KEPT_SHARE = 0.4  # of the effective sample size, in each step
_MAX_STEPS = 200


class Start(Protocol):
    """A distribution for each row, with heavier tails than its target's."""

    def draw(self, size: int, rng: np.random.Generator) -> Array: ...

    def log_density(self, y: Array) -> Array: ...

    def take(self, rows: Array) -> Start: ...


class StudentT(NamedTuple):
    mean: Array  # (n, 1, d)
    root: Array  # (n, d, d), the Cholesky factor of the scale

    @classmethod
    def fit(cls, particles: Array, weights: Array | None = None) -> Self:
        """`weights`, `(n, n_particles)`, sum to one in each row."""
        shares = np.full((1, particles.shape[1]), 1 / particles.shape[1]) if weights is None else weights[:, None]
        mean = shares @ particles
        scale = (shares * (particles - mean).mT) @ (particles - mean)
        identity = np.eye(mean.shape[-1])
        regularised = scale * (1 + 1e-9 * identity) + 1e-24 * identity  # the particles may all coincide
        return cls(mean, np.linalg.cholesky(regularised))

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        n, _, d = self.mean.shape
        stretch = np.sqrt(_DEGREES_OF_FREEDOM / rng.chisquare(_DEGREES_OF_FREEDOM, (n, size, 1)))
        return self.mean + stretch * rng.standard_normal((n, size, d)) @ self.root.mT

    def spread(self, size: int) -> Array:
        """Evenly spread points in place of draws. `size` is a power of two."""
        return self.mean + _even_student_t(size, self.mean.shape[-1]) @ self.root.mT

    def log_density(self, y: Array) -> Array:
        df = _DEGREES_OF_FREEDOM
        d = y.shape[-1]
        white = (y - self.mean) @ np.linalg.inv(self.root).mT
        constant = gammaln((df + d) / 2) - gammaln(df / 2) - d / 2 * np.log(df * np.pi)
        log_volume = np.log(np.diagonal(self.root, axis1=1, axis2=2)).sum(axis=1, keepdims=True)
        squared_distance = np.einsum("npd,npd->np", white, white)
        return constant - log_volume - (df + d) / 2 * np.log1p(squared_distance / df)

    def take(self, rows: Array) -> StudentT:
        return StudentT(self.mean[rows], self.root[rows])


@cache
def _even_student_t(size: int, d: int) -> Array:
    u = even_uniforms(size, d + 1)
    return np.sqrt(_DEGREES_OF_FREEDOM / chdtri(_DEGREES_OF_FREEDOM, u[:, :1])) * ndtri(u[:, 1:])


def temper(
    log_target: LogTarget, start: Start, n_particles: int, rng: np.random.Generator, max_moves: int = 20
) -> tuple[Array, Array]:
    """Particles from each row's target, and each row's effective sample size: 0 if β never reached 1."""
    y = start.draw(n_particles, rng)
    rows = np.arange(len(y))  # those whose β is still below 1
    log_f = log_target(y, rows)
    beta = np.zeros(len(rows))
    inflation = np.zeros(len(rows))
    for _ in range(_MAX_STEPS):
        own_start = start.take(rows)
        log_ratio = np.maximum(log_f[rows], -1e300) - own_start.log_density(y[rows])
        room = 1 - beta[rows]
        rise = _largest_rise(log_ratio, room)
        beta[rows] = np.where(rise < room, beta[rows] + rise, 1)

        weights = softmax(rise[:, None] * log_ratio, axis=1)
        parents = rows[:, None], resample(weights, rng, n_particles)
        moved = _move(log_target, rows, own_start, beta[rows, None], y[parents], log_f[parents], rng, max_moves)
        y[rows], log_f[rows], correlation = moved

        # Resampling inflates the variance of a mean, and the moves take that back as far as they forget.
        inflation[rows] = (inflation[rows] + n_particles * (weights**2).sum(axis=1) - 1) * correlation**2
        rows = np.flatnonzero(beta < 1)
        if not rows.size:
            break
    ess = np.where(beta < 1, 0, n_particles / (1 + inflation))
    return y[:, rng.permutation(n_particles)], ess  # resampling leaves siblings side by side


def _largest_rise(log_ratio: Array, room: Array) -> Array:
    """The largest step of β, by bisection of its logarithm, that keeps enough of the possible particles."""
    log_ratio = log_ratio - log_ratio.max(axis=1, keepdims=True)
    wanted = _KEPT_SHARE * (log_ratio > -1e299).sum(axis=1)

    def keeps_enough(rise: Array) -> Array:
        weights = np.exp(np.maximum(rise[:, None] * log_ratio, -300))
        return weights.sum(axis=1) ** 2 >= wanted * np.einsum("np,np->n", weights, weights)

    low = 1e-20 * room
    high = room
    for _ in range(10):
        middle = np.sqrt(low * high)
        fits = keeps_enough(middle)
        low = np.where(fits, middle, low)
        high = np.where(fits, high, middle)
    return np.where(keeps_enough(room), room, low)


def effective_size(log_weight: Array) -> float:
    """How many equally weighted draws these weighted ones are worth."""
    if log_weight.max() == -np.inf:
        return 0.0
    return float(1 / (softmax(log_weight) ** 2).sum())


def resample(weights: Array, rng: np.random.Generator, size: int) -> Array:
    """Systematic resampling: `size` particles' numbers for each row of `weights`."""
    n, n_particles = weights.shape
    cumulative = np.minimum(weights.cumsum(axis=1), 1)
    reached = np.floor(cumulative * size + rng.random((n, 1))).astype(int)
    reached[:, -1] = size  # whatever the rounding
    n_copies = np.diff(reached, prepend=0)
    numbers = np.tile(np.arange(n_particles), n)
    return np.repeat(numbers, n_copies.ravel()).reshape(n, size)


def _move(
    log_target: LogTarget,
    rows: Array,
    start: Start,
    beta: Array,
    y: Array,
    log_f: Array,
    rng: np.random.Generator,
    max_moves: int,
) -> tuple[Array, Array, Array]:
    """Metropolis moves; also returns each row's largest correlation with where its particles began."""
    n, size, _ = y.shape
    fitted = StudentT.fit(y)
    origin = _standardised(y)
    log_g = start.log_density(y)
    small_enough = np.where(beta[:, 0] < 1, 0.5, 0.2)  # no later step mixes the last one's particles
    for move in range(max_moves):
        if move % 2 == 0:
            proposal = fitted.draw(size, rng)
            correction = fitted.log_density(y) - fitted.log_density(proposal)
        else:
            proposal = _differential_proposal(y, rng)
            correction = np.zeros(1)  # it is symmetric
        new_log_f = log_target(proposal, rows)
        new_log_g = start.log_density(proposal)
        with np.errstate(invalid="ignore"):  # NaN, from two impossible points, is never accepted
            log_acceptance = beta * (new_log_f - log_f) + (1 - beta) * (new_log_g - log_g) + correction
            accept = log_acceptance > -rng.exponential(size=(n, size))
        y = np.where(accept[..., None], proposal, y)
        log_f = np.where(accept, new_log_f, log_f)
        log_g = np.where(accept, new_log_g, log_g)
        correlation = np.einsum("npd,npd->nd", origin, _standardised(y)).max(axis=1)
        if move and (correlation < small_enough).all():
            break
    return y, log_f, correlation


def _differential_proposal(y: Array, rng: np.random.Generator) -> Array:
    """Differences of particles fit any shape: short ones stay within a mode, and whole ones jump between modes."""
    n, size, d = y.shape
    length = np.exp(rng.uniform(-4, 1, (n, size, 1))) * 2 / np.sqrt(2 * d)
    difference = y[:, rng.permutation(size)] - y[:, rng.permutation(size)]
    return y + np.minimum(length, 1) * difference


def _standardised(y: Array) -> Array:
    centred = y - y.mean(axis=1, keepdims=True)
    norm = np.sqrt(np.einsum("npd,npd->nd", centred, centred))
    return centred / (norm[:, None] + 1e-300)
