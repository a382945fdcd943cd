"""Quick tests of how the columns of x depend on θ, by correlations between polynomials of their ranks.

    r = corr(P_i(rank x), P_j(rank θ)),    P the Legendre polynomials

Without dependence √n r is standard normal, so the largest of m such correlations stays below about √(2 log m / n).
Ranks make the tests free of units and tails, and the higher polynomials see a spread or a sign-free effect.
"""

import numpy as np
from numpy.polynomial.legendre import legvander

from sktre.data.validation import Array

_X_DEGREE = 2  # a column's location and its spread
_THETA_DEGREE = 4  # enough for an effect that rises and falls twice
_LEAST_SD = 1e-4  # below it, a polynomial varies by float32's rounding alone

# These bound time and memory.
_COLUMNS_AT_ONCE = 256
_MOST_PARTNERS = 32  # relevant columns against which the others are tested
_MOST_PRODUCTS = 8  # parameters whose pairwise products are tested too


def levels(columns: Array) -> Array:
    """Each value's mid-rank in its column, on [−1, 1]. SciPy's `rankdata` takes three times as long."""
    result = np.empty(columns.T.shape, np.float32)
    for column, ranks in zip(columns.T, result, strict=True):
        _, inverse, counts = np.unique(column, return_inverse=True, return_counts=True)
        ranks[:] = ((2 * counts.cumsum() - counts) / len(column) - 1)[inverse]
    return result.T


def parameter_scores(z: Array) -> Array:
    """Standardised polynomials of the parameters' ranks."""
    ranks = levels(z)
    first, second = np.triu_indices(min(z.shape[1], _MOST_PRODUCTS), 1)
    products = ranks[:, first] * ranks[:, second]
    return np.hstack([_polynomials(ranks, _THETA_DEGREE), _standardised(products)])


def relevant_columns(x: Array, z: Array) -> Array:
    """Which columns depend on θ, or on a column that does, as a covariate or a shared disturbance would."""
    ranks = levels(x)
    strength = _strength(ranks, parameter_scores(z))
    is_direct = strength > 1
    if not is_direct.any():
        return is_direct
    strongest = np.argsort(-strength)[: min(is_direct.sum(), _MOST_PARTNERS)]
    is_indirect = _strength(ranks, _polynomials(ranks[:, strongest], _X_DEGREE)) > 1
    return is_direct | is_indirect


def _strength(ranks: Array, partners: Array) -> Array:
    """Each column's largest correlation with any partner, over the largest that chance gives in the whole table."""
    n, p = ranks.shape
    parts = np.array_split(ranks, 1 + p // _COLUMNS_AT_ONCE, axis=1)
    sums = np.hstack([partners.T @ _polynomials(part, _X_DEGREE) for part in parts])
    largest = np.abs(sums).max(axis=0, initial=0).reshape(p, _X_DEGREE).max(axis=1) / n
    n_tests = 2 * _X_DEGREE * p * (1 + partners.shape[1])  # each has two signs
    return largest / np.sqrt(2 * np.log(n_tests) / n)


def _polynomials(ranks: Array, degree: int) -> Array:
    """Standardised, `(n, columns · degree)`."""
    return _standardised(legvander(ranks, degree)[..., 1:].reshape(len(ranks), -1))


def _standardised(values: Array) -> Array:
    """A column that cannot vary becomes zero."""
    values = values - values.mean(axis=0)
    sd = values.std(axis=0)
    return values * np.divide(1, sd, out=np.zeros_like(sd), where=sd > _LEAST_SD)
