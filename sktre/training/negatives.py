"""The negatives that a free head learns to tell from the true θ.

Under a sharp factor no draw from the reference r lands near the posterior, and the loss is flat. So one negative
comes from r, and three from a normal g around the least-squares start s. Their density is known, so an offset in the
logit leaves the optimum where it was. For a block's coordinates z,

    offset = log s(z) / r(z) − log(1 + 3 g(z) / r(z))

Each block's coordinates are replaced in turn, while the earlier ones keep their true values. Tensors are
`(d, n, m)`: coordinates, rows, and candidates, of which the first is the true one.
"""

from math import log

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from sktre.data.validation import Array
from sktre.factors.free_head import start_logit
from sktre.factors.neural import CONTEXT_PER_COORDINATE, context
from sktre.factors.start import LinearStart
from sktre.parameters.axes import LOG_ROOT_2PI, DiscreteAxis
from sktre.parameters.transform import Transform
from sktre.training.examples import Batch

_N_FAR = 1
_N_NEAR = 3
N_NEGATIVES = _N_FAR + _N_NEAR

_NEAR_SD = 1.2  # of g, in the start's sds
_IMPOSSIBLE = -1e4  # the offset beyond an axis's limits


class Negatives:
    """Turns the targets "z" and "residual" of a batch into the heads' "context" and the loss's "offset"."""

    def __init__(self, transform: Transform, start: LinearStart, device: str) -> None:
        def tensor(values: Array) -> Tensor:
            return torch.tensor(values, dtype=torch.float32, device=device)

        def by_axis(values: list[float] | Array) -> Tensor:
            return tensor(np.asarray(values)[:, None, None])

        self.transform = transform
        self.rng = np.random.default_rng(0)
        identity = np.eye(len(transform.axes))
        in_block = np.array([identity[block].sum(axis=0) for block in transform.blocks])
        is_continuous = np.array([not isinstance(axis, DiscreteAxis) for axis in transform.axes])
        self.in_block = tensor(in_block)
        self.is_continuous = by_axis(is_continuous) > 0
        self.is_normal = by_axis([not axis.bounded for axis in transform.axes])
        self.log_reference_at_zero = by_axis(np.array([axis.log_reference(np.zeros(())) for axis in transform.axes]))
        self.limit = by_axis([axis.limit for axis in transform.axes])
        self.scale = by_axis(start.scale)

        # From a shift of a block's z to the change in its residuals.
        to_residual = ((identity - start.coupling) / start.scale).T * (in_block.T @ in_block)
        self.to_residual = tensor(to_residual)
        # And back, from the changes wanted in its continuous residuals and its discrete values.
        self.to_shift = tensor(np.linalg.inv(np.where(is_continuous[:, None], to_residual, identity)))

    def __call__(self, batch: Batch, training: bool) -> Batch:
        # Validation meets the same negatives every time, and twice as many, so that its loss is steady.
        rng = self.rng if training else np.random.default_rng(1)
        z = batch.targets["z"].T.contiguous().unsqueeze(2)
        residual = batch.targets["residual"].T.contiguous().unsqueeze(2)
        shift = self._shifts(z, residual, 1 if training else 2, rng)
        z = z + shift
        residual = residual + torch.tensordot(self.to_residual, shift, 1)
        return Batch(
            inputs={**batch.inputs, "context": self._context(z, residual).movedim(2, 0)},
            targets={"offset": self._offset(z, residual).movedim(1, 0), "weight": batch.targets["weight"]},
        )

    def _shifts(self, z: Tensor, residual: Tensor, repeats: int, rng: np.random.Generator) -> Tensor:
        """From the true z to each candidate. A discrete value always comes from the reference."""
        d, n, _ = z.shape
        n_far = _N_FAR * repeats
        n_near = _N_NEAR * repeats
        draws = self.transform.snap(self.transform.reference_quantiles(rng.random((n, n_far + n_near, d))))
        to_draws = z.new_tensor(draws).permute(2, 0, 1) - z
        to_near = z.new_tensor(rng.normal(0, _NEAR_SD, (d, n, n_near))) - residual
        wanted = torch.where(self.is_continuous, to_near, to_draws[..., n_far:])
        near = torch.tensordot(self.to_shift, wanted, 1)
        return torch.cat([torch.zeros_like(z), to_draws[..., :n_far], near], dim=-1)

    def _context(self, z: Tensor, residual: Tensor) -> Tensor:
        """What each head sees, `(blocks, context, n, m)`: candidates in its own block, and the truth elsewhere."""
        candidates = context(z, residual)
        is_own = self.in_block.repeat_interleave(CONTEXT_PER_COORDINATE, dim=1)[..., None, None] > 0
        return torch.where(is_own, candidates, candidates[..., :1])

    def _offset(self, z: Tensor, residual: Tensor) -> Tensor:
        """`(blocks, n, m)`."""
        log_reference = self.log_reference_at_zero - self.is_normal * z**2 / 2
        log_start = start_logit(z, residual, self.scale, self.limit)
        log_near = -((residual / _NEAR_SD) ** 2) / 2 - torch.log(self.scale * _NEAR_SD) - LOG_ROOT_2PI
        start_ratio = self._block_sums(log_start - log_reference)
        near_ratio = self._block_sums((log_near - log_reference) * self.is_continuous)
        negatives_ratio = log(_N_FAR) + softplus(near_ratio + log(_N_NEAR / _N_FAR))
        n_outside = self._block_sums((z.abs() > self.limit * 1.00001).float())
        return (start_ratio - negatives_ratio).masked_fill(n_outside > 0, _IMPOSSIBLE)

    def _block_sums(self, values: Tensor) -> Tensor:
        return torch.tensordot(self.in_block, values, 1)
