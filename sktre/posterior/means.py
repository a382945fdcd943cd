"""Posterior means from few draws, by control variates.

A coordinate's *innovation*, its distance from its conditional mean, is zero on average, and the innovations explain
nearly all of the spread of θ. So the intercept of a regression of θ on them is a far better mean than the draws' own.
"""

import numpy as np

from sktre._random import even_uniforms
from sktre.data.validation import Array
from sktre.posterior.autoregressive import AutoregressiveSampler

CONTROLLED_DRAWS = 128

_DRAWS_PER_PARAMETER = 12  # or the regression adds more noise than it takes out


def controlled_means(sampler: AutoregressiveSampler, encoding: Array) -> Array:
    """`(n, d)`."""
    d = len(sampler.transform.axes)
    u = even_uniforms(max(CONTROLLED_DRAWS, 2 ** int(np.ceil(np.log2(_DRAWS_PER_PARAMETER * d)))), d)
    innovations = np.empty((len(encoding), *u.shape))
    theta = sampler.transform.from_standard(
        sampler.draw(encoding, np.broadcast_to(u, innovations.shape), 0, innovations)
    )
    # As weights on the draws, the regression serves every parameter at once.
    even = np.full((1, len(u)), 1 / len(u))
    offset = even @ innovations
    innovations -= offset
    covariance = innovations.mT @ innovations + 1e-30 * np.eye(d)
    weights = even - (innovations @ np.linalg.solve(covariance, offset.mT)).mT
    means = (weights @ (theta - theta[:, :1]))[:, 0] + theta[:, 0]
    by_parameter = theta.mT.copy()
    return means.clip(by_parameter.min(axis=2), by_parameter.max(axis=2))  # a weight may be negative
