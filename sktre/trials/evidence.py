"""The evidence of a model, p(data) = ∫ prior(θ) p(data | θ) dθ, from the runs near its posterior.

Two likelihoods are learned, each from half of the runs. If their logs differ with variance v on a run, then on T
trials each falls short of the truth by T v / 4 nats on average, and their mean has an error of variance T v / 4.
"""

from typing import NamedTuple

import numpy as np

from sktre.data.rows import evenly_spaced
from sktre.features.scaling import ColumnScaler
from sktre.likelihood.mixtures import cells_of
from sktre.sequential.fitting import FULL, likelihood_side
from sktre.sequential.misfit import LEVEL, misfit_of
from sktre.sequential.neighbourhood import Neighbourhood
from sktre.sequential.posterior import LocalPosterior
from sktre.sequential.sampler import smc_scores
from sktre.trials.fit import distribution_p
from sktre.trials.summed import SummedTrials
from sktre.trials.trust import Trust

_COMPARED_RUNS = 1000
_PARTICLES = 1000
_MONTE_CARLO_ERROR = 0.02
_MIXTURE_VARIANCE = 0.003  # of the log density of one value, where a mixture stands in for a smooth law


class Evidence(NamedTuple):
    """`fits` tells whether the data look like the model's runs near its posterior."""

    log_evidence: float
    error: float
    fits: bool


def evidence_of(runs: Neighbourhood, are_trials: bool, rng: np.random.Generator) -> Evidence:
    if _is_ruled_out(runs):
        return Evidence(-np.inf, 0.0, False)
    # Columns that θ does not move count too, since a rival may explain them otherwise.
    columns = np.flatnonzero((ColumnScaler.fit(runs.x[runs.by_theta]).gain > 0) & ~runs.is_condition)
    is_first = rng.random(len(runs.z)) < 0.5
    sides = [likelihood_side(runs, half, columns, FULL, rng, are_trials) for half in (is_first, ~is_first)]
    logs = []
    for side in sides:
        summed = SummedTrials(side, runs.observed, runs.design.transform, Trust(1.0), region=runs.region)
        y, _ = smc_scores(summed, runs.design, _PARTICLES, rng)
        logs.append(LocalPosterior.around(summed, y, rng).log_normaliser)

    rows = np.flatnonzero(runs.by_theta)
    rows = rows[evenly_spaced(len(rows), _COMPARED_RUNS)]
    first, second = (side.log_terms(side.read(runs.x[rows]), runs.z[rows, None])[:, 0] for side in sides)
    gaps = (first - second).clip(*np.quantile(first - second, [0.005, 0.995]))
    variance = len(runs.observed) * gaps.var() / 4
    # What the halves lack in common shows in neither.
    is_mixture = sides[0].likelihood.has_components
    shared = variance**2 + is_mixture * runs.observed.size * _MIXTURE_VARIANCE
    error = np.sqrt(max(variance, (logs[0] - logs[1]) ** 2 / 4) + shared + _MONTE_CARLO_ERROR**2)
    fits = distribution_p(runs, summed) >= LEVEL if are_trials else misfit_of(runs).is_absent
    return Evidence(float(np.mean(logs) + min(variance, 1)), float(error), fits)


def _is_ruled_out(runs: Neighbourhood) -> bool:
    """Whether the data hold a value that the simulator never gives: past a common extreme, a fraction, or NaN."""
    for simulated, observed in zip(runs.x[runs.succeeded].T, runs.observed.T, strict=True):
        _, least, most = cells_of(simulated) if np.ptp(simulated) else (0, simulated[0], simulated[0])
        is_fraction = (observed % 1 > 0) & (simulated % 1 == 0).all()
        if ((observed < least) | (observed > most) | is_fraction).any():
            return True
    return bool(np.isnan(runs.observed).any() and runs.succeeded.all())
