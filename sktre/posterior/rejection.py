"""Draw θ within a support S that the axes' limits do not describe, by redrawing what falls outside it.

    p(θ | x) = q(θ | x) / q(S | x)   for θ in S

Here q is the telescope's density, and q(S | x) the share of its draws that are kept.
"""

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sktre._random import even_uniforms
from sktre.data.messages import warn
from sktre.data.rows import row_chunks
from sktre.data.validation import Array
from sktre.posterior.autoregressive import AutoregressiveSampler
from sktre.posterior.pieces import PAIRS, in_pieces

SUPPORT_DRAWS = 512  # for each row, to estimate q(S | x)

_GPU_PAIRS = 2**18
_MAX_REDRAWS = 50


def pairs_at_once(sampler: AutoregressiveSampler) -> int:
    return _GPU_PAIRS if sampler.stays_on_device else PAIRS


def draw_in_support(
    sampler: AutoregressiveSampler, encoding: Array, n_samples: int, rng: np.random.Generator | None
) -> Array:
    """θ, `(n, n_samples, d)`. Without `rng` the draws are evenly spread and repeatable."""
    if rng is None:
        theta = _draw_evenly(sampler, encoding, n_samples)
    else:
        u = rng.random((len(encoding), n_samples, len(sampler.transform.axes)))
        theta = _draw(sampler, encoding, u)
    if sampler.transform.has_holes:
        _redraw_outside(sampler, encoding, theta, rng or np.random.default_rng(0))
    return theta


def log_share_in_support(sampler: AutoregressiveSampler, encoding: Array) -> Array:
    """log q(S | x) for each row: `(n, 1)`."""
    inside = sampler.transform.contains(_draw_evenly(sampler, encoding, SUPPORT_DRAWS))
    share = inside.mean(axis=1, keepdims=True)
    return np.log(np.maximum(share, 1 / SUPPORT_DRAWS))


def _draw(sampler: AutoregressiveSampler, encoding: Array, u: Array) -> Array:
    def to_theta(uniforms: Array) -> Array:
        return sampler.transform.from_standard(sampler.draw(encoding, uniforms))

    return in_pieces(to_theta, u, 2 * pairs_at_once(sampler))  # a second piece has a price of its own


def _draw_evenly(sampler: AutoregressiveSampler, encoding: Array, n_samples: int) -> Array:
    u = even_uniforms(n_samples, len(sampler.transform.axes))
    return _draw(sampler, encoding, np.broadcast_to(u, (len(encoding), *u.shape)))


def _redraw_outside(sampler: AutoregressiveSampler, encoding: Array, theta: Array, rng: np.random.Generator) -> None:
    """Replace, in place, the points of `theta` that lie outside the support."""
    transform = sampler.transform
    outside = ~transform.contains(theta)
    for _ in range(_MAX_REDRAWS):
        if not outside.any():
            return
        rows = np.nonzero(outside)[0]
        u = rng.random((len(rows), 1, theta.shape[-1]))
        parts = [_draw(sampler, encoding[rows[chunk]], u[chunk]) for chunk in row_chunks(len(rows), 1, PAIRS)]
        redrawn = np.concatenate(parts)[:, 0]
        theta[outside] = redrawn
        outside[outside] = ~transform.contains(redrawn)
    if outside.any() and transform.proposal is not None:
        warn(
            f"Gave up on {outside.sum():,} draws that kept falling outside the prior's support, and took them "
            "from the prior. The observation is probably unlike the simulations.",
            ConvergenceWarning,
        )
        theta[outside] = transform.proposal.sample(int(outside.sum()), rng)
