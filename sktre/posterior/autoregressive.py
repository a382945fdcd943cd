"""Draw z one coordinate at a time, from conditionals that are each normalised exactly.

    z_j = F_j⁻¹(u_j),   where F_j is the CDF of reference(z_j) exp(logit(x, z_≤j)) and u_j is uniform

An uncalibrated mixture is its own conditional. Many draws from anything else are quickest by rejection, and few go
through a Chebyshev series.
"""

import numpy as np

from sktre._backend import like
from sktre.data.validation import Array
from sktre.factors.base import Conditional, NormalizedFactors, logit_at
from sktre.factors.mixture import Mixture
from sktre.factors.neural import NetworkFactors
from sktre.factors.telescope import Telescope
from sktre.parameters.axes import DiscreteAxis
from sktre.posterior.pilots import LEAST_NEIGHBOURS, Pilots
from sktre.posterior.series import ChebyshevSettings, SeriesFitter
from sktre.sampling.chebyshev import Panels

_LEAST_FOR_REJECTION = 256  # draws


class AutoregressiveSampler:
    """Serves one call. With `rng` it may use more random numbers than the uniforms that it is given."""

    def __init__(
        self, telescope: Telescope, settings: ChebyshevSettings, dtype: type, rng: np.random.Generator | None = None
    ) -> None:
        self.telescope = telescope
        self.transform = telescope.transform
        self.series = SeriesFitter(telescope, settings, dtype)
        self.dtype = dtype
        self.rng = rng

    def draw(self, encoding: Array, u: Array, n_known: int = 0, innovations: Array | None = None) -> Array:
        """Map uniforms `(n, m, d)` to draws of z. The first `n_known` columns of `u` hold z itself.

        `innovations` is filled with each coordinate's distance from its conditional mean, on the host.
        """
        original = u
        factors = self.telescope.factors
        if self.stays_on_device and isinstance(factors, NetworkFactors) and innovations is None:
            encoding = factors.nearby(encoding)
            u = factors.nearby(u)
        u = _by_coordinate(u)
        z = 0 * u  # an array or a tensor, laid out like u
        z[..., :n_known] = u[..., :n_known]
        for position, axis in enumerate(self.transform.axes[n_known:], n_known):
            uniforms = u[..., position].reshape(-1, 1) if position else u[..., 0]
            if isinstance(factors, NormalizedFactors) and self._is_direct(position):
                law, uniforms = factors.part_to_draw(self.transform, position, encoding, z, uniforms, self.dtype)
                drawn = law.draw(uniforms)
                mean = None if innovations is None else law.expectation()
            else:
                drawn, mean = self._draw_mapped(position, encoding, z, uniforms, innovations is not None)
            z[..., position] = axis.snap(drawn).reshape(z.shape[:2])
            if innovations is not None and mean is not None:
                innovations[..., position] = (drawn - mean[:, None]).reshape(z.shape[:2])
        return z if isinstance(z, np.ndarray) else like(z, original)

    def draw_with_log_ratio(self, encoding: Array, u: Array) -> tuple[Array, Array]:
        """Draws, and the sum of their relative `log_ratios`, for little more than the cost of either."""
        z = _by_coordinate(np.zeros(u.shape))
        total = np.zeros(u.shape[:2])
        for b, block in enumerate(self.transform.blocks):
            for position in block:
                conditional = self.telescope.conditional(position, encoding, z, self.dtype)
                uniforms = u[..., position].reshape(len(conditional.proposal.centre), -1)
                law = self._law(position, conditional, encoding, z)
                drawn = law.draw(uniforms) if isinstance(law, Mixture) else law.ppf(uniforms)
                z[..., position] = self.transform.axes[position].snap(drawn).reshape(total.shape)
                if b and position == block[0] and isinstance(law, Panels):
                    total -= law.log_integral.reshape(total.shape)
            total += logit_at(conditional, z[..., position])
        return z, total

    @property
    def stays_on_device(self) -> bool:
        """Whether whole draws are made on a GPU. Otherwise only the network runs there."""
        factors = self.telescope.factors
        if not isinstance(factors, NetworkFactors) or not factors.is_on_device or self.transform.has_discrete:
            return False
        return all(self._is_direct(position) for position in range(len(self.transform.axes)))

    def log_ratios(self, encoding: Array, z: Array, relative: bool = False) -> Array:
        """Each block's normalised log density at `z`, over the reference: `(n, m, n_blocks)`.

        If `relative`, the first block's normaliser, which is the same for all of a row's points, is left out.
        """
        result = np.empty((*z.shape[:2], len(self.transform.ends)))
        for b, block in enumerate(self.transform.blocks):
            conditional = self.telescope.conditional(block[-1], encoding, z, self.dtype)
            result[..., b] = logit_at(conditional, z[..., block[-1]])
            if self._is_direct(block[0]) or (relative and b == 0):
                continue
            if len(block) > 1:
                conditional = self.telescope.conditional(block[0], encoding, z, self.dtype)
            log_normaliser = self.series.fit(block[0], conditional, encoding, z).log_integral
            result[..., b] -= log_normaliser.reshape(len(z), -1)
        return result

    def report(self) -> None:
        self.series.report()

    def _is_direct(self, position: int) -> bool:
        """Whether the proposal at `position` is drawn from as it is, with no series."""
        return self.telescope.is_own_proposal(self.transform.block_of(position)) and not self.series.settings.always

    def _law(self, position: int, conditional: Conditional, encoding: Array, z: Array) -> Mixture | Panels:
        return (
            conditional.proposal if self._is_direct(position) else self.series.fit(position, conditional, encoding, z)
        )

    def _draw_mapped(
        self, position: int, encoding: Array, z: Array, u: Array, with_mean: bool
    ) -> tuple[Array, Array | None]:
        """The quick way that suits, and then a full series for the settings that it has left."""
        factors = self.telescope.factors
        block = self.transform.block_of(position)
        is_alone = len(self.transform.blocks[block]) == 1
        if isinstance(factors, NormalizedFactors) and is_alone and not self.telescope.maps[block]:
            mixture, u = factors.part_to_draw(self.transform, position, encoding, z, u, self.dtype)
            conditional = Conditional(mixture, mixture.log_ratio)
        else:
            conditional = self.telescope.conditional(position, encoding, z, self.dtype)
        pilots = self._pilots(position, conditional, encoding, z)
        mean = None
        if (drawn := self._by_rejection(position, conditional, pilots)) is not None:
            left = np.flatnonzero(np.isnan(drawn))
            drawn = drawn[:, None]
        else:
            if pilots is None:
                panels, left = self.series.fit(position, conditional, encoding, z), np.arange(0)
            else:
                panels, left = pilots.narrow_series()
            drawn = panels.ppf(u)
            mean = panels.expectation() if with_mean else None
        if len(left):
            panels = self.series.fit(position, conditional, encoding, z, left)
            drawn[left] = panels.ppf(u[left])
            if mean is not None:
                mean[left] = panels.expectation()
        return drawn, mean

    def _pilots(self, position: int, conditional: Conditional, encoding: Array, z: Array) -> Pilots | None:
        """Where they pay. A mixture knows where its mass is without them."""
        is_searched = not isinstance(self.telescope.factors, NormalizedFactors) and self.series.settings.degree is None
        is_last = position + 1 in self.transform.ends
        if is_searched and is_last and self._varies_smoothly(position) and z.shape[1] >= LEAST_NEIGHBOURS:
            return Pilots.search(self.series, position, conditional, encoding, z)
        return None

    def _by_rejection(self, position: int, conditional: Conditional, pilots: Pilots | None) -> Array | None:
        """One draw for each setting, or NaN where that was slow. None where a series suits better."""
        if self.rng is None or self.series.settings.always:
            return None
        if pilots is not None:
            return pilots.draw(self.rng)
        block = self.transform.block_of(position)
        is_mixture = isinstance(self.telescope.factors, NormalizedFactors) and len(self.transform.blocks[block]) == 1
        if is_mixture and self._varies_smoothly(position) and len(conditional.proposal.centre) >= _LEAST_FOR_REJECTION:
            return self.telescope.envelope(block).draw(conditional.proposal, self.rng)
        return None

    def _varies_smoothly(self, position: int) -> bool:
        """The first coordinate does not vary: it has one series for all the draws of a row."""
        return position > 0 and not isinstance(self.transform.axes[position], DiscreteAxis)


def _by_coordinate(points: Array) -> Array:
    """The same `(n, m, d)`, with each coordinate in one piece of memory."""
    return np.moveaxis(np.moveaxis(points, 2, 0).copy(), 0, 2) if isinstance(points, np.ndarray) else points
