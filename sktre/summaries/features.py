"""The features of a batch of standardised series, each a name with one value per series."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from scipy import fft

from sktre.data.validation import Array
from sktre.summaries.times import Times

type Features = Iterator[tuple[str, Array]]

_FLOOR = 1e-6  # added under logarithms and fraction bars, so that ties and constant series stay finite
_LEVELS = (0, 0.005, 0.02, 0.06, 0.15, 0.3, 0.5, 0.7, 0.85, 0.94, 0.98, 0.995, 1)
_LAGS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
_STEP_LEVELS = (0, 0.15, 0.3, 0.45, 0.6, 0.75, 0.85, 0.92, 0.96, 0.985, 0.996, 1)
_INCREMENT_LEVELS = (0, 0.3, 0.6, 0.85, 0.96, 1)
_REVERSAL_LAGS = (1, 3, 7, 15, 30)
_PERIODS = (1000, 400, 200, 120, 80, 56, 41, 32, 25, 20, 16, 13, 10, 8, 6, 5)
_FEWEST_FREQUENCIES = 4  # in a band. The logarithm of fewer has a long lower tail


def standardise(x: Array) -> tuple[Array, Array, Array]:
    """The series in standard units, as float32, and their means and standard deviations."""
    z = x - x[:, :1]  # exactly zero for a constant series
    unit = np.abs(z).max(axis=1)
    unit[unit == 0] = 1
    z /= unit[:, None]  # so that squares neither overflow nor vanish
    mean = z.mean(axis=1)
    z -= mean[:, None]
    sd = np.maximum(np.sqrt(_mean_product(z, z)), _FLOOR)
    standard = z.astype(np.float32) / sd.astype(np.float32)[:, None]
    return standard, x[:, 0] + unit * mean, unit * sd


def value_features(z: Array, times: Times, mean: Array, sd: Array) -> Features:
    """The marginal law and the autocorrelation."""
    ordered = np.sort(z, axis=1)
    median = (ordered[:, z.shape[1] // 2] + ordered[:, (z.shape[1] - 1) // 2]) / 2
    centred = z - median[:, None]
    square = z * z
    spread = _row_mean(np.abs(centred)) + _FLOOR
    yield "mean", mean
    yield "median", mean + sd * median
    yield "log_sd", np.log(sd)
    yield "log_spread", np.log(sd) + np.log(spread)
    yield "skewness", np.arcsinh(_mean_product(square, z))
    yield "kurtosis", _safe_log(_mean_product(square, square))
    for level, band in _band_means(ordered, _LEVELS):
        yield f"values_to_{level}", np.arcsinh(band)

    # Like ranks, squashed values are not ruled by the largest jumps; unlike ranks, they need no argsort.
    squashed = np.arctan(centred / spread[:, None])
    squashed -= _row_mean(squashed)[:, None]
    for name, values in ("variogram", z), ("robust_variogram", squashed):
        variance = _mean_product(values, values) + _FLOOR
        for lag in _LAGS:
            change = np.subtract(*times.windows(values, lag))
            yield f"{name}_{lag}", _safe_log(_mean_product(change, change) / (2 * variance))  # log(1 − ρ)


def spectrum_features(z: Array, times: Times) -> Features:
    """The periodogram's mean in bands, each named by its shortest period, and its peak."""
    size = fft.next_fast_len(len(times.seen), real=True)
    power = np.abs(fft.rfft(times.bridged(z), size)[:, 1:]) ** 2 / size
    cumulative = np.cumsum(power, axis=1, dtype=float)
    first = np.r_[0, size // np.array(_PERIODS[:-1])]
    last = np.maximum(size // np.array(_PERIODS), first + _FEWEST_FREQUENCIES) - 1
    bands = (cumulative[:, last] - cumulative[:, first] + power[:, first]) / (last + 1 - first)
    for period, band in zip(_PERIODS, bands.T, strict=True):
        yield f"spectrum_to_{period}", _safe_log(band)
    by_octave = power * np.arange(1, power.shape[1] + 1, dtype=np.float32)
    weight = np.square(by_octave * by_octave)
    log_period = np.log(size / np.arange(1, power.shape[1] + 1), dtype=np.float32)
    yield "spectrum_peak", weight @ log_period / (weight.sum(axis=1) + _FLOOR)
    yield "spectrum_peak_height", _safe_log(by_octave.max(axis=1) / size)


def increment_features(z: Array, times: Times) -> Features:
    yield from _increment_sizes(z, times)
    yield from _activity_by_level(z, times)
    yield from _excursions(z, times)
    yield from _reversals(times.steps(z))


def _increment_sizes(z: Array, times: Times) -> Features:
    """The law of the increments, and the mean level at which large ones happen."""
    for lag in _LAGS[:-2]:
        earlier, later = times.windows(z, lag)
        size = np.abs(later - earlier)
        levels = _STEP_LEVELS if lag == 1 else _INCREMENT_LEVELS
        for level, band in _band_means(np.sort(size, axis=1), levels):
            yield f"increments_{lag}_to_{level}", _safe_log(band)
        middle = later + earlier
        for power, weight in ((0.5, np.sqrt(size)), (1, size), (2, size * size)):
            weighted_middle = _mean_product(weight, middle) / (_row_mean(weight) + _FLOOR)
            yield f"asymmetry_{lag}_{power}", np.arcsinh(weighted_middle)


def _activity_by_level(z: Array, times: Times) -> Features:
    """A trawl is calm where few of its jumps are alive, which tells where its level without them lies."""
    half = z.shape[1] // 2
    median = np.partition(z, half, axis=1)[:, [half]]
    centred = z - median
    spread = _row_mean(np.abs(centred))[:, None] + _FLOOR
    squashed = np.arctan(centred / spread)
    square = squashed * squashed
    for lag in 1, 3, 8:
        size = np.abs(np.subtract(*times.windows(z, lag)))
        size /= _row_mean(size)[:, None] + _FLOOR
        levels = [np.add(*times.windows(power, lag)) for power in (squashed, square, square * squashed)]
        levels.append(np.multiply(*times.windows(squashed, lag)))
        for name, weight in ("log", np.log(size + 0.05)), ("root", np.sqrt(size)), ("size", size):
            weight = weight - _row_mean(weight)[:, None]
            for degree, level in enumerate(levels, 1):
                yield f"increments_{lag}_{name}_by_level_{degree}", _mean_product(weight, level)


def _excursions(z: Array, times: Times) -> Features:
    """How often, and to which side, the series leaves a level and comes back to it: a short-lived jump."""
    for lag in 1, 2, 4, 8, 16:
        before, middle, after = times.windows(z, lag, 3)
        out = middle - before
        back = middle - after
        unit = _row_mean(np.abs(out))[:, None] + _FLOOR
        miss = (out - back) * (2 / unit)
        retraced = np.minimum(np.abs(out), np.abs(back)) * (out * back > 0)
        size = retraced / (unit * (1 + miss * miss))  # less, the farther it ends from where it began
        for name, weight in ("size", size), ("root", np.sqrt(size)):
            yield f"increments_{lag}_excursion_{name}", _row_mean(weight)
            yield f"increments_{lag}_excursion_{name}_side", _mean_product(weight, np.sign(out))


def _reversals(steps: Array) -> Features:
    """How soon a rise is undone by a fall of the same class of size, and a fall by a rise."""
    n_steps = steps.shape[1]
    length = fft.next_fast_len(n_steps + 2 * _REVERSAL_LAGS[-1], real=True)  # padded, so that no lag wraps around
    size = np.abs(steps)
    size /= _row_mean(size)[:, None] + _FLOOR
    for name, low, high in ("small", 0.5, 2), ("medium", 2, 5), ("large", 5, 100):
        weight = np.sqrt(np.clip(size - low, 0, high - low))
        rises = fft.rfft(weight * (steps > 0), length)
        falls = fft.rfft(weight * (steps < 0), length)
        total = n_steps * (_mean_product(weight, weight) + 1e-3)
        overlap = fft.irfft(rises.conj() * falls, length) / total[:, None]  # the cross-correlation, by lag
        for first, last in pairwise(_REVERSAL_LAGS):
            rise_first = overlap[:, first:last].sum(axis=1)
            fall_first = overlap[:, length - last + 1 : length - first + 1].sum(axis=1)
            yield f"increments_{name}_reversed_by_{last}", rise_first + fall_first
            yield f"increments_{name}_reversed_by_{last}_side", rise_first - fall_first


def _band_means(ordered: Array, levels: Sequence[float]) -> Iterator[tuple[float, Array]]:
    """Means of sorted rows between successive levels, by upper level: quantiles with less noise."""
    edges = (np.array(levels) * ordered.shape[1]).astype(int)
    # For a band too narrow to hold a value, `reduceat` returns the next one.
    means = np.add.reduceat(ordered, edges[:-1], axis=1) / np.maximum(np.diff(edges), 1)
    return zip(levels[1:], means.T, strict=True)


def _row_mean(a: Array) -> Array:
    return np.einsum("ij->i", a) / a.shape[1]  # several times faster than `mean` in float32


def _mean_product(a: Array, b: Array) -> Array:
    return np.vecdot(a, b) / a.shape[1]


def _safe_log(a: Array) -> Array:
    return np.log(a + _FLOOR)
