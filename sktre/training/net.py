"""skorch's `NeuralNet`, with weighted rows, and with a Ctrl-C that reaches the caller.

skorch takes any KeyboardInterrupt for a request to stop, since that is how callbacks such as `EarlyStopping` make one.
Here only one that a callback raises itself is such a request. Any other passes through skorch as `_Interrupt`.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from skorch import NeuralNet
from skorch.callbacks import PassthroughScoring
from torch import Tensor


class Net(NeuralNet):
    """`has_stopped_` tells whether a callback has ended training, by raising or by setting `wants_to_stop_`."""

    has_stopped_ = False
    wants_to_stop_ = False  # once every callback has seen the end of this epoch

    def get_default_callbacks(self) -> list[tuple[str, Any]]:
        return [
            ("train_loss", PassthroughScoring("train_loss", on_train=True)),
            ("valid_loss", PassthroughScoring("valid_loss")),
        ]

    def get_loss(self, y_pred: Any, y_true: dict[str, Tensor], X: Any = None, training: bool = False) -> Tensor:
        targets = dict(y_true)
        weight = targets.pop("weight").T / len(y_true["weight"])
        return (self.criterion_(y_pred, **targets) * weight).sum()

    def notify(self, method_name: str, **arguments: Any) -> None:
        try:
            super().notify(method_name, **arguments)
            if method_name == "on_epoch_end" and self.wants_to_stop_:
                raise KeyboardInterrupt
        except KeyboardInterrupt:
            self.has_stopped_ = True
            raise

    def fit_loop(self, *arguments: Any, **options: Any) -> Self:
        try:
            return super().fit_loop(*arguments, **options)
        except KeyboardInterrupt:
            if self.has_stopped_:
                raise
            raise _Interrupt from None

    def partial_fit(self, *arguments: Any, **options: Any) -> Self:
        try:
            with _ctrl_c_as_interrupt():
                return super().partial_fit(*arguments, **options)
        except _Interrupt:
            raise KeyboardInterrupt from None


class _Interrupt(BaseException):
    pass


@contextmanager
def _ctrl_c_as_interrupt() -> Iterator[None]:
    """The signal may come while a callback runs, and must not be taken for that callback's request."""
    previous = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(previous):
        yield  # no signal becomes an exception here
        return

    def handler(number: int, frame: Any) -> None:
        try:
            previous(number, frame)
        except KeyboardInterrupt:
            raise _Interrupt from None

    signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
