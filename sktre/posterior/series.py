"""The Chebyshev series of one coordinate's conditional, for many settings of x and the earlier coordinates.

The density is reference × ratio. In a block of two, the first coordinate's is the integral over the second.
"""

from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sktre._saving import learned
from sktre.data.messages import warn
from sktre.data.validation import Array
from sktre.factors.base import Conditional, NormalizedFactors, candidate_points
from sktre.factors.telescope import Telescope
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


class SeriesFitter:
    """Serves one call, and keeps the worst error of its fits for `report`."""

    def __init__(self, telescope: Telescope, settings: ChebyshevSettings, dtype: type) -> None:
        self.telescope = telescope
        self.transform = telescope.transform
        self.settings = settings
        self.dtype = dtype
        self.worst_error = 0.0

    def fit(
        self, position: int, conditional: Conditional, encoding: Array, z: Array, rows: Array | None = None
    ) -> Panels:
        """For each of the conditional's settings, or for those among `rows`."""
        axis = self.transform.axes[position]
        block = self.transform.blocks[self.transform.block_of(position)]
        degree = PANEL_DEGREE if len(block) == 1 else _GRID_DEGREE
        edges = self._first_cuts(conditional, rows)
        if isinstance(axis, DiscreteAxis):  # the density jumps between cells, so panels end where cells do
            if len(axis.values) <= _FEW_CELLS:
                edges = np.tile(axis.edges, (len(edges), 1))
                degree = _CELL_DEGREE
            else:
                cells = axis.cell(edges)
                cells[:, -1] += 1
                edges = axis.edges[cells]
        return self.fit_between(edges, degree, position, conditional, encoding, z, rows)

    def log_density(
        self, position: int, conditional: Conditional, encoding: Array, z: Array, points: Array, rows: Array
    ) -> Array:
        """The unnormalised conditional at `position`."""
        if position + 1 in self.transform.ends:
            logs = conditional.logit(points, rows)
        else:
            logs = self._integrate_next(position, points, rows, encoding, z if position else z[:, :1])
        return logs + self.transform.axes[position].log_reference(points.astype(logs.dtype))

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

    def fit_between(
        self,
        edges: Array,
        degree: int,
        position: int,
        conditional: Conditional,
        encoding: Array,
        z: Array,
        rows: Array | None = None,
        may_extend: bool = True,
    ) -> Panels:
        """Like `fit`, from the first cuts `edges`, and beyond them where the density has not died out."""
        axis = self.transform.axes[position]
        log_density = partial(self.log_density, position, conditional, encoding, z)
        panels = fit_panels(
            log_density if rows is None else lambda points, among: log_density(points, rows[among]),
            *between(edges),
            tol=self.settings.tol,
            degree=self.settings.degree or degree,
            max_panels=0 if self.settings.degree else _MAX_PANELS,
            domain=(-axis.limit, axis.limit) if may_extend else None,
            snap=axis.nearest_edge if isinstance(axis, DiscreteAxis) else None,
        )
        self.worst_error = max(self.worst_error, panels.error.max())
        return panels

    def _first_cuts(self, conditional: Conditional, rows: Array | None) -> Array:
        """Where the mass is. A mixture knows; for other factors the proposal is a hint, so cover the axis."""
        proposal = conditional.proposal if rows is None else conditional.proposal.take(rows)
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
