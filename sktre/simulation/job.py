"""One call of a simulator: the noise of each chunk, and the way to the workers.

A chunk's noise comes from the seed, its θ and its position, so the bits do not depend on the number of workers, and
the folds of a search do not replay each other's noise.
"""

import hashlib
import pickle
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from sktre._pickling import dumps
from sktre._random import entropy, stream
from sktre.data.validation import Array
from sktre.simulation.generators import HiddenGenerators, reachable
from sktre.simulation.replay import refuse_replayed_noise, seeding_code

RUN_SETTINGS = ("n_jobs", "memory", "random_state")  # the other settings make up the model


class Job:
    """Simulates chunks by `simulate_chunk`, a method of `simulator`, from the seed `root`."""

    n_probes = 0  # the runs that it has added, to see whether the function replays its noise

    def __init__(self, simulator: Any, simulate_chunk: Callable[[Array, np.random.Generator], Any], root: int) -> None:
        self.simulator = simulator
        self.simulate_chunk = simulate_chunk
        self.root = root
        self._id = entropy(None)
        self._own_seeds = self._hidden.digest()
        self._as_sent: bytes | None = None

    def key(self, theta: Array, start: int) -> tuple[int, int, int]:
        """All that the noise of a chunk depends on."""
        digest = hashlib.blake2b(theta.tobytes(), digest_size=8).digest()
        return self.root, int.from_bytes(digest), start

    def simulate(self, theta: Array, start: int) -> Any:
        x, rng = self._run(theta, start)
        if start == 0 and _is_untouched(rng) and (seeding := seeding_code(self._objects)):
            vectorized = getattr(self.simulator, "vectorized", True)
            refuse_replayed_noise(partial(self._repeat, theta[:1]), seeding, vectorized)
        return x

    def _run(self, theta: Array, start: int) -> tuple[Any, np.random.Generator]:
        root, *position = key = self.key(theta, start)

        def work() -> tuple[Any, np.random.Generator]:
            rng = stream(root, "simulator", *position)
            return self.simulate_chunk(theta, rng), rng

        return self._hidden.run(work, repr(key).encode() + self._own_seeds, self._id)

    def _repeat(self, row: Array, n: int, attempt: int) -> Any:
        """`n` runs at one θ. In a worker they start from a new copy of the function, as other chunks do."""
        self.n_probes += n
        job = self if self._as_sent is None else _received(self._as_sent)
        return job._run(row.repeat(n, axis=0), start=1 + attempt)[0]

    @cached_property
    def _objects(self) -> list[Any]:
        model = [value for name, value in sorted(vars(self.simulator).items()) if name not in RUN_SETTINGS]
        return reachable([type(self.simulator), model])

    @cached_property
    def _hidden(self) -> HiddenGenerators:
        return HiddenGenerators(self._objects)

    @cached_property
    def _pickled(self) -> bytes:
        names = ("simulator", "simulate_chunk", "root", "_id", "_own_seeds")
        return dumps({name: vars(self)[name] for name in names})

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self._pickled,)


def _received(pickled: bytes) -> Job:
    job = Job.__new__(Job)
    vars(job).update(pickle.loads(pickled), _as_sent=pickled)
    return job


def _is_untouched(rng: np.random.Generator) -> bool:
    seed: Any = rng.bit_generator.seed_seq
    return not seed.n_children_spawned and rng.bit_generator.state == np.random.default_rng(seed).bit_generator.state
