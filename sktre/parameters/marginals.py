"""One parameter's prior behind one interface, and SciPy's two families of distributions adapted to it."""

from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import stats

from sktre.data.validation import Array

TURN = 2 * np.pi

# SciPy wraps the draws of these into one turn that starts here, which their support and quantiles do not say.
_START_OF_TURN = {"vonmises": -np.pi, "vonmises_line": -np.pi}
if stats.wrapcauchy.rvs(0.5, loc=2 * TURN, random_state=0) < TURN:  # SciPy 1.15 does not wrap this one
    _START_OF_TURN["wrapcauchy"] = 0.0


class Marginal(Protocol):
    """Values are flat float64 arrays."""

    @property
    def name(self) -> str: ...

    @property
    def is_discrete(self) -> bool: ...

    @property
    def support(self) -> tuple[float, float] | None:
        """The least and the greatest value, if the distribution states them."""

    def sample(self, n: int, rng: np.random.Generator) -> Array: ...

    def log_prob(self, values: Array) -> Array:
        """The log density, or log mass: −inf outside the support."""

    def quantile(self, u: Array) -> Array:
        """Raises NotImplementedError where there is no quantile function."""


class ClassicMarginal:
    """A distribution with `rvs`, such as `stats.gamma(2)`."""

    def __init__(self, distribution: Any) -> None:
        self.distribution = distribution
        self.family = getattr(distribution, "dist", distribution)
        self.is_discrete = hasattr(self.family, "pmf")

    @property
    def name(self) -> str:
        if self.family is self.distribution:
            return type(self.distribution).__name__
        positional = [str(value) for value in self.distribution.args]
        keywords = [f"{key}={value}" for key, value in self.distribution.kwds.items()]
        return f"{self.family.name}({', '.join(positional + keywords)})"

    @cached_property
    def support(self) -> tuple[float, float]:
        lower, upper = self.distribution.support()
        return float(lower), float(upper)

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        return self.distribution.rvs(size=n, random_state=rng)

    def log_prob(self, values: Array) -> Array:
        return self.distribution.logpmf(values) if self.is_discrete else self.distribution.logpdf(values)

    def quantile(self, u: Array) -> Array:
        return self.distribution.ppf(u)


class WrappedMarginal(ClassicMarginal):
    """An angle, with the law of SciPy's draws: p(θ) = Σ_k p_line(θ + 2πk) on one turn."""

    def __init__(self, distribution: Any) -> None:
        super().__init__(distribution)
        self.start = _START_OF_TURN[self.family.name]
        is_periodic = self.family.name == "vonmises"
        self.line = stats.vonmises_line(*distribution.args, **distribution.kwds) if is_periodic else distribution
        lower, upper = self.line.support()
        first = np.floor((lower - self.start) / TURN)
        last = np.ceil((upper - self.start) / TURN)
        self.shifts = TURN * np.arange(first, last)

    @cached_property
    def support(self) -> tuple[float, float]:
        if len(self.shifts) > 1:
            return self.start, self.start + TURN
        lower, upper = self.line.support() - self.shifts[0]
        return float(lower), float(upper)

    def log_prob(self, values: Array) -> Array:
        unwrapped = values + self.shifts[:, None]
        terms = self.line.logpdf(unwrapped)
        if len(terms) > 1:  # the two ends of the line may be one angle, which must count once
            terms[unwrapped == self.line.support()[1]] = -np.inf
        is_on_turn = (values >= self.start) & (values <= self.start + TURN)
        return np.where(is_on_turn, np.logaddexp.reduce(terms), -np.inf)

    def quantile(self, u: Array) -> Array:
        raise NotImplementedError


class RandomVariableMarginal:
    """One of SciPy's random variables, such as `stats.Normal(mu=3, sigma=2)` or a `stats.Mixture`."""

    def __init__(self, variable: Any) -> None:
        self.variable = variable
        # SciPy exports no base class to test against, and from 1.16 on every variable has both pdf and pmf.
        self.is_discrete = any(base.__name__ == "DiscreteDistribution" for base in type(variable).__mro__)

    @property
    def name(self) -> str:
        return " ".join(str(self.variable).split())

    @cached_property
    def support(self) -> tuple[float, float]:
        lower, upper = self.variable.support()
        return float(lower), float(upper)

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        return self.variable.sample(n, rng=rng)

    def log_prob(self, values: Array) -> Array:
        return self.variable.logpmf(values) if self.is_discrete else self.variable.logpdf(values)

    def quantile(self, u: Array) -> Array:
        return self.variable.icdf(u)


def is_scipy_univariate(candidate: Any) -> bool:
    return (hasattr(candidate, "ppf") or hasattr(candidate, "iccdf")) and hasattr(candidate, "support")


def scipy_marginal(distribution: Any) -> Marginal:
    if not hasattr(distribution, "rvs"):
        return RandomVariableMarginal(distribution)
    marginal = ClassicMarginal(distribution)
    is_wrapped = getattr(marginal.family, "name", None) in _START_OF_TURN
    return WrappedMarginal(distribution) if is_wrapped else marginal
