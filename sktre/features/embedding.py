"""A user's torch module in front of the trunk: trained with the factors, and then a fixed summary of x."""

import copy
from typing import Any, Self

import numpy as np

from sktre._saving import learned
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
        import torch

        if not isinstance(module, torch.nn.Module):
            raise TypeError(f"embedding must be a torch.nn.Module; got {module!r}.")
        sample = x[:: 1 + len(x) * x[0].size // _SAMPLE_VALUES]
        values = np.concatenate([row.reshape(len(row), -1) for row in sample])
        if not isinstance(x, list) and not getattr(module, "takes_lengths", False):
            table = np.asarray(sample, float).reshape(len(sample), -1)
            low, middle, high = np.quantile(table, [0.1, 0.5, 0.9], axis=0)
            if np.ptp(middle) > (high - low).max() or (high - low).max() > 10 * np.median(high - low):
                values = table
            elif x.ndim > 3:  # an image
                values = table.reshape(-1, 1)
        scaler = ColumnScaler.fit(values, may_warp=not getattr(module, "takes_lengths", False))
        return cls(copy.deepcopy(module).float().cpu(), scaler, float(np.log([len(row) for row in sample]).mean()))

    def padded(self, x: Rows) -> list[Array]:
        """The standardised rows in float32, padded with zeros, and their lengths."""
        lengths = np.array([len(row) for row in x]) if isinstance(x, list) else np.full(len(x), x.shape[1])
        values, k = np.zeros((len(x), lengths.max(), *x[0].shape[1:]), np.float32), len(self.scaler.unit)
        for target, row in zip(values, x, strict=True):
            target[: len(row)] = self.scaler(row.reshape(-1, k)).reshape(row.shape)
        return [values, lengths.astype(np.float32)]

    def forward(self, values: Any, lengths: Any) -> Any:
        """On tensors. A module that takes no lengths never meets padding: it runs once per length."""
        import torch

        if getattr(self.module, "takes_lengths", False):
            summary = self.module(values, lengths)
        else:
            distinct = lengths.unique()
            groups = [(lengths == length).nonzero()[:, 0] for length in distinct]
            parts = [self.module(values[rows, : int(length)]) for rows, length in zip(groups, distinct, strict=True)]
            if not all(torch.is_tensor(part) for part in parts):
                raise TypeError(f"embedding must return one tensor; got {type(parts[0]).__name__}.")
            summary = torch.cat([part.reshape(len(part), -1) for part in parts])[torch.cat(groups).argsort()]
        return torch.cat([summary.float(), lengths.log()[:, None] - self.log_length], dim=1)

    def __call__(self, x: Rows) -> Array:
        """The features of each row, NaN for a failed run."""
        import torch

        good, parts = np.flatnonzero(finite_rows(x)), []
        if not len(good):
            return np.full((len(x), 1), np.nan)
        for rows in np.array_split(good, min(len(good), 1 + len(good) * x[good[0]].size // _CHUNK_VALUES)):
            with torch.no_grad(), torch.autocast("cpu", enabled=False):
                parts.append(self.forward(*map(torch.from_numpy, self.padded([x[row] for row in rows]))).numpy())
        features = np.full((len(x), parts[0].shape[1]), np.nan)
        features[good] = np.concatenate(parts)
        return features
