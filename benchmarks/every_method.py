"""Milliseconds for every public call, on a small and a large input: `python benchmarks/every_method.py [PART ...]`.

The parts are imports, estimators, posteriors, diagnostics, simulators, trawls and densities. The model is a damped
oscillation seen in noise, which no default was tuned to.
"""

import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from doc_tables import figure, publish
from scipy import stats
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler

import sktre
from sktre import diagnostics
from sktre.summaries import SeriesSummary
from sktre.trawl import TrawlSimulator, compare_trawls, fit_trawl, forecast, impute
from sktre.trawl.autocorrelations import AUTOCORRELATIONS
from sktre.trawl.marginals import MARGINALS

Timings = Iterator[tuple[str, str, Callable[[], Any]]]  # the row, the column and the work

PRIOR = sktre.Prior({"height": stats.gamma(6, scale=0.3), "damping": stats.uniform(0.1, 1), "pace": stats.norm(2, 0.3)})
TIMES = np.linspace(0, 3, 6)
IN_THE_MANUAL = [
    "`fit`, 10,000 simulations",
    "`sample`, 10,000 draws",
    "`describe`",
    "`predict`, 100 × x",
    "`log_prob`, 1,000 × (θ, x)",
]


def oscillation(theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(theta[:, :1] * np.exp(-theta[:, 1:2] * TIMES) * np.cos(theta[:, 2:] * TIMES), 0.2)


def pairs(n: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    theta = PRIOR.sample(n, random_state=seed)
    return theta, oscillation(theta, np.random.default_rng(seed))


@cache
def models() -> dict[str, Any]:
    telescope = sktre.TelescopingRatioEstimator(PRIOR, random_state=0)
    direct = {
        "telescope": telescope,
        "calibrated": sktre.CalibratedRatio(telescope),
        "Chebyshev": sktre.ChebyshevPosteriorSampler(sktre.CalibratedRatio(telescope)),
        "free head": clone(telescope).set_params(head="free"),
        "single": sktre.RatioEstimator(PRIOR, random_state=0),
        "likelihood": sktre.LikelihoodEstimator(PRIOR, random_state=0),
        "Gibbs": sktre.GibbsNormalSampler(mu_precision=1, tau_shape=2, tau_scale=1),
    }
    steps = [("simulate", sktre.Simulator(oscillation, random_state=0)), ("scale", StandardScaler())]
    return direct | {"Pipeline": sktre.Pipeline([*steps, ("posterior", clone(telescope))])}


def data(name: str, n: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    if name != "Gibbs":
        return pairs(n, seed)
    rng = np.random.default_rng(seed)
    mu, tau = rng.normal(size=(n, 1)), rng.gamma(2, size=(n, 1))
    return np.hstack([mu, tau]), rng.normal(mu, tau**-0.5, (n, 6))


def imports() -> Timings:
    for statement in "pass", "import sktre", "from sktre import Simulator", "from sktre import CalibratedRatio":
        yield f"`{statement}`", "new process", partial(subprocess.run, [sys.executable, "-c", statement], check=True)


def estimators() -> Timings:
    import sktre.training.fitting  # noqa: F401  (so that the first fit does not pay for importing torch)

    for name, model in models().items():
        theta, x = data(name, 1000, seed=1)
        for n in 1000, 10_000:
            yield f"`fit`, {n:,} simulations", name, partial(model.fit, *data(name, n, seed=0))
        for n in 100, 10_000:
            yield f"`sample`, {n:,} draws", name, partial(model.sample, x[0], n)
        for n in 3, 30:
            trials = oscillation(theta[:1].repeat(n, axis=0), np.random.default_rng(0)) if name != "Gibbs" else x[:n]
            yield f"`sample_pooled`, {n} trials", name, partial(model.sample_pooled, trials)
        yield "`describe`", name, partial(model.describe, x[0])
        by_row = {
            "`sample_batch` of 100": partial(model.sample_batch, n_samples=100),
            "`predict`": model.predict,
            "`predict`, the mode": partial(model.predict, statistic="mode"),
            "`predict_interval`": model.predict_interval,
        }
        for label, method in by_row.items():
            for n in 1, 100:
                yield f"{label}, {n} × x", name, partial(method, x[:n])
        for method in "log_prob", "log_ratio", "class_probability", "score":
            for n in 1, 1000:
                yield f"`{method}`, {n:,} × (θ, x)", name, partial(getattr(model, method), theta[:n], x[:n])


def posteriors() -> Timings:
    """Calls for one data set, of the model with a learned likelihood."""
    model = models()["likelihood"].fit(*pairs(10_000, seed=0))
    rng = np.random.default_rng(0)
    population = sktre.Population({"mu": stats.norm(2, 0.2)}, lambda h: {"pace": stats.norm(h["mu"], 0.1)})
    rivals = {"free": (oscillation, PRIOR), "slow": (lambda theta, rng: oscillation(theta * [1, 1, 0.9], rng), PRIOR)}
    for column, scale in ("small", 1), ("ten times as large", 10):
        theta, x = pairs(100 * scale, seed=1)
        trials = oscillation(theta[:1].repeat(10 * scale, axis=0), rng)
        groups = np.split(trials, 2 * scale)
        calls = {
            "`given(prior=)`, 1,000 draws": partial(model.given, x[0], prior={"pace": stats.norm(2, 0.2)}),
            "`given(fixed=)`, 1,000 draws": partial(model.given, x[0], fixed={"pace": theta[0, 2]}),
        }
        for label, given in calls.items():
            yield label, column, lambda given=given, n=1000 * scale: given().sample(n)
        yield "`log_likelihood`, 100 pairs", column, partial(model.log_likelihood, theta, x)
        yield "`given(trials=)`, 10 trials", column, lambda trials=trials: model.given(trials=trials).describe()
        yield "`given(groups=)`, 2 groups", column, lambda g=groups: model.given(groups=g, prior=population).describe()
        budget = {"n_simulations": 300 * scale, "random_state": 0}
        yield "`infer`, 300 runs", column, partial(sktre.infer, oscillation, PRIOR, x[0], **budget)
        yield "`compare`, 2 × 300 runs", column, partial(sktre.compare, rivals, x[0], **budget)


def trawls() -> Timings:
    for length in 300, 3000:
        (series,) = TrawlSimulator("exponential", "gamma", length).simulate([[0.3, 3, 2]], random_state=0)
        series[[50, 51, 200]] = np.nan
        column = f"{length:,} values"
        fitted = []
        fit = partial(fit_trawl, series, acf="exponential", n_simulations=5000, random_state=0)
        yield "`fit_trawl`, 5,000 series", column, lambda fit=fit, fitted=fitted: fitted.append(fit())
        model = fitted[0]
        yield "`describe`", column, partial(model.describe, series)
        yield "`forecast`, 14 steps", column, partial(forecast, model, series, 14)
        yield "`impute`", column, partial(impute, model, series)
        yield "`check`", column, partial(diagnostics.check, model, x_obs=series)
        work = partial(compare_trawls, series, ["exponential", "gamma"], "gamma", n_simulations=2000)
        yield "`compare_trawls`, 2 × 2,000 series", column, work


def checks() -> Timings:
    for name in "telescope", "calibrated", "Gibbs", "Pipeline":
        model = models()[name].fit(*data(name, 10_000, seed=0))
        for n in 100, 1000:
            theta, x = data(name, n, seed=1)
            for method in "coverage", "ranks", "classifier_metrics", "check", "coverage_scorer", "cross_entropy_scorer":
                yield f"`{method}`, {n:,} pairs", name, partial(getattr(diagnostics, method), model, theta, x)
    for n in 100, 10_000:
        model, x_obs, simulator = models()["telescope"], pairs(1, 1)[1][0], sktre.Simulator(oscillation)
        work = partial(diagnostics.predictive_check, model, x_obs, simulator, n_samples=n)
        yield f"`predictive_check`, {n:,} draws", "telescope", work
        yield f"`c2st`, {n:,} draws", "telescope", partial(diagnostics.c2st, *model.sample_batch([x_obs] * 2, n))


def simulators() -> Timings:
    for n in 100, 100_000:
        for label, function in ("", oscillation), (", row by row", lambda row, rng: oscillation(row[None], rng)[0]):
            simulator = sktre.Simulator(function, vectorized=not label)
            yield f"`Simulator`{label}", f"{n:,} values or rows", partial(simulator.simulate, pairs(n, 0)[0])
        families = [(acf, "gaussian") for acf in AUTOCORRELATIONS] + [("sup_ig", marginal) for marginal in MARGINALS]
        for acf, marginal in families:
            simulator = TrawlSimulator(acf, marginal, n)
            theta = [[0.7] * len(simulator.parameter_names)]
            yield f"trawl: {acf}, {marginal}", f"{n:,} values or rows", partial(simulator.simulate, theta)
        summarise = partial(SeriesSummary(increments=True).transform, simulator.simulate(theta))
        yield "`SeriesSummary`", f"{n:,} values or rows", summarise


def densities() -> Timings:
    for n in 1000, 30_000:
        first, second = pairs(n, 0)[1][:, :3], pairs(n, 1)[1][:, :3] + 0.1
        ratio, density, column = sktre.DensityRatio(random_state=0), sktre.RatioDensity(random_state=0), f"{n:,} rows"
        yield "`DensityRatio.fit`", column, partial(ratio.fit, first, second)
        yield "`DensityRatio.log_ratio`", column, partial(ratio.log_ratio, first)
        yield "`RatioDensity.fit`", column, partial(density.fit, first)
        yield "`RatioDensity.score_samples`", column, partial(density.score_samples, first)
        yield "`RatioDensity.sample`", column, partial(density.sample, n)
        curve = sktre.ChebyshevDensity(lambda t: 1 / (1 + t**4), (-9, 9))
        for method in "pdf", "cdf", "ppf":
            yield f"`ChebyshevDensity.{method}`", column, partial(getattr(curve, method), np.linspace(0, 1, n))
        yield "`Prior.sample`", column, partial(PRIOR.sample, n)
        yield "`Prior.log_prob`", column, partial(PRIOR.log_prob, PRIOR.sample(n))


def milliseconds(work: Callable[[], Any]) -> float:
    """The median of as many runs as start within a tenth of a second."""
    times: list[float] = []
    while sum(times) < 0.1:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return 1000 * float(np.median(times))


def main(*names: str) -> None:
    parts = {"imports": imports, "estimators": estimators, "posteriors": posteriors, "diagnostics": checks}
    parts |= {"simulators": simulators, "trawls": trawls, "densities": densities}
    warnings.simplefilter("ignore")
    for name in names or parts:
        table: dict[str, dict[str, str]] = {}
        for row, column, work in parts[name]():
            table.setdefault(row, {})[column] = figure(milliseconds(work))
        cells = pd.DataFrame.from_dict(table, orient="index").fillna("")
        publish(name, cells, is_whole=False)
        if name == "estimators":
            publish("every_method", cells.loc[IN_THE_MANUAL].drop(columns=["Gibbs", "Pipeline"]))


if __name__ == "__main__":
    main(*sys.argv[1:])
