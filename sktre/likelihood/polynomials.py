"""Products of Chebyshev polynomials in the inputs, as a basis for smooth functions of θ."""

from functools import cache
from itertools import combinations_with_replacement
from math import comb

import numpy as np

from sktre.data.validation import Array

_MOST_DEGREE = 24
_NORMAL_REACH = 3.0  # the z at which a normal axis has gone three quarters of the way to the polynomials' end


def polynomials(inputs: Array, limits: Array, degree: int) -> Array:
    """The terms by rising total degree: `(n, terms)`. `limits` are the inputs' bounds, or 0 where they have none."""
    is_bounded = limits > 0
    scaled = (inputs / np.where(is_bounded, limits, _NORMAL_REACH)).T
    u = np.where(is_bounded[:, None], scaled.clip(-1, 1), np.tanh(scaled))
    single = np.polynomial.chebyshev.chebvander(u, degree).transpose(0, 2, 1)
    single[:, 1:2] = scaled[:, None]  # a straight line should stay one
    terms = np.ones((comb(len(limits) + degree, degree), len(inputs)))
    for rows, parents, which, order in _recipe(len(limits), degree):
        terms[rows] = terms[parents] * single[which, order]
    return terms.T


def highest_degree(n_inputs: int, most_terms: int) -> int:
    return sum(comb(n_inputs + degree, degree) <= most_terms for degree in range(1, _MOST_DEGREE + 1))


def orders(n_inputs: int, degree: int) -> Array:
    """Each term's degree in each input: `(terms, n_inputs)`."""
    return np.array([[term.count(j) for j in range(n_inputs)] for term in _terms(n_inputs, degree)])


def quick_residuals(inputs: Array, limits: Array, y: Array, most_terms: int = 130) -> Array:
    """What plain least squares of modest degree leaves."""
    basis = polynomials(inputs, limits, highest_degree(len(limits), min(most_terms, len(y) // 6)))
    y = y - y.mean(axis=0)
    return y - basis @ np.linalg.lstsq(basis.T @ basis, basis.T @ y)[0]


def _terms(n_inputs: int, degree: int) -> list[tuple[int, ...]]:
    return [term for total in range(degree + 1) for term in combinations_with_replacement(range(n_inputs), total)]


@cache
def _recipe(n_inputs: int, degree: int) -> list[Array]:
    """Each term is an earlier one times one input's polynomial. Terms with as many inputs are made together."""
    terms = _terms(n_inputs, degree)
    number = {term: k for k, term in enumerate(terms)}
    steps: dict[int, list[tuple[int, int, int, int]]] = {}
    for term in terms[1:]:
        order = term.count(term[-1])
        steps.setdefault(len(set(term)), []).append((number[term], number[term[:-order]], term[-1], order))
    return [np.array(steps[size]).T for size in sorted(steps)]
