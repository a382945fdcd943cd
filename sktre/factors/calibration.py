"""Monotone maps from a factor's logit to a calibrated logit, and the pairs that they are fitted on.

Fresh prior draws are the negatives, but under a sharp factor hardly any land near the posterior, which
leaves a map undetermined. So they are drawn near the posterior and weighted back to the prior. The
classes are then made unequal, by a known factor, so that they overlap where the posterior's mass is.
"""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

from sktre._saving import learned
from sktre.data.validation import Array
from sktre.factors.backend import logsumexp

METHODS = ("sigmoid", "beta", "isotonic", None)

_ROUNDS = 6
_LEAST_TRUST = 0.1
_SLOPES = (0.02, 20.0)
_TOLERATED_LOSS = 0.004  # nats on the calibration rows; a map that costs more is left out


class Pairs(NamedTuple):
    """Logits at each row's true θ, `(n,)`, and at its negatives, `(n, K)`, with their weights' logarithms."""

    positive: Array
    negative: Array
    log_weight: Array


@learned("beta_map")
class BetaMap:
    """logit c' = a log c − b log(1 − c) + k, which is Platt scaling where a = b.

    Above `top`, the largest logit met in calibration, the slope is at most 1, or a steep map could
    outgrow the prior's tails.
    """

    a: float
    b: float
    k: float
    top: float

    def __call__(self, logits: Array) -> Array:
        mapped = self.a * logits + self.k
        if self.a != self.b:
            mapped += (self.b - self.a) * _softplus(logits)
        if self.b > 1:
            mapped -= (self.b - 1) * np.maximum(logits - self.top, 0)
        return mapped

    @property
    def n_free(self) -> int:
        return 1 if self.a == self.b else 2

    def toward_unit_slope(self, trust: float, pivot: float) -> Self:
        """Keep the share `trust` of the map's bend, and its value at `pivot`."""
        bent = replace(self, a=1 + trust * (self.a - 1), b=1 + trust * (self.b - 1))
        return replace(bent, k=bent.k + float((self(np.array([pivot])) - bent(np.array([pivot])))[0]))


@learned("isotonic_map")
class IsotonicMap:
    """Straight lines through the isotonic fit, rising on beyond its ends so that no density is 0 or ∞."""

    knots: Array
    values: Array

    def __call__(self, logits: Array) -> Array:
        slope = float(np.ptp(self.values) / np.ptp(self.knots))
        below, above = np.minimum(logits - self.knots[0], 0), np.maximum(logits - self.knots[-1], 0)
        mapped = np.interp(logits, self.knots, self.values) + slope * below + min(slope, 1) * above
        return mapped.astype(logits.dtype)

    @property
    def n_free(self) -> int:
        return len(self.knots) - 2

    def toward_unit_slope(self, trust: float, pivot: float) -> Self:
        straight = self.knots - pivot + np.interp(pivot, self.knots, self.values)
        return replace(self, values=straight + trust * (self.values - straight))


LogitMap = BetaMap | IsotonicMap


def fit_map(method: str, pairs: Pairs, block_size: int, independence: float) -> LogitMap | None:
    """The calibration map, or None where it would make the posterior worse.

    A posterior is renormalised for each row, so a row's overall level of logits should not bend the map.
    Each round therefore divides a row's negatives by its normaliser under the last round's map.
    `independence` is the share of the rows that have a θ of their own.
    """
    # One wild logit would flatten the whole map.
    low, top = np.quantile(pairs.positive, 0.002), float(pairs.positive.max())
    logits = np.r_[np.maximum(pairs.positive, low), np.clip(pairs.negative, low - 100, top + 1).ravel()]
    labels, shift = np.arange(len(logits)) < len(pairs.positive), max(0.0, float(np.median(pairs.positive)))
    fit: Any
    fit, level = {"beta": _fit_beta, "sigmoid": _fit_platt, "isotonic": _fit_isotonic}[method], np.zeros((1, 1))
    for _ in range(_ROUNDS):
        negative = np.exp(pairs.log_weight - level + shift) / pairs.negative.shape[1]
        if (mapping := fit(logits, labels, np.r_[np.ones(labels.sum()), negative.ravel()], shift, top)) is None:
            return None
        mapped = mapping(pairs.negative)
        level, before = _levels(mapped, pairs.log_weight), level
        if (level - before).std() < 0.02:
            break
    if block_size > 2:  # so few negatives cannot normalise a wide block, and would turn down any flattening
        return mapping
    normaliser = _log_normaliser(mapped, pairs.log_weight)
    gain = (mapping(pairs.positive) - normaliser) - (pairs.positive - _log_normaliser(pairs.negative, pairs.log_weight))
    if gain.mean() < -_TOLERATED_LOSS:
        return None
    # James-Stein: a map that gains no more than its own noise would is mostly noise.
    trust = 1 - (mapping.n_free + 1) / max(2 * independence * float(gain.sum()), 1e-9)
    return mapping.toward_unit_slope(max(trust, _LEAST_TRUST), float(np.median(pairs.positive)))


