"""From simulations to a trained network: on the best view of x, or behind an embedding."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sktre._network import Weights, initial_weights
from sktre._random import isolated_global_generators
from sktre.data.rows import evenly_spaced, flat_rows, pick_rows
from sktre.data.validation import Array, Rows
from sktre.factors.base import History, TrainingSet
from sktre.factors.neural import CONTEXT_PER_COORDINATE, NetworkFactors, Start
from sktre.factors.normal_start import NormalStart
from sktre.factors.start import LinearStart
from sktre.features.embedding import Embedded
from sktre.features.scaling import ColumnScaler
from sktre.features.views import FeatureView, candidate_views
from sktre.likelihood.view import LikelihoodView
from sktre.parameters.axes import DiscreteAxis
from sktre.parameters.transform import Transform
from sktre.training.examples import Examples, Objective
from sktre.training.heads import MixtureHead
from sktre.training.inputs import ViewInputs
from sktre.training.likelihood_view import is_promising, likelihood_view, raw_columns
from sktre.training.modules import EmbeddedNetwork, Network
from sktre.training.schedule import Pace
from sktre.training.selection import STAGES, select
from sktre.training.settings import LARGE_SAMPLE, Settings
from sktre.training.splitting import count_groups, subsample
from sktre.training.torch_state import gradients_in_float32, one_thread
from sktre.training.trainer import Trainer

_SELECTION_VALUES = 2**23
_SELECTION_ROWS = (20_000, 100_000)
_PILOT_ROWS = 1200
_PILOT_ROUNDS = 6
_QUICK_STAGES = (2, 4)
_LIKELIHOOD_STAGES = (16, 64)  # rounds: the likelihood's view starts near its end, and the others far from theirs
_FULL_DECAY_COLUMNS = 7
_LEAST_DECAY_SHARE = 0.3
_LEAD = 0.003  # nats. Plain columns lose no information, and the likelihood's view learns less noise
# An embedding's cost is in its rows, not in the steps. Its rounds are dear, and it may be slow to start.
_EMBEDDED_PACE = Pace(max_batch_size=128, patience=3, least_rounds=10, least_progress=2.5)
_PROBE_ROWS = 256
_LEAST_SD = 0.1  # a feature that starts nearly constant may grow


def train_factors(data: TrainingSet, settings: Settings, rng: np.random.Generator) -> tuple[NetworkFactors, History]:
    """Train on the view of x that does best on held-out rows.

    The user's callbacks see one training from its first round, that of the chosen view, and none of the comparison.
    """
    data = replace(data, x=flat_rows(data.x))
    seed = int(rng.integers(2**63))
    views = list(candidate_views(data.x, data.z, data.scaler))
    with one_thread(), gradients_in_float32(settings.device):
        columns = raw_columns(data, views)
        if len(views) == 1 and not len(columns):
            return _on_view(data, views[0], settings, rng).finish()
        # The mixture head's loss is a log density, and so can be compared between views.
        trial = replace(settings, head=MixtureHead(), callbacks=())
        most_rows = int(np.clip(_SELECTION_VALUES / data.x.shape[1], *_SELECTION_ROWS))
        some = data if len(data.z) <= most_rows else data.take(subsample(np.arange(len(data.z)), data.twins, most_rows))
        candidates = [_on_view(some, view, trial, np.random.default_rng(seed)) for view in views]
        best = _best(candidates, data.transform)
        if len(columns) and _likelihood_may_win(some, columns, best.inputs.view, trial, seed):
            view = likelihood_view(some, columns, trial, seed)
            if view.optimism == 1 or isinstance(settings.head, MixtureHead):  # no other head can allow for it
                rival = _on_view(some, view, trial, np.random.default_rng(seed))
                best = _best([rival, best], data.transform, _LIKELIHOOD_STAGES)
        if trial != settings or some is not data:
            best = _on_view(data, best.inputs.view, settings, np.random.default_rng(seed))
        del candidates  # with their buffers
        return best.finish()


def train_on_columns(data: TrainingSet, settings: Settings, rng: np.random.Generator) -> NetworkFactors:
    """Like `train_factors`, for a few rows in memory, and without the likelihood's view."""
    seed = int(rng.integers(2**63))
    with one_thread(), gradients_in_float32(settings.device):
        views = candidate_views(data.x, data.z, data.scaler)
        candidates = [_on_view(data, view, settings, np.random.default_rng(seed)) for view in views]
        best = _best(candidates, data.transform, _QUICK_STAGES)
        best.trainer.train_until(best.trainer.net.max_epochs)
        return best.factors()


