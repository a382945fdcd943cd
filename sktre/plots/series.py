"""A series against the trawl process fitted to it."""

from typing import Any, Self

import numpy as np

from sktre._random import Seed
from sktre.data.validation import Array, as_numbers, check_count
from sktre.diagnostics.predictive import posterior_predictive
from sktre.plots.base import Display, legend, style

_LEVELS = [0.05, 0.5, 0.95]


class SeriesDisplay(Display):
    """A series' autocorrelation and marginal, in the 90% bands of series simulated from its posterior.

    The bands hold the noise of a sample as well as the posterior's spread, so data that the model fits stay inside.

    Parameters
    ----------
    series : array of shape (length,)
        NaN marks a gap.
    simulated : sequence of series
    """

    def __init__(self, series: Any, simulated: Any, *, max_lag: int = 35) -> None:
        self.series, self.simulated = as_numbers(series, "series").ravel(), simulated
        self.max_lag = min(check_count(max_lag, "max_lag"), len(self.series) // 2)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        x_obs: Any,
        simulator: Any = None,
        *,
        max_lag: int = 35,
        n_samples: int = 300,
        ax: Any = None,
        random_state: Seed = 0,
    ) -> Self:
        """Plot `x_obs` against its posterior predictive series. A `Pipeline` brings its own simulator."""
        simulated = posterior_predictive(estimator, x_obs, simulator, n_samples=n_samples, random_state=random_state)
        return cls(x_obs, simulated, max_lag=max_lag).plot(ax=ax)

    def plot(self, ax: Any = None) -> Self:
        left, right = self._panels(ax, 1, 2, (4.6, 3.2))[0]
        lags, values = np.arange(self.max_lag + 1), self.series[np.isfinite(self.series)]
        if (values == values.round()).all() and np.ptp(values) < 40:
            edges = np.arange(values.min() - 1.5, values.max() + 2)
        else:
            edges = np.linspace(values.min() - 0.05 * np.ptp(values), values.max() + 0.05 * np.ptp(values), 31)

        def histogram(series: Array) -> Array:
            return np.histogram(series, edges)[0] / np.isfinite(series).sum() / np.diff(edges)

        for panel, at, measure in (left, lags, self._autocorrelation), (right, (edges[1:] + edges[:-1]) / 2, histogram):
            low, middle, high = np.quantile([measure(np.asarray(series)) for series in self.simulated], _LEVELS, axis=0)
            panel.fill_between(
                at, low, high, color=style(0)["color"], alpha=0.25, linewidth=0, label="fitted, 90% band"
            )
            panel.plot(at, middle, **style(0), label="fitted, median")
            panel.plot(at, measure(self.series), "ko", markersize=3.5, label="data")
        left.set(xlabel="lag", ylabel="autocorrelation")
        right.set(xlabel="value", ylabel="density")
        legend(left)
        return self

    def _autocorrelation(self, series: Array) -> Array:
        centred = series - np.nanmean(series)
        products = np.array(
            [np.nanmean(centred[lag:] * centred[: len(centred) - lag]) for lag in range(self.max_lag + 1)]
        )
        return products / (products[0] or 1)
