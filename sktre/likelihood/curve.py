"""The mean curve by penalised least squares: y ≈ polynomials(z) · coefficients · shapes + offset.

A sharp likelihood needs its curve to four digits. Gradient steps are slow to find those, and noisy, so the network only
corrects this fit. Of many columns only the shapes that stand out from noise are kept, since noise in each would add up.
"""

from collections.abc import Callable
from dataclasses import replace
from math import comb
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from sktre._saving import learned
from sktre.data.rows import evenly_spaced
from sktre.data.validation import Array
from sktre.likelihood.polynomials import polynomials
from sktre.likelihood.smoothing import Regression

FEW_COLUMNS = 32  # whose noise does not add up to much

_MOST_TERMS = 500
_ROWS_PER_TERM = 3
_MOST_MISFIT = 0.1  # of the residuals' variance
_OUTLINE_DEGREE = 2
_PROBED_ROWS = 1000
_NEGLIGIBLE = 0.5  # in χ² over all rows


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

    def amplitudes(self, inputs: Array) -> Array:
        return polynomials(inputs, self.limits, self.degree) @ self.coefficients

    def __call__(self, inputs: Array) -> Array:
        return self.amplitudes(inputs) @ self.shapes + self.offset

    def trimmed(self, effects: Array) -> Self:
        """Without the highest degrees, where the sum of their terms' `effects` is negligible."""
        counts = [comb(len(self.limits) + degree, degree) for degree in range(self.degree + 1)]
        degree = next(degree for degree, count in enumerate(counts) if effects[count:].sum() < _NEGLIGIBLE)
        return replace(self, degree=degree, coefficients=self.coefficients[: counts[degree]])


def most_terms(n_groups: int) -> int:
    return min(_MOST_TERMS, n_groups // _ROWS_PER_TERM)


def unless_rough(
    fit: Callable[[int], MeanCurve], degree: int, inputs: Array, residuals: Callable[[MeanCurve], Array]
) -> MeanCurve:
    """`fit(degree)`, or only an outline if that leaves much misfit."""
    curve = fit(degree)
    if _misfit_share(inputs, residuals(curve)) < _MOST_MISFIT:
        return curve
    return replace(curve if degree <= _OUTLINE_DEGREE else fit(_OUTLINE_DEGREE), is_rough=True)


def leading_shapes(gram: Array, regression: Regression) -> Array:
    """The directions in which the fitted columns vary more than their noise, of unit size, would make them."""
    values, axes = np.linalg.eigh(gram - np.outer(gram[0], gram[0]) / gram[0, 0])
    fitted = (axes * np.sqrt(values.clip(min=0))).T @ regression.coefficients
    _, strength, shapes = np.linalg.svd(fitted, full_matrices=False)
    chance = np.sqrt(fitted.shape[1]) + np.sqrt(regression.determined.sum(axis=0).mean())
    return shapes[strength > 1.1 * chance]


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
