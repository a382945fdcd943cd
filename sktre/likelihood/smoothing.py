"""Bayesian regression on polynomials, with a prior whose smoothness the evidence chooses (MacKay, 1992).

    coefficient_tk ~ N(0, size_k · decay_t),    log decay_t = traits_t · rates

The traits of term t are its degree in each input, which inputs it has, and how many. So an input that does not matter
drops out, and so does a degree or an interaction that the rows do not ask for. Each of the k outputs has its own size.
"""

from typing import NamedTuple, Self

import numpy as np

from sktre.data.validation import Array

_FIRST_RATE = -0.7
_LONGEST_STEP = 3.0
_NEWTON_STEPS = 4
_DAMPING = 0.05


class Regression(NamedTuple):
    """The coefficients' means, and how far from 0 to 1 the data and not the prior decide each: `(terms, k)`."""

    coefficients: Array
    determined: Array


class Smoothness(NamedTuple):
    traits: Array
    rates: Array
    log_size: Array

    @classmethod
    def rough(cls, orders: Array, variance: Array) -> Self:
        """A start that holds little back, for outputs of that `variance`."""
        degree = orders.sum(axis=1)
        has_input = orders > 0
        traits = np.column_stack([orders, has_input, (has_input.sum(axis=1) - 1).clip(min=0), degree > 1, degree == 0])
        rates = np.zeros(traits.shape[1])
        rates[: orders.shape[1]] = _FIRST_RATE
        return cls(traits, rates, np.log(variance + 1e-12))

    @property
    def log_decay(self) -> Array:
        return (self.traits @ self.rates).clip(-60, 20)

    def regress(self, gram: Array, cross: Array, noise: Array) -> Regression:
        """From the weighted sums of squares `(k or 1, terms, terms)`, the products `(terms, k)` and the k variances."""
        sd = np.exp(self.log_decay / 2)
        values, axes = np.linalg.eigh(gram * sd * sd[:, None])
        values = np.maximum(values, 1e-15 * values[:, -1:])
        precision = values + (noise * np.exp(-self.log_size))[:, None]
        along = ((cross * sd[:, None]).T[:, None] @ axes)[:, 0] / precision
        coefficients = (axes @ along[..., None])[..., 0].T * sd[:, None]
        return Regression(coefficients, (axes**2 @ (values / precision)[..., None])[..., 0].T)

    def updated(self, regression: Regression) -> Self:
        """MacKay's update: the variances v that maximise −Σ determined · log v + coefficient² / v."""
        squares = regression.coefficients**2
        determined = regression.determined
        prior = self
        for _ in range(_NEWTON_STEPS):
            ratio = squares * np.exp(-prior.log_decay[:, None] - prior.log_size)
            slope = ratio - determined
            weight = (ratio + determined) / 2
            # The sizes' block of the Hessian is diagonal, so they are eliminated first.
            mixed = self.traits.T @ weight
            of_sizes = _damped(weight.sum(axis=0))
            of_rates = self.traits.T * weight.sum(axis=1) @ self.traits
            np.fill_diagonal(of_rates, _damped(np.diag(of_rates)))
            size_slope = slope.sum(axis=0)
            rate_slope = self.traits.T @ slope.sum(axis=1) - mixed @ (size_slope / of_sizes)
            rate_step = np.linalg.solve(of_rates - mixed / of_sizes @ mixed.T, rate_slope)
            size_step = (size_slope - rate_step @ mixed) / of_sizes
            prior = prior._replace(rates=prior.rates + _half(rate_step), log_size=prior.log_size + _half(size_step))
        return prior


def _damped(curvature: Array) -> Array:
    return 1.001 * curvature + _DAMPING


def _half(step: Array) -> Array:
    return step.clip(-_LONGEST_STEP, _LONGEST_STEP) / 2
