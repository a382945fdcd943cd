"""A normal approximation of each row's posterior under the learned likelihood, by damped Gauss-Newton steps.

    H = prior precision + Σ_j ∇location_j ∇location_jᵀ / scale_j² + 2 ∇log scale_j ∇log scale_jᵀ

Derivatives are central differences along the last approximation's own axes, at a share of its width. So they suit a
posterior of any sharpness, and their second differences set the diagonal of H right where the noise is not normal.
"""

from typing import NamedTuple

import numpy as np

from sktre.data.rows import row_chunks
from sktre.data.validation import Array
from sktre.likelihood.density import Likelihood, Rows
from sktre.likelihood.moments import cholesky_of
from sktre.likelihood.rough_prior import RoughPrior

_MOST_STEPS = 12
_PROBE = 0.5  # sds
_LONGEST_PROBE = 0.1  # since a point has to stay that far from an edge
_FIRST_SD = 0.1
_SETTLED = 0.4  # sds: a Newton step this short is the last
_LONGEST_STEP = 1.2
_CACHE_VALUES = 2**15


class Laplace(NamedTuple):
    """`mean` is the mode, `(n, d)`. `root` is the covariance's Cholesky factor."""

    mean: Array
    root: Array
    log_height: Array
    misfit: Array  # the mean square of the standardised errors


def climb(likelihood: Likelihood, prior: RoughPrior, rows: Rows, start: Array) -> Laplace:
    """The mode above each row's `start`."""
    n, d = start.shape
    best = Laplace(start.copy(), np.tile(_FIRST_SD * np.eye(d), (n, 1, 1)), np.full(n, -np.inf), np.ones(n))
    best_point = start.copy()
    point = start.copy()
    active = np.arange(n)
    for _ in range(_MOST_STEPS):
        sd_before = _diagonal(best.root[active])
        offsets = _PROBE * best.root[active]
        offsets /= np.maximum(np.abs(offsets).max(axis=1, keepdims=True) / _LONGEST_PROBE, 1)
        room = np.maximum(prior.limits - np.abs(offsets).max(axis=2), 0)
        here = point[active].clip(-room, room)
        new = _newton(likelihood, rows.take(active), here, offsets, prior)
        # A point that was moved in from an edge may be lower, and is the better place to expand about all the same.
        is_better = new.log_height > best.log_height[active] - 0.3
        better = active[is_better]
        for kept, found in zip(best, new, strict=True):
            kept[better] = found[is_better]
        best_point[better] = here[is_better]

        onward = highest_within(best.mean[active], best.root[active], room) - here
        step = np.where(is_better[:, None], onward, (here - best_point[active]) / 3)
        step /= np.maximum(np.abs(step).max(axis=1, keepdims=True) / _LONGEST_STEP, 1)
        point[active] = best_point[active] + step
        length = np.linalg.norm(np.linalg.solve(best.root[active], step[..., None])[..., 0], axis=1)
        is_resized = np.abs(np.log(_diagonal(best.root[active]) / sd_before)).max(axis=1) > 1
        if not (active := active[(length > _SETTLED) | is_resized]).size:
            break
    # A step that never settled is not to be trusted beyond the point that was seen.
    best.mean[active] = best_point[active]
    return best._replace(mean=highest_within(best.mean, best.root, prior.limits))


def highest_within(mean: Array, root: Array, room: Array) -> Array:
    """The normal's highest point within ±`room`. One coordinate at a time is held at its limit, or let go again."""
    n, d = mean.shape
    covariance = root @ root.mT
    sd = np.sqrt(_diagonal(covariance))
    correlation = covariance / sd[:, None] / sd[..., None] + 1e-10 * np.eye(d)
    point = mean.copy()
    held = np.zeros((n, d))  # the side, or 0
    push = np.zeros((n, d))  # that holds it there
    for _ in range(4 * d):
        violation = np.where(held == 0, (np.abs(point) - room) / sd, push * held)
        if not (rows := np.flatnonzero(violation.max(axis=1) > 1e-6)).size:
            break
        worst = violation[rows].argmax(axis=1)
        held[rows, worst] = np.where(held[rows, worst] == 0, np.sign(point[rows, worst]), 0)
        is_held = held[rows] != 0
        among_held = np.where(is_held[:, None] & is_held[..., None], correlation[rows], np.eye(d))
        distance = is_held * (held * room - mean)[rows] / sd[rows]
        push[rows] = np.linalg.solve(among_held, distance[..., None])[..., 0]
        point[rows] = mean[rows] + sd[rows] * (correlation[rows] @ push[rows, :, None])[..., 0]
    return point.clip(-room, room)


def _newton(likelihood: Likelihood, rows: Rows, point: Array, offsets: Array, prior: RoughPrior) -> Laplace:
    """One step from `point`, with differences along the columns of `offsets`, `(n, d, d)`."""
    n, d = point.shape
    probes = point[:, None] + np.concatenate([np.zeros((n, 1, d)), offsets.mT, -offsets.mT], axis=1)
    height = np.empty(probes.shape[:2])
    information = np.empty((n, d, d))
    misfit = np.empty(n)
    for some in row_chunks(n, probes.shape[1] * likelihood.cost, _CACHE_VALUES):
        terms = likelihood.terms(rows.take(some), probes[some])
        height[some] = terms.log_density.sum(axis=-1, dtype=float)
        standardised = terms.error[:, 0] * np.exp(-terms.log_scale[:, 0], dtype=float)
        misfit[some] = (standardised**2).mean(axis=1)
        moved = _differences(terms.error).astype(float) * np.exp(-terms.log_scale[:, :1])
        widened = _differences(terms.log_scale).astype(float) * likelihood.noise.has_free_scale
        information[some] = moved @ moved.mT + 2 * widened @ widened.mT

    precision = offsets.mT @ prior.precision @ offsets
    curvature = 2 * height[:, :1] - height[:, 1 : d + 1] - height[:, d + 1 :]
    expected = _diagonal(information)
    floor = 0.3 * _diagonal(precision)
    gain = np.sqrt(((np.maximum(curvature, 0) + floor) / (expected + floor)).clip(0.2, 5))
    hessian = gain[:, :, None] * information * gain[:, None] + precision
    hessian += 1e-9 * _diagonal(hessian)[:, None] * np.eye(d)
    gradient = _differences(height) - np.einsum("nd,ndk->nk", point @ prior.precision, offsets)

    inverse_root = np.linalg.inv(np.linalg.cholesky(hessian))
    factor = offsets @ inverse_root.mT
    step = np.einsum("ndk,nk->nd", factor, np.einsum("nkl,nl->nk", inverse_root, gradient))
    return Laplace(point + step, cholesky_of(factor.mT), height[:, 0] + prior.log_normal(point), misfit)


def _diagonal(matrices: Array) -> Array:
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def _differences(values: Array) -> Array:
    """Central ones, from values at a point, its d offsets, and their opposites, along the second axis."""
    d = values.shape[1] // 2
    return (values[:, 1 : d + 1] - values[:, d + 1 :]) / 2
