"""The part of the parameters' space that a round looks at."""

from typing import Self

import numpy as np

from sktre._saving import learned
from sktre.data.validation import Array
from sktre.sequential.normals import widened
from sktre.sequential.proposal import Proposal

_OUTSIDE = 0.005  # of a proposal's mass
_WIDENING = 3.0  # runs from farther out show the slopes more clearly
_PROBES = 4000


@learned("region")
class Region:
    """Where the log density of a widened `proposal` is over `least`."""

    proposal: Proposal
    least: float

    @classmethod
    def of(cls, proposal: Proposal) -> Self:
        if not len(proposal.weight):
            return cls(proposal, -np.inf)
        proposal = widened(proposal, _WIDENING)
        draws = proposal.draw_standard(_PROBES, np.random.default_rng(0))
        return cls(proposal, float(np.quantile(proposal.log_density(draws), _OUTSIDE, method="lower")) - 1e-6)

    def log_taper(self, z: Array) -> Array:
        """Zero inside. Outside, where a likelihood may have peaks of its own making, it falls as the proposal does."""
        if self.least == -np.inf:
            return np.zeros(z.shape[:-1])
        return np.minimum(self.proposal.log_density(z) - self.least, 0)

    def contains(self, z: Array) -> Array:
        return self.log_taper(z) == 0
