"""The parameters as the factors see them: standard coordinates, in the order of the blocks."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, Self

import numpy as np

from sktre._saving import learned
from sktre.data.validation import Array, brief
from sktre.parameters.axes import DiscreteAxis, ParameterAxis, axis_of_distribution, axis_of_draws
from sktre.parameters.prior import TIED_REMEDY, Prior

_PRIOR_DRAWS = 100_000


@learned("parameter_space")
class Space:
    """Position j of z holds column `order[j]` of θ, and block b ends before position `ends[b]`.

    `prior` is None where it was learned. It `leaks` if the axes span much more than its support.
    """

    prior: Prior | None
    names: tuple[str, ...]
    is_named: bool
    order: Array
    ends: tuple[int, ...]
    axes: tuple[ParameterAxis, ...]
    leaks: bool

    @classmethod
    def build(cls, prior: Prior | None, theta: Array, names: list[str] | None, blocks: Any) -> Self:
        """The space of `prior` or, without one, of the draws `theta`. `names` are theta's own."""
        is_named = names is not None or (prior is not None and prior.is_named)
        if prior is not None and prior.is_named:
            names = prior.names
        names = names or [f"theta_{j}" for j in range(theta.shape[1])]
        groups = resolve_blocks(blocks, names)
        order, ends = np.concatenate(groups), tuple(np.cumsum([len(group) for group in groups]).tolist())
        independent = prior is not None and prior.joint is None
        draws = theta if prior is None else prior.sample(_PRIOR_DRAWS // 5 if independent else _PRIOR_DRAWS, 0)
        axes = []
        for j in order:
            with _blaming(repr(names[j])):
                if prior is not None and independent:
                    axes.append(axis_of_distribution(prior.marginals[j], draws[:, j]))
                else:
                    axes.append(axis_of_draws(draws[:, j]))
        space = cls(prior, tuple(names), is_named, order, ends, tuple(axes), False)
        if prior is None:
            return space
        u = np.random.default_rng(0).random((4096, len(axes)))
        outside = ~space.contains(space.from_standard(space.reference_quantiles(u)))
        if outside.all() and np.linalg.matrix_rank(np.corrcoef(draws.T), tol=1e-9) < len(axes):
            raise ValueError(f"The prior makes one parameter a function of the others. {TIED_REMEDY}")
        return cls(prior, tuple(names), is_named, order, ends, tuple(axes), bool(outside.mean() > 1e-3))

    @classmethod
    def unbounded(cls, draws: Array) -> Self:
        """The normal scores of continuous `draws`, with one block per column."""
        d, axes = draws.shape[1], []
        for j in range(d):
            with _blaming(f"column {j}"):
                axes.append(axis_of_draws(draws[:, j], (-np.inf, np.inf)))
        return cls(None, tuple(map(str, range(d))), False, np.arange(d), tuple(range(1, d + 1)), tuple(axes), False)

    @property
    def blocks(self) -> list[range]:
        return [range(start, end) for start, end in zip((0, *self.ends), self.ends, strict=False)]

    def block_of(self, position: int) -> int:
        return sum(end <= position for end in self.ends)

    @property
    def is_independent(self) -> bool:
        """Whether the reference is the prior itself."""
        return self.prior is not None and self.prior.joint is None

    @property
    def has_discrete(self) -> bool:
        return any(isinstance(axis, DiscreteAxis) for axis in self.axes)

    @property
    def has_holes(self) -> bool:
        """Whether a point within every axis may still be outside the prior's support."""
        return self.prior is not None and (self.leaks or self.prior.joint is not None)

    def to_standard(self, theta: Array) -> tuple[Array, Array]:
        """z for θ `(..., d)`, and the reference's log density at θ by position, `(..., d)`."""
        columns = [axis.to_standard(theta[..., j]) for axis, j in zip(self.axes, self.order, strict=True)]
        z, log_reference = (np.stack(part, axis=-1) for part in zip(*columns, strict=True))
        return z, log_reference

    def from_standard(self, z: Array) -> Array:
        theta = np.empty(z.shape)
        for j, axis in enumerate(self.axes):
            theta[..., self.order[j]] = axis.from_standard(z[..., j])
        return theta

    def snap(self, z: Array) -> Array:
        """Move discrete coordinates to the centres of their cells."""
        return np.stack([axis.snap(z[..., j]) for j, axis in enumerate(self.axes)], axis=-1)

    def log_reference(self, z: Array) -> Array:
        """The reference's log density at z `(..., d)`."""
        return sum((axis.log_reference(z[..., j]) for j, axis in enumerate(self.axes)), np.zeros(z.shape[:-1]))

    def reference_quantiles(self, u: Array) -> Array:
        return np.stack([axis.quantile(u[..., j]) for j, axis in enumerate(self.axes)], axis=-1)

    def contains(self, theta: Array) -> Array:
        """Whether each θ is in the prior's support; a learned prior only knows its discrete values."""
        if self.prior is not None:
            return (self.prior.log_prob(theta.reshape(-1, theta.shape[-1])) > -np.inf).reshape(theta.shape[:-1])
        inside = np.ones(theta.shape[:-1], bool)
        for axis, j in zip(self.axes, self.order, strict=True):
            if isinstance(axis, DiscreteAxis):
                inside &= np.isin(theta[..., j], axis.values) | (theta[..., j] == np.round(theta[..., j]))
        return inside


@contextmanager
def _blaming(parameter: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Cannot learn a distribution over {parameter}: {error}.") from None


def resolve_blocks(blocks: Any, names: list[str]) -> list[list[int]]:
    """The columns of each block. None gives each its own, and Ellipsis one for all."""
    if blocks is None:
        return [[j] for j in range(len(names))]
    if blocks is Ellipsis:
        return [list(range(len(names)))]

    def members(group: Any) -> list[Any]:
        return list(group) if isinstance(group, Iterable) and not isinstance(group, str) else [group]

    given = [members(group) for group in members(blocks)]
    columns: dict[Any, int] = {**{j: j for j in range(len(names))}, **{name: j for j, name in enumerate(names)}}
    unknown = [m for group in given for m in group if not isinstance(m, str | Integral) or m not in columns]
    groups = [[columns[m] for m in group if m not in unknown] for group in given]
    counts = np.bincount([j for group in groups for j in group], minlength=len(names))
    faults = {
        "unknown": unknown,
        "missing": [name for name, count in zip(names, counts, strict=True) if count == 0],
        "repeated": [name for name, count in zip(names, counts, strict=True) if count > 1],
        "empty": [group for group in given if not group],
    }
    if any(faults.values()):
        found = "; ".join(f"{fault}: {brief(items)}" for fault, items in faults.items() if items)
        raise ValueError(f"blocks must list each of {brief(names)} once, by name or column number; {found}.")
    return groups
