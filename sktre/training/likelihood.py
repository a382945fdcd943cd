"""From simulations to a learned likelihood, in the form that held-out rows prefer."""

import gc
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from sktre._random import stream
from sktre.data.rows import evenly_spaced, flat_rows, row_chunks
from sktre.data.validation import Array
from sktre.factors.base import History, TrainingSet
from sktre.features.scaling import ColumnScaler
from sktre.likelihood import network
from sktre.likelihood.density import Likelihood
from sktre.likelihood.edges import find_edges
from sktre.likelihood.start import LEAST_NOISE, Frame, candidate_likelihoods, limits_of, with_mixture
from sktre.training.examples import Examples
from sktre.training.losses.likelihood import LikelihoodLoss
from sktre.training.schedule import Pace
from sktre.training.selection import STAGES, select
from sktre.training.settings import Settings
from sktre.training.splitting import count_groups, held_out_mask, subsample
from sktre.training.torch_state import gradients_in_float32, one_thread
from sktre.training.trainer import Trainer

_MOST_VALUES = 2**22  # of x that are trained on
_LEAST_ROWS = 1000
_TRIAL_COLUMNS = 4
_WINDOW_VALUES = 2**16
_LARGE = 2**18
_PILOT_STAGES = (2,)
_BATCH_VALUES = 8192
_PASSES = 40
_ROUGH_PASSES = 200
_TRIAL_PASSES = 20
_WORK = 5e8  # outputs times values times passes, which bounds the time
_MIXTURE_COST = 0.001  # nats a column that a mixture must gain, since it takes thrice the time
_MISFIT_GAIN = 0.15  # nats a column that a richer form gains merely from a rough curve's early errors
_DEPENDENCE_COST = 0.01  # nats that dependence must gain, since it costs time


class LikelihoodNetwork(nn.Module):
    """`sktre.likelihood.network`, with its weights as parameters. It gives each column's log density, and the power
    of each effect.
    """

    def __init__(self, likelihood: Likelihood) -> None:
        super().__init__()
        self.offsets = likelihood.offsets
        self.noise = likelihood.noise
        self.weights = {
            name: nn.Parameter(torch.tensor(array), requires_grad=name not in ("position", "output_bias"))
            for name, array in likelihood.weights.items()
        }
        for name, weight in self.weights.items():
            self.register_parameter(name, weight)

    def forward(
        self, inputs: Tensor, residual: Tensor, window: Tensor | None = None, **targets: Tensor
    ) -> tuple[Tensor, Tensor]:
        features = network.column_features(self.weights, window)
        curve, product = network.coefficients(self.weights, inputs)
        prediction = network.predict(self.weights, self.offsets, curve, product, features, residual)
        log_terms = self.noise.log_terms(self.weights, prediction, **targets).squeeze(1)
        if not self.training:
            return log_terms, log_terms.new_zeros(0)
        # What is the same for all columns and all θ goes free.
        is_constant = torch.eye(1, product.shape[2], device=product.device, dtype=product.dtype)
        product_power = (product - product.mean(0) * is_constant).square().mean(0) * features.square().sum(2).mean(0)
        curve_power = curve.square().mean(0) * self.weights["position"].square().sum(1)
        return log_terms, torch.cat([curve_power, product_power.flatten()])

    def arrays(self) -> network.Weights:
        return {name: weight.detach().cpu().numpy().copy() for name, weight in self.weights.items()}


class LearnedLikelihood(NamedTuple):
    """`unseen` has a row of each group that it was not trained on."""

    likelihood: Likelihood
    history: History
    unseen: Array

    def unseen_rows(self, most: int) -> Array:
        return self.unseen[evenly_spaced(len(self.unseen), most)]


class _Candidate(NamedTuple):
    start: Likelihood
    module: LikelihoodNetwork
    trainer: Trainer
    log_constant: float  # the part of the held-out rows' mean log density that the loss leaves out


