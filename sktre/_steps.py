"""Run a pipeline's transformers over x in chunks, sparing them the failed runs that they cannot take."""

from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from sklearn import pipeline
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing, get_tags

from sktre._schema import Schema
from sktre._validation import Array, as_indexable, as_theta, finite_rows, join_rows
from sktre.simulator import BaseSimulator

_CHUNK_VALUES = 2**21


def is_stateless(step: Any) -> bool:
    return isinstance(step, FrozenEstimator) or (hasattr(step, "__sklearn_tags__") and not get_tags(step).requires_fit)


def _takes_nan(step: Any) -> bool:
    if isinstance(step, pipeline.Pipeline):
        return _takes_nan(step.steps[0][1])
    if hasattr(step, "transformers") or hasattr(step, "transformer_list"):
        return any(_takes_nan(part[1]) for part in getattr(step, "transformers", None) or step.transformer_list)
    return hasattr(step, "__sklearn_tags__") and get_tags(step).input_tags.allow_nan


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


def fit_step(step: Any, x: Any, theta: Any) -> Any:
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
    return join_rows([next(rows)[None] if ok else _blank(result, 1) for ok in usable])


def at_least_2d(x: Any) -> Any:
    return x[:, None] if getattr(x, "ndim", 2) == 1 else x


def through(steps: list[Any], x: Any) -> Any:
    """Transform `x` by all of `steps`, a chunk of rows at a time."""
    if not steps:
        return x
    size = max(1, _CHUNK_VALUES // max(1, int(np.prod(Schema.of(x).shape))))
    picker = x.iloc if isinstance(x, pd.DataFrame) else x
    chunks = [picker[first : first + size] for first in range(0, len(x), size)]
    return _join([reduce(lambda rows, step: transform(step, rows), steps, chunk) for chunk in chunks])


def _join(chunks: list[Any]) -> Any:
    """A chunk whose runs all failed never met the steps, so it takes its shape from the others."""
    failed = [isinstance(c, np.ndarray) and c.shape[1:] == (1,) and bool(np.isnan(c).all()) for c in chunks]
    if any(failed) and not all(failed):
        model = chunks[failed.index(False)]
        chunks = [_blank(model, len(chunk)) if lost else chunk for chunk, lost in zip(chunks, failed, strict=True)]
    return chunks[0] if len(chunks) == 1 else join_rows(chunks)


def _blank(model: Any, n: int) -> Any:
    """`n` rows of NaN, shaped like those of `model`."""
    if isinstance(model, pd.DataFrame):
        return model.iloc[:0].reindex(range(n))
    return np.full((n, *model[0].shape), np.nan)


def summarise(steps: list[Any], x: Any) -> tuple[Schema, Any]:
    """The schema of raw data, and the data after `steps`."""
    x = at_least_2d(x)
    return Schema.of(x, bool(steps) and getattr(steps[0], "_reads_series", False)), through(steps, x)


def simulate_through(simulator: BaseSimulator, theta: Any, steps: list[Any]) -> tuple[Schema, Any]:
    schemas, chunks = zip(*simulator._chunks(theta, simulator.random_state, partial(summarise, steps)), strict=True)
    return reduce(Schema.merge, schemas), _join(list(chunks))
