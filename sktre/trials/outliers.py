"""The trials that a model calls impossible at the θ that the others point to.

    P(r(x, θ) < ε | θ) ≤ ε,    r = p(x | θ) / p(x)

That is Markov's inequality, so it needs no simulation. One such trial can drag the posterior to where it is possible
after all, so the θ is found with each trial's r kept above ε.
"""

import numpy as np
from scipy.special import logsumexp

from sktre.data.validation import Array
from sktre.posterior.scores import from_scores
from sktre.sequential.proposal import Proposal
from sktre.sequential.sampler import smc_scores
from sktre.trials.summed import SummedTrials

_LEVEL = 0.001  # for all the trials together
_DRAWS = 256
_NEVER = 25.0  # nats below the usual trial


def impossible_trials(summed: SummedTrials, simulated: Proposal) -> Array:
    """Their rows, worst first. `simulated` is where the model was trained."""
    rng = np.random.default_rng(0)
    transform = summed.transform
    log_evidence = logsumexp(summed.each(simulated.draw_standard(_DRAWS, rng)), axis=1, keepdims=True) - np.log(_DRAWS)
    # Rounds simulate so near the posterior that a trial may be as unlikely at every θ.
    log_evidence = np.maximum(log_evidence, np.median(log_evidence) - _NEVER)
    least = np.log(_LEVEL / len(summed.trials))

    def bounded(z: Array) -> Array:
        total = np.logaddexp(summed.each(z) - log_evidence, least).sum(axis=0) - len(summed.trials) * summed.shortfall(
            z
        )
        return summed.trust.power * total + (0 if summed.region is None else summed.region.log_taper(z))

    y, _ = smc_scores(bounded, simulated, _DRAWS, rng)
    log_ratio = np.median(summed.each(from_scores(transform, y)) - log_evidence, axis=1)
    worst_first = np.argsort(log_ratio)
    return worst_first[log_ratio[worst_first] < least]
