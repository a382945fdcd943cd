"""A user's torch module in front of the trunk: trained with the factors, and then a fixed summary of x."""

import copy
from typing import Any, Self

import numpy as np
lazy import torch

from sktre._saving import learned
from sktre.data.rows import row_chunks
from sktre.data.validation import Array, Rows, finite_rows
from sktre.features.scaling import ColumnScaler

_SAMPLE_VALUES = 2**21
_CHUNK_VALUES = 2**17


@learned("embedded")
class Embedded:
    """Standardises rows, runs `module` on them, and appends the log of their length.

    Columns that look alike share one scaling, so that a series or a set keeps its symmetry.
    """

    module: Any
    scaler: ColumnScaler
    log_length: float

    @classmethod
    def around(cls, module: Any, x: Rows) -> Self:
        """With a copy of `module`, so that the user's own stays untrained."""
        if not isinstance(module, torch.nn.Module):
            raise TypeError(f"embedding must be a torch.nn.Module; got {module!r}.")
        takes_lengths = getattr(module, "takes_lengths", False)
        stride = 1 + len(x) * x[0].size // _SAMPLE_VALUES
        sample = x[::stride]
        values = np.concatenate([row.reshape(len(row), -1) for row in sample])
        if not isinstance(x, list) and not takes_lengths:
            table = np.asarray(sample, float).reshape(len(sample), -1)
            if _columns_differ(table):
                values = table
            elif x.ndim > 3 or getattr(module, "takes_images", False):
                values = table.reshape(-1, 1)
        scaler = ColumnScaler.fit(values, may_warp=not takes_lengths)
        log_length = float(np.log([len(row) for row in sample]).mean())
        return cls(copy.deepcopy(module).float().cpu(), scaler, log_length)

    def padded(self, x: Rows) -> list[Array]:
        """The standardised rows in float32, padded with zeros, and their lengths."""
        lengths = np.array([len(row) for row in x]) if isinstance(x, list) else np.full(len(x), x.shape[1])
        values = np.zeros((len(x), lengths.max(), *x[0].shape[1:]), np.float32)
        n_columns = len(self.scaler.unit)
        for target, row in zip(values, x, strict=True):
            target[: len(row)] = self.scaler(row.reshape(-1, n_columns)).reshape(row.shape)
        return [values, lengths.astype(np.float32)]

    def forward(self, values: Any, lengths: Any) -> Any:
        """On tensors. A module that takes no lengths never meets padding: it runs once per length."""
        if getattr(self.module, "takes_lengths", False):
            summary = self.module(values, lengths)
        else:
            distinct = lengths.unique()
            groups = [(lengths == length).nonzero()[:, 0] for length in distinct]
            parts = [self.module(values[rows, : int(length)]) for rows, length in zip(groups, distinct, strict=True)]
            if not all(torch.is_tensor(part) for part in parts):
                raise TypeError(f"embedding must return one tensor; got {type(parts[0]).__name__}.")
            by_length = torch.cat([part.reshape(len(part), -1) for part in parts])
            summary = by_length[torch.cat(groups).argsort()]
        return torch.cat([summary.float(), lengths.log()[:, None] - self.log_length], dim=1)

    def __call__(self, x: Rows) -> Array:
        """The features of each row, NaN for a failed run."""
        good = np.flatnonzero(finite_rows(x))
        if not len(good):
            return np.full((len(x), 1), np.nan)
        parts = []
        for chunk in row_chunks(len(good), x[good[0]].size, _CHUNK_VALUES):
            values, lengths = self.padded([x[row] for row in good[chunk]])
            with torch.no_grad(), torch.autocast("cpu", enabled=False):
                summary = self.forward(torch.from_numpy(values), torch.from_numpy(lengths))
            parts.append(summary.numpy())
        features = np.full((len(x), parts[0].shape[1]), np.nan)
        features[good] = np.concatenate(parts)
        return features


def _columns_differ(table: Array) -> bool:
    """Whether the columns lie too far apart, or differ too much in spread, to share one scaling."""
    low, middle, high = np.quantile(table, [0.1, 0.5, 0.9], axis=0)
    spread = high - low
    return bool(np.ptp(middle) > spread.max() or spread.max() > 10 * np.median(spread))
