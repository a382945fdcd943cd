"""The fast algorithm, linear in the length.

    X = spanning slice + large jumps + stand-in jumps + Gaussian process

The slice that spans the series is drawn exactly. The rest of the plane holds three independent parts:
the marginal's large jumps, one by one; a few stand-ins with the third and fourth cumulants of its small
jumps; and a Gaussian process with the mean and variance that are left.
"""

import math

import numpy as np
from scipy import fft

from sktre.data.rows import row_chunks
from sktre.data.validation import Array
from sktre.trawl.marginals.base import NO_JUMPS, Cumulants, Jumps, Marginal
from sktre.trawl.slices import slice_areas

_JUMPS_AT_ONCE = 2**15  # fit the cache
_MAX_STAND_INS = 8  # per step; this binds only where the excess kurtosis of a step is a few hundredths


def simulate_jumps(rho: Array, marginal: Marginal, rng: np.random.Generator) -> Array:
    """One series with the autocorrelation `rho` at lags 0, ..., n − 1."""
    edge, interior = slice_areas(rho)
    step_area = max(float(edge[0]), 1e-16)
    large, cumulants = marginal.split(step_area)
    if marginal.is_count:
        return marginal.draw(rho[-1:], rng) + _count_process(marginal, large, edge, interior, rng)
    stand_ins, mean, variance = _stand_ins(cumulants, _MAX_STAND_INS / step_area)
    return (
        marginal.draw(rho[-1:], rng)
        + mean * (1 - rho[-1])
        + _jump_process(large, edge, interior, rng)
        + _jump_process(stand_ins, edge, interior, rng)
        + math.sqrt(variance) * _gaussian_process(rho - rho[-1], rng)
    )


def _count_process(marginal: Marginal, jumps: Jumps, edge: Array, interior: Array, rng: np.random.Generator) -> Array:
    """Slices that hold several jumps are drawn whole, so that the cost does not grow with the counts."""
    n = len(edge) + 1
    crowded = jumps.rate * interior > 2
    from_start = marginal.draw(edge, rng)
    changes = np.r_[from_start.sum(), -from_start]
    for lag in np.flatnonzero(crowded):
        values = marginal.draw(np.broadcast_to(interior[lag], n - 1), rng)
        changes[1:] += values
        changes[lag + 2 :] -= values[: n - 2 - lag]
    return np.cumsum(changes) + _jump_process(jumps, 0 * edge, interior * ~crowded, rng)


def _stand_ins(cumulants: Cumulants, max_rate: float) -> tuple[Jumps, float, float]:
    """Jumps of ± one size with the third and fourth of `cumulants`, and the mean and variance they leave."""
    mean, variance, third, fourth = cumulants
    if min(variance, fourth) <= 0:
        return NO_JUMPS, mean, variance
    # Carry a quarter of the variance, or more if even jumps of one sign would then lack skewness.
    size = 1 / max(math.sqrt(variance / fourth) / 2, abs(third) / fourth)
    size = max(size, (fourth / max_rate) ** (1 / 4), (abs(third) / max_rate) ** (1 / 3))
    rate = max(fourth / size**4, abs(third) / size**3)
    upward = (1 + third / (rate * size**3)) / 2
    jumps = Jumps(rate, lambda count, rng: np.copysign(size, upward - rng.random(count)))
    mean_left = mean - third / size**2
    variance_left = max(variance - rate * size**2, 0)
    return jumps, mean_left, variance_left


def _jump_process(jumps: Jumps, edge: Array, interior: Array, rng: np.random.Generator) -> Array:
    """The sum, at each time, of the jumps that are alive."""
    n = len(edge) + 1
    old = _durations(jumps.rate, edge, rng)  # alive at the first time
    new = _durations(jumps.rate * (n - 1), interior, rng)
    durations = np.concatenate([old, new])
    if not len(durations):
        return np.zeros(n)
    changes = np.zeros(2 * n)
    for chunk in row_chunks(len(durations), 1, _JUMPS_AT_ONCE):
        lasting = durations[chunk]
        n_old = len(old[chunk])
        births = np.concatenate([np.zeros(n_old, int), rng.integers(1, n, len(lasting) - n_old)])
        sizes = jumps.draw(len(births), rng).astype(float, copy=False)
        np.add.at(changes, births, sizes)
        np.subtract.at(changes, births + lasting, sizes)
    return np.cumsum(changes[:n])


def _durations(rate: float, areas: Array, rng: np.random.Generator) -> Array:
    """How long each jump lasts, given the areas in which jumps last for 1, 2, ... steps."""
    total = areas.sum()
    # One multinomial stops at the longest duration, where a Poisson count for each would visit them all.
    counts = rng.multinomial(rng.poisson(rate * total), areas / (total or 1))
    return np.repeat(np.arange(1, len(areas) + 1), counts)


def _gaussian_process(covariance: Array, rng: np.random.Generator) -> Array:
    """Circulant embedding. The covariance is convex and ends at zero, so any padding keeps it valid."""
    half = fft.next_fast_len(len(covariance), real=True)
    spectrum = np.maximum(np.fft.hfft(covariance, 2 * half)[: half + 1], 0)
    noise = rng.standard_normal(2 * half + 2).view(complex)
    noise[::half] *= math.sqrt(2)  # the first and last frequency have no imaginary part
    return np.fft.irfft(noise * np.sqrt(spectrum * half))[: len(covariance)]
