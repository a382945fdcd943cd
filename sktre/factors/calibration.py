"""Fit a map f to a factor's logits s, and keep it only if it improves the posterior beyond chance.

    p(θ | x) = prior(θ) exp f(s(θ, x)) / Z(x),    Z(x) ≈ mean_k w_k exp f(s(θ_k, x))

f is fitted by telling each row's true θ, its positive, from its negatives θ_k. Under a sharp factor hardly any prior
draws land near the posterior, so the negatives are drawn near it, and the weights w_k lead back to the prior.
"""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import chdtri, expit, logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

from sktre._backend import logsumexp
from sktre.data.validation import Array
from sktre.factors.maps import BetaMap, IsotonicMap, LogitMap, softplus

METHODS = ("sigmoid", "beta", "isotonic", None)

_SIGNIFICANCE = 1e-3  # how often a factor that needs no map gets one
_WIDEST_TESTED = 4  # in a wider block the negatives underestimate Z, which makes any sharpening look like a gain
_MOST_ROUNDS = 6
_SETTLED = 0.02  # nats by which the rows' log Z still move
_WILD_SHARE = 0.002  # of the positives: so few may be outliers, which should not widen every other posterior
_WILD_DEPTH = 100  # nats below the positives, where a negative has no mass at any slope worth fitting
_WILD_LEVEL = 5  # nats from the median log Z, so that no one row outweighs all others
_SLOPES = (0.02, 20.0)  # a posterior may widen sevenfold, or narrow to a fifth


class Pairs(NamedTuple):
    """Logits at each row's true θ, `(n,)`, and at its negatives, `(n, K)`, with their weights' logarithms."""

    positive: Array
    negative: Array
    log_weight: Array


class _Examples(NamedTuple):
    """Pairs as one weighted classification, whose log odds are f(s) − `shift`. `top` is the largest positive."""

    logits: Array
    labels: Array
    weights: Array
    shift: float
    top: float


def fit_map(method: str, pairs: Pairs, block_size: int, independence: float) -> LogitMap | None:
    """The calibration map, or None where chance could explain its gain.

    `independence` is the share of the rows that have a θ of their own.
    """
    lowest = np.quantile(pairs.positive, _WILD_SHARE)
    pairs = Pairs(np.maximum(pairs.positive, lowest), pairs.negative, pairs.log_weight)
    mapping = _fit_in_rounds({"sigmoid": _fit_platt, "beta": _fit_beta, "isotonic": _fit_isotonic}[method], pairs)
    if mapping is None or block_size > _WIDEST_TESTED:
        return mapping
    mapped = Pairs(mapping(pairs.positive), mapping(pairs.negative), pairs.log_weight)
    gain = independence * (_log_score(mapped) - _log_score(pairs))
    # Wilks: where no map is needed, twice the gain is χ².
    return mapping if 2 * gain > chdtri(mapping.degrees_of_freedom, _SIGNIFICANCE) else None


def _log_score(pairs: Pairs) -> float:
    """Σ log p(θ | x) / prior(θ) over the rows."""
    return float((pairs.positive - _log_normaliser(pairs.negative, pairs.log_weight)).sum())


def _log_normaliser(negative: Array, log_weight: Array) -> Array:
    return logsumexp((negative + log_weight).T.copy()) - np.log(negative.shape[1])


def _fit_in_rounds(fit: Callable[[_Examples], LogitMap | None], pairs: Pairs) -> LogitMap | None:
    """Z(x) cancels a row's overall level of logits, so each round divides its negatives by the last round's Z."""
    levels = np.zeros(pairs.negative.shape)
    for _ in range(_MOST_ROUNDS):
        mapping = fit(_as_examples(pairs, levels))
        if mapping is None:
            break
        previous = levels
        levels = _row_levels(mapping(pairs.negative), pairs.log_weight)
        if (levels - previous).std() < _SETTLED:
            break
    return mapping


