"""Progress bars that show in a terminal or a notebook, and only for slow work."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm.std import tqdm

DELAY_SECONDS = 3.0

_IS_COVERED = ContextVar("is_covered", default=False)


def progress_bar(description: str, total: int | None, unit: str) -> tqdm:
    """A bar that appears after a few seconds, and never in a log file or a pipe."""
    # A notebook's stream is no terminal, but it does redraw a line.
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    in_terminal = hasattr(sys.stderr, "isatty") and sys.stderr.isatty()  # under pythonw there is no stream
    return tqdm(
        desc=description,
        total=total,
        unit=f" {unit}",
        delay=DELAY_SECONDS,
        leave=False,
        disable=_IS_COVERED.get() or not (in_notebook or in_terminal),
    )


@contextmanager
def only_progress_bar(description: str, total: int, unit: str) -> Iterator[tqdm]:
    """A bar that stands for all the work inside it, which shows none of its own."""
    with progress_bar(description, total, unit) as bar:
        token = _IS_COVERED.set(True)
        try:
            yield bar
        finally:
            _IS_COVERED.reset(token)
