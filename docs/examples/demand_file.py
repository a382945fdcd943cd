"""Read daily demand as the US Energy Information Administration publishes it, or as a spreadsheet saves that."""

import io
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

COLUMNS = ["period", "respondent", "value"]
SHORT_YEARS = [mark.join(order) for mark in "/.-" for order in (("%m", "%d", "%y"), ("%d", "%m", "%y"))]


def read_demand(path: str) -> pd.DataFrame:
    """One row per day and one column per region, with NaN where a day is missing."""
    table, separator = read_rows(path)
    if (unclear := table[COLUMNS[:2]].isna().any(axis=1)).any():
        raise ValueError(f"line {unclear.idxmax()} lacks its day or region")
    table = table.assign(
        period=read_days(table["period"]),
        respondent=table["respondent"].str.upper(),
        value=read_values(table["value"], separator),
    ).drop_duplicates()
    if (unclear := table.duplicated(COLUMNS[:2])).any():
        raise ValueError(f"line {unclear.idxmax()} gives its day and region a second value")
    return table.pivot(index="period", columns="respondent", values="value").asfreq("D")


def read_rows(path: str) -> tuple[pd.DataFrame, str]:
    """The text of the three columns, indexed by line, and the separator."""
    text = Path(path).read_text(encoding="utf-8-sig")
    for number, line in enumerate(text.split("\n")):
        if set(COLUMNS) <= {name.strip(' "') for name in re.split("[,;\t|]", line.lower())}:
            separator = max(",;\t|", key=line.count)
            options = {"sep": separator, "skiprows": number, "skip_blank_lines": False, "skipinitialspace": True}
            table = pd.read_csv(io.StringIO(text), dtype=str, index_col=False, **options)
            table = table.rename(columns=lambda name: name.strip().lower())[COLUMNS].set_axis(table.index + number + 2)
            table = table.apply(lambda column: column.str.strip()).replace("", np.nan).dropna(how="all")
            if table.empty:
                raise ValueError(f"nothing follows the header on line {number + 1}")
            return table, separator
    raise ValueError(f"no line names the columns {COLUMNS}")


def read_values(text: pd.Series, separator: str) -> pd.Series:
    """A comma is the decimal mark if the file is separated by semicolons, or if it cannot be marking thousands."""
    has_comma = text.str.contains(",", na=False)
    may_be_thousands = text[has_comma].str.fullmatch(r"-?\d{1,3}(,\d{3})+(\.\d*)?").all()
    has_point = text.str.contains(".", regex=False, na=False)
    is_decimal = has_comma.any() and not has_point.any() and (separator == ";" or not may_be_thousands)
    values = pd.to_numeric(text.str.replace(",", ".") if is_decimal else text, errors="coerce")
    if (unread := ~np.isfinite(values) & text.notna()).any():
        raise ValueError(f"line {unread.idxmax()} has the value {text[unread].iloc[0]!r}. Write it as 1234.5")
    return values


def read_days(text: pd.Series) -> pd.Series:
    """Years of daily dates can be read in only one order of day and month."""
    first = text.iloc[0]
    with warnings.catch_warnings(action="ignore"):  # that the order asked for does not suit
        guesses = {pd.tseries.api.guess_datetime_format(first, dayfirst=order) for order in (False, True)} - {None}
    readings = [pd.to_datetime(text, format=spelling, errors="coerce") for spelling in {*guesses, *SHORT_YEARS}]
    days, runner_up = sorted(readings, key=pd.Series.count, reverse=True)[:2]
    if (unread := days.isna()).any():
        raise ValueError(f"line {unread.idxmax()} has the day {text[unread].iloc[0]!r}. Write it as 2019-01-31")
    if runner_up.notna().all() and not runner_up.equals(days):
        raise ValueError(f"the days, which begin with {first!r}, are ambiguous. Write them as 2019-01-31")
    return days.dt.tz_localize(None).dt.normalize()
