"""Counts: binomial out of N, Poisson where N is infinite, or negative binomial.

    log q(x) = x η − N log(1 + e^η) + log C(N, x),    or    x η − e^η − log x!

η is the location. It is written as y + δ, where y is the link of the count itself, so that nothing large cancels.
"""

from typing import ClassVar, Self

import numpy as np
from scipy import special, stats

from sktre._backend import Tensor, namespace
from sktre._backend import special as special_functions
from sktre._network import Weights
from sktre._saving import learned
from sktre.data.validation import Array
from sktre.likelihood.curve import MeanCurve
from sktre.likelihood.curve_of_counts import curve_of_counts
from sktre.likelihood.noise import Prediction

_ATOM_SHARE = 0.002
_LIMIT = 4.0  # standard errors
_LARGEST_DISPERSED = 2000
_FARTHEST = 30.0
_LONGEST_STEP = 5.0  # of one value, in Newton's method


@learned("count_noise")
class CountNoise:
    """`size` is N for each column, or None."""

    size: Array | None

    has_free_scale: ClassVar = False

    @classmethod
    def candidates(cls, x: Array) -> list[Self]:
        """Binomial noise if the counts keep reaching a ceiling, and else Poisson noise."""
        if x.min() < 0 or (x != np.round(x)).any():
            return []
        highest = np.maximum(x.max(axis=0), 1)
        reaches = ((x == highest).sum(axis=0) > max(_ATOM_SHARE * len(x), 2)) | (highest == 1)
        if (x == highest.max()).mean() > max(_ATOM_SHARE, 2 / x.size) and not reaches.all():
            return [cls(np.full(len(highest), highest.max()))]
        return [cls(highest if reaches.all() else None)]

    def binomial(self, x: Array, location: Array) -> Self | None:
        """Where counts never reach their ceiling N, it shows in their variance, which is mean − mean² / N."""
        if self.size is not None:
            return None
        mean = np.exp(location.clip(-_FARTHEST, _FARTHEST))
        shortfall = (mean - np.minimum((x - mean) ** 2, 16 * mean + 16)).sum(axis=1)
        if shortfall.sum() < _LIMIT * np.sqrt((shortfall**2).sum()):
            return None
        return type(self)(np.full(x.shape[1], np.ceil(max((mean**2).sum() / shortfall.sum(), 1.5 * x.max()))))

    def warp(self, x: Array) -> Array:
        return np.log(self._mean(x)) if self.size is None else special.logit(self._mean(x) / self.size)

    def mean_curve(self, inputs: Array, limits: Array, x: Array, n_groups: int, wider: Array) -> MeanCurve:
        def linearise(location: Array) -> tuple[Array, Array]:
            location = location.clip(-_FARTHEST, _FARTHEST)
            mean = np.exp(location) if self.size is None else self.size * special.expit(location)
            variance = mean if self.size is None else mean * special.expit(-location)
            return x - mean, np.maximum(variance, np.abs(x - mean) / _LONGEST_STEP)

        return curve_of_counts(inputs, limits, self.warp(x), n_groups, linearise)

    def targets(self, x: Array, unit: Array) -> tuple[dict[str, Array], Array]:
        mean = self._mean(x)
        x = np.round(x).clip(0, self.size)
        at_own = (
            stats.poisson.logpmf(x, mean) if self.size is None else stats.binom.logpmf(x, self.size, mean / self.size)
        )
        targets = {"count": x, "mean": mean, "unit": np.broadcast_to(unit, x.shape)}
        if self.size is not None:
            targets["size"] = np.broadcast_to(self.size, x.shape)
        return targets, at_own.sum(axis=1)

    def is_lumped(self, x: Array) -> Array:
        return (x < 0) | (x > (np.inf if self.size is None else self.size))

    def initial_shape(self, log_scale: Array) -> Array:
        return np.zeros((0, len(log_scale)))

    def log_terms(self, weights: Weights, prediction: Prediction, **targets: Tensor) -> Tensor:
        xp = namespace(prediction.error)
        delta = _delta(prediction, targets["unit"])
        growth = targets["mean"] * xp.expm1(delta)
        if self.size is not None:
            growth = targets["size"] * xp.log1p(growth / targets["size"])
        return targets["count"] * delta - growth

    def log_scale(self, prediction: Prediction, **targets: Tensor) -> Tensor:
        variance = targets["mean"] * np.exp(_delta(prediction, targets["unit"]))
        if self.size is not None:
            failures = targets["size"] - targets["mean"]
            variance = targets["size"] * (variance / (variance + failures)) * (failures / (variance + failures))
        return -0.5 * np.log(variance * targets["unit"] ** 2 + 1e-20)

    def _mean(self, x: Array) -> Array:
        """The count, moved half a step in from the ends."""
        x = x.clip(0, 1e15 if self.size is None else self.size) + 0.5
        return x if self.size is None else x * self.size / (self.size + 1)


@learned("dispersed_count_noise")
class DispersedCountNoise(CountNoise):
    """Negative binomial counts, of variance mean + mean² / k. The one further output is log k.

    Its terms are differences of log Γ, whose digits hold in float32 only for small counts.
    """

    @classmethod
    def candidates(cls, x: Array) -> list[Self]:
        return [cls(None)] if CountNoise.candidates(x) and 1 < x.max() < _LARGEST_DISPERSED else []

    def binomial(self, x: Array, location: Array) -> None:
        return None

    def initial_shape(self, log_scale: Array) -> Array:
        return np.ones((1, len(log_scale)))

    def log_terms(self, weights: Weights, prediction: Prediction, **targets: Tensor) -> Tensor:
        xp = namespace(prediction.error)
        count = targets["count"]
        delta = _delta(prediction, targets["unit"])
        log_k = prediction.shape[0].clip(-5, 6)
        k = xp.exp(log_k)
        log_gamma = special_functions(k).gammaln
        over_poisson = log_gamma(count + k) - log_gamma(k) - count * log_k
        return (
            count * delta + targets["mean"] + over_poisson - (count + k) * xp.log1p(targets["mean"] * xp.exp(delta) / k)
        )


def _delta(prediction: Prediction, unit: Tensor) -> Tensor:
    return (-prediction.error * unit).clip(-_FARTHEST, _FARTHEST)
