"""Fit a periodic trawl to Pacific sea temperatures, and forecast them: `python el_nino.py [folder] [n_series]`."""

import sys
from pathlib import Path

import joblib
import pandas as pd
from matplotlib import pyplot
from statsmodels.datasets import elnino

from sktre.plots import CornerDisplay, ForecastDisplay, SeriesDisplay
from sktre.trawl import fit_trawl


def main(folder: str = "output", n_series: str = "20000") -> None:
    months = elnino.load().data.drop(columns="YEAR")
    dates = pd.period_range("1950-01", periods=months.size, freq="M")
    anomalies = pd.Series((months - months.mean()).to_numpy().ravel(), dates)  # in °C

    model = fit_trawl(anomalies, periodic=True, n_simulations=int(n_series), n_jobs=-1, random_state=0)
    print(model.describe(anomalies).round(3), model.given(anomalies).check(), sep="\n\n")

    figure = pyplot.figure(figsize=(14, 8.5), layout="constrained")
    left, right = figure.subfigures(1, 2, width_ratios=(4, 3))
    CornerDisplay.from_estimator(model, anomalies, ax=left.subplots(8, 8))
    autocorrelation, histogram, fan = right.subplots(3)
    SeriesDisplay.from_estimator(model, anomalies, max_lag=60, ax=[autocorrelation, histogram])
    ForecastDisplay.from_estimator(model, anomalies, steps=36, ax=fan)
    autocorrelation.set_xlabel("lag in months")
    histogram.set_xlabel("anomaly in °C")
    fan.set_ylabel("anomaly in °C")

    Path(folder).mkdir(exist_ok=True)
    figure.savefig(Path(folder) / "el_nino.png", dpi=80)
    joblib.dump(model, Path(folder) / "el_nino.joblib")
    print(f"\nSaved el_nino.png and el_nino.joblib in {folder}/")


if __name__ == "__main__":
    main(*sys.argv[1:])
