"""Can `infer` be trusted on 500 runs, and does its check know when not? `python benchmarks/small_budget.py`.

`accuracy` makes one call for each of many data sets from the prior, and compares it with the exact posterior.
`misfit` spoils a curve in three ways, and gives `robust=True` 1,000 runs.
Either may follow the command, with the number of calls for each model.
"""

import sys
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from known_posteriors import ORDINARY, Array, Model, distance, levels_of
from raw_data import RAW, uniform, with_law
from scipy import stats

from sktre import infer

_TIMES = np.linspace(0, 5, 30)
_FEW_TIMES = np.linspace(0.1, 3, 12)


def _on_prior_draws(sharp: Model) -> Model:
    """With the exact posterior from a million weighted draws, which miss no mode."""
    return Model(sharp.prior, sharp.simulate, None, sharp.log_likelihood)


def _hill(a: Array, b: Array, c: Array, d: Array, e: Array, s: Array) -> Any:
    return stats.norm(a + b / (1 + (c / _FEW_TIMES) ** d) - e * _FEW_TIMES, s)


def curve_at(times: Array) -> Model:
    prior = {"height": uniform(1, 5), "rate": stats.lognorm(0.5), "floor": stats.norm(0, 0.5)}
    return with_law(prior, lambda height, rate, floor: stats.norm(floor + height * np.exp(-rate * times), 0.1))


CURVE = curve_at(_TIMES)
MODELS = {
    "two unequal modes": _on_prior_draws(
        with_law(
            {"a": stats.norm(0.6, 1), "b": uniform(-2, 2)},
            lambda a, b: stats.norm(np.hstack([a**2, b + a**2, b]), 0.15),
        )
    ),
    "curve": CURVE,
    "gamma-Poisson": ORDINARY["gamma-Poisson"],
    "mean and sd": ORDINARY["mean and sd"],
    "growth": RAW["growth"],
    "transect": RAW["transect"],
    # The last two are too hard for so few runs, so that the check has something to find.
    "ringing": _on_prior_draws(
        with_law(
            {"frequency": uniform(1, 25), "phase": uniform(0, 6.28), "decay": uniform(0.1, 1)},
            lambda frequency, phase, decay: stats.norm(
                np.sin(frequency * _FEW_TIMES + phase) * np.exp(-decay * _FEW_TIMES), 0.2
            ),
        )
    ),
    "Hill curve": with_law(
        {
            "a": stats.norm(0, 3),
            "b": uniform(1, 20),
            "c": stats.lognorm(0.7),
            "d": uniform(1, 6),
            "e": uniform(0, 3),
            "s": stats.loguniform(0.02, 0.5),
        },
        _hill,
    ),
}


def _call(model: Model, x_obs: Array, seed: int, n_simulations: int = 500, robust: bool = False) -> tuple:
    with warnings.catch_warnings(action="ignore"):
        posterior = infer(
            model.simulate, model.prior, x_obs, n_simulations=n_simulations, robust=robust, random_state=seed
        )
    return posterior, posterior.sample(4000, seed), posterior.check()


def _covered(draws: Array, theta: Array) -> float:
    low, high = np.quantile(draws, [0.05, 0.95], axis=0)
    return ((low <= theta) & (theta <= high)).mean()


def accuracy(model: Model, seeds: range) -> Iterator[dict]:
    for seed in seeds:
        theta, x = (part[0] for part in model.pairs(2, seed))
        _, draws, report = _call(model, x, seed)
        exact = model.quantiles(x, levels_of(draws))
        yield {
            "error": distance(draws, exact),
            "estimate": report.metrics["error"].max(),
            "covered": _covered(draws, theta),
            "by the exact": _covered(exact, theta),
            "inaccurate": not report.findings[0].passed,
            "misfit": not report.findings[1].passed,
        }


def misfit(seeds: range) -> Iterator[dict]:
    """Whether each fault is caught, and how far `robust=True` is from the exact posterior without the wild value."""
    for seed in seeds:
        theta, x = (part[0] for part in CURVE.pairs(2, seed))
        mean = theta[2] + theta[0] * np.exp(-theta[1] * _TIMES)
        is_wild = np.arange(len(x)) == seed * 7 % len(x)
        wild = x + is_wild * (-1) ** seed * [0.8, 3, 100][seed % 3]
        _, _, report = _call(CURVE, wild, seed)
        posterior, draws, _ = _call(CURVE, wild, seed, 1000, robust=True)
        name = f"x[{is_wild.argmax()}]"
        yield {
            "wild value caught": not report.findings[1].passed,
            "and named first": report.unusual_features[:1] == [name],
            "set aside alone": posterior.set_aside == [name],
            "robust error": curve_at(_TIMES[~is_wild]).error(draws, x[~is_wild]),
            "missing term caught": not _call(CURVE, x + 0.15 * np.sin(3 * _TIMES), seed)[2].findings[1].passed,
            "double noise caught": not _call(CURVE, 2 * x - mean, seed)[2].findings[1].passed,
        }


def main(study: str = "accuracy", n_calls: str = "13", first_seed: str = "0") -> None:
    seeds = range(int(first_seed), int(first_seed) + int(n_calls))
    if study == "misfit":
        table = pd.DataFrame(misfit(seeds))
        print(table.round(2).to_string(), table.mean().round(2).to_string(), sep="\n")
        return
    # Each model has seeds of its own, or their truths would lie at the same quantiles of their priors.
    own_seeds = (range(seeds.start + 100 * k, seeds.stop + 100 * k) for k in range(1, len(MODELS) + 1))
    table = pd.concat({name: pd.DataFrame(accuracy(model, next(own_seeds))) for name, model in MODELS.items()})
    print(table.groupby(level=0, sort=False).mean().round(2).to_string())
    print(f"{len(table)} calls: {table['misfit'].sum()} called a misfit", table.mean().round(3).to_string(), sep="\n")
    for query in ("error > 0.5", "error <= 0.15"):
        print(f"{query}: {table.query(query)['inaccurate'].sum()} of {len(table.query(query))} flagged")


if __name__ == "__main__":
    main(*sys.argv[1:])
