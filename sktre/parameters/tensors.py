"""The density and the support of priors that are written in torch.

Outside its support a torch distribution raises, or returns a finite number, where a prior must give −inf. And its
`support` may be missing or too wide: that of a `TransformedDistribution` is only its last transform's codomain.
"""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch.distributions import Distribution, Independent, TransformedDistribution
from torch.distributions.constraints import Constraint

from sktre.data.validation import Array, as_numbers
from sktre.parameters.joint import Joint

_ROUNDING_STEPS = 4  # how many floats past an edge a chain of transforms may carry a draw


class TorchMarginal:
    """A torch distribution of one number, as a `Marginal`."""

    def __init__(self, distribution: Distribution) -> None:
        self.distribution = distribution
        self.joint = Joint(distribution)
        self.name = type(distribution).__name__
        constraint = _declared_support(_innermost(distribution))
        self.is_discrete = constraint is not None and constraint.is_discrete

    @cached_property
    def support(self) -> tuple[float, float] | None:
        ends = _ends(self.distribution)
        if ends is None:
            return None
        lower, upper = np.sort(as_numbers(ends, "The prior's support").ravel())
        return (float(lower), float(upper)) if lower < upper else None

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        return self.joint.sample(n, rng)[:, 0]

    def log_prob(self, values: Array) -> Array:
        return self.joint.log_prob(values[:, None])

    def quantile(self, u: Array) -> Array:
        return as_numbers(self.distribution.icdf(torch.tensor(u)), "The prior's icdf").ravel()


def log_prob_on_tensors(distribution: Any, theta: Array, example: Any) -> torch.Tensor:
    """The log density of θ `(n, d)`, which is handed over with the dtype and the device of the draws `example`."""
    example = example.detach() if torch.is_tensor(example) else torch.tensor(example, dtype=torch.get_default_dtype())
    dtype = example.dtype if example.is_floating_point() else torch.get_default_dtype()
    values = torch.tensor(theta, dtype=dtype, device=example.device)
    if not isinstance(distribution, Distribution):
        return _log_prob_unless_refused(distribution, values)
    values = values.reshape(len(theta), *example.shape[1:])
    log_prob = _log_prob_in_support(distribution, values)
    # Rounding puts a few of a distribution's own draws on an edge or just past it. They count as inside.
    doubtful = ~log_prob.isfinite()
    if doubtful.any():
        edge = values[doubtful]
        step = _ROUNDING_STEPS * torch.finfo(dtype).eps * torch.maximum(edge.abs(), example[0].abs())
        log_prob[doubtful] = _log_prob_in_support(distribution, edge + step * torch.sign(example[0] - edge))
    return log_prob


def _log_prob_in_support(distribution: Distribution, values: torch.Tensor) -> torch.Tensor:
    inside = _is_inside(distribution, values)
    log_prob = torch.full((len(values),), -torch.inf, dtype=torch.float64, device=values.device)
    if inside.any():
        log_prob[inside] = _log_prob_unless_refused(distribution, values[inside]).to(log_prob)
    return log_prob


def _log_prob_unless_refused(distribution: Any, values: torch.Tensor) -> torch.Tensor:
    """A distribution that is held inside another refuses a whole batch for one row, which halving finds."""
    try:
        log_prob = torch.as_tensor(distribution.log_prob(values)).detach()
    except ValueError as error:
        if "within the support" not in str(error):
            raise
        if len(values) == 1:
            return torch.full((1,), -torch.inf)
        return torch.cat([_log_prob_unless_refused(distribution, half).cpu() for half in values.chunk(2)])
    return log_prob.reshape(len(values), -1).sum(dim=1)


def _is_inside(distribution: Distribution, values: torch.Tensor) -> torch.Tensor:
    """Which rows meet every constraint that the distribution and its bases declare."""
    if isinstance(distribution, Independent):
        return _is_inside(distribution.base_dist, values)
    inside = _meets(_declared_support(distribution), values)
    if isinstance(distribution, TransformedDistribution):
        for transform in reversed(distribution.transforms):
            inside &= _meets(transform.codomain, values)
            values = transform.inv(values)
        inside &= _is_inside(distribution.base_dist, values)
    return inside


def _meets(constraint: Constraint | None, values: torch.Tensor) -> torch.Tensor:
    if constraint is None:
        return torch.ones(len(values), dtype=torch.bool, device=values.device)
    return constraint.check(values).reshape(len(values), -1).all(dim=1)


def _declared_support(distribution: Distribution) -> Constraint | None:
    try:
        return distribution.support
    except NotImplementedError:
        return None


def _innermost(distribution: Distribution) -> Distribution:
    while isinstance(distribution, Independent | TransformedDistribution):
        distribution = distribution.base_dist
    return distribution


def _ends(distribution: Distribution) -> torch.Tensor | None:
    """The two ends of the support of one number, in either order."""
    if isinstance(distribution, Independent):
        return _ends(distribution.base_dist)
    if type(distribution).support is TransformedDistribution.support:
        assert isinstance(distribution, TransformedDistribution)
        ends = _ends(distribution.base_dist)
        for transform in distribution.transforms:
            ends = None if ends is None else transform(ends)
        return ends
    constraint = _declared_support(distribution)
    if constraint is None:
        return None
    lower = torch.as_tensor(getattr(constraint, "lower_bound", -torch.inf)).item()
    upper = torch.as_tensor(getattr(constraint, "upper_bound", torch.inf)).item()
    return torch.tensor([lower, upper], dtype=torch.float64)
