"""Draw all of z at once by tempered SMC: for blocks of three or more, and for pooled trials.

The sampler works on normal scores y, so that no axis has edges.
"""

import numpy as np
from scipy.special import logsumexp
from sklearn.exceptions import ConvergenceWarning

from sktre.data.validation import Array, warn
from sktre.factors.telescope import Telescope
from sktre.posterior.scores import from_scores, log_normal, to_scores
from sktre.sampling.smc import LogTarget, StudentT, temper

MIN_PARTICLES = 500
_PILOT_PARTICLES = 256
_PAIRS = 16_384


class JointSampler:
    """Serves one call, and keeps the smallest effective sample size, as a share of the draws, for `report`."""

    def __init__(self, telescope: Telescope, dtype: type, rng: np.random.Generator) -> None:
        self.telescope, self.transform, self.dtype, self.rng = telescope, telescope.transform, dtype, rng
        self.efficiency = 1.0

    def draw(self, encoding: Array, n_samples: int) -> Array:
        return self._draw(self._single_target(encoding), self._start(encoding), n_samples)

    def draw_from(self, log_ratio: LogTarget, spread: Array, n_samples: int) -> Array:
        """Draws from any one ratio over the reference, starting as widely as the points `spread`."""
        mean, root = StudentT.fit(to_scores(self.transform, spread))
        return self._draw(self._target(log_ratio), StudentT(mean, 1.1 * root), n_samples)

    def log_ratios(self, encoding: Array, z: Array, n_draws: int) -> Array:
        """The logits at `z`, with the last one normalised by `n_draws` importance draws a row.

        Such a normaliser is usually too small, which would flatter a poor model. Counting the point
        itself among the draws makes the result err low instead.
        """
        target, start = self._single_target(encoding), self._start(encoding)
        fitted = StudentT.fit(temper(target, start, max(_PILOT_PARTICLES, n_draws // 16), self.rng, max_moves=2)[0])

        def log_proposal(y: Array) -> Array:
            return np.logaddexp(fitted.log_density(y) + np.log(7 / 8), start.log_density(y) + np.log(1 / 8))

        y = np.concatenate([fitted.draw(n_draws - n_draws // 8, self.rng), start.draw(n_draws // 8, self.rng)], axis=1)
        log_total = logsumexp(target(y, np.arange(len(encoding))) - log_proposal(y), axis=1, keepdims=True)
        logits, y = self.telescope.logits(encoding, z, self.dtype), to_scores(self.transform, z)
        own = logits.sum(axis=-1) + log_normal(y) - log_proposal(y)
        logits[..., -1] -= np.logaddexp(log_total, own) - np.log(n_draws + 1)
        return logits

    def report(self) -> None:
        warn_unless_mixed(self.efficiency)

    def _draw(self, target: LogTarget, start: StudentT, n_samples: int) -> Array:
        y, ess = temper(target, start, max(n_samples, MIN_PARTICLES), self.rng)
        self.efficiency = min(self.efficiency, ess.min() / y.shape[1])
        return from_scores(self.transform, y[:, :n_samples])

    def _single_target(self, encoding: Array) -> LogTarget:
        return self._target(lambda z, rows: self.telescope.logits(encoding[rows], z, np.float32).sum(axis=-1))

    def _target(self, log_ratio: LogTarget) -> LogTarget:
        def log_target(y: Array, rows: Array) -> Array:
            pieces = np.array_split(
                from_scores(self.transform, y), min(y.shape[1], 1 + y[..., 0].size // _PAIRS), axis=1
            )
            logs = np.concatenate([self._within_support(log_ratio(z, rows), z) for z in pieces], axis=1)
            return logs + log_normal(y)

        return log_target

    def _within_support(self, logs: Array, z: Array) -> Array:
        return (
            np.where(self.transform.contains(self.transform.from_standard(z)), logs, -np.inf)
            if self.transform.has_holes
            else logs
        )

    def _start(self, encoding: Array) -> StudentT:
        d = len(self.transform.axes)
        u = self.rng.random((len(encoding), max(64, 8 * d), d))
        points, _ = self.telescope.propose(range(d), encoding, np.zeros((len(encoding), 1, d)), u, widen=False)
        mean, root = StudentT.fit(to_scores(self.transform, points))
        return StudentT(mean, 1.1 * root)


def warn_unless_mixed(efficiency: float) -> None:
    if efficiency < 0.1:
        warn(
            f"The SMC sampler gave up mixing at an effective sample size of {efficiency:.0%} of the draws. "
            "Ask for more draws, or use blocks of one or two parameters.",
            ConvergenceWarning,
        )
