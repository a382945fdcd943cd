"""A hash of all that a function's result can depend on, so that a cache never serves a changed simulator.

joblib looks at a function's own source only. This follows its closure, its defaults, the globals and modules that
it names, and the classes of its objects, as far as the installed libraries, which count by their files' dates.
It cannot see the files that a function reads.
"""

import dis
import inspect
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import joblib
import numpy as np
import pandas as pd

_INSTALLED = (
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
)
_BOOKKEEPING = {"__module__", "__doc__", "__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl"}


def fingerprint(value: Any) -> str:
    return joblib.hash(_described(value, {}))


def _described(value: Any, seen: dict[int, tuple[Any, str]]) -> str:
    if value is None or isinstance(value, int | float | complex | str | bytes):
        return repr(value)
    if id(value) not in seen:
        seen[id(value)] = value, "itself"  # the reference keeps a temporary's id from being used again
        parts = [_described(part, seen) for part in _parts(value)]
        seen[id(value)] = value, joblib.hash(sorted(parts) if isinstance(value, set | frozenset) else parts)
    return seen[id(value)][1]


def _parts(value: Any) -> Iterator[Any]:
    if isinstance(value, ModuleType | FunctionType | type) and (stamp := _installed_stamp(value)):
        yield from (stamp, getattr(value, "__qualname__", ""))
        yield from _closure(value) if isinstance(value, FunctionType) else ()  # a decorator's holds the user's function
    elif isinstance(value, FunctionType):
        yield from (value.__code__, value.__defaults__, value.__kwdefaults__, vars(value), *_closure(value))
        yield from _named(value.__code__, value.__globals__)
    elif isinstance(value, CodeType):
        yield from (value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_exceptiontable)
        yield from (value.co_argcount, value.co_kwonlyargcount, value.co_flags)
    elif isinstance(value, ModuleType):
        yield {name: member for name, member in vars(value).items() if not name.startswith("__")}
    elif isinstance(value, type):
        yield from (value.__bases__, {name: member for name, member in vars(value).items() if name not in _BOOKKEEPING})
    else:
        yield type(value)
        yield from _state(value)


def _state(value: Any) -> Iterator[Any]:
    if type(value) in (dict, MappingProxyType):
        yield from (part for item in value.items() for part in item)
    elif type(value) in (list, tuple, set, frozenset):
        yield from value
    elif isinstance(value, np.ndarray | pd.DataFrame | pd.Series | np.generic):
        yield joblib.hash(value, coerce_mmap=True)
    elif hasattr(value, "detach"):
        yield np.asarray(value.detach().cpu())
    elif isinstance(value, property):
        yield value.fget
    elif inspect.ismethod(value):
        yield from (value.__func__, value.__self__)
    elif "__wrapped__" in dir(value):
        yield value.__wrapped__
        # A compiler's or a cache's own state changes by itself; a user's wrapper holds settings.
        yield None if _installed_stamp(type(value)) else getattr(value, "__dict__", None)
    elif not isinstance(value, np.random.RandomState):  # SciPy's distributions hold copies of the global one
        try:
            reduced = value.__reduce_ex__(4)
        except Exception:  # a lock or a connection, which refuse in many ways
            reduced = (getattr(value, "__dict__", None),)
        yield reduced if isinstance(reduced, str) else [list(p) if isinstance(p, Iterator) else p for p in reduced]


def _closure(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not assigned yet
            yield cell.cell_contents


def _named(code: CodeType, namespace: dict[str, Any]) -> Iterator[Any]:
    """The globals that `code` reads and the modules that it imports, in its inner functions too."""
    package = ""
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield namespace.get(instruction.argval)
        elif instruction.opname == "IMPORT_NAME":
            yield _imported(package := instruction.argval, namespace)
        elif instruction.opname == "IMPORT_FROM":
            yield _imported(f"{package}.{instruction.argval}".lstrip("."), namespace)
        elif isinstance(instruction.argval, CodeType):
            yield from _named(instruction.argval, namespace)


def _imported(name: str, namespace: dict[str, Any]) -> list[ModuleType]:
    """What `name` may stand for, as an absolute import or a relative one."""
    modules = []
    for dots in range(3):
        with suppress(ImportError, TypeError, ValueError):
            modules.append(import_module("." * dots + name, namespace.get("__package__")))
    return modules


def _installed_stamp(value: Any) -> str | None:
    """The name and date of the module that defines `value`, unless that is the user's own code."""
    name = value.__globals__.get("__name__") if isinstance(value, FunctionType) else getattr(value, "__module__", None)
    module = value if isinstance(value, ModuleType) else sys.modules.get(str(name))
    if module is None or module.__name__ == "__main__":
        return None
    if (file := getattr(module, "__file__", None)) is None:
        return None if hasattr(module, "__path__") else module.__name__
    if module.__name__.partition(".")[0] == "sktre":  # whose classes name the module that exports them
        return f"{module.__name__} {_own_date()}"
    is_installed = any(map(Path(file).is_relative_to, _INSTALLED))
    return f"{module.__name__} {Path(file).stat().st_mtime_ns}" if is_installed else None


@cache
def _own_date() -> int:
    return max(path.stat().st_mtime_ns for path in Path(__file__).parent.rglob("*.py"))
