"""How far out in its prior a posterior lies.

In the prior's normal scores z, the posterior mean of z has the variance 1 − var(z | x) over data from the prior. So

    conflict = mean(z | x) / √(1 − var(z | x))

is about standard normal where the prior suits the data.
"""

import numpy as np

from sktre._saving import learned
from sktre.data.validation import Array
from sktre.posterior.amortized import AmortizedPosterior

_CONFLICT = 3.0
_DRAWS = 32
_LEAST_VARIANCE = 0.3  # where the data say little, a network's own errors would pass for a conflict


@learned("tailored_prior")
class TailoredPrior:
    """The prior of the `columns` of θ was put around the data whose features are the rows of `own`."""

    columns: Array
    own: Array

    def is_own(self, x: Array) -> Array:
        return np.array([np.isclose(row, self.own, rtol=1e-4, atol=1e-4).all(axis=1).any() for row in x])

    def conflicts(self, posterior: AmortizedPosterior, x: Array) -> Array:
        """`(n, d)`: where the prior does not suit other data."""
        conflict = prior_conflict(posterior, x)
        is_tailored = np.isin(np.arange(conflict.shape[1]), self.columns)
        return (np.abs(conflict) > _CONFLICT) & is_tailored & ~self.is_own(x)[:, None]


def prior_conflict(posterior: AmortizedPosterior, x: Array) -> Array:
    """`(n, d)`, for the parameters whose prior has tails."""
    z = posterior.coordinates(x).to_standard(posterior.all_draws(x, _DRAWS, None))[0]
    return z.mean(axis=1) / np.sqrt(np.maximum(1 - z.var(axis=1), _LEAST_VARIANCE))
