"""Models of one trial with exact likelihoods, and the exact posterior of many trials."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from known_posteriors import Array, distance, levels_of
from numpy.random import Generator
from raw_data import SharpModel, uniform
from scipy import stats

from sktre import Prior

COHERENCES = np.array([-0.8, -0.25, 0.25, 0.8])
DEADLINE = 1.5
_STEP = 0.002


@dataclass
class TrialModel:
    """`log_density(theta, trials)` is `(len(theta), len(trials))`."""

    prior: Prior
    simulate: Callable[[Array, Generator], Array]
    log_density: Callable[[Array, Array], Array]
    conditions: list[int] | None = None

    def pairs(self, n: int, seed: int) -> tuple[Array, Array]:
        theta = self.prior.sample(n, random_state=seed)
        return theta, self.simulate(theta, np.random.default_rng(seed))

    def data_set(self, n_trials: int, seed: int) -> tuple[Array, Array]:
        """A θ from the prior, and its trials."""
        theta = self.prior.sample(1, random_state=10**6 + seed)
        return theta[0], self.simulate(theta.repeat(n_trials, axis=0), np.random.default_rng(10**6 + seed))

    def error(self, draws: Array, trials: Array) -> float:
        exact = SharpModel(self.prior, self.simulate, None, lambda theta, x: self.log_density(theta, x).sum(axis=1))
        theta, weight, _ = exact.weighted_draws(trials, size=12_000, pilot=1500)
        return distance(draws, np.quantile(theta, levels_of(draws), axis=0, weights=weight, method="inverted_cdf"))


def diffuse(theta: Array, rng: Generator) -> Array:
    """The coherence, the side and the time. A Brownian bridge tells whether a step has touched a boundary."""
    slope, a, w, t0 = theta.T
    coherence = rng.choice(COHERENCES, len(theta))
    side, time = np.zeros((2, len(theta)))
    running = np.arange(len(theta))
    position = w * a
    elapsed = 0.0
    while len(running):
        after = rng.normal(position + _STEP * (slope * coherence)[running], _STEP**0.5)
        margin = _STEP / 2 * rng.exponential(size=len(running))
        is_upper = (a[running] - position) * (a[running] - after) < margin
        has_ended = is_upper | (position * after < margin)
        side[running[is_upper]] = 1
        time[running[has_ended]] = elapsed + _STEP * rng.random(has_ended.sum())
        running, position = running[~has_ended], after[~has_ended]
        elapsed += _STEP
    return np.column_stack([coherence, side, time + t0])


def diffusion_log_density(theta: Array, trials: Array) -> Array:
    """By the two series of Navarro and Fuss (2009). Leading axes of `theta` and `trials` broadcast."""
    slope, a, w, t0 = np.moveaxis(theta, -1, 0)[..., None]
    coherence, side, time = np.moveaxis(trials, -1, 0)
    drift = np.where(side == 1, -1, 1) * slope * coherence
    w = np.where(side == 1, 1 - w, w)
    u = np.maximum(time - t0, 1e-9) / a**2
    images = sum((w + 2 * k) * np.exp(-2 * k * (w + k) / u) for k in (-1, 0, 1))
    early = np.log(np.maximum(images, 1e-300)) - w**2 / (2 * u) - np.log(2 * np.pi * u**3) / 2
    waves = np.sin(np.pi * w) + 2 * np.exp(-1.5 * np.pi**2 * u) * np.sin(2 * np.pi * w)
    late = np.log(np.pi * np.maximum(waves, 1e-300)) - np.pi**2 * u / 2
    return np.where(u < 0.3, early, late) - 2 * np.log(a) - drift * a * w - drift**2 * u * a**2 / 2


def _with_deadline(theta: Array, rng: Generator) -> Array:
    time = rng.wald(theta[:, 1] / theta[:, 0], theta[:, 1] ** 2)
    return np.where(time < DEADLINE, time, np.nan)[:, None]


def _deadline_log_density(theta: Array, trials: Array) -> Array:
    drift, boundary = theta.T[..., None]
    passage = stats.invgauss(1 / (drift * boundary), scale=boundary**2)
    return np.where(np.isnan(trials.T), passage.logsf(DEADLINE), passage.logpdf(trials.T))


def _dosed(theta: Array, rng: Generator) -> Array:
    dose = rng.uniform(-2, 2, len(theta))
    return np.column_stack([dose, rng.normal(theta[:, 0] + theta[:, 1] * dose)])


def _edge_log_density(theta: Array, trials: Array) -> Array:
    wait = trials.T - theta[:, :1]
    return np.where(wait > 0, -wait, 1e6 * wait - 100) / theta[:, 1:] - np.log(theta[:, 1:])


TRIAL_MODELS = {
    "diffusion": TrialModel(
        Prior({"slope": uniform(0, 4), "a": uniform(0.5, 2.5), "w": uniform(0.3, 0.7), "t0": uniform(0.1, 0.6)}),
        diffuse,
        diffusion_log_density,
        conditions=[0],
    ),
    "weak parameter": TrialModel(
        Prior({"a": stats.norm(), "b": stats.norm()}),
        lambda theta, rng: rng.normal(theta, [1, 8]),
        lambda theta, trials: -0.5 * (((trials - theta[:, None]) / [1, 8]) ** 2).sum(axis=-1),
    ),
    "edge": TrialModel(
        Prior({"t0": uniform(0.1, 0.6), "mean": uniform(0.1, 0.6)}),
        lambda theta, rng: theta[:, :1] + rng.exponential(theta[:, 1:]),
        _edge_log_density,
    ),
    "doses": TrialModel(
        Prior({"a": stats.norm(), "b": stats.norm()}),
        _dosed,
        lambda theta, trials: -0.5 * (trials[:, 1] - theta[:, :1] - theta[:, 1:] * trials[:, 0]) ** 2,
        conditions=[0],
    ),
    "deadline": TrialModel(
        Prior({"drift": uniform(0.5, 2.5), "boundary": uniform(0.5, 2)}), _with_deadline, _deadline_log_density
    ),
}
