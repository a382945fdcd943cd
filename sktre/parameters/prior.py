"""The prior: independent distributions, or one joint distribution, behind one interface."""

import pickle
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

import sktre._copying  # noqa: F401
from sktre._random import Seed, stream
from sktre._saving import Saved
from sktre.data.validation import Array, as_theta, check_count, check_size
from sktre.parameters.joint import Joint, is_torch_distribution
from sktre.parameters.marginals import Marginal, is_scipy_univariate, scipy_marginal
lazy from sktre.parameters.tensors import TorchMarginal

TIED_REMEDY = "Leave the last one out: use a prior with sample and log_prob over the others."


class Prior(Saved):
    """The distribution of the parameters before any data are seen.

    Parameters
    ----------
    distributions : dict, list or distribution
        Independent SciPy or torch distributions, continuous or discrete, in a dict by name or in a list. Or one
        joint distribution: SciPy's, torch's, or any object with `sample(n)` and `log_prob(theta)`.
    names : list of str, optional
        The parameters' names, where `distributions` is not a dict.

    Attributes
    ----------
    names : list of str
        The columns of θ; "theta_0", "theta_1", ... unless given.

    Examples
    --------
    >>> from scipy import stats
    >>> from sktre import Prior
    >>> prior = Prior({"rate": stats.gamma(2), "shift": stats.uniform(10, 10)})
    >>> prior
    Prior(rate: gamma(2) on [0, inf], shift: uniform(10, 10) on [10, 20])
    >>> prior.sample(3, random_state=0).shape
    (3, 2)
    """

    __module__ = "sktre"

    def __init__(self, distributions: Any, *, names: Sequence[str] | None = None) -> None:
        if isinstance(distributions, Mapping):
            if names is not None:
                raise ValueError("The keys of the dict already name the parameters. Leave out names.")
            names = list(distributions)
            distributions = list(distributions.values())
        elif is_scipy_univariate(distributions):
            distributions = [distributions]

        if isinstance(distributions, list | tuple):
            self.joint = None
            self.marginals = list(distributions)
            count = len(distributions)
        else:
            _check_joint(distributions)
            self.joint = distributions
            self.marginals = []
            count = self.sample(2, 0).shape[1]

        self.is_named = names is not None
        self.names = [f"theta_{j}" for j in range(count)] if names is None else [str(name) for name in names]
        if not count or len(set(self.names)) != count or len(self.names) != count:
            raise ValueError(
                f"A prior needs at least one parameter, and one name for each; got {count} and {self.names}."
            )
        for distribution, name in zip(self.marginals, self.names, strict=False):
            _check_marginal(distribution, name)

    def sample(self, n: int, random_state: Seed = None) -> Array:
        """`n` independent draws, as `(n, d)`."""
        n = check_count(n, "n")
        check_size(float(n) * max(len(self.marginals), 1), f"{n:,} draws")
        rng = stream(random_state, "prior")
        if self.joint is not None:
            return self._adapted.sample(n, rng)
        with np.errstate(divide="ignore"):  # SciPy takes the log of zero at the end of a truncated support
            return np.column_stack([marginal.sample(n, rng) for marginal in self._adapted]).astype(float)

    def log_prob(self, theta: Any) -> Array:
        """The log density, or log mass, of each row of `theta`: −inf outside the support."""
        theta = as_theta(theta, self.names if self.is_named else None, len(self.names))
        with np.errstate(all="ignore"):
            if self.joint is not None:
                return self._adapted.log_prob(theta)
            terms = [marginal.log_prob(column) for marginal, column in zip(self._adapted, theta.T, strict=True)]
            total = np.sum(terms, axis=0)
        return np.where(np.isnan(total), -np.inf, total)  # a pole of one parameter, with another outside

    @cached_property
    def _adapted(self) -> Any:
        """The `Joint`, or else a `Marginal` for each parameter."""
        return Joint(self.joint) if self.joint is not None else [as_marginal(each) for each in self.marginals]

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state["attributes"].pop("_adapted", None)
        return state

    def __repr__(self) -> str:
        if self.joint is not None:
            return f"Prior({', '.join(self.names)}: {type(self.joint).__name__})"
        parts = [f"{name}: {describe(each)}" for name, each in zip(self.names, self.marginals, strict=True)]
        return f"Prior({', '.join(parts)})"


def as_prior(prior: Any) -> Prior | None:
    """None stands for a prior that is to be learned."""
    if prior is None or isinstance(prior, str):
        if prior != "learn":
            raise ValueError(f"prior must be the distribution that theta was drawn from, or 'learn'; got {prior!r}.")
        return None
    return prior if isinstance(prior, Prior) else Prior(prior)


def as_marginal(distribution: Any) -> Marginal:
    if is_torch_distribution(distribution):
        return TorchMarginal(distribution)
    return scipy_marginal(distribution)


def describe(distribution: Any) -> str:
    """One parameter's distribution with its real support, since `uniform(a, b)` is not [a, b]."""
    marginal = as_marginal(distribution)
    if marginal.support is None:
        return marginal.name
    lower, upper = marginal.support
    return f"{marginal.name} on [{lower:.15g}, {upper:.15g}]"


def _check_marginal(distribution: Any, name: str) -> None:
    if is_torch_distribution(distribution):
        width = Joint(distribution).sample(2, np.random.default_rng(0)).shape[1]
        if width != 1:
            raise ValueError(
                f"The prior of {name!r} must be a distribution of one number, but it draws {width}. "
                "List one distribution for each parameter, or pass one joint distribution without a list."
            )
        return
    if not is_scipy_univariate(distribution) or getattr(distribution, "shapes", None):
        raise TypeError(
            f"The prior of {name!r} must be a SciPy or torch distribution with its parameters set, such as "
            f"stats.uniform(0, 1) or stats.gamma(2); got {distribution!r}."
        )
    lower, upper = distribution.support()
    if np.ndim(lower) or not lower < upper:
        raise ValueError(
            f"The prior of {name!r} must be one valid distribution over more than one value, but its support "
            f"is {(lower, upper)}. Check its arguments; a fixed value belongs in the simulator."
        )
    if not hasattr(distribution, "rvs"):
        try:
            pickle.dumps(distribution)
        except pickle.PicklingError, AttributeError:  # stats.exp and stats.make_distribution hold local objects
            raise TypeError(
                f"The prior of {name!r}, {distribution}, does not survive being saved. "
                "Use a classic SciPy distribution, such as stats.lognorm(s, scale=scale)."
            ) from None


def _check_joint(joint: Any) -> None:
    if "dirichlet" in type(joint).__name__.lower():
        raise ValueError(f"A Dirichlet prior ties its parameters to one sum. {TIED_REMEDY}")
    is_like_scipy = hasattr(joint, "rvs") and hasattr(joint, "logpdf")
    is_like_torch = hasattr(joint, "sample") and hasattr(joint, "log_prob")
    if not (is_like_scipy or is_like_torch):
        raise TypeError(
            "A prior is a dict or list of SciPy or torch distributions, or one joint distribution with sample and "
            f"log_prob (or rvs and logpdf); got {joint!r}."
        )
