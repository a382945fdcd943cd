"""The fan chart of a forecast, or of filled gaps."""

from typing import Any, Self

import numpy as np
import pandas as pd

from sktre._random import Seed
from sktre.data.validation import Array, check_count
from sktre.plots.base import Display, legend, style
from sktre.trawl.prediction import forecast, impute
from sktre.trawl.series import Series

_BANDS = {0.9: 0.2, 0.5: 0.4}  # each level's opacity
_HISTORY_PER_STEP = 5
_LEAST_HISTORY = 50


class ForecastDisplay(Display):
    """A series, with the median and the 50% and 90% bands of what was drawn where it has no value.

    Parameters
    ----------
    times : sequence of length n
        Numbers or dates.
    series : array of shape (n,)
        NaN where it was not seen.
    paths : array of shape (n_samples, n)
        NaN where nothing was drawn.
    """

    def __init__(self, times: Any, series: Array, paths: Array) -> None:
        self.times = pd.Index(times)
        self.series = series
        self.paths = paths

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        x_obs: Any,
        steps: int = 0,
        *,
        n_history: int | None = None,
        n_samples: int = 1000,
        ax: Any = None,
        random_state: Seed = 0,
    ) -> Self:
        """Forecast `steps` values after the last `n_history` of `x_obs`. Without `steps`, fill its gaps instead."""
        history = Series.read(x_obs)
        if check_count(steps, "steps", minimum=0):
            end = int(np.flatnonzero(~np.isnan(history.padded))[-1]) + 1
            series = np.append(history.padded[:end], np.full(steps, np.nan))
            drawn = forecast(estimator, x_obs, steps, n_samples, random_state)
            n_history = n_history or max(_HISTORY_PER_STEP * steps, _LEAST_HISTORY)
        else:
            series = history.padded
            drawn = impute(estimator, x_obs, n_samples, random_state)
        shown = np.arange(len(series))[-steps - check_count(n_history or len(series), "n_history") :]
        paths = np.full((len(drawn), len(shown)), np.nan)
        paths[:, -drawn.shape[1] :] = np.asarray(drawn)[:, -len(shown) :]
        if steps:  # the fan opens from the last value
            paths[:, -steps - 1] = series[-steps - 1]
        times = shown if history.timeline is None else history.timeline.labels(shown)
        return cls(times, series[shown], paths).plot(ax=ax)

    def plot(self, ax: Any = None) -> Self:
        ax = self._panels(ax, 1, 1, (8, 3.2))[0, 0]
        times = self.times.to_timestamp() if isinstance(self.times, pd.PeriodIndex) else self.times
        are_counts = not np.nansum(self.paths % 1)
        colour = style(0)["color"]
        line = {"drawstyle": "steps-mid" if are_counts else "default"}
        for level, opacity in _BANDS.items():
            low, high = np.quantile(self.paths, [0.5 - level / 2, 0.5 + level / 2], axis=0, method="inverted_cdf")
            band = {"color": colour, "alpha": opacity, "linewidth": 0, "step": "mid" if are_counts else None}
            ax.fill_between(times, low, high, label=f"{level:.0%} band", **band)
        ax.plot(
            times, np.quantile(self.paths, 0.5, axis=0, method="inverted_cdf"), color=colour, label="median", **line
        )
        ax.plot(times, self.series, "k", linewidth=1, label="data", **line)
        ax.set_ylabel("count" if are_counts else "value")
        if are_counts:
            ax.locator_params(axis="y", integer=True)
        legend(ax)
        return self
