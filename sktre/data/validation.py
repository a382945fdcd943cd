"""Checks at the public edge: turn what users hold into float arrays, or say what is wrong."""

import sys
import warnings
from collections.abc import Collection, Sequence, Sized
from math import prod
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from sktre.data.rows import PickedRows, row_chunks

Array = NDArray[Any]
Rows = Array | list[Array]  # a list holds rows of unequal length

MAX_VALUES = 10**9  # 8 GB of float64


def as_numbers(values: Any, name: str) -> Array:
    """`values` as a float64 array. It may share the caller's memory, so never write to it."""
    if values is None:
        raise ValueError(f"{name} is required. Expected array-like (array or non-string sequence), got None.")
    if sparse.issparse(values):
        raise TypeError(f"{name} is sparse, which is not supported. Pass {name}.toarray().")
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = (values.double() if values.is_floating_point() else values).numpy()
    if isinstance(values, pd.DataFrame | pd.Series):
        values = _table_values(values, name)
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise ValueError("Complex data not supported" if array.dtype.kind == "c" else "it holds dates")
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} must be a rectangular array of real numbers: {error}.") from None
    if array.ndim > 1 and len(array) and not array.size:  # in the words that scikit-learn uses
        raise ValueError(f"{name} has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required.")
    return np.where(values.mask, np.nan, array) if np.ma.isMaskedArray(values) else array


def _table_values(table: pd.DataFrame | pd.Series, name: str) -> Array:
    frame = table.to_frame() if isinstance(table, pd.Series) else table
    if unfit := [column for column, dtype in frame.dtypes.items() if dtype.kind in "cmM"]:
        raise ValueError(f"{name} has dates or complex numbers in columns {unfit}. Drop or convert them.")
    try:
        return (
            table.astype(object).fillna(np.nan).to_numpy(np.float64)
            if (any(dtype.kind == "O" for dtype in frame.dtypes))
            else table.to_numpy(np.float64, na_value=np.nan)
        )
    except (TypeError, ValueError) as error:
        text = [column for column, dtype in frame.dtypes.items() if dtype.kind == "O"]
        raise ValueError(f"{name} must hold numbers, but {error}. Drop or convert columns {text}.") from None


def is_ragged(values: Any) -> bool:
    """Whether `values` is a collection of rows of unequal length."""
    boxed = isinstance(values, list | tuple) or (
        isinstance(values, np.ndarray | pd.Series) and values.dtype == object and values.ndim == 1
    )
    if not boxed or not all(hasattr(row, "__len__") and getattr(row, "ndim", 1) for row in values):
        return False
    return not any(isinstance(row, str) for row in values) and len({len(row) for row in values}) > 1


def as_rows(values: Any, name: str) -> Rows:
    """One row per simulation: an array, or a list of arrays where the lengths differ."""
    if is_ragged(values):
        return [as_numbers(row, name) for row in values]
    return as_numbers(values, name)


def is_plain_array(values: Any) -> bool:
    """Whether `values` can stay as it is, to be converted a chunk at a time. It may be a file on disk."""
    if isinstance(values, PickedRows):
        return True
    is_numeric = isinstance(values, np.ndarray) and values.dtype.kind in "fiub" and not np.ma.isMaskedArray(values)
    return is_numeric and values.ndim > 0 and values.size > 0 and not isinstance(values, np.matrix)


def as_indexable(values: Any, name: str) -> Any:
    """Rows that can be counted and picked from. A table keeps its labels and its text."""
    values = as_table(values)
    if column_names(values) or is_plain_array(values):
        return values
    rows = as_rows(values, name)
    return rows if isinstance(rows, list) else np.atleast_1d(rows)


def as_table(values: Any) -> Any:
    """A dict of columns, or of one row's values, as a DataFrame. Anything else passes as is."""
    if type(values) is not dict:
        return values
    return pd.DataFrame({label: np.atleast_1d(column) for label, column in values.items()})


