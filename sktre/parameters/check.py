"""Refuse θ that the prior cannot have produced: the posterior would be wrong, and look right.

θ's n rows and m of the prior's own draws are ranked together. Then, as in Neyman's smooth test,

    misfit = |mean of h over θ − mean of h over the draws| / (sd(h) √(1/n + 1/m))

for h a Legendre polynomial of one parameter's rank, or the product of two centred ranks. Designs that are more even
than random draws, such as Sobol points or a Latin hypercube, pass all the more easily.
"""

from typing import Any

import numpy as np
from numpy.polynomial.legendre import legvander

from sktre.data.messages import name_rows
from sktre.data.validation import Array, finite_rows
from sktre.features.dependence import levels
from sktre.parameters.prior import Prior, describe

_MOST_ROWS = 20_000  # bounds the time
_DEGREE = 4  # location, spread, skew and tails
_LIMIT = 6.0  # standard errors; chance passes it about once in 10^8 tests
_SWAP_LIMIT = 4.0  # enough where x fits the prior and θ does not
_HINT = (
    "Draw theta with prior.sample(n), and call fit(theta, x) in that order, not swapped. If a step of "
    "scikit-learn's Pipeline transformed theta, use sktre.Pipeline. If theta was drawn from "
    "another distribution, such as an earlier posterior, pass that as proposal=, or proposal='learn'. With "
    "prior='learn' instead, the answer would have that distribution as its prior, and count any data behind it twice."
)


def check_drawn_from(prior: Prior, theta: Array, x: Any) -> None:
    _check_support(prior, theta)
    n_draws = int(np.clip(4 * len(theta), 2000, 2 * _MOST_ROWS))  # so many add little noise of their own
    draws = prior.sample(n_draws, random_state=np.random.default_rng(0))
    misfit = _misfit(theta, draws)
    if _looks_swapped(theta, x, draws, misfit.max()):
        raise ValueError(f"theta was not drawn from the prior, but x could have been: are they swapped? {_HINT}")
    if misfit.max() > _LIMIT:
        raise ValueError(f"theta was not drawn from the prior: {_worst_fault(prior, theta, draws, misfit)}. {_HINT}")


def looks_drawn_like(theta: Array, draws: Array) -> bool:
    return bool(_misfit(theta, draws).max() <= _LIMIT)


def _check_support(prior: Prior, theta: Array) -> None:
    outside = prior.log_prob(theta) == -np.inf
    if not outside.any():
        return
    example = ""
    for name, marginal, column in zip(prior.names, prior.marginals, theta.T, strict=False):
        impossible = column[Prior([marginal]).log_prob(column) == -np.inf]
        if len(impossible):
            example = f": {name!r} is {impossible[0]:.15g}, but its prior is {describe(marginal)}"
            break
    raise ValueError(f"theta is outside the prior's support in {name_rows(outside)}{example}. {_HINT}")


def _looks_swapped(theta: Array, x: Any, draws: Array, theta_misfit: float) -> bool:
    """Whether x fits the prior, and better than θ does by two standard errors."""
    if theta_misfit <= _SWAP_LIMIT or getattr(x, "shape", None) != theta.shape or not finite_rows(x).all():
        return False
    return bool(_misfit(x, draws).max() < min(theta_misfit - 2, _SWAP_LIMIT))


def _worst_fault(prior: Prior, theta: Array, draws: Array, misfit: Array) -> str:
    first, second = np.unravel_index(misfit.argmax(), misfit.shape)
    if first != second:
        return f"the correlation of {prior.names[first]!r} and {prior.names[second]!r} is not the prior's"

    def points(rows: Array) -> str:
        return np.array2string(np.quantile(rows[:, first], [0.05, 0.5, 0.95]), precision=4)

    return f"{prior.names[first]!r} has the 5%, 50% and 95% points {points(theta)}, and its prior {points(draws)}"


def _misfit(theta: Array, draws: Array) -> Array:
    """In standard errors, `(d, d)`: of each parameter's distribution on the diagonal, of each pair's off it."""
    if len(theta) > _MOST_ROWS:  # at random, since a stride could keep step with a design that repeats
        theta = np.random.default_rng(0).choice(theta, _MOST_ROWS, replace=False)
    n = len(theta)
    ranks = levels(np.vstack([theta, draws])).astype(float)
    # Repeating a θ on purpose adds rows but no evidence against the prior.
    repeats = max(1, _count_distinct(draws[:n]) / _count_distinct(theta))
    noise = np.sqrt(repeats / n + 1 / len(draws))

    # Each sd gets a little extra: the mean for a rare discrete value has a small sd, and is far from normal.
    moments = legvander(ranks, _DEGREE)[..., 1:]
    moment_gaps = np.abs(moments[:n].mean(axis=0) - moments[n:].mean(axis=0))
    marginal = (moment_gaps / (moments.std(axis=0) + 0.05)).max(axis=1) / noise
    if marginal.max() > _LIMIT:  # name the parameter itself rather than its pairs
        return np.diag(marginal)

    covariance_gaps = np.abs(_covariance(ranks[:n]) - _covariance(ranks[n:]))
    product_sd = np.sqrt((ranks**2).T @ ranks**2 / len(ranks))
    misfit = covariance_gaps / (product_sd + 0.02) / noise
    np.fill_diagonal(misfit, marginal)
    return misfit


def _covariance(rows: Array) -> Array:
    return np.atleast_2d(np.cov(rows, rowvar=False, bias=True))


def _count_distinct(rows: Array) -> int:
    """By a random projection, which is quicker than comparing whole rows."""
    direction = np.random.default_rng(0).random(size=int(rows.shape[1]))
    return len(np.unique(levels(rows) @ direction))
