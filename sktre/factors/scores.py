"""Monotone maps from any classifier's score to a logit, fitted on rows that the classifier has not seen.

A straight map, Platt's, mends class weights and a wrong scale. A margin or a share of votes also needs a bend.
The isotonic fit shows where the classes overlap, but its steps are noisy and end in probabilities of 0 and 1.
So the bent map is a linear spline with its knots in that overlap.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit

from sktre._saving import learned
from sktre.data.validation import Array
from sktre.factors.calibration import calibrated_probability

_KNOT_LEVELS = (0.005, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97, 0.995)
# The log likelihood that a map must gain to be preferred. Chance gains half a nat for each free parameter.
_COST_OF_A_LINE = 6.0
_COST_OF_A_SPLINE = 12.0
_COST_OF_A_LINE_PER_FOLD = 3.0


@learned("score_map")
class ScoreMap:
    """Straight lines through the points (knots, logits), which run on beyond both ends."""

    knots: Array
    logits: Array

    def __call__(self, scores: Array) -> Array:
        slopes = np.diff(self.logits) / np.diff(self.knots)
        segment = np.searchsorted(self.knots[1:-1], scores)
        return self.logits[segment] + slopes[segment] * (scores - self.knots[segment])


def fit_map(scores: Array, labels: Array, may_be_logits: bool) -> ScoreMap | None:
    """The simplest map that no other clearly beats at predicting `labels`. None takes the scores as logits."""
    knots = _knots(scores, labels)
    costs: dict[ScoreMap | None, float] = {_fit_line(scores, labels, knots): _COST_OF_A_LINE}
    if len(knots) > 2:
        costs[_fit_spline(scores, labels, knots)] = _COST_OF_A_SPLINE
    if may_be_logits:
        costs[None] = 0.0
    return min(costs, key=lambda mapping: _log_loss(as_logits(scores, mapping), labels) + costs[mapping])


def suits_every_fold(mapping: ScoreMap | None, scores: Array, labels: Array, folds: Array) -> bool:
    """Whether one map serves all the folds' models. Some classifiers change their scale from fit to fit."""
    logits = as_logits(scores, mapping)
    own_loss = 0.0
    for fold in np.unique(folds):
        own_logits, own_labels = logits[folds == fold], labels[folds == fold]
        line = _fit_line(own_logits, own_labels, _knots(own_logits, own_labels))
        own_loss += _log_loss(line(own_logits), own_labels) + _COST_OF_A_LINE_PER_FOLD
    return _log_loss(logits, labels) < own_loss


def as_logits(scores: Array, mapping: ScoreMap | None) -> Array:
    return scores if mapping is None else mapping(scores)


def _log_loss(logits: Array, labels: Array) -> float:
    return -float(log_expit(np.where(labels, logits, -logits)).sum())


def _knots(scores: Array, labels: Array) -> Array:
    """Two or more quantiles of the scores, each weighted by what its row tells of a logit: p (1 − p)."""
    probability = calibrated_probability("isotonic", scores, labels, np.ones(len(scores)), scores)
    information = probability * (1 - probability) + 1e-12
    knots = np.unique(np.quantile(scores, _KNOT_LEVELS, weights=information, method="inverted_cdf"))
    return knots if len(knots) > 1 else knots[0] + np.array([-0.5, 0.5])


def _fit_line(scores: Array, labels: Array, knots: Array) -> ScoreMap:
    centre = knots[len(knots) // 2]
    width = np.ptp(knots)
    standard = np.clip((scores - centre) / width, -20, 20)  # one wild score would flatten the line
    probes = np.array([0, 0.01])
    probability = calibrated_probability("sigmoid", standard, labels, np.ones(len(scores)), probes)
    return ScoreMap(centre + width * probes, logit(np.clip(probability, 1e-15, 1 - 1e-15)))


def _fit_spline(scores: Array, labels: Array, knots: Array) -> ScoreMap:
    """Maximum likelihood, over the first knot's logit and the logarithm of each segment's rise."""
    widths = np.diff(knots)
    progress = (scores[:, None] - knots[:-1]) / widths  # along each segment, from 0 to 1
    progress[:, 1:] = np.maximum(progress[:, 1:], 0)
    progress[:, :-1] = np.minimum(progress[:, :-1], 1)

    def loss_and_gradient(parameters: Array) -> tuple[float, Array]:
        log_rises = parameters[1:]
        rises = np.exp(log_rises)
        logits = parameters[0] + progress @ rises
        residuals = expit(logits) - labels
        # A standard normal prior on each change of log slope holds the segments that have few rows.
        bends = np.diff(log_rises - np.log(widths))
        loss = _log_loss(logits, labels) + bends @ bends / 2
        by_log_rise = rises * (residuals @ progress) - np.diff(bends, prepend=0, append=0)
        return loss, np.r_[residuals.sum(), by_log_rise]

    start = np.r_[logit(labels.mean()) - 1, np.full(len(widths), -np.log(len(widths) / 2))]
    bounds = [(None, None)] + [(-30, 5)] * len(widths)
    parameters = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return ScoreMap(knots, np.cumsum(np.r_[parameters[0], np.exp(parameters[1:])]))
