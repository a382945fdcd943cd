"""Share work between the workers that `n_jobs`, or else joblib's context, gives.

Work is split the same way for any number of workers, so no result depends on it. They are processes by default, as
the arrays are too small for threads to gain.
"""

import os
import pickle
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from numbers import Integral
from typing import Any

from joblib.parallel import effective_n_jobs, get_active_backend
from sklearn.utils import gen_even_slices
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController

from sktre._pickling import dumps
from sktre._random import GLOBAL_TURNS
from sktre._turns import Turns

_N_JOBS: ContextVar[int | None] = ContextVar("n_jobs", default=None)
_BLAS_TURNS = Turns()
_WORTH_SENDING = 0.1  # seconds of work
_BATCH_SECONDS = 0.3


@contextmanager
def cores(n_jobs: Any) -> Iterator[None]:
    """`shared` takes `n_jobs` workers within this block."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None, a number of cores, or -1 for all; got {n_jobs!r}.")
    token = _N_JOBS.set(None if n_jobs is None else int(n_jobs))
    try:
        yield
    finally:
        _N_JOBS.reset(token)


def shared[T](tasks: Sequence[Callable[[], T]], seconds_each: float | None = None) -> Iterator[T]:
    """The results of tasks that take equally long, in order, and their warnings.

    Unless their time is given, the first one runs here, to show whether the others are worth sending.
    """
    if len(tasks) == 1:
        yield tasks[0]()
        return
    if seconds_each is None:
        started = time.perf_counter()
        first = _run(tasks[0])
        seconds_each = time.perf_counter() - started
        tasks = tasks[1:]
        yield first
    seconds = seconds_each * len(tasks)
    n_workers = effective_n_jobs(_N_JOBS.get()) if seconds > _WORTH_SENDING and len(tasks) > 1 else 1
    if n_workers == 1:
        yield from map(_run, tasks)
        return
    n_batches = min(n_workers * (1 + int(seconds / n_workers / _BATCH_SECONDS)), len(tasks))
    batches = (partial(_run_all, tasks[part], os.getpid()) for part in gen_even_slices(len(tasks), n_batches))
    for results, caught in in_parallel(batches, _N_JOBS.get()):
        for warning in caught:
            warnings.warn(warning, stacklevel=2)
        yield from results


def _run_all[T](tasks: Sequence[Callable[[], T]], caller: int) -> tuple[list[T], list[Warning | str]]:
    """The results, and the warnings that the process `caller` would not see."""
    if os.getpid() == caller:
        return list(map(_run, tasks)), []
    with warnings.catch_warnings(record=True) as caught:
        return list(map(_run, tasks)), [each.message for each in caught]


def _run[T](task: Callable[[], T]) -> T:
    """On one thread of BLAS, whose rounding depends on their number."""
    with _BLAS_TURNS.shared(_one_blas_thread()):
        return task()


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


_thread_pools = cache(ThreadpoolController)  # finding them takes milliseconds


def in_parallel(tasks: Iterable[Callable[[], Any]], n_jobs: int | None) -> Iterator[Any]:
    """The results of `tasks`, in order, and as they come if joblib's backend can do that."""
    is_nested = GLOBAL_TURNS.is_held()  # inside another simulator, for whose turn our threads would wait forever
    if is_nested or effective_n_jobs(n_jobs) == 1:
        return (task() for task in tasks)
    return_as = "generator" if get_active_backend()[0].supports_return_generator else "list"
    return iter(Parallel(n_jobs, return_as=return_as)(delayed(_Portable(task))() for task in tasks))


class _Portable:
    """A task that may hold lambdas, even under a backend that uses plain pickle."""

    __slots__ = ("task",)  # scikit-learn's wrapper would copy a __dict__, and pickle that as it is

    def __init__(self, task: Callable[[], Any]) -> None:
        self.task = task

    def __call__(self) -> Any:
        return self.task()

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (dumps(self.task),)
