"""Scorers for `GridSearchCV(scoring=...)`. `make_scorer` cannot make them, since it would call `predict(theta)`."""

from typing import Any

from sktre._random import stream
from sktre.diagnostics.calibration import Coverage, survey
from sktre.diagnostics.metrics import total_contest
from sktre.diagnostics.subject import Subject


def coverage_scorer(estimator: Any, theta: Any, x: Any = None) -> float:
    """Minus the joint coverage's W1. The prior itself scores well, so use it beside `score`."""
    return -Coverage("joint", survey(Subject.of(estimator, theta, x), 250, stream(0, "diagnostics")).credibility).w1


def cross_entropy_scorer(estimator: Any, theta: Any, x: Any = None) -> float:
    """Minus the binary cross-entropy of the whole log ratio."""
    return -float(total_contest(Subject.of(estimator, theta, x), stream(0, "diagnostics")).metrics()["cross_entropy"])
