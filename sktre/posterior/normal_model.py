"""The algebra of a normal's mean μ and precision τ, under the priors μ ~ N(μ0, 1/τ0) and τ ~ gamma(α, scale β).

With δ = μ − x̄, the rate R = ½ Σ(x − x̄)² + 1/β and the shape a = n/2 + α:

    δ | τ  ~  normal with precision nτ + τ0 and mean τ0 (μ0 − x̄) / (nτ + τ0)
    τ | δ  ~  gamma with shape a and rate R + nδ²/2

Working with δ keeps every digit of data that lie far from zero.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import xlogy

from sktre.data.validation import Array


@dataclass(frozen=True)
class NormalModel:
    """The prior of μ, and a column `(n_rows, 1)` for each term that depends on the data set."""

    mu_mean: float  # μ0
    mu_precision: float  # τ0
    n: Any
    mean: Any  # x̄
    shape: Any  # a
    rate: Any  # R

    def take(self, index: Any) -> Self:
        """With every column indexed by `index`."""
        return replace(self, n=self.n[index], mean=self.mean[index], shape=self.shape[index], rate=self.rate[index])

    @property
    def gap(self) -> Any:
        """μ0 − x̄."""
        return self.mu_mean - self.mean

    @property
    def pull(self) -> Any:
        """τ0 (μ0 − x̄)."""
        return self.mu_precision * self.gap

    def rate_given(self, delta: Any) -> Any:
        """The rate of τ given δ."""
        return self.rate + self.n * delta**2 / 2

    def precision_given(self, tau: Any) -> Any:
        """The precision of μ given τ."""
        return self.n * tau + self.mu_precision

    def mu_given(self, tau: Any, normals: Any) -> Any:
        """μ given τ, at `normals` standard deviations from its mean."""
        precision = self.precision_given(tau)
        return self.mean + (self.pull / precision + normals / precision**0.5)

    def stationary_points(self, exponent: Array) -> Array:
        """Where prior(δ) (R + nδ²/2)^−exponent is level: `(n_rows, 3)`, repeated if there is only one such δ.

        The exponent a gives the marginal density of δ, and a − 1 the joint density at the best τ.
        """
        if not self.mu_precision:
            return np.zeros((len(self.n), 3))
        # The roots of (δ − gap)(δ² + spread) + 2 exponent δ / τ0, through its companion matrix.
        spread = 2 * self.rate / self.n
        linear = spread + 2 * exponent / self.mu_precision
        companion = np.tile(np.eye(3, k=-1), (len(self.n), 1, 1))
        companion[:, 0] = np.hstack([self.gap, -linear, self.gap * spread])
        roots = np.linalg.eigvals(companion)
        surely_real = np.abs(roots.imag).argmin(axis=1, keepdims=True)
        return np.where(roots.imag == 0, roots.real, np.take_along_axis(roots.real, surely_real, axis=1))

    def best_delta(self, exponent: Array) -> Array:
        """The highest of the `stationary_points`, as a column."""
        points = self.stationary_points(exponent)
        prior_cost = self.mu_precision * (points + self.mean - self.mu_mean) ** 2 / 2
        cost = prior_cost + xlogy(exponent, self.rate_given(points))
        return np.take_along_axis(points, cost.argmin(axis=1, keepdims=True), axis=1)

    def has_two_modes(self) -> Array:
        """For each row, whether prior and data conflict so much that μ has a mode near each."""
        return np.ptp(self.stationary_points(self.shape), axis=1) > 0
