"""What a kind of noise provides: the scale on which a column is modelled, and its distribution around a location."""

from typing import ClassVar, NamedTuple, Protocol

from sktre._backend import Tensor
from sktre._network import Weights
from sktre.data.validation import Array
from sktre.likelihood.curve import MeanCurve


class Prediction(NamedTuple):
    """What the network says of each column, `(n, m, p)`.

    `error` is the value less its location, in the column's units. `shape` holds the noise's further outputs.
    """

    error: Tensor
    shape: list[Tensor]


class Noise(Protocol):
    has_free_scale: ClassVar[bool]  # or else the location decides it

    def warp(self, x: Array) -> Array:
        """The values on the scale on which the mean curve is fitted."""

    def mean_curve(self, inputs: Array, limits: Array, x: Array, n_groups: int, wider: Array) -> MeanCurve:
        """The location on that scale, from rows of which `n_groups` are independent, and from any `wider` ones."""

    def targets(self, x: Array, unit: Array) -> tuple[dict[str, Array], Array]:
        """What else `log_terms` needs of each value, and the part of a row's log density that θ cannot change."""

    def is_lumped(self, x: Array) -> Array:
        """Which values lie past a ceiling or a floor of the runs, and are scored as if they lay on it."""

    def initial_shape(self, log_scale: Array) -> Array:
        """The outputs for `Prediction.shape` at first, `(outputs, p)`, given the size of the errors."""

    def log_terms(self, weights: Weights, prediction: Prediction, **targets: Tensor) -> Tensor:
        """Each column's log density, or log mass. The targets are `(n, 1, p)`."""

    def log_scale(self, prediction: Prediction, **targets: Tensor) -> Tensor:
        """The log of the sd that a normal with as much information on the location would have."""
