"""Learned summaries to pass as `embedding=`: for time series, for exchangeable sets, and for images.

The first two take `(n, length)` or `(n, length, n_channels)`, and each row's length if the rows are padded.
Each row is standardised by itself, and its mean and log sd join the output.
"""

from copy import deepcopy
from typing import Any, Self, SupportsIndex

import torch
from torch import nn

from sktre._random import isolated_global_generators
from sktre._saving import Saved
from sktre.data.validation import check_count

_FLOOR = 1e-4


class _Embedding(nn.Module):
    def __init__(self, n_channels: int = 1, width: int = 16) -> None:
        super().__init__()
        self.n_channels = check_count(n_channels, "n_channels")
        self.width = check_count(width, "width")
        with isolated_global_generators(0):
            self.layers = nn.ModuleList(self._layers())

    def _layers(self) -> list[nn.Module]:
        raise NotImplementedError

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A copy keeps all that any module's does, such as hooks, which the saved form leaves out."""
        copy = memo[id(self)] = type(self).__new__(type(self))
        vars(copy).update(deepcopy(vars(self), memo))
        return copy

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """Plain arrays, like everything else that sktre learns. A subclass may hold more, and is left to torch."""
        if type(self) not in (SeriesEmbedding, SetEmbedding, ImageEmbedding):
            return super().__reduce_ex__(protocol)
        holder = Saved()
        vars(holder).update({name: weight.cpu().numpy() for name, weight in self.state_dict().items()})
        frozen = [name for name, weight in self.named_parameters() if not weight.requires_grad]
        return type(self), (self.n_channels, self.width), {**holder.__getstate__(), "frozen": frozen}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "sktre_version" not in state:
            super().__setstate__(state)
            return
        holder = Saved()
        holder.__setstate__(state)
        # Assigning keeps the saved precision, whatever torch's default is now.
        self.load_state_dict({name: torch.tensor(array) for name, array in vars(holder).items()}, assign=True)
        for name in state.get("frozen", ()):
            self.get_parameter(name).requires_grad_(False)


class _Pooled(_Embedding):
    takes_lengths = True

    def forward(self, x: torch.Tensor, lengths: torch.Tensor | None = None) -> torch.Tensor:
        x = x.reshape(len(x), x.shape[1], -1)
        if x.shape[-1] != self.n_channels:
            raise ValueError(f"Each element of a row of x has {x.shape[-1]} values. Pass n_channels={x.shape[-1]}.")
        lengths = x.new_full((len(x),), x.shape[1]) if lengths is None else lengths
        mean = _mean(x, lengths)
        sd = (_mean((x - mean[:, None]) ** 2, lengths) + _FLOOR**2).sqrt()
        return torch.cat([mean, sd.log(), *self._pools((x - mean[:, None]) / sd[:, None], lengths)], dim=1)

    def _pools(self, z: torch.Tensor, lengths: torch.Tensor) -> list[torch.Tensor]:
        raise NotImplementedError


class SeriesEmbedding(_Pooled):
    """Convolutions at several time scales, each averaged over time, for stationary series.

    Parameters
    ----------
    n_channels : int, default=1
        Values at each time.
    width : int, default=16
        Filters at each time scale.

    Examples
    --------
    >>> import torch
    >>> from sktre.embeddings import SeriesEmbedding
    >>> SeriesEmbedding()(torch.zeros(3, 100)).shape
    torch.Size([3, 130])
    """

    _LAGS = (1, 3, 9, 27)

    def _layers(self) -> list[nn.Module]:
        return [nn.Linear(4 * self.n_channels, self.width) for _ in self._LAGS]

    def _pools(self, z: torch.Tensor, lengths: torch.Tensor) -> list[torch.Tensor]:
        z = z.mT  # time runs along the last axis, as long operations are the quick ones
        pools = []
        layer: Any
        for lag, layer in zip(self._LAGS, self.layers, strict=True):
            stride = (lag + 1) // 2  # neighbouring windows at a long lag say much the same
            padded = nn.functional.pad(z, (0, max(0, 2 * lag + 1 - z.shape[2])))
            first, middle, last = (padded[..., k * lag : padded.shape[2] - (2 - k) * lag : stride] for k in range(3))
            change = middle - first
            parts = [(first + middle) / 2, change, last - middle, (change.abs() + 0.01).log()]
            windows = torch.cat([*parts, torch.ones_like(change[:, :1])], dim=1)
            weights = torch.column_stack([layer.weight, layer.bias])
            shares = _shares(((lengths - 2 * lag) / stride).ceil(), windows.shape[2])
            tanh, relu = _mean_activations(weights, windows, shares)
            pools += [tanh, (relu.clamp(min=0) + 0.01).log()]
        return pools


class SetEmbedding(_Pooled):
    """A small network on each element, averaged over the set, for rows whose order means nothing.

    Parameters
    ----------
    n_channels : int, default=1
        Values in each element.
    width : int, default=16
        Units in each layer.

    Examples
    --------
    >>> import torch
    >>> from sktre.embeddings import SetEmbedding
    >>> SetEmbedding(n_channels=2)(torch.zeros(3, 10, 2)).shape
    torch.Size([3, 36])
    """

    def _layers(self) -> list[nn.Module]:
        return [nn.Linear(self.n_channels, self.width), nn.Linear(self.width, self.width)]

    def _pools(self, z: torch.Tensor, lengths: torch.Tensor) -> list[torch.Tensor]:
        first = nn.functional.silu(self.layers[0](z))
        return [_mean(first, lengths), _mean(self.layers[1](first).tanh(), lengths)]


