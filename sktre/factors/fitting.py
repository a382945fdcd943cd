"""From simulations to trained factors: scale x, fit the least-squares start, and train the network on the rest."""

import numpy as np
import torch

from sktre._validation import Array
from sktre.factors import mixture, network
from sktre.factors.neural import NetworkFactors, TwoSampleNetwork
from sktre.factors.objectives import FreeObjective, MixtureObjective, TwoSampleObjective
from sktre.factors.scaling import ColumnScaler
from sktre.factors.settings import Settings
from sktre.factors.space import Space
from sktre.factors.start import LinearStart
from sktre.factors.training import optimise

_CHUNK = 2048


def train_factors(
    space: Space, z: Array, x: Array, settings: Settings, rng: np.random.Generator
) -> tuple[NetworkFactors, dict[str, Array]]:
    """The trained factors, and the losses after each round."""
    x = x.reshape(len(x), -1)
    scaler = ColumnScaler.fit(x)
    start, centre = LinearStart.fit(space, lambda rows: scaler(x[rows]), z)

    kind = MixtureObjective if settings.is_mixture else FreeObjective
    output = mixture.initial_output(settings.n_components) if settings.is_mixture else np.zeros(1)
    width = settings.width_for(len(z))
    weights = network.initial_weights(x.shape[1], kind.visibility(space), output, width, settings.n_members, rng)
    objective = kind(space, start, weights, settings.device)

    features = np.empty(x.shape, np.float32)
    for first in range(0, len(x), _CHUNK):
        features[first : first + _CHUNK] = scaler(x[first : first + _CHUNK])
    columns = [torch.from_numpy(features).to(settings.device), *map(objective.tensor, objective.targets(z, centre))]
    history = optimise(objective, columns, settings, rng)
    return NetworkFactors(settings.is_mixture, scaler, start, objective.arrays()), history


def train_two_sample(first: Array, second: Array, settings: Settings, rng: np.random.Generator) -> TwoSampleNetwork:
    """A network whose output is the log ratio of the densities of two standardised samples."""
    features, sign = np.vstack([first, second]), np.repeat([1, -1], [len(first), len(second)])
    width = settings.width_for(2 * min(len(first), len(second)))
    weights = network.initial_weights(first.shape[1], np.zeros((1, 0)), np.zeros(1), width, settings.n_members, rng)
    objective = TwoSampleObjective(len(first) / len(features), weights, settings.device)
    optimise(objective, [objective.tensor(features), objective.tensor(sign)], settings, rng)
    return TwoSampleNetwork(objective.arrays())
