"""Which earlier columns a column depends on, as offsets that are the same for all.

They come from the data and not from the shape of a row: 1, 2, 3, ... for a series, 1, 15, 16, 17, ... for an image
of 16 columns, and the multiples of their number for interleaved channels.
"""

import numpy as np
from scipy import fft

from sktre.data.rows import evenly_spaced
from sktre.data.validation import Array

_MOST_OFFSETS = 14
_ALWAYS = (1, 2)
_MOST_VALUES = 2**20
_LIMIT = 6.0  # standard errors


def find_offsets(residuals: Array) -> Array:
    """The offsets at which rows' own correlations, of the values or of their sizes, are strongest."""
    p = residuals.shape[1]
    if p - 1 <= _MOST_OFFSETS:
        return np.arange(1, p)
    excess, error = dependence_by_offset(_innovations(residuals), with_sizes=False)
    significant = np.flatnonzero(excess > _LIMIT * error + 0.5 / p) + 1
    strongest = significant[np.argsort(-excess[significant - 1])]
    others = [offset for offset in strongest.tolist() if offset not in _ALWAYS]
    return np.sort([*_ALWAYS, *others][:_MOST_OFFSETS])


def _innovations(rows: Array) -> Array:
    """Each row less its own regression on the offsets that are always used, which would echo at many others."""
    rows = rows[evenly_spaced(len(rows), max(_MOST_VALUES // rows.shape[1], 200))].astype(float)
    earlier = np.stack([np.pad(rows, ((0, 0), (offset, 0)))[:, :-offset] for offset in _ALWAYS], axis=1)
    slopes = np.linalg.pinv(earlier @ earlier.mT, hermitian=True) @ (earlier @ rows[..., None])
    return rows - (slopes.mT @ earlier)[:, 0]


def dependence_by_offset(values: Array, repeat_size: int = 1, with_sizes: bool = True) -> tuple[Array, Array]:
    """The mean squared correlation within a row at each offset, less that of its repeats in random order.

    Squares also show a correlation whose sign follows θ. Returns it for offsets 1 to p − 1, with its standard error.
    """
    rows = values[evenly_spaced(len(values), max(_MOST_VALUES // values.shape[1], 200))]
    n, p = rows.shape
    repeats = rows.reshape(n, -1, repeat_size)
    order = np.random.default_rng(0).random(repeats.shape[:2]).argsort(axis=1)
    shuffled = np.take_along_axis(repeats, order[..., None], axis=1).reshape(n, p)
    excess = _squared_correlations(rows, with_sizes) - _squared_correlations(shuffled, with_sizes)
    return excess.mean(axis=0), excess.std(axis=0) / np.sqrt(n) + 1e-9


def is_ordered(values: Array, repeat_size: int = 1) -> bool:
    """Whether the order of a row's repeats matters, as it does in a series or an image."""
    excess, error = dependence_by_offset(values, repeat_size)
    return bool((np.abs(excess) > _LIMIT * error).any())


def _squared_correlations(rows: Array, with_sizes: bool) -> Array:
    p = rows.shape[1]
    rows = np.arcsinh(rows / (np.abs(rows).mean(axis=1, keepdims=True) + 1e-300))
    total = np.zeros((len(rows), p - 1))
    for part in [rows, np.abs(rows)][: 1 + with_sizes]:
        part = part - part.mean(axis=1, keepdims=True)
        sums = fft.irfft(np.abs(fft.rfft(part, 2 * p)) ** 2)[:, :p]
        total += sums[:, 1:] ** 2 / (sums[:, :1] ** 2 + 1e-300)
    return total
