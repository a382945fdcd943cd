"""What a row of x looked like in training, and the check of each observation against it."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from sktre._saving import learned
from sktre.data.messages import brief
from sktre.data.series import series_lengths
from sktre.data.tables import (
    AxisLabels,
    Labels,
    are_positions,
    as_table,
    axis_labels,
    has_labels,
    match_axes,
    match_columns,
)
from sktre.data.times import on_grid
from sktre.data.validation import Array, as_rows

_LENGTH_SLACK = 0.01  # changes the width of a posterior by half as much
_MANY_LENGTHS = 10


@learned("schema")
class Schema:
    """The shape of a row, its labels, and the lengths that occurred where they differed.

    The length of a series leaves out its padding. `integers` are the labels of a table's integer columns. If it
    `reads_times`, what the index of a series skips is a gap.
    """

    shape: tuple[int, ...]
    names: Labels | None
    lengths: Array
    is_series: bool
    axes: AxisLabels = ()
    integers: Labels = ()
    reads_times: bool = False

    @classmethod
    def of(cls, x: Any, is_series: bool = False) -> Self:
        is_list = isinstance(x, list)
        shape = x[0].shape if is_list else x.shape[1:]
        if is_series and len(shape) == 1:
            lengths = series_lengths(as_rows(x, "x") if isinstance(x, pd.DataFrame) else x)
            return cls((int(lengths.max()),), None, np.unique(lengths[lengths > 0]), True)
        shape = shape or (1,)
        lengths = np.unique([len(row) for row in x]) if is_list else np.array(shape[:1])
        if not isinstance(x, pd.DataFrame):
            return cls(shape, None, lengths, False, axis_labels(x))
        integers = tuple(label for label, dtype in x.dtypes.items() if dtype.kind in "iu")
        return cls(shape, tuple(x.columns.tolist()), lengths, False, integers=integers)

    @cached_property
    def labels(self) -> Labels | None:
        """The labels of the columns, unless they were mere positions."""
        return None if self.names is None or are_positions(self.names) else self.names

    def merge(self, other: Schema) -> Schema:
        if not len(self.lengths):  # from runs that all failed
            return other
        return replace(self, lengths=np.union1d(self.lengths, other.lengths))

    def in_order(self, x: Any, name: str) -> Any:
        """`x` with its labelled columns or axes in the order of training."""
        return match_axes(x, self.axes, name) if self.axes else match_columns(x, self.names, name)

    def conform(self, x: Any, name: str, *, any_length: bool = False) -> Any:
        """`x` as rows in the training layout: a table if that was a labelled one. A lone row becomes one."""
        x = self.in_order(on_grid(x) if self.reads_times else x, name)
        if self.labels and isinstance(x, pd.Series) and len(x) == len(self.labels):
            x = x.to_frame().T.infer_objects()
        if not (self.labels and has_labels(x) and x.shape[1] == len(self.labels)):
            x = self._as_rows(as_rows(x, name))
        if not len(x):
            raise ValueError(f"{name} is empty. Pass at least one observation.")
        is_usual = not self.is_series and len(self.lengths) == 1 and getattr(x, "shape", ())[1:] == self.shape
        if not is_usual:
            self._check_shape(x, name, any_length)
        if self.labels and getattr(x, "shape", ())[1:] == self.shape:
            return x.set_axis(self._columns, axis=1) if has_labels(x) else pd.DataFrame(x, columns=self._columns)
        return x

    def latest(self, series: Array) -> Array | None:
        """The longest end of `series` that has a known length, if any has."""
        lengths = len(series) - np.flatnonzero(~np.isnan(series))
        known = lengths[self._knows(lengths)]
        return series[-known[0] :] if len(known) else None

    def with_types(self, x: Any) -> Any:
        """A conforming table with integers where training had them, since a step may go by a column's type."""
        for label in self.integers if has_labels(x) else ():
            with suppress(ValueError, TypeError):  # fractions and gaps stay as they are
                if x[label].dtype.kind == "f" and (x[label] % 1 == 0).all():
                    x = x.astype({label: np.int64})
        return x

    @cached_property
    def _columns(self) -> pd.Index:
        return pd.Index(list(self.names or ()))

    def _check_shape(self, x: Any, name: str, any_length: bool) -> None:
        found = Schema.of(x, self.is_series)
        shapes = {row.shape[1:] for row in x} if isinstance(x, list) else {found.shape[1:]}
        unknown = found.lengths[~self._knows(found.lengths)]
        if shapes != {self.shape[1:]} or (unknown.size and not any_length):
            raise ValueError(
                f"{self._mismatch(name, found, unknown)}. Reshape your data to one row per observation. For a series "
                "of another length, fit on that length, or recalibrate its summaries with "
                "CalibratedRatio(FrozenEstimator(model))."
            )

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

    def _mismatch(self, name: str, found: Schema, unknown: Array) -> str:
        if found.shape[1:] != self.shape[1:] or not unknown.size:
            return f"A row of {name} has shape {found.shape}, but the model was fitted on rows of shape {self.shape}"
        if len(self.lengths) == 1 and not self.is_series:  # in the words that scikit-learn uses
            return (
                f"A row of {name} must be as long as in fit: X has {unknown[0]} features, "
                f"but Model is expecting {self.shape[0]} features as input"
            )
        is_range = len(self.lengths) >= _MANY_LENGTHS
        fitted = f"{self.lengths[0]} to {self.lengths[-1]}" if is_range else brief(self.lengths.tolist())
        return f"{name} has rows of length {brief(unknown.tolist())}, but the model was fitted on {fitted}"


def as_observed(x: Any) -> Any:
    """Rows where there is no schema to go by: a flat array is one row."""
    x = as_table(x)
    x = x if has_labels(x) else as_rows(x, "x")
    return x[None] if getattr(x, "ndim", 2) == 1 else x
