"""Inputs that trip inference tools, each with its right answer: `python benchmarks/hard_cases.py [word]`.

It prints each case's distance from the exact posterior in its sds, for the worst parameter. The tests run these cases.
"""

import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from known_posteriors import Array, G, Model, distance, levels_of, noisy
from numpy.random import Generator
from scipy import special, stats

from sktre import CalibratedRatio, ChebyshevPosteriorSampler, Prior, RatioEstimator, TelescopingRatioEstimator


@dataclass
class Case:
    """`learn` hides the prior from the estimator. `view` maps θ to the scale on which errors are measured."""

    model: Model
    x_obs: Any
    n: int = 10_000
    learn: bool = False
    view: Callable[[Array], Array] = np.asarray

    def fit(self, make: Callable[[Any], Any], n: int | None = None) -> Any:
        return make("learn" if self.learn else self.model.prior).fit(*self.model.pairs(n or self.n, seed=0))

    def error(self, estimator: Any) -> float:
        draws = estimator.sample(self.x_obs, 10_000, random_state=0)
        return distance(self.view(draws), self.view(self.model.quantiles(np.atleast_1d(self.x_obs), levels_of(draws))))


class Triangle:
    """Uniform on θ₁, θ₂ > 0 with θ₁ + θ₂ < 1."""

    def sample(self, n: int, random_state: int | None = None) -> Array:
        return np.random.default_rng(random_state).dirichlet([1, 1, 1], n)[:, :2]

    def log_prob(self, theta: Array) -> Array:
        return np.where((theta > 0).all(axis=1) & (theta.sum(axis=1) < 1), np.log(2), -np.inf)


def exact(prior: Any, simulate: Callable[[Array, Generator], Array], *marginals: Any) -> Model:
    return Model(Prior(prior), simulate, lambda x: list(marginals))


def weighted(
    prior: Any, simulate: Callable[[Array, Generator], Array], log_likelihood: Callable[[Array, Array], Array]
) -> Model:
    return Model(Prior(prior), simulate, log_likelihood=log_likelihood)


def around(prior: Any, mean: Callable[[Array], Array], noise: Any) -> Model:
    """x = mean(θ) + noise."""
    return weighted(
        prior,
        lambda theta, rng: mean(theta) + noise.rvs(mean(theta).shape, random_state=rng),
        lambda theta, x: noise.logpdf(x - mean(theta)).sum(axis=1),
    )


def repeats(prior: Any, law: Callable[[Array], Any], count: int, truth: list[float]) -> Case:
    """x is `count` independent values from `law(θ)`."""

    def log_likelihood(theta: Array, x: Array) -> Array:
        frozen = law(theta)
        return sum(frozen.logpdf(v) if hasattr(frozen.dist, "pdf") else frozen.logpmf(v) for v in x)[:, 0]

    model = weighted(prior, lambda theta, rng: law(theta).rvs((len(theta), count), random_state=rng), log_likelihood)
    return Case(model, model.simulate(np.array([truth]), np.random.default_rng(1))[0])


def g_with(extra: Callable[[Array, Generator], Array], n: int = 10_000) -> Case:
    """Model G at x = 1, with further columns that say nothing new."""

    def simulate(theta: Array, rng: Generator) -> Array:
        return np.hstack([x := rng.normal(theta, 0.5), extra(x, rng)])

    x_obs = np.r_[1, extra(np.ones((1, 1)), np.random.default_rng(1))[0]]
    return Case(exact(G.prior.marginals, simulate, G_POSTERIOR), x_obs, n)


def failing(theta: Array, rng: Generator) -> Array:
    return np.where(rng.random(theta.shape) < np.exp(-((theta + 1) ** 2) / 2), rng.normal(theta, 0.5), np.nan)


def hierarchy(theta: Array, rng: Generator) -> Array:
    return rng.normal(rng.normal(theta[:, :1], theta[:, 1:], (len(theta), 8)), ERRORS)


def regression(theta: Array, rng: Generator) -> Array:
    covariate = rng.normal(size=(len(theta), 10))
    return np.stack([covariate, rng.normal(theta[:, :1] + theta[:, 1:] * covariate, 1)], axis=-1).reshape(-1, 20)


def autoregression(theta: Array, rng: Generator) -> Array:
    x = rng.normal(size=(len(theta), 8))
    for t in range(1, 8):
        x[:, t] += theta[:, 0] * x[:, t - 1]
    return x


G_POSTERIOR = stats.norm(0.8, 0.2**0.5)
UNIT, NORMAL, BOX = stats.uniform(0, 1), stats.norm(0, 1), stats.uniform(-2, 4)
ERRORS, TIMES = np.linspace(0.5, 1.2, 8), np.linspace(0, 1, 8)
ON_TRIANGLE = weighted(
    Triangle(), lambda t, rng: rng.binomial(10, t[:, 0]), lambda t, x: stats.binom.logpmf(x[0], 10, t[:, 0])
)

