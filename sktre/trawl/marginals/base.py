"""What a marginal provides, and the simplest one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import stats

from sktre.data.validation import Array
from sktre.trawl.family import REAL, SCALE, Family, RoughEstimates

type Cumulants = tuple[float, float, float, float]

# A location-scale family's parameters. `tail` is (1 + activity)^−½, which tends to 0 as the law nears the normal.
SHAPED_BOUNDS = {"mean": REAL, "sd": SCALE, "tail": (1e-4, 1 - 1e-6), "skew": (-1 + 1e-6, 1 - 1e-6)}
FEWEST_JUMPS = 12  # per unit of area; with fewer, the normal stand-in for the rest could turn a positive law negative


class Jumps(NamedTuple):
    """A Poisson process of jumps: how many fall in a unit of area, and how to draw a number of sizes."""

    rate: float
    draw: Callable[[int, np.random.Generator], Array]


NO_JUMPS = Jumps(0, lambda count, rng: np.zeros(count))


class Marginal(Family, ABC):
    """Subclass it for a family of your own. `draw` and `split` may work in any units that `finish` undoes."""

    is_count: ClassVar = False  # all of it is jumps of whole sizes
    is_positive: ClassVar = False

    @abstractmethod
    def law(self) -> Any:
        """The frozen SciPy distribution of one value of the series."""

    @abstractmethod
    def draw(self, area: Array, rng: np.random.Generator) -> Array:
        """Exact, independent values of regions with these areas, which may be zero."""

    @abstractmethod
    def split(self, step_area: float) -> tuple[Jumps, Cumulants]:
        """The jumps that show in a region of `step_area`, and the rest's cumulants per unit of area."""

    def finish(self, series: Array) -> Array:
        return series

    def moments(self) -> tuple[float, float]:
        """The mean and the sd. A formula is far quicker than SciPy."""
        law = self.law()
        return float(law.mean()), float(law.std())


class LocationScale(Marginal):
    """A family whose first parameters are its mean and its sd."""

    mean: float
    sd: float
    locations: ClassVar[tuple[str, ...]] = ("mean",)
    scales: ClassVar[tuple[str, ...]] = ("sd",)

    def moments(self) -> tuple[float, float]:
        return self.mean, self.sd


@dataclass
class Gaussian(LocationScale):
    mean: float
    sd: float
    bounds: ClassVar = {"mean": REAL, "sd": SCALE}

    def law(self) -> Any:
        return stats.norm(self.mean, self.sd)

    def draw(self, area: Array, rng: np.random.Generator) -> Array:
        return np.sqrt(area) * rng.standard_normal(area.shape)

    def split(self, step_area: float) -> tuple[Jumps, Cumulants]:
        return NO_JUMPS, (0, 1, 0, 0)

    def finish(self, series: Array) -> Array:
        return self.mean + self.sd * series

    @staticmethod
    def default_prior(rough: RoughEstimates) -> dict[str, Any]:
        return {"mean": stats.norm(rough.mean, rough.mean_range), "sd": stats.lognorm(0.4, scale=rough.sd)}


def shaped_prior(rough: RoughEstimates) -> dict[str, Any]:
    """The default prior of a family with `SHAPED_BOUNDS`."""
    shapes = {"tail": stats.uniform(0.03, 0.92), "skew": stats.uniform(-0.95, 1.9)}
    return Gaussian.default_prior(rough) | shapes


def positive(series: Array) -> Array:
    """Running sums leave rounding errors where a positive series comes close to zero."""
    return np.maximum(series, 1e-200)
