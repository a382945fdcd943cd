"""The simulation study of Leonte, Huser and Veraart: `python benchmarks/trawl_study.py [n_series] [row ...]`.

Every learned row is trained at length 1,500 on `SeriesSummary(increments=True)`, calibrated again at the other
lengths, and scored on exact-slice series. Point estimates are posterior medians. The test series are cached in output/.
The rows are ours, which is the default, published, ratio, range and moments.
"""

import copy
import sys
import time
from typing import Any

import joblib
import moment_matching
import numpy as np
import pandas as pd
from doc_tables import publish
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
COLUMNS = ["ACF", "μ", "σ", "β", "S", "coverage error"]
PAPER = {
    (1500, "the paper's TRE"): ["1.075", "0.082", "0.078", "0.558", "6.949", "0.006"],
    (1500, "the paper's NRE"): ["1.180", "0.087", "0.096", "0.593", "5.914", ""],
    (1500, "the paper's NBE"): ["1.006", "0.087", "0.077", "0.458", "", ""],
    (1500, "the paper's GMM"): ["3.118", "0.193", "0.225", "1.289", "", ""],
    (1000, "the paper's TRE"): ["1.273", "0.097", "0.090", "0.637", "6.177", "0.015"],
    (2000, "the paper's TRE"): ["0.937", "0.074", "0.070", "0.507", "7.441", "0.030"],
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


def errors(estimates: np.ndarray, theta: np.ndarray) -> list[str]:
    estimated, true = (TrawlSimulator().autocorrelation(rows, np.arange(1, 36)) for rows in (estimates, theta))
    return [f"{each.mean():.3f}" for each in (np.abs(estimated - true).sum(axis=1), *np.abs(estimates - theta).T[2:])]


def report(label: str, model: Pipeline, length: int) -> dict[tuple[int, str], list[str]]:
    theta, series = exact_series()
    estimator, x = model["posterior"], SUMMARY.transform(series[:, :length])
    is_answered = np.isfinite(estimator.log_prob(theta, x))
    label += "" if is_answered.all() else f", {(~is_answered).sum()} refused"
    theta, x = theta[is_answered], x[is_answered]
    # One set of draws serves the medians and the coverage. 64 of them add about 1% to the errors.
    draws = estimator.sample_batch(x, 200 if "ours" in label else 64, random_state=0)
    density = estimator.model_.posterior.relative_log_prob(np.concatenate([theta[:, None], draws], axis=1), x)
    above = (density[:, 1:] > density[:, :1]).sum(axis=1) + np.random.default_rng(0).random(len(x))
    gain = estimator.log_prob(theta, x) - PRIOR.log_prob(theta)
    covered = Coverage("joint", above / density.shape[1])
    return {(length, label): [*errors(np.median(draws, axis=1), theta), with_error(gain), f"{covered.w1:.3f}"]}


def trained_on(network: Any, length: int, theta: np.ndarray) -> Pipeline:
    """A warm start on four fifths of the new series, and the maps on the rest."""
    most, rest = np.split(theta, [4 * len(theta) // 5])
    warm = copy.deepcopy(network).set_params(warm_start=True)
    pipeline(length, warm).fit(most)
    return pipeline(length, CalibratedRatio(FrozenEstimator(warm))).fit(rest)


def main(n_series: str = "250000", *rows: str) -> None:
    theta = PRIOR.sample(int(n_series), random_state=0)
    test_theta, series = exact_series()
    table = {}
    for row in rows or ["ours"]:
        if row == "moments":
            for length in LENGTHS:
                table[length, row] = [*errors(moment_matching.estimate(series[:, :length]), test_theta), "", ""]
            continue
        started = time.perf_counter()
        model = (pipeline((800, 2200), ROWS["ours"]) if row == "range" else pipeline(1500, ROWS[row])).fit(theta)
        print(f"{row}: simulated and fitted in {time.perf_counter() - started:.0f} s", flush=True)
        for length in LENGTHS:
            if row == "range" or length == 1500:
                table |= report("ours, one model" if row == "range" else row, model, length)
                continue
            calibrated = model["posterior"].estimator_ if row != "ratio" else model["posterior"]
            again = CalibratedRatio(FrozenEstimator(calibrated.estimator_), method=calibrated.method)
            fresh = PRIOR.sample(N_RECALIBRATION, random_state=2)
            table |= report(f"{row}, recalibrated", pipeline(length, again).fit(fresh), length)
            if row == "ours":
                table |= report("ours, trained on", trained_on(calibrated.estimator_, length, fresh), length)
    cells = pd.DataFrame(table | PAPER, COLUMNS).T.rename_axis(["length", "row"]).loc[list(LENGTHS)]
    publish("trawl_study", cells, is_whole=len(sys.argv) == 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