KNOWN_TRAPS = {
    "failed runs": Case(exact([NORMAL], failing, stats.norm(0.5, 6**-0.5)), 1.0),
    "mass on an edge": Case(exact([UNIT] * 5, noisy(0.1), *[stats.halfnorm(0, 0.1)] * 5), np.zeros(5)),
    "narrow peak": Case(exact([stats.uniform(-100, 200)], noisy(0.01), stats.norm(37.3, 0.01)), 37.3),
    "constant columns": g_with(lambda x, rng: np.tile([7, 0.1], (len(x), 1))),
    "orders of magnitude": Case(
        weighted(
            [stats.loguniform(0.1, 1e6)],
            lambda t, rng: rng.poisson(t),
            lambda t, x: stats.poisson.logpmf(x[0], t[:, 0]),
        ),
        3,
    ),
    "beyond float32": Case(exact([stats.uniform(1e8, 1)], noisy(0.05), stats.norm(1e8 + 0.5, 0.05)), 1e8 + 0.5),
    "one parameter": Case(exact([stats.gamma(2)], lambda t, rng: rng.poisson(t[:, 0]), stats.gamma(6, scale=0.5)), 4),
    "discrete": Case(around([stats.randint(1, 6)], np.asarray, stats.norm(0, 0.5)), 2.25),
    "discrete and continuous": Case(
        around([NORMAL, stats.randint(1, 6), UNIT], lambda t: t + 0.3 * t[:, [1, 2, 0]], stats.norm(0, 0.5)),
        [1, 2.4, 0.5],
    ),
    "dependent prior": Case(ON_TRIANGLE, 3),
    "learned prior": Case(ON_TRIANGLE, 3, learn=True),
    "duplicated columns": g_with(lambda x, rng: np.hstack([x, -3 * x, x + 5])),
    "noise columns": g_with(lambda x, rng: rng.normal(size=(len(x), 50))),
    "heavy-tailed noise columns": g_with(lambda x, rng: rng.standard_cauchy((len(x), 20))),
    "x says nothing": Case(
        exact([stats.gamma(2), UNIT], lambda t, rng: rng.normal(size=(len(t), 30)), stats.gamma(2), UNIT),
        np.full(30, 0.5),
    ),
}

