"""Fit a mixture of normals to a posterior's draws, and widen it into a proposal."""

import warnings
from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import connected_components
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from sktre.data.validation import Array
from sktre.likelihood.moments import cholesky_of
from sktre.parameters.transform import Transform
from sktre.posterior.scores import spread_scores
from sktre.sampling.smc import StudentT
from sktre.sequential.proposal import Proposal

_COUNTS = (1, 2, 4, 8, 12)
_LEAST_GAIN = 0.03  # nats a draw, for more components
_CONCENTRIC = 0.9  # sds of the difference between two normals' draws
_INSIDE = 2.5
_NESTED = 2.0  # times as wide
_PRIOR_DRAWS = 2000
_SPARE = 1.15  # in variance, along directions that the data say nothing about


def fit_normals(transform: Transform, y: Array) -> Proposal:
    """Of the scores `y`, with as many components as Akaike's criterion shows a gain for."""
    (centre,), (root,) = StudentT.fit(y[None])
    white = np.linalg.solve(root, (y - centre).T).T
    best = None
    least_loss = np.inf
    for count in _COUNTS:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            mixture = GaussianMixture(
                count, tol=3e-3, reg_covar=1e-8, max_iter=40, init_params="k-means++", random_state=0
            )
            mixture.fit(white)
        loss = mixture.aic(white) / 2 / len(y)
        if loss > least_loss - _LEAST_GAIN and count > 2:
            break
        if loss < least_loss - _LEAST_GAIN:
            best, least_loss = mixture, loss
    assert best is not None
    # A component of a few draws would be flat, so each has a few more of its own size in every direction.
    d = y.shape[1]
    share = (d / (d + best.weights_ * len(y)))[:, None, None] ** 2
    size = np.einsum("kjj->k", best.covariances_)[:, None, None] / d
    covariance = best.covariances_ + share * size * np.eye(d)
    return Proposal(transform, 0.0, best.weights_, centre + best.means_ @ root.T, root @ np.linalg.cholesky(covariance))


def widened(normals: Proposal, factor: float) -> Proposal:
    """With the precision that the data add to the prior's divided by `factor`."""
    transform = normals.transform
    prior_root = np.eye(len(transform.axes))
    if not transform.is_independent:
        rng = np.random.default_rng(0)
        scores = spread_scores(transform, Proposal.prior(transform).draw_standard(_PRIOR_DRAWS, rng), rng)
        prior_root = StudentT.fit(scores[None]).root[0]
    axes, sd, _ = np.linalg.svd(np.linalg.solve(prior_root, normals.root))
    variance = np.maximum(factor * sd**2 / (1 + (factor - 1) * sd**2), _SPARE * sd**2)
    factors = prior_root @ axes * np.sqrt(variance)[:, None]
    return replace(normals, root=cholesky_of(factors.mT))


def without_spikes(normals: Proposal) -> Proposal:
    """With normals that lie within one another merged, and with lesser ones lifted.

    The posterior's side has to learn the design's shape too, and a spike in it looks like one in the likelihood.
    Neighbours of one size stay apart, since they follow a curved ridge.
    """
    apart = normals.mean[:, None] - normals.mean
    covariance = normals.root @ normals.root.mT
    solved = np.linalg.solve(covariance[:, None] + covariance, apart[..., None])[..., 0]
    distance = np.sqrt((apart * solved).sum(axis=-1))
    log_width = np.log(np.einsum("kjj->kj", normals.root)).mean(axis=1)
    is_nested = np.abs(log_width[:, None] - log_width) > np.log(_NESTED)
    n_modes, mode = connected_components(distance < np.where(is_nested, _INSIDE, _CONCENTRIC))
    membership = (mode == np.arange(n_modes)[:, None]) * normals.weight
    weight = membership.sum(axis=1)
    share = membership / weight[:, None]
    mean = share @ normals.mean
    offset = (normals.mean - mean[:, None])[..., None]
    merged = np.einsum("mk,mkde->mde", share, covariance + offset @ offset.mT)
    return replace(normals, weight=np.sqrt(weight), mean=mean, root=np.linalg.cholesky(merged))
