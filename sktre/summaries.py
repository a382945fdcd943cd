"""Summary statistics of a time series, for inference on stationary models such as trawl processes."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from sktre._saving import Saved
from sktre._series import unpadded
from sktre._validation import Array, Rows, as_rows, finite_rows, name_rows

Features = Iterator[tuple[str, Array]]  # names, each with one value per series

MIN_LENGTH = 10
_BATCH_VALUES = 50_000  # a few float32 arrays of this size fit in the cache
_FLOOR = 1e-6  # added under logarithms and fraction bars, so that ties and constant series stay finite

_HARMLESS_GAPS = 0.1  # a smaller share widens a posterior by under 5%, so a model that met none may take it

_LEVELS = (0, 0.005, 0.02, 0.06, 0.15, 0.3, 0.5, 0.7, 0.85, 0.94, 0.98, 0.995, 1)
_LAGS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
_STEP_LEVELS = (0, 0.15, 0.3, 0.45, 0.6, 0.75, 0.85, 0.92, 0.96, 0.985, 0.996, 1)
_INCREMENT_LEVELS = (0, 0.3, 0.6, 0.85, 0.96, 1)


class SeriesSummary(Saved, TransformerMixin, BaseEstimator):
    """Turn series of any length into a fixed number of features. There is nothing to fit.

    `mean` and `median` are in the units of the series, and `log_sd` and `log_spread` are logarithms of
    scales. No other feature depends on the units.

    NaN at either end of a series is padding, and changes nothing. NaN inside is a gap: the values keep their
    times, and each lag uses the pairs that are complete. A series with infinity, or with nearly nothing but NaN,
    gives a row of NaN.

    Parameters
    ----------
    increments : bool, default=False
        Whether to describe how the series jumps, besides its marginal law and autocorrelation. That
        sharpens the posterior where the model is known to fit, and misleads on data smoother than the model.

    Examples
    --------
    >>> import numpy as np
    >>> from sktre.summaries import SeriesSummary
    >>> series = [np.sin(np.arange(200)), np.arange(11)]
    >>> summary = SeriesSummary().set_output(transform="pandas")
    >>> summary.transform(series)[["log_length", "mean"]].round(1)
       log_length  mean
    0         5.3   0.0
    1         2.4   5.0
    """

    _reads_series = True  # tells a Pipeline that trailing NaN is no part of a row's length

    def __init__(self, *, increments: bool = False) -> None:
        self.increments = increments

    def fit(self, x: Any = None, y: Any = None) -> Self:
        """Do nothing: the features have no state."""
        return self

    def transform(self, x: Any) -> Array:
        """Features `(n, n_features)` of `x`: a table with one series per row, or a list of series."""
        series = _as_series(x)
        if (short := np.array([len(row) < MIN_LENGTH and np.isfinite(row).all() for row in series])).any():
            raise ValueError(
                f"A series needs at least {MIN_LENGTH} values, but x has fewer in {name_rows(short)}. "
                "Each row is one series: pass a single series as [series]."
            )
        parts = [(rows, self._table(values, times)) for rows, values, times in _batches(series)]
        features = np.full((len(series), parts[0][1].shape[1] if parts else len(self._names())), np.nan)
        for rows, table in parts:
            features[rows] = table
        return features

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that `transform` returns."""
        return np.array(self._names(), dtype=object)

    def _names(self) -> list[str]:
        return [name for name, _ in self._features(np.zeros((1, MIN_LENGTH)), _Times(np.ones(MIN_LENGTH, bool)))]

    def _table(self, x: Array, times: "_Times") -> Array:
        return np.array([values for _, values in self._features(x, times)]).T

    def _features(self, x: Array, times: "_Times") -> Features:
        if not isinstance(self.increments, bool | np.bool_):
            raise ValueError(f"increments must be True or False; got {self.increments!r}.")
        z, mean, sd = _standardise(x)
        yield "log_length", np.full(len(x), np.log(len(times.seen)))
        yield "gaps", np.full(len(x), max(1 - times.seen.mean() - _HARMLESS_GAPS, 0))
        yield from _value_features(z, times, mean, sd)
        if self.increments:
            yield from _increment_features(z, times)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.allow_nan = True
        return tags


def _as_series(x: Any) -> Rows:
    series = as_rows(x, "x")
    for shape in {row.shape for row in series} if isinstance(series, list) else {series.shape[1:]}:
        if len(shape) != 1 or not shape[0]:
            raise ValueError(
                f"Each row of x must be one series of numbers, but a row has shape {shape}. "
                "Pass an (n, length) table or a list of series, and a single series as [series]."
            )
    return series


