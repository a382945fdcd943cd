"""The figures of the energy page: `python benchmarks/energy_study.py demand.csv published_fits.csv [PART ...]`.

The parts are fits, increments and forecasts. The second file is that of Leonte, Huser and Veraart's repository.
"""

import sys
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from doc_tables import publish
from scipy import stats
from statsmodels.tsa.arima.model import ARIMA

from sktre.diagnostics import posterior_predictive
from sktre.diagnostics.series import sample_autocorrelation
from sktre.trawl import fit_trawl, forecast

sys.path.append(str(Path(__file__).parent.parent / "docs" / "examples"))
from demand_file import read_demand
from energy_demand import published_analysis, residuals_of

LAGS = 14
DAYS = 7
ORIGIN_EVERY = 3  # days
PATHS = 1000
LEVELS = (np.arange(PATHS) + 0.5) / PATHS


def fitted(residuals: pd.DataFrame, **options: Any) -> Any:
    started = time.perf_counter()
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = fit_trawl(residuals, n_jobs=-1, random_state=0, **options)
    print(f"Fitted in {time.perf_counter() - started:.0f} s.", *(each.message for each in caught), sep="\n")
    return model


def worst_lag(series: pd.Series, replicas: np.ndarray) -> str:
    """The largest standard score of the sample autocorrelation, and what 99% of the replicas stay within."""
    rho = sample_autocorrelation(np.vstack([replicas, series]), LAGS)[:, 1:]
    scores = np.abs(rho - rho[:-1].mean(axis=0)) / rho[:-1].std(axis=0)
    band = np.quantile(scores[:-1].max(axis=1), 0.99)
    return f"{scores[-1].max():.1f} at lag {scores[-1].argmax() + 1}: {'in' if scores[-1].max() < band else 'out'}"


def interval(low: float, middle: float, high: float, digits: int) -> str:
    return f"{middle:.{digits}f} [{low:.{digits}f}, {high:.{digits}f}]"


def fits(residuals: pd.DataFrame, published: pd.DataFrame) -> None:
    model = fitted(residuals)
    ours = model.describe(residuals, 0.95)[["2.5%", "median", "97.5%"]]
    as_published = published_analysis(residuals, 30_000)
    tables: dict[str, dict[str, Any]] = {"sd": {}, "rho(1)": {}}
    for region, series in residuals.items():
        for name, theirs, rerun, digits in ("sd", "Sigma", "sigma", 1), ("rho(1)", "Lag1_ACF", "rho(1)", 2):
            tables[name][region] = {
                "published": interval(
                    *published.loc[region, [f"{theirs}_CI_lower", theirs, f"{theirs}_CI_upper"]], digits
                ),
                "their model, by sktre": interval(*as_published.loc[region, rerun], digits),
                "`fit_trawl`": interval(*ours.loc[region, name], digits),
            }
        tables["rho(1)"][region] |= {
            "window": f"{ours.loc[(region, 'window'), 'median']:.1f}",
            "worst score": worst_lag(series, posterior_predictive(model, series, n_samples=2000, random_state=0)),
        }
    for name, table in tables.items():
        publish(f"energy {name}", pd.DataFrame(table).T.rename_axis("region"))


def increments(residuals: pd.DataFrame, published: pd.DataFrame) -> None:
    model = fitted(residuals, increments=True)
    rows = {}
    for region, series in residuals.items():
        with warnings.catch_warnings(action="ignore"):
            replicas = posterior_predictive(model, series, n_samples=500, random_state=0)
            sd = model.describe(series).loc["sd", "median"]
        low, high = np.quantile(stats.kurtosis(np.diff(replicas), axis=1), [0.05, 0.95])
        rows[region] = {"sd": sd, "steps' kurtosis": stats.kurtosis(np.diff(series)), "5%": low, "95%": high}
    print(pd.DataFrame(rows).T.to_markdown(floatfmt=".1f"), flush=True)


def scores(paths: np.ndarray, truth: np.ndarray, unit: float) -> np.ndarray:
    """By day ahead: the CRPS in `unit`, and whether the 90% interval holds the truth."""
    quantiles = np.sort(paths, axis=0)
    crps = 2 * np.mean(((truth < quantiles) - LEVELS[:, None]) * (quantiles - truth), axis=0)
    low, high = np.quantile(paths, [0.05, 0.95], axis=0)
    return np.array([crps / unit, (low <= truth) & (truth <= high)])


def from_last_value(past: np.ndarray, last: float) -> np.ndarray:
    """Each day's regression on the last value alone, with the quantiles of its own past errors."""
    days = []
    for ahead in range(1, DAYS + 1):
        line = np.polynomial.Polynomial.fit(past[:-ahead], past[ahead:], 1)
        days.append(line(last) + np.quantile(past[ahead:] - line(past[:-ahead]), LEVELS))
    return np.transpose(days)


def forecasts(residuals: pd.DataFrame, published: pd.DataFrame) -> None:
    """Every model is fitted on the first four fifths, and then sees all that comes before each origin."""
    n_past = len(residuals) * 4 // 5
    model = fitted(residuals[:n_past])
    results: dict[str, list[np.ndarray]] = {"`forecast`": [], "last value": [], "ARMA": []}
    seconds = []
    warnings.simplefilter("ignore")
    for region, series in residuals.items():
        values = series.to_numpy()
        past = values[:n_past]
        own = model.for_series(series[:n_past])
        arma = min((ARIMA(past, order=(p, 0, q)).fit() for p in (1, 2, 3) for q in (0, 1, 2)), key=lambda fit: fit.aic)
        for origin in range(n_past, len(values) - DAYS + 1, ORIGIN_EVERY):
            started = time.perf_counter()
            paths = forecast(own, values[:origin], DAYS, PATHS, random_state=origin)
            seconds.append(time.perf_counter() - started)
            normal = arma.apply(values[:origin]).get_forecast(DAYS)
            rivals = [
                from_last_value(past, values[origin - 1]),
                stats.norm.ppf(LEVELS[:, None], normal.predicted_mean, normal.se_mean),
            ]
            for kept, each in zip(results.values(), [paths, *rivals], strict=True):
                kept.append(scores(each, values[origin : origin + DAYS], past.std()))
        print(region, {name: np.mean(kept, axis=(0, 2)).round(3) for name, kept in results.items()}, flush=True)
    crps, covered = np.moveaxis([np.mean(kept, axis=0) for kept in results.values()], 1, 0)
    table = pd.DataFrame(crps, list(results), [f"day {day}" for day in range(1, DAYS + 1)])
    table = table.assign(all=crps.mean(axis=1), covered=covered.mean(axis=1))
    publish("energy forecasts", table.map("{:.3f}".format))
    print(f"{len(seconds):,} forecasts: median {np.median(seconds):.2f} s, slowest {max(seconds):.2f} s")


if __name__ == "__main__":
    demand, published_fits, *parts = sys.argv[1:]
    data = residuals_of(read_demand(demand)), pd.read_csv(published_fits, index_col="Dataset")
    for part in parts or ("fits", "increments", "forecasts"):
        {"fits": fits, "increments": increments, "forecasts": forecasts}[part](*data)
