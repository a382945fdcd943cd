"""Shuffled batches and held-out rows, from data that need not fit in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from sklearn.utils import gen_batches

from sktre._random import stream
from sktre.data.validation import Array

Batch = list[torch.Tensor]  # the inputs, the columns that an objective's `targets` made, and who holds the row out

_BUFFER_VALUES = 2**25  # of x in memory at once
_BLOCKS_PER_BUFFER = 256
_MOST_HELD_OUT = 10_000
_ROUND_STEPS = (25, 200)
_BATCH_PER_ROOT_ROW = 2.7


@dataclass(frozen=True)
class Examples:
    """`inputs(rows)` makes the network's inputs, of `row_values` values a row. Equal `twins` stay together."""

    inputs: Callable[[Array], list[Array]]
    row_values: int
    targets: list[Array]
    twins: Array


class Batches(torch.utils.data.Dataset):
    """An endless shuffled stream of batches, handed out a round at a time. A round is what skorch calls an epoch."""

    def __init__(self, examples: Examples, members: int, largest: int, device: str, rng: np.random.Generator) -> None:
        self.examples, self.device, self.rng = examples, device, rng
        self.buffer_rows = max(largest, _BUFFER_VALUES // max(examples.row_values, 1))
        most = min(_MOST_HELD_OUT, self.buffer_rows // members)
        self.holds_out = _holds_out(examples.twins, members, most)
        rows = distinct_first(np.flatnonzero(self.holds_out.any(axis=1)), examples.twins, most * members)
        self.held_out = [self._load(part) for part in np.array_split(rows, 1 + len(rows) // (2 * largest))]
        self.size = int(np.clip(_BATCH_PER_ROOT_ROW * np.sqrt(len(self)), 32, largest))
        self.per_epoch = max(1, len(self) // self.size)
        self.per_round = int(np.clip(self.per_epoch, *_ROUND_STEPS))
        self._stream = self._endless()

    def __len__(self) -> int:
        return len(self.examples.twins)

    def __iter__(self) -> Iterator[Batch]:
        return islice(self._stream, self.per_round)

    def _load(self, rows: Array) -> Batch:
        columns = [*self.examples.inputs(rows), *(column[rows] for column in (*self.examples.targets, self.holds_out))]
        return [torch.from_numpy(column.astype(np.float32, copy=False)).to(self.device) for column in columns]

    def _endless(self) -> Iterator[Batch]:
        rows = np.arange(len(self))
        if len(rows) <= self.buffer_rows:
            everything = self._load(rows)
            while True:
                yield from self._shuffled(everything)
        # A disk reads runs of rows quickly, and a buffer of many runs is still well mixed.
        blocks = list(gen_batches(len(rows), max(1, self.buffer_rows // _BLOCKS_PER_BUFFER)))
        while True:
            for chosen in np.array_split(self.rng.permutation(len(blocks)), 1 + len(rows) // self.buffer_rows):
                yield from self._shuffled(self._load(np.concatenate([rows[blocks[k]] for k in np.sort(chosen)])))

    def _shuffled(self, columns: Batch) -> Iterator[Batch]:
        order = torch.from_numpy(self.rng.permutation(len(columns[0]))).to(self.device)
        for rows in order.tensor_split(max(1, len(order) // self.size)):
            yield [column.index_select(0, rows) for column in columns]


def _holds_out(twins: Array, members: int, most: int) -> Array:
    """The tenth of the groups of twins, up to `most`, that each member is not trained on: `(n, members)`.

    It goes by a group's label, which is a position, so that a row stays held out when more are appended.
    """
    labels, groups = np.unique(twins, return_inverse=True)
    if len(labels) < 2:
        raise ValueError("All simulations share one theta, so nothing can be learned. Draw theta from the prior.")
    lots = stream(0, "held out").random(labels[-1] + 1)[labels]
    lots = (lots[:, None] + np.arange(members) / members) % 1
    count = min(max(len(labels) // 10, 3), max(len(labels) // 3, 1), most)
    return (lots < np.partition(lots, count, axis=0)[count])[groups]


def distinct_first(rows: Array, twins: Array, most: int) -> Array:
    """A random `most` of `rows`, in order, from as many groups of twins as possible."""
    priority = stream(0, "subsample").random(len(rows))
    priority[np.unique(twins[rows], return_index=True)[1]] -= 1
    return rows[np.sort(np.argsort(priority)[:most])]
