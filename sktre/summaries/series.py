"""The transformer: it checks the series, and batches those that have the same times."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from sktre._saving import Saved
from sktre.data.messages import name_rows
from sktre.data.rows import row_chunks
from sktre.data.series import unpadded
from sktre.data.validation import Array, Rows, as_rows, finite_rows
from sktre.summaries.features import Features, increment_features, spectrum_features, standardise, value_features
from sktre.summaries.times import Times

MIN_LENGTH = 10
_BATCH_VALUES = 50_000  # a few float32 arrays of this size fit in the cache
_HARMLESS_GAPS = 0.1  # a smaller share widens a posterior by under 5%, so a model that met none may take it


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
    spectrum : bool, default=False
        Whether to add the variance in bands of periods from 5 steps up, which shows cycles and long memory.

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

    __module__ = "sktre.summaries"
    reads_series = True  # tells a Pipeline that trailing NaN is no part of a row's length

    spectrum = False  # as in a summary that was saved without it

    def __init__(self, *, increments: bool = False, spectrum: bool = False) -> None:
        self.increments = increments
        self.spectrum = spectrum

    def fit(self, x: Any = None, y: Any = None) -> Self:
        """Do nothing: the features have no state."""
        return self

    def transform(self, x: Any) -> Array:
        """Features `(n, n_features)` of `x`: a table with one series per row, or a list of series."""
        series = _as_series(x)
        short = np.array([len(row) < MIN_LENGTH and np.isfinite(row).all() for row in series])
        if short.any():
            raise ValueError(
                f"A series needs at least {MIN_LENGTH} values, but x has fewer in {name_rows(short)}. "
                "Each row is one series: pass a single series as [series]."
            )
        parts = [(rows, self._table(values, times)) for rows, values, times in _batches(series)]
        n_features = parts[0][1].shape[1] if parts else len(self._names())
        features = np.full((len(series), n_features), np.nan)
        for rows, table in parts:
            features[rows] = table
        return features

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that `transform` returns."""
        return np.array(self._names(), dtype=object)

    def _names(self) -> list[str]:
        any_series = np.zeros((1, MIN_LENGTH))
        times = Times(np.ones(MIN_LENGTH, bool))
        return [name for name, _ in self._features(any_series, times)]

    def _table(self, x: Array, times: Times) -> Array:
        return np.array([values for _, values in self._features(x, times)]).T

    def _features(self, x: Array, times: Times) -> Features:
        for name, setting in self.get_params().items():
            if not isinstance(setting, bool | np.bool_):
                raise ValueError(f"{name} must be True or False; got {setting!r}.")
        z, mean, sd = standardise(x)
        yield "log_length", np.full(len(x), np.log(len(times.seen)))
        yield "gaps", np.full(len(x), max(1 - times.seen.mean() - _HARMLESS_GAPS, 0))
        yield from value_features(z, times, mean, sd)
        if self.increments:
            yield from increment_features(z, times)
        if self.spectrum:
            yield from spectrum_features(z, times)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.allow_nan = True
        return tags


def _as_series(x: Any) -> Rows:
    series = as_rows(x, "x")
    shapes = {row.shape for row in series} if isinstance(series, list) else {series.shape[1:]}
    for shape in shapes:
        if len(shape) != 1 or not shape[0]:
            raise ValueError(
                f"Each row of x must be one series of numbers, but a row has shape {shape}. "
                "Pass an (n, length) table or a list of series, and a single series as [series]."
            )
    return series


def _batches(series: Rows) -> Iterator[tuple[list[int], Array, Times]]:
    """Row numbers and their values, in cache-sized groups with the same times. Unusable rows are skipped."""
    groups: dict[tuple[int, bytes], list[tuple[int, Array]]] = {}
    for number, (row, is_finite) in enumerate(zip(series, finite_rows(series), strict=True)):
        gaps = b""
        if not is_finite:
            row = unpadded(row)
            missing = np.isnan(row)
            if np.isinf(row).any() or (~missing).sum() < MIN_LENGTH:
                continue
            gaps = missing.tobytes() if missing.any() else b""
        groups.setdefault((len(row), gaps), []).append((number, row))
    for (length, gaps), members in groups.items():
        missing = np.frombuffer(gaps or bytes(length), bool)
        times = Times(~missing)
        for chunk in row_chunks(len(members), length, _BATCH_VALUES):
            numbers, rows = zip(*members[chunk], strict=True)
            values = np.array(rows)
            if not times.is_complete:
                values = values.compress(times.seen, axis=1)
            yield list(numbers), values, times
