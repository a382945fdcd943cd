"""Curves, series and fields with exact likelihoods, and the exact posterior of any such model."""

from collections.abc import Callable
from typing import Any

import numpy as np
from known_posteriors import Array, Model
from numpy.random import Generator
from scipy import special, stats

from sktre import Prior


class SharpModel(Model):
    """Prior draws hardly reach its posteriors, so they are weighed in rounds, each drawn around the last."""

    def weighted_draws(self, x: Array, size: int = 60_000, pilot: int = 4000) -> tuple[Array, Array, float]:
        """θ, their weights, and the log evidence."""
        rng, d = np.random.default_rng(0), len(self.prior.names)
        proposal = stats.multivariate_t(np.zeros(d), np.eye(d), df=6)
        for count in [pilot] * 8 + [size]:
            scores = proposal.rvs(count, random_state=rng).reshape(count, d).clip(-7, 7)
            theta = np.column_stack(
                [m.ppf(special.ndtr(s)) for m, s in zip(self.prior.marginals, scores.T, strict=True)]
            )
            log_weight = self.log_likelihood(theta, x) + stats.norm.logpdf(scores).sum(axis=1) - proposal.logpdf(scores)
            log_weight = np.nan_to_num(log_weight, nan=-np.inf)
            power = 1.0
            while 1 / ((weight := special.softmax(power * log_weight)) ** 2).sum() < 100:
                power /= 2
            proposal = stats.multivariate_t(weight @ scores, 1.3 * np.cov(scores.T, aweights=weight), df=6)
        return theta, special.softmax(log_weight), special.logsumexp(log_weight) - np.log(size)

    def quantiles(self, x: Array, levels: Array) -> Array:
        theta, weight, _ = self.weighted_draws(x)
        return np.quantile(theta, levels, axis=0, weights=weight, method="inverted_cdf")


def with_law(prior: dict, law: Callable[..., Any]) -> SharpModel:
    """Columns that are independent given θ, with the SciPy distribution `law(*θ)`."""

    def log_likelihood(theta: Array, x: Array) -> Array:
        frozen = law(*theta.T[..., None])
        return (frozen.logpdf(x) if hasattr(frozen.dist, "pdf") else frozen.logpmf(x)).sum(axis=1)

    return SharpModel(
        Prior(prior), lambda theta, rng: law(*theta.T[..., None]).rvs(random_state=rng), None, log_likelihood
    )


def markov(prior: dict, law: Callable[..., Any], length: int, first: float = 0.0) -> SharpModel:
    """A series whose next value has the distribution `law(last, *θ)`."""

    def simulate(theta: Array, rng: Generator) -> Array:
        values = [np.full(len(theta), first)]
        for _ in range(length):
            values.append(law(values[-1], *theta.T).rvs(random_state=rng))
        return np.column_stack(values[1:])

    def log_likelihood(theta: Array, x: Array) -> Array:
        frozen = law(np.r_[first, x[:-1]], *theta.T[..., None])
        return (frozen.logpdf(x) if hasattr(frozen.dist, "pdf") else frozen.logpmf(x)).sum(axis=1)

    return SharpModel(Prior(prior), simulate, None, log_likelihood)


def uniform(low: float, high: float) -> Any:
    return stats.uniform(low, high - low)


def _transect_root(theta: Array) -> Array:
    reach, size, noise = theta.T[..., None, None]
    distance = np.arange(15) - np.arange(15)[:, None]
    return np.linalg.cholesky(size**2 * np.exp(-(distance**2) / (2 * reach**2)) + noise**2 * np.eye(15))


def _transect_log_likelihood(theta: Array, x: Array) -> Array:
    root = _transect_root(theta)
    white = np.linalg.solve(root, np.tile(x[:, None], (len(theta), 1, 1)))[..., 0]
    return -(white**2).sum(axis=1) / 2 - np.log(np.diagonal(root, axis1=1, axis2=2)).sum(axis=1)


