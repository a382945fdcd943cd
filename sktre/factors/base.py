"""What every kind of factor provides. It is all that the samplers, the calibration and the diagnostics need.

Factors work on z, the standard coordinates of θ, in the order of the blocks. Factor b is a logit:

    logit_b(x, z_≤b) ≈ log p(z_b | x, z_<b) − log reference(z_b)

It need not be normalised. Arrays of z are `(n, m, d)`: m points for each of n rows of x.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from sktre.data.rows import pick_rows
from sktre.data.validation import Array
from sktre.factors.mixture import Mixture
from sktre.features.scaling import ColumnScaler
from sktre.parameters.transform import Transform

History = dict[str, Array]  # "train_loss" and "valid_loss" after each round, or nothing


@dataclass(frozen=True)
class TrainingSet:
    """The runs that did not fail: `z` is `(n, d)`, and `x` has n rows of any shape, perhaps on disk.

    `scaler` standardises rows of x that were flattened. `twins` is equal for rows that share a θ.
    """

    transform: Transform
    z: Array
    x: Any
    scaler: ColumnScaler
    twins: Array

    @classmethod
    def without_x(cls, transform: Transform, z: Array, twins: Array | None = None) -> Self:
        """For factors that learn the distribution of `z` itself."""
        nothing = np.zeros((len(z), 0))
        return cls(transform, z, nothing, ColumnScaler.fit(nothing), np.arange(len(z)) if twins is None else twins)

    def take(self, rows: Array) -> Self:
        return replace(self, z=self.z[rows], x=pick_rows(self.x, rows), twins=self.twins[rows])


class Conditional(NamedTuple):
    """A factor as a function of one coordinate, for each of R = n·m settings of x and the earlier coordinates.

    `proposal` says roughly where the mass lies in each. `logit(candidates, rows)` is the logit of the coordinate's
    whole block at `candidates`, `(N, P)`, whose column p is for setting `rows[p]`. It returns `(N, P)`, and is
    called only for the last coordinate of a block.
    """

    proposal: Mixture
    logit: Callable[[Array, Array], Array]


class Factors(ABC):
    """All the factors of one telescope."""

    @abstractmethod
    def encode(self, x: Array) -> Array:
        """Do all the work that depends on x alone, and return one row of numbers for each row of `x`."""

    @abstractmethod
    def conditional(self, transform: Transform, position: int, encoding: Array, z: Array, dtype: type) -> Conditional:
        """The conditional of coordinate `position`, for the n rows of `encoding`. Only earlier ones of `z` are set."""

    def feature_view(self) -> Callable[[Array], Array] | None:
        """What turns flat rows of x into the features that these factors read, unless that is plain scaling."""
        return None

    def on(self, device: str) -> Self:
        """The same factors, with any network running on `device`."""
        return self


class NormalizedFactors(Factors):
    """Factors whose `proposal` is the conditional density itself, so that they are drawn from directly."""


def candidate_points(
    transform: Transform, position: int, encoding: Array, z: Array, candidates: Array, rows: Array
) -> tuple[Array, Array]:
    """The points `(P, N, d)` that `candidates` stand for, and the encoding of each of the P."""
    points = np.repeat(z.reshape(-1, 1, z.shape[-1])[rows], len(candidates), axis=1)
    points[..., position] = transform.axes[position].snap(candidates.T)
    return points, encoding[rows // z.shape[1]]
