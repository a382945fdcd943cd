"""From the data and the runs, as users hold them, to rows of the features that were observed."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import InputTags, Tags, get_tags

from sktre._saving import learned
from sktre.data.messages import brief
from sktre.data.observer import NumberReader, Observer
from sktre.data.rows import flat_rows, is_blank
from sktre.data.schema import Schema
from sktre.data.simulations import explain_failures
from sktre.data.steps import at_least_2d, fit_with_theta, fit_without_theta, is_stateless, schema_before, transform
from sktre.data.tables import axis_labels
from sktre.data.validation import Array, as_indexable
from sktre.simulation.outputs import kept_run, stack_runs


@learned("observed_columns")
class ObservedColumns:
    """Reads the `columns` of a flattened row."""

    shape: tuple[int, ...]
    columns: Array

    def __call__(self, x: Any, name: str) -> Array:
        return np.asarray(flat_rows(NumberReader()(x, name)), float)[:, self.columns]

    def feature_names(self, names: list[str] | None) -> list[str]:
        if names is None or len(names) != np.prod(self.shape):
            return [f"x[{', '.join(map(str, np.unravel_index(j, self.shape)))}]" for j in self.columns]
        return [names[j] for j in self.columns]


@learned("function_of_gaps")
class FunctionOfGaps:
    """A function as a step, which gets the rows with gaps that it would otherwise be spared."""

    step: FunctionTransformer

    def transform(self, x: Any) -> Any:
        return self.step.transform(x)

    def get_feature_names_out(self, names: Any) -> Any:
        return self.step.get_feature_names_out(names)

    def __sklearn_tags__(self) -> Tags:
        return replace(get_tags(self.step), input_tags=InputTags(allow_nan=True))


@learned("reading")
class Reading:
    """`gaps` marks the raw values that the data lack, where summaries have to see runs that lack them too."""

    observer: Observer
    observed: Array
    gaps: Array | None

    @classmethod
    def fit(cls, x_obs: Any, are_trials: bool, theta: Array, x: Any, steps: Sequence[Any]) -> Self:
        """From some runs, to which any `steps` are fitted."""
        if is_blank(x):
            raise ValueError(f"Every run holds NaN or infinity. {explain_failures(x)}")
        raw = _observed_rows(x_obs, are_trials, schema_before(steps, x))
        gaps = _gaps_of(raw, x) if steps and not are_trials else None
        x = _with_gaps(x, gaps)
        if gaps is not None:
            steps = [FunctionOfGaps(step) if isinstance(step, FunctionTransformer) else step for step in steps]
        observer = Observer(schema_before(steps, x), NumberReader(), _fitted(steps, theta, x))
        name = "trials" if are_trials else "x_obs"
        features = np.asarray(observer(x_obs, name), float)
        if np.isinf(features).any():
            raise ValueError(f"{name} holds infinity, or its summaries do. Mark a value that is missing with NaN.")
        if not len(columns := np.flatnonzero(are_trials | ~np.isnan(features[0]))):
            advice = " Use summaries that allow for gaps, such as np.nanmean, or an imputer." if steps else ""
            raise ValueError(f"Nothing but NaN is left of x_obs.{advice}")
        observer = replace(observer, reader=ObservedColumns(features.shape[1:], columns))
        return cls(observer, flat_rows(features)[:, columns], gaps)

    def __call__(self, x: Any) -> Array:
        """`(n, p)`, with NaN for a run that failed."""
        assert self.observer.schema is not None
        any_length = replace(self.observer, schema=None) if self.observer.steps else self.observer
        return any_length(_with_gaps(x, self.gaps), "x")

    @property
    def names(self) -> list[str]:
        return self.observer.feature_names() or []

    def mask_of(self, columns: Any, argument: str) -> Array:
        """Which features are among `columns`, which are labels or column numbers."""
        reader = self.observer.reader
        assert isinstance(reader, ObservedColumns)
        listed = [] if columns is None else np.atleast_1d(np.array(columns, object)).tolist()
        position = {name: k for k, name in enumerate(self.names)} | {
            j: k for k, j in enumerate(reader.columns.tolist())
        }
        if unknown := [column for column in listed if column not in position]:
            raise ValueError(f"{argument} must name observed columns among {brief(self.names)}; got {brief(unknown)}.")
        return np.isin(np.arange(len(reader.columns)), [position[column] for column in listed])


def as_runs(x: Any, n: int) -> Any:
    """A copy of `n` runs, one to a row. One alone may come bare, and one that failed as a bare NaN."""
    if n == 1 and (np.isscalar(x) or isinstance(x, pd.Series) or len(x) != 1):
        x = [x]
    if isinstance(x, list | tuple) and len(x) and not axis_labels(x):
        return at_least_2d(stack_runs([kept_run(run) for run in x]))
    x = x.reset_index(drop=True) if isinstance(x, pd.DataFrame) else as_indexable(x, "x")
    return copy.deepcopy(at_least_2d(x))


def _observed_rows(x_obs: Any, are_trials: bool, schema: Schema) -> Any:
    """The data in the layout of the runs: one row, or one for each trial."""
    if are_trials:
        return schema.conform(x_obs, "trials")
    rows = schema.conform(x_obs, "x_obs", any_length=True)
    shape = np.shape(rows)[1:]
    if len(rows) > 1 or (shape != schema.shape and len(schema.lengths) == 1 and not schema.is_series):
        raise ValueError(
            f"x_obs must be one data set, like one run of the simulator, which has shape {schema.shape}; got "
            f"{len(rows):,} of shape {shape}. Mark a missing value with NaN, and pass many trials as trials=."
        )
    return rows


def _gaps_of(observed: Any, x: Any) -> Array | None:
    gaps = pd.isna(observed)
    if not np.any(gaps):
        return None
    if isinstance(x, list):
        raise ValueError("x_obs has gaps, and the runs differ in length. Let the simulator make the gaps too.")
    return np.asarray(gaps)[0]


def _with_gaps(x: Any, gaps: Array | None) -> Any:
    if gaps is None:
        return x
    return x.mask(np.tile(gaps, (len(x), 1))) if isinstance(x, pd.DataFrame) else np.where(gaps, np.nan, x)


def _fitted(steps: Sequence[Any], theta: Array, x: Any) -> tuple[Any, ...]:
    fitted = []
    for step in steps:
        if not is_stateless(step):
            step = fit_without_theta(clone(step), x) or fit_with_theta(clone(step), x, theta)
        fitted.append(step)
        x = transform(step, x)
    return tuple(fitted)
