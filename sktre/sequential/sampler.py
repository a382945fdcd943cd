"""Draws from the prior times any ratio: by SMC while its shape is unknown, and then by rejection from normals."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from sktre.data.validation import Array
from sktre.parameters.transform import Transform
from sktre.posterior.scores import from_scores, log_normal, log_prior_ratio, spread_scores
from sktre.sampling.smc import temper
from sktre.sequential.proposal import Proposal

type LogRatio = Callable[[Array], Array]  # over the prior, at points (m, d) in its support


def over_reference(transform: Transform, log_ratio: LogRatio, z: Array) -> Array:
    """The prior times the ratio, at any points."""
    total = log_prior_ratio(transform, z)
    if (inside := total > -np.inf).any():
        total[inside] += np.nan_to_num(log_ratio(z[inside]), nan=-np.inf, neginf=-np.inf)
    return total


def smc_scores(log_ratio: LogRatio, start: Proposal, n: int, rng: np.random.Generator) -> tuple[Array, float]:
    """`n` draws of y, and their effective sample size."""
    transform = start.transform

    def log_target(y: Array, rows: Array) -> Array:
        return over_reference(transform, log_ratio, from_scores(transform, y[0]))[None] + log_normal(y)

    y, ess = temper(log_target, _Start(start), n, rng)
    return y[0], float(ess[0])


class _Start(NamedTuple):
    """A proposal as the start of SMC, for its one target."""

    proposal: Proposal

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return spread_scores(self.proposal.transform, self.proposal.draw_standard(size, rng), rng)[None]

    def log_density(self, y: Array) -> Array:
        return self.proposal.log_ratio(from_scores(self.proposal.transform, y)) + log_normal(y)

    def take(self, rows: Array) -> Self:
        return self
