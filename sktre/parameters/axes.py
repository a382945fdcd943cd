"""Standard coordinates: each parameter θ becomes a z whose distribution under the prior is known.

Where the prior has mass on both ends of a finite range, z is its CDF, stretched to unit variance, and a
posterior can sit on an edge. Otherwise z is its normal score. That uniform or normal is the *reference*,
against which every factor's logit is measured. The map is a table, so it is fast for any prior, and
its Jacobian is exact even where the table only approximates the prior.
"""

from typing import Any, Self

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import expit, ndtr, ndtri

from sktre._saving import learned
from sktre.data.validation import Array
from sktre.parameters.prior import describe, is_circular, is_discrete, support

UNIFORM_LIMIT = 3**0.5
NORMAL_LIMIT = 12.0
LOG_ROOT_2PI = 0.9189385332046727
MAX_DISCRETE_VALUES = 2**20


@learned("axis")
class Axis:
    """The reference of one parameter, on [−limit, limit]."""

    bounded: bool

    @property
    def limit(self) -> float:
        return UNIFORM_LIMIT if self.bounded else NORMAL_LIMIT

    def log_reference(self, z: Array) -> Any:
        """The reference's log density at `z`."""
        return -1.2424533248940002 if self.bounded else -0.5 * z * z - LOG_ROOT_2PI  # −log √12

    def quantile(self, u: Array) -> Array:
        return _reference_quantile(u, self.bounded)


@learned("continuous_axis")
class ContinuousAxis(Axis):
    """A monotone rational-quadratic spline (Gregory and Delbourgo) from z to θ, continued linearly.

    Under a normal reference θ first goes through a log or a logit, so that its bounds lie at infinity.
    """

    lower: float
    upper: float
    z_knots: Array
    knots: Array
    slopes: Array

    @classmethod
    def through(cls, z: Array, theta: Array, bounded: bool, lower: float, upper: float) -> Self:
        if bounded:
            z, theta = np.r_[-UNIFORM_LIMIT, z, UNIFORM_LIMIT], np.r_[lower, theta, upper]
        # Knots that rounding has run together, or into a bound, would give wild slopes.
        rises = np.diff(np.fmax.accumulate(np.r_[lower, theta])) > 256 * np.spacing(np.abs(theta))
        keep = rises & (upper - theta > 256 * np.spacing(np.abs(theta)))
        keep[[0, -1]] |= bounded
        z, knots = z[keep], theta[keep] if bounded else _unbind(theta[keep], lower, upper)[0]
        keep = np.diff(knots, prepend=-np.inf) > 0  # a logarithm can run them together too
        if keep.sum() < 2:
            raise ValueError("its values are too close together for float64. Shift or rescale it")
        z, knots = z[keep], knots[keep]
        if np.abs(np.interp(z, z[[0, -1]], knots[[0, -1]]) - knots).max() < 1e-9 * np.ptp(knots):
            z, knots = z[[0, -1]], knots[[0, -1]]  # a uniform, a normal or a log-normal needs no table
        steps = np.diff(z)
        logs = np.log(np.diff(knots) / steps)
        # A slope far above a neighbouring chord's would cancel away the digits of the inverse.
        steepest = np.minimum(np.r_[logs[0], logs], np.r_[logs, logs[-1]]) + 5
        return cls(bounded, lower, upper, z, knots, np.exp(np.interp(z, z[:-1] + steps / 2, logs).clip(max=steepest)))

    def from_standard(self, z: Array) -> Array:
        free = self._spline(z) if len(self.knots) > 2 else self.knots[0] + (z - self.z_knots[0]) * self.slopes[0]
        theta = free if self.bounded else _bind(free, self.lower, self.upper)
        return np.clip(theta, np.nextafter(self.lower, np.inf), np.nextafter(self.upper, -np.inf))

    def _spline(self, z: Array) -> Array:
        inside = np.clip(z, self.z_knots[0], self.z_knots[-1])
        k, width, height, left, right = self._segments(self.z_knots, inside)
        t = (inside - self.z_knots[k]) / width
        share = t * (t + left * (1 - t)) / (1 + (left + right - 2) * t * (1 - t))
        return self.knots[k] + height * share + (z - inside) * np.where(z < inside, self.slopes[0], self.slopes[-1])

    def to_standard(self, theta: Array) -> tuple[Array, Array]:
        """z, and the reference's log density in the units of θ, which is −inf outside the support."""
        free, log_jacobian = (theta, 0.0) if self.bounded else _unbind(theta, self.lower, self.upper)
        inside = np.clip(free, self.knots[0], self.knots[-1])
        k, width, height, left, right = self._segments(self.knots, inside)
        share, bend = (inside - self.knots[k]) / height, left + right - 2
        b = left - share * bend
        t = np.clip(2 * share / (b + np.sqrt(np.maximum(b * b + 4 * (1 - b) * share, 0))), 0, 1)
        slope = height / width * (right * t * t + 2 * t * (1 - t) + left * (1 - t) ** 2) / (1 + bend * t * (1 - t)) ** 2
        with np.errstate(over="ignore"):
            farthest = self.limit if self.bounded else 1e6
            z = np.clip(self.z_knots[k] + width * t + (free - inside) / slope, -farthest, farthest)
        log_density = self.log_reference(z) - np.log(slope) + log_jacobian
        return z, np.where((theta < self.lower) | (theta > self.upper), -np.inf, log_density)

    def _segments(self, table: Array, values: Array) -> tuple[Array, Array, Array, Array, Array]:
        """Each value's segment, its width and height, and its end slopes relative to its chord."""
        k = np.searchsorted(table[1:-1], values, side="right")
        width, height = np.diff(self.z_knots), np.diff(self.knots)
        return (
            k,
            width[k],
            height[k],
            (self.slopes[:-1] * width / height)[k],
            (self.slopes[1:] * width / height)[k],
        )

    def snap(self, z: Array) -> Array:
        return z


