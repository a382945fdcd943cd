"""The mean curve of counts: a generalised linear model under the prior of `smoothing.py`."""

from collections.abc import Callable
from functools import partial

import numpy as np

from sktre.data.validation import Array
from sktre.likelihood.curve import FEW_COLUMNS, MeanCurve, leading_shapes, most_terms, unless_rough
from sktre.likelihood.polynomials import highest_degree, orders, polynomials
from sktre.likelihood.smoothing import Smoothness

_WORK = 1e10  # values times terms squared, where each column has its own weights
_SOLVING_WORK = 8e7  # columns times terms cubed
_NEWTON_STEPS = 7
type Linearise = Callable[[Array], tuple[Array, Array]]


def curve_of_counts(inputs: Array, limits: Array, y: Array, n_groups: int, linearise: Linearise) -> MeanCurve:
    """By Newton's method from the rough values `y`. `linearise(curve)` gives each value's score and information."""
    affordable = max(int(min(np.sqrt(_WORK / y.size), np.cbrt(_SOLVING_WORK / y.shape[1]))), len(limits) + 1)
    degree = highest_degree(len(limits), min(most_terms(n_groups), affordable))

    def residuals(curve: MeanCurve) -> Array:
        score, information = linearise(curve(inputs))
        return score / np.sqrt(information + 1)

    return unless_rough(partial(_of_degree, inputs, limits, y, linearise), degree, inputs, residuals)


def _of_degree(inputs: Array, limits: Array, y: Array, linearise: Linearise, degree: int) -> MeanCurve:
    p = y.shape[1]
    basis = polynomials(inputs, limits, degree)
    offset = y.mean(axis=0)
    prior = Smoothness.rough(orders(len(limits), degree), y.var(axis=0) + 1)
    fitted = y
    for _ in range(_NEWTON_STEPS):
        score, information = linearise(fitted)
        gram = np.stack([(weighted := basis * root[:, None]).T @ weighted for root in np.sqrt(information.T)])
        cross = basis.T @ (information * (fitted - offset) + score)
        for _ in range(2):
            regression = prior.regress(gram, cross, np.ones(p))
            prior = prior.updated(regression)
        fitted = basis @ regression.coefficients + offset
    coefficients = regression.coefficients
    curve = MeanCurve(limits, degree, coefficients, np.eye(p), offset)
    if p > FEW_COLUMNS:
        noise = information.mean(axis=0) ** -0.5
        shapes = leading_shapes(basis.T @ basis, regression._replace(coefficients=coefficients / noise))
        amplitudes = coefficients / noise @ shapes.T
        lost = basis.mean(axis=0) @ (coefficients - amplitudes @ shapes * noise)
        curve = MeanCurve(limits, degree, amplitudes, shapes * noise, offset + lost)
    return curve.trimmed((coefficients**2 * np.einsum("ptt->tp", gram)).sum(axis=1))
