"""Draw z one coordinate at a time, from conditionals that are each normalised exactly.

An uncalibrated mixture is its own conditional. Anything else is reference × ratio, fitted by Chebyshev
series. In a block of two, the first coordinate's density is the integral over the second: a tensor grid.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sktre.data.validation import Array, warn
from sktre.factors.backend import like
from sktre.factors.line import Line, on_line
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


@dataclass(frozen=True)
class ChebyshevSettings:
    always: bool = False  # even where a mixture could be drawn from directly
    degree: int | None = None
    tol: float = DEFAULT_TOL


class SequentialRoute:
    """Serves one call, and keeps the worst error of its fits for `report`."""

    def __init__(self, telescope: Telescope, settings: ChebyshevSettings, dtype: type) -> None:
        self.telescope, self.space, self.settings, self.dtype = telescope, telescope.space, settings, dtype
        self.worst_error = 0.0

    def draw(self, code: Array, u: Array) -> Array:
        """Map uniforms `(n, m, d)` to draws of z."""
        given, factors = u, self.telescope.factors
        if self.stays_on_device and isinstance(factors, NetworkFactors):
            code, u = factors.nearby(code), factors.nearby(u)
        z = 0 * u
        for j, axis in enumerate(self.space.axes):
            line = self.telescope.line(j, code, z, self.dtype)
            uniforms = u[..., j].reshape(len(line.guide.centre), -1)
            drawn = line.guide.draw(uniforms) if self._is_direct(j) else self.fit(j, line, code, z).ppf(uniforms)
            z[..., j] = axis.snap(drawn).reshape(z.shape[:2])
        return like(z, given)

    @property
    def stays_on_device(self) -> bool:
        """Whether whole draws are made on a GPU. Otherwise only the network runs there."""
        factors = self.telescope.factors
        is_on_device = isinstance(factors, NetworkFactors) and factors.is_on_device
        return is_on_device and all(map(self._is_direct, range(len(self.space.axes)))) and not self.space.has_discrete

    def log_ratios(self, code: Array, z: Array, relative: bool = False) -> Array:
        """Each block's normalised log density at `z`, over the reference: `(n, m, n_blocks)`.

        If `relative`, the first block's normaliser, which is the same for all of a row's points, is left out.
        """
        result = np.empty((*z.shape[:2], len(self.space.ends)))
        for b, block in enumerate(self.space.blocks):
            line = self.telescope.line(block[-1], code, z, self.dtype)
            result[..., b] = logit_at(line, z[..., block[-1]])
            if not self._is_direct(block[0]) and (b or not relative):
                line = line if len(block) == 1 else self.telescope.line(block[0], code, z, self.dtype)
                result[..., b] -= self.fit(block[0], line, code, z).log_integral.reshape(len(z), -1)
        return result

    def report(self) -> None:
        if self.worst_error > 10 * self.settings.tol:
            warn(
                f"The Chebyshev series did not converge: a CDF may be off by {self.worst_error:.1g}. "
                + (
                    "Raise degree, or leave it at 'auto'."
                    if self.settings.degree
                    else "Raise tol, or use a smoother classifier."
                ),
                ConvergenceWarning,
            )

    def _is_direct(self, position: int) -> bool:
        is_mapped = self.telescope.maps[self.space.block_of(position)]
        return self.telescope.factors.is_mixture and not is_mapped and not self.settings.always

    def log_density(self, position: int, line: Line, code: Array, z: Array, points: Array, rows: Array) -> Array:
        """The unnormalised conditional at `position`."""
        if position + 1 in self.space.ends:
            logs = line.logit(points, rows)
        else:
            logs = self._integrate_next(position, points, rows, code, z if position else z[:, :1])
        return logs + self.space.axes[position].log_reference(points.astype(logs.dtype))

    def fit(self, position: int, line: Line, code: Array, z: Array) -> Panels:
        axis, settings = self.space.axes[position], self.settings
        is_alone = len(self.space.blocks[self.space.block_of(position)]) == 1
        edges, degree, snap = self._first_cuts(line), PANEL_DEGREE if is_alone else _GRID_DEGREE, None
        if isinstance(axis, DiscreteAxis):
            snap = axis.nearest_edge
            if len(axis.values) <= _FEW_CELLS:
                edges, degree = np.tile(axis.edges, (len(edges), 1)), _CELL_DEGREE
            else:
                cells = axis.cell(edges)
                cells[:, -1] += 1
                edges = axis.edges[cells]
        panels = fit_panels(
            partial(self.log_density, position, line, code, z),
            *between(edges),
            tol=settings.tol,
            degree=settings.degree or degree,
            max_panels=0 if settings.degree else _MAX_PANELS,
            domain=(-axis.limit, axis.limit),
            snap=snap,
        )
        self.worst_error = max(self.worst_error, panels.error.max())
        return panels

    def _first_cuts(self, line: Line) -> Array:
        """Where the mass is. A mixture knows; for other factors the guide is a hint, so cover the axis."""
        guide = line.guide
        if self.telescope.factors.is_mixture:
            return guide.edges(self.settings.tol / 100)
        return np.clip(guide.centre[:, None] + guide.scale * _SEARCH_SDS, -guide.axis.limit, guide.axis.limit)

    def _integrate_next(self, position: int, points: Array, rows: Array, code: Array, z: Array) -> Array:
        """The log integral over the block's second coordinate, with its first at each of `points`."""
        grid, code = on_line(self.space, position, code, z, points, rows)
        inner = self.fit(position + 1, self.telescope.line(position + 1, code, grid, self.dtype), code, grid)
        return inner.log_integral.reshape(len(rows), -1).T
