"""The generators, other than its `rng`, that a function may draw from.

Every worker gets a copy of them in the same state, so left alone they would give each chunk the same noise. They are
seeded for each chunk, and put back after it.
"""

import gc
import hashlib
import io
import logging
import random
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from types import CodeType, FrameType, ModuleType
from typing import Any

import numpy as np

from sktre._random import GLOBAL_NUMPY, GLOBAL_PYTHON, GLOBAL_TURNS, is_scipy_law
from sktre.simulation.code import Definition, library_of, package_name, references

_ATOMS = {int, float, complex, str, bytes, bool, type(None), CodeType}
_DOORS = (logging.Logger, io.IOBase, threading.Thread, FrameType)  # through these, all of a program can be reached
_USE_GLOBAL_GENERATORS = {"numpy", "scipy", "pandas", "sklearn", "torch", "sktre", *sys.stdlib_module_names}

_calls_that_draw: set[int] = set()


class HiddenGenerators:
    """The global generators, and those among `objects`."""

    def __init__(self, objects: list[Any]) -> None:
        self._laws = [value for value in objects if is_scipy_law(value)]
        found = [value for value in objects if _is_generator(value)]
        # Python's is slow to save, and a Dask worker's own threads draw from it.
        uses_python = any(value is random or value is GLOBAL_PYTHON for value in objects)
        shared = _global_generators() + ([GLOBAL_PYTHON] if uses_python else [])
        of_laws = [law.random_state for law in self._laws]
        others = set(map(id, shared + of_laws))
        self._own = [generator for generator in found if id(generator) not in others]
        # A generator's stream goes by its position, which is the same in every worker for all but those of the laws.
        self._all = list({id(generator): generator for generator in shared + self._own + of_laws}.values())
        self._purposes = [f"global {type(generator).__name__}" for generator in shared]
        self._purposes += [str(position) for position in range(len(self._all) - len(shared))]

    def digest(self) -> bytes:
        """What the user's own generators add to the seed, so that the seeds which they were given still count."""
        if not self._own:
            return b""
        with GLOBAL_TURNS.alone():
            return hashlib.blake2b(_frozen_states(self._own)).digest()

    def run[T](self, work: Callable[[], T], seed: bytes, call: int) -> T:
        """`work()`, with every generator seeded, whatever other threads are doing.

        Most functions draw from `rng` alone, so threads run side by side. If something was drawn while they did, the
        work is done again in a turn of its own, as is the rest of this `call` of the simulator.
        """
        if call not in _calls_that_draw and not GLOBAL_TURNS.is_held():
            with GLOBAL_TURNS.shared(self._seeded(seed)):
                is_first = GLOBAL_TURNS.n_sharers == 1
                before = None if is_first else _frozen_states(self._all)  # slow, and seldom needed
                result = work()
                if GLOBAL_TURNS.n_sharers == 1:
                    return result
                is_unchanged = _frozen_states(self._all) == (before or self._states_from(seed))
                if is_unchanged and not GLOBAL_TURNS.has_nested:  # a nested turn puts the states back, hiding draws
                    return result
            _calls_that_draw.add(call)
        with GLOBAL_TURNS.alone(), self._seeded(seed):
            return work()

    @contextmanager
    def _seeded(self, seed: bytes) -> Iterator[None]:
        with ExitStack() as restore:
            for generator in self._all:
                restore.callback(_set_state, generator, _state(generator))
            self._seed_each(self._all, seed)
            for law in self._laws:  # it holds the global generator, but its clone holds a copy: make them draw alike
                restore.callback(setattr, law, "random_state", law.random_state)
                law.random_state = GLOBAL_NUMPY
            yield

    def _states_from(self, seed: bytes) -> bytes:
        """The states that `seed` gives, before anything is drawn."""
        copies = deepcopy(self._all)
        self._seed_each(copies, seed)
        return _frozen_states(copies)

    def _seed_each(self, generators: list[Any], seed: bytes) -> None:
        for generator, purpose in zip(generators, self._purposes, strict=True):
            _seed(generator, hashlib.blake2b(seed + purpose.encode(), digest_size=16).digest())


