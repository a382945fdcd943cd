"""Train the network through skorch: slices of tensors for batches, and a schedule led by held-out rows."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from skorch import NeuralNet
from skorch.callbacks import Callback

from sktre._progress import progress_bar
from sktre._validation import Array, warn
from sktre.factors.objectives import Batch, Objective
from sktre.factors.optimizer import AveragedMuon
from sktre.factors.settings import Settings

_PATIENCE = 4  # rounds without progress before the rate is cut
_MOST_CUTS = 5
_CHUNK = 2048
_WEIGHT_DECAY = 7e-4  # per step
_ROUND_STEPS = (25, 200)
_EMBEDDED_BATCH = 128  # an embedding's cost is in its rows, not in the steps
_CUT = 0.35
_BATCH_PER_ROOT_ROW = 2.7


def optimise(
    objective: Objective, columns: Batch, groups: Array, settings: Settings, rng: np.random.Generator
) -> dict[str, Array]:
    """Train `objective` in place on the rows of `columns`, and return the losses after each round.

    Rows with the same number in `groups` are held out together.
    """
    # Each member holds out different rows, so that together they learn from all of them.
    n = groups.max() + 1
    holds_out = (rng.permutation(n) // min(max(n // 10, 3), 10_000))[groups, None] == np.arange(objective.members)
    columns, rows = [*columns, objective.tensor(holds_out)], np.flatnonzero(holds_out.any(axis=1))
    held_out = [
        _gather(columns, part)
        for part in np.array_split(rows, 1 + len(rows) // (_CHUNK if objective.embedded is None else _EMBEDDED_BATCH))
    ]
    batches = Batches(columns, 1024 if objective.embedded is None else _EMBEDDED_BATCH, rng)

    with (
        _one_thread() if objective.embedded is None else nullcontext(),
        torch.enable_grad(),
        progress_bar("Training", None, "rounds") as bar,
    ):
        schedule = _Schedule(held_out, bar)
        net = _Net(
            objective,
            criterion=torch.nn.Identity,
            lr=settings.learning_rate * batches.calm,
            optimizer=partial(AveragedMuon, weight_decay=_WEIGHT_DECAY * batches.calm**2),
            max_epochs=settings.trial_rounds
            or -(-settings.max_epochs * max(batches.per_epoch, 10) // batches.per_round),
            iterator_train=lambda batches, **unused: batches,
            train_split=None,
            callbacks=[schedule],
            device=settings.device,
        ).initialize()
        net.notify("on_train_begin")
        with suppress(_Finished):
            net.fit_loop(batches)  # `fit` would swallow Ctrl-C

    history = {name: np.array(net.history[:, name]) for name in ("train_loss", "valid_loss")}
    last = history["valid_loss"][-1]
    if not np.isfinite(last) or history["valid_loss"].min() > schedule.first + 1e3 * objective.n_heads:
        raise RuntimeError(
            f"Training diverged: the loss went from {schedule.first:.3g} to {last:.3g}. "
            f"Lower learning_rate from {settings.learning_rate}."
        )
    if schedule.cuts == 0 and not settings.trial_rounds:
        warn(f"Training was still improving at max_epochs={settings.max_epochs}. Raise it.", ConvergenceWarning)
    net.optimizer_.flat.copy_(schedule.best)
    return history


class Batches(torch.utils.data.Dataset):
    """An endless shuffled stream of batches, handed out a round at a time. A round is what skorch calls an epoch."""

    def __init__(self, columns: Batch, largest: int, rng: np.random.Generator) -> None:
        self.columns, self.rng = columns, rng
        self.size = int(np.clip(_BATCH_PER_ROOT_ROW * np.sqrt(len(self)), 32, largest))
        self.per_epoch = max(1, len(self) // self.size)
        self.per_round = int(np.clip(self.per_epoch, *_ROUND_STEPS))
        self.calm = min(1.0, (40 / self.per_epoch) ** 0.5)  # long epochs want smaller steps and less decay
        self._stream = self._endless()

    def __len__(self) -> int:
        return len(self.columns[0])

    def _endless(self) -> Iterator[Batch]:
        while True:
            for rows in np.array_split(self.rng.permutation(len(self)), self.per_epoch):
                yield _gather(self.columns, rows)

    def __iter__(self) -> Iterator[Batch]:
        return islice(self._stream, self.per_round)


def _gather(columns: Batch, rows: Array) -> Batch:
    index = torch.from_numpy(rows).to(columns[0].device)
    return [column.index_select(0, index) for column in columns]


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

    def __init__(self, held_out: list[Batch], bar: Any) -> None:
        self.held_out, self.bar = held_out, bar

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


@contextmanager
def _one_thread() -> Iterator[None]:
    """Layers this small gain nothing from threads, which make them crawl on a busy machine."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
