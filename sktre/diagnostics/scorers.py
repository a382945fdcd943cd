"""Scorers for `GridSearchCV(scoring=...)`. `make_scorer` cannot make them, since it would call `predict(theta)`."""

from typing import Any

from sktre._random import stream
from sktre.diagnostics.calibration import Coverage, rank_statistics
from sktre.diagnostics.held_out import held_out_for
from sktre.diagnostics.metrics import total_logits
from sktre.estimators.nesting import cores_of


def coverage_scorer(estimator: Any, theta: Any, x: Any = None) -> float:
    """Minus the joint coverage error. The prior itself scores well, so use it beside `score`."""
    with cores_of(estimator):
        statistics = rank_statistics(held_out_for(estimator, theta, x), 250, stream(0, "diagnostics"))
    return -Coverage("joint", statistics.credibility).w1


def cross_entropy_scorer(estimator: Any, theta: Any, x: Any = None) -> float:
    """Minus the binary cross-entropy of the whole log ratio."""
    logits = total_logits(held_out_for(estimator, theta, x), stream(0, "diagnostics"))
    return -logits.metrics()["cross_entropy"]
