"""A series against the trawl process fitted to it."""

from typing import Any, Self

import numpy as np

from sktre._random import Seed
from sktre.data.validation import Array, as_numbers, check_count
from sktre.diagnostics.models import as_simulated, for_data, model_of
from sktre.diagnostics.predictive import data_and_simulator, posterior_predictive
from sktre.diagnostics.series import sample_autocorrelation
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
        series = as_simulated(model_of(for_data(estimator, x_obs)), estimator.x_obs if x_obs is None else x_obs)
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
        lags = np.arange(self.max_lag + 1)
        rows = [np.asarray(series, float) for series in (self.series, *self.simulated)]
        _plot_in_band(left, lags, sample_autocorrelation(rows, self.max_lag))
        left.set(xlabel="lag", ylabel="autocorrelation")
        left.locator_params(axis="x", integer=True)
        legend(left)

        are_counts = all(np.nansum(series % 1) == 0 for series in rows)
        edges = _bin_edges(self.series[np.isfinite(self.series)], are_counts)
        densities = np.array([_histogram(series, edges) for series in rows])
        _plot_in_band(right, (edges[1:] + edges[:-1]) / 2, densities, as_bars=are_counts)
        right.set(xlabel="count" if are_counts else "value", ylabel="probability" if are_counts else "density")
        right.locator_params(axis="x", integer=are_counts)
        return self


def _plot_in_band(ax: Any, at: Array, measures: Array, as_bars: bool = False) -> None:
    """The first row of `measures`, which is the data's, over the median and the band of the others."""
    low, median, high = np.quantile(measures[1:], _LEVELS, axis=0)
    band = {"color": style(0)["color"], "alpha": 0.25, "linewidth": 0, "label": "fitted, 90% band"}
    line = style(0)
    if as_bars:
        ax.bar(at, high - low, 0.8 * (at[1] - at[0]), low, **band)
        line |= {"linestyle": "none", "marker": "_"}
    else:
        ax.fill_between(at, low, high, **band)
    ax.plot(at, median, **line, label="fitted, median")
    ax.plot(at, measures[0], "ko", markersize=3.5, label="data")


def _bin_edges(values: Array, are_counts: bool) -> Array:
    """Every bin holds equally many of the whole numbers, where the values are those."""
    if (values % 1).any():
        margin = 0.05 * np.ptp(values)
        return np.linspace(values.min() - margin, values.max() + margin, 31)
    width = np.ptp(values) // 40 + 1
    lowest = max(values.min() - width, 0) if are_counts and values.min() >= 0 else values.min() - width
    return np.arange(lowest - 0.5, values.max() + 2 * width, width)


def _histogram(series: Array, edges: Array) -> Array:
    counts, _ = np.histogram(series, edges)
    return counts / np.isfinite(series).sum() / np.diff(edges)
