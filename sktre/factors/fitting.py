"""From simulations to trained factors: choose a view of x, fit the least-squares start, and train on the rest."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from sktre._random import isolated_global_generators
from sktre._validation import Array, Rows
from sktre.factors import mixture, network
from sktre.factors.axes import DiscreteAxis
from sktre.factors.embedding import Embedded
from sktre.factors.features import FeatureView, candidate_views
from sktre.factors.neural import NetworkFactors, TwoSampleNetwork
from sktre.factors.objectives import FreeObjective, MixtureObjective, TwoSampleObjective
from sktre.factors.scaling import ColumnScaler
from sktre.factors.settings import PLENTY, Settings
from sktre.factors.space import Space
from sktre.factors.start import LinearStart
from sktre.factors.training import optimise

_CHUNK_VALUES = 2**20
_MOST_WHITENED = 1000
_TRIAL_ROUNDS = 10
_TRIAL_ROWS = 20_000


def train_factors(
    space: Space, z: Array, x: Array, scaler: ColumnScaler, settings: Settings, rng: np.random.Generator
) -> tuple[NetworkFactors, dict[str, Array]]:
    """The trained factors, and the losses after each round."""
    x, seed = x.reshape(len(x), -1), int(rng.integers(2**63))
    views = list(candidate_views(x, z, scaler))

    def trial_loss(view: FeatureView) -> float:
        """A short run of the mixture head, whose loss is a log density and so can be compared between views."""
        rows, short = (
            slice(None, None, 1 + len(z) // _TRIAL_ROWS),
            replace(settings, is_mixture=True, trial_rounds=_TRIAL_ROUNDS),
        )
        factors, history = _train(space, z[rows], x[rows], view, short, np.random.default_rng(seed))
        continuous = [not isinstance(axis, DiscreteAxis) for axis in space.axes]
        return history["valid_loss"].min() + np.log(factors.start.scale[continuous]).sum()

    return _train(space, z, x, views[0] if len(views) == 1 else min(views, key=trial_loss), settings, rng)


def train_with_embedding(
    space: Space, z: Array, x: Rows, module: Any, settings: Settings, rng: np.random.Generator
) -> tuple[Embedded, NetworkFactors, dict[str, Array]]:
    """The trained embedding, factors that take its output, and the losses after each round."""
    with isolated_global_generators(int(rng.integers(2**32))):  # for dropout, and for layers that are built lazily
        embedded = Embedded.around(module, x)
        embedded.module.eval()
        try:
            n_features = embedded(x[:2]).shape[1]
        except RuntimeError as error:
            raise ValueError(f"embedding cannot take rows of shape {x[0].shape}: {error}") from error
        # The embedding's output changes as it learns, so the start can lean only on the earlier parameters.
        start, centre = LinearStart.fit(space, lambda rows: np.zeros((len(rows), n_features)), z, [np.arange(len(z))])
        objective = _objective(space, start, n_features, len(z), settings, rng)
        objective.embed_with(embedded)
        values, lengths = embedded.padded(x)
        history = _optimise(objective.train(), [values, lengths], z, centre, settings, rng)
    for weight in embedded.module.cpu().eval().parameters():
        weight.data = weight.data.clone()  # no longer a view of the optimiser's buffer
    used = np.append(np.ones(n_features - 1, bool), np.ptp(lengths) > 0)  # one length teaches nothing about others
    view = FeatureView(None, np.arange(n_features), ColumnScaler.identity(used))
    return embedded, NetworkFactors(settings.is_mixture, view, start, objective.arrays()), history


def _train(
    space: Space, z: Array, x: Array, view: FeatureView, settings: Settings, rng: np.random.Generator
) -> tuple[NetworkFactors, dict[str, Array]]:
    chunks = np.array_split(np.arange(len(x)), min(len(x), 1 + x.size // _CHUNK_VALUES))
    start, centre = LinearStart.fit(space, lambda rows: view(x[rows]), z, chunks)
    features = np.empty((len(x), len(view.columns)), np.float32)
    for rows in chunks:
        features[rows] = view(x[rows])
    objective = _objective(space, start, features.shape[1], len(z), settings, rng)
    whitening = _whiten(features, chunks) if len(z) >= PLENTY and 0 < features.shape[1] <= _MOST_WHITENED else None
    history = _optimise(objective, [features], z, centre, settings, rng)
    weights = objective.arrays()
    if whitening is not None:
        weights["input"] = weights["input"] @ whitening
    return NetworkFactors(settings.is_mixture, view, start, weights), history


def _whiten(features: Array, chunks: list[Array]) -> Array:
    """Decorrelate `features` in place, and return the matrix that does it.

    Small differences between similar features are then learned as fast as the rest. With few rows, so is their noise.
    """
    n, p = features.shape
    variances, axes = np.linalg.eigh(sum((features[rows].T @ features[rows]).astype(float) for rows in chunks) / n)
    gains = (variances + 10 * p / n) ** -0.5
    matrix = ((axes * gains * np.sqrt(p / (variances @ gains**2))) @ axes.T).astype(np.float32)
    for rows in chunks:
        features[rows] = features[rows] @ matrix
    return matrix


def _objective(
    space: Space, start: LinearStart, n_features: int, n_rows: int, settings: Settings, rng: np.random.Generator
) -> MixtureObjective | FreeObjective:
    kind = MixtureObjective if settings.is_mixture else FreeObjective
    output = mixture.initial_output(settings.n_components) if settings.is_mixture else np.zeros(1)
    width, members = settings.shape_for(n_rows, len(space.axes))
    weights = network.initial_weights(n_features, kind.visibility(space), output, width, members, rng)
    return kind(space, start, weights, settings.device)


def _optimise(
    objective: MixtureObjective | FreeObjective,
    inputs: list[Array],
    z: Array,
    centre: Array,
    settings: Settings,
    rng: np.random.Generator,
) -> dict[str, Array]:
    columns = [torch.from_numpy(array).to(settings.device) for array in inputs]
    return optimise(
        objective, [*columns, *map(objective.tensor, objective.targets(z, centre))], _twins(z), settings, rng
    )


def _twins(rows: Array) -> Array:
    """Equal rows get one number, so that none is held out while its twin is trained on, unless few differ."""
    numbers = np.unique(rows @ np.random.default_rng(0).random(rows.shape[1]), return_inverse=True)[1]
    return numbers if numbers.max() > max(100, len(rows) // 50) else np.arange(len(rows))


def train_two_sample(first: Array, second: Array, settings: Settings, rng: np.random.Generator) -> TwoSampleNetwork:
    """A network whose output is the log ratio of the densities of two standardised samples."""
    features, sign = np.vstack([first, second]), np.repeat([1, -1], [len(first), len(second)])
    width, members = settings.shape_for(2 * min(len(first), len(second)), 1)
    weights = network.initial_weights(first.shape[1], np.zeros((1, 0)), np.zeros(1), width, members, rng)
    objective = TwoSampleObjective(len(first) / len(features), weights, settings.device)
    optimise(objective, [objective.tensor(features), objective.tensor(sign)], _twins(features), settings, rng)
    return TwoSampleNetwork(objective.arrays())
