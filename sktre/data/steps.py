"""Run a pipeline's transformers over x in chunks, sparing them the failed runs that they cannot take."""

from collections.abc import Sequence
from math import prod
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

from sktre.data.rows import blank_rows, join_rows, pick_rows, row_chunks
from sktre.data.schema import Schema
from sktre.data.simulations import explain_failures
from sktre.data.tables import has_labels
from sktre.data.validation import Array, Rows, as_indexable, as_rows, finite_rows

_CHUNK_VALUES = 2**21


def is_stateless(step: Any) -> bool:
    return isinstance(step, FrozenEstimator) or (hasattr(step, "__sklearn_tags__") and not get_tags(step).requires_fit)


def reads_series(step: Any) -> bool:
    """Whether NaN at the ends of a row is padding to this step, and NaN inside it a gap."""
    return getattr(step, "reads_series", False)


def fit_without_theta(step: Any, x: Any) -> Any:
    """The fitted step, or None if it reaches for θ. Its tags cannot be relied on to say so."""
    rows = _picked(x, _fittable_rows(step, x))
    theta = _Withheld()
    try:
        step.fit(rows, theta)
    except Exception:  # a fault of the step's own is raised again once it is given θ
        return None
    return None if theta.was_wanted else step


def fit_with_theta(step: Any, x: Any, theta: Array) -> Any:
    usable = _fittable_rows(step, x)
    target = theta[usable, 0] if theta.shape[1] == 1 else theta[usable]
    step.fit(_picked(x, usable), target)
    return step


class _Withheld:
    """Stands in for θ. A step that ignores its target, or only hands it on, never notices."""

    was_wanted = False

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        self.was_wanted = True
        raise RuntimeError("theta is withheld from this step.")

    __array__ = __len__ = __iter__ = __getitem__ = _refuse


def transform(step: Any, x: Any) -> Any:
    """Apply `step` to the rows that it can take; the others rejoin as NaN."""
    usable = _usable_rows(step, x)
    if not usable.any():
        return np.full((len(x), 1), np.nan)
    result = step.transform(_picked(x, usable))
    if hasattr(result, "toarray"):
        result = result.toarray()
    result = at_least_2d(as_indexable(result, "The output of a step"))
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


def through(steps: Sequence[Any], x: Any) -> Any:
    """Transform `x` by all of `steps`, a chunk of rows at a time."""
    if not steps:
        return x
    row_values = prod(x[0].shape if isinstance(x, list) else x.shape[1:])
    chunks = []
    for rows in row_chunks(len(x), row_values, _CHUNK_VALUES):
        chunk = pick_rows(x, rows)
        for step in steps:
            chunk = transform(step, chunk)
        chunks.append(chunk)
    return join_rows(chunks)


def schema_before(steps: Sequence[Any], x: Any) -> Schema:
    return Schema.of(x, bool(steps) and reads_series(steps[0]))


def at_least_2d(x: Any) -> Any:
    return x[:, None] if getattr(x, "ndim", 2) == 1 else x


def _picked(x: Any, rows: Array) -> Any:
    """Those rows. A labelled table keeps its types; anything else is in float64, as observations are."""
    x = x if rows.all() else pick_rows(x, rows)
    if has_labels(x):
        return x.copy()
    numbers = as_rows(x, "x")
    return numbers if isinstance(numbers, list) else np.array(numbers, order="C")


def _fittable_rows(step: Any, x: Any) -> Array:
    if not (usable := _usable_rows(step, x)).any():
        raise ValueError(f"Every row of x holds NaN or infinity. {explain_failures(_numbers(x))}")
    return usable


def _numbers(x: Any) -> Rows:
    if has_labels(x):
        return x.select_dtypes("number").to_numpy(float, na_value=np.nan)
    return as_rows(x, "x")


def _usable_rows(step: Any, x: Any) -> Array:
    numbers = _numbers(x)
    finite = finite_rows(numbers)
    if finite.all():
        return finite
    if isinstance(first := _first_part(step), ColumnTransformer):
        usable = finite_rows(_numbers(_columns_read(first, x, lambda part: not _takes_nan(part))))
        numbers = _numbers(_columns_read(first, x, lambda part: True))
        return finite_rows(numbers) | (usable & _have_only_gaps(numbers))
    return finite | _have_only_gaps(numbers) if _takes_nan(step) else finite


def _have_only_gaps(numbers: Rows) -> Array:
    return np.array([not np.isinf(row).any() and not np.isnan(row).all() for row in numbers])


def _columns_read(router: ColumnTransformer, x: Any, counts: Any) -> Any:
    """The columns that `router` hands to those of its parts that `counts` accepts."""

    def stand_in(part: Any) -> str:
        is_dropped = isinstance(part, str) and part == "drop"
        return "passthrough" if not is_dropped and counts(part) else "drop"

    fitted = getattr(router, "transformers_", None)
    parts = [(name, stand_in(part), columns) for name, part, columns in router.transformers]
    if fitted is not None:  # a selector by type must not choose again, now that NaN has made floats of integers
        parts = [(name, part, columns) for (name, part, _), (_, _, columns) in zip(parts, fitted, strict=False)]
    selector = clone(router).set_params(transformers=parts, remainder=stand_in(router.remainder), verbose=False)
    selector.set_params(verbose_feature_names_out=True).set_output(transform="pandas")
    read = selector.fit_transform(_picked(x, np.ones(len(x), bool)))
    return read if read.shape[1] else np.zeros((len(x), 1))


def _first_part(step: Any) -> Any:
    return _first_part(step.steps[0][1]) if hasattr(step, "steps") else step


def _takes_nan(step: Any) -> bool:
    """A composite step does if it holds an imputer, or else if all its parts do."""
    if isinstance(step, str):  # "passthrough"
        return True
    parts = _parts(step)
    imputes = any(type(part).__module__.startswith("sklearn.impute") or reads_series(part) for part in parts)
    return imputes or (bool(parts) and all(get_tags(part).input_tags.allow_nan for part in parts))


def _parts(step: Any) -> list[Any]:
    """The simple transformers that make up `step`."""
    for name in "steps", "transformers", "transformer_list":
        if hasattr(step, name):
            return [part for entry in getattr(step, name) for part in _parts(entry[1])]
    return [step] if hasattr(step, "__sklearn_tags__") else []
