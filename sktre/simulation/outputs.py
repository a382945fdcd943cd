"""From what a function returns to rows of data. Each is a copy, since the function may refill what it returned."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd

from sktre.data.rows import join_rows
from sktre.data.validation import as_numbers, as_rows

_NAME = "The simulator's output"


def kept_chunk(output: Any, n_rows: int) -> Any:
    """The rows that a vectorized function returned."""
    x = pd.DataFrame(dict(output)) if isinstance(output, Mapping) else output
    x = x if isinstance(x, pd.DataFrame) else as_rows(x, _NAME)
    if getattr(x, "ndim", 1) == 0 or len(x) != n_rows:
        shape = (len(x),) if isinstance(x, list) else x.shape
        raise ValueError(
            f"The simulator got {n_rows} rows of theta and must return as many, but its output has shape {shape}. "
            "If it simulates one row at a time, pass vectorized=False."
        )
    return [row.copy() for row in x] if isinstance(x, list) else x.copy()


def kept_run(output: Any) -> Any:
    """One run, as an array or as a dict of named values."""
    if isinstance(output, Mapping | pd.Series):
        values = dict(output.items())
        if all(isinstance(name, str) for name in values):
            return {name: _kept_value(value) for name, value in values.items()}
    return as_numbers(output, _NAME).copy()


def _kept_value(value: Any) -> Any:
    if getattr(value, "ndim", None) == 0 and hasattr(value, "__len__"):  # an array or a tensor of one number
        return value.item()
    return value if np.isscalar(value) else deepcopy(value)


def stack_runs(runs: list[Any]) -> Any:
    """Rows from single runs. A run that failed may be a bare NaN, whatever shape the others have."""
    if any(isinstance(run, dict) for run in runs):
        return pd.DataFrame([run if isinstance(run, dict) else {} for run in runs])
    shape = max((run.shape for run in runs), key=len)
    return join_rows([(np.full(shape, run) if not run.ndim and np.isnan(run) else run)[None] for run in runs])


def each_run(x: Any) -> list[Any]:
    """Each row, as a chunk of its own."""
    rows = x.iloc if isinstance(x, pd.DataFrame) else x
    return [rows[start : start + 1] for start in range(len(x))]


def same_runs(x: Any, y: Any) -> bool:
    """Whether two chunks are equal but for rounding, which may depend on the machine and on its threads."""
    if type(x) is not type(y):
        return False
    if isinstance(x, pd.DataFrame):
        return x.columns.equals(y.columns) and same_runs(_columns(x), _columns(y))
    if isinstance(x, list):
        return len(x) == len(y) and all(map(same_runs, x, y, strict=True))
    if np.asarray(x).dtype.kind == "f":
        return np.shape(x) == np.shape(y) and np.allclose(x, y, rtol=1e-12, atol=0, equal_nan=True)
    if isinstance(x, np.ndarray) and x.dtype == object:
        return same_runs(x.tolist(), y.tolist())
    return x is y or np.array_equal(x, y)


def _columns(table: pd.DataFrame) -> list[Any]:
    return [column.to_numpy() for _, column in table.items()]
