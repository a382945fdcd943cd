"""What every kind of factor provides, and all that the samplers and the calibration need."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from sktre.data.validation import Array
from sktre.factors.mixture import Mixture
from sktre.parameters.space import Space


class Line(NamedTuple):
    """A factor as a function of one coordinate, for each of R rows of x and the earlier coordinates.

    `logit(z, rows)` is the log ratio of the coordinate's whole block over the reference, at candidates
    `(N, P)` whose column p belongs to row `rows[p]`. It is defined at a block's last coordinate.
    `guide` says roughly where the mass lies.
    """

    guide: Mixture
    logit: Callable[[Array, Array], Array]


class Factors(Protocol):
    @property
    def is_mixture(self) -> bool:
        """Whether each guide is the factor's density itself."""

    def encode(self, x: Array) -> Array:
        """Do all the work that depends on x alone: `(n, code size)`."""

    def line(self, space: Space, position: int, code: Array, z: Array, dtype: type) -> Line:
        """The line at `position` for the n·m rows of `z`, `(n, m, d)`, which is read before `position` only."""


def on_line(space: Space, position: int, code: Array, z: Array, candidates: Array, rows: Array) -> tuple[Array, Array]:
    """The points `(P, N, d)` that `candidates` stand for, and the code of each of the P."""
    points = np.repeat(z.reshape(-1, 1, z.shape[-1])[rows], len(candidates), axis=1)
    points[..., position] = space.axes[position].snap(candidates.T)
    return points, code[rows // z.shape[1]]
