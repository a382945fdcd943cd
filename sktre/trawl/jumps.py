"""The fast algorithm, linear in the length.

    X = spanning slice + large jumps + stand-in jumps + Gaussian process

The slice that spans the series is drawn exactly. The rest of the plane holds three independent parts:
the marginal's large jumps, one by one; a few stand-ins with the third and fourth cumulants of its small
jumps; and a Gaussian process with the mean and variance that are left.
"""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy import fft

from sktre.data.rows import row_chunks
from sktre.data.validation import Array
from sktre.trawl.kernel import Kernel
from sktre.trawl.marginals.base import NO_JUMPS, Cumulants, Jumps, Marginal
from sktre.trawl.slices import slice_areas

_JUMPS_AT_ONCE = 2**15  # fit the cache
_LONG_SERIES = 2**16  # steps, from which they outgrow the cache
_FORGOTTEN = 1e-12  # a correlation
_MAX_STAND_INS = 8  # per step; this binds only where the excess kurtosis of a step is a few hundredths


def simulate_jumps(
    acf: Callable[[Array], Array], length: int, marginal: Marginal, kernel: Kernel, rng: np.random.Generator
) -> Array:
    """One series, where `acf` takes lags in steps."""
    lags = kernel.lags(length)
    rho = acf(lags / kernel.per_step)
    step_area = max(float(1 - rho[kernel.per_step]), 1e-16)
    large, cumulants = marginal.split(step_area)
    living = _LivingJumps(lags, kernel.phases(rng), rng)
    living.add_spanning(marginal, rho[-1])
    edge, interior = slice_areas(rho, np.diff(lags))
    if marginal.is_count:
        # Slices that hold several jumps are drawn whole, so that the cost does not grow with the counts.
        is_crowded = large.rate * interior > 2
        living.add_slices(marginal, edge, interior * is_crowded)
        living.add_jumps(large, 0 * edge, interior * ~is_crowded)
        return kernel.read(*living.sums())
    stand_ins, mean, variance = _stand_ins(cumulants, _MAX_STAND_INS / step_area)
    living.add_jumps(large, edge, interior)
    living.add_jumps(stand_ins, edge, interior)
    normal = _gaussian_process(kernel.covariance(lags, rho - rho[-1]), rng)[:length]
    return kernel.read(*living.sums()) + kernel.steady_share * mean * (1 - rho[-1]) + math.sqrt(variance) * normal


