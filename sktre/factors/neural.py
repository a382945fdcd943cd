"""What the factors that are heads of one network share: the encoding of x, and running a head."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
lazy import torch

import sktre._network as network
from sktre._backend import Tensor, is_usable_gpu, like, namespace
from sktre._saving import learned
from sktre.data.rows import row_chunks
from sktre.data.validation import Array
from sktre.factors.base import Factors
from sktre.factors.normal_start import NormalStart
from sktre.factors.start import LinearStart
from sktre.features.views import FeatureView
from sktre.likelihood.view import LikelihoodView

type Start = LinearStart | NormalStart  # the second is for a mixture head on the likelihood's view

CONTEXT_PER_COORDINATE = 2
_CACHE_COLUMNS = 2048
_GPU_COLUMNS = 2**18


@learned("network_factors")
class NetworkFactors(Factors):
    """The network reads `view(x)`, and models the residuals of `start`."""

    view: FeatureView | LikelihoodView
    start: Start
    weights: network.Weights
    device: str | None = None  # where the heads run, if not in NumPy

    def encode(self, x: Array) -> Array:
        """Each row's least-squares centres, then the trunk's output."""
        features = self.view(x)
        hidden = network.trunk(self.weights, features.T)
        return np.hstack([self.start.centre(features), hidden.reshape(-1, len(x)).T])

    def feature_view(self) -> FeatureView | None:
        return self.view if isinstance(self.view, FeatureView) else None  # the other is too slow to run twice

    def on(self, device: str) -> Self:
        if device not in self._copies:
            self._copies[device] = replace(self, device=device)
        return self._copies[device]

    @property
    def is_on_device(self) -> bool:
        return not isinstance(self._head_weights["head_output"], np.ndarray)

    def nearby(self, array: Array) -> Tensor:
        """`array` where the heads run. With its arguments there, a mixture and its draws stay there."""
        return like(array, self._head_weights["head_output"], array.dtype)

    def run_head(
        self, index: int, encoding: Array, z: Array, residual: Array, dtype: type, members: Array | None = None
    ) -> Array:
        """Head `index` on the leading coordinates `z` and their residuals, `(n, m, k)`: `(members, outputs, n·m)`.

        With `members`, `(n·m,)`, each point gets the outputs of that one alone.
        """
        n, m, k = z.shape
        weights = {name: like(w, w, dtype) for name, w in network.one_head(self._head_weights, index).items()}
        weights["head_context"] = weights["head_context"][..., : CONTEXT_PER_COORDINATE * k]
        beside = weights["head_context"]  # the inputs go where this is
        inputs = context(*(like(namespace(z).moveaxis(part, 2, 0), beside) for part in (z, residual)))
        hidden = like(encoding[:, self.start.n_columns :].T, beside)
        entry = network.head_entry(weights, hidden.reshape(len(beside), -1, n))
        if members is not None and not self.is_on_device:
            return _run_members(weights, entry, inputs.reshape(len(inputs), -1), members)

        most_columns = _GPU_COLUMNS if self.is_on_device else _CACHE_COLUMNS
        pieces = []
        for rows in row_chunks(n, m, most_columns):
            for points in row_chunks(m, 1, most_columns):
                piece = inputs[:, rows, points]
                columns = piece.reshape(len(piece), piece.shape[1] * piece.shape[2])
                pieces.append(network.head(weights, entry[..., rows], columns))
        outputs = namespace(beside).concatenate(pieces, -1)
        if members is not None:  # a GPU is quicker at running them all
            outputs = outputs.take_along_dim(like(members, outputs, np.int64)[None, None], 0)
        return like(outputs, z, dtype)

    @cached_property
    def _head_weights(self) -> network.Weights:
        if self.device is None or not is_usable_gpu(self.device):
            return self.weights
        return {name: torch.tensor(w, device=self.device) if "head" in name else w for name, w in self.weights.items()}

    @cached_property
    def _copies(self) -> dict[str, Self]:
        return {}


@learned("two_sample_network")
class TwoSampleNetwork:
    """A single free head that sees nothing but x."""

    weights: network.Weights

    def log_ratio(self, features: Array) -> Array:
        return network.lone_output(self.weights, features.T)


def _run_members(weights: network.Weights, entry: Array, inputs: Array, members: Array) -> Array:
    """Column j of `inputs` through member `members[j]`."""
    order = members.argsort(kind="stable")
    points_per_row = len(members) // entry.shape[-1]
    pieces = []
    for k, own in enumerate(np.split(order, np.cumsum(np.bincount(members))[:-1])):
        one = {name: array[k : k + 1] for name, array in weights.items()}
        for part in row_chunks(len(own), 1, 2 * _CACHE_COLUMNS) if len(own) else ():
            rows = own[part] // points_per_row if entry.shape[-1] > 1 else [0]
            pieces.append(network.head(one, entry[k : k + 1].take(rows, axis=-1), inputs.take(own[part], axis=1)))
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    return np.concatenate(pieces, axis=-1).take(place, axis=-1)


def context(z: Tensor, residual: Tensor) -> Tensor:
    """A head's view of coordinates `(k, ...)`: each one's value, then its squashed residual."""
    xp = namespace(z)
    squashed = residual / xp.sqrt(1 + residual.clip(-1e9, 1e9) ** 2 / 16)
    pairs = xp.stack([z.clip(-30, 30), squashed], 1)
    return pairs.reshape(CONTEXT_PER_COORDINATE * len(z), *z.shape[1:])
