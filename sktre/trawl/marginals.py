"""Marginal families. A region of area s has the marginal's law "to the power s"."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import special, stats

from sktre._validation import Array
from sktre.trawl.family import MODERATE, POSITIVE, REAL, Family

Cumulants = tuple[float, float, float, float]


class Jumps(NamedTuple):
    """A Poisson process of jumps: how many fall in a unit of area, and how to draw a number of sizes."""

    rate: float
    draw: Callable[[int, np.random.Generator], Array]


class Marginal(Family, ABC):
    @abstractmethod
    def law(self) -> Any:
        """The frozen SciPy distribution of one value of the series."""

    @abstractmethod
    def draw(self, area: Array, rng: np.random.Generator) -> Array:
        """Exact, independent values of regions with these areas, which may be zero."""

    @abstractmethod
    def split(self, step_area: float) -> tuple[Jumps, Cumulants]:
        """The jumps that show in a region of `step_area`, and the rest's cumulants per unit of area."""


class NIG(Marginal):
    """The normal inverse Gaussian law with mean μ, standard deviation σ and tilt β.

    It is location + βZ + √Z N(0, 1), where the clock Z is inverse Gaussian: a sum of jumps with Lévy density
    δ (2π)^−½ z^−3/2 exp(−g²z/2). Leonte, Huser and Veraart tie g to the tilt, as g = 1 + |β|/5.
    """

    bounds: ClassVar = {"mu": REAL, "sigma": POSITIVE, "beta": MODERATE}

    def __init__(self, mu: float, sigma: float, beta: float) -> None:
        self.beta = beta
        self.g = 1 + abs(beta) / 5
        self.alpha = math.hypot(self.g, beta)
        self.delta = sigma**2 * self.g**3 / self.alpha**2
        self.location = mu - beta * self.delta / self.g

    def law(self) -> Any:
        return stats.norminvgauss(self.alpha * self.delta, self.beta * self.delta, self.location, self.delta)

    def draw(self, area: Array, rng: np.random.Generator) -> Array:
        # Michael, Schucany and Haas's two roots, the clock's mean over and times `ratio`, written so that
        # nothing cancels: `Generator.wald` loses every digit on thin slices.
        scale = self.delta * area
        w = rng.standard_normal(area.shape) ** 2 / np.maximum(2 * self.g * scale, 1e-100)
        ratio = 1 + w + np.sqrt(w * (w + 2))
        clock = scale / self.g * np.where(rng.random(area.shape) * (1 + ratio) < 1, ratio, 1 / ratio)
        return self.location * area + self._on_clock(clock, rng)

    def split(self, step_area: float) -> tuple[Jumps, Cumulants]:
        # A step with little activity is Cauchy, and two jumps settle its shape. A busier one needs the jumps
        # down to where exp(−g²z/2) bites, until it is so nearly normal that four cumulants describe it.
        activity = self.delta * self.g * step_area
        rate = min(max(activity, 2), 24) / step_area
        threshold = 2 / math.pi * (self.delta / rate) ** 2

        def draw(count: int, rng: np.random.Generator) -> Array:
            clock = threshold / (1 - rng.random(count)) ** 2  # Pareto proposals; a rejected one has size zero
            return self._on_clock(clock * (rng.random(count) < np.exp(-(self.g**2) / 2 * clock)), rng)

        return Jumps(rate, draw), self._cumulants_below(threshold)

    def _on_clock(self, clock: Array, rng: np.random.Generator) -> Array:
        return self.beta * clock + np.sqrt(clock) * rng.standard_normal(clock.shape)

    def _cumulants_below(self, threshold: float) -> Cumulants:
        """Those of the location plus all the jumps whose clock is under `threshold`."""
        g, beta = self.g, self.beta
        shares = special.gammainc((0.5, 1.5, 2.5, 3.5), g**2 * threshold / 2)
        c1, c2, c3, c4 = (self.delta * shares * (1 / g, 1 / g**3, 3 / g**5, 15 / g**7)).tolist()  # the clock's
        return (
            self.location + beta * c1,
            c1 + beta**2 * c2,
            3 * beta * c2 + beta**3 * c3,
            3 * c2 + 6 * beta**2 * c3 + beta**4 * c4,
        )


MARGINALS: dict[str, type[Marginal]] = {"nig": NIG}
