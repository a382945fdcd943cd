"""The posterior of one θ given T independent trials: the prior, times each trial's ratio.

The estimator's errors add up T times too, so the sum is guarded in three ways.

- A factor that tells no more than its own noise is left out, and its parameters keep their prior.
- Where the prior is too thin to have been simulated, the ratio is a guess. There it may beat its best value
  elsewhere only by more than a guess could.
- A calibrated or free factor is renormalised, as in `sample`, or it would tilt the earlier parameters T times.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtri

from sktre.data.rows import row_chunks
from sktre.data.validation import Array, brief, warn
from sktre.posterior.autoregressive import AutoregressiveSampler
from sktre.posterior.joint import JointSampler

_PAIRS = 16_384
_NOISE_GAIN = 60  # over the number of simulations: the nats that overfitting alone gives a factor
_NOISE_SHIFT = 3  # over its root: the error of one trial's posterior mean, in sds
_TAIL_SIMULATIONS = 30
_GUESS = 3.0  # nats a trial


class PooledTrials:
    """The trials `x` under a `TelescopePosterior`. z is `(1, m, d)`, and `prior` its logits over the reference."""

    def __init__(self, posterior: Any, x: Array, rng: np.random.Generator) -> None:
        self.posterior, self.transform, self.rng, n = posterior, posterior.transform, rng, posterior.n_simulations
        some = x[np.unique(np.linspace(0, len(x) - 1, 12).astype(int))]
        self.singles = np.concatenate([draws for draws, _ in posterior.draws(some, 256, rng)])
        self.telling = np.ones(1, bool)
        if len(self.transform.ends) > 1:
            self.telling = posterior.information(self.singles, some).mean(axis=(0, 1)) > min(_NOISE_GAIN / n, 0.05)
        self.encoding = np.concatenate([encoding for _, encoding in posterior.encoded(x, _PAIRS)])
        self.logits = partial(posterior.telescope.logits, dtype=np.float32)
        self.prior_draws = self.transform.to_standard(posterior.prior_draws(4096, rng))[0][None]
        self.thin = min(_TAIL_SIMULATIONS / n, 0.02)
        densities = self._log_prior(self.prior_draws, posterior.prior_logits(self.prior_draws))
        self.floor = np.quantile(densities, self.thin / 4)

    def draw(self, n_samples: int) -> tuple[Array, float]:
        """z, `(n_samples, d)`, and its effective sample size."""
        telescope, n_trials = self.posterior.telescope, len(self.encoding)
        pilot = JointSampler(telescope, np.float32, self.rng).draw_from(self._pilot_ratio, self.prior_draws, 500)
        tilt = _Quadratic(pilot, self._normalisers(pilot))
        best = (self._log_likelihood(pilot, self.posterior.prior_logits(pilot)) + tilt(pilot)).max()

        def log_ratio(z: Array, rows: Array) -> Array:
            prior = self.posterior.prior_logits(z)
            value = self._log_likelihood(z, prior) + tilt(z)
            # A ratio that is large only because its denominator has all but vanished says nothing either.
            held = value - n_trials * np.maximum(self.floor - 6 - self._log_prior(z, prior), 0)
            guarded = np.minimum(held, np.maximum(best, held - n_trials * _GUESS))
            return prior.sum(axis=-1) + np.where(self._is_simulated(z, prior), value, guarded)

        route = JointSampler(telescope, np.float32, self.rng)
        z = route.draw_from(log_ratio, self.prior_draws, n_samples)[0]
        route.report()
        self._warn_of_drift(pilot)
        return z, route.efficiency * n_samples

    def _summed(self, terms: Callable[[Array, Array], Array], z: Array) -> Array:
        parts = (self.encoding[rows] for rows in row_chunks(len(self.encoding), z.shape[1], _PAIRS))
        sums = [terms(part, np.repeat(z, len(part), axis=0)).sum(axis=0, dtype=float) for part in parts]
        return np.sum(sums, axis=0)[None]

    def _log_likelihood(self, z: Array, prior: Array) -> Array:
        return (self._summed(self.logits, z) - len(self.encoding) * prior)[..., self.telling].sum(axis=-1)

    def _log_prior(self, z: Array, prior: Array) -> Array:
        return prior.sum(axis=-1) + self.transform.log_reference(z)

    def _is_simulated(self, z: Array, prior: Array) -> Array:
        return (np.abs(z).max(axis=-1) < -ndtri(self.thin)) & (self._log_prior(z, prior) >= self.floor - 1e-6)

    def _pilot_ratio(self, z: Array, rows: Array) -> Array:
        prior = self.posterior.prior_logits(z)
        return np.where(self._is_simulated(z, prior), prior.sum(axis=-1) + self._log_likelihood(z, prior), -np.inf)

    def _normalisers(self, z: Array) -> Array:
        """What renormalising the factors adds to the summed logits: `(m,)`."""
        if not self.posterior.is_autoregressive or len(self.transform.ends) == 1:
            return np.zeros(z.shape[1])
        route = AutoregressiveSampler(self.posterior.telescope, self.posterior.chebyshev, np.float32)
        gaps = self._summed(partial(route.log_ratios, relative=True), z) - self._summed(self.logits, z)
        return gaps[0][:, self.telling].sum(axis=-1)

    def _warn_of_drift(self, pilot: Array) -> None:
        transform, n_trials = self.transform, len(self.encoding)
        narrowing = pilot[0].std(axis=0) / (transform.to_standard(self.singles)[0].std(axis=1).mean(axis=0) + 1e-300)
        drift = n_trials * _NOISE_SHIFT / np.sqrt(self.posterior.n_simulations) * np.minimum(narrowing, 1)
        moved = [j for j in np.flatnonzero(drift > 0.5).tolist() if self.telling[transform.block_of(j)]]
        if n_trials > 3 and moved:
            warn(
                f"Pooling {n_trials:,} trials adds up the estimator's error {n_trials:,} times, which may move "
                f"{brief([transform.names[transform.order[j]] for j in moved])} by half a standard deviation or more. "
                "Simulate more, or simulate whole sets of trials as rows of x."
            )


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
