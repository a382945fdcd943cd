"""Whether a learned likelihood is worth trying as the telescope's view of x, and learning it if so."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import stats

from sktre.data.rows import evenly_spaced
from sktre.data.validation import Array
from sktre.factors.base import TrainingSet
from sktre.features.repeats import RepeatPooling
from sktre.features.views import FeatureView
from sktre.likelihood.neighbours import is_ordered
from sktre.likelihood.rough_prior import RoughPrior
from sktre.likelihood.search import ModeSearch
from sktre.likelihood.view import LikelihoodView
from sktre.training.likelihood import train_likelihood
from sktre.training.settings import Settings
from sktre.training.splitting import count_groups

_LEAST_COLUMNS = 5  # the network learns fewer as well by itself, and sooner
_LEAST_ROWS = 300
_MOST_PARAMETERS = 16
_MOST_VALUES = 5 * 10**7  # of x: each row's mode has to be found
_SAMPLE_VALUES = 2**20
_PILOT_PASSES = 10
_UNSEEN_ROWS = 300
_MOST_UNSEEN_ROWS = 2000
_SEEN_ROWS = 1000
_CHANCE = 0.02
_INDEPENDENT_MARGIN = 0.45  # nats that more training and the telescope may gain
_DEPENDENT_MARGIN = 0.15  # less, since summaries depend on one another too
_CHEAP_COLUMNS = 7  # so few cost little to try in full
_DEGREES_OF_FREEDOM = 2


def raw_columns(data: TrainingSet, views: list[FeatureView]) -> Array:
    """The columns whose likelihood to learn: none where they are few, or are repeats that pooling has summed up."""
    n, d = data.z.shape
    varying = views[0].columns
    none = np.arange(0)
    least = max(_LEAST_COLUMNS, 2 * d + 1)
    is_feasible = d <= _MOST_PARAMETERS and n * len(varying) <= _MOST_VALUES and not data.transform.has_discrete
    if len(varying) < least or not is_feasible or count_groups(data.twins) < _LEAST_ROWS:
        return none
    sample = views[0](data.x[evenly_spaced(n, max(_SAMPLE_VALUES // len(varying), 200))])
    relevant = min((view.columns for view in views if view.reduction is None), key=len)
    for pooling in (view.reduction for view in views if isinstance(view.reduction, RepeatPooling)):
        if pooling.layout is None and len(varying) == data.x.shape[1]:
            # A stationary series looks like repeats, until their order is looked at.
            return varying if is_ordered(sample, len(pooling.origin)) else none
        if pooling.layout is not None and len(relevant) < least:
            return none
    if len(relevant) >= least:
        return varying if len(relevant) > len(varying) / 4 else relevant
    return none


def is_promising(pilot: TrainingSet, columns: Array, settings: Settings, seed: int, loss_to_beat: float) -> bool:
    """Whether after a short training on a few rows the likelihood is near the others' held-out `loss_to_beat`.

    The fewer the rows, the more it leads if it suits the data. Summaries, which it does not suit, so cost little time.
    """
    view, unseen = _trained(pilot, columns, replace(settings, max_epochs=_PILOT_PASSES), seed, is_pilot=True)
    may_be_summaries = view.search.likelihood.offsets and len(columns) > _CHEAP_COLUMNS
    margin = _DEPENDENT_MARGIN if may_be_summaries else _INDEPENDENT_MARGIN
    return _normal_loss(view, unseen(_UNSEEN_ROWS)) < loss_to_beat + margin


def likelihood_view(data: TrainingSet, columns: Array, settings: Settings, seed: int) -> LikelihoodView:
    view, unseen = _trained(data, columns, settings, seed, is_pilot=False)
    seen = data.take(evenly_spaced(len(data.z), _SEEN_ROWS))
    old = _log_errors(view, seen)
    # A few rows are quick. What they find is looked for again in many, or chance would widen a good view by a sixth.
    for count in _UNSEEN_ROWS, _MOST_UNSEEN_ROWS:
        new = _log_errors(view, unseen(count))
        if stats.ttest_ind(new, old, alternative="greater").pvalue > _CHANCE:
            return view
    # From the errors' typical size, with the tenth of the old rows that were held out discounted.
    ratio = (np.exp(new.mean()) - 0.5) / (np.exp(old.mean() - (new.mean() - old.mean()) / 9) - 0.5)
    return replace(view, optimism=float(ratio))


def _trained(
    data: TrainingSet, columns: Array, settings: Settings, seed: int, is_pilot: bool
) -> tuple[LikelihoodView, Callable[[int], TrainingSet]]:
    """The view, and a function for up to so many rows that it has not seen."""
    rng = np.random.default_rng(seed)
    learned = train_likelihood(data, columns, np.arange(0), replace(settings, width=None), rng, is_pilot=is_pilot)

    def unseen(count: int) -> TrainingSet:
        return data.take(learned.unseen_rows(count))

    search = ModeSearch(learned.likelihood, RoughPrior.fit(data.transform, data.z))
    return LikelihoodView.fit(search, unseen(_UNSEEN_ROWS).x[:], len(data.z)), unseen


def _normal_loss(view: LikelihoodView, data: TrainingSet) -> float:
    """Minus the mean log density of z under its row's approximation, given tails that forgive a failed one."""
    residuals, log_volume = _residuals(view, data)
    log_density = stats.multivariate_t(np.zeros(data.z.shape[1]), df=_DEGREES_OF_FREEDOM).logpdf(residuals)
    return float((log_volume - log_density).mean())


def _log_errors(view: LikelihoodView, data: TrainingSet) -> Array:
    return np.log(np.linalg.norm(_residuals(view, data)[0], axis=1) + 0.5)


def _residuals(view: LikelihoodView, data: TrainingSet) -> tuple[Array, Array]:
    """z in the coordinates of its row's normal, and the log of that normal's volume."""
    mean, root = view.normal(view(data.x[:]))
    residuals = np.linalg.solve(root, (data.z - mean)[..., None])[..., 0]
    return residuals, np.log(np.einsum("nii->ni", root)).sum(axis=1)
