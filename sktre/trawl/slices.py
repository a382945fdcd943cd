"""The exact algorithm, quadratic in the length.

Cut the plane into the slices that are seen from time i to time i + l only. With b_l = ρ(l) − ρ(l + 1),
their area is b_l − b_(l+1) in the interior, b_l at either end of the series, and ρ(n − 1) for the one that
spans it. Add each slice's value at i, subtract it after i + l, and take the running sum.
"""

from collections.abc import Callable

import numpy as np

from sktre.data.validation import Array
from sktre.trawl.kernel import Kernel
from sktre.trawl.marginals import Marginal

MAX_LENGTH = 20_000  # 200 million slices: seconds for one series
_BLOCK = 8192  # slices drawn at once, so that the temporaries stay in the cache


def slice_areas(rho: Array, spacing: Array | int = 1) -> tuple[Array, Array]:
    """By lifetime l = 0, ..., n − 2: the area of a slice at an end, and of one that starts at a given time.

    The last of the latter also holds all that live longer, which the series cannot tell apart. Where `rho`
    skips lags, `spacing` holds the distances between them, and only the lifetimes that end at one of them have area.
    """
    edge = np.maximum(rho[:-1] - rho[1:], 0)  # rounding can break monotony and convexity
    slope = edge / spacing
    interior = slope.copy()
    interior[:-1] -= slope[1:]
    return edge, np.maximum(interior, 0)


def simulate_slices(
    acf: Callable[[Array], Array], length: int, marginal: Marginal, kernel: Kernel, rng: np.random.Generator
) -> Array:
    """One series, where `acf` takes lags in steps. Each phase has its share of every slice."""
    rho = acf(np.arange(kernel.count_instants(length)) / kernel.per_step)
    phases = kernel.phases(rng)
    by_phase = np.array([_sum_of_slices(rho / len(phases), marginal, rng) for _ in phases])
    return kernel.read(by_phase.sum(axis=0), phases @ by_phase if kernel.swing else None)


def _sum_of_slices(rho: Array, marginal: Marginal, rng: np.random.Generator) -> Array:
    n = len(rho)
    edge, interior = slice_areas(rho)
    from_start = marginal.draw(edge, rng)
    to_end = marginal.draw(edge, rng)
    spanning = marginal.draw(rho[-1:], rng)
    changes = np.concatenate([spanning + from_start.sum(), to_end[::-1] - from_start])

    # Slices that outlive this lag cover less of the trawl than float64 can add to 1.
    n_lags = min(n - 2, int(np.count_nonzero(rho > 1e-18)))
    first = 0
    while first < n_lags:
        width = n - 2 - first
        areas = interior[first:n_lags][: max(1, _BLOCK // width)]
        block = marginal.draw(np.broadcast_to(areas[:, None], (len(areas), width)), rng)
        for lag, row in enumerate(block, first):
            values = row[: n - 2 - lag]
            changes[1 : n - 1 - lag] += values
            changes[lag + 2 :] -= values
        first += len(areas)
    return np.cumsum(changes)
