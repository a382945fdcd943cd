"""A telescope as a distribution over θ, in the user's units, worked through in bounded pieces."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sktre._random import Seed, even_uniforms, stream
from sktre._saving import Saved, learned
from sktre.data.rows import row_chunks
from sktre.data.validation import Array, warn
from sktre.factors.base import Factors, NormalizedFactors
from sktre.factors.calibration import LogitMap
from sktre.factors.telescope import Telescope
from sktre.parameters.check import looks_drawn_like
from sktre.parameters.transform import Transform
from sktre.posterior.amortized import AmortizedPosterior
from sktre.posterior.autoregressive import AutoregressiveSampler, ChebyshevSettings
from sktre.posterior.joint import JointSampler
from sktre.posterior.pooled import PooledTrials
from sktre.sampling.mode import find_mode

NO_DATA = np.zeros((1, 0))  # the one row of x for factors that see none

_PAIRS = 8192  # of (row, θ) at a time
_GPU_PAIRS = 2**18
_MAX_REDRAWS = 50
_MOST_PRIOR_DRAWS = 20_000
_SUPPORT_DRAWS = 512


@learned("telescope_posterior")
class TelescopePosterior(AmortizedPosterior):
    """θ is `(n, m, d)`: m points for each of the n rows of x.

    Where the prior is not the reference, `prior_factors` hold its conditionals: factors that see no x.
    """

    telescope: Telescope
    prior_factors: Factors | None = None
    n_simulations: int = 0
    chebyshev: ChebyshevSettings = ChebyshevSettings()

    @property
    def transform(self) -> Transform:
        return self.telescope.transform

    @property
    def blocks(self) -> list[list[str]]:
        return [[self.transform.names[self.transform.order[j]] for j in block] for block in self.transform.blocks]

    def coordinates(self, x: Array) -> Transform:
        return self.transform

    def on(self, device: str) -> Self:
        return replace(self, telescope=replace(self.telescope, factors=self.telescope.factors.on(device)))

    def calibrated(self, maps: tuple[LogitMap | None, ...]) -> Self:
        """With one more map on each factor that has one in `maps`."""
        stacked = tuple(
            inner if outer is None else (*inner, outer) for inner, outer in zip(self.telescope.maps, maps, strict=True)
        )
        return replace(self, telescope=replace(self.telescope, maps=stacked))

    @property
    def is_autoregressive(self) -> bool:
        """Whether every block can be drawn from exactly."""
        is_normalized = isinstance(self.telescope.factors, NormalizedFactors)
        return all(
            len(b) <= 2 or (is_normalized and not maps)
            for b, maps in zip(self.transform.blocks, self.telescope.maps, strict=True)
        )

    def draws(self, x: Array, n_samples: int, rng: np.random.Generator | None) -> Iterator[tuple[Array, float]]:
        """θ for successive groups of rows, and their effective sample size.

        Without `rng` the draws are evenly spread and repeatable, which suits point estimates.
        """
        if self.is_autoregressive:
            route = AutoregressiveSampler(self.telescope, self.chebyshev, np.float32)
            for _, encoding in self.encoded(x, _pairs_at_once(route) // n_samples):
                yield self._draw_in_support(route, encoding, n_samples, rng), n_samples
            route.report()
            return
        joint = JointSampler(self.telescope, np.float32, rng or np.random.default_rng(0))
        for _, encoding in self.encoded(x, 4 * _PAIRS // max(n_samples, 500)):
            yield self.transform.from_standard(joint.draw(encoding, n_samples)), joint.efficiency * n_samples
        joint.report()

    def pool(self, x: Array, n_samples: int, rng: np.random.Generator) -> tuple[Array, float]:
        z, ess = PooledTrials(self, x, rng).draw(n_samples)
        return self.transform.from_standard(z), ess

    def log_prob(self, theta: Array, x: Array) -> Array:
        parts = [logits.sum(axis=-1) + log_reference for _, logits, log_reference in self._normalised(theta, x)]
        return np.concatenate(parts)

    def information(self, theta: Array, x: Array) -> Array:
        """`(n, m, n_blocks)` terms that sum to `log_prob` less the prior's."""
        groups = self._normalised(theta, x)
        return np.concatenate([self._over_prior(theta[rows], logits, True) for rows, logits, _ in groups])

    def log_ratios(self, theta: Array, x: Array, per_factor: bool) -> Array:
        """`(n, m, n_blocks)` terms that sum to the log ratio; each is its factor's own if `per_factor`."""
        parts = []
        for rows, encoding in self.encoded(x, _PAIRS // theta.shape[1]):
            z = self.transform.to_standard(theta[rows])[0]
            logits = _in_pieces(partial(self.telescope.logits, encoding, dtype=np.float64), z)
            parts.append(self._over_prior(theta[rows], logits, per_factor))
        return np.concatenate(parts)

    def relative_log_prob(self, theta: Array, x: Array) -> Array:
        groups = self.encoded(x, _PAIRS // theta.shape[1])
        return np.concatenate(
            [_in_pieces(partial(self._relative, encoding, np.float32), theta[rows]) for rows, encoding in groups]
        )

    def modes(self, x: Array, draws: Array) -> Array:
        """The joint mode of each row's density in the user's units, climbing from its `draws`."""
        transform, encoding = self.transform, self.telescope.factors.encode(x)
        limits = np.array([axis.limit for axis in transform.axes])
        best = find_mode(
            lambda z: self._relative(encoding, np.float64, transform.from_standard(z)),
            transform.to_standard(draws)[0],
            limits,
        )
        return transform.from_standard(best)

    def _relative(self, encoding: Array, dtype: type, theta: Array) -> Array:
        z, log_reference = self._standardise(theta)
        if self.is_autoregressive:
            logits = AutoregressiveSampler(self.telescope, self.chebyshev, dtype).log_ratios(encoding, z, relative=True)
        else:
            logits = self.telescope.logits(encoding, z, dtype)
        return logits.sum(axis=-1) + log_reference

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

    @property
    def _learned_prior(self) -> "TelescopePosterior":
        assert self.prior_factors is not None
        return TelescopePosterior(Telescope.plain(self.transform, self.prior_factors))

    def prior_conditionals(self, z: Array, dtype: type) -> Array:
        """log p(z_b | z_<b) / reference, as learned: `(n, m, n_blocks)`. It is zero for an independent prior."""
        if self.prior_factors is None:
            return np.zeros((*z.shape[:2], len(self.transform.ends)))
        logits = partial(
            Telescope.plain(self.transform, self.prior_factors).logits, self.prior_factors.encode(NO_DATA), dtype=dtype
        )
        return _in_pieces(logits, z.reshape(1, -1, z.shape[-1])).reshape(*z.shape[:2], -1)

    def prior_logits(self, z: Array) -> Array:
        """Like `prior_conditionals`, but summing to the exact prior where that is known. Zero outside its support."""
        nothing = np.zeros((*z.shape[:2], len(self.transform.ends)))
        if self.transform.is_independent:
            return nothing
        logits = self._over_prior(self.transform.from_standard(z), nothing, per_factor=True)
        return np.where(logits > -np.inf, -logits, 0)

    def encoded(self, x: Array, n_rows: int) -> Iterator[tuple[slice, Array]]:
        size = max(1, min(n_rows, 2**22 // max(x[0].size, 1)))
        for first in range(0, len(x), size):
            yield slice(first, first + size), self.telescope.factors.encode(x[first : first + size])

    def _normalised(self, theta: Array, x: Array) -> Iterator[tuple[slice, Array, Array]]:
        """Groups of rows, their normalised logits, and the reference's log density."""
        route = AutoregressiveSampler(self.telescope, self.chebyshev, np.float64)
        joint = JointSampler(self.telescope, np.float64, np.random.default_rng(0))
        n_draws = int(np.clip(2**20 // len(x), 1024, 2**16))
        per_row = max(theta.shape[1], _SUPPORT_DRAWS * self.transform.leaks) if self.is_autoregressive else n_draws // 8
        for rows, encoding in self.encoded(x, _PAIRS // per_row):
            z, log_reference = self._standardise(theta[rows])
            if self.is_autoregressive:
                logits = _in_pieces(partial(route.log_ratios, encoding), z)
                logits[..., -1] -= self._log_share_in_support(encoding)
            else:
                logits = joint.log_ratios(encoding, z, n_draws)
            yield rows, logits, log_reference
        route.report()

    def _standardise(self, theta: Array) -> tuple[Array, Array]:
        """z, and the reference's log density at θ: −inf outside the prior's support."""
        z, log_reference = self.transform.to_standard(theta)
        log_reference = log_reference.sum(axis=-1)
        if self.transform.has_holes or self.transform.has_discrete:
            log_reference[~self.transform.contains(theta)] = -np.inf
        return z, log_reference

    def _over_prior(self, theta: Array, logits: Array, per_factor: bool) -> Array:
        """From logits over the reference to logits over the prior, which are −inf outside its support."""
        z, log_reference = self._standardise(theta)
        prior, possible = self.transform.proposal, log_reference > -np.inf
        learned = self.prior_conditionals(z, np.float64) if per_factor or prior is None else 0 * logits
        logits = logits - learned
        if prior is not None:
            excess = self.transform.log_prior_over_reference(theta[possible])
            excess[:, -1] -= learned[possible].sum(axis=-1)
            logits[possible] -= excess
        return np.where(possible[..., None], logits, -np.inf)

    def _draw(self, route: AutoregressiveSampler, encoding: Array, u: Array) -> Array:
        return _in_pieces(
            lambda piece: self.transform.from_standard(route.draw(encoding, piece)), u, _pairs_at_once(route)
        )

    def _draw_in_support(
        self, route: AutoregressiveSampler, encoding: Array, n_samples: int, rng: np.random.Generator | None
    ) -> Array:
        shape = (len(encoding), n_samples, len(self.transform.axes))
        theta = self._draw(
            route,
            encoding,
            np.broadcast_to(even_uniforms(*shape[1:]), shape) if rng is None else rng.random(shape),
        )
        if not self.transform.has_holes:
            return theta
        rng, outside = rng or np.random.default_rng(0), ~self.transform.contains(theta)
        for _ in range(_MAX_REDRAWS):
            if not outside.any():
                return theta
            rows = np.nonzero(outside)[0]
            u = rng.random((len(rows), 1, shape[2]))
            parts = row_chunks(len(rows), 1, _PAIRS)
            theta[outside] = redrawn = np.concatenate([self._draw(route, encoding[rows[p]], u[p])[:, 0] for p in parts])
            outside[outside] = ~self.transform.contains(redrawn)
        if outside.any() and self.transform.proposal is not None:
            warn(
                f"Gave up on {outside.sum():,} draws that kept falling outside the prior's support, and took them "
                "from the prior. The observation is probably unlike the simulations.",
                ConvergenceWarning,
            )
            theta[outside] = self.transform.proposal.sample(int(outside.sum()), rng)
        return theta

    def _log_share_in_support(self, encoding: Array) -> Array | float:
        """Draws outside the support are redrawn, which raises the density inside by this much."""
        if not self.transform.leaks:
            return 0.0
        u = even_uniforms(_SUPPORT_DRAWS, len(self.transform.axes))
        route = AutoregressiveSampler(self.telescope, self.chebyshev, np.float32)
        inside = self.transform.contains(self._draw(route, encoding, np.broadcast_to(u, (len(encoding), *u.shape))))
        return np.log(np.maximum(inside.mean(axis=1, keepdims=True), 1 / _SUPPORT_DRAWS))


class LearnedPrior(Saved):
    """The prior that a posterior has learned from its simulations, as a distribution for `Prior`."""

    __module__ = "sktre"

    def __init__(self, posterior: AmortizedPosterior) -> None:
        self.posterior = posterior

    def sample(self, n: int, random_state: Seed = None) -> Any:
        return self.posterior.prior_draws(n, stream(random_state, "learned prior"))

    def log_prob(self, theta: Array) -> Array:
        return self.posterior.log_prior(theta[None])[0]


def _pairs_at_once(route: AutoregressiveSampler) -> int:
    return _GPU_PAIRS if route.stays_on_device else _PAIRS


def _in_pieces(function: Callable[[Array], Array], points: Array, size: int = _PAIRS) -> Array:
    """Apply `function` to points `(n, m, d)`, a bounded number of the m at a time."""
    return np.concatenate(
        [function(piece) for piece in np.array_split(points, 1 + points.shape[1] // (size + 1), axis=1)],
        axis=1,
    )
