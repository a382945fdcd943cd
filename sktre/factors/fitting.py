"""From simulations to trained factors: choose a view of x, fit the least-squares start, and train on the rest."""

from dataclasses import replace

import numpy as np
import torch

from sktre._validation import Array
from sktre.factors import mixture, network
from sktre.factors.axes import DiscreteAxis
from sktre.factors.features import FeatureView, candidate_views
from sktre.factors.neural import NetworkFactors, TwoSampleNetwork
from sktre.factors.objectives import FreeObjective, MixtureObjective, TwoSampleObjective
from sktre.factors.scaling import ColumnScaler
from sktre.factors.settings import Settings
from sktre.factors.space import Space
from sktre.factors.start import LinearStart
from sktre.factors.training import optimise

_CHUNK_VALUES = 2**20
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


def _train(
    space: Space, z: Array, x: Array, view: FeatureView, settings: Settings, rng: np.random.Generator
) -> tuple[NetworkFactors, dict[str, Array]]:
    chunks = np.array_split(np.arange(len(x)), min(len(x), 1 + x.size // _CHUNK_VALUES))
    start, centre = LinearStart.fit(space, lambda rows: view(x[rows]), z, chunks)
    features = np.empty((len(x), len(view.columns)), np.float32)
    for rows in chunks:
        features[rows] = view(x[rows])

    kind = MixtureObjective if settings.is_mixture else FreeObjective
    output = mixture.initial_output(settings.n_components) if settings.is_mixture else np.zeros(1)
    width, members = settings.shape_for(*z.shape)
    weights = network.initial_weights(features.shape[1], kind.visibility(space), output, width, members, rng)
    objective = kind(space, start, weights, settings.device)
    columns = [torch.from_numpy(features).to(settings.device), *map(objective.tensor, objective.targets(z, centre))]
    history = optimise(objective, columns, _twins(z), settings, rng)
    return NetworkFactors(settings.is_mixture, view, start, objective.arrays()), history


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
