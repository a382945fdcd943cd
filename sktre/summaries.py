"""Summary statistics of a time series, for inference on stationary models such as trawl processes."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from sktre._saving import Saved
from sktre._validation import Array, Rows, as_rows, finite_rows, name_rows

Features = Iterator[tuple[str, Array]]  # names, each with one value per series

MIN_LENGTH = 10
_BATCH_VALUES = 50_000  # a few float32 arrays of this size fit in the cache
_FLOOR = 1e-6  # added under logarithms and fraction bars, so that ties and constant series stay finite

_LEVELS = (0, 0.005, 0.02, 0.06, 0.15, 0.3, 0.5, 0.7, 0.85, 0.94, 0.98, 0.995, 1)
_LAGS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
_STEP_LEVELS = (0, 0.15, 0.3, 0.45, 0.6, 0.75, 0.85, 0.92, 0.96, 0.985, 0.996, 1)
_INCREMENT_LEVELS = (0, 0.3, 0.6, 0.85, 0.96, 1)


class SeriesSummary(Saved, TransformerMixin, BaseEstimator):
    """Turn series of any length into a fixed number of features. There is nothing to fit.

    `mean` and `median` are in the units of the series, and `log_sd` and `log_spread` are logarithms of
    scales. No other feature depends on the units. A series with NaN or infinity gives a row of NaN.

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

    def __init__(self, *, increments: bool = False) -> None:
        self.increments = increments

    def fit(self, x: Any = None, y: Any = None) -> Self:
        """Do nothing: the features have no state."""
        return self

    def transform(self, x: Any) -> Array:
        """Features `(n, n_features)` of `x`: a table with one series per row, or a list of series."""
        series = _as_series(x)
        lengths = np.where(finite_rows(series), [len(row) for row in series], 0)
        if (short := (lengths > 0) & (lengths < MIN_LENGTH)).any():
            raise ValueError(
                f"A series needs at least {MIN_LENGTH} values, but x has as few as {lengths[short].min()} in "
                f"{name_rows(short)}. Each row is one series: pass a single series as [series]."
            )
        parts = [(rows, self._table(np.array([series[row] for row in rows]))) for rows in _batches(lengths)]
        features = np.full((len(series), parts[0][1].shape[1] if parts else len(self._names())), np.nan)
        for rows, table in parts:
            features[rows] = table
        return features

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that `transform` returns."""
        return np.array(self._names(), dtype=object)

    def _names(self) -> list[str]:
        return [name for name, _ in self._features(np.zeros((1, MIN_LENGTH)))]

    def _table(self, x: Array) -> Array:
        return np.array([values for _, values in self._features(x)]).T

    def _features(self, x: Array) -> Features:
        if not isinstance(self.increments, bool | np.bool_):
            raise ValueError(f"increments must be True or False; got {self.increments!r}.")
        z, mean, sd = _standardise(x)
        yield "log_length", np.full(len(x), np.log(x.shape[1]))
        yield from _value_features(z, mean, sd)
        if self.increments:
            yield from _increment_features(z)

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


def _batches(lengths: Array) -> Iterator[Array]:
    """Row numbers, in cache-sized groups of one length. A length of zero marks a row to skip."""
    for length in np.unique(lengths[lengths > 0]):
        rows = np.flatnonzero(lengths == length)
        size = max(1, _BATCH_VALUES // length)
        yield from np.split(rows, range(size, len(rows), size))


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


def _value_features(z: Array, mean: Array, sd: Array) -> Features:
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
            change = np.subtract(*_pairs(values, lag))
            yield f"{name}_{lag}", _log(_mean_product(change, change) / (2 * variance))  # log(1 − ρ)


def _increment_features(z: Array) -> Features:
    """The law of the increments, and how they depend on the level."""
    for lag in _LAGS[:-2]:
        later, earlier = _pairs(z, lag)
        size = np.abs(later - earlier)
        for level, band in _band_means(np.sort(size, axis=1), _STEP_LEVELS if lag == 1 else _INCREMENT_LEVELS):
            yield f"increments_{lag}_to_{level}", _log(band)
        middle = later + earlier
        for power, weight in ((0.5, np.sqrt(size)), (1, size), (2, size * size)):
            yield (
                f"asymmetry_{lag}_{power}",
                np.arcsinh(_mean_product(weight, middle) / (_mean(weight) + _FLOOR)),
            )


def _pairs(z: Array, lag: int) -> tuple[Array, Array]:
    """The later and the earlier values `lag` apart, or half the series apart if it is too short for that."""
    lag = min(lag, z.shape[1] // 2)
    return z[:, lag:], z[:, :-lag]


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
