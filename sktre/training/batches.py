"""Shuffled batches and held-out ones, from data that need not fit in memory.

Each member of an ensemble holds out its own rows. All members see every batch, and a row's weight is zero for a
member that must not count it.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from sklearn.utils import gen_batches
from torch.utils.data import IterableDataset

from sktre.data.validation import Array
from sktre.training.examples import Augment, Batch, Examples
from sktre.training.splitting import held_out_mask, subsample

_BUFFER_VALUES = 2**25  # of x in memory at once
_BLOCKS_PER_BUFFER = 256
_MOST_HELD_OUT = 10_000
_ROUND_STEPS = (25, 200)
_BATCH_PER_ROOT_ROW = 2.7
_SMALLEST_BATCH = 32
_ROWS_AT_ONCE = 4096


def split(
    examples: Examples, n_members: int, max_batch_size: int, device: str, rng: np.random.Generator
) -> tuple[TrainingBatches, HeldOutBatches]:
    buffer_rows = max(max_batch_size, _BUFFER_VALUES // max(examples.row_values, 1))
    most = min(_MOST_HELD_OUT, buffer_rows // n_members)
    is_held_out = held_out_mask(examples.twins, n_members, most)
    rows = subsample(np.flatnonzero(is_held_out.any(axis=1)), examples.twins, most * n_members)
    return (
        TrainingBatches(examples, ~is_held_out, max_batch_size, buffer_rows, device, rng),
        HeldOutBatches(examples, rows, is_held_out[rows], 2 * max_batch_size, device),
    )


class HeldOutBatches(IterableDataset):
    """The same batches of `rows` every time. `counts`, `(len(rows), members)`, says which members count each."""

    def __init__(self, examples: Examples, rows: Array, counts: Array, batch_size: int, device: str) -> None:
        weight = _weight(counts)
        self.n_rows = len(rows)
        self.batch_size = batch_size
        self.augment = examples.augment
        self.batches = [
            _load(examples, rows[part], weight[part], device) for part in gen_batches(len(rows), batch_size)
        ]

    def __len__(self) -> int:
        return self.n_rows

    def __iter__(self) -> Iterator[Batch]:
        return (self.augment(batch, False) for batch in self.batches)


class TrainingBatches(IterableDataset):
    """An endless shuffled stream of batches, handed out a round at a time.

    A round is what skorch calls an epoch. It is one pass over the rows, unless that takes very few or very many steps.
    """

    def __init__(
        self,
        examples: Examples,
        counts: Array,
        max_batch_size: int,
        buffer_rows: int,
        device: str,
        rng: np.random.Generator,
    ) -> None:
        n = len(counts)
        self.batch_size = int(np.clip(_BATCH_PER_ROOT_ROW * np.sqrt(n), _SMALLEST_BATCH, max_batch_size))
        self.steps_per_pass = max(1, n // self.batch_size)
        self.steps_per_round = int(np.clip(self.steps_per_pass, *_ROUND_STEPS))
        self._stream = (
            batch
            for buffer in _buffers(examples, _weight(counts), buffer_rows, device, rng)
            for batch in _shuffled(buffer, self.batch_size, examples.augment, rng)
        )

    def __len__(self) -> int:
        return self.steps_per_round * self.batch_size

    def __iter__(self) -> Iterator[Batch]:
        return islice(self._stream, self.steps_per_round)


def _weight(counts: Array) -> Array:
    """Weights under which a row's sum over the members is, on average, one member's loss."""
    return (counts / counts.sum(axis=1).mean()).astype(np.float32)


def _load(examples: Examples, rows: Array, weight: Array, device: str) -> Batch:
    def tensors(columns: dict[str, Array]) -> dict[str, torch.Tensor]:
        return {
            name: torch.as_tensor(values.astype(np.float32, copy=False), device=device)
            for name, values in columns.items()
        }

    inputs = {name: values[rows] for name, values in examples.inputs.items()}
    targets = {name: values[rows] for name, values in examples.targets.items()}
    return Batch(tensors(inputs | examples.read(rows)), tensors(targets | {"weight": weight}))


def _buffers(
    examples: Examples, weight: Array, buffer_rows: int, device: str, rng: np.random.Generator
) -> Iterator[Batch]:
    """Without end, as many rows as memory holds, and every row once in each pass."""
    rows = np.arange(len(weight))
    if len(rows) <= buffer_rows:
        everything = _load(examples, rows, weight, device)
        while True:
            yield everything
    # A disk reads runs of rows quickly, and a buffer of many runs is still well mixed.
    blocks = list(gen_batches(len(rows), max(1, buffer_rows // _BLOCKS_PER_BUFFER)))
    while True:
        for chosen in np.array_split(rng.permutation(len(blocks)), 1 + len(rows) // buffer_rows):
            buffered = np.concatenate([rows[blocks[k]] for k in np.sort(chosen)])
            yield _load(examples, buffered, weight[buffered], device)


def _shuffled(buffer: Batch, batch_size: int, augment: Augment, rng: np.random.Generator) -> Iterator[Batch]:
    """Every row once, in equal batches. Picking and augmenting several at once saves calls of torch."""
    weight = buffer.targets["weight"]
    order = torch.as_tensor(rng.permutation(len(weight)), device=weight.device)
    batches = order.tensor_split(max(1, len(order) // batch_size))
    for several in gen_batches(len(batches), max(1, _ROWS_AT_ONCE // batch_size)):
        rows = torch.cat(batches[several])
        inputs = {name: values.index_select(0, rows) for name, values in buffer.inputs.items()}
        targets = {name: values.index_select(0, rows) for name, values in buffer.targets.items()}
        yield from _pieces(augment(Batch(inputs, targets), True), len(batches[several]))


def _pieces(chunk: Batch, count: int) -> Iterator[Batch]:
    def cut(columns: dict[str, torch.Tensor]) -> list[dict[str, torch.Tensor]]:
        pieces = {name: values.tensor_split(count) for name, values in columns.items()}
        return [{name: pieces[name][k] for name in columns} for k in range(count)]

    return map(Batch, cut(chunk.inputs), cut(chunk.targets), strict=True)
