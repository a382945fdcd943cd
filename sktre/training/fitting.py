"""From simulations to a trained network: on the view of x that wins a race, behind an embedding, or on two samples."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from sktre._random import isolated_global_generators
from sktre.data.rows import flat_rows, pick_rows, row_chunks
from sktre.data.validation import Array, Rows
from sktre.factors import mixture, network
from sktre.factors.neural import NetworkFactors, TwoSampleNetwork
from sktre.factors.start import LinearStart
from sktre.features.embedding import Embedded
from sktre.features.scaling import ColumnScaler
from sktre.features.views import FeatureView, candidate_views
from sktre.parameters.axes import DiscreteAxis
from sktre.parameters.space import Space
from sktre.training.batches import Examples, distinct_first
from sktre.training.objectives import FreeObjective, MixtureObjective, TwoSampleObjective
from sktre.training.run import Run
from sktre.training.settings import PLENTY, Settings
from sktre.training.torch_state import gradients_in_float32, one_thread

History = dict[str, Array]  # the losses after each round

_CACHED_VALUES = 2**22
_MOST_WHITENED = 1000
_RACE_VALUES = 2**23
_RACE_ROWS = (20_000, 100_000)
_RACE_STAGES = (4, 8, 16)  # rounds
_PLAIN_LEAD = 0.003  # nats that another view must gain, since it may lose information


def train_factors(
    space: Space, z: Array, x: Array, scaler: ColumnScaler, settings: Settings, rng: np.random.Generator, twins: Array
) -> tuple[NetworkFactors, History]:
    """Train on the view of x that does best on held-out rows."""
    x, seed = flat_rows(x), int(rng.integers(2**63))
    views = list(candidate_views(x, z, scaler))
    with one_thread(), gradients_in_float32(settings.device):
        if len(views) == 1:
            return _Attempt(space, z, x, twins, views[0], settings, rng).finish()
        # The mixture head's loss is a log density, and so can be compared between views.
        trial, most_rows = replace(settings, is_mixture=True), int(np.clip(_RACE_VALUES / x.shape[1], *_RACE_ROWS))
        rows = distinct_first(np.arange(len(z)), twins, most_rows)
        some_x = x if len(rows) == len(z) else pick_rows(x, rows)
        winner = _race(
            [_Attempt(space, z[rows], some_x, twins[rows], view, trial, np.random.default_rng(seed)) for view in views]
        )
        if trial == settings and len(rows) == len(z):
            return winner.finish()
        return _Attempt(space, z, x, twins, winner.view, settings, rng).finish()


def _race(runners: list["_Attempt"]) -> "_Attempt":
    """Train side by side, and drop a runner once it is too far behind to catch up. The first has a small lead."""
    leads = np.r_[_PLAIN_LEAD, np.zeros(len(runners) - 1)]
    alive = np.arange(len(runners))
    for rounds in _RACE_STAGES:
        loss, fall = np.array([runners[k].standing(rounds) for k in alive]).T
        loss -= leads[alive]
        best, alive = alive[(loss - fall / 2).argmin()], alive[loss - 1.5 * fall <= loss.min()]
        if len(alive) == 1:
            break
    return runners[best]


def continue_factors(
    space: Space,
    z: Array,
    x: Array,
    earlier: NetworkFactors,
    settings: Settings,
    rng: np.random.Generator,
    twins: Array,
) -> tuple[NetworkFactors, History]:
    """Train on from the `earlier` factors, in their view of x."""
    with one_thread(), gradients_in_float32(settings.device):
        return _Attempt(space, z, flat_rows(x), twins, earlier.view, settings, rng, earlier).finish()


class _Attempt:
    """The network in training on one view of x."""

    def __init__(
        self,
        space: Space,
        z: Array,
        x: Array,
        twins: Array,
        view: FeatureView,
        settings: Settings,
        rng: np.random.Generator,
        earlier: NetworkFactors | None = None,
    ) -> None:
        n, p, chunks = len(z), len(view.columns), row_chunks(*x.shape)
        self.features: Callable[[Any], Array] = lambda rows: view(x[rows])
        if n * p <= _CACHED_VALUES:
            self.features = np.concatenate([view(x[rows]) for rows in chunks]).__getitem__
        self.space, self.view, self.settings, self.row_values = space, view, settings, x.shape[1]
        if earlier is None or settings.refits_start:
            self.start, centre = LinearStart.fit(space, self.features, z, chunks, twins)
        else:
            self.start = earlier.start
            centre = np.concatenate([self.start.centre(self.features(rows)) for rows in chunks])
        self.n_groups = len(np.unique(twins))
        self.whitening = self._whitening(chunks, n) if self.n_groups >= PLENTY and 0 < p <= _MOST_WHITENED else None
        weights = None if earlier is None else dict(earlier.weights)
        if weights is not None and self.whitening is not None:
            weights["input"] = weights["input"] @ np.linalg.inv(self.whitening)
        self.objective = _objective(space, self.start, p, self.n_groups, settings, rng, weights)
        self.run = Run(
            self.objective, Examples(self._inputs, p, self.objective.targets(z, centre), twins), settings, rng
        )

    def _inputs(self, rows: Array) -> list[Array]:
        inputs = np.empty((len(rows), len(self.view.columns)), np.float32)
        for part in row_chunks(len(rows), self.row_values):
            features = self.features(rows[part])
            inputs[part] = features if self.whitening is None else features @ self.whitening
        return [inputs]

    def _whitening(self, chunks: list[slice], n: int) -> Array:
        """The matrix that decorrelates the features.

        Small differences between similar features are then learned as fast as the rest. With few rows, so is noise.
        """
        variances, axes = np.linalg.eigh(sum(part.T @ part for part in map(self.features, chunks)) / n)
        gains = (variances + 10 * len(axes) / n) ** -0.5
        return ((axes * gains * np.sqrt(len(axes) / (variances @ gains**2))) @ axes.T).astype(np.float32)

    def standing(self, rounds: int) -> tuple[float, float]:
        """The held-out loss in z after `rounds`, and how far it fell in the second half of them."""
        losses = np.minimum.accumulate(self.run.advance(rounds))
        continuous = [not isinstance(axis, DiscreteAxis) for axis in self.space.axes]
        halfway = losses[min(rounds // 2, len(losses)) - 1]
        units, flattery = np.log(self.start.scale[continuous]).sum(), self.view.n_fitted / self.n_groups
        return losses[-1] + units + flattery, halfway - losses[-1]

    def finish(self) -> tuple[NetworkFactors, History]:
        history = self.run.finish()
        weights = self.objective.arrays()
        if self.whitening is not None:
            weights["input"] = weights["input"] @ self.whitening
        return NetworkFactors(self.settings.is_mixture, self.view, self.start, weights), history


def train_with_embedding(
    space: Space,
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
    seed = int(rng.integers(2**32))  # for dropout, and for layers that are built lazily
    with gradients_in_float32(settings.device), isolated_global_generators(seed):
        embedded = Embedded.around(module, x) if earlier is None else deepcopy(earlier[0])
        for weight, given in zip(embedded.module.parameters(), module.parameters(), strict=True):
            weight.requires_grad = given.requires_grad
        embedded.module.eval()
        try:
            n_features = embedded(x[:2]).shape[1]
        except RuntimeError as error:
            raise ValueError(f"embedding cannot take rows of shape {x[0].shape}: {error}") from error
        if earlier is None:
            # The embedding's output changes as it learns, so the start can lean only on the earlier parameters.
            start, centre = LinearStart.fit(space, np.zeros((len(z), n_features)).__getitem__, z, [slice(None)], twins)
        else:
            start, centre = earlier[1].start, earlier[1].start.centre(np.zeros((len(z), n_features)))
        objective = _objective(
            space, start, n_features, len(np.unique(twins)), settings, rng, earlier and earlier[1].weights
        )
        objective.embed_with(embedded)
        sizes = [row.size for row in x] if isinstance(x, list) else [x[0].size]
        targets = objective.targets(z, centre)
        examples = Examples(lambda rows: embedded.padded(pick_rows(x, rows)), max(sizes), targets, twins)
        history = Run(objective.train(), examples, settings, rng).finish()
        for weight in embedded.module.cpu().eval().parameters():
            weight.data = weight.data.clone()  # no longer a view of the optimiser's buffer
    saw_lengths = np.ptp(sizes) > 0 or (earlier is not None and earlier[1].view.scaler.gain[-1] > 0)
    used = np.append(np.ones(n_features - 1, bool), saw_lengths)  # one length teaches nothing about others
    view = FeatureView(None, np.arange(n_features), ColumnScaler.identity(used))
    return embedded, NetworkFactors(settings.is_mixture, view, start, objective.arrays()), history


def _objective(
    space: Space,
    start: LinearStart,
    n_features: int,
    n_rows: int,
    settings: Settings,
    rng: np.random.Generator,
    weights: network.Weights | None,
) -> MixtureObjective | FreeObjective:
    kind = MixtureObjective if settings.is_mixture else FreeObjective
    if weights is None:
        output = mixture.initial_output(settings.n_components) if settings.is_mixture else np.zeros(1)
        width, members = settings.shape_for(n_rows, len(space.axes), n_features)
        weights = network.initial_weights(n_features, kind.visibility(space), output, width, members, rng)
    return kind(space, start, weights, settings.device)


def train_two_sample(first: Array, second: Array, settings: Settings, rng: np.random.Generator) -> TwoSampleNetwork:
    """A network whose output is the log ratio of the densities of two standardised samples."""
    features, sign = np.vstack([first, second]), np.repeat([1, -1], [len(first), len(second)])
    width, members = settings.shape_for(2 * min(len(first), len(second)), 1, 1)
    weights = network.initial_weights(first.shape[1], np.zeros((1, 0)), np.zeros(1), width, members, rng)
    examples = Examples(lambda rows: [features[rows]], features.shape[1], [sign], _equal_rows(features))
    with one_thread(), gradients_in_float32(settings.device):
        objective = TwoSampleObjective(len(first) / len(features), weights, settings.device)
        Run(objective, examples, settings, rng).finish()
    return TwoSampleNetwork(objective.arrays())


def _equal_rows(points: Array) -> Array:
    """The position of the first row that equals each. Where few differ, they are discrete values and no copies."""
    _, first, groups = np.unique(points, axis=0, return_index=True, return_inverse=True)
    return first[groups.ravel()] if len(first) > max(100, len(points) // 50) else np.arange(len(points))
