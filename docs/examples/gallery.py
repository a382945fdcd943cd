"""Draw every plot of the manual: `python gallery.py [folder]`."""

import sys
from pathlib import Path

import numpy as np
from matplotlib import pyplot
from scipy import stats
from sklearn.frozen import FrozenEstimator

from sktre import CalibratedRatio, GibbsNormalSampler, Prior, TelescopingRatioEstimator, plots

TIMES = np.linspace(0, 3, 8)


def decay(theta: np.ndarray, noise: float, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).normal(theta[:, :1] * np.exp(-theta[:, 1:2] * TIMES) + theta[:, 2:], noise)


def main(folder: str = "output") -> None:
    prior = Prior({"height": stats.lognorm(0.4, scale=2), "rate": stats.uniform(0.2, 2), "floor": stats.norm(0, 0.5)})
    theta = prior.sample(8000, random_state=0)
    x = decay(theta, 0.3, seed=0)
    test = slice(7000, None)
    # Trained on too little noise, so that there is something to see.
    raw = TelescopingRatioEstimator(prior, random_state=0).fit(theta[:5000], decay(theta[:5000], 0.2, seed=1))
    model = CalibratedRatio(FrozenEstimator(raw)).fit(theta[5000:7000], x[5000:7000])

    corner = plots.CornerDisplay.from_posterior(model.given(x[-1]), truth=theta[-1], name="calibrated")
    plots.CornerDisplay.from_posterior(raw.given(x[-1]), name="before", ax=corner.ax_)
    displays = {
        "corner": corner,
        "coverage": plots.CoverageDisplay.from_estimator(model, theta[test], x[test], n_samples=200),
    }
    for name, kind in ("ranks", plots.RankDisplay), ("reliability", plots.ReliabilityDisplay):
        displays[name] = kind.from_estimator(model, theta[test], x[test], name="after")
        kind.from_estimator(raw, theta[test], x[test], name="before", ax=displays[name].ax_)
    displays["training"] = plots.TrainingDisplay.from_estimator(model)
    displays["chebyshev"] = plots.ChebyshevDisplay.from_estimator(model, x[-1])
    displays["gibbs"] = plots.GibbsDisplay.from_estimator(
        GibbsNormalSampler(), np.random.default_rng(0).normal(170, 7, 12)
    )

    Path(folder).mkdir(exist_ok=True)
    for name, display in displays.items():
        display.figure_.savefig(Path(folder) / f"{name}.png", dpi=80)
        pyplot.close(display.figure_)


if __name__ == "__main__":
    main(*sys.argv[1:])