def column_names(values: Any) -> list[str] | None:
    """The labels of a table's columns, if they are all text."""
    if not isinstance(values, pd.DataFrame) or not all(isinstance(label, str) for label in values.columns):
        return None
    return list(values.columns)


def match_columns(values: Any, names: Sequence[str] | None, name: str) -> Any:
    """Put a labelled table, or one labelled row, in the order of `names`. Anything else passes as is."""
    if names is None:
        return values
    values = as_table(values)
    is_row = isinstance(values, pd.Series)
    labels = column_names(values.to_frame().T if is_row and len(values) == len(names) else values)
    if labels is None or labels == list(names):
        return values
    if sorted(labels) != sorted(names) or len(set(labels)) < len(labels):
        missing, extra = [n for n in names if n not in labels], [n for n in labels if n not in names]
        raise ValueError(
            f"{name} must have the columns {brief(names)}, each once; missing: {brief(missing)}, "
            f"unexpected: {brief(extra)}. Rename them, or pass an array in that order."
        )
    return values[list(names)]


def as_theta(
    theta: Any, names: Sequence[str] | None = None, n_parameters: int | None = None, name: str = "theta"
) -> Array:
    """Finite parameters as `(n, d)`. A flat array is one row, or one parameter's column if d is 1 or open."""
    array = as_numbers(match_columns(theta, names, name), name)
    shape, width = array.shape, len(names) if names is not None else n_parameters
    if array.ndim < 2:
        array = array.reshape(-1, 1) if width in (None, 1) else array.reshape(1, -1)
    if array.ndim > 2 or not array.size or width not in (None, array.shape[1]):
        columns = f", with columns {brief(names)}" if names else ""
        raise ValueError(f"{name} must have shape (n, {width or 'd'}){columns}; got {shape}.")
    if not (finite := finite_rows(array)).all():
        raise ValueError(f"{name} holds NaN or infinity in {name_rows(~finite)}. Remove those rows.")
    return np.ascontiguousarray(array)


def finite_rows(x: Rows) -> Array:
    """Which rows are free of NaN and infinity."""
    if isinstance(x, list):
        return np.array([np.isfinite(row).all() for row in x])
    chunks = row_chunks(len(x), prod(x.shape[1:]))
    return np.concatenate([np.isfinite(x[rows]).all(axis=tuple(range(1, x.ndim))) for rows in chunks])


def check_paired(theta: Sized, x: Sized) -> None:
    if len(theta) != len(x):
        raise ValueError(f"x needs one row per row of theta; got {len(theta):,} rows of theta and {len(x):,} of x.")


def check_count(value: Any, name: str, minimum: int = 1) -> int:
    """A whole number of at least `minimum`; 1e4 counts as one."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not whole or value < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}; got {value!r}.")
    return int(value)


def check_choice(value: Any, choices: Collection[Any], name: str) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}; got {value!r}.")


def check_size(n_values: float, what: str) -> None:
    if n_values >= MAX_VALUES:
        raise ValueError(
            f"{what} would take {n_values * 8e-9:,.0f} GB; the limit is under {MAX_VALUES:,} values "
            f"({MAX_VALUES * 8e-9:.0f} GB) a call. Ask for fewer, or make several calls."
        )


def brief(items: Sequence[Any], most: int = 8) -> str:
    shown = ", ".join(repr(item) for item in items[:most])
    return f"[{shown}, ... {len(items):,} in all]" if len(items) > most else f"[{shown}]"


def name_rows(mask: Array) -> str:
    rows = np.flatnonzero(mask).tolist()
    return f"row {rows[0]}" if len(rows) == 1 else f"rows {brief(rows)}"


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first line outside sktre, however deep the wrappers go."""
    level, frame = 1, sys._getframe()
    while frame.f_back and Path(frame.f_code.co_filename).is_relative_to(Path(__file__).parent):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)
