"""The kinds of factor that `head=` chooses between, and how each is fitted.

Estimators import this file, so torch, which takes seconds to import, waits until a network is trained.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from sktre.data.validation import Array
from sktre.factors import mixture
from sktre.factors.base import Factors, History, TrainingSet
from sktre.factors.free_head import FreeFactors
from sktre.factors.mixture_head import MixtureFactors
from sktre.factors.neural import NetworkFactors, Start
from sktre.factors.start import LinearStart
from sktre.parameters.transform import Transform
lazy from sktre.training.examples import Objective
lazy from sktre.training.fitting import train_factors
lazy from sktre.training.losses.free import FreeLoss
lazy from sktre.training.losses.mixture import MixtureLoss, columns
lazy from sktre.training.negatives import Negatives


class Head(Protocol):
    """What fits one kind of factor. A `Factors` class with `fit` as a class method is one."""

    def fit(self, data: TrainingSet, settings: Any, rng: np.random.Generator) -> tuple[Factors, History]: ...


class NetworkHead(ABC):
    """A head of sktre's own network: its shape, its first output, what it may see, and its loss."""

    factors: ClassVar[type[NetworkFactors]]
    n_members: ClassVar[int]
    extra_width: ClassVar[int]

    def fit(self, data: TrainingSet, settings: Any, rng: np.random.Generator) -> tuple[Factors, History]:
        return train_factors(data, settings, rng)

    @abstractmethod
    def initial_output(self, n_components: int) -> Array:
        """What each head of a new network puts out."""

    @abstractmethod
    def visible(self, transform: Transform) -> Array:
        """Which coordinates each head sees."""

    @abstractmethod
    def objective(self, transform: Transform, start: Start, z: Array, centre: Array, device: str) -> Objective:
        """The loss, and what it needs of z. `centre` is the start's part that is due to x."""


@dataclass(frozen=True)
class MixtureHead(NetworkHead):
    """One head per coordinate, whose outputs are a mixture of normals."""

    factors = MixtureFactors
    n_members = 3  # three narrow networks overfit less than one wide one
    extra_width = 0

    def initial_output(self, n_components: int) -> Array:
        return mixture.initial_output(n_components)

    def visible(self, transform: Transform) -> Array:
        return np.tri(len(transform.axes), k=-1)  # the earlier ones

    def objective(self, transform: Transform, start: Start, z: Array, centre: Array, device: str) -> Objective:
        return Objective(MixtureLoss(transform, start), *columns(transform, start, z, centre))


@dataclass(frozen=True)
class FreeHead(NetworkHead):
    """One head per block, whose output is an unconstrained logit."""

    factors = FreeFactors
    n_members = 1
    extra_width = 32  # it has the posterior's shape to learn, too

    def initial_output(self, n_components: int) -> Array:
        return np.zeros(1)

    def visible(self, transform: Transform) -> Array:
        return np.arange(len(transform.axes)) < np.array(transform.ends)[:, None]  # its own block, and the earlier ones

    def objective(self, transform: Transform, start: Start, z: Array, centre: Array, device: str) -> Objective:
        assert isinstance(start, LinearStart)
        residual = (z - centre - z @ start.coupling) / start.scale
        return Objective(FreeLoss(), {}, {"z": z, "residual": residual}, Negatives(transform, start, device))


HEADS: dict[str, Head] = {
    "mixture": MixtureHead(),
    "free": FreeHead(),
}
