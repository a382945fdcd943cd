"""The trials' terms, summed and tempered, as a ratio over the prior."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from sktre._saving import learned
from sktre.data.rows import row_chunks
from sktre.data.validation import Array
from sktre.parameters.transform import Transform
from sktre.posterior.scores import from_scores, log_prior_ratio, to_scores
from sktre.sequential.region import Region
from sktre.trials.trust import Trust

_PAIRS = 2**20


class TrialModel(Protocol):
    def trial_terms(self, x: Array) -> Callable[[Array], Array]:
        """From θ, `(m, d)`, to each trial's log likelihood up to a constant of its own: `(len(x), m)`."""


@learned("parabolas")
class Parabolas:
    """One in each coordinate, added up."""

    mean: Array
    sd: Array
    coefficients: Array

    @classmethod
    def through(cls, z: Array, values: Array) -> Self:
        blank = cls(z.mean(axis=0), z.std(axis=0) + 1e-300, np.zeros(0))
        return replace(blank, coefficients=np.linalg.lstsq(blank._terms(z), values - values.mean())[0])

    def __call__(self, z: Array) -> Array:
        return self._terms(z) @ self.coefficients

    def _terms(self, z: Array) -> Array:
        scores = np.clip((z - self.mean) / self.sd, -6, 6)
        return np.hstack([scores, scores**2, np.ones((len(z), 1))])


@learned("summed_trials")
class SummedTrials:
    """Where the prior's density is below `floor` nothing was simulated, and a ratio would grow without bound.

    `normalisers` stand in for those of factors that are not normalised, which are smooth and dear to evaluate.
    A model from rounds holds in their `region` alone.
    """

    model: TrialModel
    trials: Array
    transform: Transform
    trust: Trust
    floor: float = -np.inf
    normalisers: Parabolas | None = None
    region: Region | None = None

    @property
    def observed(self) -> Array:
        """All the trials, as one row."""
        return self.trials.reshape(1, -1)

    def __call__(self, z: Array) -> Array:
        whole = self._sum(z)
        trust = self.trust
        if trust.projection is None:
            return trust.power * whole + (0 if self.region is None else self.region.log_taper(z))
        scores = trust.centre + (to_scores(self.transform, z) - trust.centre) @ trust.projection
        strong = self._sum(from_scores(self.transform, scores))
        strong = np.where(strong > -np.inf, strong, whole)
        return (trust.power - trust.weak_power) * strong + trust.weak_power * whole

    def each(self, z: Array) -> Array:
        """Each trial's term: `(T, m)`."""
        return self._terms(self.transform.from_standard(z)) if len(self.trials) else np.zeros((0, len(z)))

    def shortfall(self, z: Array) -> Array:
        """How far the prior's log density is below the floor."""
        if self.floor == -np.inf:
            return np.zeros(len(z))
        return np.maximum(self.floor - log_prior_ratio(self.transform, z) - self.transform.log_reference(z), 0)

    def _sum(self, z: Array) -> Array:
        total = np.concatenate(
            [self.each(z[part]).sum(axis=0) for part in row_chunks(len(z), len(self.trials), _PAIRS)]
        )
        total -= len(self.trials) * self.shortfall(z)
        return total if self.normalisers is None else total + self.normalisers(z)

    @cached_property
    def _terms(self) -> Callable[[Array], Array]:
        return self.model.trial_terms(self.trials)
