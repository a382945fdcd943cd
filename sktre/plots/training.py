"""The losses during training."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sktre.data.validation import Array
from sktre.plots.base import Display, legend, style


class TrainingDisplay(Display):
    """The loss on the training rows and on the held-out ones, by round.

    Parameters
    ----------
    history : dict of arrays
        An estimator's `history_`.
    """

    def __init__(self, history: dict[str, Array]) -> None:
        self.history = history

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Plot a fitted estimator's history."""
        check_is_fitted(estimator)
        if not getattr(estimator, "history_", None):
            raise ValueError("This estimator trained no network of sktre's, so it has no training curves.")
        return cls(estimator.history_).plot(ax=ax)

    def plot(self, ax: Any = None) -> Self:
        ax = self._panels(ax, 1, 1, (5, 3.2))[0, 0]
        train = self.history["train_loss"]
        valid = self.history["valid_loss"]
        rounds = np.arange(1, len(train) + 1)
        ax.plot(rounds, train, **style(1), label="training rows")
        ax.plot(rounds, valid, **style(0), label="held-out rows, averaged weights")
        ax.plot(rounds[valid.argmin()], valid.min(), "ko", label="kept")
        ax.set(xlabel="round", ylabel="loss")
        ax.locator_params(axis="x", integer=True)
        legend(ax)
        return self
