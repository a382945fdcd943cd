"""The axis of a known distribution: a table of its quantiles, with more knots wherever it misses the density.

    θ(z) = F⁻¹(R(z)),    F the distribution's CDF and R that of the reference, a uniform or a normal

A segment is halved while log f(θ) differs from log r(z) + log dz/dθ, the density that the table implies.
"""

from collections.abc import Callable

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.special import ndtr

from sktre.data.validation import Array
from sktre.parameters.axes import UNIFORM_LIMIT, Axis, ContinuousAxis, DiscreteAxis, ParameterAxis
from sktre.parameters.empirical import axis_of_draws, continuous_axis_of_draws
from sktre.parameters.marginals import ClassicMarginal, Marginal

MAX_DISCRETE_VALUES = 2**20
TABLE_REACH = 5.0  # in normal scores: fewer than one simulation in a million lies beyond

_SEGMENTS = 200  # enough for most smooth densities without any halving
_TOLERANCE = 5e-3  # nats between the reference and the density, above which a segment is halved
_MAX_HALVINGS = 20  # leaves a jump in the density, or a gap, about 1e-8 of the mass
_MAX_KNOTS = 4096  # bounds the time for a density that is rough everywhere
_QUADRATURE_SEGMENTS = 2**16  # many to each segment of the largest table
_NEGLIGIBLE_MASS = 1e-10  # a table of discrete values grows until it lacks less than this
_TOLERABLE_MASS = 1e-5  # and at its largest it may lack this

type Quantile = Callable[[Array], Array]


def axis_of_distribution(marginal: Marginal, draws: Array) -> ParameterAxis:
    if marginal.support is None:
        return axis_of_draws(draws)
    lower, upper = marginal.support
    with np.errstate(all="ignore"):
        if marginal.is_discrete:
            return _axis_of_masses(marginal, draws, lower, upper)
        try:
            return _axis_of_quantiles(marginal, marginal.quantile, lower, upper)
        except ValueError, RuntimeError, OverflowError:  # there is none, or SciPy's root finder fails in a tail
            rough = continuous_axis_of_draws(draws, lower, upper)
            return _axis_of_quantiles(marginal, _quantile_by_quadrature(marginal, rough), lower, upper)


def log_prior_over_reference(marginal: Marginal, axis: ParameterAxis, z: Array) -> Array:
    """How far the axis is from the distribution at `z`, in nats: −inf where the distribution has no density."""
    theta = axis.from_standard(z)
    with np.errstate(all="ignore"):
        return marginal.log_prob(theta) - axis.to_standard(theta)[1]


def _axis_of_quantiles(marginal: Marginal, quantile: Quantile, lower: float, upper: float) -> ContinuousAxis:
    reference = Axis(bounded=_has_mass_on_both_edges(quantile, lower, upper))
    u = _levels(reference, _SEGMENTS)
    theta = quantile(u)
    axis = ContinuousAxis.through(reference.quantile(u), theta, reference.bounded, lower, upper)
    for _ in range(_MAX_HALVINGS):
        middles = _middles_of_poor_segments(marginal, axis)
        new = np.setdiff1d((middles / UNIFORM_LIMIT + 1) / 2 if reference.bounded else ndtr(middles), u)
        if not len(new) or len(u) + len(new) > _MAX_KNOTS:
            break
        places = np.searchsorted(u, new)
        u = np.insert(u, places, new)
        theta = np.insert(theta, places, quantile(new))
        axis = ContinuousAxis.through(reference.quantile(u), theta, reference.bounded, lower, upper)
    return axis


def _has_mass_on_both_edges(quantile: Quantile, lower: float, upper: float) -> bool:
    """Toward such an edge the distance shrinks as fast as the probability: a hundredfold, here within a factor of 3."""
    if not np.isfinite(upper - lower):
        return False
    near = np.abs(quantile(np.array([1e-4, 1 - 1e-4])) - (lower, upper))
    far = np.abs(quantile(np.array([1e-2, 1 - 1e-2])) - (lower, upper))
    return bool((near <= 0.03 * far).all())


def _levels(reference: Axis, n_segments: int) -> Array:
    """Probabilities that crowd toward 0 and 1, where a quantile function bends most."""
    if reference.bounded:
        return np.sin(np.linspace(0, np.pi / 2, n_segments + 1)[1:-1]) ** 2
    return ndtr(np.linspace(-TABLE_REACH, TABLE_REACH, n_segments + 1))


def _middles_of_poor_segments(marginal: Marginal, axis: ContinuousAxis) -> Array:
    middles = axis.z_knots[:-1] + np.diff(axis.z_knots) / 2
    return middles[np.abs(log_prior_over_reference(marginal, axis, middles)) > _TOLERANCE]


def _quantile_by_quadrature(marginal: Marginal, rough: ContinuousAxis) -> Quantile:
    """Integrate the density along a `rough` axis, on which it is nearly flat, and invert the result."""
    reference = Axis(rough.bounded)
    z = reference.quantile(_levels(reference, _QUADRATURE_SEGMENTS))
    density = np.exp(log_prior_over_reference(marginal, rough, z) + reference.log_reference(z))
    cdf = cumulative_trapezoid(np.nan_to_num(density, posinf=0), z, initial=0)
    return lambda u: rough.from_standard(np.interp(u * cdf[-1], cdf, z))


def _axis_of_masses(marginal: Marginal, draws: Array, lower: float, upper: float) -> DiscreteAxis:
    if isinstance(marginal, ClassicMarginal) and hasattr(marginal.family, "xk"):  # rv_discrete(values=...)
        listed = marginal.family
        return DiscreteAxis.over(listed.xk - listed.xk[0] + lower, listed.pk)
    median = np.sort(draws)[len(draws) // 2]
    reach = 4
    missing = 1.0
    while missing > _NEGLIGIBLE_MASS and reach < MAX_DISCRETE_VALUES:
        reach *= 4
        values = np.arange(max(lower, median - reach), min(upper, median + reach) + 0.5)
        mass = np.exp(marginal.log_prob(values))
        # A mass function in float32 never sums to one so nearly, but its tails do run out.
        has_run_out = mass[0] == mass[-1] == 0 or (values[0] == lower and (values[-1] == upper or mass[-1] == 0))
        missing = 0.0 if has_run_out and np.isin(draws, values).all() else 1 - mass.sum()
    if missing > _TOLERABLE_MASS:
        raise ValueError(
            f"{marginal.name} spreads over more than {MAX_DISCRETE_VALUES:,} values. "
            "Give it a continuous prior, and round it in the simulator"
        )
    return DiscreteAxis.over(values, mass)
