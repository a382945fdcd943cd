"""Fit a trawl process to 61 years of Pacific sea temperatures: `python el_nino.py [folder] [n_series]`."""

import sys
from pathlib import Path

import joblib
import matplotlib.pyplot as plt
import numpy as np
from scipy import stats
from statsmodels.datasets import elnino
from statsmodels.tsa.stattools import acf

from sktre import CalibratedRatio, ChebyshevPosteriorSampler, Pipeline, Prior, TelescopingRatioEstimator
from sktre.summaries import SeriesSummary
from sktre.trawl import TrawlSimulator


def main(folder: str = "output", n_series: str = "20000") -> None:
    months = elnino.load().data.drop(columns="YEAR")
    anomalies = (months - months.mean()).to_numpy().ravel()  # in °C

    prior = Prior(
        {
            "gamma": stats.uniform(5, 15),
            "eta": stats.uniform(5, 20),
            "mu": stats.uniform(-1, 2),
            "sigma": stats.uniform(0.5, 1.5),
            "beta": stats.uniform(-5, 10),
        }
    )
    simulator = TrawlSimulator(acf="sup_ig", marginal="nig", length=len(anomalies), n_jobs=-1, random_state=0)
    model = Pipeline(
        [
            ("simulate", simulator),
            ("summarize", SeriesSummary()),
            (
                "posterior",
                ChebyshevPosteriorSampler(CalibratedRatio(TelescopingRatioEstimator(prior, random_state=0))),
            ),
        ]
    )
    model.fit(prior.sample(int(n_series), random_state=0))
    print(model.describe(anomalies).round(3))

    draws = model.sample(anomalies, 10_000, random_state=0)
    figure, axes = plt.subplot_mosaic(
        [np.repeat(prior.names, 2), ["acf"] * 5 + ["law"] * 5], figsize=(12, 6), layout="constrained"
    )
    for name, column in zip(prior.names, draws.T, strict=True):
        axes[name].hist(column, 40, density=True)
        axes[name].set(xlabel=name, yticks=[])
    lags, grid = np.arange(25), np.linspace(anomalies.min() - 0.5, anomalies.max() + 0.5, 200)
    axes["acf"].plot(lags, acf(anomalies, nlags=24), "ko", label="data")
    axes["acf"].fill_between(
        lags,
        *np.quantile(simulator.autocorrelation(draws[:500], lags), [0.05, 0.95], axis=0),
        alpha=0.5,
        label="90% band",
    )
    axes["acf"].set(xlabel="lag in months", ylabel="autocorrelation")
    axes["law"].hist(anomalies, 40, density=True, color="0.7", label="data")
    axes["law"].fill_between(
        grid,
        *np.quantile([simulator.marginal_law(row).pdf(grid) for row in draws[:200]], [0.05, 0.95], axis=0),
        alpha=0.5,
        label="90% band",
    )
    axes["law"].set(xlabel="anomaly in °C", ylabel="density")
    axes["acf"].legend()

    Path(folder).mkdir(exist_ok=True)
    figure.savefig(Path(folder) / "el_nino.png", dpi=110)
    joblib.dump(model, Path(folder) / "el_nino.joblib")
    print(f"Saved el_nino.png and el_nino.joblib in {folder}/")


if __name__ == "__main__":
    main(*sys.argv[1:])
