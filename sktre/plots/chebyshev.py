"""A piecewise Chebyshev fit, p(z) ≈ Σ_k c_k T_k(z) on each piece, and the decay of its |c_k|."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np

from sktre.data.validation import Array
from sktre.diagnostics.models import posterior_of
from sktre.plots.base import Display, legend, style
from sktre.posterior.given import Posterior
from sktre.posterior.series import SeriesFitter
from sktre.posterior.telescope import TelescopePosterior
from sktre.sampling.chebyshev import Panels
from sktre.sampling.density import ChebyshevDensity, log_values

_MOST_PIECES = 12


class ChebyshevDisplay(Display):
    """The fit over the density that it approximates, and how the coefficients of its heaviest pieces decay.

    Make one with `from_posterior`, `from_estimator` or `from_density`.
    """

    def __init__(self, panels: Panels, log_density: Callable[[Array], Array], *, label: str = "x") -> None:
        self.panels = panels
        self.log_density = log_density
        self.label = label

    @classmethod
    def from_density(
        cls, pdf: Callable[[Any], Any], domain: tuple[float, float], *, log: bool = False, ax: Any = None
    ) -> Self:
        """Plot `ChebyshevDensity(pdf, domain, log=log)`."""
        panels = ChebyshevDensity(pdf, domain, log=log).panels
        return cls(panels, partial(log_values, pdf, log=log)).plot(ax=ax)

    @classmethod
    def from_estimator(cls, estimator: Any, x_obs: Any = None, *, ax: Any = None) -> Self:
        """Plot the fit for `x_obs`. A `Posterior` in place of `estimator` needs none."""
        return cls.from_posterior(posterior_of(estimator, x_obs), ax=ax)

    @classmethod
    def from_posterior(cls, posterior: Posterior, *, ax: Any = None) -> Self:
        """Plot the fit that draws the first parameter, in the standard coordinate on which it is made."""
        learned = posterior.model.amortized
        if not isinstance(learned, TelescopePosterior) or len(learned.blocks[0]) > 2:
            raise ValueError("This estimator does not draw by Chebyshev series. For any density, use from_density.")
        encoding = learned.telescope.factors.encode(posterior.features)
        z = np.zeros((1, 1, len(learned.transform.axes)))
        sampler = SeriesFitter(learned.telescope, learned.chebyshev, np.float64)
        conditional = learned.telescope.conditional(0, encoding, z, np.float64)

        def log_density(points: Array) -> Array:
            return sampler.log_density(0, conditional, encoding, z, points[:, None], np.zeros(1, int))[:, 0]

        label = f"{learned.blocks[0][0]}, standardised"
        if posterior.fixed or posterior.model.proposal is not None:
            label += ", before fixing or reweighting"
        panels = sampler.fit(0, conditional, encoding, z)
        return cls(panels, log_density, label=label).plot(ax=ax)

    def plot(self, ax: Any = None) -> Self:
        left, right = self._panels(ax, 1, 2, (4.6, 3.2))[0]
        self._density(left)
        self._coefficients(right)
        return self

    def _density(self, ax: Any) -> None:
        low, high = self.panels.ppf(np.array([[1e-5, 1 - 1e-5]]))[0]
        grid = np.linspace(low, high, 1000)
        exact = np.exp(self.log_density(grid) - self.panels.log_integral[0])
        _, fitted = self.panels.cdf_and_pdf(grid)
        cuts = np.r_[self.panels.lower, self.panels.upper[-1]]
        ax.plot(grid, exact, color="0.75", linewidth=5, label="density")
        ax.plot(grid, fitted, color=style(0)["color"], label="Chebyshev fit")
        ax.plot(cuts, np.zeros_like(cuts), "k|", scalex=False, label="ends of pieces")
        ax.set_xlim(low, high)
        ax.set_xlabel(self.label, parse_math=False)
        ax.set_ylabel("density")
        legend(ax)

    def _coefficients(self, ax: Any) -> None:
        sizes = np.abs(self.panels.basis.to_coefficients @ self.panels.values) * self.panels.weight
        heaviest = np.argsort(-sizes[0])[:_MOST_PIECES]
        shown = sizes[:, heaviest].clip(min=1e-19)
        ax.semilogy(shown, ".-", color=style(0)["color"], linewidth=0.7, alpha=0.7, label="a piece")
        ax.axhline(self.panels.tol, color="k", linestyle="--", label="tolerance")
        ax.set(xlabel="degree", ylabel="coefficient, as a share of the mass")
        legend(ax)
