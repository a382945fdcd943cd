"""The views of x that a network may be trained on: all columns, the relevant ones, or pooled repeats.

`likelihood/view.py` has one more.

A network with little data overfits on columns of noise, and has to learn separately for every column what they
all have in common. A view can also lose information, so they are only candidates: held-out rows decide.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Self

import numpy as np

from sktre._saving import learned
from sktre.data.validation import Array
from sktre.features.dependence import relevant_columns
from sktre.features.projection import Projection
from sktre.features.repeats import RepeatPooling
from sktre.features.scaling import ColumnScaler

_SAMPLE_ROWS = 20_000
_SAMPLE_VALUES = 2**24


@learned("feature_view")
class FeatureView:
    """Rows of x, after any `reduction`, as the standardised `columns`."""

    reduction: RepeatPooling | Projection | None
    columns: Array
    scaler: ColumnScaler

    def __call__(self, x: Array) -> Array:
        x = x.reshape(len(x), -1)
        x = x if self.reduction is None else self.reduction(x)
        return self.scaler(x if len(self.columns) == x.shape[1] else x[:, self.columns])

    @property
    def n_features(self) -> int:
        return len(self.columns)

    @property
    def repeat_size(self) -> int:
        """The columns in one repeat if a row may hold any number of them, and else 0."""
        pooling = self.reduction
        return len(pooling.origin) if isinstance(pooling, RepeatPooling) and pooling.layout is None else 0

    def narrowed(self, keep: Array) -> Self:
        return replace(self, columns=self.columns[keep], scaler=self.scaler.take(keep))


def candidate_views(x: Array, z: Array, scaler: ColumnScaler) -> Iterator[FeatureView]:
    """The plain columns first, then the other views that the data suggest. `x` is `(n, p)`."""
    plain = FeatureView(None, np.arange(x.shape[1]), scaler)
    yield plain.narrowed(scaler.gain > 0)
    if not x.shape[1]:
        return
    step = 1 + max(len(x) // _SAMPLE_ROWS, x.size // _SAMPLE_VALUES)
    x, z = x[::step], z[::step]
    relevant = relevant_columns(x, z)
    if relevant.sum() <= 0.8 * (scaler.gain > 0).sum() > 0:
        yield plain.narrowed(relevant)
    pooling = RepeatPooling.find(x, z, relevant)
    if pooling is not None and pooling.n_essential <= x.shape[1] and len(pooling.others) <= 0.85 * relevant.sum():
        view, pooled = _reduced(pooling, x)
        essential = view.columns < pooling.n_essential  # all stay: a covariate's matter only through the others'
        yield view.narrowed(essential)
        yield view.narrowed(essential | relevant_columns(pooled, z))


def _reduced(reduction: RepeatPooling, x: Array) -> tuple[FeatureView, Array]:
    columns = reduction(x)
    return FeatureView(reduction, np.arange(columns.shape[1]), ColumnScaler.fit(columns)), columns
