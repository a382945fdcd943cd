"""One step of the search for a posterior: from all the runs so far, the next aim or the answer."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sktre.data.simulations import explain_failures
from sktre.data.validation import Array, finite_rows
from sktre.sequential.accuracy import marginal_errors
from sktre.sequential.fitting import FULL, PILOT, fit_ratio
from sktre.sequential.misfit import Misfit, columns_to_set_aside, misfit_of
from sktre.sequential.neighbourhood import Neighbourhood
from sktre.sequential.posterior import LocalPosterior
from sktre.sequential.proposal import Proposal
from sktre.sequential.region import Region
from sktre.sequential.runs import Runs
from sktre.sequential.sampler import smc_scores
from sktre.sequential.schedule import Aim

_LEAST_RUNS = 18  # that did not fail, so that a fit can hold some out
_FINAL_PARTICLES = 3000
_MOST_FREE_ROUNDS = 4
_FREE_ROUND_RUNS = 150


class Answer(NamedTuple):
    """`errors` are each marginal's, in sds. The columns in `set_aside` and `misfit` are those of the features."""

    posterior: LocalPosterior
    errors: Array
    set_aside: Array
    misfit: Misfit


@dataclass(frozen=True)
class Search:
    """`features` are those of the `runs`, and `observed` those of the data."""

    runs: Runs
    features: Array
    observed: Array
    is_condition: Array
    robust: bool

    def next_aim(self, last: Aim, rng: np.random.Generator) -> Aim:
        """From the runs in the region of the `last` aim. While nearly all fail, that stays as it is."""
        return last if 0 < self.n_succeeded < _LEAST_RUNS else self._aimed(last, rng)

    def first_aim(self, aim: Aim, rng: np.random.Generator) -> Aim:
        """Runs that were handed in may hold enough near the posterior to close in on it for nothing."""
        for _ in range(_MOST_FREE_ROUNDS):
            aim = self.next_aim(aim, rng)
            n_near = (Region.of(aim.proposal).contains(self._z) & finite_rows(self.features)).sum()
            if aim.is_settled or n_near < _FREE_ROUND_RUNS:
                break
        return aim

    def answer(self, last: Aim, rng: np.random.Generator) -> Answer:
        runs, set_aside = self._without_wild(self.neighbourhood(last))
        ratio, line_ups = fit_ratio(runs, last.covered, FULL, rng)
        y, _ = smc_scores(ratio, ratio.design, _FINAL_PARTICLES, rng)
        errors = marginal_errors(ratio, line_ups, runs, y, last.covered)
        misfit = misfit_of(runs)
        kept = np.delete(np.arange(self.observed.size), set_aside)
        return Answer(LocalPosterior.around(ratio, y, rng), errors, set_aside, misfit._replace(wild=kept[misfit.wild]))

    @property
    def n_succeeded(self) -> int:
        return int(finite_rows(self.features).sum())

    def neighbourhood(self, aim: Aim) -> Neighbourhood:
        if self.n_succeeded < _LEAST_RUNS:
            advice = "Simulate more." if self.n_succeeded else explain_failures(self.features)
            raise ValueError(
                f"Only {self.n_succeeded} of the {len(self.runs):,} runs are free of NaN and infinity, and a posterior "
                f"needs {_LEAST_RUNS}. {advice}"
            )
        design = Proposal.pooled(self.runs.proposals, self.runs.sizes)
        runs = Neighbourhood(self._z, self.features, self.observed, self.is_condition, design, Region.of(aim.proposal))
        if runs.by_theta.sum() < _LEAST_RUNS:
            runs = replace(runs, region=Region.of(Proposal.prior(design.transform)))
        return runs

    def _aimed(self, last: Aim, rng: np.random.Generator) -> Aim:
        runs, _ = self._without_wild(self.neighbourhood(last))
        return Aim.at(fit_ratio(runs, last.covered, PILOT, rng)[0], runs.design, last.proposal, rng)

    def _without_wild(self, runs: Neighbourhood) -> tuple[Neighbourhood, Array]:
        """The columns that are set aside come second. They are chosen afresh in every round."""
        set_aside = columns_to_set_aside(runs) if self.robust else np.arange(0)
        return runs.without(set_aside), set_aside

    @cached_property
    def _z(self) -> Array:
        return self.runs.proposals[0].transform.to_standard(self.runs.theta)[0]
