"""Monotone maps from a factor's logit s = logit c to a calibrated logit.

    beta       f(s) = a log c − b log(1 − c) + k,    which is Platt scaling, a s + k, where a = b
    isotonic   f(s) = straight lines through (knots, values)

Above the largest logit met in calibration the slope is at most 1, or a steep map could outgrow the prior's tails.
"""

import numpy as np

from sktre._saving import learned
from sktre.data.validation import Array


@learned("beta_map")
class BetaMap:
    """`top` is the largest logit met in calibration."""

    a: float
    b: float
    k: float
    top: float

    def __call__(self, logits: Array) -> Array:
        mapped = self.a * logits + self.k
        if self.a != self.b:
            mapped += (self.b - self.a) * softplus(logits)
        if self.b > 1:
            mapped -= (self.b - 1) * np.maximum(logits - self.top, 0)
        return mapped

    @property
    def degrees_of_freedom(self) -> int:
        """The intercept is not one, since a posterior is renormalised."""
        return 1 if self.a == self.b else 2


@learned("isotonic_map")
class IsotonicMap:
    """It rises on beyond both ends, so that no density is 0 or ∞."""

    knots: Array
    values: Array

    def __call__(self, logits: Array) -> Array:
        slope = float(np.ptp(self.values) / np.ptp(self.knots))
        below = np.minimum(logits - self.knots[0], 0)
        above = np.maximum(logits - self.knots[-1], 0)
        mapped = np.interp(logits, self.knots, self.values) + slope * below + min(slope, 1) * above
        return mapped.astype(logits.dtype)

    @property
    def degrees_of_freedom(self) -> int:
        """One slope for each segment but the last, which takes the mean of the others."""
        return len(self.knots) - 2


type LogitMap = BetaMap | IsotonicMap


def softplus(logits: Array) -> Array:
    """log(1 + eˢ) = −log(1 − c). The limit of 40 keeps exp from underflowing, which is slow."""
    return np.maximum(logits, 0) + np.log(1 + np.exp(-np.minimum(np.abs(logits), 40)))
