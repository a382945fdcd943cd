"""Standard coordinates: each parameter θ becomes a z whose distribution under the prior is known.

Where the prior has mass on both ends of a finite range, z is its CDF, stretched to unit variance, and a
posterior can sit on an edge. Otherwise z is its normal score. That uniform or normal is the *reference*,
against which every factor's logit is measured. The map is a table, so it is fast for any prior, and
its Jacobian is exact even where the table only approximates the prior:

    reference(θ) = reference(z) dz/dθ

`tabulated.py` makes an axis from a distribution, and `empirical.py` from draws.
"""

import math
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import expit, ndtr, ndtri

from sktre._saving import learned
from sktre.data.validation import Array

UNIFORM_LIMIT = 3**0.5  # gives unit variance
NORMAL_LIMIT = 12.0
LOG_ROOT_2PI = math.log(2 * math.pi) / 2

_LOG_UNIFORM_DENSITY = -math.log(2 * UNIFORM_LIMIT)
_FARTHEST_SCORE = 1e6  # z² stays finite in float32
_LARGEST_EXPONENT = 700  # exp stays finite in float64
_RESOLUTION = 256  # floats between two knots, so that a chord's slope has two digits
_STRAIGHTNESS = 1e-9  # knots this near to a line, for their range, differ from it by rounding alone
_MOST_LOG_STEEPNESS = 5.0  # a slope further above a neighbouring chord would cancel the digits of the inverse
_LOG_JUMP = 10.0  # a chord this much steeper than its neighbour crosses a gap in the support
_LEAST_MASS = 1e-15  # of a discrete value, so that its cell has a width in float64
_HEAVY_END = 0.05  # of the mean mass: discrete values with more at both ends take the uniform reference


@learned("axis")
class Axis:
    """The reference of one parameter, on [−limit, limit]."""

    bounded: bool

    @property
    def limit(self) -> float:
        return UNIFORM_LIMIT if self.bounded else NORMAL_LIMIT

    def log_reference(self, z: Array) -> Any:
        """The reference's log density at `z`."""
        return _LOG_UNIFORM_DENSITY if self.bounded else -0.5 * z * z - LOG_ROOT_2PI

    def cdf(self, z: Array) -> Array:
        """The reference's distribution function."""
        return (z / UNIFORM_LIMIT + 1) / 2 if self.bounded else ndtr(z)

    def quantile(self, u: Array) -> Array:
        """The reference's quantile function."""
        if self.bounded:
            return (2 * u - 1) * UNIFORM_LIMIT
        return np.clip(ndtri(u), -NORMAL_LIMIT, NORMAL_LIMIT)


