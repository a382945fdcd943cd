"""The simulation study of Leonte, Huser and Veraart: `python benchmarks/trawl_study.py [n_series] [row ...]`.

Every learned row is trained at length 1,500 on `SeriesSummary(increments=True)`, calibrated again at the other
lengths, and scored on exact-slice series. Point estimates are posterior medians. The test series are cached in output/.
"""

import sys
import time
import timeit
from typing import Any

import joblib
import moment_matching
import numpy as np
from memory import peak_gigabytes
from scipy import stats
from sklearn.frozen import FrozenEstimator

from sktre import CalibratedRatio, ChebyshevPosteriorSampler, Pipeline, Prior, RatioEstimator, TelescopingRatioEstimator
from sktre.diagnostics import Coverage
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
LENGTHS, N_TEST, N_RECALIBRATION = (1500, 1000, 2000), 4000, 10_000
SUMMARY, MEMORY = SeriesSummary(increments=True), joblib.Memory("output/cache", verbose=0)
TELESCOPE = TelescopingRatioEstimator(PRIOR, random_state=0)
AS_PUBLISHED = TelescopingRatioEstimator(
    PRIOR, head="free", blocks=[["gamma", "eta"], "mu", "sigma", "beta"], random_state=0
)
ROWS = {
    "ours": ChebyshevPosteriorSampler(CalibratedRatio(TELESCOPE)),
    "published": ChebyshevPosteriorSampler(CalibratedRatio(AS_PUBLISHED, method="beta")),
    "ratio": CalibratedRatio(RatioEstimator(PRIOR, random_state=0), method="beta"),
}


@MEMORY.cache
def exact_series() -> tuple[np.ndarray, np.ndarray]:
    """Shorter series are the beginnings of these."""
    theta = PRIOR.sample(N_TEST, random_state=1)
    return theta, TrawlSimulator(length=max(LENGTHS), method="slices", n_jobs=-1).simulate(theta, random_state=1)


def pipeline(length: Any, estimator: Any) -> Pipeline:
    simulator = TrawlSimulator(length=length, n_jobs=-1, random_state=0)
    return Pipeline([("simulate", simulator), ("summarize", SUMMARY), ("posterior", estimator)])


def with_error(values: np.ndarray) -> str:
    return f"{values.mean():.3f} ± {stats.sem(values):.3f}"


def errors(estimates: np.ndarray, theta: np.ndarray) -> str:
    estimated, true = (TrawlSimulator().autocorrelation(rows, np.arange(1, 36)) for rows in (estimates, theta))
    return " | ".join(map(with_error, [np.abs(estimated - true).sum(axis=1), *np.abs(estimates - theta).T[2:]]))


def report(label: str, model: Pipeline, length: int) -> None:
    theta, series = exact_series()
    estimator, x = model["posterior"], SUMMARY.transform(series[:, :length])
    # One set of draws serves the medians and the coverage. 64 of them add about 1% to the errors.
    draws = estimator.sample_batch(x, 200 if "ours" in label else 64, random_state=0)
    density = estimator._posterior.relative_log_prob(np.concatenate([theta[:, None], draws], axis=1), x)
    above = (density[:, 1:] > density[:, :1]).sum(axis=1) + np.random.default_rng(0).random(len(x))
    gain, w1 = estimator.log_prob(theta, x) - PRIOR.log_prob(theta), Coverage("joint", above / density.shape[1]).w1
    print(
        f"| {length} | {label} | {errors(np.median(draws, axis=1), theta)} | {with_error(gain)} | {w1:.3f} |",
        flush=True,
    )


def report_speed_and_intervals(model: Pipeline) -> None:
    theta, series = exact_series()
    lower, upper = np.moveaxis(model.predict_interval(series[:2000, :1500]), -1, 0)
    print(
        "coverage of 90% intervals on 2,000 series:", ((lower <= theta[:2000]) & (theta[:2000] <= upper)).mean(axis=0)
    )
    seconds = [timeit.timeit(lambda x=x: model.sample(x, 10_000), number=1) for x in series[:10, :1500]]
    print(f"10,000 draws: median {np.median(seconds):.3f} s, slowest of ten {max(seconds):.3f} s")
    print(f"peak memory of this process: {peak_gigabytes():.2f} GB", flush=True)


def main(n_series: str = "250000", *rows: str) -> None:
    theta, (test_theta, series) = PRIOR.sample(int(n_series), random_state=0), exact_series()
    print("| length | row | ACF | μ | σ | β | S | W1 |")
    for row in rows or ("moments", *ROWS, "range"):
        if row == "moments":
            for length in LENGTHS:
                print(
                    f"| {length} | moments | {errors(moment_matching.estimate(series[:, :length]), test_theta)} | | |"
                )
            continue
        started = time.perf_counter()
        model = (pipeline((800, 2200), ROWS["ours"]) if row == "range" else pipeline(1500, ROWS[row])).fit(theta)
        print(f"{row}: simulated and fitted in {time.perf_counter() - started:.0f} s", flush=True)
        if row == "ours":
            report_speed_and_intervals(model)
        for length in LENGTHS:
            if row == "range" or length == 1500:
                report("ours, one model" if row == "range" else row, model, length)
                continue
            calibrated = model["posterior"].estimator_ if row != "ratio" else model["posterior"]
            again = CalibratedRatio(FrozenEstimator(calibrated.estimator_), method=calibrated.method)
            report(row, pipeline(length, again).fit(PRIOR.sample(N_RECALIBRATION, random_state=2)), length)


if __name__ == "__main__":
    main(*sys.argv[1:])
