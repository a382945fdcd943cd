"""The mixture head's loss: the negative log posterior, one coordinate at a time.

    loss = −Σ_j log q_j(e_j | x, z_<j),    e_j = (z_j − centre_j) / scale_j

q_j is a mixture of K truncated normals over the residual e_j of the least-squares start. On a discrete axis it is
the mass of the value's cell. As q is normalised, this is the contrastive loss with infinitely many negatives.

    outputs   (d, members, 3K, n)
    residual  (n, d)                 e
    middle    (n, d)                 e at z = 0, the middle of the axis
    cells     (n, discrete axes, 2)  e at the two edges of the value's cell
    scale     (n, d)                 where each row has its own; the loss is then a density of z
    loss      (members, n)
"""

import numpy as np
import torch
from torch import Tensor, nn

from sktre.data.validation import Array
from sktre.factors import mixture
from sktre.factors.neural import Start, context
from sktre.parameters.axes import DiscreteAxis
from sktre.parameters.transform import Transform


class MixtureLoss(nn.Module):
    tolerance = 2e-3

    max_log_sd: Tensor
    half_range: Tensor

    def __init__(self, transform: Transform, start: Start) -> None:
        super().__init__()
        widest = np.array([mixture.widest(axis) for axis in transform.axes])
        limit = np.array([axis.limit for axis in transform.axes])
        self.register_buffer("max_log_sd", _by_axis(np.log(widest / start.scale)))
        self.register_buffer("half_range", _by_axis(limit / start.scale))
        self.is_truncated = any(axis.bounded for axis in transform.axes)
        self.discrete = list(_discrete_axes(transform))

    def forward(
        self,
        outputs: Tensor,
        residual: Tensor,
        middle: Tensor,
        cells: Tensor | None = None,
        scale: Tensor | None = None,
    ) -> Tensor:
        raw = outputs.unflatten(2, (3, -1)).permute(2, 3, 0, 1, 4).contiguous()  # (3, K, d, members, n)
        max_log_sd = self.max_log_sd
        half_range = self.half_range
        if scale is not None:
            max_log_sd = max_log_sd - _rows_last(scale).log()
            half_range = half_range / _rows_last(scale)
        components = mixture.components(raw, max_log_sd, _rows_last(middle), half_range if self.is_truncated else None)
        log_q = mixture.log_density(components, _rows_last(residual))
        if cells is not None:
            for j, cell in zip(self.discrete, cells.unbind(1), strict=True):
                log_q = log_q.select_scatter(_log_mass(components, j, cell), 0, j)
        return -log_q.sum(0) if scale is None else scale.log().sum(1) - log_q.sum(0)


def columns(transform: Transform, start: Start, z: Array, centre: Array) -> tuple[dict[str, Array], dict[str, Array]]:
    """The heads' inputs and the loss's targets, worked out once in float64. `centre` is the part due to x."""
    centre, row_scale = start.locate(z, centre)
    scale = start.scale if row_scale is None else row_scale
    residual = (z - centre) / scale
    targets = {"residual": residual, "middle": -centre / scale}
    if row_scale is not None:
        targets["scale"] = row_scale
    cells = []
    for j, axis in _discrete_axes(transform).items():
        edges = axis.edges[axis.cell(z[:, [j]]) + np.arange(2)]
        cells.append((edges - centre[:, [j]]) / start.scale[j])
    if cells:
        targets["cells"] = np.stack(cells, axis=1)
    return {"context": context(z.T, residual.T).T}, targets


def _log_mass(components: mixture.Components, j: int, cell: Tensor) -> Tensor:
    """Of `cell`, `(n, 2)`, on axis `j`. A narrow cell's mass is a small difference, which needs float64."""
    own = mixture.Components(*(_double(part[:, j]) if torch.is_tensor(part) else part for part in components))
    low, high = _double(cell).T
    return mixture.log_mass(own, low, high).float().to(cell.device)


def _double(values: Tensor) -> Tensor:
    """Apple's GPUs have no float64."""
    return (values.cpu() if values.is_mps else values).double()


def _discrete_axes(transform: Transform) -> dict[int, DiscreteAxis]:
    return {j: axis for j, axis in enumerate(transform.axes) if isinstance(axis, DiscreteAxis)}


def _by_axis(values: Array) -> Tensor:
    return torch.tensor(values[:, None, None], dtype=torch.float32)


def _rows_last(values: Tensor) -> Tensor:
    """From `(n, d)` to `(d, 1, n)`."""
    return values.T.contiguous().unsqueeze(1)
