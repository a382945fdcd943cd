"""Draw all of z at once by tempered SMC, for blocks of three or more.

    target(y) = N(y; 0, I) exp(Σ_b logit_b(x, z(y)))

y holds the normal scores of z under the reference, so that no axis has edges.
"""

import numpy as np
from scipy.special import logsumexp
from sklearn.exceptions import ConvergenceWarning

from sktre.data.messages import warn
from sktre.data.validation import Array
from sktre.factors.telescope import Telescope
from sktre.posterior.pieces import in_pieces
from sktre.posterior.scores import from_scores, log_normal, to_scores
from sktre.sampling.smc import LogTarget, StudentT, temper

MIN_PARTICLES = 500
_PILOT_PARTICLES = 256
_PAIRS = 16_384


class JointSampler:
    """Serves one call, and keeps the smallest effective sample size, as a share of the draws, for `report`."""

    def __init__(self, telescope: Telescope, dtype: type, rng: np.random.Generator) -> None:
        self.telescope = telescope
        self.transform = telescope.transform
        self.dtype = dtype
        self.rng = rng
        self.efficiency = 1.0

    def draw(self, encoding: Array, n_samples: int) -> Array:
        """z for each row of `encoding`: `(n, n_samples, d)`."""
        y, ess = temper(self._target(encoding), self._start(encoding), max(n_samples, MIN_PARTICLES), self.rng)
        self.efficiency = min(self.efficiency, ess.min() / y.shape[1])
        return from_scores(self.transform, y[:, :n_samples])

    def log_ratios(self, encoding: Array, z: Array, n_draws: int) -> Array:
        """The logits at `z`, with the last one normalised by `n_draws` importance draws a row.

        Such a normaliser is usually too small, which would overstate a poor model's density. With the point
        itself counted among the draws, the result is a lower bound on average.
        """
        target = self._target(encoding)
        start = self._start(encoding)
        pilot, _ = temper(target, start, max(min(_PILOT_PARTICLES, n_draws // 4), n_draws // 16), self.rng, max_moves=2)
        fitted = StudentT.fit(pilot)

        # An eighth of the draws come from the wider start, in case the pilot has missed some mass.
        def log_proposal(y: Array) -> Array:
            return np.logaddexp(fitted.log_density(y) + np.log(7 / 8), start.log_density(y) + np.log(1 / 8))

        near = fitted.draw(n_draws - n_draws // 8, self.rng)
        wide = start.draw(n_draws // 8, self.rng)
        draws = np.concatenate([near, wide], axis=1)
        log_weights = target(draws, np.arange(len(encoding))) - log_proposal(draws)
        log_total = logsumexp(log_weights, axis=1, keepdims=True)

        logits = self.telescope.logits(encoding, z, self.dtype)
        y = to_scores(self.transform, z)
        own_log_weight = logits.sum(axis=-1) + log_normal(y) - log_proposal(y)
        logits[..., -1] -= np.logaddexp(log_total, own_log_weight) - np.log(n_draws + 1)
        return logits

    def report(self) -> None:
        warn_unless_mixed(self.efficiency)

    def _target(self, encoding: Array) -> LogTarget:
        """The density of y."""

        def log_ratio(z: Array, rows: Array) -> Array:
            return self.telescope.logits(encoding[rows], z, np.float32).sum(axis=-1)

        def log_target(y: Array, rows: Array) -> Array:
            z = from_scores(self.transform, y)
            logs = in_pieces(lambda piece: self._within_support(log_ratio(piece, rows), piece), z, _PAIRS // len(y))
            return logs + log_normal(y)

        return log_target

    def _within_support(self, logs: Array, z: Array) -> Array:
        if not self.transform.has_holes:
            return logs
        inside = self.transform.contains(self.transform.from_standard(z))
        return np.where(inside, logs, -np.inf)

    def _start(self, encoding: Array) -> StudentT:
        """A little wider than where the factors' proposals put the mass."""
        d = len(self.transform.axes)
        u = self.rng.random((len(encoding), max(64, 8 * d), d))
        nothing_given = np.zeros((len(encoding), 1, d))
        points, _ = self.telescope.propose(range(d), encoding, nothing_given, u, widen=False)
        mean, root = StudentT.fit(to_scores(self.transform, points))
        return StudentT(mean, 1.1 * root)


def warn_unless_mixed(efficiency: float) -> None:
    if efficiency < 0.1:
        warn(
            f"The SMC sampler gave up mixing at an effective sample size of {efficiency:.0%} of the draws. "
            "Ask for more draws, or use blocks of one or two parameters.",
            ConvergenceWarning,
        )
