"""Gibbs chains against the exact posterior."""

from typing import Any, Self

import numpy as np

from sktre._random import Seed
from sktre.data.validation import Array
from sktre.plots.base import Display, legend, style

_NAMES = {"mu": "mean μ", "tau": "precision τ"}
_TRACE_STEPS = 150
_PATH_STEPS = 10


class GibbsDisplay(Display):
    """The chains' traces, the histograms under the exact densities, and the joint draws with the first steps.

    Parameters
    ----------
    chains : array of shape (n_chains, n_steps, 2)
        With the burn-in.
    marginals : dict
        The exact distribution of "mu" and of "tau", where that is not fixed.
    burn_in : int
    """

    def __init__(self, chains: Array, marginals: dict[str, Any], *, burn_in: int = 0) -> None:
        self.chains = chains
        self.marginals = marginals
        self.burn_in = burn_in

    @classmethod
    def from_estimator(
        cls, estimator: Any, x_obs: Any, *, n_steps: int = 2000, ax: Any = None, random_state: Seed = 0
    ) -> Self:
        """Run a `GibbsNormalSampler` on `x_obs` and plot it."""
        chains = estimator.sample_chains(x_obs, n_steps, random_state, keep_burn_in=True)
        marginals = {name: estimator.marginal(x_obs, name) for name in _NAMES if getattr(estimator, name) is None}
        return cls(chains, marginals, burn_in=estimator.burn_in).plot(ax=ax)

    def plot(self, ax: Any = None) -> Self:
        axes = self._panels(ax, 2, 3, (3.6, 2.7))
        kept = self.chains[:, self.burn_in :].reshape(-1, 2)
        for j, name in enumerate(_NAMES):
            self._trace(axes[j, 0], name, self.chains[..., j])
            self._histogram(axes[j, 1], name, kept[:, j])
        self._joint(axes[0, 2], kept)
        axes[1, 2].set_axis_off()
        legend(axes[1, 2], axes[0, 0], loc="center", frameon=False, fontsize="medium")
        return self

    def _trace(self, ax: Any, name: str, chains: Array) -> None:
        for number, chain in enumerate(chains[:, : self.burn_in + _TRACE_STEPS]):
            label = f"chain {number + 1}" if number < 6 else None
            ax.plot(chain, **style(number), linewidth=0.7, label=label)
        ax.axvspan(0, self.burn_in, color="0.9", zorder=0, label="burn-in")
        ax.set(xlabel="step", ylabel=_NAMES[name])

    def _histogram(self, ax: Any, name: str, draws: Array) -> None:
        ax.set(xlabel=_NAMES[name], ylabel="density")
        if name not in self.marginals:  # it is fixed
            ax.axvline(draws[0], color="k")
            return
        exact = self.marginals[name]
        low, high = exact.ppf([0.001, 0.999])
        grid = np.linspace(low, high, 241)
        edges = grid[::6]
        density = np.histogram(draws, edges)[0] / len(draws) / np.diff(edges)
        ax.stairs(density, edges, fill=True, color="0.75", label="draws")
        ax.plot(grid, exact.pdf(grid), "k", label="exact")
        legend(ax)

    def _joint(self, ax: Any, draws: Array) -> None:
        path = self.chains[0, :_PATH_STEPS]
        ax.plot(*draws[:4000].T, ".", color="0.6", markersize=1.5, label="draws")
        ax.plot(*path.T, "o-", drawstyle="steps-pre", color="k", markersize=3, linewidth=0.8, label="first steps")
        ax.set(xlabel=_NAMES["mu"], ylabel=_NAMES["tau"])
        legend(ax)
