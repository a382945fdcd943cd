"""The gamma marginal, and the variance-gamma, which is a difference of two.

A gamma variable of shape k is the sum of e^(−t/k) V over a Poisson process t of unit rate, with V
exponential (Bondesson, 1982). The terms beyond t = R add up to a gamma variable scaled by e^(−R/k).
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special, stats

from sktre.data.rows import row_chunks
from sktre.data.validation import Array
from sktre.trawl.family import POSITIVE, SCALE, RoughEstimates
from sktre.trawl.marginals.base import (
    FEWEST_JUMPS,
    SHAPED_BOUNDS,
    Cumulants,
    Jumps,
    LocationScale,
    Marginal,
    positive,
    shaped_prior,
)


def _split(shape: float, scales: tuple[float, ...], step_area: float) -> tuple[Jumps, Cumulants]:
    """Split a sum of gamma variables with one shape and signed `scales`."""
    jumps_per_step = min(max(6 * shape * step_area, 3), 16)
    rate = max(jumps_per_step / step_area, FEWEST_JUMPS)
    decay = rate / shape
    signed = np.array(scales)

    def draw(count: int, rng: np.random.Generator) -> Array:
        sizes = np.exp(np.maximum(-decay * rng.random(count), -300)) * rng.standard_exponential(count)
        return sizes * signed[rng.integers(len(scales), size=count)]

    rest = signed * (math.exp(-decay) if decay < 100 else 0)
    c1, c2, c3, c4 = (shape * math.factorial(order - 1) * float((rest**order).sum()) for order in (1, 2, 3, 4))
    return Jumps(rate * len(scales), draw), (c1, c2, c3, c4)


@dataclass
class Gamma(Marginal):
    shape: float
    scale: float
    bounds: ClassVar = {"shape": POSITIVE, "scale": SCALE}
    scales: ClassVar = ("scale",)
    is_positive: ClassVar = True

    def law(self) -> Any:
        return stats.gamma(self.shape, scale=self.scale)

    def moments(self) -> tuple[float, float]:
        return self.shape * self.scale, math.sqrt(self.shape) * self.scale

    def draw(self, area: Array, rng: np.random.Generator) -> Array:
        return rng.standard_gamma(self.shape * area)

    def split(self, step_area: float) -> tuple[Jumps, Cumulants]:
        return _split(self.shape, (1,), step_area)

    def finish(self, series: Array) -> Array:
        return self.scale * positive(series)

    @staticmethod
    def default_prior(rough: RoughEstimates) -> dict[str, Any]:
        scale = rough.sd**2 / rough.mean
        return {"shape": stats.lognorm(0.8, scale=rough.mean / scale), "scale": stats.lognorm(0.8, scale=scale)}


class VarianceGamma(LocationScale):
    """A shifted (1 + skew) G − (1 − skew) G′, with two gamma variables of shape 1/tail² − 1."""

    bounds: ClassVar = SHAPED_BOUNDS

    def __init__(self, mean: float, sd: float, tail: float, skew: float) -> None:
        self.mean = mean
        self.sd = sd
        self.shape = 1 / tail**2 - 1
        self.skew = skew
        self.scale = sd / math.sqrt(2 * self.shape * (1 + skew**2))
        self.location = mean - 2 * skew * self.shape * self.scale

    def law(self) -> Any:
        return _GammaDifference(name="variance_gamma")(self.shape, self.skew, loc=self.location, scale=self.scale)

    def draw(self, area: Array, rng: np.random.Generator) -> Array:
        return _difference(self.shape * area, self.skew, area.shape, rng)

    def split(self, step_area: float) -> tuple[Jumps, Cumulants]:
        return _split(self.shape, (self.skew + 1, self.skew - 1), step_area)

    def finish(self, series: Array) -> Array:
        return self.location + self.scale * series

    default_prior = staticmethod(shaped_prior)


def _difference(shape: Any, skew: Any, size: Any, rng: Any) -> Array:
    return (1 + skew) * rng.standard_gamma(shape, size) - (1 - skew) * rng.standard_gamma(shape, size)


class _GammaDifference(stats.rv_continuous):
    """SciPy has no variance-gamma distribution."""

    def _argcheck(self, shape: Array, skew: Array) -> Array:
        return (shape > 0) & (np.abs(skew) < 1)

    def _pdf(self, x: Array, shape: Array, skew: Array) -> Array:
        product = 1 - skew**2
        size = np.maximum(np.abs(x), 1e-100)
        bessel = np.log(special.kve(shape - 0.5, size / product)) + (skew * x - size) / product
        log_pdf = (shape - 0.5) * np.log(size / 2) + bessel - special.gammaln(shape) - np.log(np.pi * product) / 2
        # The Bessel function overflows at large shapes, where the density is smooth enough to average.
        return np.where(np.isfinite(log_pdf), np.exp(log_pdf), self._averaged(stats.gamma.pdf, x, shape, skew))

    def _cdf(self, x: Array, shape: Array, skew: Array) -> Array:
        below = self._averaged(stats.gamma.cdf, x, shape, skew)
        return np.where(skew >= 0, below, 1 - below)

    def _averaged(self, function: Any, x: Array, shape: Array, skew: Array) -> Any:
        """`function` of the larger gamma variable, averaged over 1,024 quantiles of the smaller."""
        k = np.ravel(shape)[0]
        tilt = abs(np.ravel(skew)[0])
        smaller = (1 - tilt) * special.gammaincinv(k, (np.arange(1024) + 0.5) / 1024)
        mirrored = np.where(skew >= 0, x, -x)
        total = 0
        for chunk in row_chunks(len(smaller), 1, 64):
            total += function(mirrored[..., None] + smaller[chunk], k, scale=1 + tilt).sum(axis=-1)
        return total / len(smaller)

    def _rvs(self, shape: Array, skew: Array, size: Any = None, random_state: Any = None) -> Array:
        return _difference(shape, skew, size, random_state)

    def _stats(self, shape: Array, skew: Array) -> tuple[Array, ...]:
        c1, c2, c3, c4 = (shape * math.factorial(n - 1) * ((skew + 1) ** n + (skew - 1) ** n) for n in (1, 2, 3, 4))
        return c1, c2, c3 / c2**1.5, c4 / c2**2
