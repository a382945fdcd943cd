"""Weigh the two sides by how well they pick a held-out run's θ out of a line-up.

    centre = y + step,    decoy = centre + step′,    P(member j is the true θ) ∝ design(y_j) · r(y_j, x)

The steps are symmetric and alike, so the formula is exact, and needs no normaliser (Ceylan and Gutmann, 2018). They
come in many lengths, so that some decoys are as close as the posterior is wide, however sharp that is.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from sktre.data.validation import Array
from sktre.posterior.scores import from_scores, log_normal, log_prior_ratio, spread_scores
from sktre.sequential.neighbourhood import Neighbourhood
from sktre.sequential.sides import Side

_LENGTHS = np.geomspace(0.03, 0.8, 6)  # of the differences between runs
_DECOYS = 11
_SHARES = np.linspace(0, 1, 21)
_POWERS = 0.85 ** np.arange(30)
_BLUNDER = 0.002  # the chance that is left to a wrong pick, so that one run cannot decide
_EVIDENCE = 3.0  # nats, for a power below 1
_WORTH = 2  # independent line-ups that all of a run's are worth


class LineUps(NamedTuple):
    """`(n, lengths, members)`, with the truth first. `terms` has the two sides along a further last axis.

    `nearness` weighs each run, by the rank of its distance from the data.
    """

    y: Array
    log_design: Array
    terms: Array
    nearness: Array

    @classmethod
    def of(cls, runs: Neighbourhood, held_out: Array, sides: Sequence[Side | None], rng: np.random.Generator) -> Self:
        """For the likelihood's side, if any, and the posterior's, neither of which has seen the runs `held_out`."""
        transform = runs.design.transform
        scores = spread_scores(transform, runs.z, rng)
        others = scores[runs.in_region]
        first, second = rng.integers(len(others), size=(2, len(held_out), len(_LENGTHS), 1 + _DECOYS))
        steps = _LENGTHS[:, None, None] * (others[first] - others[second])
        y = scores[held_out, None, None] + steps - steps[:, :, :1]
        z = from_scores(transform, y)
        is_possible = (log_prior_ratio(transform, z) > -np.inf) & runs.region.contains(z)
        is_possible[..., 0] = True

        design = runs.design.log_ratio(z)
        points = z.reshape(len(z), -1, z.shape[-1])
        terms = np.zeros((*design.shape, 2))
        for k, side in enumerate(sides):
            if side is not None:
                terms[..., k] = side.log_terms(side.read(runs.x[held_out]), points).reshape(design.shape)
        terms[..., 1] -= design
        terms = np.where(is_possible[..., None], np.nan_to_num(terms, nan=-1e30, neginf=-1e30), 0)
        distances = np.sort(runs.distance[runs.by_theta])
        nearness = 2 * (1 - np.searchsorted(distances, runs.distance[held_out]) / len(distances)) ** 2
        return cls(y, np.where(is_possible, design + log_normal(y), -np.inf), terms, nearness)

    def chances(self, weights: Array) -> Array:
        return softmax(self.log_design + self.terms @ weights, axis=-1)

    def score(self, weights: Array) -> float:
        """The log chance of picking the truths."""
        return _WORTH * float(self.nearness @ np.log(self.chances(weights)[..., 0] + _BLUNDER).mean(axis=1))


def best_weights(line_ups: LineUps, has_likelihood: bool) -> Array:
    """Of the likelihood's side and the posterior's. They add up to 1, unless that is clearly overconfident."""
    likelihood_shares = _SHARES if has_likelihood else np.zeros(1)
    shares = np.column_stack([likelihood_shares, 1 - likelihood_shares])
    full = max(shares, key=line_ups.score)
    power = max(_POWERS, key=lambda power: line_ups.score(power * full))
    share = max(shares, key=lambda share: line_ups.score(power * share))
    tempered = max(_POWERS[:, None] * share, key=line_ups.score)
    return tempered if line_ups.score(tempered) > line_ups.score(full) + _EVIDENCE else full