class _LivingJumps:
    """The change, at each instant, in the sum of the jumps that are alive. Lifetimes are among `lags`.

    `edge` and `interior` are as in `slice_areas`: of what is alive at the first instant, and of what is born later.
    """

    def __init__(self, lags: Array, phases: Array, rng: np.random.Generator) -> None:
        self.lags = lags
        self.phases = phases
        self.rng = rng
        self.n = int(lags[-1]) + 1
        self.steady = np.zeros(self.n + 1)
        self.wave = np.zeros(self.n + 1, complex) if len(phases) > 1 else None

    def sums(self) -> tuple[Array, Array | None]:
        return np.cumsum(self.steady[:-1]), None if self.wave is None else np.cumsum(self.wave[:-1])

    def add_spanning(self, marginal: Marginal, area: float) -> None:
        by_phase = marginal.draw(np.full(len(self.phases), area / len(self.phases)), self.rng)
        self.steady[0] += by_phase.sum()
        if self.wave is not None:
            self.wave[0] += by_phase @ self.phases

    def add_slices(self, marginal: Marginal, edge: Array, interior: Array) -> None:
        """Only without a cycle."""
        spacing = np.diff(self.lags)
        from_start = marginal.draw(np.repeat(edge / spacing, spacing), self.rng)
        self.steady[0] += from_start.sum()
        self.steady[1:-1] -= from_start
        for k in np.flatnonzero(interior):
            lifetime = self.lags[k + 1]
            values = marginal.draw(np.broadcast_to(interior[k], self.n - 1), self.rng)
            self.steady[1:-1] += values
            self.steady[lifetime + 1 : -1] -= values[: self.n - 1 - lifetime]

    def add_jumps(self, jumps: Jumps, edge: Array, interior: Array) -> None:
        if not jumps.rate:
            return
        old = np.repeat(*self._count_by_area(jumps.rate, edge))
        deaths = self.rng.integers(self.lags[old], self.lags[old + 1]) + 1
        self._add(jumps, np.zeros_like(deaths), deaths)

        areas, counts = self._count_by_area(jumps.rate * (self.n - 1), interior)
        # Births are spread over one stretch of time after another, each of which fits the cache.
        ends = np.append(np.arange(1, self.n, _LONG_SERIES), self.n)
        by_stretch = self.rng.multinomial(counts, np.diff(ends) / (self.n - 1)).T if len(ends) > 2 else [counts]
        for (first, last), own_counts in zip(pairwise(ends), by_stretch, strict=False):
            lifetimes = np.repeat(self.lags[areas + 1], own_counts)
            for chunk in row_chunks(len(lifetimes), 1, _JUMPS_AT_ONCE):
                births = self.rng.integers(first, last, len(lifetimes[chunk]))
                self._add(jumps, births, np.minimum(births + lifetimes[chunk], self.n))

    def _count_by_area(self, rate: float, areas: Array) -> tuple[Array, Array]:
        """The indices of the areas that hold jumps, and how many each holds."""
        total = areas.sum()
        # One multinomial stops at the longest lifetime, where a Poisson count for each would visit them all.
        counts = self.rng.multinomial(self.rng.poisson(rate * total), areas / (total or 1))
        occupied = np.flatnonzero(counts > 0)
        return occupied, counts[occupied]

    def _add(self, jumps: Jumps, births: Array, deaths: Array) -> None:
        sizes = jumps.draw(len(births), self.rng).astype(float, copy=False)
        np.add.at(self.steady, births, sizes)
        np.subtract.at(self.steady, deaths, sizes)
        if self.wave is not None:
            turned = sizes * self.rng.choice(self.phases, len(sizes))
            np.add.at(self.wave, births, turned)
            np.subtract.at(self.wave, deaths, turned)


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


def _gaussian_process(covariance: Array, rng: np.random.Generator) -> Array:
    """Circulant embedding. The covariance ends at zero, so any padding keeps it valid."""
    n = len(covariance)
    if n > _LONG_SERIES:
        reach = n - int(np.argmax(np.abs(covariance[::-1]) > _FORGOTTEN * covariance[0]))
        if 4 * reach < n:
            return _filtered_noise(covariance[:reach], n, rng)
    half = fft.next_fast_len(n, real=True)
    noise = rng.standard_normal(2 * half + 2).view(complex)
    noise[::half] *= math.sqrt(2)  # the first and last frequency have no imaginary part
    noise *= _amplitudes(covariance, half) * math.sqrt(half)
    return np.fft.irfft(noise)[:n]


def _filtered_noise(covariance: Array, n: int, rng: np.random.Generator) -> Array:
    """The same law for a short memory, in blocks that fit the cache."""
    half = fft.next_fast_len(max(len(covariance), 512), real=True)
    weights = np.fft.fftshift(np.fft.irfft(_amplitudes(covariance, half)))
    size = 4 * len(weights)
    response = np.fft.rfft(weights, size)
    series = np.empty(n)
    noise = rng.standard_normal(size)
    for first in range(0, n, size - len(weights)):
        block = np.fft.irfft(np.fft.rfft(noise) * response)[len(weights) :][: n - first]
        series[first : first + len(block)] = block
        noise[: len(weights)] = noise[-len(weights) :]
        rng.standard_normal(out=noise[len(weights) :])
    return series


def _amplitudes(covariance: Array, half: int) -> Array:
    """The root of the spectrum, on a circle of 2 · `half` steps."""
    return np.sqrt(np.maximum(np.fft.hfft(covariance, 2 * half)[: half + 1], 0))
