"""The losses that train the heads, as torch modules.

Both are the contrastive loss of a classifier between true θ and θ from the prior. For a mixture head,
which is normalised, its limit for infinitely many negatives is −log q. A free head draws its negatives.
"""

import numpy as np
import torch
from torch.nn.functional import softplus

from sktre._validation import Array
from sktre.factors import mixture, network
from sktre.factors.axes import DiscreteAxis
from sktre.factors.neural import CONTEXT_PER_COORDINATE, context, start_logit
from sktre.factors.space import Space
from sktre.factors.start import LinearStart

Batch = list[torch.Tensor]  # features, then the columns that an objective's `targets` made


class Objective(torch.nn.Module):
    """Maps a batch to the loss of each member on each row, summed over the heads: `(members, rows)`."""

    least_gain: float  # a smaller fall of the summed loss is no progress

    def __init__(self, space: Space, start: LinearStart, weights: network.Weights, device: torch.device) -> None:
        super().__init__()
        self.space, self.start, self.device = space, start, device
        self.members = len(weights["input"])
        self.weights = {name: torch.nn.Parameter(self.tensor(array)) for name, array in weights.items()}
        self.registered = torch.nn.ParameterList(self.weights.values())
        self.visible = self.weights["head_context"].detach() != 0

    def tensor(self, array: Array) -> torch.Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self.device)

    def outputs(self, features: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
        weights = {**self.weights, "head_context": self.weights["head_context"] * self.visible}
        return network.head(weights, network.head_entry(weights, network.trunk(weights, features.T)), inputs)

    def targets(self, z: Array, centre: Array) -> list[Array]:
        """Per-row columns, worked out once in float64, from z and the centre that is due to x."""
        raise NotImplementedError


class MixtureObjective(Objective):
    least_gain = 2e-3

    def __init__(self, space: Space, start: LinearStart, weights: network.Weights, device: torch.device) -> None:
        super().__init__(space, start, weights, device)
        axes, scale = space.axes, start.scale[:, None, None]
        self.max_log_sd = self.tensor(np.log(np.array([mixture.widest(a) for a in axes])[:, None, None] / scale))
        half = np.array([axis.limit for axis in axes])[:, None, None] / scale
        self.half_range = self.tensor(half) if any(axis.bounded for axis in axes) else None
        self.discrete = [j for j, axis in enumerate(axes) if isinstance(axis, DiscreteAxis)]

    @staticmethod
    def visibility(space: Space) -> Array:
        return np.tri(len(space.axes), k=-1).repeat(CONTEXT_PER_COORDINATE, axis=1)

    def targets(self, z: Array, centre: Array) -> list[Array]:
        centre, scale = centre + z @ self.start.coupling, self.start.scale
        residual = (z - centre) / scale
        columns = [context(z.T, residual.T).T, residual, -centre / scale]
        for j, axis in enumerate(self.space.axes):
            if isinstance(axis, DiscreteAxis):
                columns.append((axis.edges[axis.cell(z[:, [j]]) + np.arange(2)] - centre[:, [j]]) / scale[j])
        return columns

    def forward(self, batch: Batch) -> torch.Tensor:
        features, inputs, residual, middle, *cells = batch
        outputs = self.outputs(features, inputs.T)
        raw = outputs.view(len(self.space.axes), self.members, 3, -1, len(features)).permute(2, 3, 0, 1, 4)
        parts = mixture.components(raw.contiguous(), self.max_log_sd, middle.T.contiguous()[:, None], self.half_range)
        log_q = mixture.log_density(parts, residual.T.contiguous()[:, None])
        for j, cell in zip(self.discrete, cells, strict=True):
            own = mixture.Components(*(part[:, j].double() if torch.is_tensor(part) else part for part in parts))
            log_mass = mixture.log_mass(own, *cell.T.double())
            log_q = log_q.select_scatter(log_mass.float(), 0, j)
        return -log_q.sum(0)


class FreeObjective(Objective):
    least_gain = 1e-4
    n_negatives = 3

    def __init__(self, space: Space, start: LinearStart, weights: network.Weights, device: torch.device) -> None:
        super().__init__(space, start, weights, device)
        d = len(space.axes)
        self.own = self.tensor(np.array([[j in block for j in range(d)] for block in space.blocks]).T)[..., None, None]
        self.to_residual = self.tensor(((np.eye(d) - start.coupling) / start.scale).T)
        self.scale = self.tensor(start.scale)[:, None, None, None]
        self.is_normal = self.tensor(np.array([not axis.bounded for axis in space.axes]))[:, None, None, None]
        self.at_zero = self.tensor(np.array([axis.log_reference(np.zeros(())) for axis in space.axes]))[
            :, None, None, None
        ]
        self.rng = np.random.default_rng(0)

    @staticmethod
    def visibility(space: Space) -> Array:
        return (np.arange(len(space.axes)) < np.array(space.ends)[:, None]).repeat(CONTEXT_PER_COORDINATE, axis=1)

    def targets(self, z: Array, centre: Array) -> list[Array]:
        return [z, (z - centre - z @ self.start.coupling) / self.start.scale]

    def forward(self, batch: Batch) -> torch.Tensor:
        features, z, residual = batch
        # Validation meets the same negatives every time, and more of them, so that its loss is steady.
        rng, count = (self.rng, self.n_negatives) if self.training else (np.random.default_rng(1), 16)
        fresh = self.space.snap(self.space.reference_quantiles(rng.random((len(z), count, z.shape[1]))))
        # (coordinate, block, row, candidate); the first candidate is the true one.
        z, residual = z.T[:, None, :, None], residual.T[:, None, :, None]
        shift = torch.nn.functional.pad((self.tensor(fresh).permute(2, 0, 1)[:, None] - z) * self.own, (1, 0))
        z, residual = z + shift, residual + torch.tensordot(self.to_residual, shift, 1)
        base = ((start_logit(residual, self.scale) - self.at_zero + self.is_normal * z * z / 2) * self.own).sum(0)
        inputs = context(z, residual).flatten(2).transpose(0, 1).repeat_interleave(self.members, dim=0)
        logits = self.outputs(features, inputs).view(len(base), self.members, *base.shape[1:]) + base[:, None]
        return (softplus(-logits[..., 0]) + softplus(logits[..., 1:]).mean(-1)).sum(0) / 2
