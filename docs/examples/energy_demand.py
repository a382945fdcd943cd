"""Fit trawl processes to daily electricity demand, with one model for all regions.

The first table is from `fit_trawl`. The second is the analysis of Leonte, Huser and Veraart (arXiv 2510.04042), which
takes each day for an instant, under a narrow prior.
"""

import argparse
import sys

import numpy as np
import pandas as pd
from demand_file import read_demand
from scipy import stats
from statsmodels.tsa.seasonal import MSTL

from sktre import CalibratedRatio, ChebyshevPosteriorSampler, Pipeline, Prior, TelescopingRatioEstimator
from sktre.summaries import SeriesSummary
from sktre.trawl import TrawlSimulator, fit_trawl

PUBLISHED_PRIOR = Prior(
    {
        "gamma": stats.uniform(10, 10),
        "eta": stats.uniform(10, 10),
        "mu": stats.uniform(-1, 2),
        "sigma": stats.uniform(0.5, 1),
        "beta": stats.uniform(-5, 10),
    }
)


def residuals_of(demand: pd.DataFrame) -> pd.DataFrame:
    """What is left of each region after the trend and the weekly and yearly seasons."""
    filled = demand.interpolate(limit=3, limit_area="inside")
    if gaps := list(filled.columns[filled.isna().any()]):
        raise ValueError(f"{gaps} lack more than three days in a row, or the first or last day")
    return filled.apply(lambda series: MSTL(series, periods=(7, 14, 365)).fit().resid)


def published_analysis(residuals: pd.DataFrame, n_series: int) -> pd.DataFrame:
    """Medians and 95% intervals of the sd and of ρ(1), by region."""
    simulator = TrawlSimulator(acf="sup_ig", marginal="nig", length=len(residuals), n_jobs=-1, random_state=0)
    posterior = ChebyshevPosteriorSampler(CalibratedRatio(TelescopingRatioEstimator(PUBLISHED_PRIOR, random_state=0)))
    model = Pipeline([("simulate", simulator), ("summarize", SeriesSummary()), ("posterior", posterior)])
    model.fit(PUBLISHED_PRIOR.sample(n_series, random_state=0))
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
    return pd.DataFrame(table).T


def main(path: str, n_series: int | str = 30_000) -> None:
    try:
        residuals = residuals_of(read_demand(path))
    except (OSError, ValueError) as error:
        sys.exit(f"Cannot use {path}: {error}")
    model = fit_trawl(residuals, n_simulations=int(n_series), n_jobs=-1, random_state=0)
    print(model.describe(residuals).round(3).to_string(), end="\n\n")
    print(published_analysis(residuals, int(n_series)).round(3).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="a file with the columns period (the day), respondent (the region) and value")
    parser.add_argument("n_series", nargs="?", type=int, default=30_000, help="how many series to simulate")
    main(**vars(parser.parse_args()))
