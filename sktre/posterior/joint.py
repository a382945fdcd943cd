"""Draw all of z at once by tempered SMC, for blocks of three or more.

    target(y) = N(y; 0, I) exp(Σ_b logit_b(x, z(y)))

y holds the normal scores of z under the reference, so that no axis has edges.
"""

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sktre.data.messages import warn
from sktre.data.validation import Array
from sktre.factors.telescope import Telescope
from sktre.posterior.pieces import in_pieces
from sktre.posterior.scores import from_scores, log_normal, to_scores
from sktre.sampling.importance import log_integral
from sktre.sampling.smc import LogTarget, StudentT, temper

MIN_PARTICLES = 500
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
        """The logits at `z`, with the last one normalised as well as `n_draws` importance draws a row would."""
        target = self._target(encoding)
        start = self._start(encoding)
        logits = self.telescope.logits(encoding, z, self.dtype)
        y = to_scores(self.transform, z)
        at_y = logits.sum(axis=-1) + log_normal(y)
        logits[..., -1] -= log_integral(target, start, y, at_y, n_draws, self.rng)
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
