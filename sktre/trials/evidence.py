"""The evidence of a model, p(data) = ∫ prior(θ) p(data | θ) dθ, from the runs near its posterior.

Two likelihoods are learned, each from half of the runs. If their logs differ with variance v on a run, then on T
trials each falls short of the truth by T v / 4 nats on average, and their mean has an error of variance T v / 4.
"""

from typing import NamedTuple

import numpy as np

from sktre.data.rows import evenly_spaced
from sktre.data.validation import Array, finite_rows
from sktre.features.scaling import ColumnScaler
from sktre.likelihood.density import Likelihood
from sktre.sequential.fitting import FULL, likelihood_side
from sktre.sequential.misfit import LEVEL, misfit_of
from sktre.sequential.neighbourhood import Neighbourhood
from sktre.sequential.posterior import LocalPosterior
from sktre.sequential.sampler import smc_scores
from sktre.trials.fit import distribution_p
from sktre.trials.summed import SummedTrials
from sktre.trials.trust import Trust

_COMPARED_RUNS = 1000
_ROUNDING = 1e-6
_UNSEEN_ERROR = 2.0  # nats
_PARTICLES = 1000
_MONTE_CARLO_ERROR = 0.02
_MIXTURE_VARIANCE = 0.003  # of the log density of one value, where a mixture stands in for a smooth law


class Evidence(NamedTuple):
    """`fits` tells whether the data look like the model's runs near its posterior."""

    log_evidence: float
    error: float
    fits: bool


def evidence_of(runs: Neighbourhood, are_trials: bool, rng: np.random.Generator) -> Evidence:
    is_scored = ~runs.is_condition
    is_whole = (runs.x[runs.succeeded] % 1 == 0).all(axis=0)
    is_varying = ColumnScaler.fit(runs.x[runs.by_theta]).gain > 0
    if ((np.abs(runs.observed - runs.observed.round()) > _ROUNDING) & is_whole & is_varying & is_scored).any():
        return Evidence(-np.inf, 0.0, False)  # a fraction, from a model of counts

    answered = runs.observed[finite_rows(runs.observed)]
    is_changed = ~np.isclose(answered, runs.x[runs.by_theta][0], rtol=_ROUNDING, atol=0)
    n_unseen = int((is_changed & is_scored & ~is_varying).sum())
    # Columns that θ does not move count too, since a rival may explain them otherwise.
    if (is_varying & is_scored).any():
        evidence, likelihood = _of_columns(runs, np.flatnonzero(is_varying & is_scored), are_trials, rng)
        n_unseen += int(likelihood.noise.is_lumped(answered[:, likelihood.columns]).sum())
    else:
        evidence = _of_constants(runs)
    # A value that no run gave is at most about as likely as one run, and may be far less so.
    log_evidence = evidence.log_evidence - n_unseen * np.log(runs.by_theta.sum())
    error = np.hypot(evidence.error, n_unseen * _UNSEEN_ERROR)
    return Evidence(float(log_evidence), float(error), evidence.fits and not n_unseen)


def _of_constants(runs: Neighbourhood) -> Evidence:
    """All that such runs can do is fail, which is taken not to depend on θ."""
    chance = (runs.succeeded.sum() + 0.5) / (len(runs.z) + 1)
    log_chances = np.log(np.where(finite_rows(runs.observed), chance, 1 - chance))
    return Evidence(float(log_chances.sum()), 0.0 if runs.succeeded.all() else _UNSEEN_ERROR, True)


def _of_columns(
    runs: Neighbourhood, columns: Array, are_trials: bool, rng: np.random.Generator
) -> tuple[Evidence, Likelihood]:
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
    return Evidence(float(np.mean(logs) + min(variance, 1)), float(error), fits), sides[0].likelihood
