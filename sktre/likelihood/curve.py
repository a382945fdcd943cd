"""The mean curve by penalised least squares: y ≈ polynomials(z) · coefficients · shapes + offset.

A sharp likelihood needs its curve to four digits. Gradient steps are slow to find those, and noisy, so the network only
corrects this fit. Of many columns only the shapes that stand out from noise are kept, since noise in each would add up.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import comb
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from sktre._saving import learned
from sktre.data.rows import evenly_spaced
from sktre.data.validation import Array
from sktre.likelihood.polynomials import highest_degree, orders, polynomials, quick_residuals
from sktre.likelihood.smoothing import Regression, Smoothness

FEW_COLUMNS = 32  # whose noise does not add up to much

_MOST_TERMS = 500
_ROWS_PER_TERM = 3
_WORK = 1e10  # values times terms squared, where each column has its own weights
_SOLVING_WORK = 8e7  # columns times terms cubed
_REWEIGHTINGS = 3
_UPDATES = 6  # of the prior, for each
_NEWTON_STEPS = 7
_MOST_MISFIT = 0.1  # of the residuals' variance
_OUTLINE_DEGREE = 2
_PROBED_ROWS = 1000
_CAUTION = 1.2  # noise that is underestimated looks like signal in every term
_NOISE_TERMS = 40
_INNER = 1.8
_OUTLIER = 3.0  # sds of a row's mean square
_LEAST_POWER = 3.0  # of a shape, over what noise would give it
_NEGLIGIBLE = 0.5  # in χ² over all rows

Linearise = Callable[[Array], tuple[Array, Array]]


@learned("mean_curve")
class MeanCurve:
    """`limits` are the inputs' bounds, or 0 where they have none. `shapes` is `(rank, p)`.

    A curve `is_rough` if polynomials cannot follow it. It is then only an outline, since their ripples would be harder
    for the network to undo than the curve is to learn.
    """

    limits: Array
    degree: int
    coefficients: Array
    shapes: Array
    offset: Array
    is_rough: bool = False

    @classmethod
    def of_values(cls, inputs: Array, limits: Array, y: Array, n_groups: int) -> Self:
        """Under noise whose size changes with the inputs, and whose tails may be heavy."""
        degree = highest_degree(len(limits), min(_MOST_TERMS, n_groups // _ROWS_PER_TERM))
        fit = partial(cls._of_values, inputs, limits, y)
        return cls._unless_rough(fit, degree, inputs, lambda curve: y - curve(inputs))

    @classmethod
    def of_counts(cls, inputs: Array, limits: Array, y: Array, n_groups: int, linearise: Linearise) -> Self:
        """By Newton's method from the rough values `y`. `linearise(curve)` gives each value's score and information."""
        affordable = max(int(min(np.sqrt(_WORK / y.size), np.cbrt(_SOLVING_WORK / y.shape[1]))), len(limits) + 1)
        degree = highest_degree(len(limits), min(_MOST_TERMS, n_groups // _ROWS_PER_TERM, affordable))

        def residuals(curve: Self) -> Array:
            score, information = linearise(curve(inputs))
            return score / np.sqrt(information + 1)

        return cls._unless_rough(partial(cls._of_counts, inputs, limits, y, linearise), degree, inputs, residuals)

    @classmethod
    def _unless_rough(
        cls, fit: Callable[[int], Self], degree: int, inputs: Array, residuals: Callable[[Self], Array]
    ) -> Self:
        curve = fit(degree)
        if _misfit_share(inputs, residuals(curve)) < _MOST_MISFIT:
            return curve
        return replace(curve if degree <= _OUTLINE_DEGREE else fit(_OUTLINE_DEGREE), is_rough=True)

    @classmethod
    def _of_values(cls, inputs: Array, limits: Array, y: Array, degree: int) -> Self:
        basis = polynomials(inputs, limits, degree)
        term_orders = orders(len(limits), degree)
        residuals = quick_residuals(inputs, limits, y)
        root = _root_weights(inputs, limits, residuals)
        offset = np.average(y, axis=0, weights=root[:, 0] ** 2)
        noise = (residuals * root).std(axis=0) + 1e-9 * y.std(axis=0) + 1e-300
        y = (y - offset) / noise
        shapes = _shapes_of_values(basis * root, term_orders, y * root)
        amplitudes = y @ shapes.T

        prior = Smoothness.rough(term_orders, amplitudes.var(axis=0))
        variances = (residuals / noise * root @ shapes.T).var(axis=0) + 1e-18
        for _ in range(_REWEIGHTINGS):
            weighted = basis * root
            gram = (weighted.T @ weighted)[None]
            cross = weighted.T @ (amplitudes * root)
            for _ in range(_UPDATES):
                prior = prior.updated(prior.regress(gram, cross, _CAUTION * variances))
            coefficients, determined = prior.regress(gram, cross, _CAUTION * variances)
            power = (coefficients * (gram[0] @ coefficients)).sum(axis=0) / variances
            coefficients *= power > _LEAST_POWER * (determined.sum(axis=0) + _LEAST_POWER)
            fitted = basis @ coefficients
            root = _root_weights(inputs, limits, y - fitted @ shapes)
            variances = (((amplitudes - fitted) * root) ** 2).sum(axis=0) / (len(y) - determined.sum(axis=0)) + 1e-18
        curve = cls(limits, degree, coefficients, shapes * noise, offset)
        return curve._trimmed(coefficients**2 @ (1 / variances) * np.diag(gram[0]))

    @classmethod
    def _of_counts(cls, inputs: Array, limits: Array, y: Array, linearise: Linearise, degree: int) -> Self:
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
        curve = cls(limits, degree, coefficients, np.eye(p), offset)
        if p > FEW_COLUMNS:
            noise = information.mean(axis=0) ** -0.5
            shapes = _leading_shapes(basis.T @ basis, regression._replace(coefficients=coefficients / noise))
            amplitudes = coefficients / noise @ shapes.T
            lost = basis.mean(axis=0) @ (coefficients - amplitudes @ shapes * noise)
            curve = cls(limits, degree, amplitudes, shapes * noise, offset + lost)
        return curve._trimmed((coefficients**2 * np.einsum("ptt->tp", gram)).sum(axis=1))

    def amplitudes(self, inputs: Array) -> Array:
        return polynomials(inputs, self.limits, self.degree) @ self.coefficients

    def __call__(self, inputs: Array) -> Array:
        return self.amplitudes(inputs) @ self.shapes + self.offset

    def _trimmed(self, effects: Array) -> Self:
        """Without the highest degrees, where the sum of their terms' `effects` is negligible."""
        counts = [comb(len(self.limits) + degree, degree) for degree in range(self.degree + 1)]
        degree = next(degree for degree, count in enumerate(counts) if effects[count:].sum() < _NEGLIGIBLE)
        return replace(self, degree=degree, coefficients=self.coefficients[: counts[degree]])


