"""Fit trawl processes to daily electricity demand, with one model for all regions.

    python energy_demand.py demand.csv [n_series]

The file has the columns `period` (the day), `respondent` (the region) and `value`, as the US Energy
Information Administration publishes them. The analysis follows Leonte, Huser and Veraart (arXiv 2510.04042).
"""

import csv
import sys

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.tsa.seasonal import MSTL

from sktre import CalibratedRatio, ChebyshevPosteriorSampler, Pipeline, Prior, TelescopingRatioEstimator
from sktre.summaries import SeriesSummary
from sktre.trawl import TrawlSimulator

PUBLISHED_PRIOR = Prior(
    {
        "gamma": stats.uniform(10, 10),
        "eta": stats.uniform(10, 10),
        "mu": stats.uniform(-1, 2),
        "sigma": stats.uniform(0.5, 1),
        "beta": stats.uniform(-5, 10),
    }
)
COLUMNS = ["period", "respondent", "value"]


def read_demand(path: str) -> pd.DataFrame:
    """One row per day and one column per region, with NaN where a day is missing."""
    table = pd.read_csv(path, sep=None, engine="python", encoding="utf-8-sig", dtype=str).rename(
        columns=lambda name: name.strip().lower()
    )
    if missing := [name for name in COLUMNS if name not in table]:
        raise ValueError(f"the first line must name the columns {COLUMNS}, but lacks {missing}")
    table = table[COLUMNS].apply(lambda column: column.str.strip()).replace("", np.nan).dropna(how="all")
    values = pd.to_numeric(table["value"], errors="coerce")
    if (unread := values.isna() & table["value"].notna()).any():
        raise ValueError(
            f"line {unread.idxmax() + 2} has the value {table['value'][unread].iloc[0]!r}. Write it as 1234.5"
        )
    if (unclear := table[COLUMNS[:2]].isna().any(axis=1)).any() or table.empty:
        raise ValueError(f"line {unclear.idxmax() + 2 if len(table) else 2} lacks its day or region")
    table = table.assign(period=read_days(table["period"]), value=values).drop_duplicates()
    if (unclear := table.duplicated(COLUMNS[:2])).any():
        raise ValueError(f"line {unclear.idxmax() + 2} gives its day and region a second value")
    return table.pivot(index="period", columns="respondent", values="value").asfreq("D")


def read_days(text: pd.Series) -> pd.Series:
    """Years of daily dates can be read in only one order of day and month."""
    first = text.dropna().iloc[0]
    formats = {pd.tseries.api.guess_datetime_format(first, dayfirst=order) for order in (False, True)} - {None}
    readings = [pd.to_datetime(text, format=spelling, errors="coerce") for spelling in formats]
    readings = [days for days in readings if days.count() == text.count()]
    if len(readings) != 1:
        raise ValueError(
            f"the dates, which begin with {first!r}, are ambiguous, or not all dates. Write them as 2019-01-31"
        )
    return readings[0].dt.tz_localize(None).dt.normalize()


def residuals_of(demand: pd.DataFrame) -> pd.DataFrame:
    """What is left of each region after the trend and the weekly and yearly seasons."""
    filled = demand.interpolate(limit=3, limit_area="inside")
    if gaps := list(filled.columns[filled.isna().any()]):
        raise ValueError(f"{gaps} lack more than three days in a row, or the first or last day")
    return filled.apply(lambda series: MSTL(series, periods=(7, 14, 365)).fit().resid)


def fit_model(prior: Prior, length: int, n_series: int, increments: bool = False) -> Pipeline:
    model = Pipeline(
        [
            (
                "simulate",
                TrawlSimulator(acf="sup_ig", marginal="nig", length=length, n_jobs=-1, random_state=0),
            ),
            ("summarize", SeriesSummary(increments=increments)),
            (
                "posterior",
                ChebyshevPosteriorSampler(CalibratedRatio(TelescopingRatioEstimator(prior, random_state=0))),
            ),
        ]
    )
    return model.fit(prior.sample(n_series, random_state=0))


def main(path: str, n_series: str = "30000") -> None:
    try:
        residuals = residuals_of(read_demand(path))
    except (OSError, ValueError, csv.Error) as error:
        sys.exit(f"Cannot use {path}: {error}")
    model = fit_model(PUBLISHED_PRIOR, len(residuals), int(n_series))
    draws = model.sample_batch(((residuals - residuals.mean()) / residuals.std()).T.to_numpy(), 10_000, random_state=0)
    table = {}
    for region, theta in zip(residuals, draws, strict=True):
        quantities = {
            "sigma": theta[:, 3] * residuals[region].std(),
            "rho(1)": model["simulate"].autocorrelation(theta, [1]),
        }
        table[region] = {
            (name, f"{level:.1%}"): np.quantile(values, level)
            for name, values in quantities.items()
            for level in (0.025, 0.5, 0.975)
        }
    print(pd.DataFrame(table).T.round(3).to_string())


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])
