"""The posterior of one θ given its trials, from any model that was fitted on single trials."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from sktre.data.messages import warn
from sktre.data.rows import evenly_spaced
from sktre.data.validation import Array
from sktre.parameters.prior import Prior
from sktre.parameters.transform import Transform
from sktre.posterior.amortized import AmortizedPosterior
from sktre.posterior.scores import from_scores, log_prior_ratio, spread_scores
from sktre.posterior.support import BeyondSimulationsError
from sktre.posterior.telescope import LearnedPrior, TelescopePosterior
from sktre.sequential.posterior import LocalPosterior
from sktre.sequential.proposal import Proposal
from sktre.sequential.sampler import smc_scores
from sktre.trials.summed import Parabolas, SummedTrials
from sktre.trials.trust import Trust

MORE_SIMULATIONS = "Simulate more, use LikelihoodEstimator, or spend the runs on these data with infer(trials=...)."

_PARTICLES_PER_PARAMETER = 64
_PROBES = 768
_PRIOR_DRAWS = 8192
_UNSIMULATED = 3  # runs that the thinnest part of the prior held
_MOST_UNSIMULATED = 0.25
_SINGLE_TRIALS = 24
_SINGLE_DRAWS = 256
_NORMALISER_POINTS = 96
_LEAST_POWER = 0.8  # that goes without a warning


@dataclass(frozen=True)
class Pooling:
    """`transform` is that of the distribution from which the `n_simulations` of `amortized` were drawn."""

    amortized: AmortizedPosterior
    transform: Transform
    n_simulations: int

    @classmethod
    def of(cls, amortized: AmortizedPosterior, names: list[str], n_simulations: int) -> Self:
        assert isinstance(amortized, TelescopePosterior)
        drawn_from = amortized.transform.proposal or Prior(LearnedPrior(amortized), names=names)
        return cls(amortized, Transform.build(drawn_from, drawn_from.sample(2, 0), names, ...), n_simulations)

    def posterior(self, trials: Array) -> LocalPosterior:
        rng = np.random.default_rng(0)
        summed = SummedTrials(self.amortized, trials, self.transform, self._trust(trials), self._floor)
        y = particles(summed, Proposal.prior(self.transform), rng)
        if len(trials) and self.amortized.needs_normalisers:
            z = from_scores(self.transform, y[:_NORMALISER_POINTS])
            theta = np.tile(self.transform.from_standard(z), (len(trials), 1, 1))
            gaps = self.amortized.information(theta, trials).sum(axis=-1) - summed.each(z)
            summed = replace(summed, normalisers=Parabolas.through(z, gaps.sum(axis=0)))
            y = particles(summed, Proposal.prior(self.transform), rng)
        if (summed.shortfall(from_scores(self.transform, y)) > 0).mean() > _MOST_UNSIMULATED:
            raise BeyondSimulationsError(
                "Together, these trials point to parameters so far in the prior's tail that none like them were "
                "simulated. Move the prior toward them, or use infer(trials=...)."
            )
        return LocalPosterior.around(summed, y, rng, _PROBES)

    def _trust(self, trials: Array) -> Trust:
        if not len(trials):
            return Trust(1.0)
        if (power := self.amortized.likelihood_power) is not None:
            trust = Trust.of_likelihood(len(trials), self.n_simulations)
            return replace(trust, power=power * trust.power)
        draws = self.amortized.all_draws(trials[evenly_spaced(len(trials), _SINGLE_TRIALS)], _SINGLE_DRAWS, None)
        rng = np.random.default_rng(0)
        single = spread_scores(self.transform, self.transform.to_standard(draws)[0], rng)
        prior = spread_scores(self.transform, self._prior_draws, rng)
        if self.transform.is_independent:  # known exactly
            prior = (prior - prior.mean(axis=0)) @ np.linalg.inv(np.linalg.cholesky(np.atleast_2d(np.cov(prior.T)))).T
        return Trust.of_ratio(len(trials), self.n_simulations, single, prior)

    @cached_property
    def _prior_draws(self) -> Array:
        return Proposal.prior(self.transform).draw_standard(_PRIOR_DRAWS, np.random.default_rng(0))

    @cached_property
    def _floor(self) -> float:
        log_density = log_prior_ratio(self.transform, self._prior_draws) + self.transform.log_reference(
            self._prior_draws
        )
        thinnest = np.quantile(log_density, min(_UNSIMULATED / self.n_simulations, 0.01))
        return float(thinnest - 0.1 - max(np.log(self.n_simulations / _UNSIMULATED / _PRIOR_DRAWS), 0))


def particles(summed: SummedTrials, start: Proposal, rng: np.random.Generator) -> Array:
    """Just enough scores to shape an envelope, since each costs a pass over the trials."""
    return smc_scores(summed, start, _PARTICLES_PER_PARAMETER * max(len(start.transform.axes), 3), rng)[0]


def warn_if_widened(summed: SummedTrials) -> None:
    trust = summed.trust
    faults = [f"the posterior is {trust.power**-0.5:.1f} times as wide as the exact one"] * (trust.power < _LEAST_POWER)
    if not trust.is_whole:
        assert trust.projection is not None
        name = summed.transform.names[np.diag(trust.projection).argmin()]
        faults.append(f"{name!r}, of which one trial says little, stays near its prior")
    if faults:
        count = len(summed.trials)
        warn(
            f"Pooling {count:,} trials adds up the estimator's error {count:,} times. To allow for that, "
            f"{', and '.join(faults)}. {MORE_SIMULATIONS}"
        )