def robust_sd(residuals: Array) -> Array:
    """By column: the sd of normal noise, which neither outliers nor a majority of zeros upset."""
    some = np.abs(residuals[:: 1 + len(residuals) // 4000])
    return np.maximum(np.quantile(some, 0.8, axis=0) / 1.28, 0.1 * some.mean(axis=0)) + 1e-300


def _misfit_share(inputs: Array, residuals: Array) -> float:
    """How much of the residuals is misfit and not noise: their correlation between rows whose inputs are nearest."""
    neighbours = KDTree(inputs).query(inputs[evenly_spaced(len(inputs), _PROBED_ROWS)], k=2, eps=1)[1].T
    pairs = (residuals[neighbours] / robust_sd(residuals)).clip(-3, 3)
    first, second = pairs - pairs.mean(axis=(0, 1))
    return float((first * second).mean() / (first**2 + second**2 + 1e-300).mean() * 2)


def _root_weights(inputs: Array, limits: Array, residuals: Array) -> Array:
    """One over each row's noise, which is a smooth function of the inputs unless the row is an outlier: `(n, 1)`."""
    size = ((residuals / robust_sd(residuals)) ** 2).mean(axis=1)
    log_size = np.log(size + 0.01 * np.median(size) + 1e-300)
    usual = np.exp(log_size - quick_residuals(inputs, limits, log_size, min(_NOISE_TERMS, len(size) // 200)))
    # A fit passes through the outermost rows, which must not make them look free of noise.
    is_inner = (np.abs(inputs) < _INNER).all(axis=1)
    usual = np.maximum(usual, np.quantile(usual[is_inner] if is_inner.any() else usual, 0.02))
    usual *= np.minimum(size / usual, 10 * np.median(size / usual)).mean()
    weights = 1 / (np.maximum(usual, size / (1 + _OUTLIER * np.sqrt(2 / residuals.shape[1]))) + 1e-200)
    return np.sqrt(weights / weights.mean())[:, None]


def _shapes_of_values(basis: Array, term_orders: Array, y: Array) -> Array:
    """Orthonormal directions for the columns `y`, whose noise has unit size: `(rank, p)`."""
    if y.shape[1] <= FEW_COLUMNS:  # all are kept, and directions chosen by a fit would line its noise up
        return np.linalg.eigh(y.T @ y).eigenvectors.T[::-1]
    gram = basis.T @ basis
    prior = Smoothness.rough(term_orders, y.var(axis=0))
    return _leading_shapes(gram, prior.regress(gram[None], basis.T @ y, np.ones(y.shape[1])))


def _leading_shapes(gram: Array, regression: Regression) -> Array:
    """The directions in which the fitted columns vary more than their noise, of unit size, would make them."""
    values, axes = np.linalg.eigh(gram - np.outer(gram[0], gram[0]) / gram[0, 0])
    fitted = (axes * np.sqrt(values.clip(min=0))).T @ regression.coefficients
    _, strength, shapes = np.linalg.svd(fitted, full_matrices=False)
    chance = np.sqrt(fitted.shape[1]) + np.sqrt(regression.determined.sum(axis=0).mean())
    return shapes[strength > 1.1 * chance]