@learned("discrete_axis")
class DiscreteAxis(Axis):
    """Each value owns a cell of z with its prior probability, and is represented by the cell's centre."""

    values: Array
    edges: Array
    log_mass: Array

    @classmethod
    def over(cls, values: Array, mass: Array) -> Self:
        values, mass = values[mass > 0], np.maximum(mass[mass > 0] / mass.sum(), 1e-15)
        mass, bounded = mass / mass.sum(), bool(min(mass[0], mass[-1]) > 0.05 * mass.mean())
        below, above = np.cumsum(mass)[:-1], np.cumsum(mass[::-1])[-2::-1]
        inner = np.where(below < 0.5, 1, -1) * _reference_quantile(np.minimum(below, above), bounded)
        limit = Axis(bounded).limit
        return cls(bounded, values.astype(float), np.r_[-limit, inner, limit], np.log(mass))

    def cell(self, z: Array) -> Array:
        return np.searchsorted(self.edges[1:-1], z, side="right")

    def centre(self, cell: Array) -> Array:
        # The outer cells of a normal reference are long, and their mass lies at the inner end.
        low, high = self.edges[cell], self.edges[cell + 1]
        if not self.bounded:
            low, high = np.maximum(low, np.minimum(high - 1, -2)), np.minimum(high, np.maximum(low + 1, 2))
        return (low + high) / 2

    def from_standard(self, z: Array) -> Array:
        return self.values[self.cell(z)]

    def to_standard(self, theta: Array) -> tuple[Array, Array]:
        """z, and the reference's log mass. Values beyond the table, which are negligible, share its ends."""
        cell = np.searchsorted(self.values[:-1] / 2 + self.values[1:] / 2, theta)
        return self.centre(cell), self.log_mass[cell]

    def snap(self, z: Array) -> Array:
        return self.centre(self.cell(z))

    def nearest_edge(self, z: Array) -> Array:
        cell = self.cell(z)
        return self.edges[cell + (z > (self.edges[cell] + self.edges[cell + 1]) / 2)]


ParameterAxis = ContinuousAxis | DiscreteAxis


def axis_of_distribution(marginal: Any, draws: Array) -> ParameterAxis:
    """The axis of a SciPy distribution, from its quantiles."""
    lower, upper = support(marginal)
    if is_circular(marginal):
        return axis_of_draws(draws, (lower, upper))
    if is_discrete(marginal):
        return _axis_of_masses(marginal, draws)
    ppf = marginal.ppf if hasattr(marginal, "ppf") else marginal.icdf
    try:
        near, far = (np.abs(ppf(np.array([p, 1 - p])) - (lower, upper)) for p in (1e-4, 1e-2))
        # Toward an edge with mass on it, the distance shrinks as fast as the probability.
        bounded = bool(np.isfinite(upper - lower) and (near <= 0.03 * far).all())
        u = np.sin(np.linspace(0, np.pi / 2, 257)[1:-1]) ** 2 if bounded else ndtr(np.linspace(-5, 5, 201))
        with np.errstate(all="ignore"):
            quantiles = ppf(u)
    except (ValueError, RuntimeError, OverflowError):  # SciPy's root finder fails in some tails
        return axis_of_draws(draws, (lower, upper))
    return ContinuousAxis.through(_reference_quantile(u, bounded), quantiles, bounded, lower, upper)


