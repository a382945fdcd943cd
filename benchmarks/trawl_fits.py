"""`fit_trawl`, `forecast` and `impute` where the answer is known: `python benchmarks/trawl_fits.py STUDY ...`.

coverage   of 90% intervals, on series that are measured in other ways or have long memory
alarms     how often the check fails series that the model does fit
exact      forecasts and filled gaps, against their exact laws
choice     `compare_trawls` on series from each of its models
"""

import sys
import time
from typing import Any

import numpy as np
import pandas as pd
from doc_tables import publish
from scipy import stats

from sktre.diagnostics import check
from sktre.trawl import TrawlSimulator, compare_trawls, fit_trawl, forecast, impute

LENGTH = 1000
N_SERIES = 200
SUP_IG = ("sup_ig", "scale_free_nig", [9, 8, 10, 2, 0.5, 0.4])
SETTINGS = {
    "clean": (*SUP_IG, "instant"),
    "averaged over the step": (*SUP_IG, "averaged"),
    "two-point moving average": (*SUP_IG, "two points"),
    "noise of 0.3 sd": (*SUP_IG, "noisy"),
    "long memory": ("gamma", "gaussian", [1, 0.25, 10, 2], "instant"),
}


def measured(acf: str, marginal: str, theta: list[float], how: str, n: int, seed: int) -> np.ndarray:
    """Made from instants by hand, so that the simulator's own measurement is put to the test too."""
    per_step = 12 if how == "averaged" else 1
    simulator = TrawlSimulator(acf, marginal, (LENGTH + 1) * per_step, time_step=1 / per_step)
    x = simulator.simulate(np.tile(theta, (n, 1)), random_state=seed).reshape(n, LENGTH + 1, per_step).mean(axis=2)
    if how == "noisy":
        x += np.random.default_rng(seed).normal(0, 0.3 * simulator.marginal_law(theta).std(), x.shape)
    return (x[:, 1:] + x[:, :-1]) / 2 if how == "two points" else x[:, 1:]


def coverage() -> None:
    rows = {}
    for seed, (name, (acf, marginal, theta, how)) in enumerate(SETTINGS.items()):
        x = measured(acf, marginal, theta, how, N_SERIES, seed)
        model = fit_trawl(x[0], acf=acf, marginal=marginal, random_state=seed)
        simulator = TrawlSimulator(acf, marginal)
        truth = pd.Series([*simulator.autocorrelation(theta, [1, 10])[0], 10, 2], ["rho(1)", "rho(10)", "mean", "sd"])
        tables = [model.describe(series).loc[truth.index] for series in x]
        rows[name] = pd.concat([(table["5%"] < truth) & (truth < table["95%"]) for table in tables], axis=1).mean(
            axis=1
        )
        print(name, rows[name].to_dict(), pd.Series([table.columns.name for table in tables]).value_counts().to_dict())
    publish("trawl coverage", pd.DataFrame(rows).T.map("{:.2f}".format).rename_axis("series"))


def alarms() -> None:
    for seed, (acf, marginal, theta) in enumerate([SUP_IG, ("exponential", "poisson", [0.3, 4])]):
        x = measured(acf, marginal, theta, "instant", 100, seed)
        model = fit_trawl(x[0], acf=acf, random_state=seed)
        fresh = model.prior_.sample(1000, random_state=seed + 1)
        runs = model["simulate"].simulate(fresh, random_state=seed)
        reports = [check(model, fresh, runs, series, n_samples=100, random_state=k) for k, series in enumerate(x)]
        failed = [finding.name for report in reports for finding in report.findings if not finding.passed]
        print(f"{marginal}: {sum(not report.passed for report in reports)} of {len(x)} fail", failed, flush=True)


