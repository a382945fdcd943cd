"""How far each marginal may be from the exact one, in its sds, with no further simulation.

    error² = members² + (0.6 sides)² + (0.5 bias)² + (0.25 change)² + (1 / power − 1) + (4 + 2 pull²) / runs near

The terms are the disagreement between members, and between the two sides; the shift that held-out runs ask for; the
change since the last round; the overconfidence that the weights had to mend; and the scarcity of runs where the
posterior lies. The factors were chosen on 83 calls with known posteriors, so that the estimate is unbiased.

The *pull* is the distance by which the prior has moved the posterior. It is in proportion to the noise's variance,
which n runs fix to √(2 / n) of itself.
"""

import numpy as np
from scipy.special import softmax

from sktre.data.validation import Array
from sktre.posterior.scores import from_scores
from sktre.sampling.smc import effective_size
from sktre.sequential.neighbourhood import Neighbourhood
from sktre.sequential.ratio import StackedRatio
from sktre.sequential.sampler import over_reference
from sktre.sequential.stacking import LineUps

_LEVELS = (np.arange(200) + 0.5) / 200
_USUAL_PARAMETERS = 4
_RIDGE = 10.0  # a slope within one sharp mode says nothing of a shift between modes


def marginal_errors(ratio: StackedRatio, line_ups: LineUps, runs: Neighbourhood, y: Array, earlier: Array) -> Array:
    """From the posterior's scores `y`, and the `earlier` round's draws of z."""
    z = from_scores(ratio.transform, y)
    theta = ratio.transform.from_standard(z)
    posteriors = ratio.posterior_terms(z)
    likelihoods = ratio.likelihood_terms(z) if ratio.likelihoods else 0 * posteriors
    members = ratio.weights[0] * likelihoods + ratio.weights[1] * posteriors
    # The better side's share of the disagreement, if each side is weighed by its precision.
    gap = np.sqrt(ratio.weights.prod()) * (likelihoods - posteriors).mean(axis=0)
    before = ratio.transform.from_standard(earlier)
    change = np.abs(np.quantile(before, _LEVELS, axis=0) - np.quantile(theta, _LEVELS, axis=0)).mean(axis=0)
    in_own_units = _shift(theta, members - members.mean(axis=0)) ** 2
    in_own_units += (0.6 * _shift(theta, np.stack([gap, -gap]))) ** 2 + (0.25 * change) ** 2
    # A discrete parameter may be certain, and then has no sd of its own.
    variance = np.where(np.ptp(theta, axis=0) > 0, theta.var(axis=0), np.inf)
    pull = np.atleast_2d(np.cov(y.T)) @ y.mean(axis=0) / y.std(axis=0)
    overconfidence = 1 / min(ratio.weights.sum(), 1) - 1
    scarcity = (4 + 2 * pull**2) / _runs_near(ratio, runs)
    return np.sqrt(in_own_units / variance + (0.5 * _bias(line_ups, ratio.weights, y)) ** 2 + overconfidence + scarcity)


def _shift(theta: Array, tilts: Array) -> Array:
    """The root mean square of the Wasserstein distances by which the rows of `tilts` move each marginal."""
    order = theta.argsort(axis=0)
    gaps = np.diff(np.take_along_axis(theta, order, 0), axis=0)
    moved = np.cumsum(softmax(tilts, axis=1)[:, order] - 1 / len(theta), axis=1)[:, :-1]
    return np.sqrt(((np.abs(moved) * gaps).sum(axis=1) ** 2).mean(axis=0))


def _bias(line_ups: LineUps, weights: Array, y: Array) -> Array:
    """The shift, beyond chance, that would put the held-out truths at the middle of their line-ups."""
    chances = line_ups.chances(weights)[..., None]
    centred = (line_ups.y - (chances * line_ups.y).sum(axis=2, keepdims=True)) / y.std(axis=0)
    slopes = line_ups.nearness[:, None] * centred[:, :, 0].sum(axis=1)
    information = np.einsum("n,nlmd,nlme->de", line_ups.nearness, chances * centred, centred, optimize=True)
    shifts = slopes @ np.linalg.inv(information + _RIDGE * np.eye(y.shape[1])) @ np.atleast_2d(np.corrcoef(y.T))
    return np.sqrt(np.maximum(shifts.sum(axis=0) ** 2 - 2 * (shifts**2).sum(axis=0), 0))


def _runs_near(ratio: StackedRatio, runs: Neighbourhood) -> float:
    """Their effective number under the posterior. It allows for the volume that many parameters add to a design."""
    z = runs.z[runs.succeeded]
    log_weight = over_reference(ratio.transform, ratio, z) - runs.design.log_ratio(z)
    return max(effective_size(log_weight * min(1, _USUAL_PARAMETERS / z.shape[1]) ** 0.5), 1)
