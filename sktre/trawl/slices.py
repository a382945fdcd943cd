"""The exact algorithm, quadratic in the length.

Cut the plane into the slices that are seen from time i to time i + l only. With b_l = ρ(l) − ρ(l + 1),
their area is b_l − b_(l+1) in the interior, b_l at either end of the series, and ρ(n − 1) for the one that
spans it. Add each slice's value at i, subtract it after i + l, and take the running sum.
"""

import numpy as np

from sktre.data.validation import Array
from sktre.trawl.marginals import Marginal

MAX_LENGTH = 20_000  # 200 million slices: seconds for one series
_BLOCK = 8192  # slices drawn at once, so that the temporaries stay in the cache


def slice_areas(rho: Array) -> tuple[Array, Array]:
    """By lifetime l = 0, ..., n − 2: the area of a slice at an end, and of one that starts at a given time.

    The last of the latter also holds all that live longer, which the series cannot tell apart.
    """
    edge = np.maximum(rho[:-1] - rho[1:], 0)  # rounding can break monotony and convexity
    interior = edge.copy()
    interior[:-1] -= edge[1:]
    return edge, np.maximum(interior, 0)


def simulate_slices(rho: Array, marginal: Marginal, rng: np.random.Generator) -> Array:
    """One series with the autocorrelation `rho` at lags 0, ..., n − 1."""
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
