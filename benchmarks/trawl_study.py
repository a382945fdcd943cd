"""The simulation study of Leonte, Huser and Veraart: `python benchmarks/trawl_study.py [n_series]`."""

import resource
import sys
import time
import timeit

import numpy as np
from scipy import stats

from sktre import CalibratedRatio, ChebyshevPosteriorSampler, Pipeline, Prior, TelescopingRatioEstimator
from sktre.summaries import SeriesSummary
from sktre.trawl import TrawlSimulator

PRIOR = Prior(
    {
        "gamma": stats.uniform(10, 10),
        "eta": stats.uniform(10, 10),
        "mu": stats.uniform(-1, 2),
        "sigma": stats.uniform(0.5, 1),
        "beta": stats.uniform(-5, 10),
    }
)


def main(n_series: int = 50_000, n_test: int = 2000) -> None:
    model = Pipeline(
        [
            ("simulate", TrawlSimulator(length=1500, random_state=0)),
            ("summarize", SeriesSummary(increments=True)),
            (
                "posterior",
                ChebyshevPosteriorSampler(CalibratedRatio(TelescopingRatioEstimator(PRIOR, random_state=0))),
            ),
        ]
    )
    started = time.perf_counter()
    model.fit(PRIOR.sample(n_series, random_state=0))
    print(f"simulate and fit: {time.perf_counter() - started:.0f} s")

    theta = PRIOR.sample(n_test, random_state=1)
    series = TrawlSimulator(length=1500, method="slices").simulate(theta, random_state=1)
    gain = model.log_prob(theta, series) - PRIOR.log_prob(theta)
    print(f"S on {n_test:,} exact-slice series: {gain.mean():.3f} ± {stats.sem(gain):.3f} nats")
    lower, upper = np.moveaxis(model.predict_interval(series), -1, 0)
    print("coverage of 90% intervals:", ((lower <= theta) & (theta <= upper)).mean(axis=0).round(3))
    seconds = [timeit.timeit(lambda x=x: model.sample(x, 10_000), number=1) for x in series[:10]]
    print(f"10,000 draws: median {np.median(seconds):.3f} s, slowest of ten {max(seconds):.3f} s")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
