"""A hash of all that a function's result can depend on in memory, so that a cache never serves a changed one.

joblib looks at a function's own source only. This follows all that the function refers to, and the classes of its
objects, as far as the installed libraries, which count by their files' dates.
"""

import inspect
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import joblib
import numpy as np
import pandas as pd

from sktre._random import GLOBAL_NUMPY, GLOBAL_PYTHON, is_scipy_law
from sktre.simulation.code import Definition, library_of, package_name, references

type _Seen = dict[int, tuple[Any, str]]  # by id; holding the value keeps a temporary's id from being used again


def fingerprint(value: Any) -> str:
    return definitions(value)[0]


def definitions(value: Any) -> tuple[str, dict[str, Any]]:
    """The fingerprint of `value`, and the user's functions and classes in it, under labels that any process shares."""
    seen: _Seen = {}
    key = joblib.hash(_described(value, seen))
    return key, {
        f"{part.__qualname__} {digest}": part
        for part, digest in seen.values()
        if isinstance(part, FunctionType | type) and library_of(part) is None
    }


def _described(value: Any, seen: _Seen) -> str:
    if value is None or isinstance(value, int | float | complex | str | bytes):
        return repr(value)
    if value is GLOBAL_NUMPY or value is GLOBAL_PYTHON:  # whose states differ in every process
        return "global generator"
    if is_scipy_law(value):  # it holds NumPy's global generator, or a copy of that
        seen[id(value.random_state)] = value.random_state, "global generator"
    if id(value) not in seen:
        seen[id(value)] = value, "itself"
        parts = [_described(part, seen) for part in _parts(value)]
        seen[id(value)] = value, joblib.hash(sorted(parts) if isinstance(value, set | frozenset) else parts)
    return seen[id(value)][1]


def _parts(value: Any) -> Iterator[Any]:
    if isinstance(value, Definition):
        library = library_of(value)
        if library is not None:
            yield from (library.__name__, _date(library), getattr(value, "__qualname__", ""))
        yield from references(value)
    elif isinstance(value, CodeType):
        yield from (value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_exceptiontable)
        yield from (value.co_argcount, value.co_kwonlyargcount, value.co_flags)
    else:
        yield type(value)
        yield from _state(value)


def _state(value: Any) -> Iterator[Any]:
    if type(value) in (dict, MappingProxyType):
        yield from (part for item in value.items() for part in item)
    elif type(value) in (list, tuple, set, frozenset):
        yield from value
    elif np.ma.isMaskedArray(value):
        yield from (np.asarray(value.data), np.ma.getmaskarray(value), value.fill_value)
    elif isinstance(value, np.ndarray | np.generic):
        yield (value.shape, value.tolist()) if value.dtype.hasobject else joblib.hash(value, coerce_mmap=True)
    elif isinstance(value, pd.DataFrame):
        yield from (value.columns, value.index, *(column for _, column in value.items()))
    elif isinstance(value, pd.Series):
        yield from (value.name, value.index, value.dtype, value.to_numpy())
    elif hasattr(type(value), "detach") and hasattr(type(value), "cpu"):
        yield from _tensor(value)
    elif isinstance(value, property):
        yield value.fget
    elif inspect.ismethod(value):
        yield from (value.__func__, value.__self__)
    elif "__wrapped__" in dir(value):
        yield value.__wrapped__
        # A compiler's or a cache's own state changes by itself; a user's wrapper holds settings.
        yield None if library_of(type(value)) else getattr(value, "__dict__", None)
    else:
        try:
            reduced = value.__reduce_ex__(4)
        except Exception:  # a lock or a connection, which refuse in many ways
            reduced = (getattr(value, "__dict__", None),)
        yield reduced if isinstance(reduced, str) else [list(p) if isinstance(p, Iterator) else p for p in reduced]


def _tensor(tensor: Any) -> Iterator[Any]:
    yield from (str(tensor.dtype), tensor.requires_grad)
    if not hasattr(tensor, "materialize"):  # a lazy layer has no values yet
        values = tensor.detach().cpu().to_dense()
        yield (values.double() if values.is_floating_point() else values).numpy()


def _date(library: ModuleType) -> int | None:
    if package_name(library) == "sktre":  # whose classes name the module that exports them
        return _own_date()
    file = getattr(library, "__file__", None)
    return None if file is None else Path(file).stat().st_mtime_ns


@cache
def _own_date() -> int:
    return max(path.stat().st_mtime_ns for path in Path(__file__).parents[1].rglob("*.py"))
