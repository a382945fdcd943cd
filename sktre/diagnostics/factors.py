"""Diagnostics of one factor q(θ_b | θ_<b, x) of a telescope, given the true earlier parameters.

Weighted candidates stand in for draws. They need neither a normaliser nor more than one run of the network.
"""

from typing import cast

import numpy as np
from scipy.special import logsumexp, softmax

from sktre.data.validation import Array
from sktre.diagnostics.held_out import HeldOut
from sktre.posterior.telescope import TelescopePosterior

TIE = 1e-4  # log densities this close are equal, as they are for one discrete value
_CANDIDATES = 256  # stratified, per parameter and row


def factor_credibility(held_out: HeldOut, rng: np.random.Generator) -> Array:
    """Each factor's mass that is denser than the true θ: `(n, n_factors)`."""
    return np.concatenate(list(held_out.in_tasks(_credibility, _CANDIDATES, rng)))


def _credibility(posterior: TelescopePosterior, theta: Array, x: Array, rng: np.random.Generator) -> Array:
    transform = posterior.transform
    credibility = np.empty((len(theta), len(transform.blocks)))
    for rows, encoding in posterior.encoded(x, 64):
        z, log_reference = transform.to_standard(theta[rows, None])
        for b, block in enumerate(transform.blocks):
            widen = not posterior.telescope.is_own_proposal(b)
            pairs, candidates = posterior.telescope.contrast(block, encoding, z, _CANDIDATES * len(block), rng, widen)
            # A highest-density region depends on the units, so compare densities in the user's.
            log_density = pairs.negative
            for j in block:
                axis = transform.axes[j]
                log_density = log_density + axis.to_standard(axis.from_standard(candidates[..., j]))[1]
            at_truth = pairs.positive[:, None] + log_reference[..., block].sum(axis=-1)
            excess = log_density - at_truth
            is_tied = np.abs(excess) <= TIE
            counted = (excess > TIE) + is_tied * rng.random((len(z), 1))
            weight = softmax(pairs.negative + pairs.log_weight, axis=1)
            credibility[rows, b] = (weight * counted).sum(axis=1)
    return credibility.clip(0, 1)


def factor_logits(held_out: HeldOut, b: int, n_negatives: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Factor b's logits for the true pairs, those for θ_b from the prior, and the weights of the latter."""
    posterior = cast(TelescopePosterior, held_out.posterior)
    transform = posterior.transform
    positives = []
    negatives = []
    log_weights = []
    for rows, encoding in posterior.encoded(held_out.x, 256):
        z = transform.to_standard(held_out.theta[rows, None])[0]
        pairs, candidates = posterior.telescope.contrast(transform.blocks[b], encoding, z, n_negatives, rng)
        # Under a dependent prior, both the logit and the negatives are relative to its conditional.
        log_prior = posterior.prior_conditionals(np.concatenate([z, candidates], axis=1), np.float32)[..., b]
        positives.append(pairs.positive - log_prior[:, 0])
        negatives.append(pairs.negative - log_prior[:, 1:])
        log_weights.append(pairs.log_weight + log_prior[:, 1:])
    log_weight = np.concatenate(log_weights).ravel()
    weight = np.exp(log_weight - logsumexp(log_weight))
    return np.concatenate(positives), np.concatenate(negatives).ravel(), weight
