"""Draw all of z at once by tempered SMC: for blocks of three or more, and for pooled trials.

The sampler works on normal scores y, so that no axis has edges.
"""

import numpy as np
from scipy.special import logsumexp, ndtr, ndtri
from sklearn.exceptions import ConvergenceWarning

from sktre.data.validation import Array, warn
from sktre.factors.telescope import Telescope
from sktre.parameters.axes import LOG_ROOT_2PI, NORMAL_LIMIT, UNIFORM_LIMIT
from sktre.sampling.smc import LogTarget, StudentT, temper

_MIN_PARTICLES = 500
_PILOT_PARTICLES = 256
_PAIRS = 16_384


class JointRoute:
    """Serves one call, and keeps the smallest effective sample size, as a share of the draws, for `report`."""

    def __init__(self, telescope: Telescope, dtype: type, rng: np.random.Generator) -> None:
        self.telescope, self.space, self.dtype, self.rng = telescope, telescope.space, dtype, rng
        self.bounded = np.array([axis.bounded for axis in self.space.axes])
        self.efficiency = 1.0

    def draw(self, code: Array, n_samples: int) -> Array:
        return self._draw(self._single_target(code), self._start(code), n_samples)

    def draw_from(self, log_ratio: LogTarget, spread: Array, n_samples: int) -> Array:
        """Draws from any one ratio over the reference, starting as widely as the points `spread`."""
        mean, root = StudentT.fit(self._to_scores(spread))
        return self._draw(self._target(log_ratio), StudentT(mean, 1.1 * root), n_samples)

    def log_ratios(self, code: Array, z: Array, n_draws: int) -> Array:
        """The logits at `z`, with the last one normalised by `n_draws` importance draws a row.

        Such a normaliser is usually too small, which would flatter a poor model. Counting the point
        itself among the draws makes the result err low instead.
        """
        target, start = self._single_target(code), self._start(code)
        fitted = StudentT.fit(temper(target, start, max(_PILOT_PARTICLES, n_draws // 16), self.rng, max_moves=2)[0])

        def log_proposal(y: Array) -> Array:
            return np.logaddexp(fitted.log_density(y) + np.log(7 / 8), start.log_density(y) + np.log(1 / 8))

        y = np.concatenate([fitted.draw(n_draws - n_draws // 8, self.rng), start.draw(n_draws // 8, self.rng)], axis=1)
        log_total = logsumexp(target(y, np.arange(len(code))) - log_proposal(y), axis=1, keepdims=True)
        logits, y = self.telescope.logits(code, z, self.dtype), self._to_scores(z)
        own = logits.sum(axis=-1) + _log_normal(y) - log_proposal(y)
        logits[..., -1] -= np.logaddexp(log_total, own) - np.log(n_draws + 1)
        return logits

    def report(self) -> None:
        if self.efficiency < 0.1:
            warn(
                f"The SMC sampler gave up mixing at an effective sample size of {self.efficiency:.0%} of the draws. "
                "Ask for more draws, or use blocks of one or two parameters.",
                ConvergenceWarning,
            )

    def _draw(self, target: LogTarget, start: StudentT, n_samples: int) -> Array:
        y, ess = temper(target, start, max(n_samples, _MIN_PARTICLES), self.rng)
        self.efficiency = min(self.efficiency, ess.min() / y.shape[1])
        return self._from_scores(y[:, :n_samples])

    def _single_target(self, code: Array) -> LogTarget:
        return self._target(lambda z, rows: self.telescope.logits(code[rows], z, np.float32).sum(axis=-1))

    def _target(self, log_ratio: LogTarget) -> LogTarget:
        def log_target(y: Array, rows: Array) -> Array:
            pieces = np.array_split(self._from_scores(y), min(y.shape[1], 1 + y[..., 0].size // _PAIRS), axis=1)
            logs = np.concatenate([self._within_support(log_ratio(z, rows), z) for z in pieces], axis=1)
            return logs + _log_normal(y)

        return log_target

    def _within_support(self, logs: Array, z: Array) -> Array:
        return (
            np.where(self.space.contains(self.space.from_standard(z)), logs, -np.inf) if self.space.has_holes else logs
        )

    def _start(self, code: Array) -> StudentT:
        d = len(self.bounded)
        u = self.rng.random((len(code), max(64, 8 * d), d))
        points, _ = self.telescope.propose(range(d), code, np.zeros((len(code), 1, d)), u, widen=False)
        mean, root = StudentT.fit(self._to_scores(points))
        return StudentT(mean, 1.1 * root)

    def _to_scores(self, z: Array) -> Array:
        y = z.copy()
        y[..., self.bounded] = ndtri(np.clip((z[..., self.bounded] / UNIFORM_LIMIT + 1) / 2, 1e-15, 1 - 1e-15))
        return y

    def _from_scores(self, y: Array) -> Array:
        z = np.clip(y, -NORMAL_LIMIT, NORMAL_LIMIT)
        z[..., self.bounded] = (2 * ndtr(y[..., self.bounded]) - 1) * UNIFORM_LIMIT
        return self.space.snap(z)


def _log_normal(y: Array) -> Array:
    return -0.5 * np.einsum("...d,...d->...", y, y) - y.shape[-1] * LOG_ROOT_2PI
