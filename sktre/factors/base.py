"""What every kind of factor provides. It is all that the samplers, the calibration and the diagnostics need.

Factors work on z, the standard coordinates of θ, in the order of the blocks. Factor b is a logit:

    logit_b(x, z_≤b) ≈ log p(z_b | x, z_<b) − log reference(z_b)

z holds θ's coordinates in the order in which they are drawn, each rescaled so that its reference is a standard
normal, or a uniform of unit variance (`parameters/transform.py`). A factor never sees θ itself. A block is a run of
coordinates that share one logit: one coordinate, unless the user passes `blocks=`.

Arrays of z are `(n, m, d)`: m points for each of n rows of x. docs/contributing.md shows how to add a kind.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from sktre.data.rows import pick_rows
from sktre.data.validation import Array
from sktre.factors.mixture import Mixture
from sktre.features.scaling import ColumnScaler
from sktre.parameters.transform import Transform

type History = dict[str, Array]  # "train_loss" and "valid_loss" after each round, or nothing


@dataclass(frozen=True)
class TrainingSet:
    """The runs that did not fail: `z` is `(n, d)`, and `x` has n rows of any shape, perhaps on disk.

    `scaler(flat_rows(x)[:])` gives x as a standardised `(n, p)` array in memory. A kind that uses `scaler` keeps
    it for `encode`. `twins` is equal for rows that share a θ, which must not be split between fitting and validation.
    `failed_z` and `failed_x` are those of the runs that did fail, which a density of θ given x has no need of.
    """

    transform: Transform
    z: Array
    x: Any
    scaler: ColumnScaler
    twins: Array
    failed_z: Array | None = None
    failed_x: Any = None
    wider_x: Array | None = None  # of runs beyond the range of z that has to be learned

    @classmethod
    def without_x(cls, transform: Transform, z: Array, twins: Array | None = None) -> Self:
        """For factors that learn the distribution of `z` itself."""
        nothing = np.zeros((len(z), 0))
        if twins is None:
            twins = np.arange(len(z))
        return cls(transform, z, nothing, ColumnScaler.fit(nothing), twins)

    def take(self, rows: Array) -> Self:
        return replace(self, z=self.z[rows], x=pick_rows(self.x, rows), twins=self.twins[rows])


class Conditional(NamedTuple):
    """A factor as a function of one coordinate, for each of R = n·m settings of x and the earlier coordinates.

    Setting r is point r % m of row r // m. `proposal` says roughly where the mass lies in each.

    `logit(candidates, rows)` takes values `(N, P)` of the coordinate, whose column p is for setting `rows[p]`, and
    returns `(N, P)`. It is called only for the last coordinate of a block, and is the logit of the *whole* block.
    """

    proposal: Mixture
    logit: Callable[[Array, Array], Array]


class Factors(ABC):
    """All the factors of one telescope, as logits that need not be normalised.

    A kind that users can choose also has the class method `fit(data, settings, rng)`, which returns the factors and
    a `History`. It gets a `TrainingSet`, the estimator's `training.settings.Settings`, and a NumPy generator.
    """

    @abstractmethod
    def encode(self, x: Array) -> Array:
        """Do all the work that depends on x alone, and return one row of numbers for each row of `x`.

        `x` is like rows of `TrainingSet.x`: neither flattened nor scaled.
        """

    @abstractmethod
    def conditional(self, transform: Transform, position: int, encoding: Array, z: Array, dtype: type) -> Conditional:
        """The conditional of coordinate `position`, for the n rows of `encoding`. Only earlier ones of `z` are set.

        `dtype` is the precision that the caller needs. Working in float64 regardless is only slower.
        """

    def logits(self, transform: Transform, block: int, encoding: Array, z: Array, dtype: type) -> Array:
        """That block's logit at each point of `z`: `(n, m)`."""
        position = transform.ends[block] - 1
        settings = z if position else z[:, :1]
        return logit_at(self.conditional(transform, position, encoding, settings, dtype), z[..., position])

    def feature_view(self) -> Callable[[Array], Array] | None:
        """What turns flat rows of x into the features that these factors read, unless that is plain scaling."""
        return None

    def on(self, device: str) -> Self:
        """The same factors, with any network running on `device`."""
        return self


class NormalizedFactors(Factors):
    """Factors that are a density q for each coordinate, so that they are drawn from directly.

    logit_b = Σ_(j in b) log q(z_j | x, z_<j) − log reference(z_j)
    """

    @abstractmethod
    def density(self, transform: Transform, position: int, encoding: Array, z: Array, dtype: type) -> Mixture:
        """q at `position`, with one row for each of the n·m points of `z`. The arguments are `conditional`'s."""

    def part_to_draw(
        self, transform: Transform, position: int, encoding: Array, z: Array, u: Array, dtype: type
    ) -> tuple[Mixture, Array]:
        """`density` and the uniforms `u`; or the part of it that each uniform picks, and what is left of that."""
        return self.density(transform, position, encoding, z if position else z[:, :1], dtype), u

    def conditional(self, transform: Transform, position: int, encoding: Array, z: Array, dtype: type) -> Conditional:
        density = self.density(transform, position, encoding, z, dtype)
        opens_block = position == transform.blocks[transform.block_of(position)].start

        def logit(candidates: Array, rows: Array) -> Array:
            is_all = np.array_equal(rows, np.arange(len(density.centre)))  # which needs no copy
            logits = density.log_ratio(candidates, slice(None) if is_all else rows)
            return logits if opens_block else logits + earlier_in_block()[rows]

        @cache
        def earlier_in_block() -> Array:
            previous = self.conditional(transform, position - 1, encoding, z, dtype)
            values = z[..., position - 1].reshape(1, -1)
            return previous.logit(values, np.arange(len(density.centre)))[0]

        return Conditional(density, logit)


def logit_at(conditional: Conditional, values: Array) -> Array:
    """The conditional's logits at `values`, `(n, m)`, whether it has n rows or n·m."""
    n_rows = len(conditional.proposal.centre)
    candidates = values.reshape(n_rows, -1).T
    logits = conditional.logit(candidates, np.arange(n_rows))
    return logits.T.reshape(values.shape)


def candidate_points(
    transform: Transform, position: int, encoding: Array, z: Array, candidates: Array, rows: Array
) -> tuple[Array, Array]:
    """The points `(P, N, d)` that `candidates` stand for, and the encoding of each of the P."""
    settings = z[np.divmod(rows, z.shape[1])]
    points = np.moveaxis(settings.T[..., None].repeat(len(candidates), axis=2), 0, 2)  # each coordinate in one piece
    points[..., position] = transform.axes[position].snap(candidates.T)
    return points, encoding[rows // z.shape[1]]
