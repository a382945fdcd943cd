"""The classifiers' predicted probabilities against what happened."""

from typing import Any, Self

import pandas as pd

from sktre._random import Seed
from sktre.diagnostics.metrics import reliability
from sktre.plots.base import GUIDE, Display, as_label, curves_on, legend, style


class ReliabilityDisplay(Display):
    """Reliability curves by factor and in total. A marker's area shows its bin's share of the pairs.

    Parameters
    ----------
    curves : dict of DataFrames
        As `sktre.diagnostics.reliability` returns them.
    """

    def __init__(self, curves: dict[str, pd.DataFrame]) -> None:
        self.curves = curves

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        theta: Any,
        x: Any = None,
        *,
        n_bins: int = 10,
        name: str | None = None,
        ax: Any = None,
        random_state: Seed = 0,
    ) -> Self:
        """Plot the curves on fresh simulations."""
        curves = reliability(estimator, theta, x, n_bins=n_bins, random_state=random_state)
        return cls(curves).plot(ax=ax, name=name)

    def plot(self, ax: Any = None, *, name: str | None = None) -> Self:
        axes = self._wrapped_panels(ax, list(self.curves), "predicted probability", "share of true pairs")
        for panel, curve in zip(axes, self.curves.values(), strict=True):
            look = style(len(curves_on(panel)))
            panel.plot([0, 1], [0, 1], **GUIDE, label="calibrated")
            panel.plot(curve["predicted"], curve["observed"], **look, label=as_label(name), gid="curve")
            panel.scatter(curve["predicted"], curve["observed"], s=5 + 200 * curve["share"], color=look["color"])
        legend(axes[0])
        return self
