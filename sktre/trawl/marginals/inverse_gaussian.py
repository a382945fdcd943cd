"""The inverse Gaussian marginal, and the normal inverse Gaussians (NIG), for which it is the clock.

An inverse Gaussian Z is a sum of jumps with Lévy density δ (2π)^−½ z^−3/2 exp(−g²z/2). An NIG is
location + βZ + √Z N(0, 1).
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special, stats

from sktre.data.validation import Array
from sktre.trawl.family import MODERATE, POSITIVE, REAL, SCALE, RoughEstimates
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


@dataclass
class _Clock:
    delta: float
    g: float

    def draw(self, area: Array, rng: np.random.Generator) -> Array:
        # Michael, Schucany and Haas's two roots, the clock's mean over and times `ratio`, written so that
        # nothing cancels: `Generator.wald` loses every digit on thin slices.
        scale = self.delta * area
        w = rng.standard_normal(area.shape) ** 2 / np.maximum(2 * self.g * scale, 1e-100)
        ratio = 1 + w + np.sqrt(w * (w + 2))
        takes_larger = rng.random(area.shape) * (1 + ratio) < 1
        return scale / self.g * np.where(takes_larger, ratio, 1 / ratio)

    def split(self, step_area: float, fewest: int) -> tuple[Jumps, Cumulants]:
        # A step with little activity is stable, and a few jumps settle its shape. A busier one needs the jumps
        # down to where exp(−g²z/2) bites, until it is so nearly normal that four cumulants describe it.
        delta = self.delta
        g = self.g
        jumps_per_step = min(max(delta * g * step_area, fewest), 24)
        rate = max(jumps_per_step / step_area, FEWEST_JUMPS)
        threshold = 2 / math.pi * (delta / rate) ** 2

        def draw(count: int, rng: np.random.Generator) -> Array:
            sizes = threshold / (1 - rng.random(count)) ** 2  # Pareto proposals; a rejected one has size zero
            return sizes * (rng.random(count) < np.exp(-(g**2) / 2 * sizes))

        shares = special.gammainc((0.5, 1.5, 2.5, 3.5), g**2 * threshold / 2)
        c1, c2, c3, c4 = (delta * shares * (1 / g, 1 / g**3, 3 / g**5, 15 / g**7)).tolist()
        return Jumps(rate, draw), (c1, c2, c3, c4)


class InverseGaussian(Marginal):
    """With a mean m and a shape λ in the units of the series. The variance is m³/λ."""

    bounds: ClassVar = {"mean": SCALE, "shape": SCALE}
    scales: ClassVar = ("mean", "shape")
    is_positive: ClassVar = True

    def __init__(self, mean: float, shape: float) -> None:
        self.mean = mean
        self.shape = shape
        root = math.sqrt(min(max(shape / mean, 1e-24), 1e24))
        self.clock = _Clock(root, root)

    def law(self) -> Any:
        return stats.invgauss(self.mean / self.shape, scale=self.shape)

    def moments(self) -> tuple[float, float]:
        return self.mean, self.mean * math.sqrt(self.mean / self.shape)

    def draw(self, area: Array, rng: np.random.Generator) -> Array:
        return self.clock.draw(area, rng)

    def split(self, step_area: float) -> tuple[Jumps, Cumulants]:
        return self.clock.split(step_area, fewest=4)  # no normal noise smooths over the small jumps

    def finish(self, series: Array) -> Array:
        return self.mean * positive(series)

    @staticmethod
    def default_prior(rough: RoughEstimates) -> dict[str, Any]:
        mean = stats.lognorm(min(rough.mean_range / rough.mean, 1), scale=rough.mean)
        shape = stats.lognorm(0.8, scale=rough.mean * (rough.mean / rough.sd) ** 2)
        return {"mean": mean, "shape": shape}


class _NormalOnClock(LocationScale):
    def __init__(self, mean: float, unit: float, beta: float, g: float, variance: float) -> None:
        """`unit` times an NIG of this `variance`, shifted to `mean`."""
        self.mean = mean
        self.sd = unit * math.sqrt(variance)
        self.unit = unit
        self.beta = beta
        self.alpha = math.hypot(g, beta)
        self.clock = _Clock(variance * g**3 / self.alpha**2, g)
        self.location = mean - unit * beta * self.clock.delta / g

    def law(self) -> Any:
        delta = self.clock.delta
        return stats.norminvgauss(self.alpha * delta, self.beta * delta, self.location, self.unit * delta)

    def draw(self, area: Array, rng: np.random.Generator) -> Array:
        return self._on_clock(self.clock.draw(area, rng), rng)

    def split(self, step_area: float) -> tuple[Jumps, Cumulants]:
        ticks, (c1, c2, c3, c4) = self.clock.split(step_area, fewest=2)
        jumps = Jumps(ticks.rate, lambda count, rng: self._on_clock(ticks.draw(count, rng), rng))
        # The cumulants of βZ + √Z N(0, 1), from those of Z.
        beta = self.beta
        mean = beta * c1
        variance = c1 + beta**2 * c2
        third = 3 * beta * c2 + beta**3 * c3
        fourth = 3 * c2 + 6 * beta**2 * c3 + beta**4 * c4
        return jumps, (mean, variance, third, fourth)

    def finish(self, series: Array) -> Array:
        return self.location + self.unit * series

    def _on_clock(self, clock: Array, rng: np.random.Generator) -> Array:
        return self.beta * clock + np.sqrt(clock) * rng.standard_normal(clock.shape)


class NIG(_NormalOnClock):
    """The NIG of Leonte, Huser and Veraart, who tie g to the tilt as g = 1 + |β|/5. Its shape depends on σ."""

    bounds: ClassVar = {"mu": REAL, "sigma": POSITIVE, "beta": MODERATE}
    locations: ClassVar = ()
    scales: ClassVar = ()

    def __init__(self, mu: float, sigma: float, beta: float) -> None:
        super().__init__(mu, unit=1, beta=beta, g=1 + abs(beta) / 5, variance=sigma**2)


class ScaleFreeNIG(_NormalOnClock):
    """The NIG with Barndorff-Nielsen's unit-free shapes: tail = (1 + δg)^−½ and skew = β/α."""

    bounds: ClassVar = SHAPED_BOUNDS

    def __init__(self, mean: float, sd: float, tail: float, skew: float) -> None:
        g = math.sqrt((1 / tail**2 - 1) / (1 - skew**2))
        beta = g * skew / math.sqrt(1 - skew**2)
        super().__init__(mean, unit=sd, beta=beta, g=g, variance=1)

    default_prior = staticmethod(shaped_prior)
