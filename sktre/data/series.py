"""NaN in a series: at its ends it is padding, and inside it is a gap."""

import numpy as np

from sktre.data.validation import Array, Rows


def unpadded(series: Array) -> Array:
    seen = np.flatnonzero(~np.isnan(series))
    return series[seen[0] : seen[-1] + 1] if len(seen) else series[:0]


def series_lengths(x: Rows) -> Array:
    """Each row's length without its padding."""
    is_padded = [bool(len(row)) and (row[0] != row[0] or row[-1] != row[-1]) for row in x]
    return np.array([len(unpadded(row) if padded else row) for row, padded in zip(x, is_padded, strict=True)])
