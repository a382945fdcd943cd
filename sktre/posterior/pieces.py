"""Bound the memory of work on many points for each row of x."""

import math
from collections.abc import Callable

import numpy as np

from sktre.data.rows import row_chunks
from sktre.data.validation import Array

PAIRS = 8192  # of a row of x and a point, at a time


def in_pieces(function: Callable[[Array], Array], points: Array, size: int = PAIRS) -> Array:
    """Apply `function` to points `(n, m, d)`, at most `size` of the m at a time."""
    n_points = points.shape[1]
    n_pieces = len(row_chunks(n_points, 1, size))
    pieces = row_chunks(n_points, 1, math.ceil(n_points / n_pieces))  # even pieces are faster than full ones
    return np.concatenate([function(points[:, piece]) for piece in pieces], axis=1)
