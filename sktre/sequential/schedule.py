"""The next round: where to aim it, and how many runs to spend on it."""

from typing import Self

import numpy as np

from sktre._saving import learned
from sktre.data.validation import Array
from sktre.parameters.transform import Transform
from sktre.posterior.scores import from_scores, to_scores
from sktre.sequential.normals import fit_normals, widened, without_spikes
from sktre.sequential.proposal import Proposal
from sktre.sequential.sampler import LogRatio, smc_scores

_PARTICLES = 800
_FLATTENING = 0.4  # the ratio's power in half of the draws, which lifts lesser modes and the ends of ridges
_PRIORS_BULK = 2.0  # in scores
_WIDENING = 1.8
_SETTLED = 1.0  # nats between one proposal and the next
_MOST_SEARCHING = 0.55  # of the budget
_SMALL_ROUND = 0.6  # of the first


@learned("aim")
class Aim:
    """A `proposal` that covers the posterior's draws `covered`, and its divergence from the one before."""

    proposal: Proposal
    covered: Array
    movement: float

    @classmethod
    def at_prior(cls, transform: Transform) -> Self:
        prior = Proposal.prior(transform)
        return cls(prior, prior.draw_standard(_PARTICLES, np.random.default_rng(0)), np.inf)

    @classmethod
    def at(
        cls, ratio: LogRatio, design: Proposal, last: Proposal, rng: np.random.Generator, widening: float = _WIDENING
    ) -> Self:
        transform = design.transform
        y, _ = smc_scores(ratio, design, _PARTICLES, rng)
        flattened, _ = smc_scores(_flattened(ratio, transform, y.mean(axis=0)), design, _PARTICLES, rng)
        both = np.vstack([y, flattened])
        proposal = widened(without_spikes(fit_normals(transform, both)), widening)
        proposal = proposal.with_prior(from_scores(transform, both))
        z = proposal.draw_standard(_PARTICLES, rng)
        movement = np.minimum(proposal.log_ratio(z) - last.log_ratio(z), 20).mean()
        return cls(proposal, from_scores(transform, y), float(movement))

    @property
    def is_settled(self) -> bool:
        return self.movement < _SETTLED


def _flattened(ratio: LogRatio, transform: Transform, centre: Array) -> LogRatio:
    """A flatter ratio loses ground to the prior, so beyond the prior's bulk a tilt holds it near the `centre`."""
    tilt = (1 - _FLATTENING) * (centre - np.clip(centre, -_PRIORS_BULK, _PRIORS_BULK))
    return lambda z: _FLATTENING * ratio(z) + to_scores(transform, z) @ tilt


def round_size(aim: Aim, n_held: int, n_left: int, budget: int) -> int:
    """Small while the posterior moves, and then as large as all before it. `n_held` includes any earlier runs."""
    first = int(max(150 * (budget / 1000) ** 0.85, min(100, budget / 2.5)))
    if not n_held:
        return first
    is_searching = not aim.is_settled and budget - n_left < _MOST_SEARCHING * budget
    size = max(int(_SMALL_ROUND * first), 40) if is_searching else n_held
    return size if size < 0.6 * n_left else n_left
