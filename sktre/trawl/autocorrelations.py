"""Autocorrelation families. Any decreasing, convex ρ with ρ(0) = 1 is that of a trawl."""

import inspect
from abc import ABC, abstractmethod
from annotationlib import Format
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import stats

from sktre.data.validation import Array, as_numbers, check_choice
from sktre.trawl.family import POSITIVE, REAL, SCALE, Family, RoughEstimates

_ROUNDING = 1e-12


class Autocorrelation(Family, ABC):
    """Subclass it, with `bounds` and `__call__`, for a family of your own."""

    @abstractmethod
    def __call__(self, lags: Array) -> Array:
        """ρ at lags of zero or more, in units of time."""


@dataclass
class Exponential(Autocorrelation):
    """ρ(h) = exp(−λh)."""

    rate: float
    bounds: ClassVar = {"lambda": SCALE}

    def __call__(self, lags: Array) -> Array:
        return np.exp(-self.rate * lags)

    @staticmethod
    def default_prior(rough: RoughEstimates) -> dict[str, Any]:
        return {"lambda": stats.lognorm(1.2, scale=1 / rough.timescale)}


@dataclass
class SupIG(Autocorrelation):
    """ρ(h) = exp(η (1 − √(1 + 2h/γ²))): exponential decays with inverse Gaussian rates."""

    gamma: float
    eta: float
    bounds: ClassVar = {"gamma": POSITIVE, "eta": POSITIVE}

    def __call__(self, lags: Array) -> Array:
        stretch = lags * (2 / self.gamma**2)
        exponent = -self.eta * stretch / (1 + np.sqrt(1 + stretch))  # 1 − √(1 + s), without cancelling
        return np.exp(np.maximum(exponent, -600))  # underflow is slow

    @staticmethod
    def default_prior(rough: RoughEstimates) -> dict[str, Any]:
        eta = 3
        gamma = (eta * rough.timescale) ** 0.5  # the slope of ρ at zero is −η/γ²
        return {"gamma": stats.lognorm(1, scale=gamma), "eta": stats.lognorm(1.6, scale=eta)}


@dataclass
class SupGamma(Autocorrelation):
    """ρ(h) = (1 + h/δ)^−H: exponential decays with gamma rates. The memory is long for H ≤ 1."""

    delta: float
    power: float
    bounds: ClassVar = {"delta": SCALE, "H": POSITIVE}

    def __call__(self, lags: Array) -> Array:
        return np.exp(-self.power * np.log1p(lags / self.delta))

    @staticmethod
    def default_prior(rough: RoughEstimates) -> dict[str, Any]:
        return {"delta": stats.lognorm(1.8, scale=rough.timescale / 2), "H": stats.lognorm(1.5, scale=0.5)}


AUTOCORRELATIONS: dict[str, type[Autocorrelation]] = {"exponential": Exponential, "sup_ig": SupIG, "gamma": SupGamma}


def autocorrelation_family(acf: Any) -> type[Autocorrelation]:
    """The family of a name, of a subclass, or of a function `acf(lags, *parameters)`."""
    if isinstance(acf, type) and issubclass(acf, Autocorrelation):
        return acf
    if callable(acf):
        return _family_of(acf)
    check_choice(acf, AUTOCORRELATIONS, "acf")
    return AUTOCORRELATIONS[acf]


def _family_of(function: Callable[..., Any]) -> type[Autocorrelation]:
    arguments = list(inspect.signature(function, annotation_format=Format.STRING).parameters.values())[1:]
    if any(argument.kind is argument.VAR_POSITIONAL for argument in arguments):
        raise TypeError("acf must name its parameters, as in `lambda lags, rate: np.exp(-rate * lags)`.")

    required = [each.name for each in arguments if each.default is each.empty and each.kind is not each.VAR_KEYWORD]

    class Own(Autocorrelation):
        bounds: ClassVar = dict.fromkeys(required, REAL)

        def __init__(self, *parameters: float) -> None:
            self.parameters = parameters

        def __call__(self, lags: Array) -> Array:
            return as_numbers(function(lags, *self.parameters), "The result of acf")

    return Own


def is_trawl(rho: Array) -> bool:
    """Whether `rho`, at evenly spaced lags from zero, starts at 1 and is decreasing, convex and not negative."""
    falls = -np.diff(rho)
    starts_at_one = abs(rho[0] - 1) < 1e-9
    is_convex = (np.diff(falls) < _ROUNDING).all()
    ends_well = min(rho[-1], falls[-1]) > -_ROUNDING  # for a convex ρ, the last value and the last fall settle the rest
    return bool(starts_at_one and is_convex and ends_well)