def _levels(negative: Array, log_weight: Array) -> Array:
    """Each row's relative normaliser as the other half of its negatives shows it, as far as the halves agree.

    Normalising negatives by themselves would favour too sharp a map, the more so the wider the block.
    """
    halves = np.array(
        [_log_normaliser(*half) for half in zip(np.hsplit(negative, 2), np.hsplit(log_weight, 2), strict=True)]
    )
    halves = np.clip(halves - np.median(halves), -5, 5)
    halves -= halves.mean()
    agreement = max(np.mean(halves[0] * halves[1]), 0) / (halves.var() + 1e-12)
    return agreement * halves[::-1].T.repeat(negative.shape[1] // 2, axis=1)


def _log_normaliser(negative: Array, log_weight: Array) -> Array:
    return logsumexp((negative + log_weight).T.copy()) - np.log(negative.shape[1])


def _softplus(logits: Array) -> Array:
    return np.maximum(logits, 0) + np.log(1 + np.exp(-np.minimum(np.abs(logits), 40)))


def _fit_beta(logits: Array, labels: Array, weights: Array, shift: float, top: float) -> BetaMap:
    design = np.array([-_softplus(-logits), _softplus(logits) - shift, np.ones_like(logits)])
    sign, n = np.where(labels, -1.0, 1.0), labels.sum()

    def loss(coefficients: Array) -> tuple[float, Array]:
        margin = sign * (coefficients @ design)
        # A sharp factor has no positives below c = ½, so a weak pull toward 1 is all that fixes `a`.
        pull = np.r_[np.log(coefficients[:2]), 0]
        gradient = design @ (weights * sign * expit(margin)) + 4 * pull / np.r_[coefficients[:2], 1]
        return (weights @ _softplus(margin) + 2 * pull @ pull) / n, gradient / n

    a, b, k = minimize(loss, [1.0, 1.0, 0.0], jac=True, method="L-BFGS-B", bounds=[_SLOPES, _SLOPES, (None, None)]).x
    return BetaMap(float(a), float(b), float(k + (1 - b) * shift), top)


def _fit_platt(logits: Array, labels: Array, weights: Array, shift: float, top: float) -> BetaMap:
    probes = np.quantile(logits[labels], 0.5) + np.array([0, 0.01])
    fitted = logit(calibrated_probability("sigmoid", logits - shift, labels, weights, probes - shift)) + shift
    slope = float(np.clip((fitted[1] - fitted[0]) / 0.01, *_SLOPES))
    return BetaMap(slope, slope, float(fitted[0] - slope * probes[0]), top)


def _fit_isotonic(logits: Array, labels: Array, weights: Array, shift: float, top: float) -> IsotonicMap | None:
    # Averaging the steps over bins takes out most of their noise, and the flat stretches with it.
    n_bins = int(np.clip(labels.sum() ** (1 / 3), 3, 30))
    bins = np.searchsorted(np.quantile(logits[labels], np.r_[0.005, np.arange(1, n_bins) / n_bins]), logits)
    probability = calibrated_probability("isotonic", logits, labels, weights, logits)
    yes, no = (np.bincount(bins, weights * p, n_bins + 1)[1:] for p in (probability, 1 - probability))
    seen = np.bincount(bins, ~labels * weights, n_bins + 1)[1:]
    if (usable := (yes > 0) & (no > 0) & (seen > 0)).sum() < 2:
        return None
    values, slope = np.log(yes[usable] / no[usable]) + shift, 1.0
    for _ in range(4):
        # Each knot stands where a straight map of this slope takes the value that it averages over the bin.
        claimed = np.bincount(bins, ~labels * weights * np.exp(np.maximum(slope * (logits - top), -600)), n_bins + 1)
        knots = np.log(claimed[1:][usable] / seen[usable]) / slope + top
        slope = float(np.clip(np.ptp(values) / max(np.ptp(knots), 1e-9), *_SLOPES))
    if not (np.diff(knots) > 0).all():
        return None
    steps = np.maximum(np.diff(values), _SLOPES[0] * np.diff(knots))
    steps = np.append(steps, steps.sum() / np.ptp(knots) * (top + 1 - knots[-1]))  # on past the last bin's middle
    return IsotonicMap(np.append(knots, top + 1), values[0] + np.r_[0, np.cumsum(steps)])


def calibrated_probability(method: str, logits: Array, labels: Array, weights: Array, probes: Array) -> Array:
    """The probabilities at `probes` of a `CalibratedClassifierCV` that is fitted on `logits`."""
    rows = np.arange(len(logits))
    calibrator = CalibratedClassifierCV(FrozenEstimator(_GivenLogit().fit()), method=method, cv=[(rows, rows)])
    # Large weights switch off Platt's smoothing of the labels, which would plant a positive among far negatives.
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # a frozen classifier takes no weights
        calibrator.fit(logits[:, None], labels, sample_weight=weights * 1e4)
    return calibrator.predict_proba(probes[:, None])[:, 1]


class _GivenLogit(ClassifierMixin, BaseEstimator):
    """A classifier whose one column is its logit. It has no `predict_proba` for scikit-learn to prefer."""

    def fit(self, X: Any = None, y: Any = None) -> Self:
        self.classes_ = np.array([False, True])
        return self

    def decision_function(self, X: Array) -> Array:
        return X[:, 0]

    def predict(self, X: Array) -> Array:
        return X[:, 0] > 0