def _axis_of_masses(marginal: Any, draws: Array) -> DiscreteAxis:
    if hasattr(listed := getattr(marginal, "dist", marginal), "xk"):
        return DiscreteAxis.over(listed.xk - listed.xk[0] + support(marginal)[0], listed.pk)
    middle, (lower, upper) = np.sort(draws)[len(draws) // 2], support(marginal)
    for reach in 4 ** np.arange(2, 11):
        values = np.arange(max(lower, middle - reach), min(upper, middle + reach) + 0.5)
        if (mass := marginal.pmf(values)).sum() > 1 - 1e-10:
            break
    if mass.sum() < 1 - 1e-5 or len(values) > 2 * MAX_DISCRETE_VALUES + 1:
        raise ValueError(
            f"{describe(marginal)} spreads over more than {MAX_DISCRETE_VALUES:,} values. "
            "Give it a continuous prior, and round it in the simulator"
        )
    return DiscreteAxis.over(values, mass)


def axis_of_draws(draws: Array, known_support: tuple[float, float] | None = None) -> ParameterAxis:
    """The axis of a parameter that is known only through draws from its prior."""
    n, ordered = len(draws), np.sort(draws)
    values, counts = np.unique(ordered, return_counts=True)
    if len(values) == 1:
        raise ValueError("it takes a single value. Leave it out, or fix it in the simulator")
    if not (np.abs(values).max() < 1e100 and values[-1] - values[0] > 1e-100):
        raise ValueError(f"its values, from {values[0]:g} to {values[-1]:g}, are beyond 1e±100. Rescale it")
    if known_support is None and (discrete := _axis_of_counts(values, counts)) is not None:
        return discrete
    lower, upper = known_support or (_lower_bound(ordered), -_lower_bound(-ordered[::-1]))
    low, middle, high = ordered[[n // 50, n // 2, -1 - n // 50]]
    if (
        known_support is None
        and lower == -np.inf
        and 0 < 4 * values[0] < middle
        and high - middle > 1.3 * (middle - low)
    ):
        lower = 0.0  # a rate or a scale
    bounded = bool(np.isfinite(upper - lower))
    free = ordered if bounded else _unbind(ordered, lower, upper)[0]
    ranks = (np.arange(n) + 0.5) / n
    # A straight map is exact for a uniform, normal or log-normal, and knots would only add noise.
    straight = (free - lower) / (upper - lower) if bounded else ndtr((free - free.mean()) / free.std())
    if np.abs(straight - ranks).max() < 1.7 / np.sqrt(n):
        z = np.array([0.0] if bounded else [-1.0, 1.0])
        theta = z + lower / 2 + upper / 2 if bounded else _bind(free.mean() + z * free.std(), lower, upper)
        return ContinuousAxis.through(z, theta, bounded, lower, upper)
    outermost = ndtri(min(0.25, 0.3 / np.sqrt(n)))
    u = ndtr(np.linspace(outermost, -outermost, 1 + int(n**0.25)))
    return ContinuousAxis.through(_reference_quantile(u, bounded), np.quantile(ordered, u), bounded, lower, upper)


def _axis_of_counts(values: Array, counts: Array) -> DiscreteAxis | None:
    """A discrete axis, if the draws are a few values over and over, or whole numbers with ties."""
    n = counts.sum()
    if len(values) <= 32 and counts.min() >= 10:
        return DiscreteAxis.over(values, counts.astype(float))
    if (values == np.round(values)).all() and len(values) < 0.9 * n and np.ptp(values) < MAX_DISCRETE_VALUES:
        lattice = np.arange(values[0], values[-1] + 1, np.gcd.reduce(np.diff(values).astype(int)))
        seen = np.bincount(np.searchsorted(lattice, values), counts)
        return DiscreteAxis.over(lattice, uniform_filter1d(seen, 1 + 2 * (len(lattice) // 40)) + 1 / len(lattice))
    return None


def _lower_bound(ordered: Array) -> float:
    """Just below the draws if they stop at a cliff, where the gaps between them stay even; else −inf."""
    k = max(2, int(len(ordered) ** 0.5 / 2))
    near, far = ordered[k] - ordered[0], ordered[min(4 * k, len(ordered) - 1)] - ordered[k]
    if near > (1 + 2.5 / np.sqrt(k)) * far / 3:
        return -np.inf
    bound = ordered[0] - max(12 * near / k, 1e3 * np.spacing(abs(ordered[0])))
    return float(max(bound, 0) if ordered[0] >= 0 else bound)


def _reference_quantile(u: Array, bounded: bool) -> Array:
    return (2 * u - 1) * UNIFORM_LIMIT if bounded else np.clip(ndtri(u), -NORMAL_LIMIT, NORMAL_LIMIT)


def _unbind(theta: Array, lower: float, upper: float) -> tuple[Array, Any]:
    """θ on the whole real line, and the log of the derivative."""
    if lower == -np.inf and upper == np.inf:
        return theta, 0.0
    above, below = (
        np.log(np.maximum(sign * (theta - end), np.spacing(abs(end)))) if np.isfinite(end) else 0 * theta
        for sign, end in ((1, lower), (-1, upper))
    )
    return above - below, (np.log(upper - lower) if np.isfinite(upper - lower) else 0) - above - below


def _bind(free: Array, lower: float, upper: float) -> Array:
    if np.isfinite(upper - lower):
        return lower + (upper - lower) * expit(free)
    if np.isfinite(lower):
        return lower + np.exp(np.minimum(free, 700))
    return upper - np.exp(np.minimum(-free, 700)) if np.isfinite(upper) else free