@learned("continuous_axis")
class ContinuousAxis(Axis):
    """A monotone rational-quadratic spline (Gregory and Delbourgo) from z to θ, continued linearly.

    At the fraction t of a segment's width, with end slopes `left` and `right` relative to its chord, it has risen by

        share = t (t + left (1 − t)) / (1 + bend t (1 − t)),   bend = left + right − 2

    of the segment's height. Under a normal reference the spline's values are *free*: θ has been through a log or a
    logit, so that its bounds lie at infinity.
    """

    lower: float
    upper: float
    z_knots: Array
    knots: Array
    slopes: Array

    @classmethod
    def through(cls, z: Array, theta: Array, bounded: bool, lower: float, upper: float) -> Self:
        """The axis through the rising points (z, θ), which lie between the bounds."""
        if bounded:
            z = np.r_[-UNIFORM_LIMIT, z, UNIFORM_LIMIT]
            theta = np.r_[lower, theta, upper]

        # Knots that rounding has run together, or into a bound, would give wild slopes.
        least_step = _RESOLUTION * np.spacing(np.abs(theta))
        rise = np.diff(np.fmax.accumulate(np.r_[lower, theta]))
        keep = (rise > least_step) & (upper - theta > least_step)
        keep[[0, -1]] |= bounded
        z = z[keep]
        knots = theta[keep] if bounded else unbind(theta[keep], lower, upper)[0]
        keep = np.diff(knots, prepend=-np.inf) > 0  # a logarithm can run them together too
        if keep.sum() < 2:
            raise ValueError("its values are too close together for float64. Shift or rescale it")
        z = z[keep]
        knots = knots[keep]

        line = np.interp(z, z[[0, -1]], knots[[0, -1]])
        if np.abs(line - knots).max() < _STRAIGHTNESS * np.ptp(knots):  # a uniform, a normal or a log-normal
            z = z[[0, -1]]
            knots = knots[[0, -1]]
        return cls(bounded, lower, upper, z, knots, _slopes(z, knots))

    @property
    def is_straight(self) -> bool:
        return len(self.knots) == 2

    def from_standard(self, z: Array) -> Array:
        free = self.knots[0] + (z - self.z_knots[0]) * self.slopes[0] if self.is_straight else self._spline(z)
        theta = free if self.bounded else bind(free, self.lower, self.upper)
        return theta.clip(math.nextafter(self.lower, math.inf), math.nextafter(self.upper, -math.inf))

    def to_standard(self, theta: Array) -> tuple[Array, Array]:
        """z, and the reference's log density in the units of θ, which is −inf outside the bounds."""
        free, log_jacobian = (theta, 0.0) if self.bounded else unbind(theta, self.lower, self.upper)
        with np.errstate(over="ignore"):
            if self.is_straight:
                slope = self.slopes[0]
                z = self.z_knots[0] + (free - self.knots[0]) / slope
            else:
                z, slope = self._inverse_spline(free)
        farthest = self.limit if self.bounded else _FARTHEST_SCORE
        z = z.clip(-farthest, farthest)
        log_density = self.log_reference(z) - np.log(slope) + log_jacobian
        return z, np.where((theta < self.lower) | (theta > self.upper), -np.inf, log_density)

    def snap(self, z: Array) -> Array:
        return z

    def _spline(self, z: Array) -> Array:
        inside = z.clip(self.z_knots[0], self.z_knots[-1])
        k = np.searchsorted(self.z_knots[1:-1], inside, side="right")
        width, height, left, bend = self._segments.take(k, axis=1)
        t = (inside - self.z_knots[k]) / width
        share = t * (t + left * (1 - t)) / (1 + bend * t * (1 - t))
        end_slope = np.where(z < inside, self.slopes[0], self.slopes[-1])
        return self.knots[k] + height * share + (z - inside) * end_slope

    def _inverse_spline(self, free: Array) -> tuple[Array, Array]:
        """z, and the spline's slope there."""
        inside = free.clip(self.knots[0], self.knots[-1])
        k = np.searchsorted(self.knots[1:-1], inside, side="right")
        width, height, left, bend = self._segments.take(k, axis=1)
        share = (inside - self.knots[k]) / height
        # t solves (1 − b) t² + b t = share.
        b = left - share * bend
        root = np.sqrt(np.maximum(b * b + 4 * (1 - b) * share, 0))
        t = (2 * share / (b + root)).clip(0, 1)
        rest = 1 - t
        chord = height / width
        slope = self.slopes[k + 1] * t * t + 2 * chord * t * rest + self.slopes[k] * rest * rest
        slope = slope / (1 + bend * t * rest) ** 2
        return self.z_knots[k] + width * t + (free - inside) / slope, slope

    @cached_property
    def _segments(self) -> Array:
        """The width, height, `left` and `bend` of every segment, as four rows."""
        width = np.diff(self.z_knots)
        height = np.diff(self.knots)
        left = self.slopes[:-1] * width / height
        right = self.slopes[1:] * width / height
        return np.array([width, height, left, left + right - 2])


