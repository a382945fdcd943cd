"""Marginals of counts. They are compound Poisson, so simulating their jumps is exact."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import stats

from sktre.data.validation import Array
from sktre.trawl.family import POSITIVE, RoughEstimates
from sktre.trawl.marginals.base import Cumulants, Jumps, Marginal


class _Count(Marginal):
    is_count: ClassVar = True
    is_positive: ClassVar = True

    def finish(self, series: Array) -> Array:
        return np.rint(series).astype(np.int64)


@dataclass
class Poisson(_Count):
    rate: float
    bounds: ClassVar = {"rate": POSITIVE}

    def law(self) -> Any:
        return stats.poisson(self.rate)

    def moments(self) -> tuple[float, float]:
        return self.rate, math.sqrt(self.rate)

    def draw(self, area: Array, rng: np.random.Generator) -> Array:
        return rng.poisson(self.rate * area).astype(float)

    def split(self, step_area: float) -> tuple[Jumps, Cumulants]:
        return Jumps(self.rate, lambda count, rng: np.ones(count)), (0, 0, 0, 0)

    @staticmethod
    def default_prior(rough: RoughEstimates) -> dict[str, Any]:
        return {"rate": stats.lognorm(min(rough.mean_range / rough.mean, 1), scale=rough.mean)}


@dataclass
class NegativeBinomial(_Count):
    """SciPy's `nbinom(size, p)`: the mean is size (1 − p) / p, and the variance is the mean over p."""

    size: float
    p: float
    bounds: ClassVar = {"size": (1e-12, 1e9), "p": (1e-6, 1)}

    def law(self) -> Any:
        return stats.nbinom(self.size, self.p)

    def moments(self) -> tuple[float, float]:
        mean = self.size * (1 - self.p) / self.p
        return mean, math.sqrt(mean / self.p)

    def draw(self, area: Array, rng: np.random.Generator) -> Array:
        intensity = rng.standard_gamma(self.size * area) * (1 / self.p - 1)
        return rng.poisson(intensity).astype(float)

    def split(self, step_area: float) -> tuple[Jumps, Cumulants]:
        rate = -self.size * math.log(self.p)
        jumps = Jumps(rate, lambda count, rng: rng.logseries(1 - self.p, count))
        return jumps, (0, 0, 0, 0)

    @staticmethod
    def default_prior(rough: RoughEstimates) -> dict[str, Any]:
        p = min(rough.mean / rough.sd**2, 0.8)
        chance = stats.loguniform(max(p / 5, 1e-6), min(5 * p, 0.98))
        return {"size": stats.lognorm(0.9, scale=rough.mean * p / (1 - p)), "p": chance}
