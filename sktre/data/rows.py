"""Split, pick and join rows. They may be a file larger than memory, so they are picked without a copy."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

CHUNK_VALUES = 2**20


def row_chunks(n_rows: int, row_values: int, most_values: int = CHUNK_VALUES) -> list[slice]:
    """Successive slices of at least one row, and otherwise of at most `most_values` values."""
    size = max(1, most_values // max(row_values, 1))
    return [slice(first, first + size) for first in range(0, max(n_rows, 1), size)]


def evenly_spaced(n_rows: int, most: int) -> NDArray[Any]:
    """The numbers of at most `most` rows, spread over all of them."""
    return np.arange(0, n_rows, max(1, -(-n_rows // most)))


@dataclass(frozen=True)
class PickedRows:
    """Some `rows` of an array on disk. Indexing reads them."""

    source: NDArray[Any]
    rows: NDArray[Any]
    shape: tuple[int, ...]

    dtype = property(lambda self: self.source.dtype)
    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: prod(self.shape))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> NDArray[Any]:
        rows = self.rows[index]
        return np.asarray(self.source[rows]).reshape(*np.shape(rows), *self.shape[1:])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)


def flat_rows(x: Any) -> Any:
    """`x` as `(n, p)`."""
    if isinstance(x, PickedRows):
        return PickedRows(x.source, x.rows, (len(x), prod(x.shape[1:])))
    return x.reshape(len(x), -1)


def pick_rows(x: Any, index: Any) -> Any:
    """Rows of an array, table or list, by a slice, a mask or their numbers. Those of a file stay on disk."""
    if isinstance(x, np.memmap) and x.ndim > 1:
        x = PickedRows(x, np.arange(len(x)), x.shape)
    if isinstance(x, PickedRows):
        rows = x.rows[index]
        return PickedRows(x.source, rows, (len(rows), *x.shape[1:]))
    if isinstance(x, pd.DataFrame | pd.Series):
        return x.iloc[index]
    if isinstance(x, list | tuple):
        return [x[row] for row in np.arange(len(x))[index]]
    return x[index]


def join_rows(parts: Sequence[Any]) -> Any:
    """Stack chunks of rows, keeping tables as tables and unequal rows as a list."""
    if len(parts) == 1:
        return parts[0]
    if (model := next((part for part in parts if not is_blank(part)), None)) is not None:
        parts = [blank_rows(model, len(part)) if is_blank(part) else part for part in parts]
    if isinstance(parts[0], pd.DataFrame):
        return pd.concat(parts, ignore_index=True)
    if all(isinstance(part, np.ndarray) and part.shape[1:] == parts[0].shape[1:] for part in parts):
        return np.concatenate(parts)
    return [row for part in parts for row in part]


def is_blank(rows: Any) -> bool:
    """Whether these are runs that all failed with a bare NaN, and so do not show the shape of a row."""
    return isinstance(rows, np.ndarray) and rows.shape[1:] in ((), (1,)) and bool(np.isnan(rows).all())


def blank_rows(model: Any, n: int) -> Any:
    """`n` rows of NaN, shaped like those of `model`."""
    if isinstance(model, pd.DataFrame):
        return model.iloc[:0].reindex(range(n))
    return np.full((n, *model[0].shape), np.nan)
