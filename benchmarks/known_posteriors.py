"""Small models whose posteriors are known, and the distance of draws from them. The tests use them too."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import special, stats

from sktre import Prior

Array = np.ndarray


@dataclass
class Model:
    """`log_likelihood(theta, x)` takes many θ and one x; `marginals(x)` are SciPy distributions."""

    prior: Prior
    simulate: Callable[[Array, Generator], Array]
    marginals: Callable[[Array], list[Any]] | None = None
    log_likelihood: Callable[[Array, Array], Array] | None = None

    def pairs(self, n: int, seed: int) -> tuple[Array, Array]:
        theta = self.prior.sample(n, random_state=seed)
        return theta, self.simulate(theta, np.random.default_rng(seed))

    def quantiles(self, x: Array, levels: Array) -> Array:
        """Quantiles of each exact marginal, `(len(levels), d)`: in closed form, or by weighting prior draws."""
        if self.marginals is not None:
            return np.column_stack([marginal.ppf(levels) for marginal in self.marginals(x)])
        theta = self._prior_draws
        weight = special.softmax(self.log_likelihood(theta, x))
        theta, weight = theta[weight > 1e-10], weight[weight > 1e-10]
        order = np.argsort(theta, axis=0)
        ranks = [np.searchsorted(np.cumsum(weight[o]) / weight.sum(), levels) for o in order.T]
        return np.column_stack([theta[o[r], j] for j, (o, r) in enumerate(zip(order.T, ranks, strict=True))])

    @cached_property
    def _prior_draws(self) -> Array:
        return self.prior.sample(1_000_000, random_state=12345)

    def error(self, draws: Array, x: Any) -> float:
        return distance(draws, self.quantiles(np.atleast_1d(x), levels_of(draws)))


def levels_of(draws: Array) -> Array:
    return (np.arange(len(draws)) + 0.5) / len(draws)


def distance(draws: Array, exact: Any) -> float:
    """Wasserstein-1 distance of the worst marginal, in its sds. `exact` is quantiles, or distributions."""
    if isinstance(exact, list):
        exact = np.column_stack([marginal.ppf(levels_of(draws)) for marginal in exact])
    return float((np.abs(np.sort(draws, axis=0) - exact).mean(axis=0) / exact.std(axis=0)).max())


def noisy(sd: float) -> Callable[[Array, Generator], Array]:
    return lambda theta, rng: rng.normal(theta, sd)


def _mean_and_sd(theta: Array, rng: Generator) -> Array:
    sample = rng.normal(theta[:, :1], theta[:, 1:], (len(theta), 20))
    return np.column_stack([sample.mean(axis=1), sample.std(axis=1)])


_TIMES = np.linspace(0, 3, 8)
_DOSES = np.linspace(-2, 2, 5)


def _decay(theta: Array) -> Array:
    return theta[:, :1] * np.exp(-theta[:, 1:2] * _TIMES) + theta[:, 2:]


def _response(theta: Array) -> Array:
    return special.expit(theta[:, :1] + theta[:, 1:] * _DOSES)


G = Model(Prior({"theta": stats.norm(0, 1)}), noisy(0.5), lambda x: [stats.norm(0.8 * x[0], 0.2**0.5)])

ORDINARY = {
    "normal means": Model(
        Prior([stats.norm(0, 1), stats.norm(10, 2), stats.norm(-3, 0.5)]),
        noisy(0.5),
        lambda x: [
            stats.norm((m / v + 4 * y) / (1 / v + 4), (1 / v + 4) ** -0.5)
            for m, v, y in zip((0, 10, -3), (1, 4, 0.25), x, strict=True)
        ],
    ),
    "gamma-Poisson": Model(
        Prior({"first": stats.gamma(2), "second": stats.gamma(5, scale=2)}),
        lambda theta, rng: rng.poisson(theta * [5, 1]),
        lambda x: [stats.gamma(2 + x[0], scale=1 / 6), stats.gamma(5 + x[1], scale=1 / 1.5)],
    ),
    "beta-binomial": Model(
        Prior({"p": stats.beta(2, 3), "q": stats.uniform(0, 1)}),
        lambda theta, rng: rng.binomial([30, 12], theta),
        lambda x: [stats.beta(2 + x[0], 33 - x[0]), stats.beta(1 + x[1], 13 - x[1])],
    ),
    "mean and sd": Model(
        Prior({"mean": stats.t(5), "sd": stats.lognorm(0.5)}),
        _mean_and_sd,
        log_likelihood=lambda t, x: -20 * np.log(t[:, 1]) - 10 * (x[1] ** 2 + (x[0] - t[:, 0]) ** 2) / t[:, 1] ** 2,
    ),
    "decay curve": Model(
        Prior(
            {
                "height": stats.lognorm(0.4, scale=2),
                "rate": stats.uniform(0.2, 2),
                "floor": stats.norm(0, 0.5),
            }
        ),
        lambda theta, rng: rng.normal(_decay(theta), 0.3),
        log_likelihood=lambda theta, x: -((x - _decay(theta)) ** 2).sum(axis=1) / 0.18,
    ),
    "dose response": Model(
        Prior({"intercept": stats.logistic(0, 0.7), "slope": stats.halfnorm(0, 1.5)}),
        lambda theta, rng: rng.binomial(15, _response(theta)),
        log_likelihood=lambda theta, x: np.log(_response(theta)) @ x + np.log1p(-_response(theta)) @ (15 - x),
    ),
}


def _with_normal_noise(prior: list[Any], mean: Callable[[Array], Array], sd: Callable[[Array], Any]) -> Model:
    return Model(
        Prior(prior),
        lambda theta, rng: rng.normal(mean(theta), sd(theta)),
        log_likelihood=lambda theta, x: stats.norm.logpdf(x, mean(theta), sd(theta)).sum(axis=1),
    )


# Written after the defaults were fixed, and never used to choose them.
UNSEEN = {
    "correlated means": Model(
        Prior([stats.norm(0, 1)] * 3),
        lambda theta, rng: rng.normal(theta.cumsum(axis=1), 0.7),
        log_likelihood=lambda theta, x: -((x - theta.cumsum(axis=1)) ** 2).sum(axis=1) / 0.98,
    ),
    "waiting times": Model(
        Prior([stats.gamma(3), stats.expon(scale=2)]),
        lambda theta, rng: rng.gamma([6, 10], 1 / theta),
        lambda x: [stats.gamma(9, scale=1 / (1 + x[0])), stats.gamma(11, scale=1 / (0.5 + x[1]))],
    ),
    "three outcomes": Model(
        Prior([stats.beta(2, 2), stats.uniform(0, 1)]),
        lambda theta, rng: np.column_stack(
            [first := rng.binomial(40, theta[:, 0]), rng.binomial(40 - first, theta[:, 1])]
        ),
        lambda x: [stats.beta(2 + x[0], 42 - x[0]), stats.beta(1 + x[1], 41 - x[0] - x[1])],
    ),
    "signal and background": Model(
        Prior([stats.uniform(0, 30), stats.gamma(4, scale=3)]),
        lambda theta, rng: rng.poisson(theta @ [[1, 0], [1, 2]]),
        log_likelihood=lambda theta, x: stats.poisson.logpmf(x, theta @ [[1, 0], [1, 2]]).sum(axis=1),
    ),
    "logistic growth": _with_normal_noise(
        [stats.lognorm(0.3, scale=5), stats.uniform(0.8, 1.2)],
        lambda theta: theta[:, :1] * special.expit(theta[:, 1:] * _TIMES - 2),
        lambda theta: 0.4,
    ),
    "line with unknown noise": _with_normal_noise(
        [stats.uniform(-2, 4), stats.norm(1, 0.5), stats.lognorm(0.3, scale=0.6)],
        lambda theta: theta[:, :1] + theta[:, 1:2] * _TIMES,
        lambda theta: theta[:, 2:],
    ),
}
