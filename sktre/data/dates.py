"""Whether an index holds times, in any of the ways that people spell them."""

import re
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from sktre.data.messages import warn

_YEARS = (1000, 2500)
_OFFSET = r"(?<=:\d\d)(Z|[+-]\d\d:?\d\d)$"
_ORDERS = (("%m", "%d", "%y"), ("%d", "%m", "%y"), ("%d", "%b", "%y"), ("%b", "%y"), ("%b", "%Y"), ("%m", "%Y"))
_SPELLINGS = [
    "ISO8601",
    "%B %Y",
    *(mark.join(order) for mark in "/.- " for order in _ORDERS),
]  # that pandas cannot guess


def as_times(index: pd.Index) -> pd.Index | None:
    """Dates, periods or ordered numbers. None for labels and shuffled row numbers."""
    if isinstance(index, pd.MultiIndex):
        varying = [level for level in map(index.get_level_values, range(index.nlevels)) if level.nunique() > 1]
        return as_times(varying[0]) if len(varying) == 1 else None
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex):
        return index
    if index.inferred_type in ("date", "datetime"):
        return pd.DatetimeIndex(index)
    if index.inferred_type == "string":
        return _from_text(index.str.strip())
    if index.dtype.kind not in "iuf" or not index.is_unique:
        return None
    if (dates := _from_digits(index)) is not None:
        return dates
    return index if index.is_monotonic_increasing or (index.is_monotonic_decreasing and are_years(index)) else None


def are_years(index: pd.Index) -> bool:
    if index.dtype.kind not in "iuf" or not len(index):
        return False
    return bool(_YEARS[0] <= index.min() and index.max() <= _YEARS[1])


def _from_digits(numbers: pd.Index) -> pd.Index | None:
    """Such as 202401 and 20240131."""
    for spelling, unit in ("%Y%m", 100), ("%Y%m%d", 10_000):
        if len(numbers) > 12 and are_years(numbers // unit) and not (numbers % 1).any():
            with suppress(ValueError):
                return pd.to_datetime(numbers.astype(int).astype(str), format=spelling)
    return None


def _from_text(text: pd.Index) -> pd.Index | None:
    """Of the readings that take every date, the one that leaves the fewest holes."""
    first = text.dropna()[0]
    if re.fullmatch(r"\d{4}[- ]?Q[1-4]", first):
        return pd.PeriodIndex(text.str.replace(" ", ""), freq="Q")
    with warnings.catch_warnings(action="ignore"):  # that the order asked for does not suit
        guesses = [guess_datetime_format(re.sub(_OFFSET, "", first), dayfirst=order) for order in (False, True)]
    local = text.str.replace(_OFFSET, "", regex=True)
    spellings = [each for each in (*_SPELLINGS, *guesses) if each and _read(local.dropna()[:1], each)]
    readings = [dates for spelling in spellings for dates in _read(local, spelling)]
    if not readings and spellings:
        raise ValueError(f"The dates begin with {first!r}, but not all are spelled so. Read them with pd.to_datetime.")
    if not readings and re.search(r"(?<!\d)(19|20)\d\d(?!\d)", first):
        warn(f"Labels such as {first!r} are not read as dates, so the values are taken as evenly spaced.")
    if re.search(_OFFSET, first):  # hours are even in UTC, and days on the wall clock
        readings += [pd.to_datetime(text, format="ISO8601", utc=True)]
    return min(readings, key=_unevenness, default=None)


def _read(text: pd.Index, spelling: str) -> list[pd.Index]:
    """No reading, or one. Years of two digits have a second, with those yet to come put a century back."""
    try:
        dates = pd.to_datetime(text, format=spelling)
    except ValueError:
        return []
    if "%y" not in spelling:
        return [dates]
    return [dates.where(dates < pd.Timestamp.now(), dates - pd.DateOffset(years=100)), dates]


def _unevenness(dates: pd.Index) -> float:
    distances = np.diff(np.sort(dates.dropna().asi8)).astype(float)
    return float(distances.mean() / distances.min()) if len(distances) and distances.min() else np.inf
