"""Series as users hold them, read onto an even grid with NaN for the gaps."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import fft, ndimage

from sktre.data.messages import brief
from sktre.data.series import unpadded
from sktre.data.tables import as_table
from sktre.data.times import Timeline, read_on_grid, with_time_index
from sktre.data.validation import Array, as_numbers
from sktre.diagnostics.series import sample_autocorrelation
from sktre.trawl.family import RoughEstimates

_MIN_VALUES = 30
_MEAN_RANGE = 1.5  # sds. Under long memory a sample's mean is off by about half of one


@dataclass(frozen=True)
class Series:
    """`padded` keeps any NaN at the ends. `name` is the column's, where there are several."""

    padded: Array
    timeline: Timeline | None = None
    name: Any = None

    @classmethod
    def read(cls, series: Any) -> Self:
        columns = cls.read_all(series)
        if len(columns) > 1:
            names = [column.name for column in columns]
            raise ValueError(f"This takes one series, but the table has {brief(names)}. Pass one of its columns.")
        return columns[0]

    @classmethod
    def read_all(cls, data: Any) -> list[Self]:
        """One series, or the columns of a table."""
        table = as_table(data)
        if isinstance(table, pd.DataFrame) and len(table) > 1:
            table = with_time_index(table)
            if table.columns.has_duplicates:
                raise ValueError(f"The table's columns need distinct names; got {brief(list(table.columns))}.")
            if table.shape[1] > 1:
                return [cls._checked(column, name) for name, column in table.items()]
            table = table.iloc[:, 0]
        return [cls._checked(table, None)]

    @classmethod
    def _checked(cls, series: Any, name: Any) -> Self:
        label = "series" if name is None else f"The column {name!r}"
        timeline = None
        if isinstance(series, pd.Series):
            series, timeline = read_on_grid(series, label)
        values = np.squeeze(as_numbers(series, label)).astype(float)
        if values.ndim != 1 or np.isinf(values).any():
            raise ValueError(
                f"{label} must be one series of finite numbers, with NaN for gaps; got shape {values.shape}. "
                "Pass several series as the columns of a DataFrame."
            )
        if (~np.isnan(values)).sum() < _MIN_VALUES or np.nanmin(values) == np.nanmax(values):
            raise ValueError(f"{label} needs at least {_MIN_VALUES} values, and they must not all be equal.")
        return cls(values, timeline, name)

    @property
    def values(self) -> Array:
        return unpadded(self.padded)

    @property
    def seen(self) -> Array:
        return self.padded[~np.isnan(self.padded)]

    @property
    def gaps(self) -> list[int] | None:
        return np.flatnonzero(np.isnan(self.values)).tolist() or None

    @property
    def are_counts(self) -> bool:
        """Whether the values could be."""
        return bool((self.seen == np.round(self.seen)).all() and self.seen.min() >= 0)

    def labelled(self, paths: Array, first: int) -> Any:
        """`paths`, whose columns start at position `first` of `padded`, with dates if the series has any."""
        if self.timeline is None or not self.timeline.has_dates:
            return paths
        return pd.DataFrame(paths, columns=self.timeline.labels(first + np.arange(paths.shape[1])))

    def rough_estimates(self, time_step: float) -> RoughEstimates:
        seen = self.seen
        spacing = np.diff(np.flatnonzero(~np.isnan(self.padded)))
        z = (seen - seen.mean()) / seen.std()
        lag = int(np.bincount(spacing).argmax())  # 1, unless the gaps are regular
        correlation = 1 - np.mean(np.diff(z)[spacing == lag] ** 2) / 2
        steps = -lag / np.log(np.clip(correlation, 0.05, 1 - 1e-6))
        # Noise lowers every correlation alike, so it hides a memory from the first, and not from their decay.
        steps = np.sqrt(steps * max(steps, _decay_time(self.values, lag)))
        period = _strongest_period(np.nan_to_num((self.values - seen.mean()) / seen.std()))
        sd = float(seen.std())
        return RoughEstimates(float(seen.mean()), sd, float(steps * time_step), _MEAN_RANGE * sd, period * time_step)


def _decay_time(values: Array, lag: int) -> float:
    """In steps, of an exponential decay that halves when the autocorrelation from `lag` on has nearly done so."""
    rho = sample_autocorrelation(values[None], max(len(values) // 4, lag))[0, lag::lag]
    n_above = np.append(rho > rho[0] / 2, False).argmin()
    return float(lag * (n_above - 1) / np.log(2))


def _strongest_period(z: Array) -> float:
    """In steps: the middle of the band, a fifth as wide as its frequency, that holds the most variance."""
    cumulative = np.cumsum(np.abs(fft.rfft(z, 4 * len(z))) ** 2)
    periods = np.geomspace(len(z) / 2, 2, 200)
    by_band = np.gradient(np.interp(4 * len(z) / periods, np.arange(len(cumulative)), cumulative))
    width = 0.2 / np.log(periods[0] / periods[1])
    return float(periods[ndimage.gaussian_filter1d(by_band, width, mode="constant").argmax()])
