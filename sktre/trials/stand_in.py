"""A quick stand-in for one group's likelihood, which the chains of a population evaluate a million times.

    log L(θ) ≈ log envelope(θ) − log prior(θ) + the median log weight of the nearest points in a bank

The bank's points are drawn from the envelope, and weighed by the learned likelihood itself. So the stand-in has the
likelihood's edges, and errs only by what the envelope misses between neighbours.
"""

from functools import cached_property
from typing import Self

import numpy as np
from scipy.spatial import KDTree
from scipy.special import softmax

from sktre._saving import learned
from sktre.data.validation import Array
from sktre.posterior.scores import to_scores
from sktre.sampling.smc import StudentT
from sktre.sequential.normals import widened
from sktre.sequential.posterior import LocalPosterior
from sktre.sequential.proposal import Proposal
from sktre.sequential.sampler import over_reference
from sktre.trials.summed import SummedTrials

_BANK = 4096
_NEIGHBOURS = 3
_HEADROOM = 0.5  # nats
_WIDE = 6.0  # in variance, for a third of the bank: a population can pull a group far from its own posterior


@learned("stand_in")
class StandIn:
    """`z` is the bank, with its `log_weight` over the envelope, and its `share` of the group's own posterior."""

    summed: SummedTrials
    envelope: Proposal
    z: Array
    log_weight: Array
    share: Array

    @classmethod
    def of(cls, posterior: LocalPosterior, rng: np.random.Generator) -> Self:
        envelope = posterior.envelope
        wide = widened(envelope, _WIDE).with_prior(envelope.draw_standard(64, rng))
        both = Proposal.pooled([envelope, wide], [2, 1])
        z = both.draw_standard(_BANK, rng)
        log_density = over_reference(envelope.transform, posterior.ratio, z) - posterior.log_normaliser
        assert isinstance(posterior.ratio, SummedTrials)
        return cls(
            posterior.ratio, envelope, z, log_density - envelope.log_ratio(z), softmax(log_density - both.log_ratio(z))
        )

    def __call__(self, z: Array) -> Array:
        """The log of the group's own posterior over the reference, at `(m, d)`."""
        _, nearest = self._tree.query(self._white(z), k=_NEIGHBOURS, eps=0.5)
        guesses = self.envelope.log_ratio(z)[:, None] + self.log_weight[nearest]
        # Far out, where points are few and weights large, a guess could make a peak that traps a chain.
        return np.minimum(np.median(guesses, axis=1), self._log_density[nearest].max(axis=1) + _HEADROOM)

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        """Roughly from the group's own posterior."""
        return self.z[rng.choice(len(self.z), n, p=self.share)]

    def _white(self, z: Array) -> Array:
        return to_scores(self.envelope.transform, z) @ self._whitening

    @cached_property
    def _log_density(self) -> Array:
        return self.envelope.log_ratio(self.z) + self.log_weight

    @cached_property
    def _whitening(self) -> Array:
        root = StudentT.fit(to_scores(self.envelope.transform, self.z)[None]).root[0]
        return np.linalg.inv(root).T

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._white(self.z))
