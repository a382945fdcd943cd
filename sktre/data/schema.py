"""What a row of x looked like in training, and the check of each observation against it."""

from typing import Any, Self

import numpy as np
import pandas as pd

from sktre._saving import learned
from sktre.data.series import series_lengths
from sktre.data.validation import Array, as_rows, brief, column_names, match_columns

_LENGTH_SLACK = 0.01  # changes the width of a posterior by half as much
_MANY_LENGTHS = 10


@learned("schema")
class Schema:
    """The shape of a row, the names of its columns, and the lengths that occurred where they differed.

    The length of a series leaves out its padding.
    """

    shape: tuple[int, ...]
    names: tuple[str, ...] | None
    lengths: Array
    is_series: bool

    @classmethod
    def of(cls, x: Any, is_series: bool = False) -> Self:
        if is_series and (x[0].ndim if isinstance(x, list) else x.ndim - 1) == 1:
            lengths = series_lengths(as_rows(x, "x") if isinstance(x, pd.DataFrame) else x)
            return cls((int(lengths.max()),), None, np.unique(lengths[lengths > 0]), True)
        names = column_names(x)
        shape = x[0].shape if isinstance(x, list) else x.shape[1:] or (1,)
        lengths = np.unique([len(row) for row in x] if isinstance(x, list) else shape[0])
        return cls(shape, tuple(names) if names else None, lengths, False)

    def merge(self, other: "Schema") -> "Schema":
        if not len(self.lengths):  # from runs that all failed
            return other
        return Schema(self.shape, self.names, np.union1d(self.lengths, other.lengths), self.is_series)

    def conform(self, x: Any, name: str, owner: str, *, any_length: bool = False) -> Any:
        """`x` as rows in the training layout; a lone row becomes one. A labelled table stays a table."""
        x = match_columns(x, self.names, name)
        if self.names and isinstance(x, pd.Series) and list(x.index) == list(self.names):
            x = x.to_frame().T.infer_objects()
        if not (self.names and column_names(x)):
            x = self._as_rows(as_rows(x, name))
        if not len(x):
            raise ValueError(f"{name} is empty. Pass at least one observation.")
        found = Schema.of(x, self.is_series)
        shapes = {row.shape[1:] for row in x} if isinstance(x, list) else {found.shape[1:]}
        unknown = found.lengths[~self._knows(found.lengths)]
        if shapes != {self.shape[1:]} or (unknown.size and not any_length):
            raise ValueError(self._mismatch(name, owner, found, unknown))
        if self.names and not column_names(x) and not unknown.size:
            return pd.DataFrame(x, columns=list(self.names), copy=False)
        return x

    def _knows(self, lengths: Array) -> Array:
        known = self.lengths
        if len(known) >= _MANY_LENGTHS:  # a range, whose ends may not have come up
            margin = 5 * np.ptp(known) / len(known) * (np.ptp(known) >= len(known))
            return (lengths >= max(known[0] - margin, 0.8 * known[0])) & (lengths <= known[-1] + margin)
        slack = _LENGTH_SLACK if self.is_series or len(known) > 1 else 0
        return np.asarray((np.abs(known[:, None] - lengths) <= slack * known[:, None]).any(axis=0))

    def _as_rows(self, x: Any) -> Any:
        if isinstance(x, list):
            return x
        if self.shape == (1,) and len(self.lengths) == 1:
            return x.reshape(-1, 1) if x.ndim < 2 else x
        is_column = len(self.shape) == 1 and x.ndim == 2 and x.shape[1] == 1 and len(x) > 1 and 1 not in self.lengths
        if is_column and (len(self.lengths) > 1 or self.is_series or len(x) == self.shape[0]):
            return x.T
        if x.ndim == 1 and self.shape[1:] == (1,):
            return x[None, :, None]
        return x[None] if x.ndim <= len(self.shape) else x

    def _mismatch(self, name: str, owner: str, found: "Schema", unknown: Array) -> str:
        if found.shape[1:] != self.shape[1:]:
            problem = f"A row of {name} has shape {found.shape}, but {owner} was fitted on rows of shape {self.shape}"
        elif len(self.lengths) > 1 or self.is_series:
            fitted = (
                brief(self.lengths.tolist())
                if len(self.lengths) < _MANY_LENGTHS
                else f"{self.lengths[0]} to {self.lengths[-1]}"
            )
            problem = f"{name} has rows of length {brief(unknown.tolist())}, but {owner} was fitted on {fitted}"
        else:  # in the words that scikit-learn uses
            problem = (
                f"A row of {name} must be as long as in fit: X has {unknown[0]} features, "
                f"but {owner} is expecting {self.shape[0]} features as input"
            )
        return (
            f"{problem}. Reshape your data to one row per observation. For a series of another length, "
            "fit on that length, or recalibrate its summaries with CalibratedRatio(FrozenEstimator(model))."
        )
