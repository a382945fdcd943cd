"""The views of x that a network may be trained on: all its columns, the relevant ones, or pooled repeats.

A network with little data overfits on columns of noise, and has to learn separately for every repeated
measurement what they all have in common. Either view can also lose information, so they are only
candidates: held-out rows decide between them and the plain columns.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Self

import numpy as np

from sktre._saving import learned
from sktre._validation import Array
from sktre.factors.dependence import group_size, relevant_columns
from sktre.factors.scaling import ColumnScaler

_SAMPLE_ROWS = 20_000
_SAMPLE_VALUES = 2**25
_SHAPE_BANDS = 10


@learned("repeat_pooling")
class RepeatPooling:
    """Statistics that ignore the order of a row's repeats, each of which is `len(origin)` adjacent columns."""

    origin: Array
    unit: Array
    least_sd: Array

    @classmethod
    def fit(cls, x: Array, size: int) -> Self:
        repeats = x.reshape(len(x), -1, size)
        low, origin, high = np.quantile(repeats[:, 0].astype(float), [0, 0.5, 1], axis=0)
        unit = np.where(high > low, high / 2 - low / 2, 1)
        sd = ((repeats - origin) / unit).std(axis=1)
        return cls(origin, unit, np.where(sd > 1e-12, sd, 1).min(axis=0) / 2)

    def __call__(self, x: Array) -> Array:
        with np.errstate(over="ignore"):
            repeats = np.clip((x.reshape(len(x), -1, len(self.origin)) - self.origin) / self.unit, -1e100, 1e100)
        repeats = np.ascontiguousarray(repeats.mT)
        count, mean, sd = repeats.shape[-1], repeats.mean(axis=-1), np.maximum(repeats.std(axis=-1), self.least_sd)
        white, ordered = (repeats - mean[..., None]) / sd[..., None], np.sort(repeats, axis=-1)
        median = (ordered[..., count // 2] + ordered[..., (count - 1) // 2]) / 2
        quartile_range = np.maximum(ordered[..., -1 - count // 4] - ordered[..., count // 4], self.least_sd)
        starts = np.unique(np.arange(_SHAPE_BANDS) * count // _SHAPE_BANDS)
        bands = np.add.reduceat(ordered, starts, axis=-1) / np.diff(starts, append=count)
        first, second = np.triu_indices(len(self.origin), 1)
        correlation = np.arctanh((white @ white.mT)[:, first, second] / count * (1 - 1e-9))
        shape = np.arcsinh((bands - median[..., None]) / quartile_range[..., None]).reshape(len(x), -1)
        return np.hstack(
            [mean, np.log(sd), correlation, shape, median, np.log(quartile_range), ordered[..., 0], ordered[..., -1]]
        )


@learned("feature_view")
class FeatureView:
    """Rows of x, pooled if they are repeats, as the standardised `columns`."""

    pooling: RepeatPooling | None
    columns: Array
    scaler: ColumnScaler

    def __call__(self, x: Array) -> Array:
        x = x.reshape(len(x), -1)
        x = x if self.pooling is None else self.pooling(x)
        return self.scaler(x if len(self.columns) == x.shape[1] else x[:, self.columns])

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
    if size := group_size(x, z):
        pooling = RepeatPooling.fit(x, size)
        pooled = pooling(x)
        view = FeatureView(pooling, np.arange(pooled.shape[1]), ColumnScaler.fit(pooled))
        moments = view.columns < size * (size + 3) // 2  # all stay: a covariate's matter only through the others'
        yield view.narrowed(moments)
        yield view.narrowed(moments | relevant_columns(pooled, z))
