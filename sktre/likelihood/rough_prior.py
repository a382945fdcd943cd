"""The prior as the search for modes sees it: the reference, with the correlations of the simulations' z."""

from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from sktre._random import even_uniforms
from sktre._saving import learned
from sktre.data.validation import Array
from sktre.parameters.transform import Transform

_FLAT_PRECISION = 0.3  # stands in for a uniform prior, and only keeps a flat likelihood's mode near
_NORMAL_REACH = 6.0


@learned("rough_prior")
class RoughPrior:
    is_bounded: Array
    limits: Array
    correlation: Array

    @classmethod
    def fit(cls, transform: Transform, z: Array) -> Self:
        is_bounded = np.array([axis.bounded for axis in transform.axes])
        limits = np.array([axis.limit if axis.bounded else _NORMAL_REACH for axis in transform.axes])
        correlation = np.eye(len(limits))
        if not transform.is_independent:
            correlation = 1e-4 * correlation + np.corrcoef(z.T)
        return cls(is_bounded, limits, correlation)

    @cached_property
    def precision(self) -> Array:
        """That of a normal which stands in for it."""
        root = np.where(self.is_bounded, _FLAT_PRECISION**0.5, 1)
        return np.linalg.inv(self.correlation) * root * root[:, None]

    def log_normal(self, z: Array) -> Array:
        """That normal's log density at z `(..., d)`, up to a constant."""
        return -0.5 * ((z @ self.precision) * z).sum(axis=-1)

    def log_density(self, z: Array) -> Array:
        """The same, but flat along a uniform axis."""
        return self.log_normal(z) + 0.5 * _FLAT_PRECISION * z**2 @ self.is_bounded

    def spread(self, n: int) -> Array:
        """Points that are spread evenly over it, `(n, d)`. So is each half of them, and each quarter."""
        scores = ndtri(even_uniforms(n, len(self.limits))) @ np.linalg.cholesky(self.correlation).T
        return np.where(self.is_bounded, (2 * ndtr(scores) - 1) * self.limits, scores)
