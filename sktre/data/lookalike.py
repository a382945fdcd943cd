"""Notice θ where x belongs: `cross_val_predict` and scikit-learn's scorers call `predict` on the first argument of fit.

Rows are described by polynomials of their levels among the simulated θ. They are taken for θ if the mean of those
agrees with θ's, and lies well away from x's along the direction that best tells the two apart.
"""

from typing import Any, Self

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.special import chdtri

from sktre._saving import learned
from sktre.data.rows import evenly_spaced, pick_rows
from sktre.data.validation import Array, as_numbers, finite_rows

_MOST_ROWS = 5000
_LEAST_ROWS = 10
_MOST_COLUMNS = 8
_N_QUANTILES = 33
_LIMIT = 3.7  # standard errors from the mean of x: chance passes it once in 10,000 calls


@learned("lookalike")
class Lookalike:
    """The terms' mean and precision under θ, and the mean and sd under x of their projection on `direction`."""

    quantiles: Array
    theta_mean: Array
    precision: Array
    direction: Array
    x_mean: float
    x_sd: float
    n_rows: int

    @classmethod
    def fit(cls, theta: Array, x: Any) -> Self | None:
        """None where the shapes already tell θ from x."""
        rows = evenly_spaced(len(theta), _MOST_ROWS)
        if (values := _as_numbers_like(x, rows, theta.shape[1])) is None or len(values) < 4 * _LEAST_ROWS:
            return None
        quantiles = np.quantile(theta[rows], np.linspace(0, 1, _N_QUANTILES), axis=0, method="nearest")
        of_theta = _terms(theta[rows], quantiles)
        of_x = _terms(values, quantiles)
        theta_mean = of_theta.mean(axis=0)
        precision = np.linalg.inv(np.cov(of_theta.T) + 1e-3 * np.eye(len(theta_mean)))
        # One half chooses the direction and the other measures it, or noise would pass for a difference.
        direction = precision @ (theta_mean - of_x[::2].mean(axis=0))
        projected = of_x[1::2] @ direction
        return cls(quantiles, theta_mean, precision, direction, projected.mean(), projected.std(), len(projected))

    def refuse_theta(self, x: Any) -> None:
        if len(x) < _LEAST_ROWS:
            return
        values = _as_numbers_like(x, evenly_spaced(len(x), _MOST_ROWS), self.quantiles.shape[1])
        if values is None or len(values) < _LEAST_ROWS:
            return
        mean = _terms(values, self.quantiles).mean(axis=0)
        variance = 1 / len(values) + 1 / self.n_rows
        is_unlike_x = mean @ self.direction - self.x_mean > _LIMIT * self.x_sd * np.sqrt(variance)
        gap = mean - self.theta_mean
        is_like_theta = gap @ self.precision @ gap < variance * chdtri(len(gap), 1e-4)
        if is_unlike_x and is_like_theta:
            raise ValueError(
                "These rows are distributed like the simulations' theta and unlike their x, but this method takes x. "
                "cross_val_predict and scorers such as 'r2' pass it theta: leave scoring at its default, or use a "
                "scorer from sktre.diagnostics. If the rows really are observations, pass them one at a time."
            )


def _as_numbers_like(x: Any, rows: Array, width: int) -> Array | None:
    """The finite ones among those rows of `x`, if they are numbers with θ's width."""
    if not hasattr(x, "shape") or (x.shape[1:] or (1,)) != (width,):
        return None
    try:
        values = as_numbers(pick_rows(x, rows), "x").reshape(len(rows), width)
    except ValueError:  # text, for a step to encode
        return None
    return values[finite_rows(values)]


def _terms(rows: Array, quantiles: Array) -> Array:
    grid = np.linspace(-1, 1, _N_QUANTILES)
    columns = range(min(rows.shape[1], _MOST_COLUMNS))
    levels = np.column_stack([np.interp(rows[:, j], quantiles[:, j], grid) for j in columns])
    first, second = np.triu_indices(len(columns), 1)
    polynomials = legvander(levels, 4)[..., 1:].reshape(len(rows), -1)
    is_outside = ((rows < quantiles[0]) | (rows > quantiles[-1])).any(axis=1)
    is_whole = (rows == np.round(rows)).mean(axis=1)
    return np.column_stack([polynomials, levels[:, first] * levels[:, second], is_outside, is_whole])
