"""How closely an axis follows the distribution that it was made from, and what is left over: prior / reference."""

from functools import cached_property

import numpy as np

from sktre.data.validation import Array
from sktre.parameters.axes import DiscreteAxis, ParameterAxis
from sktre.parameters.marginals import Marginal
from sktre.parameters.tabulated import TABLE_REACH, log_prior_over_reference

_EXACT = 1e-5  # nats, which is the rounding of a density in float32
_CLOSE = 1e-2  # nats
_PROBES = 500


class Agreement:
    def __init__(self, marginal: Marginal, axis: ParameterAxis) -> None:
        self.marginal = marginal
        self.axis = axis

    @cached_property
    def is_close(self) -> bool:
        """Whether the reference can stand for the prior as far as the table reaches."""
        return self._error < _CLOSE

    @cached_property
    def is_exact(self) -> bool:
        """Whether the reference is the prior everywhere: a uniform, a normal, a log-normal, or a whole table."""
        if isinstance(self.axis, DiscreteAxis):
            is_whole = self.marginal.support == (self.axis.values[0], self.axis.values[-1])
            return is_whole and self._error < _EXACT
        return self.axis.is_straight and self._error < _EXACT

    @cached_property
    def has_holes(self) -> bool:
        """Whether the axis may pass through values that the prior rules out."""
        if isinstance(self.axis, DiscreteAxis):
            return False
        knots = self.axis.z_knots
        between_knots = log_prior_over_reference(self.marginal, self.axis, (knots[:-1] + knots[1:]) / 2)
        return not self.is_close or not (between_knots > -np.inf).all()

    def to_standard(self, theta: Array) -> tuple[Array, Array]:
        """The axis's z and log reference. Beyond the table, where the axis only guesses, the prior caps the latter."""
        z, log_reference = self.axis.to_standard(theta)
        if self.is_exact:
            return z, log_reference
        if isinstance(self.axis, DiscreteAxis):
            beyond = (theta < self.axis.values[0]) | (theta > self.axis.values[-1])
        else:
            beyond = np.abs(z) > TABLE_REACH
        if beyond.any():
            log_reference = np.array(log_reference)
            log_reference[beyond] = np.fmin(log_reference[beyond], self._log_prior(theta[beyond]))
        return z, log_reference

    def log_prior_over_reference(self, theta: Array) -> Array:
        return self._log_prior(theta) - self.to_standard(theta)[1]

    def _log_prior(self, theta: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.marginal.log_prob(theta)

    @cached_property
    def _error(self) -> float:
        """The greatest difference in nats, at the middles of equal steps of z across the table."""
        reach = min(self.axis.limit, TABLE_REACH)
        z = reach * (2 * (np.arange(_PROBES) + 0.5) / _PROBES - 1)
        return float(np.abs(log_prior_over_reference(self.marginal, self.axis, z)).max())
