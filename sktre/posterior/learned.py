"""A telescope as a distribution over θ, in the user's units, worked through in bounded pieces."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sktre._random import even_uniforms
from sktre.data.rows import row_chunks
from sktre.data.validation import Array, warn
from sktre.factors.line import Factors
from sktre.factors.telescope import Telescope
from sktre.parameters.space import Space
from sktre.posterior.joint import JointRoute
from sktre.posterior.pooled import PooledTrials
from sktre.posterior.sequential import ChebyshevSettings, SequentialRoute
from sktre.sampling.mode import find_mode

NO_DATA = np.zeros((1, 0))  # the one row of x for factors that see none

_PAIRS = 8192  # of (row, θ) at a time
_GPU_PAIRS = 2**18
_MAX_REDRAWS = 50
_SUPPORT_DRAWS = 512


@dataclass(frozen=True)
class LearnedPosterior:
    """θ is `(n, m, d)`: m points for each of the n rows of x.

    Where the prior is not the reference, `prior_factors` hold its conditionals: factors that see no x.
    """

    telescope: Telescope
    prior_factors: Factors | None = None
    n_simulations: int = 0
    chebyshev: ChebyshevSettings = ChebyshevSettings()  # noqa: RUF009

    @property
    def space(self) -> Space:
        return self.telescope.space

    @property
    def is_sequential(self) -> bool:
        """Whether every block can be drawn from exactly."""
        is_mixture = self.telescope.factors.is_mixture
        return all(
            len(b) <= 2 or (is_mixture and not maps)
            for b, maps in zip(self.space.blocks, self.telescope.maps, strict=True)
        )

    def draws(self, x: Array, n_samples: int, rng: np.random.Generator | None) -> Iterator[tuple[Array, float]]:
        """θ for successive groups of rows, and their effective sample size.

        Without `rng` the draws are evenly spread and repeatable, which suits point estimates.
        """
        if self.is_sequential:
            route = SequentialRoute(self.telescope, self.chebyshev, np.float32)
            for _, code in self.encoded(x, _pairs_at_once(route) // n_samples):
                yield self._draw_in_support(route, code, n_samples, rng), n_samples
            route.report()
            return
        joint = JointRoute(self.telescope, np.float32, rng or np.random.default_rng(0))
        for _, code in self.encoded(x, 4 * _PAIRS // max(n_samples, 500)):
            yield self.space.from_standard(joint.draw(code, n_samples)), joint.efficiency * n_samples
        joint.report()

    def pool(self, x: Array, n_samples: int, rng: np.random.Generator) -> tuple[Array, float]:
        z, ess = PooledTrials(self, x, rng).draw(n_samples)
        return self.space.from_standard(z), ess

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
        for rows, code in self.encoded(x, _PAIRS // theta.shape[1]):
            z = self.space.to_standard(theta[rows])[0]
            logits = _in_pieces(partial(self.telescope.logits, code, dtype=np.float64), z)
            parts.append(self._over_prior(theta[rows], logits, per_factor))
        return np.concatenate(parts)

    def relative_log_prob(self, theta: Array, x: Array) -> Array:
        groups = self.encoded(x, _PAIRS // theta.shape[1])
        return np.concatenate(
            [_in_pieces(partial(self._relative, code, np.float32), theta[rows]) for rows, code in groups]
        )

    def modes(self, x: Array, draws: Array) -> Array:
        """The joint mode of each row's density in the user's units, climbing from its `draws`."""
        space, code = self.space, self.telescope.factors.encode(x)
        limits = np.array([axis.limit for axis in space.axes])
        best = find_mode(
            lambda z: self._relative(code, np.float64, space.from_standard(z)), space.to_standard(draws)[0], limits
        )
        return space.from_standard(best)

    def _relative(self, code: Array, dtype: type, theta: Array) -> Array:
        z, log_reference = self._standardise(theta)
        if self.is_sequential:
            logits = SequentialRoute(self.telescope, self.chebyshev, dtype).log_ratios(code, z, relative=True)
        else:
            logits = self.telescope.logits(code, z, dtype)
        return logits.sum(axis=-1) + log_reference

    def prior_draws(self, n: int, rng: np.random.Generator) -> Array:
        if self.space.prior is not None:
            return self.space.prior.sample(n, rng)
        assert self.prior_factors is not None
        ((draws, _),) = LearnedPosterior(Telescope.plain(self.space, self.prior_factors)).draws(NO_DATA, n, rng)
        return draws[0]

    def prior_conditionals(self, z: Array, dtype: type) -> Array:
        """log p(z_b | z_<b) / reference, as learned: `(n, m, n_blocks)`. It is zero for an independent prior."""
        if self.prior_factors is None:
            return np.zeros((*z.shape[:2], len(self.space.ends)))
        logits = partial(
            Telescope.plain(self.space, self.prior_factors).logits, self.prior_factors.encode(NO_DATA), dtype=dtype
        )
        return _in_pieces(logits, z.reshape(1, -1, z.shape[-1])).reshape(*z.shape[:2], -1)

    def prior_logits(self, z: Array) -> Array:
        """Like `prior_conditionals`, but summing to the exact prior where that is known. Zero outside its support."""
        nothing = np.zeros((*z.shape[:2], len(self.space.ends)))
        if self.space.is_independent:
            return nothing
        logits = self._over_prior(self.space.from_standard(z), nothing, per_factor=True)
        return np.where(logits > -np.inf, -logits, 0)

    def encoded(self, x: Array, n_rows: int) -> Iterator[tuple[slice, Array]]:
        size = max(1, min(n_rows, 2**22 // max(x[0].size, 1)))
        for first in range(0, len(x), size):
            yield slice(first, first + size), self.telescope.factors.encode(x[first : first + size])

    def _normalised(self, theta: Array, x: Array) -> Iterator[tuple[slice, Array, Array]]:
        """Groups of rows, their normalised logits, and the reference's log density."""
        route = SequentialRoute(self.telescope, self.chebyshev, np.float64)
        joint = JointRoute(self.telescope, np.float64, np.random.default_rng(0))
        n_draws = int(np.clip(2**20 // len(x), 1024, 2**16))
        per_row = max(theta.shape[1], _SUPPORT_DRAWS * self.space.leaks) if self.is_sequential else n_draws // 8
        for rows, code in self.encoded(x, _PAIRS // per_row):
            z, log_reference = self._standardise(theta[rows])
            if self.is_sequential:
                logits = _in_pieces(partial(route.log_ratios, code), z)
                logits[..., -1] -= self._log_share_in_support(code)
            else:
                logits = joint.log_ratios(code, z, n_draws)
            yield rows, logits, log_reference
        route.report()

    def _standardise(self, theta: Array) -> tuple[Array, Array]:
        """z, and the reference's log density at θ: −inf outside the prior's support."""
        z, log_reference = self.space.to_standard(theta)
        log_reference = log_reference.sum(axis=-1)
        if self.space.has_holes or self.space.has_discrete:
            log_reference[~self.space.contains(theta)] = -np.inf
        return z, log_reference

    def _over_prior(self, theta: Array, logits: Array, per_factor: bool) -> Array:
        """From logits over the reference to logits over the prior, which are −inf outside its support."""
        z, log_reference = self._standardise(theta)
        prior, possible = self.space.prior, log_reference > -np.inf
        learned = self.prior_conditionals(z, np.float64) if per_factor or prior is None else 0 * logits
        logits = logits - learned
        if prior is not None and not self.space.is_independent:
            exact = prior.log_prob(theta[possible]) if possible.any() else 0
            logits[possible, -1] -= exact - log_reference[possible] - learned[possible].sum(axis=-1)
        return np.where(possible[..., None], logits, -np.inf)

    def _draw(self, route: SequentialRoute, code: Array, u: Array) -> Array:
        return _in_pieces(lambda piece: self.space.from_standard(route.draw(code, piece)), u, _pairs_at_once(route))

    def _draw_in_support(
        self, route: SequentialRoute, code: Array, n_samples: int, rng: np.random.Generator | None
    ) -> Array:
        shape = (len(code), n_samples, len(self.space.axes))
        theta = self._draw(
            route,
            code,
            np.broadcast_to(even_uniforms(*shape[1:]), shape) if rng is None else rng.random(shape),
        )
        if not self.space.has_holes:
            return theta
        rng, outside = rng or np.random.default_rng(0), ~self.space.contains(theta)
        for _ in range(_MAX_REDRAWS):
            if not outside.any():
                return theta
            rows = np.nonzero(outside)[0]
            u = rng.random((len(rows), 1, shape[2]))
            parts = row_chunks(len(rows), 1, _PAIRS)
            theta[outside] = redrawn = np.concatenate([self._draw(route, code[rows[p]], u[p])[:, 0] for p in parts])
            outside[outside] = ~self.space.contains(redrawn)
        if outside.any() and self.space.prior is not None:
            warn(
                f"Gave up on {outside.sum():,} draws that kept falling outside the prior's support, and took them "
                "from the prior. The observation is probably unlike the simulations.",
                ConvergenceWarning,
            )
            theta[outside] = self.space.prior.sample(int(outside.sum()), rng)
        return theta

    def _log_share_in_support(self, code: Array) -> Array | float:
        """Draws outside the support are redrawn, which raises the density inside by this much."""
        if not self.space.leaks:
            return 0.0
        u = even_uniforms(_SUPPORT_DRAWS, len(self.space.axes))
        route = SequentialRoute(self.telescope, self.chebyshev, np.float32)
        inside = self.space.contains(self._draw(route, code, np.broadcast_to(u, (len(code), *u.shape))))
        return np.log(np.maximum(inside.mean(axis=1, keepdims=True), 1 / _SUPPORT_DRAWS))


def _pairs_at_once(route: SequentialRoute) -> int:
    return _GPU_PAIRS if route.stays_on_device else _PAIRS


def _in_pieces(function: Callable[[Array], Array], points: Array, size: int = _PAIRS) -> Array:
    """Apply `function` to points `(n, m, d)`, a bounded number of the m at a time."""
    return np.concatenate(
        [function(piece) for piece in np.array_split(points, 1 + points.shape[1] // (size + 1), axis=1)],
        axis=1,
    )