def gaussian_law(model: Any, series: np.ndarray, whole: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the sd of the NaN in `whole`: conditional normals, mixed over the posterior."""
    times = np.arange(len(whole))
    seen = ~np.isnan(whole)
    means, variances = [], []
    for theta in model.sample(series, 200, random_state=1):
        mean, sd = theta[-2:]
        covariance = sd**2 * model["simulate"].autocorrelation(theta, times)[0][np.abs(times[:, None] - times)]
        weights = np.linalg.solve(covariance[seen][:, seen], covariance[seen][:, ~seen])
        means.append(mean + (whole[seen] - mean) @ weights)
        variances.append(sd**2 - (covariance[seen][:, ~seen] * weights).sum(axis=0))
    return np.mean(means, axis=0), np.sqrt(np.mean(variances, axis=0) + np.var(means, axis=0))


def poisson_law(model: Any, series: np.ndarray, whole: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same for the Markov chain in which a binomial share of each count lives on, and a Poisson one is born."""
    counts = np.arange(int(np.nanmax(whole)) + 30)
    seen = np.flatnonzero(~np.isnan(whole))
    laws = np.zeros((len(whole), len(counts)))
    for decay, rate in model.sample(series, 40, random_state=1):
        kept = stats.binom.pmf(counts, counts[:, None], np.exp(-decay))
        step = kept @ stats.poisson.pmf(counts - counts[:, None], rate * -np.expm1(-decay))
        for t in np.flatnonzero(np.isnan(whole)):
            before = seen[seen < t][-1]
            law = np.linalg.matrix_power(step, t - before)[int(whole[before])]
            for after in seen[seen > t][:1]:
                law = law * np.linalg.matrix_power(step, after - t)[:, int(whole[after])]
            laws[t] += law / law.sum() / 40
    laws = laws[np.isnan(whole)]
    return laws @ counts, np.sqrt(laws @ counts**2 - (laws @ counts) ** 2)


def errors(draws: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> list[float]:
    """The largest error of a mean and of an sd, in exact sds."""
    return [np.abs((draws.mean(axis=0) - mean) / sd).max(), np.abs(draws.std(axis=0) / sd - 1).max()]


def exact() -> None:
    cases = [
        ("exponential", "gaussian", [0.2, 10, 2]),
        ("gamma", "gaussian", [1, 0.25, 10, 2]),
        ("exponential", "poisson", [0.2, 6]),
        ("exponential", "poisson", [0.5, 0.7]),
        ("exponential", "poisson", [0.1, 60]),
    ]
    print("| trawl | forecast: mean | sd | gaps: mean | sd | seconds for 1,000 paths |")
    for seed, (acf, marginal, theta) in enumerate(cases):
        x = TrawlSimulator(acf, marginal, 500).simulate(np.tile(theta, (5, 1)), random_state=seed).astype(float)
        x[:, [50, 120, 121, 122, 124, *range(300, 312)]] = np.nan
        model = fit_trawl(x[0], acf=acf, marginal=marginal, window=0, noise=0, n_simulations=10_000, random_state=0)
        law = gaussian_law if marginal == "gaussian" else poisson_law
        worst = []
        for series in x:
            filled = impute(model, series, 4000, random_state=0)[:, np.isnan(series)]
            paths = forecast(model, series, 14, 4000, random_state=0)
            mean, sd = law(model, series, np.append(series, np.full(14, np.nan)))
            worst.append(errors(paths, mean[-14:], sd[-14:]) + errors(filled, mean[:-14], sd[:-14]))
        started = time.perf_counter()
        forecast(model, x[0], 14)
        figures = [*np.max(worst, axis=0), time.perf_counter() - started]
        print(f"| {acf}, {marginal}, θ = {theta} |", " | ".join(f"{figure:.2f}" for figure in figures), "|", flush=True)


def choice() -> None:
    models = {"exponential": [0.3], "gamma": [1, 0.4]}
    marginals = {"poisson": [5], "negative_binomial": [4, 0.45]}
    for seed, (acf, marginal) in enumerate((a, m) for a in models for m in marginals):
        series = TrawlSimulator(acf, marginal, LENGTH).simulate([models[acf] + marginals[marginal]], random_state=seed)
        started = time.perf_counter()
        table = compare_trawls(series[0], list(models), list(marginals), random_state=seed)
        print(f"{acf}, {marginal}: {time.perf_counter() - started:.0f} s\n{table.round(2)}", flush=True)


if __name__ == "__main__":
    for study in sys.argv[1:]:
        {"coverage": coverage, "alarms": alarms, "exact": exact, "choice": choice}[study]()
