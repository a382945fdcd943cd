"""A series against the trawl process fitted to it."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np

from sktre._random import Seed
from sktre.data.validation import Array, as_numbers, check_count
from sktre.diagnostics.predictive import data_and_simulator, posterior_predictive
from sktre.plots.base import Display, legend, style
from sktre.posterior.given import Posterior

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
        self.series = as_numbers(series, "series").ravel()
        self.simulated = simulated
        self.max_lag = min(check_count(max_lag, "max_lag"), len(self.series) // 2)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        x_obs: Any = None,
        simulator: Any = None,
        *,
        max_lag: int = 35,
        n_samples: int = 300,
        ax: Any = None,
        random_state: Seed = 0,
    ) -> Self:
        """Plot `x_obs` against its predictive series. A `Pipeline` brings a simulator, and a `Posterior` its data."""
        x_obs, simulator = data_and_simulator(estimator, x_obs, simulator)
        simulated = posterior_predictive(estimator, x_obs, simulator, n_samples=n_samples, random_state=random_state)
        series = estimator.x_obs if x_obs is None else x_obs
        return cls(series, simulated, max_lag=max_lag).plot(ax=ax)

    @classmethod
    def from_posterior(
        cls,
        posterior: Posterior,
        simulator: Any = None,
        *,
        max_lag: int = 35,
        n_samples: int = 300,
        ax: Any = None,
        random_state: Seed = 0,
    ) -> Self:
        """Plot the series behind `posterior` against its predictive series."""
        return cls.from_estimator(
            posterior, None, simulator, max_lag=max_lag, n_samples=n_samples, ax=ax, random_state=random_state
        )

    def plot(self, ax: Any = None) -> Self:
        left, right = self._panels(ax, 1, 2, (4.6, 3.2))[0]
        self._band(left, np.arange(self.max_lag + 1), partial(_autocorrelation, max_lag=self.max_lag))
        left.set(xlabel="lag", ylabel="autocorrelation")
        legend(left)

        edges = _bin_edges(self.series[np.isfinite(self.series)])
        self._band(right, (edges[1:] + edges[:-1]) / 2, partial(_histogram, edges=edges))
        right.set(xlabel="value", ylabel="density")
        return self

    def _band(self, ax: Any, at: Array, measure: Callable[[Array], Array]) -> None:
        """`measure` of the data, over its median and band among the simulated series."""
        simulated = [measure(np.asarray(series)) for series in self.simulated]
        low, median, high = np.quantile(simulated, _LEVELS, axis=0)
        ax.fill_between(at, low, high, color=style(0)["color"], alpha=0.25, linewidth=0, label="fitted, 90% band")
        ax.plot(at, median, **style(0), label="fitted, median")
        ax.plot(at, measure(self.series), "ko", markersize=3.5, label="data")


def _autocorrelation(series: Array, max_lag: int) -> Array:
    centred = series - np.nanmean(series)
    n = len(centred)
    covariance = np.array([np.nanmean(centred[lag:] * centred[: n - lag]) for lag in range(max_lag + 1)])
    return covariance / (covariance[0] or 1)


def _bin_edges(values: Array) -> Array:
    are_small_counts = (values == values.round()).all() and np.ptp(values) < 40
    if are_small_counts:
        return np.arange(values.min() - 1.5, values.max() + 2)
    margin = 0.05 * np.ptp(values)
    return np.linspace(values.min() - margin, values.max() + margin, 31)


def _histogram(series: Array, edges: Array) -> Array:
    counts, _ = np.histogram(series, edges)
    return counts / np.isfinite(series).sum() / np.diff(edges)
