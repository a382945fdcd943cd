"""Fit a trawl process to 61 years of Pacific sea temperatures: `python el_nino.py [folder] [n_series]`."""

import sys
from pathlib import Path

import joblib
import matplotlib.pyplot as plt
from scipy import stats
from statsmodels.datasets import elnino

from sktre import CalibratedRatio, ChebyshevPosteriorSampler, Pipeline, Prior, TelescopingRatioEstimator
from sktre.plots import CornerDisplay, SeriesDisplay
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

    figure = plt.figure(figsize=(13, 7.5), layout="constrained")
    left, right = figure.subfigures(1, 2, width_ratios=(3, 2))
    CornerDisplay.from_estimator(model, anomalies, ax=left.subplots(5, 5))
    series = SeriesDisplay.from_estimator(model, anomalies, max_lag=24, ax=right.subplots(2))
    series.ax_[0].set_xlabel("lag in months")
    series.ax_[1].set_xlabel("anomaly in °C")

    Path(folder).mkdir(exist_ok=True)
    figure.savefig(Path(folder) / "el_nino.png", dpi=110)
    joblib.dump(model, Path(folder) / "el_nino.joblib")
    print(f"Saved el_nino.png and el_nino.joblib in {folder}/")


if __name__ == "__main__":
    main(*sys.argv[1:])
