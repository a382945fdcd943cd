"""Refuse noise that no seeding can reach: that of a function which makes its own generator, from a fixed seed.

Only a function that leaves `rng` untouched, and whose code seeds something, is ever run for this.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dis import Instruction
from itertools import takewhile
from types import CodeType, FrameType, FunctionType
from typing import Any

import numpy as np

from sktre.simulation.code import instructions, library_of
from sktre.simulation.outputs import each_run, same_runs

_SEEDERS = {"default_rng", "RandomState", "Random", "SeedSequence", "PRNGKey", "seed", "manual_seed", "spawn"}
_SEEDERS |= {"PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64"}
_SEED_KEYWORDS = {"seed", "random_state"}
_LOOKUPS = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST", "LOAD_ATTR", "LOAD_METHOD")
_CALLS = ("CALL", "CALL_KW", "PRECALL")


def seeding_code(objects: list[Any]) -> set[CodeType]:
    """The code of those of the user's functions that seed a generator."""
    functions = [value for value in objects if type(value) is FunctionType and library_of(value) is None]
    outer = [function.__code__ for function in functions]
    inner = [step.argval for code in outer for step in instructions(code) if isinstance(step.argval, CodeType)]
    return {code for code in outer + inner if _seed_arguments(code)}


def refuse_replayed_noise(simulate: Callable[[int, int], Any], seeding: set[CodeType], vectorized: bool) -> None:
    """`simulate(n, attempt)` makes `n` runs at one θ, with other seeds for each attempt."""
    fewest = 2 if vectorized else 1  # NumPy and SciPy code often squeezes a single row away
    with _seeds_used(seeding) as seeds:
        first = simulate(fewest, 0)
    if not seeds:
        return
    with _seeds_used(seeding) as later_seeds:
        second = simulate(fewest, 1)
    if not same_runs(first, second):
        return
    # One run at a time, a fixed seed always gives the same noise. In a chunk it may give a fixed design.
    is_fixed = not vectorized and None not in seeds and seeds == later_seeds
    if is_fixed or _repeats_its_variation(simulate, 64 if vectorized else 16):
        names = ", ".join(sorted({code.co_qualname for code in seeding}))
        raise ValueError(
            f"The simulator seeds a generator itself (see {names}) and so replays the same noise in every call, "
            "which would make the posterior overconfident. Draw the noise from its second argument, rng, or take the "
            "seed from that: rng.integers(2**32). Values that are meant to stay fixed belong outside the function."
        )


def _repeats_its_variation(simulate: Callable[[int, int], Any], n: int) -> bool:
    """Whether runs at one θ differ, and yet come again in order. Chance could repeat a few odd ones, but not four."""
    runs = simulate(n, 2)
    singles = each_run(runs)
    most_alike = max(sum(same_runs(run, other) for other in singles) for run in singles)
    return n - most_alike >= 4 and same_runs(runs, simulate(n, 3))


@contextmanager
def _seeds_used(seeding: set[CodeType]) -> Iterator[list[int | None]]:
    """Collects the seeds in as much of that code as runs. None stands for one that cannot be read."""
    seeds: list[int | None] = []

    def trace(frame: FrameType, event: str, result: Any) -> Any:
        if event == "return":
            seeds.extend(_value(argument, frame) for argument in _seed_arguments(frame.f_code))
        return trace if frame.f_code in seeding else None

    debugger = sys.gettrace()
    sys.settrace(trace)
    try:
        yield seeds
    finally:
        sys.settrace(debugger)


def _seed_arguments(code: CodeType) -> list[list[Instruction]]:
    """For each place that may seed a generator, the instructions that load the seed."""
    steps = [step for step in instructions(code, inner=False) if step.opname != "PUSH_NULL"]
    arguments = []
    for position, step in enumerate(steps):
        keywords = _keywords(step, code)
        if _SEED_KEYWORDS.intersection(keywords):
            n_steps = 2 if steps[position - 1].opname == "LOAD_ATTR" else 1
            arguments.append(steps[position - n_steps : position] if keywords[-1] in _SEED_KEYWORDS else [])
        elif step.opname in _LOOKUPS and step.argval in _SEEDERS:
            up_to_call = takewhile(lambda later: later.opname not in _CALLS, steps[position + 1 :])
            argument = [later for later in up_to_call if not _keywords(later, code)]
            if argument or step.argval != "seed":  # a bare `seed` is a variable, and no call
                arguments.append(argument)
    return arguments


def _keywords(step: Instruction, code: CodeType) -> tuple[Any, ...]:
    """The names of a call's keyword arguments, if `step` loads them."""
    constant = code.co_consts[step.arg or 0] if step.opname in ("KW_NAMES", "LOAD_CONST") else None
    return constant if isinstance(constant, tuple) else ()


def _value(argument: list[Instruction], frame: FrameType) -> int | None:
    """The seed, if it is written as a number, a variable or a variable's attribute."""
    if not argument or any(step.opname != "LOAD_ATTR" for step in argument[1:]):
        return None
    value = argument[0].argval
    if argument[0].opname not in ("LOAD_CONST", "LOAD_SMALL_INT"):
        value = {**frame.f_globals, **frame.f_locals}.get(value)
    for step in argument[1:]:
        value = getattr(value, step.argval, None)
    return int(value) if isinstance(value, int | np.integer) else None
