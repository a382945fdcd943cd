"""The axis of a parameter that is known only through draws: a few of their quantiles, or their counts.

    θ(z) = F̂⁻¹(R(z)),    F̂ the draws' CDF and R that of the reference, a uniform or a normal

It is tabulated at about n^¼ knots, or is straight where a uniform, a normal or a log-normal fits the draws.
"""

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import ndtr, ndtri

from sktre.data.validation import Array
from sktre.parameters.axes import Axis, ContinuousAxis, DiscreteAxis, ParameterAxis, bind, unbind
from sktre.parameters.support import bounds, gaps, point_masses

_LARGEST = 1e100  # and 1 / this is the smallest range: cubes of them stay within float64
_FEW_VALUES = 32  # as many as this, each drawn `_OFTEN` or more, are categories
_OFTEN = 10  # a value as likely as that goes unseen with probability e⁻¹⁰
_WIDEST_LATTICE = 2**20  # bounds the size of the table
_MOSTLY_DISTINCT = 0.9  # whole numbers that tie so rarely are as good as continuous
_SMOOTHING_SPAN = 40  # counts are averaged over 1 / this of the lattice on each side
_RARELY_NEW = 0.02  # the share of draws that occur once, which is the chance of an unseen value (Good and Turing)
_KOLMOGOROV_LIMIT = 1.7  # over √n: draws of the right distribution stray further from its CDF 0.6% of the time
_GAP_MASS = 1e-9  # what the reference leaves in a gap, since the map must keep rising


def axis_of_draws(draws: Array) -> ParameterAxis:
    """Discrete or continuous, and bounded or not, as the draws suggest."""
    ordered = np.sort(draws)
    _check_range(ordered)
    values, counts = np.unique(ordered, return_counts=True)
    if len(values) <= _FEW_VALUES and counts.min() >= _OFTEN:
        return DiscreteAxis.over(values, counts)
    atoms = point_masses(values, counts)
    is_whole = (values == np.round(values)).all()
    if is_whole and len(values) < _MOSTLY_DISTINCT * len(draws) and np.ptp(values) < _WIDEST_LATTICE:
        return _axis_of_lattice(values, counts, atoms)
    if atoms and (counts == 1).sum() < _RARELY_NEW * len(draws):
        return DiscreteAxis.over(values, counts)
    if atoms:
        heaviest = max(atoms, key=lambda i: counts[i])
        raise ValueError(
            f"it is continuous but for a point mass, with {counts[heaviest] / len(draws):.1%} of its draws exactly "
            f"{values[heaviest]:.15g}, which no density can describe. Split it into an indicator, such as "
            "stats.bernoulli(0.5), and a continuous parameter, and combine the two in the simulator. If the draws "
            "were clipped, clip them in the simulator"
        )
    lower, upper = bounds(ordered)
    if lower == -np.inf and _looks_like_a_scale(ordered):
        lower = 0.0
    return continuous_axis_of_draws(ordered, lower, upper, jumps=values[gaps(values)])


def continuous_axis_of_draws(draws: Array, lower: float, upper: float, jumps: Array | tuple[()] = ()) -> ContinuousAxis:
    """`jumps` are the first draws above each gap in the support, which the axis is to leap."""
    ordered = np.sort(draws)
    _check_range(ordered)
    if not len(jumps) and (straight := _straight_axis(ordered, lower, upper)) is not None:
        return straight
    n = len(ordered)
    # More knots, or knots further out, would follow the noise of the draws.
    outermost = ndtri(min(0.25, 0.3 / np.sqrt(n)))
    u = ndtr(np.linspace(outermost, -outermost, 1 + int(n**0.25)))

    above = np.searchsorted(ordered, jumps)
    is_clear_of_gaps = (np.abs(n * u[:, None] - above) > _OFTEN).all(axis=1)
    u = u[is_clear_of_gaps]
    theta = np.r_[np.quantile(ordered, u), ordered[above - 1], ordered[above]]
    u = np.r_[u, above / n - _GAP_MASS, above / n]

    reference = Axis(bounded=bool(np.isfinite(upper - lower)))
    return ContinuousAxis.through(reference.quantile(np.sort(u)), np.sort(theta), reference.bounded, lower, upper)


def _check_range(ordered: Array) -> None:
    least = ordered[0]
    greatest = ordered[-1]
    if least == greatest:
        raise ValueError("it takes a single value. Leave it out, or fix it in the simulator")
    if not (max(-least, greatest) < _LARGEST and greatest - least > 1 / _LARGEST):
        raise ValueError(f"its values, from {least:g} to {greatest:g}, are beyond 1e±100. Rescale it")


def _looks_like_a_scale(ordered: Array) -> bool:
    """Positive, reaching well down toward zero, and skewed to the right, as a rate or a scale is."""
    n = len(ordered)
    low, median, high = ordered[[n // 50, n // 2, -1 - n // 50]]
    return bool(0 < ordered[0] < median / 4 and high - median > 1.3 * (median - low))


def _straight_axis(ordered: Array, lower: float, upper: float) -> ContinuousAxis | None:
    """The axis of a uniform, a normal or a log-normal, if one fits the draws: knots would only add noise."""
    bounded = bool(np.isfinite(upper - lower))
    if bounded:
        cdf = (ordered - lower) / (upper - lower)
        z = np.zeros(1)
        theta = np.array([lower / 2 + upper / 2])
    else:
        free = unbind(ordered, lower, upper)[0]
        cdf = ndtr((free - free.mean()) / free.std())
        z = np.array([-1.0, 1.0])
        theta = bind(free.mean() + z * free.std(), lower, upper)
    n = len(ordered)
    ranks = (np.arange(n) + 0.5) / n
    if np.abs(cdf - ranks).max() < _KOLMOGOROV_LIMIT / np.sqrt(n):
        return ContinuousAxis.through(z, theta, bounded, lower, upper)
    return None


def _axis_of_lattice(values: Array, counts: Array, atoms: list[int]) -> DiscreteAxis:
    """Whole numbers. Their counts are smoothed, but for the point masses, so that unseen values have mass too."""
    step = np.gcd.reduce(np.diff(values).astype(int))
    lattice = np.arange(values[0], values[-1] + 1, step)
    places = np.searchsorted(lattice, values)
    seen = np.bincount(places, counts)
    spikes = np.zeros(len(lattice))
    spikes[places[atoms]] = counts[atoms]
    smooth = uniform_filter1d(seen - spikes, 1 + 2 * (len(lattice) // _SMOOTHING_SPAN))
    return DiscreteAxis.over(lattice, smooth + spikes + 1 / len(lattice))
