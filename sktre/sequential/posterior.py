"""The prior times a ratio, as a distribution over θ for its one row of data."""

from collections.abc import Iterator
from typing import Protocol, Self

import numpy as np
from scipy.special import logsumexp

from sktre._saving import learned
from sktre.data.validation import Array
from sktre.parameters.transform import Transform
from sktre.posterior.amortized import AmortizedPosterior
from sktre.posterior.joint import MIN_PARTICLES, warn_unless_mixed
from sktre.posterior.scores import from_scores
from sktre.sequential.normals import fit_normals, widened
from sktre.sequential.proposal import Proposal
from sktre.sequential.sampler import over_reference, smc_scores

_PROBES = 8192
_WIDENINGS = (1.1, 3.0)  # the second covers the tails
_SHARES = (5, 1)
_CLIPPED = 0.005  # of the posterior's mass, that may rise above the envelope
_CLIPPED_PROBES = 12  # or as much as these weigh, since fewer cannot show it
_LEAST_ACCEPTANCE = 0.03  # below which SMC is quicker
_MOST_CANDIDATES = 2**16


class Ratio(Protocol):
    """A log ratio over the prior, up to a constant, at the one row `observed`."""

    @property
    def transform(self) -> Transform: ...

    @property
    def observed(self) -> Array: ...

    def __call__(self, z: Array) -> Array: ...


@learned("local_posterior")
class LocalPosterior(AmortizedPosterior):
    """Draws come by rejection from `envelope`, which `log_bound` lifts above the density. They are independent."""

    ratio: Ratio
    envelope: Proposal
    log_normaliser: float
    log_bound: float

    @classmethod
    def around(cls, ratio: Ratio, y: Array, rng: np.random.Generator, n_probes: int = _PROBES) -> Self:
        """From scores `y` that SMC has drawn."""
        transform = ratio.transform
        normals = fit_normals(transform, y)
        envelope = Proposal.pooled([widened(normals, factor) for factor in _WIDENINGS], _SHARES)
        envelope = envelope.with_prior(from_scores(transform, y))
        z = envelope.draw_standard(n_probes, rng)
        log_weight = np.sort(over_reference(transform, ratio, z) - envelope.log_ratio(z))[::-1]
        log_total = logsumexp(log_weight)
        weight = np.exp(log_weight - log_total)
        above = np.cumsum(weight) - np.arange(1, n_probes + 1) * weight
        return cls(
            ratio,
            envelope,
            log_total - np.log(n_probes),
            log_weight[(above <= max(_CLIPPED, _CLIPPED_PROBES / n_probes)).sum() - 1],
        )

    @property
    def transform(self) -> Transform:
        return self.ratio.transform

    def draws(self, x: Array, n_samples: int, rng: np.random.Generator | None) -> Iterator[tuple[Array, float]]:
        self._refuse_other_data(x)
        rng = rng or np.random.default_rng(0)
        acceptance = np.exp(self.log_normaliser - self.log_bound)
        if acceptance < _LEAST_ACCEPTANCE:
            y, ess = smc_scores(self.ratio, self.envelope, max(n_samples, MIN_PARTICLES), rng)
            warn_unless_mixed(ess / len(y))
            yield (
                self.transform.from_standard(from_scores(self.transform, y[None, :n_samples])),
                ess / len(y) * n_samples,
            )
            return
        parts: list[Array] = []
        while (n_owed := n_samples - sum(map(len, parts))) > 0:
            theta = self.envelope.draw(int(min(1.05 * n_owed / acceptance + 64, _MOST_CANDIDATES)), rng)
            z, _ = self.transform.to_standard(theta)
            log_chance = over_reference(self.transform, self.ratio, z) - self.envelope.log_ratio(z) - self.log_bound
            parts.append(theta[log_chance > -rng.exponential(size=len(z))][:n_owed])
        yield np.concatenate(parts)[None], n_samples

    def log_prob(self, theta: Array, x: Array) -> Array:
        return self.log_prior(theta) + self.log_ratios(theta, x, False)[..., 0]

    def log_ratios(self, theta: Array, x: Array, per_factor: bool) -> Array:
        self._refuse_other_data(x)
        inside = self.transform.contains(theta)
        log_ratio = np.full(inside.shape, -np.inf)
        if inside.any():
            log_ratio[inside] = self.ratio(self.transform.to_standard(theta[inside])[0]) - self.log_normaliser
        return log_ratio[..., None]

    def coordinates(self, x: Array) -> Transform:
        return self.transform

    def prior_draws(self, n: int, rng: np.random.Generator) -> Array:
        return Proposal.prior(self.transform).draw(n, rng)

    def log_prior(self, theta: Array) -> Array:
        assert self.transform.proposal is not None
        return self.transform.proposal.log_prob(theta.reshape(-1, theta.shape[-1])).reshape(theta.shape[:2])

    def _refuse_other_data(self, x: Array) -> None:
        if not np.array_equal(x, self.ratio.observed, equal_nan=True):
            raise ValueError(
                "This posterior was learned for its own data alone, and says nothing of any other. Call its check() to "
                "test it. For other data call infer again with simulations=posterior.simulations, or fit an estimator."
            )
