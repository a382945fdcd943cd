"""Each row's posterior mean and covariance under the learned likelihood, by importance sampling.

Where a posterior is broad, skewed or against an edge, they say much more than its mode and curvature do. All rows use
the same evenly spread points, so the result is a smooth function of x, and its errors are much alike between rows.
"""

from functools import cache

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp, softmax

from sktre._random import even_uniforms
from sktre.data.validation import Array
from sktre.likelihood.density import Likelihood, Rows
from sktre.likelihood.rough_prior import RoughPrior

_MOST_ROUNDS = 3
_EXTRA_WIDTH = 1.5  # shared between the axes
_ENOUGH = 0.4  # of the points: the effective sample size that needs no further round
_PROPOSAL_WEIGHT = 1.5  # in effective points


def posterior_moments(
    likelihood: Likelihood, prior: RoughPrior, rows: Rows, mean: Array, root: Array, n_points: int
) -> tuple[Array, Array]:
    """The mean, `(n, d)`, and the covariance's Cholesky factor, from those of a normal approximation."""
    n, d = mean.shape
    levels = _levels(n_points, d)
    mean = mean.copy()
    root = root.copy()
    active = np.arange(n)
    for _ in range(_MOST_ROUNDS):
        wide = root[active] * (1 + _EXTRA_WIDTH / d)
        points, log_proposal = _truncated_normal(mean[active], wide, prior.limits, levels)
        log_posterior = likelihood.log_likelihood(rows.take(active), points) + prior.log_density(points)
        weights = softmax(np.nan_to_num(log_posterior - log_proposal, nan=-1e30), axis=1)
        effective = 1 / (weights**2).sum(axis=1, keepdims=True)
        mean[active] = np.einsum("nm,nmd->nd", weights, points)
        # Where a few points hold all the weight, the spread of the others has to stand in.
        share = np.minimum(_PROPOSAL_WEIGHT / effective, 1) ** 2
        weights = (1 - share) * weights + share / len(levels)
        root[active] = cholesky_of((points - mean[active, None]) * np.sqrt(weights)[..., None])
        if not (active := active[effective[:, 0] < _ENOUGH * len(levels)]).size:
            break
    return mean, root


def cholesky_of(rows: Array) -> Array:
    """The Cholesky factor of `rows.mT @ rows`, without the digits that the product would lose."""
    root = np.linalg.qr(rows).R.mT
    diagonal = np.einsum("nii->ni", root)
    root = root * np.where(diagonal < 0, -1, 1)[:, None]
    return root + 1e-12 * np.eye(root.shape[1])


def _truncated_normal(mean: Array, root: Array, limits: Array, levels: Array) -> tuple[Array, Array]:
    """Points `(n, m, d)` within ±`limits`, one coordinate after another, and their log density up to a constant."""
    scores = np.zeros((len(mean), *levels.shape))
    log_density = np.zeros(scores.shape[:2])
    for j, limit in enumerate(limits):
        centre = mean[:, j, None] + (scores[..., :j] @ root[:, j, :j, None])[..., 0]
        side = np.where(centre < 0, -1, 1)  # mirrored, so that the far tail is the lower one, which keeps its digits
        low, high = (log_ndtr((edge - side * centre) / root[:, j, j, None]) for edge in (-limit, limit))
        outside = np.exp(low - high)
        level = np.where(side > 0, levels[:, j], 1 - levels[:, j])
        scores[..., j] = side * ndtri_exp(high + np.log(outside + level * (1 - outside)))
        log_density -= scores[..., j] ** 2 / 2 + high + np.log1p(1e-15 - outside)
    return (mean[:, None] + scores @ root.mT).clip(-limits, limits), log_density


@cache
def _levels(n: int, d: int) -> Array:
    """Uniform levels whose normal scores come in opposite pairs, and have exactly unit covariance."""
    half = ndtri(even_uniforms(max(n // 2, 2 ** int(np.log2(2 * d) + 0.99)), d))
    half = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half / len(half))).T
    return ndtr(np.vstack([half, -half]))
