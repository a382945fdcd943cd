"""Finished chunks on disk, served again only while the simulator would still make them."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import joblib

from sktre._parallel import in_parallel
from sktre._random import entropy
from sktre.data.validation import Array
from sktre.simulation.job import Job
from sktre.simulation.outputs import same_runs

_TELLING_ROWS = 16  # fewer runs with discrete outputs could well agree by chance


class ChunkStore:
    """The chunks of one model. When one proves stale, all are given up for a new edition."""

    def __init__(self, memory: joblib.Memory, model: str, job: Job) -> None:
        self.job = job
        self._draw_edition = partial(memory.cache(_draw).call_and_shelve, "edition", model)
        self._edition = self._draw_edition().get()
        self._chunk = memory.cache(_chunk, ignore=["simulate"])

    def simulate(self, theta: Array, start: int) -> Any:
        return self._chunk(self._edition, self.job.key(theta, start), partial(self.job.simulate, theta, start))

    def first_count(self, theta: Array, count: int) -> int:
        """`count`, or the one that was noted when this first chunk was made."""
        return self._chunk(self._edition, (*self.job.key(theta, 0)[:2], -1), lambda: count)

    def drop_if_stale(self, chunks: dict[int, Array], n_jobs: int | None) -> None:
        """Run the smallest stored one of `chunks` again. No fingerprint sees the files or the environment."""
        stored = [start for start, theta in chunks.items() if self._holds(theta, start)]
        if not stored:
            return
        start = min(stored, key=lambda start: (len(chunks[start]) < _TELLING_ROWS, len(chunks[start])))
        (again,) = in_parallel([partial(self.job.simulate, chunks[start], start)], n_jobs)
        if not same_runs(again, self.simulate(chunks[start], start)):
            self._draw_edition().clear()
            self._edition = self._draw_edition().get()
            self._chunk(self._edition, self.job.key(chunks[start], start), lambda: again)

    def _holds(self, theta: Array, start: int) -> bool:
        return self._chunk.check_call_in_cache(self._edition, self.job.key(theta, start), None)


@contextmanager
def lasting_name(memory: joblib.Memory, fingerprint: Callable[[], str]) -> Iterator[str]:
    """A model's first fingerprint. A function that counts its calls, or loads lazily, keeps it after it has run."""
    original = memory.cache(_original, ignore=["model"])
    state = fingerprint()
    model = original(state, state)
    try:
        yield model
    finally:
        original(fingerprint(), model)


@contextmanager
def resumable_seed(memory: joblib.Memory, model: str, arguments: Any) -> Iterator[int]:
    """A fresh seed, or that of an unseeded call like this one which was interrupted and is no longer running."""
    call = joblib.hash((model, arguments))
    with _free_slot(Path(memory.location) / "running", call) as slot:
        seed = memory.cache(_draw).call_and_shelve(f"seed {slot}", call)
        yield seed.get()
        seed.clear()


@contextmanager
def _free_slot(folder: Path, name: str) -> Iterator[int]:
    """The first number that no thread or process holds. SQLite's file lock is portable, and ends with its process."""
    folder.mkdir(parents=True, exist_ok=True)
    for slot in count():
        with closing(sqlite3.connect(folder / f"{name}-{slot}", timeout=0, check_same_thread=False)) as lock:
            try:
                lock.execute("BEGIN EXCLUSIVE")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                    continue
                slot = entropy(None)  # a file system without locks: better not to resume than to share noise
            yield slot
            return


def _chunk(edition: int, key: tuple[int, int, int], simulate: Callable[[], Any]) -> Any:
    return simulate()


def _original(state: str, model: str) -> str:
    """Once cached, the model that a function in this `state` first stood for."""
    return model


def _draw(purpose: str, name: str) -> int:
    return entropy(None)
