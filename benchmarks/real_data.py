"""Four jobs for `infer`: three published data sets, and a prior that is far too wide.

The data and the reference posteriors are read from a folder: `lynx_hare.json`, `eight_schools.json` and their
`_posterior.csv` from posteriordb (Magnusson and others), and `flu_posterior.csv`, from particle MCMC.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from known_posteriors import Array
from numpy.random import Generator
from raw_data import with_law
from scipy import stats

from sktre import Prior

# British Medical Journal, 4 March 1978.
IN_BED = np.array([3, 8, 26, 76, 225, 298, 258, 233, 189, 128, 68, 29, 14, 4])
LEVELS = (np.arange(4000) + 0.5) / 4000


class Job(NamedTuple):
    """`exact` holds the quantiles at `LEVELS` of what `reported` makes of θ."""

    prior: Prior
    simulate: Callable[[Array, Generator], Array]
    x_obs: Array
    exact: Array
    n_simulations: int
    reported: Callable[[Array], Array] = np.asarray


def _quantiles(path: Path) -> Array:
    return np.quantile(pd.read_csv(path), LEVELS, axis=0)


def flu(folder: Path) -> Job:
    def simulate(theta: Array, rng: Generator) -> Array:
        beta, sigma, gamma, rho, k = theta.T
        susceptible, exposed, infectious = np.outer([761, 1, 1], np.ones(len(theta), int))
        days = []
        for _ in IN_BED:
            for _ in range(4):
                infected = rng.binomial(susceptible, 1 - np.exp(-beta * infectious / 763 / 4))
                fell_ill = rng.binomial(exposed, 1 - np.exp(-sigma / 4))
                recovered = rng.binomial(infectious, 1 - np.exp(-gamma / 4))
                susceptible = susceptible - infected
                exposed = exposed + infected - fell_ill
                infectious = infectious + fell_ill - recovered
            days.append(rng.negative_binomial(k, k / (k + rho * infectious + 0.1)))
        return np.column_stack(days)

    ranges = {"beta": (1, 7), "sigma": (0.5, 4.5), "gamma": (0.1, 0.9), "rho": (0.5, 0.5)}
    prior = Prior({name: stats.uniform(*ends) for name, ends in ranges.items()} | {"k": stats.loguniform(2, 200)})
    return Job(prior, simulate, IN_BED, _quantiles(folder / "flu_posterior.csv"), 2000)


def lynx_and_hare(folder: Path) -> Job:
    def simulate(theta: Array, rng: Generator) -> Array:
        alpha, beta, gamma, delta = theta.T[:4]

        def rate(logs: Array) -> Array:
            hares, lynxes = np.exp(logs.clip(max=30))
            return np.array([alpha - beta * lynxes, delta * hares - gamma])

        step = 0.05
        path = [state := np.log(theta.T[4:6])]
        for _ in range(20):
            for _ in range(20):
                k1 = rate(state)
                k2 = rate(state + step / 2 * k1)
                k3 = rate(state + step / 2 * k2)
                state = state + step / 6 * (k1 + 2 * k2 + 2 * k3 + rate(state + step * k3))
            path.append(state)
        logs = np.stack(path).transpose(2, 0, 1)
        return rng.lognormal(logs.clip(-300, 300), theta[:, None, 6:])

    def positive(mean: float, sd: float) -> Any:
        return stats.truncnorm(-mean / sd, np.inf, mean, sd)

    data = json.loads((folder / "lynx_hare.json").read_text(encoding="utf-8"))
    rates = [positive(1, 0.5), positive(0.05, 0.05)] * 2
    prior = Prior(rates + [stats.lognorm(1, scale=10)] * 2 + [stats.lognorm(1, scale=np.exp(-1))] * 2)
    pelts = np.array([data["y_init"], *data["y"]])
    return Job(prior, simulate, pelts, _quantiles(folder / "lynx_hare_posterior.csv"), 20_000)


def eight_schools(folder: Path) -> Job:
    """With each school's effect in sds from the mean."""

    def effects_first(theta: Array) -> Array:
        return np.hstack([theta[:, :1] + theta[:, 1:2] * theta[:, 2:], theta[:, :2]])

    def simulate(theta: Array, rng: Generator) -> Array:
        return rng.normal(effects_first(theta)[:, :8], data["sigma"])

    data = json.loads((folder / "eight_schools.json").read_text(encoding="utf-8"))
    prior = Prior([stats.norm(0, 5), stats.halfcauchy(0, 5)] + [stats.norm()] * 8)
    exact = _quantiles(folder / "eight_schools_posterior.csv")
    return Job(prior, simulate, np.array(data["y"]), exact, 10_000, effects_first)


class Funnel:
    """The joint prior of the eight effects themselves, their mean and their sd."""

    def sample(self, n: int, rng: Generator) -> Array:
        mean = rng.normal(0, 5, (n, 1))
        sd = 5 * np.abs(rng.standard_cauchy((n, 1)))
        return np.hstack([rng.normal(mean, sd, (n, 8)), mean, sd])

    def log_prob(self, theta: Array) -> Array:
        effects = stats.norm.logpdf(theta[:, :8], theta[:, 8:9], theta[:, 9:]).sum(axis=1)
        return effects + stats.norm.logpdf(theta[:, 8], 0, 5) + stats.halfcauchy.logpdf(theta[:, 9], 0, 5)


def eight_schools_centred(folder: Path) -> Job:
    sds = json.loads((folder / "eight_schools.json").read_text(encoding="utf-8"))["sigma"]
    changes = {"prior": Prior(Funnel()), "simulate": lambda theta, rng: rng.normal(theta[:, :8], sds)}
    return eight_schools(folder)._replace(reported=np.asarray, **changes)


def wide_prior(folder: Path) -> Job:
    times = np.linspace(0.05, 5, 100)
    model = with_law({"k": stats.uniform(0.02, 399.98)}, lambda k: stats.norm(k * times / (5 + k * times), 0.05))
    x_obs = model.simulate(np.ones((2, 1)), np.random.default_rng(0))[0]
    return Job(model.prior, model.simulate, x_obs, model.quantiles(x_obs, LEVELS), 1000)


JOBS = {job.__name__: job for job in (flu, lynx_and_hare, eight_schools, eight_schools_centred, wide_prior)}