def continue_factors(
    data: TrainingSet, earlier: NetworkFactors, settings: Settings, rng: np.random.Generator
) -> tuple[NetworkFactors, History]:
    """Train on from the `earlier` factors, in their view of x."""
    with one_thread(), gradients_in_float32(settings.device):
        return _on_view(replace(data, x=flat_rows(data.x)), earlier.view, settings, rng, earlier).finish()


@dataclass(frozen=True)
class _Candidate:
    """A network in training on one view of x."""

    inputs: ViewInputs
    start: Start
    network: Network
    trainer: Trainer

    def finish(self) -> tuple[NetworkFactors, History]:
        history = self.trainer.finish()
        return self.factors(), history

    def factors(self) -> NetworkFactors:
        weights = self.inputs.for_features(self.network.arrays())
        return self.trainer.settings.network_head.factors(self.inputs.view, self.final_start, weights)

    @property
    def final_start(self) -> Start:
        """A likelihood's view was trained on these same rows, and is less exact on new ones."""
        if isinstance(self.start, NormalStart):
            return replace(self.start, scale=self.start.scale * self.start.view.optimism)
        return self.start


def _on_view(
    data: TrainingSet,
    view: FeatureView | LikelihoodView,
    settings: Settings,
    rng: np.random.Generator,
    earlier: NetworkFactors | None = None,
) -> _Candidate:
    transform, z, twins = data.transform, data.z, data.twins
    inputs = ViewInputs(view, data.x, may_whiten=count_groups(twins) >= LARGE_SAMPLE)
    # Few columns leave a network little noise to learn, and decay would only blur sharp posteriors.
    decay_share = np.clip(data.x.shape[1] / _FULL_DECAY_COLUMNS, _LEAST_DECAY_SHARE, 1)
    settings = replace(settings, weight_decay=settings.weight_decay * float(decay_share))
    start: Start
    if isinstance(view, LikelihoodView) and isinstance(settings.head, MixtureHead):
        start = NormalStart(view, np.ones(z.shape[1]))
        centre = start.centre(inputs.features(slice(None)))
    elif earlier is None or not settings.is_fine_tuning:
        start, centre = LinearStart.fit(transform, inputs.features, z, inputs.chunks, twins)
    else:
        start = earlier.start
        centre = np.concatenate([start.centre(inputs.features(rows)) for rows in inputs.chunks])
    weights = None if earlier is None else inputs.for_whitened(earlier.weights)
    network = _network(transform, inputs.n_features, twins, settings, rng, weights)
    objective = settings.network_head.objective(transform, start, z, centre, settings.device)
    examples = _examples(objective, inputs.read, inputs.n_features, twins)
    trainer = Trainer(network, objective.criterion, examples, settings, rng, network.n_members)
    return _Candidate(inputs, start, network, trainer)


def _likelihood_may_win(data: TrainingSet, columns: Array, view: Any, settings: Settings, seed: int) -> bool:
    """By a pilot on a few rows, against `view`. All axes are continuous."""
    pilot = data.take(subsample(np.arange(len(data.z)), data.twins, _PILOT_ROWS))
    plain = _on_view(pilot, view, settings, np.random.default_rng(seed))
    loss = plain.trainer.train_until(_PILOT_ROUNDS)["valid_loss"].min() + np.log(plain.start.scale).sum()
    return is_promising(pilot, columns, settings, seed, loss)


def _best(candidates: list[_Candidate], transform: Transform, stages: tuple[int, ...] = STAGES) -> _Candidate:
    """The one with the highest held-out log posterior. The first has a small lead."""
    is_continuous = [not isinstance(axis, DiscreteAxis) for axis in transform.axes]
    # A loss is a density of residuals.
    offsets = np.array([np.log(each.final_start.scale[is_continuous]).sum() for each in candidates])
    offsets[0] -= _LEAD
    return candidates[select([each.trainer for each in candidates], offsets, stages)]


