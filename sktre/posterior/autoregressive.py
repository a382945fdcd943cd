"""Draw z one coordinate at a time, from conditionals that are each normalised exactly.

    z_j = F_j⁻¹(u_j),   where F_j is the CDF of reference(z_j) exp(logit(x, z_≤j)) and u_j is uniform

An uncalibrated mixture is its own conditional. Anything else is reference × ratio, fitted by Chebyshev
series. In a block of two, the first coordinate's density is the integral over the second: a tensor grid.
"""

from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sktre._backend import like
from sktre._saving import learned
from sktre.data.messages import warn
from sktre.data.validation import Array
from sktre.factors.base import Conditional, NormalizedFactors, candidate_points
from sktre.factors.neural import NetworkFactors
from sktre.factors.telescope import Telescope, logit_at
from sktre.parameters.axes import DiscreteAxis
from sktre.sampling.chebyshev import PANEL_DEGREE, Panels, between, fit_panels

DEFAULT_TOL = 1e-3
_MAX_PANELS = 128
_FEW_CELLS = 32
_CELL_DEGREE = 12
_GRID_DEGREE = 18  # the cost of a tensor grid is the square of it
_SEARCH_SDS = np.array([-np.inf, -6, -1.2, 1.2, 6, np.inf])


@learned("chebyshev_settings")
class ChebyshevSettings:
    always: bool = False  # even where a mixture could be drawn from directly
    degree: int | None = None
    tol: float = DEFAULT_TOL


class AutoregressiveSampler:
    """Serves one call, and keeps the worst error of its fits for `report`."""

    def __init__(self, telescope: Telescope, settings: ChebyshevSettings, dtype: type) -> None:
        self.telescope = telescope
        self.transform = telescope.transform
        self.settings = settings
        self.dtype = dtype
        self.worst_error = 0.0

    def draw(self, encoding: Array, u: Array) -> Array:
        """Map uniforms `(n, m, d)` to draws of z."""
        original = u
        factors = self.telescope.factors
        if self.stays_on_device and isinstance(factors, NetworkFactors):
            encoding = factors.nearby(encoding)
            u = factors.nearby(u)
        z = 0 * u  # an array or a tensor, like u
        for position, axis in enumerate(self.transform.axes):
            conditional = self.telescope.conditional(position, encoding, z, self.dtype)
            uniforms = u[..., position].reshape(len(conditional.proposal.centre), -1)
            if self._is_direct(position):
                drawn = conditional.proposal.draw(uniforms)
            else:
                drawn = self.fit(position, conditional, encoding, z).ppf(uniforms)
            z[..., position] = axis.snap(drawn).reshape(z.shape[:2])
        return like(z, original)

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
            log_normaliser = self.fit(block[0], conditional, encoding, z).log_integral
            result[..., b] -= log_normaliser.reshape(len(z), -1)
        return result

    def report(self) -> None:
        """Warn if any series fell well short of the tolerance."""
        if self.worst_error > 10 * self.settings.tol:
            remedy = "Raise tol, or use a smoother classifier."
            if self.settings.degree:
                remedy = "Raise degree, or leave it at 'auto'."
            warn(
                f"The Chebyshev series did not converge: a CDF may be off by {self.worst_error:.1g}. {remedy}",
                ConvergenceWarning,
            )

    def _is_direct(self, position: int) -> bool:
        """Whether the proposal at `position` is drawn from as it is, with no series."""
        is_mapped = self.telescope.maps[self.transform.block_of(position)]
        return isinstance(self.telescope.factors, NormalizedFactors) and not is_mapped and not self.settings.always

    def log_density(
        self, position: int, conditional: Conditional, encoding: Array, z: Array, points: Array, rows: Array
    ) -> Array:
        """The unnormalised conditional at `position`."""
        if position + 1 in self.transform.ends:
            logs = conditional.logit(points, rows)
        else:
            logs = self._integrate_next(position, points, rows, encoding, z if position else z[:, :1])
        return logs + self.transform.axes[position].log_reference(points.astype(logs.dtype))

    def fit(self, position: int, conditional: Conditional, encoding: Array, z: Array) -> Panels:
        """The Chebyshev series of the conditional's density, for each of its rows."""
        axis = self.transform.axes[position]
        settings = self.settings
        block = self.transform.blocks[self.transform.block_of(position)]
        degree = PANEL_DEGREE if len(block) == 1 else _GRID_DEGREE
        edges = self._first_cuts(conditional)
        snap = None
        if isinstance(axis, DiscreteAxis):  # the density jumps between cells, so panels end where cells do
            snap = axis.nearest_edge
            if len(axis.values) <= _FEW_CELLS:
                edges = np.tile(axis.edges, (len(edges), 1))
                degree = _CELL_DEGREE
            else:
                cells = axis.cell(edges)
                cells[:, -1] += 1
                edges = axis.edges[cells]
        panels = fit_panels(
            partial(self.log_density, position, conditional, encoding, z),
            *between(edges),
            tol=settings.tol,
            degree=settings.degree or degree,
            max_panels=0 if settings.degree else _MAX_PANELS,
            domain=(-axis.limit, axis.limit),
            snap=snap,
        )
        self.worst_error = max(self.worst_error, panels.error.max())
        return panels

    def _first_cuts(self, conditional: Conditional) -> Array:
        """Where the mass is. A mixture knows; for other factors the proposal is a hint, so cover the axis."""
        proposal = conditional.proposal
        if isinstance(self.telescope.factors, NormalizedFactors):
            return proposal.edges(self.settings.tol / 100)
        cuts = proposal.centre[:, None] + proposal.scale * np.exp(proposal.log_sd[0, :, None]) * _SEARCH_SDS
        return np.clip(cuts, -proposal.axis.limit, proposal.axis.limit)

    def _integrate_next(self, position: int, points: Array, rows: Array, encoding: Array, z: Array) -> Array:
        """The log integral over the block's second coordinate, with its first at each of `points`."""
        grid, encoding = candidate_points(self.transform, position, encoding, z, points, rows)
        second = self.telescope.conditional(position + 1, encoding, grid, self.dtype)
        inner = self.fit(position + 1, second, encoding, grid)
        return inner.log_integral.reshape(len(rows), -1).T