def _as_examples(pairs: Pairs, levels: Array) -> _Examples:
    n, n_negatives = pairs.negative.shape
    top = float(pairs.positive.max())
    negative = np.clip(pairs.negative, pairs.positive.min() - _WILD_DEPTH, top + 1)
    # The negatives count e^shift times over, so that the classes overlap where the posterior's mass is.
    shift = max(0.0, float(np.median(pairs.positive)))
    negative_weights = np.exp(pairs.log_weight - levels + shift) / n_negatives
    logits = np.r_[pairs.positive, negative.ravel()]
    weights = np.r_[np.ones(n), negative_weights.ravel()]
    return _Examples(logits, np.arange(len(logits)) < n, weights, shift, top)


def _row_levels(negative: Array, log_weight: Array) -> Array:
    """For each negative its row's centred log Z, as the other half of that row's negatives shows it.

    Normalising negatives by themselves would favour too sharp a map, the more so the wider the block.
    """
    halves = zip(np.hsplit(negative, 2), np.hsplit(log_weight, 2), strict=True)
    levels = np.column_stack([_log_normaliser(*half) for half in halves])
    levels = np.clip(levels - np.median(levels), -_WILD_LEVEL, _WILD_LEVEL)
    levels -= levels.mean()
    return levels[:, ::-1].repeat(negative.shape[1] // 2, axis=1)


def _fit_platt(examples: _Examples) -> BetaMap:
    """scikit-learn gives only probabilities, so the line is read off at two points."""
    logits, labels, weights, shift, top = examples
    probes = np.median(logits[labels]) + np.array([0, 0.01])
    fitted = logit(calibrated_probability("sigmoid", logits - shift, labels, weights, probes - shift)) + shift
    slope = float(np.clip((fitted[1] - fitted[0]) / (probes[1] - probes[0]), *_SLOPES))
    return BetaMap(slope, slope, float(fitted[0] - slope * probes[0]), top)


def _fit_beta(examples: _Examples) -> BetaMap:
    """Logistic regression on log c and −log(1 − c), with both slopes positive."""
    logits, labels, weights, shift, top = examples
    design = np.array([-softplus(-logits), softplus(logits) - shift, np.ones_like(logits)])
    sign = np.where(labels, -1.0, 1.0)
    n = labels.sum()

    def loss_and_gradient(coefficients: Array) -> tuple[float, Array]:
        margin = sign * (coefficients @ design)
        loss = weights @ softplus(margin)
        gradient = design @ (weights * sign * expit(margin))
        return loss / n, gradient / n

    bounds = [_SLOPES, _SLOPES, (None, None)]
    a, b, k = minimize(loss_and_gradient, [1.0, 1.0, 0.0], jac=True, method="L-BFGS-B", bounds=bounds).x
    return BetaMap(float(a), float(b), float(k + (1 - b) * shift), top)


def _fit_isotonic(examples: _Examples) -> IsotonicMap | None:
    """Isotonic regression, averaged over bins, which takes out most of its noise and its flat stretches."""
    logits, labels, weights, shift, top = examples
    n_bins = max(3, int(labels.sum() ** (1 / 3)))  # the rate at which isotonic regression resolves steps
    edges = np.quantile(logits[labels], np.r_[0.005, np.arange(1, n_bins) / n_bins])
    bins = np.searchsorted(edges, logits)

    def total(values: Array) -> Array:
        """In each bin. What lies below the first edge is nearly all negatives, and is left out."""
        return np.bincount(bins, weights * values, n_bins + 1)[1:]

    probability = calibrated_probability("isotonic", logits, labels, weights, logits)
    positive_mass = total(probability)
    negative_mass = total(1 - probability)
    prior_mass = total(~labels)
    claimed_mass = total(~labels * np.exp(logits - top))
    usable = (positive_mass > 0) & (negative_mass > 0) & (claimed_mass > 0)
    if usable.sum() < 2:
        return None
    # A knot takes the log ratio that the factor claims over a bin to the one that was found there.
    knots = np.log(claimed_mass[usable] / prior_mass[usable]) + top
    found = np.log(positive_mass[usable] / negative_mass[usable]) + shift
    rises = np.maximum(np.diff(found), _SLOPES[0] * np.diff(knots))
    values = found[0] + np.r_[0, np.cumsum(rises)]
    # The mean slope carries on from the last bin's middle to its end.
    last = values[-1] + np.ptp(values) / np.ptp(knots) * (top + 1 - knots[-1])
    return IsotonicMap(np.append(knots, top + 1), np.append(values, last))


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
