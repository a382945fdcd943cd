"""A piecewise Chebyshev fit."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np

from sktre.data.validation import Array
from sktre.plots.base import Display, legend, style
from sktre.posterior.autoregressive import AutoregressiveSampler
from sktre.posterior.telescope import TelescopePosterior
from sktre.sampling.chebyshev import Panels
from sktre.sampling.density import ChebyshevDensity, log_values

_MOST_PIECES = 12


class ChebyshevDisplay(Display):
    """The fit over the density that it approximates, and how the coefficients of its heaviest pieces decay.

    Make one with `from_estimator` or `from_density`.
    """

    def __init__(self, panels: Panels, log_density: Callable[[Array], Array], *, label: str = "x") -> None:
        self.panels, self.log_density, self.label = panels, log_density, label

    @classmethod
    def from_density(
        cls, pdf: Callable[[Any], Any], domain: tuple[float, float], *, log: bool = False, ax: Any = None
    ) -> Self:
        """Plot `ChebyshevDensity(pdf, domain, log=log)`."""
        return cls(ChebyshevDensity(pdf, domain, log=log).panels, partial(log_values, pdf, log=log)).plot(ax=ax)

    @classmethod
    def from_estimator(cls, estimator: Any, x_obs: Any, *, ax: Any = None) -> Self:
        """Plot the fit that draws the first parameter, in the standard coordinate on which it is made."""
        given = estimator.given(x_obs)
        if not isinstance(posterior := given.amortized, TelescopePosterior) or len(posterior.transform.blocks[0]) > 2:
            raise ValueError("This estimator does not draw by Chebyshev series. For any density, use from_density.")
        rows = given.features
        encoding, z = posterior.telescope.factors.encode(rows[:1]), np.zeros((1, 1, len(posterior.transform.axes)))
        route, conditional = (
            AutoregressiveSampler(posterior.telescope, posterior.chebyshev, np.float64),
            posterior.telescope.conditional(0, encoding, z, np.float64),
        )

        def log_density(points: Array) -> Array:
            return route.log_density(0, conditional, encoding, z, points[:, None], np.zeros(1, int))[:, 0]

        return cls(
            route.fit(0, conditional, encoding, z), log_density, label=f"{estimator.blocks_[0][0]}, standardised"
        ).plot(ax=ax)

    def plot(self, ax: Any = None) -> Self:
        (left, right), panels = self._panels(ax, 1, 2, (4.6, 3.2))[0], self.panels
        low, high = panels.ppf(np.array([[1e-5, 1 - 1e-5]]))[0]
        grid = np.linspace(low, high, 1000)
        exact = np.exp(self.log_density(grid) - panels.log_integral[0])
        left.plot(grid, exact, color="0.75", linewidth=5, label="density")
        left.plot(grid, panels.cdf_and_pdf(grid)[1], color=style(0)["color"], label="Chebyshev fit")
        cuts = np.r_[panels.lower, panels.upper[-1]]
        left.plot(cuts, 0 * cuts, "k|", scalex=False, label="ends of pieces")
        left.set_xlim(grid[0], grid[-1])
        left.set_xlabel(self.label, parse_math=False)
        left.set_ylabel("density")

        sizes = np.abs(panels.basis.to_coefficients @ panels.values) * panels.weight
        heaviest = sizes[:, np.argsort(-sizes[0])[:_MOST_PIECES]]
        right.semilogy(
            heaviest.clip(min=1e-19), ".-", color=style(0)["color"], linewidth=0.7, alpha=0.7, label="a piece"
        )
        right.axhline(panels.tol, color="k", linestyle="--", label="tolerance")
        right.set(xlabel="degree", ylabel="coefficient, as a share of the mass")
        legend(left)
        legend(right)
        return self
