"""Checks at the public edge: turn what users hold into float arrays, or say what is wrong."""

from collections.abc import Collection, Sequence, Sized
from math import prod
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from sktre.data.messages import brief, name_rows, warn  # noqa
from sktre.data.rows import PickedRows, row_chunks
from sktre.data.tables import are_tables, as_table, axis_labels, column_names, has_labels, match_axes, match_columns  # noqa

type Array = NDArray[Any]
type Rows = Array | list[Array]  # a list holds rows of unequal length

MAX_VALUES = 10**9  # 8 GB of float64

_COMPLEX_REMEDY = "Give the real and the imaginary parts as columns of their own, as np.hstack([x.real, x.imag]) does"


def as_numbers(values: Any, name: str) -> Array:
    """`values` as a float64 array. It may share the caller's memory, so never write to it."""
    if values is None:
        raise ValueError(f"{name} is required. Expected array-like (array or non-string sequence), got None.")
    if sparse.issparse(values):
        raise TypeError(f"{name} is sparse, which is not supported. Pass {name}.toarray().")
    values = as_table(values)
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = (values.double() if values.is_floating_point() else values).numpy()
    if isinstance(values, pd.DataFrame | pd.Series):
        values = _table_values(values, name)
    try:
        array = _real_array(values)
    except (TypeError, ValueError, OverflowError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} must be a rectangular array of real numbers: {error}.") from None
    if array.ndim > 1 and len(array) and not array.size:  # in the words that scikit-learn uses
        raise ValueError(f"{name} has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required.")
    return array


def _real_array(values: Any) -> Array:
    """Masked values become NaN, also where each row has a mask of its own."""
    if isinstance(values, list | tuple) and any(map(np.ma.isMaskedArray, values)):
        return np.array([_real_array(row) for row in values])
    array = np.asarray(values)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported. {_COMPLEX_REMEDY}")
    if array.dtype.kind in "mM":
        raise ValueError("it holds dates. Convert them to numbers")
    array = array.astype(np.float64, copy=False)
    return np.where(values.mask, np.nan, array) if np.ma.isMaskedArray(values) else array


def _table_values(table: pd.DataFrame | pd.Series, name: str) -> Array:
    frame = table.to_frame() if isinstance(table, pd.Series) else table
    kinds = [(column, dtype.kind) for column, dtype in frame.dtypes.items()]
    if dates := [column for column, kind in kinds if kind in "mM"]:
        raise ValueError(f"{name} has dates in columns {brief(dates)}. Drop or convert them.")
    if complex_columns := [column for column, kind in kinds if kind == "c"]:
        raise ValueError(f"{name} has complex numbers in columns {brief(complex_columns)}. {_COMPLEX_REMEDY}.")
    if not (text := [column for column, kind in kinds if kind == "O"]):
        return table.to_numpy(np.float64, na_value=np.nan)
    try:
        return table.astype(object).fillna(np.nan).to_numpy(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, but {error}. Drop or convert columns {brief(text)}.") from None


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
    if are_tables(values):
        values = match_axes(values, axis_labels(values), name)
    values = as_table(values)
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
    """Rows that can be counted and picked from. Labels, and a labelled table's types, are kept."""
    values = as_table(values)
    if has_labels(values) or is_plain_array(values) or axis_labels(values):
        return values
    rows = as_rows(values, name)
    return rows if isinstance(rows, list) else np.atleast_1d(rows)


def as_theta(
    theta: Any, names: Sequence[str] | None = None, n_parameters: int | None = None, name: str = "theta"
) -> Array:
    """Finite parameters as `(n, d)`. A flat array is one row, or one parameter's column if d is 1 or open."""
    width = len(names) if names is not None else n_parameters
    labels = names if names is not None or width is None else range(width)
    array = as_numbers(match_columns(theta, labels, name), name)
    shape = array.shape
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
    if isinstance(x, pd.DataFrame):
        x = as_numbers(x, "x")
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


def refuse_failed_trials(is_unlearned: Array, name: str) -> None:
    if is_unlearned.any():
        raise ValueError(
            f"{name} holds NaN or infinity in {name_rows(is_unlearned)}. If whether a trial fails can depend on theta, "
            "leaving those out biases the answer. Code a failure as a value instead, in the simulator and in the data "
            "alike. Or use LikelihoodEstimator, and let the simulator return NaN for them, beside any conditions."
        )
