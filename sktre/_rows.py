"""Rows that may be a file larger than memory: they are read in chunks, and picked without a copy."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing

CHUNK_VALUES = 2**20


def row_chunks(n_rows: int, row_values: int, most_values: int = CHUNK_VALUES) -> list[slice]:
    """Successive slices of at least one row, and otherwise of at most `most_values` values."""
    size = max(1, most_values // max(row_values, 1))
    return [slice(first, first + size) for first in range(0, max(n_rows, 1), size)]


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

    def reshape(self, *shape: int) -> "PickedRows":
        """With each row flat, which is the only new shape that `fit` asks for."""
        return PickedRows(self.source, self.rows, (len(self), prod(self.shape[1:])))


def pick_rows(x: Any, index: Any) -> Any:
    """Rows of an array, table or list. Those of a memory-mapped array stay on disk."""
    if isinstance(x, np.memmap) and x.ndim > 1:
        x = PickedRows(x, np.arange(len(x)), x.shape)
    if not isinstance(x, PickedRows):
        return _safe_indexing(x, index)
    rows = x.rows[index]
    return PickedRows(x.source, rows, (len(rows), *x.shape[1:]))
