"""Whether a series has the autocorrelation of its replicas, taken as a whole.

A sample's autocorrelations err together, so a band around each is wide, and hides a wrong shape. Each run of lags is
therefore also judged given the first few, by its residual from a regression among the replicas. A second
statistic looks for the commonest fault, a damped cycle that the model lacks.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import fft
from scipy.special import logsumexp

from sktre.data.rows import row_chunks
from sktre.data.validation import Array
from sktre.diagnostics.report import Finding

_LEVEL = 0.008  # of each of the two tests
_MOST_LAGS = 64
_FIRST_LAGS = 3
_MOST_VARIANCE = 0.92
_MOST_BANDS = 200
_CLEAR = 1.5  # sds: the lags to name


def sample_autocorrelation(series: Any, max_lag: int) -> Array:
    """Of each row, at lags 0 to `max_lag`, from the pairs that are complete."""

    def lagged_sums(values: Array) -> Array:
        size = fft.next_fast_len(values.shape[1] + max_lag, real=True)
        return fft.irfft(np.abs(fft.rfft(values, size)) ** 2, size)[:, : max_lag + 1]

    def autocorrelation(rows: Array) -> Array:
        covariance = lagged_sums(np.nan_to_num(_centred(rows))) / np.maximum(lagged_sums(~np.isnan(rows)), 1)
        return covariance / (covariance[:, :1] + 1e-300)

    return _by_rows(autocorrelation, series)


def autocorrelation_finding(series: Array, replicas: Any) -> Finding:
    if misfit := autocorrelation_misfit(series, replicas):
        advice = "Remove any trend and seasons, or give the model another autocorrelation. See it with SeriesDisplay."
        return Finding("autocorrelation", False, misfit, advice)
    return Finding("autocorrelation", True, "As a whole, it is like that of series simulated from the posterior.")


def autocorrelation_misfit(series: Array, replicas: Any) -> str:
    """A sentence on where the series' autocorrelation is off, or nothing if it is not."""
    max_lag = min(len(series) // 4, _MOST_LAGS)
    # The series counts as one more replica throughout, which keeps the test's level.
    both = (replicas, series[None])
    highest = _bandwidth(series)
    rho = np.vstack([sample_autocorrelation(each, max_lag) for each in both])[:, 1:]
    rho = np.arctanh(rho.clip(-1, 1) * (1 - 0.5 / len(series)))
    residuals = _given_first_lags(rho)
    cycle = np.vstack([_by_rows(lambda rows: _evidence_of_cycle(rows, highest)[:, None], each) for each in both])
    runs = [(first, last) for first in range(max_lag) for last in {first + 1, 2 * first + 1} if last <= max_lag]
    scores = _standard_scores(np.column_stack([residuals[:, first:last].mean(axis=1) for first, last in runs]))
    if not (_is_last_extreme(np.abs(scores).max(axis=1)) or _is_last_extreme(cycle)):
        return ""
    worst = np.abs(scores[-1]).argmax()
    sign = np.sign(scores[-1, worst])
    first, last = _stretch(sign * _standard_scores(residuals)[-1], *runs[worst])
    lags = f"lag {last}" if first + 1 == last else f"lags {first + 1} to {last}"
    observed, fitted = np.tanh([rho[-1, first:last].mean(), np.median(rho[:-1, first:last].mean(axis=1))])
    return (
        f"Its autocorrelation is too {'high' if sign > 0 else 'low'} for the model at {lags}: "
        f"{observed:.2f}, against the model's {fitted:.2f}."
    )


def _evidence_of_cycle(series: Array, highest: float) -> Array:
    """Whittle's log Bayes factor of ρ(h) = e^(−λh) cos ωh against ω = 0, on the frequencies up to `highest`."""
    power = _periodogram(series)
    n_used = max(int(highest * power.shape[1]), 4)
    starts = np.unique(np.geomspace(1, n_used, _MOST_BANDS).astype(int)) - 1
    counts = np.diff(starts, append=n_used)
    bands = np.add.reduceat(power[:, :n_used], starts, axis=1)
    frequency = (starts + (counts + 1) / 2) / n_used
    rate, cycle = np.meshgrid(np.geomspace(0.005, 2, 24), np.r_[0, np.geomspace(0.02, 1, 32)])
    spectrum = sum(1 / (rate[..., None] ** 2 + (frequency + sign * cycle[..., None]) ** 2) for sign in (-1, 1))
    # The scale is profiled out.
    log_likelihood = -n_used * np.log(np.tensordot(bands, 1 / spectrum, (1, 2)) + 1e-300) - np.log(spectrum) @ counts
    return logsumexp(log_likelihood[:, 1:], axis=(1, 2)) - logsumexp(log_likelihood[:, 0], axis=1)


def _bandwidth(series: Array) -> float:
    """The share of the frequencies that holds most of the variance."""
    cumulative = np.cumsum(_periodogram(series[None]))
    return float(np.mean(cumulative < _MOST_VARIANCE * cumulative[-1]))


def _periodogram(series: Array) -> Array:
    return np.abs(fft.rfft(np.nan_to_num(_centred(series)))[:, 1:]) ** 2


def _centred(series: Array) -> Array:
    centred = series - np.nanmean(series, axis=1, keepdims=True)
    return centred / (np.nanmax(np.abs(centred), axis=1, keepdims=True) + 1e-300)


def _by_rows(function: Callable[[Array], Array], series: Any) -> Array:
    """`function` of a table of series, or of a list of unequal ones."""
    if isinstance(series, list):
        return np.vstack([function(np.asarray(row, float)[None]) for row in series])
    series = np.asarray(series)
    return np.vstack([function(series[rows].astype(float)) for rows in row_chunks(*series.shape)])


def _is_last_extreme(statistic: Array) -> bool:
    return bool((statistic >= statistic[-1]).mean() <= _LEVEL)


def _given_first_lags(rho: Array) -> Array:
    """Each lag's residual, given those of the first few that come before it."""
    residuals = rho - rho.mean(axis=0)
    for lag in range(min(_FIRST_LAGS, rho.shape[1])):
        known = residuals[:, lag]
        residuals[:, lag + 1 :] -= np.outer(known, known @ residuals[:, lag + 1 :] / (known @ known + 1e-300))
    return residuals


def _standard_scores(columns: Array) -> Array:
    return columns / (columns.std(axis=0) + 1e-9)


def _stretch(scores: Array, first: int, last: int) -> tuple[int, int]:
    """The lags around the worst of `first` to `last` whose scores are clearly positive."""
    worst = first + scores[first:last].argmax()
    others = np.flatnonzero(np.r_[True, scores < min(_CLEAR, scores[worst]), True]) - 1
    return int(others[others < worst].max() + 1), int(others[others > worst].min())
