"""The posterior under another prior, or with parameters fixed, from one that was learned under a proposal.

    p(θ | x) ∝ q(θ | x) · w(θ),    w = prior / proposal

Draws from q are resampled by w, from so many that hardly any is taken twice. Where that would take too many, and
where a parameter is fixed, SMC moves them instead.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Self

import numpy as np
from scipy.special import logsumexp, softmax

from sktre._saving import learned
from sktre.data.rows import row_chunks
from sktre.data.validation import Array
from sktre.parameters.axes import DiscreteAxis
from sktre.parameters.prior import Prior
from sktre.parameters.transform import Transform
from sktre.posterior.amortized import AmortizedPosterior
from sktre.posterior.joint import MIN_PARTICLES, warn_unless_mixed
from sktre.posterior.scores import from_scores, log_normal, to_scores
from sktre.sampling.smc import StudentT, effective_size, resample, temper

_PILOT_DRAWS = 1024
_MOST_CANDIDATES = 2**17
_DRAWS_AT_ONCE = 4096
_NORMALISER_DRAWS = 2**15
_LEAST_EFFECTIVE = 200  # draws behind a normaliser that is good to a few hundredths


@learned("reweighted")
class Reweighted(AmortizedPosterior):
    """`base` under `prior`, which None leaves as it is. `fixed` is NaN for each parameter that stays free."""

    base: AmortizedPosterior
    prior: Prior | None
    fixed: Array | None = None

    def log_weight(self, theta: Array) -> Array:
        if self.prior is None:
            return np.zeros(theta.shape[:2])
        proposed = self.base.log_prior(theta)
        with np.errstate(invalid="ignore"):
            return np.where(proposed > -np.inf, self.log_prior(theta) - proposed, -np.inf)

    def log_prior(self, theta: Array) -> Array:
        if self.prior is None:
            return self.base.log_prior(theta)
        return self.prior.log_prob(theta.reshape(-1, theta.shape[-1])).reshape(theta.shape[:2])

    def prior_draws(self, n: int, rng: np.random.Generator) -> Array | None:
        return self.base.prior_draws(n, rng) if self.prior is None else self.prior.sample(n, rng)

    def draws(self, x: Array, n_samples: int, rng: np.random.Generator | None) -> Iterator[tuple[Array, float]]:
        for row in np.split(x, len(x)):
            sizes = [len(range(n_samples)[part]) for part in row_chunks(n_samples, 1, _DRAWS_AT_ONCE)]
            # Evenly spread candidates are the same every time, so they serve one part only.
            parts = [self._draw(row, size, rng) for size in ([n_samples] if rng is None else sizes)]
            yield np.concatenate([draws for draws, _ in parts])[None], sum(ess for _, ess in parts)

    def relative_log_prob(self, theta: Array, x: Array) -> Array:
        theta = self._with_fixed(theta)
        return self.base.relative_log_prob(theta, x) + self.log_weight(theta)

    def log_prob(self, theta: Array, x: Array) -> Array:
        log_prob = np.concatenate([self._log_prob(theta[[i]], x[[i]]) for i in range(len(x))])
        is_at_fixed = np.isclose(theta, self._with_fixed(theta), rtol=1e-6, atol=0).all(axis=-1)
        return np.where(is_at_fixed, log_prob, -np.inf)

    def log_ratios(self, theta: Array, x: Array, per_factor: bool) -> Array:
        terms = self.base.log_ratios(theta, x, per_factor)
        terms[..., -1] -= np.array([[self.log_mean_weight(row)] for row in np.split(x, len(x))])
        return np.where(self.log_prior(theta)[..., None] > -np.inf, terms, -np.inf)

    def information(self, theta: Array, x: Array) -> Array:
        return (self.log_prob(theta, x) - self.log_prior(theta))[..., None]

    def log_mean_weight(self, row: Array) -> float:
        """log E_q[w]: how much likelier the data are under the prior than under the proposal."""
        log_weight = self.log_weight(self.base.all_draws(row, _PILOT_DRAWS, None))
        return float(logsumexp(log_weight) - np.log(_PILOT_DRAWS))

    def modes(self, x: Array, draws: Array) -> Array:
        return self._with_fixed(super().modes(x, draws))

    def coordinates(self, x: Array) -> Transform:
        return self.base.coordinates(x)

    def on(self, device: str) -> Self:
        return replace(self, base=self.base.on(device))

    def _with_fixed(self, theta: Array) -> Array:
        return theta if self.fixed is None else np.where(np.isnan(self.fixed), theta, self.fixed)

    def _draw(self, row: Array, n_samples: int, rng: np.random.Generator | None) -> tuple[Array, float]:
        chance = rng or np.random.default_rng(0)
        pilot = self.base.all_draws(row, _PILOT_DRAWS, rng)
        if self.fixed is None and (log_weight := self.log_weight(pilot)[0]).max() > -np.inf:
            # With this many candidates, even the heaviest is taken about once.
            wanted = n_samples * len(log_weight) * softmax(log_weight).max()
            count = 2 ** int(np.ceil(np.log2(min(wanted, _MOST_CANDIDATES))))
            candidates = pilot if count <= _PILOT_DRAWS else self.base.all_draws(row, count, rng)
            if rng is None:
                candidates = candidates[:, _z_order(candidates[0])]
            log_weight = self.log_weight(candidates)[0]
            if effective_size(log_weight) >= 0.999 * n_samples:
                return _resampled(candidates[0], log_weight, n_samples, chance), n_samples
        target = _FreeScores(self, row)
        y, ess = temper(target, target.student_t(pilot), max(n_samples, MIN_PARTICLES), chance)
        warn_unless_mixed(efficiency := float(ess[0]) / y.shape[1])
        return target.theta(y[:, :n_samples])[0], efficiency * n_samples

    def _log_prob(self, theta: Array, row: Array) -> Array:
        if self.fixed is None:
            log_weight = self.log_weight(self.base.all_draws(row, _PILOT_DRAWS, None))[0]
            if effective_size(log_weight) > _LEAST_EFFECTIVE:
                normaliser = logsumexp(log_weight) - np.log(_PILOT_DRAWS)
                return self.base.log_prob(theta, row) + self.log_weight(theta) - normaliser
        target = _FreeScores(self, row)
        proposal = target.student_t(self.all_draws(row, _PILOT_DRAWS, None))
        y = proposal.draw(_NORMALISER_DRAWS, np.random.default_rng(0))
        normaliser = logsumexp(target(y) - proposal.log_density(y)) - np.log(_NORMALISER_DRAWS)
        return self.relative_log_prob(theta, row) - normaliser


class _FreeScores:
    """One row's unnormalised log density, over the normal scores of the parameters that are free."""

    def __init__(self, posterior: Reweighted, row: Array) -> None:
        self.posterior = posterior
        self.row = row
        self.transform = posterior.coordinates(row)
        self.fixed = np.full(len(self.transform.axes), np.nan) if posterior.fixed is None else posterior.fixed
        self.is_free = np.isnan(self.fixed)[self.transform.order]

    def __call__(self, y: Array, rows: Array | None = None) -> Array:
        theta = self.theta(y)
        log_reference = self.transform.to_standard(theta)[1][..., self.is_free].sum(axis=-1)
        return self.posterior.relative_log_prob(theta, self.row) - log_reference + log_normal(y)

    def theta(self, y: Array) -> Array:
        scores = np.zeros((*y.shape[:2], len(self.is_free)))
        scores[..., self.is_free] = y
        theta = self.transform.from_standard(from_scores(self.transform, scores))
        return np.where(np.isnan(self.fixed), theta, self.fixed)

    def student_t(self, theta: Array) -> StudentT:
        """A little wider than the draws `theta`. A discrete value is spread, since it stands for a whole cell."""
        y = to_scores(self.transform, self.transform.to_standard(theta)[0])
        is_discrete = [isinstance(axis, DiscreteAxis) for axis in self.transform.axes]
        y += np.random.default_rng(0).normal(0, 0.3, y.shape) * is_discrete
        mean, root = StudentT.fit(y[..., self.is_free])
        return StudentT(mean, 1.1 * root)


def _z_order(points: Array) -> Array:
    """An order along a space-filling curve (Morton, 1966), in which resampling keeps even points even."""
    n, d = points.shape
    ranks = points.argsort(axis=0).argsort(axis=0)
    n_levels = max(1, int(np.log2(n)) // d + 1)
    digits = [(ranks[:, j] << level) // n % 2 for level in range(1, n_levels + 1) for j in range(d)]
    return np.lexsort(digits[::-1])


def _resampled(candidates: Array, log_weight: Array, n_samples: int, rng: np.random.Generator) -> Array:
    return candidates[rng.permutation(resample(softmax(log_weight)[None], rng, n_samples)[0])]
