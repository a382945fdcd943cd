"""Marginals of counts. They are compound Poisson, so simulating their jumps is exact."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import stats

from sktre.data.validation import Array
from sktre.trawl.family import POSITIVE, Glance
from sktre.trawl.marginals.base import Cumulants, Jumps, Marginal


class _Count(Marginal):
    is_count: ClassVar = True

    def finish(self, series: Array) -> Array:
        return np.rint(series).astype(np.int64)


@dataclass
class Poisson(_Count):
    rate: float
    bounds: ClassVar = {"rate": POSITIVE}

    def law(self) -> Any:
        return stats.poisson(self.rate)

    def draw(self, area: Array, rng: np.random.Generator) -> Array:
        return rng.poisson(self.rate * area).astype(float)

    def split(self, step_area: float) -> tuple[Jumps, Cumulants]:
        return Jumps(self.rate, lambda count, rng: np.ones(count)), (0, 0, 0, 0)

    @staticmethod
    def default_prior(glance: Glance) -> dict[str, Any]:
        return {"rate": stats.lognorm(min(glance.mean_range / glance.mean, 1), scale=glance.mean)}


@dataclass
class NegativeBinomial(_Count):
    """SciPy's `nbinom(size, p)`: the mean is size (1 − p) / p, and the variance is the mean over p."""

    size: float
    p: float
    bounds: ClassVar = {"size": (1e-12, 1e9), "p": (1e-6, 1)}

    def law(self) -> Any:
        return stats.nbinom(self.size, self.p)

    def draw(self, area: Array, rng: np.random.Generator) -> Array:
        return rng.poisson(rng.standard_gamma(self.size * area) * (1 / self.p - 1)).astype(float)

    def split(self, step_area: float) -> tuple[Jumps, Cumulants]:
        return Jumps(-self.size * math.log(self.p), lambda count, rng: rng.logseries(1 - self.p, count)), (0, 0, 0, 0)

    @staticmethod
    def default_prior(glance: Glance) -> dict[str, Any]:
        p = min(glance.mean / glance.sd**2, 0.8)
        chance = stats.loguniform(max(p / 5, 1e-6), min(5 * p, 0.98))
        return {"size": stats.lognorm(0.9, scale=glance.mean * p / (1 - p)), "p": chance}