def train_with_embedding(
    transform: Transform,
    z: Array,
    x: Rows,
    module: Any,
    settings: Settings,
    rng: np.random.Generator,
    earlier: tuple[Embedded, NetworkFactors] | None = None,
    twins: Array | None = None,
) -> tuple[Embedded, NetworkFactors, History]:
    """The trained embedding, and factors that take its output. Training goes on from the `earlier` pair, if any."""
    twins = np.arange(len(z)) if twins is None else twins
    sizes = [row.size for row in x] if isinstance(x, list) else [x[0].size]
    seed = int(rng.integers(2**32))  # for dropout, and for layers that are built lazily
    with gradients_in_float32(settings.device), isolated_global_generators(seed):
        embedded = Embedded.around(module, x) if earlier is None else _frozen_like(earlier[0], module)
        first = _first_features(embedded, x)
        n_features = first.shape[1]
        # The embedding's output changes as it learns, so the start can lean only on the earlier parameters.
        no_features = np.zeros((len(z), n_features))
        start: Start
        if earlier is None:
            start, centre = LinearStart.fit(transform, no_features.__getitem__, z, [slice(None)], twins)
        else:
            start = earlier[1].start
            centre = start.centre(no_features)

        def read(rows: Array) -> dict[str, Array]:
            values, lengths = embedded.padded(pick_rows(x, rows))
            return {"values": values, "lengths": lengths}

        network = _network(transform, n_features, twins, settings, rng, earlier and earlier[1].weights)
        objective = settings.network_head.objective(transform, start, z, centre, settings.device)
        examples = _examples(objective, read, max(sizes), twins)
        scaler = _standardising(embedded, first) if earlier is None else _scaler_of(earlier[1])
        both = EmbeddedNetwork(embedded, network, _with_length(scaler, True))
        trainer = Trainer(both, objective.criterion, examples, settings, rng, network.n_members, _EMBEDDED_PACE)
        history = trainer.finish()
        embedded.module.zero_grad()
        for weight in embedded.module.cpu().eval().parameters():
            weight.data = weight.data.clone()  # no longer a view of the optimiser's buffer
    # One length teaches nothing about others.
    saw_lengths = np.ptp(sizes) > 0 or (earlier is not None and scaler.gain[-1] > 0)
    view = FeatureView(None, np.arange(n_features), _with_length(scaler, saw_lengths))
    return embedded, settings.network_head.factors(view, start, network.arrays()), history


def _scaler_of(factors: NetworkFactors) -> ColumnScaler:
    assert isinstance(factors.view, FeatureView)
    return factors.view.scaler


def _with_length(scaler: ColumnScaler, is_read: Any) -> ColumnScaler:
    """The last feature, a row's log length, passes as it is or not at all."""
    return replace(scaler, mean=np.append(scaler.mean[:-1], 0), gain=np.append(scaler.gain[:-1], is_read))


def _frozen_like(embedded: Embedded, module: Any) -> Embedded:
    """A copy of `embedded`, whose weights are frozen where those of `module` are now."""
    embedded = deepcopy(embedded)
    for weight, given in zip(embedded.module.parameters(), module.parameters(), strict=True):
        weight.requires_grad = given.requires_grad
    return embedded


def _first_features(embedded: Embedded, x: Rows) -> Array:
    """Of some rows, before training."""
    embedded.module.eval()
    try:
        return embedded(pick_rows(x, evenly_spaced(len(x), _PROBE_ROWS)))
    except RuntimeError as error:
        raise ValueError(f"embedding cannot take rows of shape {x[0].shape}: {error}") from error


def _standardising(embedded: Embedded, features: Array) -> ColumnScaler:
    """By the first `features`, as each batch's own statistics would add noise."""
    if not np.isfinite(features).all():
        raise ValueError(
            "embedding returns NaN or infinity untrained. It gets x standardised, and must take negative values."
        )
    scaler = ColumnScaler.identity(features.shape[1])
    if any(hasattr(part, "running_mean") for part in embedded.module.modules()):
        return scaler  # with batch normalisation, the features in training will be quite unlike these
    return replace(scaler, mean=features.mean(axis=0), gain=1 / (features.std(axis=0) + _LEAST_SD))


def _network(
    transform: Transform,
    n_features: int,
    twins: Array,
    settings: Settings,
    rng: np.random.Generator,
    weights: Weights | None,
) -> Network:
    """A network for the head of `settings`, with new weights unless given."""
    if weights is None:
        head = settings.network_head
        visible = head.visible(transform).repeat(CONTEXT_PER_COORDINATE, axis=1)
        width = settings.width_for(count_groups(twins), len(transform.axes), n_features)
        weights = initial_weights(
            n_features, visible, head.initial_output(settings.n_components), width, head.n_members, rng
        )
    return Network(weights)


def _examples(
    objective: Objective, read: Callable[[Array], dict[str, Array]], row_values: int, twins: Array
) -> Examples:
    return Examples(read, row_values, objective.inputs, objective.targets, twins, objective.augment)