def _field_spectrum(theta: Array) -> Array:
    reach, smoothness, sd = theta.T[..., None, None]
    wave = 2 * np.cos(2 * np.pi * np.arange(16) / 16)
    spectrum = (reach**-2 + 4 - wave - wave[:, None]) ** -(smoothness + 1)
    return spectrum / spectrum.mean(axis=(1, 2), keepdims=True) * sd**2


def _field(theta: Array, rng: Generator) -> Array:
    return np.fft.ifft2(np.fft.fft2(rng.normal(size=(len(theta), 16, 16))) * np.sqrt(_field_spectrum(theta))).real


def _field_log_likelihood(theta: Array, x: Array) -> Array:
    spectrum = _field_spectrum(theta)
    return -(np.abs(np.fft.fft2(x)) ** 2 / 256 / spectrum + np.log(spectrum)).sum(axis=(1, 2)) / 2


RAW = {
    "long decay": with_law(
        {"k": stats.expon(0, 1.25)}, lambda k: stats.norm(3 * np.exp(-k * np.linspace(0, 5, 400)), 0.15)
    ),
    "transect": SharpModel(
        Prior({"reach": stats.loguniform(1, 10), "size": uniform(0.5, 2), "noise": uniform(0.1, 1)}),
        lambda theta, rng: (_transect_root(theta) @ rng.normal(size=(len(theta), 15, 1)))[..., 0],
        log_likelihood=_transect_log_likelihood,
    ),
    "ARCH": markov(
        {"phi": uniform(-0.8, 0.8), "omega": uniform(0.2, 2), "alpha": uniform(0, 0.8)},
        lambda last, phi, omega, alpha: stats.norm(phi * last, np.sqrt(omega + alpha * last**2)),
        300,
    ),
    "field": SharpModel(
        Prior({"reach": uniform(0.5, 4), "smoothness": uniform(0.5, 2), "sd": uniform(0.5, 2)}),
        _field,
        log_likelihood=_field_log_likelihood,
    ),
    "growth": with_law(
        {"r": uniform(0.2, 1.2), "K": stats.lognorm(0.5, scale=50), "s": uniform(0.05, 0.4)},
        lambda r, k, s: stats.lognorm(s, scale=k / (1 + (k - 1) * np.exp(-r * np.arange(2, 17, 2)))),
    ),
}


_HOURS = np.geomspace(0.25, 48, 20)
_WAVELENGTHS = np.linspace(-5, 5, 200)


def _concentration(absorption: Array, clearance: Array, volume: Array, spread: Array) -> Any:
    elimination = clearance / volume
    shape = np.exp(-elimination * _HOURS) - np.exp(-absorption * _HOURS)
    mean = 500 / volume * absorption / (absorption - elimination) * shape
    return stats.norm(mean, 0.05 + spread * mean)


# Written after the defaults were fixed, and never used to choose them.
UNSEEN_RAW = {
    "drug in plasma": with_law(
        {
            "absorption": stats.loguniform(0.7, 3),
            "clearance": stats.lognorm(0.3, scale=4),
            "volume": stats.lognorm(0.25, scale=40),
            "spread": uniform(0.05, 0.25),
        },
        _concentration,
    ),
    "absorption line": with_law(
        {
            "centre": stats.norm(0, 0.7),
            "width": uniform(0.5, 1.5),
            "depth": uniform(0.2, 0.8),
            "tilt": stats.norm(0, 0.02),
        },
        lambda centre, width, depth, tilt: stats.norm(
            (1 + tilt * _WAVELENGTHS) * (1 - depth / (1 + ((_WAVELENGTHS - centre) / width) ** 2)), 0.08
        ),
    ),
    "interest rate": markov(
        {"pull": uniform(0.05, 0.5), "level": uniform(2, 6), "volatility": uniform(0.1, 0.4)},
        lambda last, pull, level, volatility: stats.norm(
            last + pull * (level - last), volatility * np.abs(last) ** 0.5
        ),
        150,
        first=4.0,
    ),
}
