"""Find the modes of each row's posterior under a learned likelihood.

A sharp likelihood has many false peaks. So a climb starts from anchors, points all over the prior, whose mean curves
are nearest to the row.
"""

from functools import cached_property

import numpy as np

from sktre._saving import learned
from sktre.data.rows import row_chunks
from sktre.data.validation import Array
from sktre.likelihood.density import Likelihood, Rows
from sktre.likelihood.laplace import Laplace, climb
from sktre.likelihood.rough_prior import RoughPrior

_MOST_ANCHORS = 2**14
_ANCHOR_VALUES = 2**20
_N_PARTS = 8  # of the anchors, each of which spans the prior and gives one start
_N_TRIES = 4
_N_SPREAD = 4


@learned("mode_search")
class ModeSearch:
    likelihood: Likelihood
    prior: RoughPrior

    def highest(self, rows: Rows) -> Laplace:
        """From the likeliest start. A row that then fits far worse than noise would is tried from the next ones."""
        starts = self._likely_starts(rows)
        best = climb(self.likelihood, self.prior, rows, starts[:, 0])
        usual_misfit = 1 + 3 * np.sqrt(2 / len(self.likelihood.columns))
        for k in range(1, _N_TRIES):
            if not (poor := np.flatnonzero(best.misfit > usual_misfit)).size:
                break
            other = climb(self.likelihood, self.prior, rows.take(poor), starts[poor, k])
            is_higher = other.log_height > best.log_height[poor]
            for kept, found in zip(best, other, strict=True):
                kept[poor[is_higher]] = found[is_higher]
        return best

    def several(self, rows: Rows) -> Laplace:
        """One approximation from each of several starts, along a second axis. Many may be of one mode."""
        n = len(rows.y)
        starts = np.concatenate([self._likely_starts(rows), np.tile(self.prior.spread(_N_SPREAD), (n, 1, 1))], axis=1)
        k = starts.shape[1]
        found = climb(self.likelihood, self.prior, rows.take(np.arange(n).repeat(k)), np.concatenate(starts))
        return Laplace(*(part.reshape(n, k, *part.shape[1:]) for part in found))

    def _likely_starts(self, rows: Rows) -> Array:
        """The prior's centre and the nearest anchors, likeliest first: `(n, k, d)`."""
        points, curves, half_norm = self._anchors
        part_size = len(points) // _N_PARTS
        nearest = []
        for some in row_chunks(len(rows.y), len(points), 2**18):
            distance = half_norm - rows.y[some].astype(np.float32) @ curves.T
            nearest.append(distance.reshape(-1, _N_PARTS, part_size).argmin(axis=2) + np.arange(_N_PARTS) * part_size)
        centre = np.zeros((len(rows.y), 1, points.shape[1]))
        starts = np.concatenate([centre, points[np.concatenate(nearest)]], axis=1)
        log_posterior = self.likelihood.log_likelihood(rows, starts) + self.prior.log_density(starts)
        return np.take_along_axis(starts, np.argsort(-log_posterior, axis=1)[..., None], axis=1)

    @cached_property
    def _anchors(self) -> tuple[Array, Array, Array]:
        """The points, their curves in the units of `Rows.y`, and half of each curve's sum of squares."""
        likelihood = self.likelihood
        wanted = 32 * 8 ** len(self.prior.limits)
        affordable = 2 ** int(np.log2(_ANCHOR_VALUES // len(likelihood.columns) + 64))
        points = self.prior.spread(min(wanted, affordable, _MOST_ANCHORS // (1 if likelihood.curve.is_rough else 8)))
        usual_conditions = np.zeros((len(points), len(likelihood.conditions)))
        curves = likelihood.mean(np.hstack([points, usual_conditions])).astype(np.float32)
        return points, curves, (curves**2).sum(axis=1) / 2