class ImageEmbedding(_Embedding):
    """Convolutions at several scales, each averaged over the image, with where in the image they respond.

    Parameters
    ----------
    n_channels : int, default=1
        Values in each pixel. A row is `(height, width)`, or has its channels along the first or the last axis.
    width : int, default=16
        Filters at each scale.

    Examples
    --------
    >>> import torch
    >>> from sktre.embeddings import ImageEmbedding
    >>> ImageEmbedding(width=4)(torch.zeros(3, 16, 16)).shape
    torch.Size([3, 50])
    """

    takes_images = True

    _N_SCALES = 3
    _N_ORDERS = 3  # the image, its Laplacian, and that one's: a smooth field's roughness is too faint to learn

    def _layers(self) -> list[nn.Module]:
        return [nn.Conv2d(self._N_ORDERS * self.n_channels, self.width, 3, padding=1) for _ in range(self._N_SCALES)]

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        image = self._channels_first(x)
        mean = image.mean((2, 3), keepdim=True)
        image = image - mean
        pools = [mean.flatten(1)]
        for layer in self.layers:
            orders, sd = _with_laplacians(image, self._N_ORDERS)
            h = layer(orders / sd)
            energy = h.relu() ** 2 + _FLOOR
            total = energy.mean((2, 3))
            pools += [sd.log().flatten(1), h.tanh().mean((2, 3)), total.log()]
            pools += [_centroid(energy.mean(axis)) for axis in (2, 3)] if layer is not self.layers[0] else []
            image = nn.functional.avg_pool2d(image, 2, ceil_mode=True)
        return torch.cat(pools, dim=1)

    def _channels_first(self, x: torch.Tensor) -> torch.Tensor:
        if x.ndim == 3 and self.n_channels == 1:
            return x[:, None]
        if x.ndim == 4 and self.n_channels in (x.shape[1], x.shape[3]):
            return x if x.shape[1] == self.n_channels else x.permute(0, 3, 1, 2)
        raise ValueError(
            f"ImageEmbedding(n_channels={self.n_channels}) got rows of shape {tuple(x.shape[1:])}. Reshape each to "
            "(height, width), or to (n_channels, height, width) and pass n_channels."
        )


def _with_laplacians(image: torch.Tensor, n_orders: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The image and its repeated Laplacians as channels, and each one's root mean square. The rim has none."""
    orders = [image]
    sds = [image.square().mean((2, 3), keepdim=True)]
    for rim in range(1, n_orders):
        if min(image.shape[2:]) > 2:
            around = image[..., 2:, 1:-1] + image[..., :-2, 1:-1] + image[..., 1:-1, 2:] + image[..., 1:-1, :-2]
            image = around - 4 * image[..., 1:-1, 1:-1]
            orders.append(nn.functional.pad(image, (rim,) * 4))
        else:
            orders.append(torch.zeros_like(orders[0]))
        sds.append(image.square().mean((2, 3), keepdim=True))
    return torch.cat(orders, dim=1), (torch.cat(sds, dim=1) + _FLOOR**2).sqrt()


def _centroid(profile: torch.Tensor) -> torch.Tensor:
    """Where along its last axis the mass of `profile` lies, from −2 to 2."""
    return profile @ torch.linspace(-2, 2, profile.shape[-1], device=profile.device) / profile.sum(-1)


def _mean_activations(
    weights: torch.Tensor, windows: torch.Tensor, shares: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """The means over time of tanh(h) and relu(h), where h = weights @ windows is `(n, width, positions)`.

    The mean of f(h) has the gradient of the mean of f′(h) h, with f′ held fixed. That can be summed over time first,
    so that autograd never meets an array of the size of h.
    """
    weighted = windows * shares[:, None]

    def linearised(slope: torch.Tensor) -> torch.Tensor:
        return (weights.T * (weighted @ slope.mT)).sum(dim=1)

    factors = 2 * weights.detach().expand(len(windows), -1, -1), windows.detach()
    sigmoid = torch.bmm(*factors).sigmoid_()  # of 2h, which is several times as fast as tanh(h)
    tanh = 2 * (shares[:, None] @ sigmoid.mT)[:, 0] - shares.sum(dim=1, keepdim=True)
    if torch.is_grad_enabled():
        tangent = 4 * linearised(sigmoid.addcmul_(sigmoid, sigmoid, value=-1))
        tanh = tanh + (tangent - tangent.detach())
    spare = None if windows.requires_grad else sigmoid  # new memory would cost more than the second product
    sign = torch.bmm(*factors, out=spare).sign_()
    relu = (linearised(sign) + weighted.sum(dim=2) @ weights.T) / 2
    return tanh, relu


def _mean(h: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
    """Over the first `lengths` positions of `(n, positions, features)`."""
    return (_shares(lengths, h.shape[1])[:, None] @ h)[:, 0]


def _shares(lengths: torch.Tensor, n_positions: int) -> torch.Tensor:
    """Each position's weight in a mean over the first `lengths`."""
    inside = torch.arange(n_positions, device=lengths.device) < lengths[:, None]
    return inside / lengths.clamp(min=1)[:, None]
