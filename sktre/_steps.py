"""Run a pipeline's transformers over x in chunks, sparing them the failed runs that they cannot take."""

from dataclasses import replace
from functools import partial, reduce
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing, get_tags

from sktre.data.rows import blank_rows, is_blank, join_rows, row_chunks
from sktre.data.schema import Schema
from sktre.data.validation import Array, as_indexable, as_theta, finite_rows
from sktre.simulation.simulator import BaseSimulator

_CHUNK_VALUES = 2**21


def is_stateless(step: Any) -> bool:
    return isinstance(step, FrozenEstimator) or (hasattr(step, "__sklearn_tags__") and not get_tags(step).requires_fit)


def is_supervised(step: Any) -> bool:
    return any(get_tags(part).target_tags.required or is_regressor(part) for part in _parts(step))  # PLS is one


def _takes_nan(step: Any) -> bool:
    """A composite step does if it holds an imputer, or else if all its parts do."""
    parts = _parts(step)
    imputes = any(
        type(part).__module__.startswith("sklearn.impute") or hasattr(part, "_reads_series") for part in parts
    )
    return imputes or (bool(parts) and all(get_tags(part).input_tags.allow_nan for part in parts))


def _parts(step: Any) -> list[Any]:
    """The simple transformers that make up `step`."""
    for name in "steps", "transformers", "transformer_list":
        if hasattr(step, name):
            return [part for entry in getattr(step, name) for part in _parts(entry[1])]
    return [step] if hasattr(step, "__sklearn_tags__") else []


def _usable_rows(step: Any, x: Any) -> Array:
    numbers = x.select_dtypes("number").to_numpy(float, na_value=np.nan) if isinstance(x, pd.DataFrame) else x
    if (finite := finite_rows(numbers)).all() or not _takes_nan(step):
        return finite
    return np.array([not np.isinf(row).any() and not np.isnan(row).all() for row in numbers]) | finite


def _picked(x: Any, rows: Array) -> Any:
    """Those rows, in float64 as observations are, so that a step's result does not depend on how x was stored."""
    x = x if rows.all() else _safe_indexing(x, rows)
    if isinstance(x, pd.DataFrame):
        return x.astype(dict.fromkeys(x.select_dtypes("number").columns, float))
    return x if isinstance(x, list) else np.array(x, float, order="C")


def fit_step(step: Any, x: Any, theta: Any, code: str | None) -> Any:
    """`code` tells a cache of edits to a user's functions, which joblib knows by name alone."""
    if not (usable := _usable_rows(step, x)).any():
        raise ValueError("Every row of x holds NaN or infinity, so all runs failed. Check the simulator.")
    theta = as_theta(theta)
    target = theta[usable, 0] if theta.shape[1] == 1 else theta[usable]
    return step.fit(_picked(x, usable), target)


def transform(step: Any, x: Any) -> Any:
    """Apply `step` to the rows that it can take; the others rejoin as NaN."""
    usable = _usable_rows(step, x)
    if not usable.any():
        return np.full((len(x), 1), np.nan)
    result = step.transform(_picked(x, usable))
    result = at_least_2d(
        as_indexable(result.toarray() if hasattr(result, "toarray") else result, f"The output of {step!r}")
    )
    if len(result) != usable.sum():
        raise ValueError(
            f"{step!r} turned {usable.sum()} rows into {len(result)}. A step must keep one row per simulation."
        )
    if usable.all():
        return result
    if isinstance(result, pd.DataFrame):
        return result.set_axis(np.flatnonzero(usable)).reindex(range(len(x)))
    rows = iter(result)
    return join_rows([next(rows)[None] if ok else blank_rows(result, 1) for ok in usable])


def at_least_2d(x: Any) -> Any:
    return x[:, None] if getattr(x, "ndim", 2) == 1 else x


def through(steps: list[Any], x: Any) -> Any:
    """Transform `x` by all of `steps`, a chunk of rows at a time."""
    if not steps:
        return x
    picker = x.iloc if isinstance(x, pd.DataFrame) else x
    chunks = (picker[rows] for rows in row_chunks(len(x), prod(Schema.of(x).shape), _CHUNK_VALUES))
    return join_rows([reduce(lambda rows, step: transform(step, rows), steps, chunk) for chunk in chunks])


def summarise(steps: list[Any], x: Any) -> tuple[Schema, Any]:
    """The schema of raw data, and the data after `steps`."""
    x = at_least_2d(x)
    schema = Schema.of(x, bool(steps) and getattr(steps[0], "_reads_series", False))
    return replace(schema, lengths=schema.lengths[:0]) if is_blank(x) else schema, through(steps, x)


def simulate_through(simulator: BaseSimulator, theta: Any, steps: list[Any]) -> tuple[Schema, Any]:
    theta = as_theta(theta) if simulator.parameter_names is None else theta
    schemas, chunks = zip(*simulator.chunks(theta, simulator.random_state, partial(summarise, steps)), strict=True)
    return reduce(Schema.merge, schemas), join_rows(chunks)
