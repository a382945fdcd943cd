"""The posterior of one θ given T independent trials: the prior, times each trial's ratio.

    log p(z | x_1, …, x_T) = log p(z) + Σ_t log r(x_t, z) + constant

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

from sktre.data.messages import brief, warn
from sktre.data.rows import row_chunks
from sktre.data.validation import Array
from sktre.posterior.autoregressive import AutoregressiveSampler
from sktre.posterior.joint import MIN_PARTICLES, JointSampler

_PAIRS = 16_384
_NOISE_GAIN = 60  # over the number of simulations: the nats that overfitting alone gives a factor
_NOISE_SHIFT = 3  # over its root: the error of one trial's posterior mean, in sds
_TAIL_SIMULATIONS = 30  # a tail of the prior that held fewer counts as not simulated
_GUESS_ERROR = 3.0  # nats a trial


class PooledTrials:
    """The trials `x` under a `TelescopePosterior`. z is `(1, m, d)`, and `prior` its logits over the reference."""

    def __init__(self, posterior: Any, x: Array, rng: np.random.Generator) -> None:
        self.posterior = posterior
        self.transform = posterior.transform
        self.rng = rng
        self.encoding = np.concatenate([encoding for _, encoding in posterior.encoded(x, _PAIRS)])
        self.logits = partial(posterior.telescope.logits, dtype=np.float32)

        some_trials = x[np.unique(np.linspace(0, len(x) - 1, 12).astype(int))]
        self.single_draws = posterior.all_draws(some_trials, 256, rng)
        self.is_informative = self._informative_factors(some_trials)

        self.prior_draws = self.transform.to_standard(posterior.prior_draws(4096, rng))[0][None]
        self.tail_share = min(_TAIL_SIMULATIONS / posterior.n_simulations, 0.02)
        log_priors = self._log_prior(self.prior_draws, posterior.prior_logits(self.prior_draws))
        self.least_log_prior = np.quantile(log_priors, self.tail_share / 4)

    def draw(self, n_samples: int) -> tuple[Array, float]:
        """z, `(n_samples, d)`, and its effective sample size."""
        n_trials = len(self.encoding)
        pilot = self._sampler().draw_from(self._pilot_ratio, self.prior_draws, MIN_PARTICLES)
        normalisers = _Quadratic(pilot, self._normalisers(pilot))
        at_pilot = self._log_likelihood(pilot, self.posterior.prior_logits(pilot)) + normalisers(pilot)
        best_simulated = at_pilot.max()

        def log_ratio(z: Array, rows: Array) -> Array:
            prior = self.posterior.prior_logits(z)
            log_likelihood = self._log_likelihood(z, prior) + normalisers(z)
            # A ratio that is large only because its denominator has all but vanished says nothing either.
            vanished = np.maximum(self.least_log_prior - 6 - self._log_prior(z, prior), 0)
            guess = log_likelihood - n_trials * vanished
            ceiling = np.maximum(best_simulated, guess - n_trials * _GUESS_ERROR)
            guarded = np.where(self._is_simulated(z, prior), log_likelihood, np.minimum(guess, ceiling))
            return prior.sum(axis=-1) + guarded

        sampler = self._sampler()
        z = sampler.draw_from(log_ratio, self.prior_draws, n_samples)[0]
        sampler.report()
        self._warn_of_drift(pilot)
        return z, sampler.efficiency * n_samples

    def _sampler(self) -> JointSampler:
        return JointSampler(self.posterior.telescope, np.float32, self.rng)

    def _informative_factors(self, trials: Array) -> Array:
        """Which factors gain more from a trial than noise would. A lone factor always counts."""
        if len(self.transform.ends) == 1:
            return np.ones(1, bool)
        gain = self.posterior.information(self.single_draws, trials).mean(axis=(0, 1))
        return gain > min(_NOISE_GAIN / self.posterior.n_simulations, 0.05)

    def _summed(self, terms: Callable[[Array, Array], Array], z: Array) -> Array:
        """`terms(encoding, z)`, summed over the trials: `(1, m, n_blocks)`."""
        sums = []
        for rows in row_chunks(len(self.encoding), z.shape[1], _PAIRS):
            encoding = self.encoding[rows]
            points = np.repeat(z, len(encoding), axis=0)
            sums.append(terms(encoding, points).sum(axis=0, dtype=float))
        return np.sum(sums, axis=0)[None]

    def _log_likelihood(self, z: Array, prior: Array) -> Array:
        per_factor = self._summed(self.logits, z) - len(self.encoding) * prior
        return per_factor[..., self.is_informative].sum(axis=-1)

    def _log_prior(self, z: Array, prior: Array) -> Array:
        return prior.sum(axis=-1) + self.transform.log_reference(z)

    def _is_simulated(self, z: Array, prior: Array) -> Array:
        within_tails = np.abs(z).max(axis=-1) < -ndtri(self.tail_share)
        return within_tails & (self._log_prior(z, prior) >= self.least_log_prior - 1e-6)

    def _pilot_ratio(self, z: Array, rows: Array) -> Array:
        """The pooled ratio, without renormalising, and only where there were simulations."""
        prior = self.posterior.prior_logits(z)
        log_ratio = prior.sum(axis=-1) + self._log_likelihood(z, prior)
        return np.where(self._is_simulated(z, prior), log_ratio, -np.inf)

    def _normalisers(self, z: Array) -> Array:
        """What renormalising the factors adds to the summed logits: `(m,)`."""
        if not self.posterior.is_autoregressive or len(self.transform.ends) == 1:
            return np.zeros(z.shape[1])
        sampler = AutoregressiveSampler(self.posterior.telescope, self.posterior.chebyshev, np.float32)
        normalised = self._summed(partial(sampler.log_ratios, relative=True), z)
        gaps = normalised - self._summed(self.logits, z)
        return gaps[0][:, self.is_informative].sum(axis=-1)

    def _warn_of_drift(self, pilot: Array) -> None:
        transform = self.transform
        n_trials = len(self.encoding)
        single_z, _ = transform.to_standard(self.single_draws)
        single_sd = single_z.std(axis=1).mean(axis=0)
        narrowing = np.minimum(pilot[0].std(axis=0) / (single_sd + 1e-300), 1)
        drift = n_trials * _NOISE_SHIFT / np.sqrt(self.posterior.n_simulations) * narrowing  # in pooled sds
        drifting = np.flatnonzero(drift > 0.5).tolist()
        moved = [transform.names[transform.order[j]] for j in drifting if self.is_informative[transform.block_of(j)]]
        if n_trials > 3 and moved:
            warn(
                f"Pooling {n_trials:,} trials adds up the estimator's error {n_trials:,} times, which may move "
                f"{brief(moved)} by half a standard deviation or more. "
                "Simulate more, or simulate whole sets of trials as rows of x."
            )


class _Quadratic:
    """A parabola in each coordinate through `values` at `points`. Normalisers are smooth, and dear to evaluate."""

    def __init__(self, points: Array, values: Array) -> None:
        self.mean = points[0].mean(axis=0)
        self.sd = points[0].std(axis=0) + 1e-300
        self.coefficients = np.linalg.lstsq(self._terms(points)[0], values - values.mean())[0]

    def __call__(self, z: Array) -> Array:
        return self._terms(z) @ self.coefficients

    def _terms(self, z: Array) -> Array:
        scores = np.clip((z - self.mean) / self.sd, -6, 6)
        return np.concatenate([scores, scores**2, np.ones((*z.shape[:2], 1))], axis=-1)
