"""What a network is trained on. Every column has a name, and its rows along the first axis."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch

from sktre.data.validation import Array


class Batch(NamedTuple):
    """The keyword arguments of the module, and those of the criterion with each member's "weight" for each row."""

    inputs: dict[str, torch.Tensor]
    targets: dict[str, torch.Tensor]


type Augment = Callable[[Batch, bool], Batch]  # adds what is drawn afresh for each batch; the flag is `training`


def unchanged(batch: Batch, training: bool) -> Batch:
    return batch


@dataclass(frozen=True)
class Examples:
    """Columns in memory, and inputs that `read(rows)` fetches, of `row_values` values a row.

    Rows with equal `twins` are held out together. A label is the position of its group's first row.
    """

    read: Callable[[Array], dict[str, Array]]
    row_values: int
    inputs: dict[str, Array]
    targets: dict[str, Array]
    twins: Array
    augment: Augment = unchanged


class Objective(NamedTuple):
    """A criterion, and the parts of the examples that do not come from x."""

    criterion: torch.nn.Module
    inputs: dict[str, Array]
    targets: dict[str, Array]
    augment: Augment = unchanged
