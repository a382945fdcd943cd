"""The times of a series, from its index: an even grid, on which what is missing is a gap."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from sktre.data.dates import are_years, as_times
from sktre.data.messages import warn
from sktre.data.tables import as_table
from sktre.data.validation import Array, as_numbers

_JITTER = 0.25  # of a step: a clock's drift, or a weekly figure moved by a holiday
_LEAST_SEEN = 0.1  # of the grid. Market hours, at a fifth, are well above it
_LEAST_SHARE = 0.2  # of the commonest distance's count. A shorter one that is rarer is a stray, and not the step
_UNEVEN = "Average the values over even steps, as series.resample('D').mean() does."
_NOT_TIMES = "If the index is not the time, pass series.to_numpy()."


@dataclass(frozen=True)
class Timeline:
    """The value at `index[i]` belongs at `positions[i]` of a grid, whose `step` is in the `unit` of the ticks."""

    index: pd.Index
    positions: Array
    step: float
    unit: str

    @classmethod
    def of(cls, index: pd.Index) -> Self | None:
        """None where the index holds labels or shuffled row numbers, and so says nothing about time."""
        times = as_times(index)
        if times is None or len(times) < 2:
            return None
        if times.hasnans:
            raise ValueError(f"Row {times.isna().argmax()} of the series has no date. Give it one, or drop it.")
        if times.has_duplicates:
            raise ValueError(f"The series has several values for {times[times.duplicated()][0]}. {_UNEVEN}")
        ticks, unit = _ticks(times)
        order = np.argsort(ticks)
        distances = np.diff(ticks[order]).astype(float)
        step = float(np.median(distances[distances < 1.5 * distances.min()]))
        n_steps = np.round(distances / step)
        by_length = np.unique(n_steps, return_counts=True)[1]
        is_stray = (n_steps == 1) & (by_length[0] < _LEAST_SHARE * by_length.max())
        is_off = is_stray | (np.abs(distances / step - n_steps) > _JITTER)
        if is_off.any() or len(times) < _LEAST_SEEN * n_steps.sum():
            place = times[order[is_off.argmax() + 1]]
            raise ValueError(f"The series' times do not lie on an even grid, as at {place}. {_UNEVEN} {_NOT_TIMES}")
        if unit == "number" and times.name is None and not are_years(times) and n_steps.max() > 1:
            warn(f"The {int((n_steps - 1).sum()):,} steps that the series' index skips are taken as gaps. {_NOT_TIMES}")
        positions = np.empty(len(times), int)
        positions[order] = np.append(0, np.cumsum(n_steps))
        return cls(times, positions, distances.sum() / n_steps.sum() if unit == "number" else step, unit)

    @property
    def has_dates(self) -> bool:
        are_row_numbers = isinstance(self.index, pd.RangeIndex) and self.index.name is None
        return self.unit != "number" or (are_years(self.index) and not are_row_numbers)

    def spread(self, values: Array) -> Array:
        """`values` on the grid."""
        series = np.full(self.positions.max() + 1, np.nan)
        series[self.positions] = values
        return series

    def labels(self, positions: Array) -> pd.Index:
        """The times of those `positions`, which may lie past the end. Each is counted from the last one seen."""
        order = np.argsort(self.positions)
        seen = order[np.searchsorted(self.positions[order], positions, side="right") - 1]
        start = self.index[seen]
        later = (positions - self.positions[seen]) * self.step
        if self.unit == "number":
            return start + (np.round(later).astype(int) if start.dtype.kind in "iu" else later)
        if self.unit == "period":
            return pd.PeriodIndex.from_ordinals(start.asi8 + later.astype(int), freq=start.freq).rename(start.name)
        if self.unit == "month":
            month = pd.offsets.MonthEnd() if self.index.is_month_end.all() else pd.DateOffset(months=1)
            return pd.DatetimeIndex(
                [date + month * int(n) for date, n in zip(start, later, strict=True)], name=start.name
            )
        elapsed = pd.to_timedelta(later, unit="us").as_unit(start.unit)
        if self.unit == "wall clock":
            local = start.tz_localize(None) + elapsed
            return local.tz_localize(start.tz, np.ones(len(local), bool), "shift_forward").rename(start.name)
        return (start + elapsed).rename(start.name)


def on_grid(series: Any) -> Any:
    """A series, or a list of them, with NaN at the times that its index skips. Anything else passes as is."""
    if isinstance(series, list | tuple) and any(isinstance(each, pd.Series) for each in series):
        return [on_grid(each) for each in series]
    series = as_table(series)
    if isinstance(series, pd.DataFrame) and (indexed := with_time_index(series)).shape[1] == 1:
        series = indexed.iloc[:, 0]
    if not isinstance(series, pd.Series):
        return series
    return read_on_grid(series, "series")[0]


def read_on_grid(series: pd.Series, name: str) -> tuple[Array, Timeline | None]:
    series = series[series.index.to_flat_index().notna() | series.notna().to_numpy()]  # without a file's empty rows
    values = as_numbers(series.to_frame(), name)[:, 0].astype(float)
    timeline = Timeline.of(series.index)
    return values if timeline is None else timeline.spread(values), timeline


def with_time_index(table: pd.DataFrame) -> pd.DataFrame:
    """The table, indexed by its column of dates, or else of rising numbers. No stationary series only rises."""
    clocks = {}
    for position, (label, column) in enumerate(table.items() if len(table) > max(table.shape[1], 20) else ()):
        values = pd.Index(column.dropna())
        if values.is_unique and len(values) and (times := as_times(values)) is not None:
            clocks[position] = times.dtype.kind in "iuf", not are_years(values)
        elif are_years(values) and values.is_monotonic_increasing and values[0] < values[-1]:
            raise ValueError(f"The column {label!r} holds years, but some twice. Index the table by whole dates.")
    others = table.iloc[:, [position not in clocks for position in range(table.shape[1])]]
    if not clocks or not others.shape[1]:
        return table
    clock = table.iloc[:, min(clocks, key=clocks.__getitem__)]
    return others.set_axis(pd.Index(clock)).dropna(how="all")


def _ticks(times: pd.Index) -> tuple[Array, str]:
    """Numbers that are even where the times are, and their unit. Months differ in length, and so do some days."""
    if isinstance(times, pd.PeriodIndex):
        return times.asi8, "period"
    if times.dtype.kind in "iuf":
        return times.to_numpy(float), "number"
    elapsed = times.as_unit("us").asi8
    distances = pd.to_timedelta(np.diff(np.sort(elapsed)), unit="us")
    if isinstance(times, pd.TimedeltaIndex) or distances.min() < pd.Timedelta(hours=22):
        return elapsed, "microsecond"
    months = (12 * times.year + times.month).to_numpy()
    is_by_week = (np.round(distances / pd.Timedelta(days=1)) % 7 == 0).all()
    if distances.min() >= pd.Timedelta(days=25) and len(set(months)) == len(months) and not is_by_week:
        return months, "month"
    return times.tz_localize(None).as_unit("us").asi8, "wall clock"