SCIENTISTS_MODELS = {
    "hierarchical": Case(
        weighted(
            [NORMAL, stats.halfnorm()],
            hierarchy,
            lambda t, x: stats.norm.logpdf(x, t[:, :1], np.hypot(t[:, 1:], ERRORS)).sum(axis=1),
        ),
        [1.1, -0.3, 0.6, 1.9, 0.2, -0.8, 1.4, 0.5],
    ),
    "censored": Case(
        weighted(
            [stats.lognorm(0.6)],
            lambda t, rng: np.minimum(rng.exponential(1 / t, (len(t), 8)), 1),
            lambda t, x: (x < 1).sum() * np.log(t[:, 0]) - t[:, 0] * x.sum(),
        ),
        [0.2, 1, 0.7, 1, 0.05, 0.4, 1, 0.9],
    ),
    "periodic phase": Case(
        around([stats.uniform(-np.pi, 2 * np.pi)], lambda t: np.hstack([np.cos(t), np.sin(t)]), stats.norm(0, 0.3)),
        [-1, 0.15],
    ),
    "von Mises prior": Case(around([stats.vonmises(1, loc=2)], np.sin, stats.norm(0, 0.2)), 0.6),
    "unknown frequency": Case(
        around(
            [stats.uniform(2, 18), stats.uniform(0.5, 1)],
            lambda t: t[:, 1:] * np.sin(t[:, :1] * TIMES),
            stats.norm(0, 0.3),
        ),
        np.sin(9 * TIMES),
    ),
    "two modes": Case(around([BOX], np.square, stats.norm(0, 0.1)), 1.5),
    "six modes": Case(around([stats.uniform(0, 6 * np.pi)], np.sin, stats.norm(0, 0.1)), 0.3),
    "ring": Case(around([BOX, BOX], lambda t: np.hypot(t[:, :1], t[:, 1:]), stats.norm(0, 0.1)), 1.2),
    "only the sum is known": Case(around([NORMAL, NORMAL], lambda t: t[:, :1] + t[:, 1:], stats.norm(0, 0.02)), 0.7),
    "only the product is known": Case(
        around([stats.lognorm(0.5)] * 2, lambda t: t[:, :1] * t[:, 1:], stats.norm(0, 0.05)), 1.3
    ),
    "30 parameters": Case(
        exact([NORMAL] * 30, noisy(0.5), *[G_POSTERIOR, stats.norm(0, 0.2**0.5), stats.norm(-0.8, 0.2**0.5)] * 10),
        [1, 0, -1] * 10,
    ),
    "200 simulations": Case(G, 1.0, n=200),
    "5,000 columns of noise": g_with(lambda x, rng: rng.normal(size=(len(x), 4999)), n=3000),
    "5,000 repeats": Case(
        exact([NORMAL], lambda t, rng: rng.normal(t, 0.5 * 5000**0.5, (len(t), 5000)), G_POSTERIOR),
        1 + stats.zscore(np.random.default_rng(1).normal(size=5000)) * 0.5 * 5000**0.5,
        3000,
    ),
    "raw normal sample": repeats(
        [stats.norm(0, 2), stats.gamma(3, scale=0.5)], lambda t: stats.norm(t[:, :1], t[:, 1:]), 30, [0.5, 1.2]
    ),
    "Cauchy sample": repeats([BOX, stats.uniform(0.3, 2)], lambda t: stats.cauchy(t[:, :1], t[:, 1:]), 15, [0.5, 1]),
    "largest of a uniform": repeats([stats.pareto(3)], lambda t: stats.uniform(0, t), 10, [1.4]),
    "overdispersed counts": repeats(
        [stats.uniform(1, 9), stats.beta(3, 3)], lambda t: stats.nbinom(t[:, :1], t[:, 1:]), 20, [4, 0.5]
    ),
    "random covariates": Case(
        weighted(
            [NORMAL, NORMAL],
            regression,
            lambda t, x: stats.norm.logpdf(x[1::2], t[:, :1] + t[:, 1:] * x[::2]).sum(axis=1),
        ),
        regression(np.array([[0.5, -0.7]]), np.random.default_rng(1))[0],
    ),
    "autoregression": Case(
        weighted(
            [stats.uniform(-0.9, 1.8)], autoregression, lambda t, x: stats.norm.logpdf(x[1:], t * x[:-1]).sum(axis=1)
        ),
        autoregression(np.array([[0.5]]), np.random.default_rng(1))[0],
    ),
    "change point": Case(
        around(
            [stats.randint(1, 8), stats.uniform(0.5, 1.5)],
            lambda t: t[:, 1:] * (np.arange(8) >= t[:, :1]),
            stats.norm(0, 0.5),
        ),
        [0.1, -0.3, 0.4, 0.6, 1.2, 0.8, 1.3, 0.9],
    ),
    "model choice": Case(
        around(
            [stats.bernoulli(0.3), NORMAL],
            lambda t: np.hstack([t[:, 1:], t[:, :1] * (t[:, 1:] + 1)]),
            stats.norm(0, 0.5),
        ),
        [0.5, 0.9],
    ),
    "population size": Case(
        weighted(
            [stats.randint(10, 1000)],
            lambda t, rng: rng.binomial(t.astype(int), 0.3),
            lambda t, x: stats.binom.logpmf(x[0], t[:, 0], 0.3),
        ),
        60,
    ),
    "Cauchy prior": Case(around([stats.cauchy()], np.asarray, NORMAL), 2.0),
    "outliers": Case(around([NORMAL], lambda t: t * [1, 0.7, 1.5], stats.t(1.5, scale=0.3)), [0.6, 0.2, 1.1]),
    "saturating sensor": Case(around([stats.expon()], lambda t: special.expit(4 * t - 3), stats.norm(0, 0.02)), 0.4),
    "sharp and skewed": Case(around([stats.gamma(2)], np.asarray, stats.norm(0, 0.01)), 1.5),
    "large counts": Case(KNOWN_TRAPS["orders of magnitude"].model, 2000),
}

ESTIMATORS = {
    "telescope": lambda prior: TelescopingRatioEstimator(prior, random_state=0),
    "full stack": lambda prior: ChebyshevPosteriorSampler(
        CalibratedRatio(TelescopingRatioEstimator(prior, random_state=0))
    ),
    "free head": lambda prior: TelescopingRatioEstimator(prior, head="free", random_state=0),
    "RatioEstimator": lambda prior: RatioEstimator(prior, random_state=0),
}


def main(word: str = "", *labels: str) -> None:
    labels = labels or tuple(ESTIMATORS)
    print(f"{'':28}", *(f"{label:>16}" for label in labels))
    for name, case in (KNOWN_TRAPS | SCIENTISTS_MODELS).items():
        if word in name:
            cells, seen = [], set()
            for label in labels:
                with warnings.catch_warnings(record=True, action="always") as caught:
                    started = time.perf_counter()
                    cells.append(
                        f"{case.error(case.fit(ESTIMATORS[label])):8.3f} {time.perf_counter() - started:5.1f} s"
                    )
                seen |= {warning.category.__name__ for warning in caught}
            print(f"{name:28}", *cells, *seen, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
