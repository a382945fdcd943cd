"""The network as a torch module, by itself or behind an embedding."""

from typing import Self

import torch
from torch import Tensor, nn

import sktre._network as network
from sktre.features.embedding import Embedded
from sktre.features.scaling import ColumnScaler


class Network(nn.Module):
    """`sktre._network`, with its weights as parameters. A head never sees the context that it begins blind to.

    features  (n, p)
    context   (n, c) for all heads, or (n, heads, c, m) with m candidates a row for the heads of a single member
    outputs   (heads, members, outputs, n·m)
    """

    visible: Tensor

    def __init__(self, weights: network.Weights) -> None:
        super().__init__()
        self.n_members = len(weights["input"])
        self.weights = {name: nn.Parameter(torch.tensor(array, dtype=torch.float32)) for name, array in weights.items()}
        for name, weight in self.weights.items():
            self.register_parameter(name, weight)
        self.register_buffer("visible", (self.weights["head_context"] != 0).float(), persistent=False)

    def forward(self, features: Tensor, context: Tensor) -> Tensor:
        weights = self.weights | {"head_context": self.weights["head_context"] * self.visible}
        context = context.T if context.ndim == 2 else context.permute(1, 2, 0, 3).flatten(2)
        entry = network.head_entry(weights, network.trunk(weights, features.T))
        return network.head(weights, entry, context).unflatten(0, (-1, self.n_members))

    def arrays(self) -> network.Weights:
        return {name: weight.detach().cpu().numpy().copy() for name, weight in self.weights.items()}


class EmbeddedNetwork(nn.Module):
    """Takes padded rows and their lengths in place of features. `scaler` only shifts and stretches those."""

    shift: Tensor
    gain: Tensor

    def __init__(self, embedded: Embedded, network: Network, scaler: ColumnScaler) -> None:
        super().__init__()
        self.register_buffer("shift", torch.tensor(scaler.mean, dtype=torch.float32), persistent=False)
        self.register_buffer("gain", torch.tensor(scaler.gain, dtype=torch.float32), persistent=False)
        self.embedded = embedded
        self.embedding = embedded.module
        self.network = network
        self.frozen = [part for part in self.embedding.modules() if _is_frozen(part)]

    def forward(self, values: Tensor, lengths: Tensor, context: Tensor) -> Tensor:
        return self.network((self.embedded.forward(values, lengths) - self.shift) * self.gain, context)

    def train(self, mode: bool = True) -> Self:
        """A frozen part keeps its batch statistics too, and drops nothing out."""
        super().train(mode)
        for part in self.frozen:
            part.eval()
        return self


def _is_frozen(module: nn.Module) -> bool:
    """Whether it has parameters, and none of them is trained."""
    return {weight.requires_grad for weight in module.parameters()} == {False}
