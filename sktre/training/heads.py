"""The kinds of head: each gives its network's shape, its first output, what it may see, and its loss.

Estimators import this file, so torch, which takes seconds to import, waits until a loss is wanted.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from sktre.data.validation import Array
from sktre.factors import mixture
from sktre.factors.start import LinearStart
from sktre.parameters.space import Space

if TYPE_CHECKING:
    from sktre.training.examples import Objective


@dataclass(frozen=True)
class MixtureHead:
    """One head per coordinate, whose outputs are a mixture of normals."""

    n_members = 3  # three narrow networks overfit less than one wide one
    extra_width = 0

    def initial_output(self, n_components: int) -> Array:
        return mixture.initial_output(n_components)

    def visible(self, space: Space) -> Array:
        """Which coordinates each head sees: the earlier ones."""
        return np.tri(len(space.axes), k=-1)

    def objective(self, space: Space, start: LinearStart, z: Array, centre: Array, device: str) -> "Objective":
        from sktre.training.examples import Objective
        from sktre.training.losses.mixture import MixtureLoss, columns

        return Objective(MixtureLoss(space, start), *columns(space, start, z, centre))


@dataclass(frozen=True)
class FreeHead:
    """One head per block, whose output is an unconstrained logit."""

    n_members = 1
    extra_width = 32  # it has the posterior's shape to learn, too

    def initial_output(self, n_components: int) -> Array:
        return np.zeros(1)

    def visible(self, space: Space) -> Array:
        """Which coordinates each head sees: those of its own block, and the earlier ones."""
        return np.arange(len(space.axes)) < np.array(space.ends)[:, None]

    def objective(self, space: Space, start: LinearStart, z: Array, centre: Array, device: str) -> "Objective":
        from sktre.training.examples import Objective
        from sktre.training.losses.free import FreeLoss
        from sktre.training.negatives import Negatives

        residual = (z - centre - z @ start.coupling) / start.scale
        return Objective(FreeLoss(), {}, {"z": z, "residual": residual}, Negatives(space, start, device))


Head = MixtureHead | FreeHead
HEADS: dict[str, Head] = {"mixture": MixtureHead(), "free": FreeHead()}
