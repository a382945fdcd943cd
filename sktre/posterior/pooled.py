"""The posterior of one θ given T independent trials: the prior, times each trial's ratio.

The estimator's errors add up T times too, so the sum is guarded in three ways.

- A factor that tells no more than its own noise is left out, and its parameters keep their prior.
- Where the prior is too thin to have been simulated, the ratio is a guess. There it may beat its best value
  elsewhere only by more than a guess could.
- A calibrated or free factor is renormalised, as in `sample`, or it would tilt the earlier parameters T times.
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtri

from sktre._validation import Array, brief, warn
from sktre.posterior.joint import JointRoute
from sktre.posterior.sequential import SequentialRoute

if TYPE_CHECKING:
    from sktre.posterior.learned import LearnedPosterior

_PAIRS = 16_384
_NOISE_GAIN = 60  # over the number of simulations: the nats that overfitting alone gives a factor
_NOISE_SHIFT = 3  # over its root: the error of one trial's posterior mean, in sds
_TAIL_SIMULATIONS = 30
_GUESS = 3.0  # nats a trial


def draw_pooled(
    posterior: "LearnedPosterior", x: Array, n_samples: int, rng: np.random.Generator
) -> tuple[Array, float]:
    """z, `(n_samples, d)`, and its effective sample size."""
    space, telescope, n = posterior.space, posterior.telescope, posterior.n_simulations
    some = x[np.unique(np.linspace(0, len(x) - 1, 12).astype(int))]
    singles = np.concatenate([draws for draws, _ in posterior.draws(some, 256, rng)])
    telling = (
        posterior.information(singles, some).mean(axis=(0, 1)) > min(_NOISE_GAIN / n, 0.05)
        if len(space.ends) > 1
        else np.ones(1, bool)
    )
    code = np.concatenate([code for _, code in posterior.encoded(x, _PAIRS)])

    def summed(terms: Callable[[Array, Array], Array], z: Array) -> Array:
        parts = np.array_split(code, min(len(code), 1 + len(code) * z.shape[1] // _PAIRS))
        return np.sum(
            [terms(part, np.repeat(z, len(part), axis=0)).sum(axis=0, dtype=float) for part in parts], axis=0
        )[None]

    def log_likelihood(z: Array, prior: Array) -> Array:
        return (summed(partial(telescope.logits, dtype=np.float32), z) - len(code) * prior)[..., telling].sum(axis=-1)

    prior_draws = space.to_standard(posterior.prior_draws(4096, rng))[0][None]
    thin = min(_TAIL_SIMULATIONS / n, 0.02)
    floor = np.quantile(posterior.prior_logits(prior_draws).sum(axis=-1) + space.log_reference(prior_draws), thin / 4)

    def is_simulated(z: Array, prior: Array) -> Array:
        return (np.abs(z).max(axis=-1) < -ndtri(thin)) & (prior.sum(axis=-1) + space.log_reference(z) >= floor - 1e-6)

    def pilot_ratio(z: Array, rows: Array) -> Array:
        prior = posterior.prior_logits(z)
        return np.where(is_simulated(z, prior), prior.sum(axis=-1) + log_likelihood(z, prior), -np.inf)

    pilot = JointRoute(telescope, np.float32, rng).draw_from(pilot_ratio, prior_draws, 500)
    tilt = _Quadratic(pilot, np.zeros(pilot.shape[1]))
    if posterior.is_sequential and len(space.ends) > 1:
        normalised = partial(SequentialRoute(telescope, posterior.chebyshev, np.float32).log_ratios, relative=True)
        tilt = _Quadratic(
            pilot,
            (summed(normalised, pilot) - summed(partial(telescope.logits, dtype=np.float32), pilot))[0][:, telling].sum(
                axis=-1
            ),
        )
    best = (log_likelihood(pilot, posterior.prior_logits(pilot)) + tilt(pilot)).max()

    def log_ratio(z: Array, rows: Array) -> Array:
        prior = posterior.prior_logits(z)
        value = log_likelihood(z, prior) + tilt(z)
        # A ratio that is large only because its denominator has all but vanished says nothing either.
        held = value - len(code) * np.maximum(floor - 6 - prior.sum(axis=-1) - space.log_reference(z), 0)
        guarded = np.minimum(held, np.maximum(best, held - len(code) * _GUESS))
        return prior.sum(axis=-1) + np.where(is_simulated(z, prior), value, guarded)

    route = JointRoute(telescope, np.float32, rng)
    z = route.draw_from(log_ratio, prior_draws, n_samples)[0]
    route.report()

    narrowing = pilot[0].std(axis=0) / (space.to_standard(singles)[0].std(axis=1).mean(axis=0) + 1e-300)
    drift = len(x) * _NOISE_SHIFT / np.sqrt(n) * np.minimum(narrowing, 1)
    if len(x) > 3 and (
        names := [
            space.names[space.order[j]] for j in np.flatnonzero(drift > 0.5).tolist() if telling[space.block_of(j)]
        ]
    ):
        warn(
            f"Pooling {len(x):,} trials adds up the estimator's error {len(x):,} times, which may move {brief(names)} "
            "by half a standard deviation or more. Simulate more, or simulate whole sets of trials as rows of x."
        )
    return z, route.efficiency * n_samples


class _Quadratic:
    """A parabola in each coordinate through `values` at `points`. Normalisers are smooth, and dear to evaluate."""

    def __init__(self, points: Array, values: Array) -> None:
        self.mean, self.sd = points[0].mean(axis=0), points[0].std(axis=0) + 1e-300
        self.coefficients = np.linalg.lstsq(self._terms(points)[0], values - values.mean())[0]

    def __call__(self, z: Array) -> Array:
        return self._terms(z) @ self.coefficients

    def _terms(self, z: Array) -> Array:
        scores = np.clip((z - self.mean) / self.sd, -6, 6)
        return np.concatenate([scores, scores**2, np.ones((*z.shape[:2], 1))], axis=-1)
