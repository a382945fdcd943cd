"""The mean curve of measured values, by weighted least squares under the prior of `smoothing.py`."""

from functools import partial

import numpy as np

from sktre.data.validation import Array
from sktre.likelihood.curve import FEW_COLUMNS, MeanCurve, leading_shapes, most_terms, robust_sd, unless_rough
from sktre.likelihood.polynomials import highest_degree, orders, polynomials, quick_residuals
from sktre.likelihood.smoothing import Smoothness

_REWEIGHTINGS = 3
_UPDATES = 6  # of the prior, for each
_CAUTION = 1.2  # noise that is underestimated looks like signal in every term
_LEAST_POWER = 3.0  # of a shape, over what noise would give it
_NOISE_TERMS = 40
_INNER = 1.8  # in z, past the ends of a uniform axis
_FARTHEST = 30.0  # sds, to which a row is scaled down
_NEW = 0.5  # the sine of a shape's angle with the others
_OUTLIER = 3.0  # sds of a row's mean square


def curve_of_values(inputs: Array, limits: Array, y: Array, n_groups: int, wider: Array) -> MeanCurve:
    """Under noise whose size changes with the inputs, and whose tails may be heavy.

    Any `wider` rows come from inputs that the curve need not reach. They show its shapes far above the noise.
    """
    degree = highest_degree(len(limits), most_terms(n_groups))
    fit = partial(_of_degree, inputs, limits, y, wider)
    return unless_rough(fit, degree, inputs, lambda curve: y - curve(inputs))


def _of_degree(inputs: Array, limits: Array, y: Array, wider: Array, degree: int) -> MeanCurve:
    basis = polynomials(inputs, limits, degree)
    term_orders = orders(len(limits), degree)
    residuals = quick_residuals(inputs, limits, y)
    root = _root_weights(inputs, limits, residuals)
    offset = np.average(y, axis=0, weights=root[:, 0] ** 2)
    noise = (residuals * root).std(axis=0) + 1e-9 * y.std(axis=0) + 1e-300
    y = (y - offset) / noise
    shapes = _shapes_of_values(basis * root, term_orders, y * root)
    if len(wider):
        shapes = _sharpened(shapes, np.vstack([y * root, (wider - offset).clip(-1e12 * noise, 1e12 * noise) / noise]))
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
    curve = MeanCurve(limits, degree, coefficients, shapes * noise, offset)
    return curve.trimmed(coefficients**2 @ (1 / variances) * np.diag(gram[0]))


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


def _sharpened(shapes: Array, rows: Array) -> Array:
    """The directions in which `rows` stand out from unit noise, and then whatever `shapes` add to those."""
    n, p = rows.shape
    rows = rows / np.maximum(np.sqrt((rows**2).mean(axis=1, keepdims=True)) / _FARTHEST, 1)
    _, strength, leading = np.linalg.svd(rows, full_matrices=False)
    leading = leading[strength > _CAUTION * (np.sqrt(n) + np.sqrt(p))][:FEW_COLUMNS]
    _, added, others = np.linalg.svd(shapes - shapes @ leading.T @ leading, full_matrices=False)
    return np.vstack([leading, others[added > _NEW]])


def _shapes_of_values(basis: Array, term_orders: Array, y: Array) -> Array:
    """Orthonormal directions for the columns `y`, whose noise has unit size: `(rank, p)`."""
    if y.shape[1] <= FEW_COLUMNS:  # all are kept, and directions chosen by a fit would line its noise up
        return np.linalg.eigh(y.T @ y).eigenvectors.T[::-1]
    gram = basis.T @ basis
    prior = Smoothness.rough(term_orders, y.var(axis=0))
    return leading_shapes(gram, prior.regress(gram[None], basis.T @ y, np.ones(y.shape[1])))
