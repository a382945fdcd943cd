"""The parameters as the factors see them: standard coordinates, in the order of the blocks."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata

from sktre._saving import learned
from sktre._validation import Array, brief, name_rows
from sktre.factors.axes import DiscreteAxis, ParameterAxis, axis_of_distribution, axis_of_draws
from sktre.prior import Prior, describe

_JOINT_DRAWS = 100_000
_COMPARISON_DRAWS = 20_000
_HINT = (
    "Draw theta with prior.sample(n), and call fit(theta, x) in that order, not swapped. If a step of "
    "scikit-learn's Pipeline transformed theta, use sktre.Pipeline. For theta from elsewhere, pass prior='learn'."
)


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
        groups = _resolve_blocks(blocks, names)
        order, ends = np.concatenate(groups), tuple(np.cumsum([len(group) for group in groups]).tolist())
        independent = prior is not None and prior.joint is None
        draws = theta if prior is None else prior.sample(_COMPARISON_DRAWS if independent else _JOINT_DRAWS, 0)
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


def _resolve_blocks(blocks: Any, names: list[str]) -> list[list[int]]:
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


def check_drawn_from(prior: Prior, theta: Array) -> None:
    """Refuse θ that the prior cannot have produced: the posterior would be wrong, and look right."""
    if (outside := prior.log_prob(theta) == -np.inf).any():
        where = ""
        for j, (name, marginal) in enumerate(zip(prior.names, prior.marginals, strict=False)):
            if (bad := Prior([marginal]).log_prob(theta[:, j]) == -np.inf).any():
                where = where or f": {name!r} is {theta[bad, j][0]:.15g}, but its prior is {describe(marginal)}"
        raise ValueError(f"theta is outside the prior's support in {name_rows(outside)}{where}. {_HINT}")

    # Repeating a θ on purpose adds rows but no evidence against the prior.
    theta = theta[:: 1 + len(theta) // _COMPARISON_DRAWS]
    draws = prior.sample(_COMPARISON_DRAWS, random_state=np.random.default_rng(0))
    repeats = len(np.unique(draws[: len(theta)], axis=0)) / len(np.unique(theta, axis=0))
    noise = np.sqrt(max(repeats, 1) / len(theta) + 1 / len(draws))
    for name, given, expected in zip(prior.names, np.sort(theta.T), np.sort(draws.T), strict=True):
        gaps = [
            np.searchsorted(given, given, side) / len(given) - np.searchsorted(expected, given, side) / len(draws)
            for side in ("left", "right")
        ]  # type: ignore[call-overload]
        if np.abs(gaps).max() > 3 * noise:  # Kolmogorov-Smirnov, at a level of 3e-8
            quartiles = [np.array2string(np.quantile(v, [0.25, 0.5, 0.75]), precision=4) for v in (given, expected)]
            raise ValueError(
                f"theta was not drawn from the prior: {name!r} has the quartiles {quartiles[0]}, "
                f"and its prior {quartiles[1]}. {_HINT}"
            )
    difference = np.abs(_rank_correlations(theta) - _rank_correlations(draws))
    if difference.max() > 6 * noise:
        pair = [prior.names[j] for j in np.unravel_index(difference.argmax(), difference.shape)]
        raise ValueError(f"theta was not drawn from the prior: the correlation of {pair} is not the prior's. {_HINT}")


def _rank_correlations(theta: Array) -> Array:
    ranks = (rankdata(theta, axis=0) - 0.5) / len(theta) - 0.5
    return np.triu(12 * ranks.T @ ranks / len(theta), 1)