def train_likelihood(
    data: TrainingSet,
    columns: Array,
    conditions: Array,
    settings: Settings,
    rng: np.random.Generator,
    earlier: Likelihood | None = None,
    is_pilot: bool = False,
    may_be_pooled: bool = False,
) -> LearnedLikelihood:
    """Train the forms of the likelihood of `columns` side by side, then the best to its end, or else an `earlier` one.

    A pilot chooses sooner, and tries no mixture. Short rows that `may_be_pooled` as trials need more digits than one
    row shows, so their edges are sought, and their training never ends early.
    """
    n = len(data.z)
    is_trial = may_be_pooled and len(columns) <= _TRIAL_COLUMNS
    used = subsample(np.arange(n), data.twins, max(_MOST_VALUES // len(columns), _LEAST_ROWS))
    x = np.asarray(flat_rows(data.x)[used], float)
    z = data.z[used]
    twins = data.twins[used]
    is_held_out = held_out_mask(twins, 1, n)[:, 0]
    kept = ~is_held_out
    if earlier is None and (varies := np.ptp(x[kept][:, columns], axis=0) > 0).any():  # a rare value may be held out
        columns = columns[varies]
    labels, first_rows = np.unique(data.twins, return_index=True)
    unseen = first_rows[~np.isin(labels, twins[kept])]
    seed = int(rng.integers(2**63))

    def begin(start: Likelihood, settings: Settings) -> _Candidate:
        rows = start.values(x)
        inputs = np.hstack([z, rows.conditions])
        residual, log_jacobian = start.residuals(rows, inputs[:, None])
        residual += LEAST_NOISE * start.spread * stream(seed, "dither").standard_normal(residual.shape, np.float32)
        in_memory = {"inputs": inputs, "residual": residual, **rows.targets}

        def read(some: Array) -> dict[str, Array]:
            if not start.offsets:
                return {}
            chunks = row_chunks(len(some), len(columns), _WINDOW_VALUES)
            return {"window": np.concatenate([start.window(rows.y[some[chunk]]) for chunk in chunks])}

        settings = _paced(settings, start, len(x))
        if is_trial and not start.curve.is_rough:
            settings = replace(settings, max_epochs=min(settings.max_epochs, _TRIAL_PASSES))
        module = LikelihoodNetwork(start)
        examples = Examples(read, len(columns), in_memory, {}, twins)
        loss = LikelihoodLoss(count_groups(twins[kept]))
        loss.tolerance = -np.inf if is_trial else loss.tolerance
        batch_size = max(_BATCH_VALUES // (1 + start.curve.is_rough) // len(columns), 16)
        trainer = Trainer(module, loss, examples, settings, np.random.default_rng(seed), 1, Pace(batch_size))
        return _Candidate(start, module, trainer, (rows.log_constant + log_jacobian[:, 0])[is_held_out].mean())

    def best_form() -> _Candidate:
        trial = replace(settings, callbacks=())
        scaler = ColumnScaler.fit(x[kept][:, conditions])
        inputs = np.hstack([z, scaler(x[:, conditions])])
        limits = limits_of(data.transform, len(conditions))
        frame = Frame(
            columns, conditions, scaler, find_edges(inputs, limits, x[:, columns]) if is_trial else (), is_trial
        )
        wider = (x[:0] if data.wider_x is None or is_trial else data.wider_x)[:, columns]
        starts = candidate_likelihoods(
            inputs[kept], limits, x[kept][:, columns], twins[kept], wider, frame, settings.width, seed
        )
        forms = [begin(start, trial) for start in starts]
        trainers = [each.trainer for each in forms]
        misfit = _MISFIT_GAIN * len(columns) * any(each.start.curve.is_rough for each in forms)
        dependence_cost = _DEPENDENCE_COST + misfit
        offsets = np.array([dependence_cost * bool(each.start.offsets) - each.log_constant for each in forms])
        best = forms[select(trainers, offsets, _PILOT_STAGES if is_pilot else STAGES)]
        if not is_pilot and (start := with_mixture(best.start, is_trial)) is not None:
            forms = [best, begin(start, trial)]
            mixture_cost = _MIXTURE_COST * (1 if is_trial else len(columns) + 5) + misfit / 3
            is_refinement = best.start.has_components  # which starts slowly, and cannot do worse
            best = forms[is_refinement or select([each.trainer for each in forms], np.array([0, mixture_cost]))]
        return begin(best.start, settings) if settings.callbacks else best

    with one_thread(), gradients_in_float32(settings.device):
        best = best_form() if earlier is None else begin(earlier, settings)
        if x.size > _LARGE:
            gc.collect()  # the others are in cycles of references, and hold all their rows
        history = best.trainer.train_until(best.trainer.net.max_epochs)
    return LearnedLikelihood(replace(best.start, weights=best.module.arrays()), history, unseen)


def _paced(settings: Settings, start: Likelihood, n_rows: int) -> Settings:
    """A rough curve is held back by its training and not by noise, so it trains longer, faster and with less decay."""
    work = n_rows * (len(start.columns) * (len(start.weights["output_bias"]) + 3) + start.width**2 / 12)
    passes = _PASSES
    if start.curve.is_rough:
        passes = _ROUGH_PASSES
        work /= 2
        settings = replace(settings, learning_rate=2 * settings.learning_rate, weight_decay=settings.weight_decay / 7)
    return replace(settings, max_epochs=min(settings.max_epochs, passes, max(int(_WORK / work), 4)))