def reachable(root: Any) -> list[Any]:
    """Every object that the user's code in `root` can get at, in a fixed order."""
    seen: dict[int, Any] = {}
    packages: set[str] = set()
    stack = [root]
    while stack:
        value = stack.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        stack += [part for part in _held_by(value) if type(part) not in _ATOMS]
        library = library_of(value) if _is_a(value, Definition) else None
        if library is not None and package_name(library) not in packages:
            packages.add(package_name(library))
            stack += _generators_in_package(package_name(library))
    return list(seen.values())


def _held_by(value: Any) -> list[Any]:
    if _is_a(value, Definition):
        return list(references(value))
    if _is_a(value, _DOORS) or _is_generator(value):
        return []
    if _is_a(value, np.ndarray):
        return list(value.flat) if value.dtype == object else []
    if type(value) is dict:  # gc gives a dict's values, and an object's, in an order that a copy need not keep
        return [*value, *value.values()]
    attributes = object.__getattribute__(value, "__dict__") if type(value).__dictoffset__ else {}
    return [*gc.get_referents(value), attributes, type(value)]


def _generators_in_package(name: str) -> list[Any]:
    """An installed package is too large to follow, so only the top level of its modules is searched."""
    if name in _USE_GLOBAL_GENERATORS:
        return []
    modules = [module for path, module in sorted(sys.modules.copy().items()) if path.partition(".")[0] == name]
    members = [member for module in modules if _is_a(module, ModuleType) for member in list(vars(module).values())]
    return [m for m in members if m is random or _is_a(m, np.random.Generator) or _is_generator(m) or is_scipy_law(m)]


def _is_a(value: Any, kinds: Any) -> bool:
    """`isinstance`, which would ask a lazy proxy for its class, and so wake it."""
    return issubclass(type(value), kinds)


def _is_generator(value: Any) -> bool:
    """A NumPy `Generator` is none: its state is that of the bit generator that it holds."""
    kinds = (np.random.BitGenerator, np.random.RandomState, random.Random)
    is_torch = "torch" in sys.modules and _is_a(value, sys.modules["torch"].Generator)
    return is_torch or (_is_a(value, kinds) and not _is_a(value, random.SystemRandom))


def _global_generators() -> list[Any]:
    torch = sys.modules.get("torch")
    return [GLOBAL_NUMPY] if torch is None else [GLOBAL_NUMPY, torch.default_generator, *torch.cuda.default_generators]


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.BitGenerator):
        return generator.state
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


def _set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.BitGenerator):
        generator.state = state
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    else:
        generator.set_state(state)


def _seed(generator: Any, seed: bytes) -> None:
    number = int.from_bytes(seed)
    if isinstance(generator, np.random.BitGenerator):
        generator.state = type(generator)(number).state
    elif isinstance(generator, np.random.RandomState):
        try:
            generator.seed(np.frombuffer(seed, "<u4"))
        except TypeError:  # it wraps another bit generator than the usual one
            bits = getattr(np.random, _state(generator)["bit_generator"])(number)
            generator.set_state(_state(np.random.RandomState(bits)))
    elif isinstance(generator, random.Random):
        generator.seed(number)
    else:
        generator.manual_seed(number % 2**63)


def _frozen_states(generators: list[Any]) -> bytes:
    states = map(_state, generators)
    return b"".join(state.numpy().tobytes() if hasattr(state, "numpy") else _bytes_of(state) for state in states)


def _bytes_of(state: Any) -> bytes:
    if isinstance(state, dict):
        return b"".join(map(_bytes_of, state.values()))
    return state.tobytes() if isinstance(state, np.ndarray) else repr(state).encode()