class _Times:
    """Which times of a series have a value."""

    def __init__(self, seen: Array) -> None:
        self.seen, self.column, self.is_complete = seen, seen.cumsum() - 1, bool(seen.all())

    def pairs(self, z: Array, lag: int) -> tuple[Array, Array]:
        """The later and the earlier values `lag` apart, or at the nearest lag that the series has pairs for."""
        lag = min(lag, len(self.seen) // 2)
        if self.is_complete:
            return z[:, lag:], z[:, :-lag]
        for near in sorted(range(1, min(2 * lag + 64, len(self.seen))), key=lambda other: abs(other - lag)):
            if len(first := np.flatnonzero(self.seen[:-near] & self.seen[near:])) > 1:
                return z.take(self.column[first + near], axis=1), z.take(self.column[first], axis=1)
        return z[:, 1:], z[:, :-1]


def _batches(series: Rows) -> Iterator[tuple[list[int], Array, _Times]]:
    """Row numbers and their values, in cache-sized groups with the same times. Unusable rows are skipped."""
    groups: dict[tuple[int, bytes], list[tuple[int, Array]]] = {}
    for number, (row, is_finite) in enumerate(zip(series, finite_rows(series), strict=True)):
        gaps = b""
        if not is_finite:
            missing = np.isnan(row := unpadded(row))
            if np.isinf(row).any() or (~missing).sum() < MIN_LENGTH:
                continue
            gaps = missing.tobytes() if missing.any() else b""
        groups.setdefault((len(row), gaps), []).append((number, row))
    for (length, gaps), members in groups.items():
        times, size = _Times(~np.frombuffer(gaps or bytes(length), bool)), max(1, _BATCH_VALUES // length)
        for first in range(0, len(members), size):
            numbers, rows = zip(*members[first : first + size], strict=True)
            yield (
                list(numbers),
                np.array(rows) if times.is_complete else np.array(rows).compress(times.seen, axis=1),
                times,
            )


def _standardise(x: Array) -> tuple[Array, Array, Array]:
    """The series in standard units, as float32, and their means and standard deviations."""
    z = x - x[:, :1]  # exactly zero for a constant series
    unit = np.abs(z).max(axis=1)
    unit[unit == 0] = 1
    z /= unit[:, None]  # so that squares neither overflow nor vanish
    mean = z.mean(axis=1)
    z -= mean[:, None]
    sd = np.maximum(np.sqrt(_mean_product(z, z)), _FLOOR)
    return z.astype(np.float32) / sd.astype(np.float32)[:, None], x[:, 0] + unit * mean, unit * sd


def _value_features(z: Array, times: _Times, mean: Array, sd: Array) -> Features:
    """The marginal law and the autocorrelation."""
    ordered = np.sort(z, axis=1)
    median = (ordered[:, z.shape[1] // 2] + ordered[:, (z.shape[1] - 1) // 2]) / 2
    centred, square = z - median[:, None], z * z
    spread = _mean(np.abs(centred)) + _FLOOR
    yield "mean", mean
    yield "median", mean + sd * median
    yield "log_sd", np.log(sd)
    yield "log_spread", np.log(sd) + np.log(spread)
    yield "skewness", np.arcsinh(_mean_product(square, z))
    yield "kurtosis", _log(_mean_product(square, square))
    for level, band in _band_means(ordered, _LEVELS):
        yield f"values_to_{level}", np.arcsinh(band)

    # Like ranks, squashed values are not ruled by the largest jumps; unlike ranks, they need no argsort.
    squashed = np.arctan(centred / spread[:, None])
    for name, values in (("variogram", z), ("robust_variogram", squashed - _mean(squashed)[:, None])):
        variance = _mean_product(values, values) + _FLOOR
        for lag in _LAGS:
            change = np.subtract(*times.pairs(values, lag))
            yield f"{name}_{lag}", _log(_mean_product(change, change) / (2 * variance))  # log(1 − ρ)


def _increment_features(z: Array, times: _Times) -> Features:
    """The law of the increments, and how they depend on the level."""
    for lag in _LAGS[:-2]:
        later, earlier = times.pairs(z, lag)
        size = np.abs(later - earlier)
        for level, band in _band_means(np.sort(size, axis=1), _STEP_LEVELS if lag == 1 else _INCREMENT_LEVELS):
            yield f"increments_{lag}_to_{level}", _log(band)
        middle = later + earlier
        for power, weight in ((0.5, np.sqrt(size)), (1, size), (2, size * size)):
            yield (
                f"asymmetry_{lag}_{power}",
                np.arcsinh(_mean_product(weight, middle) / (_mean(weight) + _FLOOR)),
            )


def _band_means(ordered: Array, levels: Sequence[float]) -> Iterator[tuple[float, Array]]:
    """Means of sorted rows between successive levels, by upper level: quantiles with less noise."""
    edges = (np.array(levels) * ordered.shape[1]).astype(int)
    # For a band too narrow to hold a value, `reduceat` returns the next one.
    means = np.add.reduceat(ordered, edges[:-1], axis=1) / np.maximum(np.diff(edges), 1)
    return zip(levels[1:], means.T, strict=True)


def _mean(a: Array) -> Array:
    return np.einsum("ij->i", a) / a.shape[1]  # several times faster than `mean` in float32


def _mean_product(a: Array, b: Array) -> Array:
    return np.vecdot(a, b) / a.shape[1]


def _log(a: Array) -> Array:
    return np.log(a + _FLOOR)
