"""The energy study under three models: `python benchmarks/energy_study.py demand.csv published_fits.csv [folder]`.

The second file is that of Leonte, Huser and Veraart's repository, with their modes and intervals by region.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import pyplot
from scipy import stats

from sktre import Prior
from sktre.diagnostics import check, predictive_check
from sktre.plots import SeriesDisplay

sys.path.append(str(Path(__file__).parent.parent / "docs" / "examples"))
from energy_demand import PUBLISHED_PRIOR, fit_model, read_demand, residuals_of

WIDE_PRIOR = Prior(
    {
        "gamma": stats.loguniform(3, 40),
        "eta": stats.loguniform(2, 200),
        "mu": stats.uniform(-1, 2),
        "sigma": stats.uniform(0.5, 1),
        "beta": stats.uniform(-5, 10),
    }
)
MODELS = {
    "published prior": (PUBLISHED_PRIOR, False),
    "wide prior": (WIDE_PRIOR, False),
    "with increments": (PUBLISHED_PRIOR, True),
}
STATISTICS = {
    "rho(1)": lambda x: np.corrcoef(x[1:], x[:-1])[0, 1],
    "rho(7)": lambda x: np.corrcoef(x[7:], x[:-7])[0, 1],
    "kurtosis of steps": lambda x: stats.kurtosis(np.diff(x)),
}


def interval(low: float, middle: float, high: float, digits: str) -> str:
    return f"{middle:{digits}} [{low:{digits}}, {high:{digits}}]"


def main(demand: str, published_fits: str, folder: str = "output") -> None:
    residuals, published = residuals_of(read_demand(demand)), pd.read_csv(published_fits, index_col="Dataset")
    standard = (residuals - residuals.mean()) / residuals.std()
    intervals = {
        "published": np.array(
            [published.loc[residuals.columns, [f"{c}_CI_lower", c, f"{c}_CI_upper"]] for c in ("Sigma", "Lag1_ACF")]
        )
    }
    for label, (prior, increments) in MODELS.items():
        model = fit_model(prior, len(residuals), 30_000, increments)
        draws = model.sample_batch(standard.T.to_numpy(), 10_000, random_state=0)
        rho = model["simulate"].autocorrelation(draws.reshape(-1, 5), 1).reshape(len(draws), -1)
        sigma = draws[..., 3] * residuals.std().to_numpy()[:, None]
        intervals[label] = np.moveaxis(np.quantile([sigma, rho], [0.025, 0.5, 0.975], axis=-1), 0, -1)
        low, high, theirs = intervals[label][..., 0], intervals[label][..., 2], intervals["published"][..., 1]
        print(
            f"\n{label}: regions that hold both published values:",
            ((low <= theirs) & (theirs <= high)).all(axis=0).sum(),
        )
        theta = prior.sample(1000, random_state=1)
        x = model["simulate"].simulate(theta, random_state=1)
        for region, series in standard.items():
            report = check(model, theta, x, series, n_samples=100)
            print(region, [(f.name, f.status) for f in report.findings if f.advice], report.unusual_features[:3])
            if label == "wide prior":
                print(predictive_check(model, series, statistics=STATISTICS).round(3).to_string())
        if label == "wide prior":
            SeriesDisplay.from_estimator(model, standard["NYIS"]).figure_.savefig(
                Path(folder) / "energy_nyis.png", dpi=80
            )

    for k, digits in enumerate((".1f", ".3f")):
        print("\n| region |", " | ".join(intervals), "|")
        for i, region in enumerate(residuals):
            print(f"| {region} |", " | ".join(interval(*values[k, i], digits) for values in intervals.values()), "|")
    figure, ax = pyplot.subplots(figsize=(9, 3.6), layout="constrained")
    for offset, marker, (label, (_, rho)) in zip((-0.24, -0.08, 0.08, 0.24), "sod^", intervals.items(), strict=True):
        ax.errorbar(np.arange(len(rho)) + offset, rho[:, 1], np.abs(rho[:, ::2].T - rho[:, 1]), fmt=marker, label=label)
    ax.plot(standard.apply(pd.Series.autocorr).to_numpy(), "k_", markersize=40, label="sample")
    ax.axhline(0.820, color="0.5", linestyle=":", label="published prior's floor")
    ax.set(xticks=range(residuals.shape[1]), xticklabels=residuals.columns, ylabel="ρ(1), with 95% interval")
    figure.legend(loc="outside right upper", markerscale=0.5)
    figure.savefig(Path(folder) / "energy_rho.png", dpi=80)


if __name__ == "__main__":
    main(*sys.argv[1:])
