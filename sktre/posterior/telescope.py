"""A telescope as a distribution over θ, in the user's units.

    p(θ | x) = reference(θ) Π_b exp(logit_b(x, z_≤b)) / Z_b(x, z_<b),   where z is the transform of θ

If every block can be drawn from exactly, each Z_b normalises its own factor (`autoregressive.py`). Otherwise one
Z(x) normalises the whole product (`joint.py`).
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from sktre._random import Seed, stream
from sktre._saving import Saved, learned
from sktre.data.rows import row_chunks
from sktre.data.validation import Array
from sktre.factors.base import Factors, NormalizedFactors
from sktre.factors.maps import LogitMap
from sktre.factors.telescope import Telescope
from sktre.parameters.check import looks_drawn_like
from sktre.parameters.prior import Prior
from sktre.parameters.transform import Transform
from sktre.posterior.amortized import AmortizedPosterior
from sktre.posterior.autoregressive import AutoregressiveSampler
from sktre.posterior.joint import MIN_PARTICLES, JointSampler
from sktre.posterior.means import CONTROLLED_DRAWS, controlled_means
from sktre.posterior.pieces import PAIRS, in_pieces
from sktre.posterior.rejection import SUPPORT_DRAWS, draw_in_support, log_share_in_support, pairs_at_once
from sktre.posterior.series import ChebyshevSettings
from sktre.posterior.telescope_prior import NO_DATA, TelescopePrior, standardise
from sktre.sampling.mode import find_mode

_ENCODED_VALUES = 2**22  # of x, at a time
_MOST_PRIOR_DRAWS = 20_000


@learned("telescope_posterior")
class TelescopePosterior(AmortizedPosterior):
    """θ is `(n, m, d)`: m points for each of the n rows of x.

    Where the prior is not the reference, `prior_factors` hold its conditionals: factors that see no x.
    """

    telescope: Telescope
    prior_factors: Factors | None = None
    n_simulations: int = 0
    chebyshev: ChebyshevSettings = ChebyshevSettings()

    normaliser_draws: ClassVar = (1024, 2**16)  # the least and the most for a row, where SMC draws

    @property
    def transform(self) -> Transform:
        return self.telescope.transform

    @property
    def blocks(self) -> list[list[str]]:
        names = [self.transform.names[column] for column in self.transform.order]
        return [[names[position] for position in block] for block in self.transform.blocks]

    def coordinates(self, x: Array) -> Transform:
        return self.transform

    def on(self, device: str) -> Self:
        factors = self.telescope.factors.on(device)
        return replace(self, telescope=replace(self.telescope, factors=factors))

    def calibrated(self, maps: tuple[LogitMap | None, ...]) -> Self:
        """With one more map on each factor that has one in `maps`."""
        pairs = zip(self.telescope.maps, maps, strict=True)
        stacked = tuple(inner if outer is None else (*inner, outer) for inner, outer in pairs)
        return replace(self, telescope=replace(self.telescope, maps=stacked))

    def under(self, prior: Prior) -> Self:
        """The same factors for a `prior` with the same standard coordinates, or with just the leading ones."""
        transform = Transform.build(prior, prior.sample(2, 0), prior.names, None)
        maps = self.telescope.maps[: len(prior.names)]
        return replace(self, telescope=replace(self.telescope, transform=transform, maps=maps))

    def continued(self, leading: Array, x: Array, u: Array) -> Array:
        """For one row of `x`: the `leading` columns of θ, `(m, k)`, and the rest at the quantiles `u`, `(m, d − k)`."""
        k = leading.shape[1]
        z = np.column_stack([self.transform.axes[j].to_standard(leading[:, j])[0] for j in range(k)])
        draw = partial(self._sampler(np.float32).draw, self.telescope.factors.encode(x), n_known=k)
        theta = self.transform.from_standard(in_pieces(draw, np.hstack([z, u])[None])[0])
        return np.hstack([leading, theta[:, k:]])

    @property
    def is_autoregressive(self) -> bool:
        """Whether every block can be drawn from exactly."""
        blocks = enumerate(self.transform.blocks)
        return all(len(block) <= 2 or self.telescope.is_own_proposal(b) for b, block in blocks)

    def draws(self, x: Array, n_samples: int, rng: np.random.Generator | None) -> Iterator[tuple[Array, float]]:
        if self.is_autoregressive:
            return self._autoregressive_draws(x, n_samples, rng)
        return self._joint_draws(x, n_samples, rng or np.random.default_rng(0))

    def means(self, x: Array) -> Array:
        if not self.is_autoregressive or self.transform.has_holes:
            return super().means(x)
        sampler = self._sampler(np.float64 if len(self.transform.axes) == 1 else np.float32)  # where it costs little
        means = [controlled_means(sampler, encoding) for _, encoding in self.encoded(x, PAIRS // CONTROLLED_DRAWS)]
        sampler.report()
        return np.concatenate(means)

    def scored_draws(self, x: Array, n_samples: int, rng: np.random.Generator) -> tuple[Array, Array]:
        if not self.is_autoregressive or self.transform.has_holes or n_samples > PAIRS:
            return super().scored_draws(x, n_samples, rng)
        sampler = self._sampler(np.float32)
        u = rng.random((len(x), n_samples, len(self.transform.axes)))
        parts = [
            sampler.draw_with_log_ratio(encoding, u[rows]) for rows, encoding in self.encoded(x, PAIRS // n_samples)
        ]
        sampler.report()
        z, log_ratio = map(np.concatenate, zip(*parts, strict=True))
        theta = self.transform.from_standard(z)
        return theta, log_ratio + standardise(self.transform, theta)[1]

    def tasks(self, n_rows: int, n_samples: int) -> list[slice]:
        return row_chunks(n_rows, n_samples, 2 * pairs_at_once(self._sampler(np.float32)))

    def trial_terms(self, x: Array) -> Callable[[Array], Array]:
        encoding = np.concatenate([encoding for _, encoding in self.encoded(x, PAIRS)])

        def terms(theta: Array) -> Array:
            z, _ = self.transform.to_standard(theta[None])
            parts = (encoding[rows] for rows in row_chunks(len(encoding), len(theta), 2 * PAIRS))
            logits = [self.telescope.logits(part, z.repeat(len(part), axis=0), np.float32) for part in parts]
            return np.concatenate(logits).sum(axis=-1, dtype=float) - self.prior_logits(z).sum(axis=-1)

        return terms

    @property
    def needs_normalisers(self) -> bool:
        is_normalized = isinstance(self.telescope.factors, NormalizedFactors) and not any(self.telescope.maps[1:])
        return self.is_autoregressive and len(self.transform.ends) > 1 and not is_normalized

    def log_prob(self, theta: Array, x: Array) -> Array:
        parts = [logits.sum(axis=-1) + log_reference for _, logits, log_reference in self._normalised(theta, x)]
        return np.concatenate(parts)

    def information(self, theta: Array, x: Array) -> Array:
        groups = self._normalised(theta, x)
        return np.concatenate([self._prior.divide(logits, theta[rows], per_factor=True) for rows, logits, _ in groups])

    def log_ratios(self, theta: Array, x: Array, per_factor: bool) -> Array:
        parts = []
        for rows, encoding in self.encoded(x, PAIRS // theta.shape[1]):
            z, _ = self.transform.to_standard(theta[rows])
            logits = in_pieces(partial(self.telescope.logits, encoding, dtype=np.float64), z)
            parts.append(self._prior.divide(logits, theta[rows], per_factor))
        return np.concatenate(parts)

    def relative_log_prob(self, theta: Array, x: Array) -> Array:
        parts = []
        for rows, encoding in self.encoded(x, PAIRS // theta.shape[1]):
            log_density = partial(self._relative_log_prob, encoding, dtype=np.float32)
            parts.append(in_pieces(log_density, theta[rows]))
        return np.concatenate(parts)

    def modes(self, x: Array, draws: Array) -> Array:
        encoding = self.telescope.factors.encode(x)

        def log_density(z: Array) -> Array:
            return self._relative_log_prob(encoding, self.transform.from_standard(z), np.float64)

        start, _ = self.transform.to_standard(draws)
        limits = np.array([axis.limit for axis in self.transform.axes])
        return self.transform.from_standard(find_mode(log_density, start, limits))

    def prior_draws(self, n: int, rng: np.random.Generator) -> Array:
        if self.transform.proposal is not None:
            return self.transform.proposal.sample(n, rng)
        return self._learned_prior.all_draws(NO_DATA, n, rng)[0]

    def could_have_drawn(self, theta: Array) -> bool:
        """Whether `theta` looks like draws from the prior that was learned."""
        # No more draws than it was learned from, so that the test allows for its errors.
        count = min(self.n_simulations // 2, _MOST_PRIOR_DRAWS)
        return looks_drawn_like(theta, self.prior_draws(count, np.random.default_rng(0)))

    def log_prior(self, theta: Array) -> Array:
        points = theta.reshape(-1, theta.shape[-1])
        if self.transform.proposal is not None:
            return self.transform.proposal.log_prob(points).reshape(theta.shape[:2])
        return self._learned_prior.log_prob(points[None], NO_DATA).reshape(theta.shape[:2])

    def prior_conditionals(self, z: Array, dtype: type) -> Array:
        """log p(z_b | z_<b) / reference, as learned: `(n, m, n_blocks)`. It is zero for an independent prior."""
        return self._prior.conditionals(z, dtype)

    def prior_logits(self, z: Array) -> Array:
        """Like `prior_conditionals`, but summing to the exact prior where that is known. Zero outside its support."""
        return self._prior.logits(z)

    def encoded(self, x: Array, n_rows: int) -> Iterator[tuple[slice, Array]]:
        """Successive groups of at most `n_rows` rows of `x`, and their encoding."""
        row_values = max(x[0].size, 1)
        for rows in row_chunks(len(x), row_values, min(n_rows * row_values, _ENCODED_VALUES)):
            yield rows, self.telescope.factors.encode(x[rows])

    @property
    def _prior(self) -> TelescopePrior:
        return TelescopePrior(self.transform, self.prior_factors)

    @property
    def _learned_prior(self) -> TelescopePosterior:
        assert self.prior_factors is not None
        return TelescopePosterior(Telescope.plain(self.transform, self.prior_factors))

    def _sampler(self, dtype: type, rng: np.random.Generator | None = None) -> AutoregressiveSampler:
        return AutoregressiveSampler(self.telescope, self.chebyshev, dtype, rng)

    def _autoregressive_draws(
        self, x: Array, n_samples: int, rng: np.random.Generator | None
    ) -> Iterator[tuple[Array, float]]:
        sampler = self._sampler(np.float32, rng)
        for _, encoding in self.encoded(x, pairs_at_once(sampler) // n_samples):
            yield draw_in_support(sampler, encoding, n_samples, rng), n_samples
        sampler.report()

    def _joint_draws(self, x: Array, n_samples: int, rng: np.random.Generator) -> Iterator[tuple[Array, float]]:
        sampler = JointSampler(self.telescope, np.float32, rng)
        for _, encoding in self.encoded(x, 4 * PAIRS // max(n_samples, MIN_PARTICLES)):
            z = sampler.draw(encoding, n_samples)
            yield self.transform.from_standard(z), sampler.efficiency * n_samples
        sampler.report()

    def _relative_log_prob(self, encoding: Array, theta: Array, dtype: type) -> Array:
        z, log_reference = standardise(self.transform, theta)
        if self.is_autoregressive:
            logits = self._sampler(dtype).log_ratios(encoding, z, relative=True)
        else:
            logits = self.telescope.logits(encoding, z, dtype)
        return logits.sum(axis=-1) + log_reference

    def _normalised(self, theta: Array, x: Array) -> Iterator[tuple[slice, Array, Array]]:
        """Groups of rows, their normalised logits, and the reference's log density."""
        if self.is_autoregressive:
            return self._normalised_by_factor(theta, x)
        return self._normalised_jointly(theta, x)

    def _normalised_by_factor(self, theta: Array, x: Array) -> Iterator[tuple[slice, Array, Array]]:
        sampler = self._sampler(np.float64)
        points_per_row = max(theta.shape[1], SUPPORT_DRAWS if self.transform.leaks else 0)
        for rows, encoding in self.encoded(x, PAIRS // points_per_row):
            z, log_reference = standardise(self.transform, theta[rows])
            logits = in_pieces(partial(sampler.log_ratios, encoding), z)
            if self.transform.leaks:
                logits[..., -1] -= log_share_in_support(self._sampler(np.float32), encoding)
            yield rows, logits, log_reference
        sampler.report()

    def _normalised_jointly(self, theta: Array, x: Array) -> Iterator[tuple[slice, Array, Array]]:
        sampler = JointSampler(self.telescope, np.float64, np.random.default_rng(0))
        n_draws = int(np.clip(2**20 // len(x), *self.normaliser_draws))  # the fewer the rows, the finer each normaliser
        for rows, encoding in self.encoded(x, PAIRS // (n_draws // 8)):
            z, log_reference = standardise(self.transform, theta[rows])
            yield rows, sampler.log_ratios(encoding, z, n_draws), log_reference


class LearnedPrior(Saved):
    """The prior that a posterior has learned from its simulations, as a distribution for `Prior`."""

    __module__ = "sktre"

    def __init__(self, posterior: AmortizedPosterior) -> None:
        self.posterior = posterior

    def sample(self, n: int, random_state: Seed = None) -> Any:
        return self.posterior.prior_draws(n, stream(random_state, "learned prior"))

    def log_prob(self, theta: Array) -> Array:
        return self.posterior.log_prior(theta[None])[0]
