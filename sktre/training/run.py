"""Train the network through skorch, on a schedule led by held-out rows."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from skorch import NeuralNet
from skorch.callbacks import Callback

from sktre._progress import progress_bar
from sktre.data.validation import Array, warn
from sktre.training.batches import Batch, Batches, Examples
from sktre.training.objectives import Objective
from sktre.training.optimizer import AveragedMuon
from sktre.training.settings import Settings

_PATIENCE = 4  # rounds without progress before the rate is cut
_MOST_CUTS = 5
_WEIGHT_DECAY = 7e-4  # per step
_USUAL_EPOCH = 40  # steps
_LARGEST_BATCH = 1024
_EMBEDDED_BATCH = 128  # an embedding's cost is in its rows, not in the steps
_GPU_BATCHES = 8  # a GPU takes as long over this many as over one
_CUT = 0.35


class Run:
    """The training of `objective`, in place. It can pause after any round, to be compared with others."""

    def __init__(self, objective: Objective, examples: Examples, settings: Settings, rng: np.random.Generator) -> None:
        self.objective, self.settings = objective, settings
        largest = _LARGEST_BATCH if objective.embedded is None else _EMBEDDED_BATCH
        largest *= 1 if objective.visible.is_cpu else _GPU_BATCHES
        self.batches = batches = Batches(examples, objective.members, largest, settings.device, rng)
        self.schedule = _Schedule(batches.held_out)
        haste = _USUAL_EPOCH / batches.per_epoch  # long epochs want smaller steps and less decay
        self.net = _Net(
            objective,
            criterion=torch.nn.Identity,
            lr=settings.learning_rate * min(haste, 1) ** 0.5,
            optimizer=partial(AveragedMuon, weight_decay=_WEIGHT_DECAY * min(haste, 3)),
            max_epochs=-(-settings.max_epochs * max(batches.per_epoch, 10) // batches.per_round),
            iterator_train=lambda batches, **unused: batches,
            train_split=None,
            callbacks=[self.schedule],
            device=settings.device,
        ).initialize()

    def advance(self, rounds: int) -> Array:
        """Train until `rounds` are done or the schedule ends. Returns the held-out loss after each so far."""
        net, schedule = self.net, self.schedule
        with progress_bar("Training", None, "rounds") as schedule.bar:
            if not net.history:
                net.notify("on_train_begin")
            if not schedule.is_finished:
                with suppress(_Finished):  # `fit` would swallow Ctrl-C
                    net.fit_loop(self.batches, epochs=min(rounds, net.max_epochs) - len(net.history))
        losses = np.array(net.history[:, "valid_loss"])
        if not np.isfinite(losses[-1]) or losses.min() > schedule.first + 1e3 * self.objective.n_heads:
            raise RuntimeError(
                f"Training diverged: the loss went from {schedule.first:.3g} to {losses[-1]:.3g}. "
                f"Lower learning_rate from {self.settings.learning_rate}."
            )
        return losses

    def finish(self) -> dict[str, Array]:
        """Train to the end, leave the best weights in the objective, and return the losses after each round."""
        self.advance(self.net.max_epochs)
        if self.schedule.cuts == 0:
            warn(
                f"Training was still improving at max_epochs={self.settings.max_epochs}. Raise it.", ConvergenceWarning
            )
        self.net.optimizer_.flat.copy_(self.schedule.best)
        return {name: np.array(self.net.history[:, name]) for name in ("train_loss", "valid_loss")}


def _mean_loss(objective: Objective, batch: Batch, counts: torch.Tensor) -> torch.Tensor:
    return (objective(batch) * (counts.T / counts.sum().clamp(min=1))).sum()


class _Net(NeuralNet):
    def initialize_optimizer(self, *unused: Any) -> "_Net":
        named = self.module_.weights
        squares = [weight for name, weight in named.items() if name.endswith("square")]
        others = [
            weight
            for weight in self.module_.parameters()
            if weight.requires_grad and not any(weight is s for s in squares)
        ]
        self.optimizer_ = self.optimizer(squares, others, self.lr)
        return self

    def run_single_epoch(self, iterator: Any, training: bool, prefix: str, step_fn: Any, **fit_params: Any) -> None:
        # skorch's own loop keeps a history entry per batch, which costs a tenth of so small a step.
        if training:
            losses = [step_fn(batch)["loss"] for batch in iterator]
            self.history.record("train_loss", float(torch.stack(losses).mean()))

    def train_step(self, batch: Batch, **fit_params: Any) -> dict[str, torch.Tensor]:
        loss = _mean_loss(self.module_, batch[:-1], 1 - batch[-1])
        self.optimizer_.descend(loss)
        return {"loss": loss.detach()}

    def get_default_callbacks(self) -> list[Callback]:
        return []


class _Finished(Exception):
    pass


class _Schedule(Callback):
    """Judge the averaged weights on the held-out rows, keep the best, and cut the rate on a plateau."""

    bar: Any

    def __init__(self, held_out: list[Batch]) -> None:
        self.held_out, self.is_finished = held_out, False

    def on_train_begin(self, net: _Net, **unused: Any) -> None:
        self.first = self.lowest = self._held_out_loss(net)
        self.best = net.optimizer_.average.clone()
        self.stalled, self.cuts, self.at_last_cut = 0, 0, np.inf

    def on_epoch_end(self, net: _Net, **unused: Any) -> None:
        loss, optimizer = self._held_out_loss(net), net.optimizer_
        net.history.record("valid_loss", loss)
        if not np.isfinite(loss):
            raise _Finished
        self.stalled = 0 if loss < self.lowest - net.module_.least_gain else self.stalled + 1
        if loss < self.lowest:
            self.lowest, self.best = loss, optimizer.average.clone()
        if self.stalled >= _PATIENCE:
            self.stalled, self.cuts = 0, self.cuts + 1
            if self.cuts >= _MOST_CUTS or self.lowest > self.at_last_cut - 2 * net.module_.least_gain:
                self.is_finished = True
                raise _Finished  # the last cut bought nothing
            self.at_last_cut = self.lowest
        optimizer.pace = min(_CUT**self.cuts, 3 * (1 - len(net.history) / net.max_epochs))
        self.bar.set_postfix_str(f"held-out loss {self.lowest:.3f}", refresh=False)
        self.bar.update()

    @torch.no_grad()
    def _held_out_loss(self, net: _Net) -> float:
        current = net.optimizer_.flat.clone()
        net.optimizer_.flat.copy_(net.optimizer_.average)
        net.module_.eval()
        loss = np.mean([float(_mean_loss(net.module_, batch[:-1], batch[-1])) for batch in self.held_out])
        net.module_.train()
        net.optimizer_.flat.copy_(current)
        return float(loss)
