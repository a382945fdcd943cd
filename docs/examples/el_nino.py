"""Fit a trawl process to 61 years of Pacific sea temperatures: `python el_nino.py [folder] [n_series]`."""

import sys
from pathlib import Path

import joblib
from matplotlib import pyplot
from statsmodels.datasets import elnino

from sktre.plots import CornerDisplay, SeriesDisplay
from sktre.trawl import fit_trawl


def main(folder: str = "output", n_series: str = "30000") -> None:
    months = elnino.load().data.drop(columns="YEAR")
    anomalies = (months - months.mean()).to_numpy().ravel()  # in °C

    model = fit_trawl(anomalies, n_simulations=int(n_series), n_jobs=-1, random_state=0)
    print(model.describe(anomalies).round(3))

    figure = pyplot.figure(figsize=(13, 7.5), layout="constrained")
    left, right = figure.subfigures(1, 2, width_ratios=(3, 2))
    CornerDisplay.from_estimator(model, anomalies, ax=left.subplots(6, 6))
    series = SeriesDisplay.from_estimator(model, anomalies, max_lag=24, ax=right.subplots(2))
    series.ax_[0].set_xlabel("lag in months")
    series.ax_[1].set_xlabel("anomaly in °C")

    Path(folder).mkdir(exist_ok=True)
    figure.savefig(Path(folder) / "el_nino.png", dpi=80)
    joblib.dump(model, Path(folder) / "el_nino.joblib")
    print(f"Saved el_nino.png and el_nino.joblib in {folder}/")


if __name__ == "__main__":
    main(*sys.argv[1:])
