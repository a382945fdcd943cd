"""The skorch callbacks of every training: average the weights, keep the best, and cut the rate on a plateau."""

from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from skorch import NeuralNet
from skorch.callbacks import Callback

_CUT = 0.35
_MOST_CUTS = 5
_DIVERGED = 1e3  # times the first loss


class Pace(NamedTuple):
    """The rate is cut after `patience` rounds without progress, but not within the first `least_rounds`."""

    max_batch_size: int = 1024
    patience: int = 4
    least_rounds: int = 0
    least_progress: float = 1.0  # in units of the loss's own tolerance


class AverageWeights(Callback):
    """From validation until the next round the module holds the averaged weights, which other callbacks thus see."""

    def on_epoch_begin(self, net: NeuralNet, **unused: Any) -> None:
        net.optimizer_.use_iterate()

    def on_batch_begin(self, net: NeuralNet, batch: Any = None, training: bool = True, **unused: Any) -> None:
        if not training:
            net.optimizer_.use_average()


class KeepBest(Callback):
    """End with the weights of the lowest held-out loss, which may be the first ones. Raise if training diverges.

    The first ones also stay unless the loss falls by `least_gain`.
    """

    def __init__(self, least_gain: float = 0.0) -> None:
        self.least_gain = least_gain

    def initialize(self) -> KeepBest:
        self.best_: list[torch.Tensor] = []
        return self

    def on_epoch_begin(
        self, net: NeuralNet, dataset_train: Any = None, dataset_valid: Any = None, **unused: Any
    ) -> None:
        if not self.best_:
            losses = [net.validation_step(batch)["loss"].item() for batch in dataset_valid]
            sizes = [len(batch.targets["weight"]) for batch in dataset_valid.batches]
            self.first_loss_ = float(np.average(losses, weights=sizes))
            self._keep(net, self.first_loss_)
            self.first_ = self.best_

    def on_epoch_end(self, net: NeuralNet, **unused: Any) -> None:
        loss = net.history[-1, "valid_loss"]
        if not np.isfinite(loss):
            raise self._divergence(loss)
        if loss < self.lowest_loss_:
            self._keep(net, loss)

    def on_train_end(self, net: NeuralNet, **unused: Any) -> None:
        losses = [row["valid_loss"] for row in net.history if "valid_loss" in row]
        if losses and min(losses) > _DIVERGED * (1 + abs(self.first_loss_)):
            raise self._divergence(losses[-1])
        net.optimizer_.use_average()  # so that the iterate is set aside, for training to go on from
        has_gained = not self.best_ or self.first_loss_ - self.lowest_loss_ >= self.least_gain
        for tensor, best in zip(_state(net.module_), self.best_ if has_gained else self.first_, strict=False):
            tensor.copy_(best)

    def _keep(self, net: NeuralNet, loss: float) -> None:
        self.lowest_loss_ = loss
        self.best_ = [tensor.clone() for tensor in _state(net.module_)]

    def _divergence(self, loss: float) -> RuntimeError:
        return RuntimeError(
            f"Training diverged: the loss went from {self.first_loss_:.3g} to {loss:.3g}. Lower learning_rate."
        )


class CutOnPlateau(Callback):
    """Cut the rate when the held-out loss stalls, until a cut gains nothing. It also falls to zero at `max_epochs`."""

    def __init__(self, keep_best: KeepBest, pace: Pace, tolerance: float) -> None:
        self.keep_best_ = keep_best
        self.pace = pace
        self.tolerance = tolerance

    def initialize(self) -> CutOnPlateau:
        self.n_stalled_ = 0
        self.n_cuts_ = 0
        self.loss_at_cut_ = np.inf
        return self

    def on_epoch_begin(self, net: NeuralNet, **unused: Any) -> None:
        self.loss_to_beat_ = self.keep_best_.lowest_loss_ - self.tolerance

    def on_epoch_end(self, net: NeuralNet, **unused: Any) -> None:
        lowest = self.keep_best_.lowest_loss_
        self.n_stalled_ = 0 if lowest < self.loss_to_beat_ else self.n_stalled_ + 1
        if self.n_stalled_ >= self.pace.patience and len(net.history) >= self.pace.least_rounds:
            self.n_stalled_ = 0
            self.n_cuts_ += 1
            gain = self.loss_at_cut_ - lowest
            net.wants_to_stop_ = self.n_cuts_ >= _MOST_CUTS or gain < 2 * self.tolerance
            self.loss_at_cut_ = lowest
        share_left = 1 - len(net.history) / net.max_epochs
        for group in net.optimizer_.param_groups:
            group["lr_factor"] = min(_CUT**self.n_cuts_, 3 * share_left)


class ShowProgress(Callback):
    """Moves `bar_`, which the trainer opens and closes."""

    bar_: Any

    def on_epoch_end(self, net: NeuralNet, **unused: Any) -> None:
        self.bar_.set_postfix_str(f"held-out loss {net.history[-1, 'valid_loss']:.3f}", refresh=False)
        self.bar_.update()

    def __getstate__(self) -> dict[str, Any]:
        """`Checkpoint` may pickle the net, and a bar holds a stream."""
        return {}


def _state(module: torch.nn.Module) -> list[torch.Tensor]:
    return [tensor.detach() for tensor in chain(module.parameters(), module.buffers())]
