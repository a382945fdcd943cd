"""How far a sum over T trials can be trusted. An estimator's error is the same in each, so it adds up T times.

    power = λ / (λ + T η² (1 + λ)),    η² = c / simulations

η is the error of one trial's posterior in its sds, and λ the precision that a trial adds to the prior's. The sum to
this power has the width that the noise and the error make together. A ratio errs as much along a direction of θ that
a trial says nothing of, so each direction has its own λ. A likelihood's error is in proportion to what it says.
"""

from typing import Self

import numpy as np
from scipy import linalg

from sktre._saving import learned
from sktre.data.validation import Array

# c, as measured on models with exact likelihoods. Near one data set a likelihood has far less to learn.
LIKELIHOOD_ERROR = 30.0
LOCAL_ERROR = 10.0
RATIO_ERROR = 9.0

_MOST_WEAK_LOSS = 0.3  # of the prior's precision
_HARMLESS = 0.04  # T λ, up to which a direction is too weak for its error to matter


@learned("trust")
class Trust:
    """The sum has the `power`, except for what it says along weak directions, which has the `weak_power`.

    `projection` sets those to the prior's `centre`, in scores. They would have added the precision `weak_loss`.
    """

    power: float
    weak_power: float = 1.0
    weak_loss: float = 0.0
    centre: Array | None = None
    projection: Array | None = None

    @classmethod
    def of_likelihood(cls, n_trials: int, n_simulations: int, error: float = LIKELIHOOD_ERROR) -> Self:
        return cls(1 / (1 + n_trials * error / n_simulations * (n_trials > 1)))

    @classmethod
    def of_ratio(cls, n_trials: int, n_simulations: int, single: Array, prior: Array) -> Self:
        """From scores that were drawn given some `single` trials, `(n, m, d)`, and from the `prior`, `(m, d)`."""
        error = RATIO_ERROR / n_simulations
        prior_covariance = _covariance(prior[None])[0]
        precision = np.linalg.inv(_covariance(single) + 1e-12 * prior_covariance).mean(axis=0)
        gains, axes = linalg.eigh(precision, np.linalg.inv(prior_covariance))
        to_axes = np.linalg.inv(axes).T
        # Where a trial says little, the spread of the posteriors' means shows that far better than their widths do.
        spread = (single.mean(axis=1) @ to_axes).var(axis=0)
        information = np.maximum(gains - 1 - 2 * np.sqrt(error), spread)
        trusted = information + _HARMLESS / n_trials
        powers = trusted / (trusted + n_trials * error * (1 + trusted) * (n_trials > 1))
        is_weak = powers < max(powers.max(), 1 / (1 + n_trials * error)) / 2
        if not is_weak.any():
            return cls(float(powers.min()))
        weak_loss = float((n_trials * information * (1 - powers))[is_weak].max())
        power = float(powers[~is_weak].min(initial=1 / (1 + n_trials * error)))
        projection = to_axes[:, ~is_weak] @ axes.T[~is_weak]
        return cls(power, float(powers.min()), weak_loss, prior.mean(axis=0), projection)

    @property
    def is_whole(self) -> bool:
        """Whether no direction has lost much of what the trials say."""
        return self.weak_loss <= _MOST_WEAK_LOSS

    @property
    def error(self) -> float:
        """In the exact posterior's sds."""
        return float(np.sqrt(1 / self.power - 1))


def _covariance(draws: Array) -> Array:
    centred = draws - draws.mean(axis=1, keepdims=True)
    return centred.mT @ centred / draws.shape[1]
