"""Train a network to tell two samples apart, such as the runs that failed from those that did not."""

from dataclasses import replace

import numpy as np

from sktre._network import initial_weights
from sktre.data.rows import flat_rows
from sktre.data.validation import Array
from sktre.factors.base import TrainingSet
from sktre.factors.neural import TwoSampleNetwork
from sktre.likelihood.density import Likelihood
from sktre.likelihood.success import Success
from sktre.training.examples import Examples
from sktre.training.heads import FreeHead
from sktre.training.losses.two_sample import TwoSampleLoss
from sktre.training.modules import Network
from sktre.training.settings import Settings
from sktre.training.splitting import label_copies
from sktre.training.torch_state import gradients_in_float32, one_thread
from sktre.training.trainer import Trainer

_LEAST_FAILURES = 5


def train_two_sample(first: Array, second: Array, settings: Settings, rng: np.random.Generator) -> TwoSampleNetwork:
    """A network whose output is the log ratio of the densities of two standardised samples."""
    points = np.vstack([first, second])
    n, p = points.shape
    examples = Examples(
        read=lambda rows: {"features": points[rows]},
        row_values=p,
        inputs={"context": np.zeros((n, 0))},
        targets={"sign": np.repeat([1, -1], [len(first), len(second)])},
        twins=label_copies(points),
    )
    width = settings.width_for(2 * min(len(first), len(second)), 1, 1)
    weights = initial_weights(p, np.zeros((1, 0)), np.zeros(1), width, settings.network_head.n_members, rng)
    with one_thread(), gradients_in_float32(settings.device):
        network = Network(weights)
        Trainer(network, TwoSampleLoss(len(first) / n), examples, settings, rng, network.n_members).finish()
    return TwoSampleNetwork(network.arrays())


def with_success(
    likelihood: Likelihood, data: TrainingSet, device: str, rng: np.random.Generator, can_fail: bool = False
) -> Likelihood:
    """With the chance that a run does not fail, if any did or the data show that one `can_fail`."""
    if data.failed_z is None or not (len(data.failed_z) or can_fail):
        return replace(likelihood, success=None)
    log_odds = float(np.log((len(data.z) + 0.5) / (len(data.failed_z) + 0.5)))
    if len(data.failed_z) < _LEAST_FAILURES:
        return replace(likelihood, success=Success({}, log_odds, 0))
    samples = [data.z, data.failed_z]
    if len(columns := likelihood.conditions):
        conditions = [np.asarray(flat_rows(x), float)[:, columns] for x in (data.x, data.failed_x)]
        if np.isfinite(conditions[1]).all():
            samples = [
                np.hstack(pair) for pair in zip(samples, map(likelihood.condition_scaler, conditions), strict=True)
            ]
    ratio = train_two_sample(samples[0], samples[1], Settings(head=FreeHead(), device=device), rng)
    return replace(likelihood, success=Success(ratio.weights, log_odds, samples[0].shape[1]))
