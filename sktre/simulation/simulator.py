"""Simulators: stateless transformers from parameters to data, which run rows in chunks of a fixed size."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

import sktre._dask  # noqa: F401
from sktre._parallel import in_parallel
from sktre._progress import progress_bar
from sktre._random import Seed, entropy, stream
from sktre._saving import Saved
from sktre.data.rows import join_rows
from sktre.data.validation import Array, as_table, as_theta, brief, column_names
from sktre.simulation.cache import as_memory
from sktre.simulation.fingerprint import fingerprint
from sktre.simulation.functions import preserve, revive
from sktre.simulation.job import RUN_SETTINGS, Job
from sktre.simulation.outputs import kept_chunk, kept_run, stack_runs
from sktre.simulation.session import Session
from sktre.simulation.store import ChunkStore, lasting_name, resumable_seed


class BaseSimulator(Saved, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Chunking, seeding and workers. A subclass supplies `_simulate_chunk` and `_chunk_rows`."""

    n_jobs: int | None
    memory: Any
    random_state: Seed
    _n_calls = 0

    @property
    def parameter_names(self) -> list[str] | None:
        """The columns of θ, where the simulator names them."""
        return None

    def fit(self, theta: Any = None, x: Any = None) -> Self:
        """Do nothing: a simulator has no state."""
        return self

    def transform(self, theta: Any) -> Any:
        """Simulate one row of data per row of `theta`. The same seed and `theta` give the same data."""
        return join_rows(list(self.chunks(theta, self.random_state)))

    def simulate(self, theta: Any, random_state: Seed = None) -> Any:
        """Simulate one row of data per row of `theta`, with fresh noise on every call.

        Pass `random_state` to repeat a call. Without it, a seeded simulator repeats its sequence of calls.
        """
        if random_state is not None or self.random_state is None:
            return join_rows(list(self.chunks(theta, random_state)))
        self._n_calls = call = self._n_calls + 1
        try:
            return join_rows(list(self.chunks(theta, stream(self.random_state, "call", call))))
        except BaseException:
            self._n_calls -= self._n_calls == call  # so that the next call takes this one up again
            raise

    def chunks(self, theta: Any, seed: Seed, then: Callable[[Any], Any] | None = None) -> Iterator[Any]:
        """The simulated chunks in order, each passed through `then` by the worker that made it."""
        theta = self._check_theta(theta)
        size = self._chunk_rows()
        chunks = {start: theta[start : start + size] for start in range(0, len(theta), size)}
        with self._job(seed, theta) as (job, store), progress_bar("Simulating", len(theta), "runs") as bar:
            if store is not None:
                store.drop_if_stale(chunks, self.n_jobs)
            tasks = (partial(_run_then, (store or job).simulate, rows, start, then) for start, rows in chunks.items())
            for result, rows in zip(in_parallel(tasks, self.n_jobs), chunks.values(), strict=True):
                bar.update(len(rows))
                yield result

    @contextmanager
    def session(self, n_runs: int, call: Any) -> Iterator[Session]:
        """For `n_runs` in several calls. Without a seed, `call` tells which interrupted session this one resumes."""
        with self._job(self.random_state, (n_runs, call)) as (job, store):
            yield Session(job, store, self._chunk_rows(), n_runs, self.n_jobs)

    def with_settings(self, n_jobs: int | None, memory: Any, random_state: Seed) -> Self:
        """The same model, with those of these that are given. Unlike `clone`, it shares the function and its state."""
        given = {"n_jobs": n_jobs, "memory": memory, "random_state": random_state}
        settings = {name: value for name, value in given.items() if value is not None}
        return type(self)(**(self.get_params(deep=False) | settings)) if settings else self

    def for_columns(self, count: int) -> Self:
        """The same model for θ with `count` columns. Those beyond its own are what it otherwise draws for itself."""
        return self

    def set_output(self, *, transform: str | None = None) -> Self:
        """Do nothing: the data keep the container that the simulator gives them, as observations do."""
        return self

    @contextmanager
    def _job(self, seed: Seed, call: Any) -> Iterator[tuple[Job, ChunkStore | None]]:
        """What simulates a chunk, and the cache in front of it if there is one."""
        if self.memory is None or (memory := as_memory(self.memory)).location is None:
            yield Job(self, self._simulate_chunk, entropy(seed)), None
            return
        with ExitStack() as stack:
            model = stack.enter_context(lasting_name(memory, self._fingerprint))
            root = stack.enter_context(resumable_seed(memory, model, call)) if seed is None else entropy(seed)
            job = Job(self, self._simulate_chunk, root)
            yield job, ChunkStore(memory, model, job)

    def _fingerprint(self) -> str:
        settings = self.get_params(deep=False)
        return fingerprint((type(self), {name: settings[name] for name in settings if name not in RUN_SETTINGS}))

    def _check_theta(self, theta: Any) -> Array:
        return as_theta(theta, self.parameter_names)

    def _chunk_rows(self) -> int:
        raise NotImplementedError

    def _simulate_chunk(self, theta: Array, rng: np.random.Generator) -> Any:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        attributes = state["attributes"]
        state["functions"] = {
            name: preserve(attributes.pop(name)) for name in list(attributes) if callable(attributes[name])
        }
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.__dict__.update({name: revive(stored, name) for name, stored in state["functions"].items()})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


