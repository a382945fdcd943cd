"""The stacked ratio at the data: each side averaged over its members, and then weighed."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from sktre._saving import learned
from sktre.data.validation import Array
from sktre.parameters.transform import Transform
from sktre.posterior.scores import log_prior_ratio
from sktre.sequential.proposal import Proposal
from sktre.sequential.region import Region
from sktre.sequential.sides import LikelihoodSide, PosteriorSide, Side


@learned("stacked_ratio")
class StackedRatio:
    """Each member of a side has left out other runs. `observed` is one row of x.

    The design's log ratio over the prior is kept above `floor`, or dividing by it would blow up a mixture's tails.
    """

    likelihoods: tuple[LikelihoodSide, ...]
    posteriors: tuple[PosteriorSide, ...]
    weights: Array
    observed: Array
    region: Region
    design: Proposal
    floor: float

    @property
    def transform(self) -> Transform:
        return self.design.transform

    def __call__(self, z: Array) -> Array:
        """Up to a constant, for points `(m, d)` in the prior's support."""
        total = np.zeros(len(z))
        for weight, terms in zip(self.weights, (self.likelihood_terms, self.posterior_terms), strict=True):
            if weight:
                total += weight * terms(z).mean(axis=0)
        return total

    def likelihood_terms(self, z: Array) -> Array:
        """`(members, m)`."""
        return self._terms(self.likelihoods, self._rows[0], z) + self.region.log_taper(z)

    def posterior_terms(self, z: Array) -> Array:
        log_design = np.logaddexp(self.design.log_ratio(z), log_prior_ratio(self.transform, z) + self.floor)
        return self._terms(self.posteriors, self._rows[1], z) - log_design

    def _terms(self, members: Sequence[Side], rows: list[Any], z: Array) -> Array:
        return np.concatenate([side.log_terms(own, z[None]) for side, own in zip(members, rows, strict=True)])

    @cached_property
    def _rows(self) -> list[list[Any]]:
        sides: list[Sequence[Side]] = [self.likelihoods, self.posteriors]
        return [[member.read(self.observed) for member in members] for members in sides]
