"""Threads take turns at what the whole process shares."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager


class Turns:
    """A readers–writer lock: one thread has a turn alone, or several share one. A thread's turns may nest."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._holders: set[int] = set()
        self._is_shared = False
        self.n_sharers = 0  # threads that have been in the present shared turn
        self.has_nested = False  # whether one of them has asked to be alone in it, which cannot be granted
        self._setting = ExitStack()

    def is_held(self) -> bool:
        """Whether the calling thread has a turn."""
        return threading.get_ident() in self._holders

    @contextmanager
    def alone(self) -> Iterator[None]:
        if self.is_held():
            self.has_nested = True
            yield
            return
        try:
            with self._changed:
                self._changed.wait_for(lambda: not self._holders)
                self._is_shared = False
                self._holders.add(threading.get_ident())
            yield
        finally:
            self._leave()

    @contextmanager
    def shared(self, setting: AbstractContextManager[None]) -> Iterator[None]:
        """The first thread in enters its `setting`, and the last one out exits that."""
        if self.is_held():
            yield
            return
        try:
            with self._changed:
                self._changed.wait_for(lambda: not self._holders or self._is_shared)
                if not self._holders:
                    self._is_shared = True
                    self.n_sharers = 0
                    self.has_nested = False
                    self._setting.enter_context(setting)
                self.n_sharers += 1
                self._holders.add(threading.get_ident())
            yield
        finally:
            self._leave()

    def _leave(self) -> None:
        with self._changed:
            self._holders.discard(threading.get_ident())
            if not self._holders:
                self._setting.close()
                self._changed.notify_all()