def _run_then(run: Callable[[Array, int], Any], theta: Array, start: int, then: Callable[[Any], Any] | None) -> Any:
    x = run(theta, start)
    return x if then is None else then(x)


class Simulator(BaseSimulator):
    """Run your own model, in parallel and reproducibly.

    Parameters
    ----------
    function : callable
        `function(theta, rng)`, which takes its noise from the NumPy generator `rng`. Other generators that it
        uses, such as `np.random`, are seeded for each chunk and put back. A run that fails should return NaN.
    names : list of str, optional
        The parameters, in the order in which `function` takes them, such as `prior.names`. A table of θ is matched
        to them by name. Without them it is refused, except in a Pipeline, which puts it in the prior's order.
    vectorized : bool, default=True
        Whether `function` maps `(n, d)` parameters to `n` rows of data, or `(d,)` to one row.
    n_jobs : int, optional
        Workers, as in joblib. The result does not depend on it.
    memory : str, path or joblib.Memory, optional
        A folder that keeps finished chunks, so that an interrupted run resumes. Another seed, setting or
        function is simulated afresh. So is everything if one stored chunk, which is run again, comes out otherwise.
    random_state : int or generator, optional
        Seed of the noise.

    Examples
    --------
    >>> from sktre import Simulator
    >>> simulator = Simulator(lambda theta, rng: rng.normal(theta, 0.5), random_state=0)
    >>> simulator.simulate([[0.0, 1.0], [2.0, 3.0], [4.0, 5.0]]).shape
    (3, 2)
    """

    __module__ = "sktre"

    names: Sequence[str] | None = None  # as in a simulator that was saved without them

    def __init__(
        self,
        function: Callable[[Array, np.random.Generator], Any],
        *,
        names: Sequence[str] | None = None,
        vectorized: bool = True,
        n_jobs: int | None = None,
        memory: Any = None,
        random_state: Seed = None,
    ) -> None:
        self.function = function
        self.names = names
        self.vectorized = vectorized
        self.n_jobs = n_jobs
        self.memory = memory
        self.random_state = random_state

    @property
    def parameter_names(self) -> list[str] | None:
        """The columns of θ, if `names` gives them."""
        if self.names is None:
            return None
        names = list(self.names)
        if isinstance(self.names, str) or not all(isinstance(n, str) for n in names) or len(set(names)) < len(names):
            raise ValueError(f"names must be a list of distinct strings; got {self.names!r}.")
        return names

    def _check_theta(self, theta: Any) -> Array:
        labels = column_names(as_table(theta)) or []
        if self.names is None and len(labels) > 1:
            raise ValueError(
                f"theta has the columns {brief(labels)}, but the simulator does not know in which order its function "
                "takes them. Pass Simulator(function, names=prior.names), or theta as an array in that order, "
                "or put the simulator in a Pipeline."
            )
        return super()._check_theta(as_table(theta))

    def _chunk_rows(self) -> int:
        return 256 if self.vectorized else 16

    def _simulate_chunk(self, theta: Array, rng: np.random.Generator) -> Any:
        if self.vectorized:
            return kept_chunk(self._call(theta, rng), len(theta))
        return stack_runs([kept_run(self._call(row, rng)) for row in theta])

    def _call(self, theta: Array, rng: np.random.Generator) -> Any:
        try:
            return self.function(theta.copy(), rng)
        except Exception as error:
            error.add_note(self._blame(theta, rng))
            raise

    def _blame(self, theta: Array, rng: np.random.Generator) -> str:
        """Name the θ behind an error, halving a chunk for as long as the error comes back."""
        while theta.ndim == 2 and len(theta) > 1:
            failing = [half for half in np.array_split(theta, 2) if self._fails(half, rng)]
            if not failing:
                break
            theta = failing[0]
        note = f"The simulator raised this for theta = {np.array2string(theta, separator=', ')}."
        return f"{note} If it takes one row at a time, pass vectorized=False." if self.vectorized else note

    def _fails(self, theta: Array, rng: np.random.Generator) -> bool:
        try:
            self.function(theta.copy(), rng)
        except Exception:
            return True
        return False
