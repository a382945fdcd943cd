"""The search for a posterior in rounds, where the data are many trials and a run is one."""

from dataclasses import dataclass, replace

import numpy as np

from sktre.data.validation import Array, finite_rows, refuse_failed_trials
from sktre.posterior.scores import from_scores
from sktre.sequential.fitting import FULL, PILOT, Effort, likelihood_side
from sktre.sequential.misfit import Misfit
from sktre.sequential.neighbourhood import Neighbourhood
from sktre.sequential.posterior import LocalPosterior
from sktre.sequential.schedule import Aim
from sktre.sequential.search import Answer, Search
from sktre.trials.fit import distribution_p
from sktre.trials.outliers import impossible_trials
from sktre.trials.pooling import particles
from sktre.trials.summed import SummedTrials
from sktre.trials.trust import LIKELIHOOD_ERROR, LOCAL_ERROR, Trust

_WIDENING = 6.0  # one trial says little, so its slope in θ shows only over a wide range
_PILOT_RUNS = 20_000


@dataclass(frozen=True)
class TrialSearch(Search):
    """It learns the likelihood alone, and what it sets aside or calls wild are trials."""

    def _aimed(self, last: Aim, rng: np.random.Generator) -> Aim:
        runs = self.neighbourhood(last)
        if not len(runs.scored_columns):
            return last
        summed, _ = self._summed(runs, PILOT, rng)
        return Aim.at(summed, runs.design, last.proposal, rng, _WIDENING)

    def answer(self, last: Aim, rng: np.random.Generator) -> Answer:
        runs = self.neighbourhood(last)
        if not len(runs.scored_columns):
            raise ValueError("No column of the runs varies, apart from any conditions. Code each outcome as a value.")
        refuse_failed_trials(~finite_rows(self.observed) & runs.succeeded.all(), "trials")
        summed, set_aside = self._summed(runs, FULL, rng)
        y = np.vstack([particles(summed, runs.design, rng) for _ in range(4)])
        z = from_scores(summed.transform, y)
        kept = np.delete(np.arange(len(self.observed)), set_aside)
        wild = kept[impossible_trials(summed, last.proposal)]
        misfit = Misfit(wild, shape_p=distribution_p(runs, summed))
        beyond = float((~runs.region.contains(z)).mean())
        errors = np.full(y.shape[1], np.hypot(summed.trust.error, 3 * beyond))
        return Answer(LocalPosterior.around(summed, y, rng, 2048), errors, set_aside, misfit)

    def _summed(self, runs: Neighbourhood, effort: Effort, rng: np.random.Generator) -> tuple[SummedTrials, Array]:
        n_near = int(runs.in_region.sum())
        kept = rng.random(len(runs.z)) < (_PILOT_RUNS / n_near if effort.is_pilot else 1)
        side = likelihood_side(runs, kept, runs.scored_columns, effort, rng, may_be_pooled=True)
        side.likelihood.refuse_unlearned(self.observed, "trials")
        trust = Trust.of_likelihood(
            len(self.observed), int((kept & runs.in_region).sum()), LIKELIHOOD_ERROR if effort.is_pilot else LOCAL_ERROR
        )
        summed = SummedTrials(side, self.observed, runs.design.transform, trust, region=runs.region)
        set_aside = np.sort(impossible_trials(summed, runs.region.proposal)) if self.robust else np.arange(0)
        return replace(summed, trials=np.delete(self.observed, set_aside, axis=0)), set_aside
