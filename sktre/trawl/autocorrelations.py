"""Autocorrelation families. Any decreasing, convex ρ with ρ(0) = 1 is that of a trawl."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sktre._validation import Array
from sktre.trawl.family import POSITIVE, Family


class Autocorrelation(Family, ABC):
    @abstractmethod
    def __call__(self, lags: Array) -> Array:
        """ρ at lags of zero or more."""


@dataclass
class SupIG(Autocorrelation):
    """ρ(h) = exp(η (1 − √(1 + 2h/γ²))): exponential decays with inverse Gaussian rates."""

    gamma: float
    eta: float
    bounds: ClassVar = {"gamma": POSITIVE, "eta": POSITIVE}

    def __call__(self, lags: Array) -> Array:
        stretch = lags * (2 / self.gamma**2)
        return np.exp(-self.eta * stretch / (1 + np.sqrt(1 + stretch)))  # 1 − √(1 + s), without cancelling


AUTOCORRELATIONS: dict[str, type[Autocorrelation]] = {"sup_ig": SupIG}
