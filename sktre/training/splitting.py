"""Choose rows to hold out, or to subsample. Twins, which are rows that share a θ, count as one."""

import numpy as np

from sktre._random import stream
from sktre.data.validation import Array


def count_groups(twins: Array) -> int:
    """The number of independent rows."""
    return len(np.unique(twins))


def held_out_mask(twins: Array, n_members: int, most: int) -> Array:
    """The tenth of the groups, up to `most`, that each member is not trained on: `(n, n_members)`.

    It goes by a group's label, which is a position, so that a row stays held out when more are appended.
    """
    labels, groups = np.unique(twins, return_inverse=True)
    if len(labels) < 2:
        raise ValueError("All simulations share one theta, so nothing can be learned. Draw theta from the prior.")
    lots = stream(0, "held out").random(labels[-1] + 1)[labels]
    lots = (lots[:, None] + np.arange(n_members) / n_members) % 1
    least = np.clip(len(labels) // 3, 1, 3)
    count = min(max(len(labels) // 10, least), most)
    return (lots < np.partition(lots, count, axis=0)[count])[groups]


def subsample(rows: Array, twins: Array, most: int) -> Array:
    """A random `most` of `rows`, in order, from as many groups as possible."""
    priority = stream(0, "subsample").random(len(rows))
    first_of_group = np.unique(twins[rows], return_index=True)[1]
    priority[first_of_group] -= 1
    return rows[np.sort(np.argsort(priority)[:most])]


def label_copies(points: Array) -> Array:
    """The position of the first row that equals each. Where few differ, they are discrete values and no copies."""
    _, first, groups = np.unique(points, axis=0, return_index=True, return_inverse=True)
    return first[groups.ravel()] if len(first) > max(100, len(points) // 50) else np.arange(len(points))