@learned("discrete_axis")
class DiscreteAxis(Axis):
    """Each value owns a cell of z with its prior probability, and is represented by the cell's centre."""

    values: Array
    edges: Array
    log_mass: Array

    @classmethod
    def over(cls, values: Array, mass: Array) -> Self:
        """The axis of rising `values`, whose probabilities are in proportion to `mass`."""
        values = values[mass > 0]
        mass = np.maximum(mass[mass > 0] / mass.sum(), _LEAST_MASS)
        mass = mass / mass.sum()
        reference = Axis(bounded=bool(min(mass[0], mass[-1]) > _HEAVY_END * mass.mean()))
        # Each edge comes from its smaller tail, which keeps its digits.
        below = np.cumsum(mass)[:-1]
        above = np.cumsum(mass[::-1])[-2::-1]
        inner = np.where(below < 0.5, 1, -1) * reference.quantile(np.minimum(below, above))
        edges = np.r_[-reference.limit, inner, reference.limit]
        return cls(reference.bounded, values.astype(float), edges, np.log(mass))

    def cell(self, z: Array) -> Array:
        return np.searchsorted(self.edges[1:-1], z, side="right")

    def centre(self, cell: Array) -> Array:
        return self._centres[cell]

    def from_standard(self, z: Array) -> Array:
        return self.values[self.cell(z)]

    def to_standard(self, theta: Array) -> tuple[Array, Array]:
        """z, and the reference's log mass, of the nearest value in the table."""
        cell = np.searchsorted(self._halfway, theta)
        return self.centre(cell), self.log_mass[cell]

    def snap(self, z: Array) -> Array:
        return self.centre(self.cell(z))

    def nearest_edge(self, z: Array) -> Array:
        cell = self.cell(z)
        middle = (self.edges[cell] + self.edges[cell + 1]) / 2
        return self.edges[cell + (z > middle)]

    @cached_property
    def _halfway(self) -> Array:
        return self.values[:-1] / 2 + self.values[1:] / 2

    @cached_property
    def _centres(self) -> Array:
        low = self.edges[:-1]
        high = self.edges[1:]
        if self.bounded:
            return (low + high) / 2
        # The outer cells of a normal reference are long. Their mass lies within |z| < 2, or 1 of their inner end.
        near_low = np.maximum(low, np.minimum(high - 1, -2))
        near_high = np.minimum(high, np.maximum(low + 1, 2))
        return (near_low + near_high) / 2


type ParameterAxis = ContinuousAxis | DiscreteAxis


def unbind(theta: Array, lower: float, upper: float) -> tuple[Array, Any]:
    """θ on the whole real line, by a log or a logit, and the log of the derivative."""
    if lower == -np.inf and upper == np.inf:
        return theta, 0.0
    above = np.log(np.maximum(theta - lower, math.ulp(lower))) if lower > -np.inf else 0.0
    below = np.log(np.maximum(upper - theta, math.ulp(upper))) if upper < np.inf else 0.0
    log_range = math.log(upper - lower) if math.isfinite(upper - lower) else 0.0
    return np.subtract(above, below), log_range - above - below


def bind(free: Array, lower: float, upper: float) -> Array:
    """The inverse of `unbind`."""
    if math.isfinite(upper - lower):
        return lower + (upper - lower) * expit(free)
    if math.isfinite(lower):
        return lower + np.exp(np.minimum(free, _LARGEST_EXPONENT))
    if math.isfinite(upper):
        return upper - np.exp(np.minimum(-free, _LARGEST_EXPONENT))
    return free


def _slopes(z: Array, knots: Array) -> Array:
    """The slope at each knot, between those of the chords on its two sides."""
    width = np.diff(z)
    log_chords = np.log(np.diff(knots) / width)
    before = np.r_[log_chords[0], log_chords]
    after = np.r_[log_chords, log_chords[-1]]
    flatter = np.minimum(before, after)
    between = np.interp(z, z[:-1] + width / 2, log_chords).clip(max=flatter + _MOST_LOG_STEEPNESS)
    return np.exp(np.where(np.abs(after - before) > _LOG_JUMP, flatter, between))
