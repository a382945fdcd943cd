"""Draw the values that a series lacks, given those that it has.

    missing values = best linear prediction + error

The prediction uses the whole series. The error is one that the same prediction makes in a long simulation, at an
*analogue*: a place where the values beside the gap are like the real ones. So it has the model's own jumps, skew and
dependence on the level. That is exact for a Gaussian trawl, whose errors are independent of what was seen, and for a
Markov one wherever the match is exact.
"""

from collections.abc import Iterator

import numpy as np

from sktre.data.validation import Array
from sktre.trawl.jumps import simulate_jumps
from sktre.trawl.kriging import JITTER, best_linear
from sktre.trawl.process import Process

_LEAST_ANALOGUES = 48  # for each process. With fewer, a place would be chosen for what comes after it
_PLACES_PER_ANALOGUE = 160
# Which of the known values on each side of a gap predict it in the simulation: all the near ones, and some far.
_NEIGHBOURS = np.unique(np.geomspace(1, 256, 36).astype(int))


def draw_missing(processes: list[Process], series: Array, n_each: int, rng: np.random.Generator, n_last: int) -> Array:
    """`n_each` draws of the last `n_last` NaN in `series`, under each process: `(len(processes), n_each, n_last)`."""
    mean, sd = np.transpose([process.marginal.moments() for process in processes])[..., None]
    covariance = np.array([process.covariance(len(series)) for process in processes])
    missing = np.flatnonzero(np.isnan(series))[-n_last:]
    z = (series - mean) / sd
    prediction = best_linear(covariance, z)[:, None, missing]

    gaps = list(_gaps(series, missing))
    n_analogues = max(n_each, _LEAST_ANALOGUES)
    n_places = n_analogues * _PLACES_PER_ANALOGUE
    reach = max(np.ptp(np.r_[gap, neighbours]) for gap, neighbours in gaps)
    simulated = np.array([process.simulate(n_places + reach, simulate_jumps, rng) for process in processes])
    library = _Library((simulated - mean) / sd, covariance, n_places)

    errors = np.zeros((len(processes), n_each, len(missing)))
    chance = np.empty(errors.shape)
    for gap, neighbours in gaps:
        beside = np.intersect1d([gap[0] - 1, gap[-1] + 1], neighbours)
        first = min(gap[0], neighbours[0])
        places = library.analogues(z[:, beside], beside - first, n_analogues, rng)[:, :n_each]
        weights = library.weights(gap, neighbours)
        own = library.at(places, gap - first) - library.at(places, neighbours - first) @ weights
        # Earlier gaps have been drawn, and their errors carry over.
        was_drawn = np.isnan(series[neighbours])
        carried = errors[..., np.searchsorted(missing, neighbours[was_drawn])] @ weights[:, was_drawn]
        errors[..., np.searchsorted(missing, gap)] = own + carried
        chance[..., np.searchsorted(missing, gap)] = rng.random((*errors.shape[:2], 1))

    draws = mean[..., None] + sd[..., None] * (prediction + errors)
    if all(process.is_count for process in processes):  # one uniform for a whole gap, as for a jump that lives on
        return np.maximum(np.floor(draws + chance), 0)
    return np.abs(draws) if processes[0].marginal.is_positive and np.nanmin(series) >= 0 else draws


class _Library:
    """A long simulation of each process, in its standard units. A *place* is where a stretch of it starts."""

    def __init__(self, simulated: Array, covariance: Array, n_places: int) -> None:
        self.simulated = simulated
        self.covariance = covariance
        self.n_places = n_places
        self.rough = simulated.astype(np.float32)
        self.ties = np.linspace(0, 1e-4, n_places, dtype=np.float32)

    def analogues(self, values: Array, offsets: Array, count: int, rng: np.random.Generator) -> Array:
        """For each process, in random order, the `count` places where those `offsets` are nearest to `values`."""
        distance = np.tile(rng.permutation(self.ties), (len(values), 1))
        for offset, value in zip(offsets, values.T.astype(np.float32), strict=True):
            distance += (self.rough[:, offset : offset + self.n_places] - value[:, None]) ** 2
        return rng.permuted(np.argpartition(distance, count, axis=1)[:, :count], axis=1)

    def at(self, places: Array, offsets: Array) -> Array:
        return self.simulated[np.arange(len(places))[:, None, None], places[..., None] + offsets]

    def weights(self, gap: Array, neighbours: Array) -> Array:
        """Of the best linear prediction of `gap` from `neighbours`: `(n_processes, len(neighbours), len(gap))`."""
        among = self.covariance[:, np.abs(neighbours[:, None] - neighbours)]
        among += JITTER * self.covariance[:, :1, None] * np.eye(len(neighbours))
        return np.linalg.solve(among, self.covariance[:, np.abs(neighbours[:, None] - gap)])


def _gaps(series: Array, missing: Array) -> Iterator[tuple[Array, Array]]:
    """The times of each run of `missing`, and of its neighbours: seen ones, and before it those drawn already."""
    seen = np.flatnonzero(~np.isnan(series))
    known = np.union1d(seen, missing)
    for gap in np.split(missing, np.flatnonzero(np.diff(missing) > 1) + 1):
        before = np.searchsorted(known, gap[0]) - _NEIGHBOURS[::-1]
        after = np.searchsorted(seen, gap[-1]) + _NEIGHBOURS - 1
        yield gap, np.r_[known[before[before >= 0]], seen[after[after < len(seen)]]]
