"""Normal scores y of the standard coordinates z. No axis has edges in them, so SMC works there."""

import numpy as np
from scipy.special import ndtr, ndtri

from sktre.data.validation import Array
from sktre.parameters.axes import LOG_ROOT_2PI, NORMAL_LIMIT, UNIFORM_LIMIT, DiscreteAxis
from sktre.parameters.transform import Transform


def to_scores(transform: Transform, z: Array) -> Array:
    bounded = [axis.bounded for axis in transform.axes]
    y = z.copy()
    y[..., bounded] = _uniform_scores(z[..., bounded])
    return y


def from_scores(transform: Transform, y: Array) -> Array:
    bounded = [axis.bounded for axis in transform.axes]
    z = np.clip(y, -NORMAL_LIMIT, NORMAL_LIMIT)
    z[..., bounded] = (2 * ndtr(y[..., bounded]) - 1) * UNIFORM_LIMIT
    return transform.snap(z)


def log_normal(y: Array) -> Array:
    """The reference's log density in scores."""
    return -0.5 * np.einsum("...d,...d->...", y, y) - y.shape[-1] * LOG_ROOT_2PI


def log_prior_ratio(transform: Transform, z: Array) -> Array:
    """The prior's log ratio over the reference, at z `(..., d)`: −inf outside its support."""
    if transform.is_exact:
        return np.zeros(z.shape[:-1])
    theta = transform.from_standard(z.reshape(-1, z.shape[-1]))
    inside = transform.contains(theta)
    log_ratio = np.full(len(theta), -np.inf)
    log_ratio[inside] = transform.log_prior_over_reference(theta[inside]).sum(axis=1)
    return log_ratio.reshape(z.shape[:-1])


def cell_scores(axis: DiscreteAxis) -> tuple[Array, Array]:
    """The scores of the edges of a discrete parameter's cells, and of their centres."""
    edges, centres = axis.edges, axis.centre(np.arange(len(axis.values)))
    return (_uniform_scores(edges), _uniform_scores(centres)) if axis.bounded else (edges, centres)


def spread_scores(transform: Transform, z: Array, rng: np.random.Generator) -> Array:
    """The scores of z, with a discrete value anywhere in its cell, as the reference has it."""
    y = to_scores(transform, z)
    for j, axis in enumerate(transform.axes):
        if isinstance(axis, DiscreteAxis):
            edges, _ = cell_scores(axis)
            cell = axis.cell(z[..., j])
            side = np.where(edges[cell] > 0, -1, 1)  # the lower tail keeps its digits
            low, high = ndtr(side * edges[cell]), ndtr(side * edges[cell + 1])
            y[..., j] = side * ndtri(low + rng.random(cell.shape) * (high - low))
    return y


def _uniform_scores(z: Array) -> Array:
    return ndtri(np.clip((z / UNIFORM_LIMIT + 1) / 2, 1e-15, 1 - 1e-15))
