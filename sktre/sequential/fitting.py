"""From the runs so far to the stacked ratio at the data."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn import config_context

from sktre.data.validation import Array
from sktre.factors.base import TrainingSet
from sktre.factors.telescope import Telescope
from sktre.features.scaling import ColumnScaler
from sktre.parameters.axes import Axis
from sktre.parameters.transform import Transform
from sktre.posterior.scores import log_prior_ratio
from sktre.sequential.neighbourhood import Neighbourhood
from sktre.sequential.ratio import StackedRatio
from sktre.sequential.sides import LikelihoodSide, PosteriorSide, Zoom
from sktre.sequential.stacking import LineUps, best_weights
from sktre.training.settings import Settings
lazy from sktre.training.fitting import train_on_columns
lazy from sktre.training.likelihood import train_likelihood
lazy from sktre.training.two_sample import with_success

_FOLDS = 6
_LONG_ROW = 80  # columns
_MOST_HELD_OUT = 400  # for each member
_UNCOVERED = 0.005  # of the last posterior
_FLOOR_MARGIN = 2.0  # nats


class Effort(NamedTuple):
    n_members: int
    passes: int
    is_pilot: bool


PILOT = Effort(1, 22, is_pilot=True)  # enough to aim the next round
FULL = Effort(2, 80, is_pilot=False)


@config_context(transform_output="default")  # for the transformers that are used inside
def fit_ratio(
    runs: Neighbourhood, covered: Array, effort: Effort, rng: np.random.Generator
) -> tuple[StackedRatio, LineUps]:
    """Each member leaves out its own runs, which weigh the sides. `covered` are draws that the design was made for."""
    candidates = rng.permutation(np.flatnonzero(runs.by_theta & runs.by_x))
    size = min(len(candidates) // _FOLDS, _MOST_HELD_OUT)
    columns = runs.scored_columns
    likelihoods = []
    posteriors = []
    parts = []
    for held_out in candidates[: effort.n_members * size].reshape(-1, size):
        kept = ~np.isin(np.arange(len(runs.z)), held_out)
        likelihood = likelihood_side(runs, kept, columns, effort, rng) if len(columns) else None
        likelihoods += [likelihood] if likelihood else []
        posteriors.append(_posterior_side(runs, kept, effort, rng))
        parts.append(LineUps.of(runs, held_out, [likelihood, posteriors[-1]], rng))
    line_ups = LineUps(*map(np.concatenate, zip(*parts, strict=True)))
    weights = best_weights(line_ups, bool(likelihoods))
    over_prior = runs.design.log_ratio(covered) - log_prior_ratio(runs.design.transform, covered)
    floor = float(np.quantile(over_prior, _UNCOVERED)) - _FLOOR_MARGIN
    ratio = StackedRatio(tuple(likelihoods), tuple(posteriors), weights, runs.observed, runs.region, runs.design, floor)
    return ratio, line_ups


def likelihood_side(
    runs: Neighbourhood,
    kept: Array,
    columns: Array,
    effort: Effort,
    rng: np.random.Generator,
    may_be_pooled: bool = False,
) -> LikelihoodSide:
    """Of the `columns`, from those of the `kept` runs that are in the region."""
    rows = kept & runs.by_theta
    zoom = Zoom.fit(runs.design.transform, runs.z[runs.in_region])
    inputs = zoom(runs.z)
    unbounded = replace(zoom.transform, axes=(Axis(bounded=False),) * inputs.shape[1])
    data = _training_set(unbounded, inputs[rows], runs.x[rows])
    failed = kept & runs.in_region & ~runs.succeeded
    data = replace(
        data, failed_z=inputs[failed], failed_x=runs.x[failed], wider_x=runs.x[runs.succeeded & ~runs.in_region]
    )
    conditions = np.flatnonzero(runs.is_condition)
    # Long rows make many steps a pass.
    settings = Settings(max_epochs=max(10, min(effort.passes, effort.passes * _LONG_ROW // len(columns))))
    learned = train_likelihood(data, columns, conditions, settings, rng, None, effort.is_pilot, may_be_pooled)
    can_fail = bool(np.isnan(runs.observed).any())
    return LikelihoodSide(zoom, with_success(learned.likelihood, data, settings.device, rng, can_fail))


def _posterior_side(runs: Neighbourhood, kept: Array, effort: Effort, rng: np.random.Generator) -> PosteriorSide:
    rows = kept & runs.by_x
    transform = runs.design.transform
    factors = train_on_columns(
        _training_set(transform, runs.z[rows], runs.x[rows]), Settings(max_epochs=effort.passes), rng
    )
    return PosteriorSide(Telescope.plain(transform, factors))


def _training_set(transform: Transform, z: Array, x: Array) -> TrainingSet:
    return TrainingSet(transform, z, x, ColumnScaler.fit(x), np.arange(len(z)))
