"""The two sides of the ratio, each learned from the runs near the data.

    likelihood's:  log r = log q(x | θ)
    posterior's:   log r = log q(θ | x) − log design(θ)

The design is the distribution of all the runs' θ. A likelihood does not depend on it, so its runs may be chosen by
their θ. The posterior's may be chosen by their x. `log_terms` leaves the design out, and is `(n, m)` for `z`
`(n, m, d)`: m points for each of the n rows that were `read`.
"""

from collections.abc import Callable
from typing import Any, Protocol, Self

import numpy as np

from sktre._saving import learned
from sktre.data.validation import Array
from sktre.factors.telescope import Telescope
from sktre.likelihood.density import Likelihood, Rows
from sktre.parameters.transform import Transform
from sktre.posterior.pieces import in_pieces
from sktre.posterior.scores import to_scores

_MOST_SKEW = 1.5
_FARTHEST = 1e3


class Side(Protocol):
    def read(self, x: Array) -> Any:
        """All that depends on x alone."""

    def log_terms(self, rows: Any, z: Array) -> Array: ...


@learned("zoom")
class Zoom:
    """Coordinates in which the runs have unit variance. Where they pile up at an edge, their scores stand in.

    They are not rotated: a parameter often moves only the curve, or only the noise, and a rotation would hide that.
    """

    transform: Transform
    is_skewed: Array
    mean: Array
    sd: Array

    @classmethod
    def fit(cls, transform: Transform, z: Array) -> Self:
        is_skewed = np.abs(((z - z.mean(axis=0)) ** 3).mean(axis=0)) > _MOST_SKEW * z.std(axis=0) ** 3
        values = np.where(is_skewed, to_scores(transform, z), z)
        return cls(transform, is_skewed, values.mean(axis=0), np.where(np.ptp(z, axis=0) > 0, values.std(axis=0), 1))

    def __call__(self, z: Array) -> Array:
        if self.is_skewed.any():
            z = np.where(self.is_skewed, to_scores(self.transform, z), z)
        return ((z - self.mean) / self.sd).clip(-_FARTHEST, _FARTHEST)


@learned("likelihood_side")
class LikelihoodSide:
    zoom: Zoom
    likelihood: Likelihood

    def read(self, x: Array) -> Rows:
        return self.likelihood.read(x)

    def log_terms(self, rows: Rows, z: Array) -> Array:
        return self.likelihood.log_likelihood(rows, self.zoom(z))

    def trial_terms(self, x: Array) -> Callable[[Array], Array]:
        terms = self.likelihood.trial_terms(x)
        return lambda theta: terms(self.zoom(self.zoom.transform.to_standard(theta)[0]))


@learned("posterior_side")
class PosteriorSide:
    telescope: Telescope

    def read(self, x: Array) -> Array:
        return self.telescope.factors.encode(x)

    def log_terms(self, rows: Array, z: Array) -> Array:
        return in_pieces(lambda piece: self.telescope.logits(rows, piece, np.float32), z).sum(axis=-1, dtype=float)
