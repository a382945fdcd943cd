"""Random streams that are reproducible, independent between components, and never global."""

import random
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np
from scipy.stats import qmc
from sklearn.utils import check_random_state

from sktre._turns import Turns

type Seed = int | np.random.Generator | np.random.RandomState | None

GLOBAL_NUMPY = check_random_state(None)
GLOBAL_PYTHON = random.seed.__self__  # type: ignore[attr-defined]
GLOBAL_TURNS = Turns()  # whoever seeds a generator that other threads can reach needs a turn


def entropy(random_state: Seed) -> int:
    """Reduce any accepted `random_state` to one integer; None gives a fresh one."""
    if random_state is None:
        return int(np.random.default_rng().integers(2**63))
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes(random_state.bytes(8))
    if isinstance(random_state, Integral) and random_state >= 0:
        return int(random_state)
    raise ValueError(f"random_state must be None, a non-negative integer or a NumPy generator; got {random_state!r}.")


def stream(random_state: Seed, purpose: str, *keys: int) -> np.random.Generator:
    """A generator salted by `purpose`, because users pass the same seed to everything."""
    spawn_key = (zlib.crc32(purpose.encode()), *keys)
    return np.random.default_rng(np.random.SeedSequence(entropy(random_state), spawn_key=spawn_key))


def is_scipy_law(value: Any) -> bool:
    """Whether `value` is one of SciPy's classic distributions, which keep a generator as `random_state`."""
    holder = getattr(type(value), "random_state", None)
    return isinstance(holder, property) and holder.fget.__module__.startswith("scipy.stats")


@contextmanager
def isolated_global_generators(seed: int) -> Iterator[None]:
    """Seed the global generators for a user's code that draws from them, then put them back."""
    with GLOBAL_TURNS.alone(), ExitStack() as restore:
        restore.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        np.random.seed(seed)  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
            restore.enter_context(torch.random.fork_rng(devices=gpus))
            torch.default_generator.manual_seed(seed)
            if gpus:
                torch.cuda.manual_seed_all(seed)
        yield


@cache
def even_uniforms(n: int, d: int) -> np.ndarray:
    """A Sobol net, with each coordinate at the middles of n equal cells. n is a power of two."""
    return (np.floor(qmc.Sobol(d, rng=0).random(n) * n) + 0.5) / n
