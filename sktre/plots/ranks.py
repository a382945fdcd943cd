"""The ranks' distribution against the uniform: P(rank < u) − u."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from sktre._random import Seed
from sktre.data.validation import as_theta
from sktre.diagnostics.calibration import rank_test, ranks
from sktre.diagnostics.models import default_names, model_of
from sktre.plots.base import BAND, GUIDE, Display, as_label, curves_on, legend, style


class RankDisplay(Display):
    """Each parameter's rank ECDF less the uniform one, in a band that holds for all of them at once.

    A hump means estimates that are too high, a dip too low, and a hump before a dip too narrow a posterior.

    Parameters
    ----------
    ranks : array of shape (n, d)
    names : list of str, optional
    """

    def __init__(self, ranks: Any, *, names: Sequence[str] | None = None) -> None:
        self.ranks = as_theta(ranks, names)
        self.names = list(names or default_names(self.ranks.shape[1]))

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        theta: Any,
        x: Any = None,
        *,
        n_samples: int = 500,
        name: str | None = None,
        ax: Any = None,
        random_state: Seed = 0,
    ) -> Self:
        """Plot the ranks on fresh simulations."""
        found = ranks(estimator, theta, x, n_samples=n_samples, random_state=random_state)
        names = model_of(estimator, theta).parameter_names
        return cls(found, names=names).plot(ax=ax, name=name)

    def plot(self, ax: Any = None, *, name: str | None = None) -> Self:
        axes = self._wrapped_panels(ax, self.names, "rank", "ECDF − uniform")
        band = rank_test(self.ranks, 0.05).band
        levels = np.linspace(0, 1, 201)
        for panel, column in zip(axes, np.sort(self.ranks.T), strict=True):
            if not curves_on(panel):
                panel.axhspan(-band, band, **BAND, label="95% band")
                panel.axhline(0, **GUIDE)
            gap = np.searchsorted(column, levels) / len(column) - levels
            panel.plot(levels, gap, **style(len(curves_on(panel))), label=as_label(name), gid="curve")
            panel.margins(x=0, y=0.2)
        legend(axes[0])
        return self
