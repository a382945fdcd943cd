"""Refuse θ that the prior cannot have produced: the posterior would be wrong, and look right.

The tests compare ranks with those of the prior's own draws. Designs that are more even than random draws,
such as Sobol points or a Latin hypercube, pass them all the more easily.
"""

from typing import Any

import numpy as np
from numpy.polynomial.legendre import legvander

from sktre.data.validation import Array, finite_rows, name_rows
from sktre.features.dependence import levels
from sktre.parameters.prior import Prior, describe

_MOST_ROWS = 20_000
_LIMIT = 6.0  # standard errors; chance passes it about once in 10^8 tests
_SWAP_LIMIT = 4.0  # enough where x fits the prior and θ does not
_HINT = (
    "Draw theta with prior.sample(n), and call fit(theta, x) in that order, not swapped. If a step of "
    "scikit-learn's Pipeline transformed theta, use sktre.Pipeline. If theta was drawn from "
    "another distribution, such as an earlier posterior, pass that as proposal=, or proposal='learn'. With "
    "prior='learn' instead, the answer would have that distribution as its prior, and count any data behind it twice."
)


def check_drawn_from(prior: Prior, theta: Array, x: Any) -> None:
    if (outside := prior.log_prob(theta) == -np.inf).any():
        where = ""
        for j, (name, marginal) in enumerate(zip(prior.names, prior.marginals, strict=False)):
            if (bad := Prior([marginal]).log_prob(theta[:, j]) == -np.inf).any():
                where = where or f": {name!r} is {theta[bad, j][0]:.15g}, but its prior is {describe(marginal)}"
        raise ValueError(f"theta is outside the prior's support in {name_rows(outside)}{where}. {_HINT}")

    draws = prior.sample(min(max(4 * len(theta), 2000), 2 * _MOST_ROWS), random_state=np.random.default_rng(0))
    misfit = _misfit(theta, draws)
    first, second = np.unravel_index(misfit.argmax(), misfit.shape)
    may_be_swapped = misfit.max() > _SWAP_LIMIT and getattr(x, "shape", None) == theta.shape and finite_rows(x).all()
    if may_be_swapped and _misfit(x, draws).max() < min(misfit.max() - 2, _SWAP_LIMIT):
        raise ValueError(f"theta was not drawn from the prior, but x could have been: are they swapped? {_HINT}")
    if misfit.max() > _LIMIT:
        if first == second:
            given, expected = (
                np.array2string(np.quantile(v[:, first], [0.05, 0.5, 0.95]), precision=4) for v in (theta, draws)
            )
            fault = f"{prior.names[first]!r} has the 5%, 50% and 95% points {given}, and its prior {expected}"
        else:
            fault = f"the correlation of {prior.names[first]!r} and {prior.names[second]!r} is not the prior's"
        raise ValueError(f"theta was not drawn from the prior: {fault}. {_HINT}")


def looks_drawn_like(theta: Array, draws: Array) -> bool:
    return bool(_misfit(theta, draws).max() <= _LIMIT)


def _misfit(theta: Array, draws: Array) -> Array:
    """In standard errors, `(d, d)`: of each parameter's distribution on the diagonal, of each pair's off it."""
    theta = theta[:: 1 + len(theta) // _MOST_ROWS]
    n, ranks = len(theta), levels(np.vstack([theta, draws])).astype(float)
    # Repeating a θ on purpose adds rows but no evidence against the prior.
    repeats = max(1, _count_distinct(draws[:n]) / _count_distinct(theta))
    noise = np.sqrt(repeats / n + 1 / len(draws))

    moments = legvander(ranks, 4)[..., 1:]
    gaps = np.abs(moments[:n].mean(axis=0) - moments[n:].mean(axis=0)) / (moments.std(axis=0) + 0.05)
    given, expected = (
        (part - part.mean(axis=0)).T @ (part - part.mean(axis=0)) / len(part) for part in (ranks[:n], ranks[n:])
    )
    misfit = np.abs(given - expected) / (np.sqrt((ranks**2).T @ ranks**2 / len(ranks)) + 0.02)
    if gaps.max() > _LIMIT * noise:  # name the parameter itself rather than its pairs
        misfit[:] = 0
    np.fill_diagonal(misfit, gaps.max(axis=1))
    return misfit / noise


def _count_distinct(rows: Array) -> int:
    return len(np.unique(levels(rows) @ np.random.default_rng(0).random(rows.shape[1])))
