"""One trawl process, and how it is measured: what one row of θ stands for."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import stats

from sktre.data.validation import Array
from sktre.trawl.autocorrelations import Autocorrelation
from sktre.trawl.family import SCALE, Family, RoughEstimates
from sktre.trawl.kernel import Kernel
from sktre.trawl.marginals import Marginal

type Algorithm = Callable[[Callable[[Array], Array], int, Marginal, Kernel, np.random.Generator], Array]


@dataclass
class Cycle(Family):
    """The factor 1 − swing + swing cos(2πh / period) on the autocorrelation."""

    period: float = math.inf
    swing: float = 0.0
    bounds: ClassVar = {"period": SCALE, "swing": (0.0, 1.0)}

    def __call__(self, lags: Array) -> Array:
        return 1 - self.swing + self.swing * np.cos(2 * np.pi / self.period * lags)

    @staticmethod
    def default_prior(rough: RoughEstimates) -> dict[str, Any]:
        return {"period": stats.lognorm(0.4, scale=rough.period), "swing": stats.uniform(0, 1)}


@dataclass
class Measurement(Family):
    """Each value is the mean over the last `window` steps, plus normal noise of `noise` times the trawl's sd."""

    window: float = 0.0
    noise: float = 0.0
    bounds: ClassVar = {"window": (0.0, 64.0), "noise": (0.0, 1e6)}

    @staticmethod
    def default_prior(rough: RoughEstimates) -> dict[str, Any]:
        return {"window": stats.halfnorm(scale=1), "noise": stats.gamma(0.5, scale=0.4)}


@dataclass
class Process:
    acf: Autocorrelation
    cycle: Cycle
    marginal: Marginal
    measurement: Measurement
    time_step: float

    def autocorrelation(self, lags: Array) -> Array:
        """Of the trawl itself, at lags in units of time."""
        return self.acf(lags) * self.cycle(lags)

    def covariance(self, length: int) -> Array:
        """Of the measured values at lags of 0, ..., length − 1 steps, over the trawl's variance."""
        kernel = self._kernel()
        lags = kernel.lags(length + math.ceil(kernel.window))
        covariance = kernel.covariance(lags, self._rho(lags / kernel.per_step))[:length]
        covariance[0] += self.measurement.noise**2
        return covariance

    @property
    def is_count(self) -> bool:
        """Whether the measured values are whole numbers."""
        return self.marginal.is_count and self.measurement == Measurement()

    def simulate(self, length: int, algorithm: Algorithm, rng: np.random.Generator) -> Array:
        kernel = self._kernel()
        marginal = self.marginal
        series = algorithm(self._rho, length, marginal, kernel, rng)
        if not (marginal.is_count and kernel.window):  # a mean of counts is not to be rounded
            series = marginal.finish(series)
        if kernel.swing:  # the cycle has weighted the jumps' mean too
            series += (1 - kernel.steady_share) * (marginal.moments()[0] - marginal.finish(np.zeros(1)))
        if self.measurement.noise:
            series = series + rng.normal(0, self.measurement.noise * marginal.moments()[1], length)
        return series

    def _rho(self, steps: Array) -> Array:
        return self.acf(steps * self.time_step)

    def _kernel(self) -> Kernel:
        return Kernel(self.measurement.window, 2 * np.pi * self.time_step / self.cycle.period, self.cycle.swing)
