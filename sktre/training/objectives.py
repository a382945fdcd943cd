"""The losses that train the heads, as torch modules.

Both are the contrastive loss of a classifier between true θ and θ from the prior. For a mixture head,
which is normalised, its limit for infinitely many negatives is −log q. A free head draws its negatives.
"""

import numpy as np
import torch
from torch.nn.functional import softplus

from sktre.data.validation import Array
from sktre.factors import mixture, network
from sktre.factors.neural import CONTEXT_PER_COORDINATE, context, start_logit
from sktre.factors.start import LinearStart
from sktre.features.embedding import Embedded
from sktre.parameters.axes import LOG_ROOT_2PI, DiscreteAxis
from sktre.parameters.space import Space
from sktre.training.batches import Batch

_FAR, _NEAR = 1, 3  # negatives per row from the prior, and from around the start
_NEAR_SD = 1.2


class Objective(torch.nn.Module):
    """Maps a batch to the loss of each member on each row, summed over the heads: `(members, rows)`."""

    least_gain: float  # a smaller fall of the summed loss is no progress
    embedded: Embedded | None = None

    def __init__(self, weights: network.Weights, device: str) -> None:
        super().__init__()
        self.device, self.members = device, len(weights["input"])
        self.n_heads = len(weights["head_output"]) // self.members
        self.weights = {name: torch.nn.Parameter(self.tensor(array)) for name, array in weights.items()}
        self.registered = torch.nn.ParameterList(self.weights.values())
        self.visible = self.weights["head_context"].detach() != 0

    def embed_with(self, embedded: Embedded) -> None:
        """Train `embedded` too. Batches then begin with padded rows and their lengths, in place of features."""
        self.embedded, self.embedding = embedded, embedded.module.to(self.device)

    def train(self, mode: bool = True) -> "Objective":
        """A part whose weights are all frozen keeps its batch statistics too, and drops nothing out."""
        super().train(mode)
        for part in self.modules() if self.embedded else ():
            if {weight.requires_grad for weight in part.parameters()} == {False}:
                part.eval()
        return self

    def forward(self, batch: Batch) -> torch.Tensor:
        return self.losses(batch if self.embedded is None else [self.embedded.forward(*batch[:2]), *batch[2:]])

    def losses(self, batch: Batch) -> torch.Tensor:
        raise NotImplementedError

    def tensor(self, array: Array) -> torch.Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self.device)

    def outputs(self, features: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
        weights = {**self.weights, "head_context": self.weights["head_context"] * self.visible}
        return network.head(weights, network.head_entry(weights, network.trunk(weights, features.T)), inputs)

    def arrays(self) -> network.Weights:
        return {name: weight.detach().cpu().numpy().copy() for name, weight in self.weights.items()}


class MixtureObjective(Objective):
    least_gain = 2e-3

    def __init__(self, space: Space, start: LinearStart, weights: network.Weights, device: str) -> None:
        super().__init__(weights, device)
        self.space, self.start = space, start
        axes, scale = space.axes, start.scale[:, None, None]
        self.max_log_sd = self.tensor(np.log(np.array([mixture.widest(a) for a in axes])[:, None, None] / scale))
        half = np.array([axis.limit for axis in axes])[:, None, None] / scale
        self.half_range = self.tensor(half) if any(axis.bounded for axis in axes) else None
        self.discrete = [j for j, axis in enumerate(axes) if isinstance(axis, DiscreteAxis)]

    @staticmethod
    def visibility(space: Space) -> Array:
        return np.tri(len(space.axes), k=-1).repeat(CONTEXT_PER_COORDINATE, axis=1)

    def targets(self, z: Array, centre: Array) -> list[Array]:
        """The batch's columns, worked out once in float64, from z and the centre that is due to x."""
        centre, scale = centre + z @ self.start.coupling, self.start.scale
        residual = (z - centre) / scale
        columns = [context(z.T, residual.T).T, residual, -centre / scale]
        for j, axis in enumerate(self.space.axes):
            if isinstance(axis, DiscreteAxis):
                columns.append((axis.edges[axis.cell(z[:, [j]]) + np.arange(2)] - centre[:, [j]]) / scale[j])
        return columns

    def losses(self, batch: Batch) -> torch.Tensor:
        features, inputs, residual, middle, *cells = batch
        outputs = self.outputs(features, inputs.T)
        raw = outputs.view(len(self.space.axes), self.members, 3, -1, len(features)).permute(2, 3, 0, 1, 4)
        parts = mixture.components(raw.contiguous(), self.max_log_sd, middle.T.contiguous()[:, None], self.half_range)
        log_q = mixture.log_density(parts, residual.T.contiguous()[:, None])
        for j, cell in zip(self.discrete, cells, strict=True):
            own = mixture.Components(*(_double(part[:, j]) if torch.is_tensor(part) else part for part in parts))
            log_mass = mixture.log_mass(own, *_double(cell.T))
            log_q = log_q.select_scatter(log_mass.float().to(log_q.device), 0, j)
        return -log_q.sum(0)


def _double(values: torch.Tensor) -> torch.Tensor:
    """Apple's GPUs have no float64."""
    return (values.cpu() if values.is_mps else values).double()


class FreeObjective(Objective):
    """Binary cross-entropy against fresh negatives, some from the prior and some from around the start.

    Under a sharp factor no prior draw lands near the posterior, and the loss is flat. The negatives' density
    is known, so taking its ratio to the prior off the logit leaves the optimum where it was.
    Tensors are (coordinate, block, row, candidate), and the first candidate is the true one.
    """

    least_gain = 1e-3

    def __init__(self, space: Space, start: LinearStart, weights: network.Weights, device: str) -> None:
        super().__init__(weights, device)
        self.space, self.start, self.rng = space, start, np.random.default_rng(0)
        own = np.array([[j in block for block in space.blocks] for j in range(len(space.axes))])
        continuous = np.array([not isinstance(axis, DiscreteAxis) for axis in space.axes])
        to_residual = ((np.eye(len(own)) - start.coupling) / start.scale).T
        self.own, self.to_residual = self.tensor(own)[..., None, None], self.tensor(to_residual)
        # From the changes wanted in a block's residuals, or in its discrete values, to the changes in z.
        self.to_shift = self.tensor(
            np.linalg.inv(np.where(continuous[:, None], to_residual * (own @ own.T), np.eye(len(own))))
        )
        axes = [(a.limit, not a.bounded, a.log_reference(np.zeros(()))) for a in space.axes]
        table = self.tensor(np.column_stack([axes, continuous, start.scale]).T)[..., None, None, None]
        self.limit, self.is_normal, self.at_zero, self.continuous, self.scale = table

    @staticmethod
    def visibility(space: Space) -> Array:
        return (np.arange(len(space.axes)) < np.array(space.ends)[:, None]).repeat(CONTEXT_PER_COORDINATE, axis=1)

    def targets(self, z: Array, centre: Array) -> list[Array]:
        return [z, (z - centre - z @ self.start.coupling) / self.start.scale]

    def losses(self, batch: Batch) -> torch.Tensor:
        features, z, residual = batch
        # Validation meets the same negatives every time, and more of them, so that its loss is steady.
        rng, repeats = (self.rng, 1) if self.training else (np.random.default_rng(1), 2)
        z, residual = self._candidates(z.T[:, None, :, None], residual.T[:, None, :, None], repeats, rng)
        log_reference = self.at_zero - self.is_normal * z * z / 2
        log_near = -((residual / _NEAR_SD) ** 2) / 2 - torch.log(self.scale * _NEAR_SD) - LOG_ROOT_2PI
        near = ((log_near - log_reference) * self.continuous * self.own).sum(0)
        log_noise = softplus(near + np.log(_NEAR / _FAR)) + np.log(_FAR)
        base = ((start_logit(z, residual, self.scale, self.limit) - log_reference) * self.own).sum(0) - log_noise
        base = base.masked_fill((z.abs() > self.limit * 1.00001).any(0), -1e4)

        inputs = context(z, residual).flatten(2).transpose(0, 1).repeat_interleave(self.members, dim=0)
        logits = self.outputs(features, inputs).view(len(base), self.members, *base.shape[1:]) + base[:, None]
        return (softplus(-logits[..., 0]) + softplus(logits[..., 1:]).sum(-1) / repeats).sum(0)

    def _candidates(self, z: torch.Tensor, residual: torch.Tensor, repeats: int, rng: np.random.Generator) -> Batch:
        n, d, n_far = z.shape[2], len(z), _FAR * repeats
        fresh = self.space.snap(self.space.reference_quantiles(rng.random((n, n_far + _NEAR * repeats, d))))
        shift = self.tensor(fresh).permute(2, 0, 1)[:, None] - z
        change = self.tensor(rng.normal(0, _NEAR_SD, (d, 1, n, _NEAR * repeats))) - residual
        near = torch.tensordot(self.to_shift, torch.where(self.continuous > 0, change, shift[..., n_far:]), 1)
        shift = torch.cat([0 * z, shift[..., :n_far], near], dim=-1) * self.own
        return [z + shift, residual + torch.tensordot(self.to_residual, shift, 1)]


class TwoSampleObjective(Objective):
    """Binary cross-entropy between two fixed samples, of which the first makes up `share` of the rows."""

    least_gain = 2e-4

    def __init__(self, share: float, weights: network.Weights, device: str) -> None:
        super().__init__(weights, device)
        self.offset, self.gain = float(np.log(share / (1 - share))), 0.5 / min(share, 1 - share)

    def losses(self, batch: Batch) -> torch.Tensor:
        features, sign = batch
        logits = self.outputs(features, features.T[:0])[:, 0] + self.offset
        return self.gain * softplus(-sign * logits)
