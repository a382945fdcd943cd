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
        self.chains, self.marginals, self.burn_in = chains, marginals, burn_in

    @classmethod
    def from_estimator(
        cls, estimator: Any, x_obs: Any, *, n_steps: int = 2000, ax: Any = None, random_state: Seed = 0
    ) -> Self:
        """Run a `GibbsNormalSampler` on `x_obs` and plot it."""
        chains = estimator.sample_chains(x_obs, n_steps, random_state, keep_burn_in=True)
        marginals = {name: estimator.marginal(x_obs, name) for name in _NAMES if getattr(estimator, name) is None}
        return cls(chains, marginals, burn_in=estimator.burn_in).plot(ax=ax)

    def plot(self, ax: Any = None) -> Self:
        axes, kept = self._panels(ax, 2, 3, (3.6, 2.7)), self.chains[:, self.burn_in :].reshape(-1, 2)
        for j, (name, label) in enumerate(_NAMES.items()):
            trace, histogram = axes[j, :2]
            for number, chain in enumerate(self.chains[:, : self.burn_in + _TRACE_STEPS, j]):
                trace.plot(chain, **style(number), linewidth=0.7, label=f"chain {number + 1}" if number < 6 else None)
            trace.axvspan(0, self.burn_in, color="0.9", zorder=0, label="burn-in")
            trace.set(xlabel="step", ylabel=label)
            histogram.set(xlabel=label, ylabel="density")
            if name in self.marginals:
                low, high = self.marginals[name].ppf([0.001, 0.999])
                grid = np.linspace(low, high, 241)
                histogram.stairs(
                    np.histogram(kept[:, j], grid[::6])[0] / len(kept) / (grid[6] - grid[0]),
                    grid[::6],
                    fill=True,
                    color="0.75",
                    label="draws",
                )
                histogram.plot(grid, self.marginals[name].pdf(grid), "k", label="exact")
                legend(histogram)
            else:
                histogram.axvline(kept[0, j], color="k")
        joint = axes[0, 2]
        joint.plot(*kept[:4000].T, ".", color="0.6", markersize=1.5, label="draws")
        joint.plot(
            *self.chains[0, :_PATH_STEPS].T,
            "o-",
            drawstyle="steps-pre",
            color="k",
            markersize=3,
            linewidth=0.8,
            label="first steps",
        )
        joint.set(xlabel=_NAMES["mu"], ylabel=_NAMES["tau"])
        legend(joint)
        axes[1, 2].set_axis_off()
        legend(axes[1, 2], axes[0, 0], loc="center", frameon=False, fontsize="medium")
        return self
