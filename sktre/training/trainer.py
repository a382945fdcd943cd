"""Train any module under any criterion through skorch, on a schedule led by held-out rows."""

from math import ceil, sqrt
from typing import Any

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from skorch.callbacks import LRScheduler
from skorch.helper import predefined_split

from sktre._progress import progress_bar
from sktre.data.validation import warn
from sktre.factors.base import History
from sktre.training.batches import split
from sktre.training.examples import Examples
from sktre.training.net import Net
from sktre.training.optimizer import AveragedMuon
from sktre.training.schedule import AverageWeights, CutOnPlateau, KeepBest, Pace, ShowProgress
from sktre.training.settings import Settings

_USUAL_PACE = Pace()
_GPU_BATCHES = 8  # a GPU takes as long over this many as over one
_EVIDENCE = 4.0  # nats over all held-out rows, which chance seldom gives
_USUAL_PASS = 40  # steps
_SHORTEST_PASS = 10  # steps that `max_epochs` allows for each pass, however few the rows


class Trainer:
    """The training of `module`, in place. It can pause after any round, to be compared with others.

    `criterion(module(**inputs), **targets)` is the loss of each of `n_members` on each row, `(n_members, n)`, and
    `criterion.tolerance` the least fall that counts as progress. Parameters whose names end in "_square" must be
    square matrices of one size, or stacks of them, and get Muon's steps. Use it within `torch_state`'s contexts.
    """

    def __init__(
        self,
        module: torch.nn.Module,
        criterion: torch.nn.Module,
        examples: Examples,
        settings: Settings,
        rng: np.random.Generator,
        n_members: int = 1,
        pace: Pace = _USUAL_PACE,
    ) -> None:
        max_batch_size = pace.max_batch_size
        if torch.device(settings.device).type != "cpu":
            max_batch_size *= _GPU_BATCHES
        self.settings = settings
        self.batches, held_out = split(examples, n_members, max_batch_size, settings.device, rng)
        # Long passes want smaller steps and less decay.
        relative_pass = self.batches.steps_per_pass / _USUAL_PASS
        learning_rate = settings.learning_rate / sqrt(max(relative_pass, 1))
        decay = settings.weight_decay / max(relative_pass, 1 / 3)
        max_steps = settings.max_epochs * max(self.batches.steps_per_pass, _SHORTEST_PASS)

        keep_best = KeepBest(_EVIDENCE / len(held_out) if settings.is_fine_tuning else 0)
        self.plateaus = CutOnPlateau(keep_best, pace, pace.least_progress * float(criterion.tolerance))  # type: ignore[arg-type]
        self.progress = ShowProgress()
        self.net = Net(
            module,
            criterion,
            optimizer=AveragedMuon,
            optimizer__param_groups=[("*_square", {"muon": True})],
            optimizer__weight_decay=decay / learning_rate,
            lr=learning_rate,
            max_epochs=ceil(max_steps / self.batches.steps_per_round),
            batch_size=self.batches.batch_size,
            iterator_train=_already_batched,
            iterator_valid=_already_batched,
            iterator_valid__batch_size=held_out.batch_size,
            train_split=predefined_split(held_out),
            callbacks=[AverageWeights(), keep_best, self.plateaus, self.progress, *settings.callbacks],
            device=settings.device,
            torch_load_kwargs={"weights_only": False},  # or torch would refuse the pickle that `Checkpoint` writes
        ).initialize()

    def train_until(self, n_rounds: int) -> History:
        """Go on until `n_rounds` are done or training stops, and leave the best weights in the module."""
        net = self.net
        n_more = min(n_rounds, net.max_epochs) - len(net.history)
        if n_more > 0 and not net.has_stopped_:
            with progress_bar("Training", None, "rounds") as self.progress.bar_:
                net.partial_fit(self.batches, epochs=n_more)
        finished = [row for row in net.history if "valid_loss" in row]  # a callback may stop in mid-round
        return {name: np.array([row[name] for row in finished]) for name in ("train_loss", "valid_loss")}

    def finish(self) -> History:
        """Train to the end."""
        history = self.train_until(self.net.max_epochs)
        if self.plateaus.n_cuts_ == 0 and not self.net.has_stopped_:
            warn(
                f"Training was still improving at max_epochs={self.settings.max_epochs}. Raise it.", ConvergenceWarning
            )
        for _, callback in self.net.callbacks_:
            if isinstance(callback, LRScheduler):
                callback.initialize()  # or it would take the optimiser along when the estimator is saved
        return history


def _already_batched(batches: Any, batch_size: int) -> Any:
    """Stands in for torch's DataLoader, which collates row by row and would take longer than the network."""
    return batches
