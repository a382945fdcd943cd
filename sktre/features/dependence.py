"""Quick tests of how the columns of x depend on θ, by correlations between polynomials of their ranks.

Ranks make the tests free of units and tails, and the higher polynomials see a spread or a sign-free effect.
"""

import numpy as np
from numpy.polynomial.legendre import legvander

from sktre.data.validation import Array

_COLUMNS_AT_ONCE = 256
_MOST_PARTNERS = 32
_MOST_PRODUCTS = 8  # parameters whose pairwise products are tested too


def levels(columns: Array) -> Array:
    """Each value's mid-rank in its column, on [−1, 1]."""
    result = np.empty(columns.T.shape, np.float32)
    for column, ranks in zip(columns.T, result, strict=True):
        _, inverse, counts = np.unique(column, return_inverse=True, return_counts=True)
        ranks[:] = ((2 * counts.cumsum() - counts) / len(column) - 1)[inverse]
    return result.T


def _scores(ranks: Array, degree: int) -> Array:
    """Standardised polynomials, `(n, columns · degree)`; one that cannot vary is zero."""
    return _standardised(legvander(ranks, degree)[..., 1:].reshape(len(ranks), -1))


def _standardised(values: Array) -> Array:
    values = values - values.mean(axis=0)
    sd = values.std(axis=0)
    return values * np.where(sd > 1e-4, 1 / np.maximum(sd, 1e-4), 0).astype(values.dtype)


def parameter_scores(z: Array) -> Array:
    """Standardised polynomials of the parameters' ranks."""
    ranks = levels(z)
    first, second = np.triu_indices(min(z.shape[1], _MOST_PRODUCTS), 1)
    return np.hstack([_scores(ranks, 4), _standardised(ranks[:, first] * ranks[:, second])])


def relevant_columns(x: Array, z: Array) -> Array:
    """Which columns depend on θ, or on a column that does, as a covariate or a shared disturbance would."""
    ranks = levels(x)

    def strength(partners: Array) -> Array:
        """The largest correlation with any partner, over what chance would give to one column in the table."""
        parts = np.array_split(ranks, 1 + x.shape[1] // _COLUMNS_AT_ONCE, axis=1)
        largest = np.concatenate([np.abs(partners.T @ _scores(part, 2)).max(axis=0, initial=0) for part in parts])
        return largest.reshape(-1, 2).max(axis=1) / np.sqrt(
            2 * len(x) * np.log(4 * x.shape[1] * (1 + partners.shape[1]))
        )

    direct = strength(parameter_scores(z))
    strongest = np.argsort(-direct)[: min(int((direct > 1).sum()), _MOST_PARTNERS)]
    return (direct > 1) | (strength(_scores(ranks[:, strongest], 2)) > 1) if len(strongest) else direct > 1
