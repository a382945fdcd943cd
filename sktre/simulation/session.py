"""Several calls of a simulator under one seed, where each call's θ depends on the runs before."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

from sklearn.utils import gen_even_slices

from sktre._parallel import in_parallel
from sktre.data.validation import Array
from sktre.simulation.job import Job
from sktre.simulation.store import ChunkStore

_FULL_CHUNKS = 8192  # runs. With fewer they are dear, so chunks shrink: more workers share them, and less can be lost
_PROBED_ROWS = 4


class Session:
    """`n_runs` in all, by `job`, and through `store` if there is one. `n_probes` are as in `Job`."""

    def __init__(self, job: Job, store: ChunkStore | None, chunk_rows: int, n_runs: int, n_jobs: int | None) -> None:
        self.job = job
        self.store = store
        self.chunk_rows = max(1, int(chunk_rows * min(n_runs / _FULL_CHUNKS, 1)), chunk_rows // 32)
        self.n_jobs = n_jobs
        self.n_made = 0
        self.n_probes = 0

    @property
    def seed(self) -> int:
        return self.job.root

    def chunks(self, theta: Array) -> Iterator[tuple[slice, Any]]:
        """The rows of `theta` in each chunk, and their runs."""
        parts = list(gen_even_slices(len(theta), -(-len(theta) // self.chunk_rows)))
        chunks = {self.n_made + rows.start: theta[rows] for rows in parts}
        if self.store is not None and not self.n_made:
            for start in islice(chunks, -(-_PROBED_ROWS // self.chunk_rows)):
                self.store.drop_if_stale({start: chunks[start]}, self.n_jobs)
        self.n_made += len(theta)
        tasks = (partial(_run, self.job, self.store, rows, start) for start, rows in chunks.items())
        for rows, (x, n_probes) in zip(parts, in_parallel(tasks, self.n_jobs), strict=True):
            self.n_probes += n_probes
            yield rows, x


def _run(job: Job, store: ChunkStore | None, theta: Array, start: int) -> tuple[Any, int]:
    """A chunk, and the probes that it took. A resumed session counts the same, and so has the same budget left."""
    x = (store or job).simulate(theta, start)
    if start:
        return x, 0
    return x, job.n_probes if store is None else store.first_count(theta, job.n_probes)
