"""One prior in the terms of another: its parameters in the other's order, only some of them, or the same law."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from sktre.data.messages import brief
from sktre.parameters.prior import Prior

_COMPARED_DRAWS = 256


def prior_over(distributions: Any, names: Sequence[str], argument: str, rest: Prior | None = None) -> Prior:
    """A `Prior` with exactly the columns `names`. A dict may leave some to the independent prior `rest`."""
    names = list(names)
    if isinstance(distributions, Mapping) and rest is not None and rest.joint is None:
        distributions = {**dict(zip(names, rest.marginals, strict=True)), **distributions}
    prior = distributions if isinstance(distributions, Prior) else Prior(distributions)
    if len(prior.names) != len(names) or (prior.is_named and set(prior.names) != set(names)):
        raise ValueError(f"{argument} must be over the parameters {brief(names)}; got {brief(prior.names)}.")
    if prior.names == names:
        return prior
    if prior.joint is None:
        own_names = prior.names if prior.is_named else names
        return Prior({name: prior.marginals[own_names.index(name)] for name in names})
    if prior.is_named:
        raise ValueError(f"{argument} is a joint distribution, so its columns must be in the order {brief(names)}.")
    return Prior(prior.joint, names=names)


def marginal_prior(prior: Prior | None, columns: Sequence[int]) -> Prior | None:
    """The prior of those columns alone, or None where it has to be learned from draws."""
    if prior is None or list(columns) == list(range(len(prior.names))):
        return prior
    return Prior({prior.names[j]: prior.marginals[j] for j in columns}) if prior.joint is None else None


def columns_of(parameters: Any, names: Sequence[str], argument: str) -> list[int]:
    """The column of each of `parameters`, which are names or column numbers."""
    listed = [parameters] if isinstance(parameters, str | Integral) else list(parameters)
    column: dict[Any, int] = {j: j for j in range(len(names))} | {name: j for j, name in enumerate(names)}
    columns = [column.get(parameter, -1) for parameter in listed]
    if not columns or -1 in columns or len(set(columns)) < len(columns):
        raise ValueError(f"{argument} must name some of {brief(names)}, each once; got {brief(listed)}.")
    return columns


def is_same_law(first: Prior | None, second: Prior | None) -> bool:
    """Whether two priors name the same columns, and have the same density on draws from both."""
    if first is second or first is None or second is None:
        return first is second
    if len(first.names) != len(second.names) or (first.is_named and first.names != second.names):
        return False
    theta = np.vstack([prior.sample(_COMPARED_DRAWS, 0) for prior in (first, second)])
    return np.allclose(first.log_prob(theta), second.log_prob(theta))
