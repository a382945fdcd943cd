"""Choose between candidates by their held-out losses, without training each to the end."""

from collections.abc import Sequence

import numpy as np

from sktre.data.validation import Array
from sktre.training.trainer import Trainer

STAGES = (4, 8, 16)  # rounds


def select(trainers: Sequence[Trainer], offsets: Array, stages: Sequence[int] = STAGES) -> int:
    """The index of the best. Adding `offsets` makes the losses comparable.

    All train side by side, and after each stage those that are too far behind to catch up are dropped.
    """
    remaining = np.arange(len(trainers))
    for n_rounds in stages:
        loss, fall = np.array([_loss_and_fall(trainers[k], n_rounds) for k in remaining.tolist()]).T
        loss += offsets[remaining]
        best = remaining[(loss - fall / 2).argmin()]
        remaining = remaining[loss - 1.5 * fall <= loss.min()]
        if len(remaining) == 1:
            break
    return int(best)


def _loss_and_fall(trainer: Trainer, n_rounds: int) -> tuple[float, float]:
    """The lowest held-out loss after `n_rounds`, and how far it fell in the second half of them."""
    losses = np.minimum.accumulate(trainer.train_until(n_rounds)["valid_loss"][:n_rounds])
    halfway = losses[min(n_rounds // 2, len(losses)) - 1]
    return losses[-1], halfway - losses[-1]
