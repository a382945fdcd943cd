"""Normal scores y of the standard coordinates z. No axis has edges in them, so SMC works there."""

import numpy as np
from scipy.special import ndtr, ndtri

from sktre.data.validation import Array
from sktre.parameters.axes import LOG_ROOT_2PI, NORMAL_LIMIT, UNIFORM_LIMIT
from sktre.parameters.transform import Transform


def to_scores(transform: Transform, z: Array) -> Array:
    bounded = [axis.bounded for axis in transform.axes]
    y = z.copy()
    y[..., bounded] = ndtri(np.clip((z[..., bounded] / UNIFORM_LIMIT + 1) / 2, 1e-15, 1 - 1e-15))
    return y


def from_scores(transform: Transform, y: Array) -> Array:
    bounded = [axis.bounded for axis in transform.axes]
    z = np.clip(y, -NORMAL_LIMIT, NORMAL_LIMIT)
    z[..., bounded] = (2 * ndtr(y[..., bounded]) - 1) * UNIFORM_LIMIT
    return transform.snap(z)


def log_normal(y: Array) -> Array:
    """The reference's log density in scores."""
    return -0.5 * np.einsum("...d,...d->...", y, y) - y.shape[-1] * LOG_ROOT_2PI
