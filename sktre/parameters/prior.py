"""The prior: independent SciPy distributions, or one joint distribution, behind one interface."""

import copy
import inspect
import pickle
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import stats

import sktre._copying  # noqa: F401
from sktre._random import Seed, isolated_global_generators, stream
from sktre._saving import Saved
from sktre.data.validation import Array, as_numbers, as_theta, check_count, check_size

TIED_REMEDY = "Leave the last one out: use a prior with sample and log_prob over the others."


class Prior(Saved):
    """The distribution of the parameters before any data are seen.

    Parameters
    ----------
    distributions : dict, list or distribution
        Independent SciPy distributions, continuous or discrete, in a dict by name or in a list. Or one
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
            names, distributions = list(distributions), list(distributions.values())
        elif _is_scipy_univariate(distributions):
            distributions = [distributions]
        self.joint = None if isinstance(distributions, list | tuple) else _check_joint(distributions)
        count = len(distributions) if self.joint is None else self.sample(2, 0).shape[1]
        self.is_named = names is not None
        self.names = [f"theta_{j}" for j in range(count)] if names is None else [str(name) for name in names]
        if not count or len(set(self.names)) != count or len(self.names) != count:
            raise ValueError(
                f"A prior needs at least one parameter, and one name for each; got {count} and {self.names}."
            )
        self.marginals = list(map(_check_marginal, distributions, self.names)) if self.joint is None else []

    def sample(self, n: int, random_state: Seed = None) -> Array:
        """`n` independent draws, as `(n, d)`."""
        n, rng = check_count(n, "n"), stream(random_state, "prior")
        if self.joint is None:
            check_size(float(n) * len(self.names), f"{n:,} draws")
            draws = [
                m.rvs(size=n, random_state=rng) if hasattr(m, "rvs") else m.sample(n, rng=rng) for m in self.marginals
            ]
            return np.column_stack(draws).astype(float)
        check_size(n, f"{n:,} draws")
        theta = as_numbers(_sample_joint(self.joint, n, rng), "The prior's sample")
        if theta.ndim > 2 or (n > 1 and theta.shape[:1] != (n,)):
            raise ValueError(f"The prior's sample({n}) must have shape ({n}, d); got {theta.shape}.")
        return theta.reshape(n, -1)

    def log_prob(self, theta: Any) -> Array:
        """The log density, or log mass, of each row of `theta`: −inf outside the support."""
        theta = as_theta(theta, self.names if self.is_named else None, len(self.names))
        with np.errstate(all="ignore"):
            if self.joint is not None:
                return _joint_log_prob(self.joint, theta)
            terms = np.array(
                [
                    np.where((column < low) | (column > high), -np.inf, _log_density(marginal, column))
                    for marginal, column, (low, high) in zip(
                        self.marginals, theta.T, map(support, self.marginals), strict=True
                    )
                ]
            )
            return np.where((terms > -np.inf).all(axis=0), terms.sum(axis=0), -np.inf)

    def __repr__(self) -> str:
        if self.joint is not None:
            return f"Prior({', '.join(self.names)}: {type(self.joint).__name__})"
        return f"Prior({', '.join(f'{n}: {describe(m)}' for n, m in zip(self.names, self.marginals, strict=True))})"


def as_prior(prior: Any) -> Prior | None:
    """None stands for a prior that is to be learned."""
    if prior is None or isinstance(prior, str):
        if prior != "learn":
            raise ValueError(f"prior must be the distribution that theta was drawn from, or 'learn'; got {prior!r}.")
        return None
    return prior if isinstance(prior, Prior) else Prior(prior)


def is_discrete(marginal: Any) -> bool:
    if hasattr(marginal, "rvs"):
        return hasattr(getattr(marginal, "dist", marginal), "pmf")
    return bool(marginal.pmf(marginal.median()) > 0)


def is_circular(marginal: Any) -> bool:
    """SciPy wraps von Mises draws into [−π, π], but its support and quantiles do not say so."""
    return getattr(getattr(marginal, "dist", None), "name", None) == "vonmises"


def support(marginal: Any) -> tuple[float, float]:
    low, high = (-np.pi, np.pi) if is_circular(marginal) else marginal.support()
    return float(low), float(high)


def describe(marginal: Any) -> str:
    """The distribution with its real support, since `uniform(a, b)` is not [a, b]."""
    name = type(marginal).__name__
    if hasattr(marginal, "dist"):
        arguments = [*map(str, marginal.args), *(f"{key}={value}" for key, value in marginal.kwds.items())]
        name = f"{marginal.dist.name}({', '.join(arguments)})"
    return "{} on [{:.15g}, {:.15g}]".format(name, *support(marginal))


def _log_density(marginal: Any, values: Array) -> Array:
    return marginal.logpmf(values) if is_discrete(marginal) else marginal.logpdf(values)


def _is_scipy_univariate(candidate: Any) -> bool:
    return hasattr(candidate, "support") and (hasattr(candidate, "ppf") or hasattr(candidate, "iccdf"))


def _check_marginal(marginal: Any, name: str) -> Any:
    if not _is_scipy_univariate(marginal) or getattr(marginal, "shapes", None):
        raise TypeError(
            f"The prior of {name!r} must be a SciPy distribution with its parameters set, such as "
            f"stats.uniform(0, 1) or stats.gamma(2); got {marginal!r}."
        )
    if np.ndim(marginal.support()[0]) or not np.less(*support(marginal)):
        raise ValueError(
            f"The prior of {name!r} must be one valid distribution over more than one value, but its support "
            f"is {marginal.support()}. Check its arguments; a fixed value belongs in the simulator."
        )
    if isinstance(marginal, stats.Normal):  # a copy of one forgets its parameters
        return stats.norm(float(marginal.mean()), float(marginal.standard_deviation()))
    if not hasattr(marginal, "rvs"):
        quartiles = np.array([0.25, 0.75])
        try:
            copies = copy.deepcopy(marginal), pickle.loads(pickle.dumps(marginal))
            survives = all(np.array_equal(c.icdf(quartiles), marginal.icdf(quartiles)) for c in copies)
        except (pickle.PicklingError, AttributeError, TypeError):
            survives = False
        if not survives:
            raise TypeError(
                f"The prior of {name!r}, {marginal}, does not survive being copied or saved. "
                "Use a classic SciPy distribution, such as stats.truncnorm(a, b, loc, scale)."
            )
    return marginal


def _check_joint(joint: Any) -> Any:
    if "dirichlet" in type(joint).__name__.lower():
        raise ValueError(f"A Dirichlet prior ties its parameters to one sum. {TIED_REMEDY}")
    if any(
        hasattr(joint, draw) and hasattr(joint, density)
        for draw, density in (("rvs", "logpdf"), ("sample", "log_prob"))
    ):
        return joint
    raise TypeError(
        "A prior is a dict or list of SciPy distributions, or one joint distribution with sample and "
        f"log_prob (or rvs and logpdf); got {joint!r}."
    )


def _is_torch(joint: Any) -> bool:
    return hasattr(joint, "event_shape") and hasattr(joint, "arg_constraints")


def _sample_joint(joint: Any, n: int, rng: np.random.Generator) -> Any:
    if hasattr(joint, "rvs"):
        return joint.rvs(size=n, random_state=rng)
    seed, accepted = int(rng.integers(2**32)), inspect.signature(joint.sample).parameters
    seeds = {key: value for key, value in (("random_state", seed), ("seed", seed), ("rng", rng)) if key in accepted}
    if seeds:
        return joint.sample(n, **dict([seeds.popitem()]))
    with isolated_global_generators(seed):
        return joint.sample((n,) if _is_torch(joint) or "sample_shape" in accepted else n)


def _joint_log_prob(joint: Any, theta: Array) -> Array:
    if _is_torch(joint):
        import torch

        with isolated_global_generators(0):
            values = torch.tensor(theta).to(joint.sample())
        values = values.reshape(len(theta), *joint.batch_shape, *joint.event_shape)
        # torch raises outside the support, where we want −inf.
        inside = joint.support.check(values).reshape(len(theta), -1).all(dim=1)
        log_prob = torch.full((len(theta),), -torch.inf, dtype=torch.float64, device=values.device)
        if inside.any():
            log_prob[inside] = joint.log_prob(values[inside]).reshape(int(inside.sum()), -1).sum(dim=1).double()
    else:
        log_prob = joint.logpdf(theta) if hasattr(joint, "rvs") else joint.log_prob(theta)
    result = as_numbers(log_prob, "The prior's log_prob").ravel()
    if len(result) != len(theta):
        raise ValueError(f"The prior's log_prob must give one value per row; got {len(result)} for {len(theta)}.")
    return np.where(np.isnan(result), -np.inf, result)
