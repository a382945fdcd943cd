"""What a piece of the user's code refers to: its closure, its defaults, and the globals and modules that it names."""

import dis
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from sktre._lazy_imports import import_for_code, import_for_module

Definition = ModuleType | FunctionType | type

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_BOOKKEEPING = {"__module__", "__doc__", "__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl"}
_BOOKKEEPING |= {"__annotate_func__", "__annotations_cache__"}


def references(definition: Definition) -> Iterator[Any]:
    """All that a function, class or module holds or names. A library's own insides are left out."""
    if isinstance(definition, FunctionType):
        yield from _closure(definition)  # that of a library's decorator holds the user's function
    if library_of(definition) is not None:
        return
    if isinstance(definition, FunctionType):
        import_for_code(definition.__code__, definition.__globals__)
        yield from (definition.__code__, definition.__defaults__, definition.__kwdefaults__, vars(definition))
        yield from _named(definition.__code__, definition.__globals__)
    elif isinstance(definition, ModuleType):
        import_for_module(definition)
        yield {name: member for name, member in vars(definition).items() if not name.startswith("__")}
    else:
        yield definition.__bases__
        yield {name: member for name, member in vars(definition).items() if name not in _BOOKKEEPING}


def library_of(definition: Definition) -> ModuleType | None:
    """The installed module that `definition` comes from, or None for the user's own code."""
    if isinstance(definition, ModuleType):
        module: ModuleType | None = definition
    elif isinstance(definition, FunctionType):
        module = sys.modules.get(definition.__globals__.get("__name__", ""))
    else:
        module = sys.modules.get(str(definition.__module__))
    if module is None or module.__name__ == "__main__":
        return None
    file = getattr(module, "__file__", None)
    if file is None:  # built in, unless it is a folder without an __init__.py
        return None if hasattr(module, "__path__") else module
    return module if package_name(module) == "sktre" or _is_installed(file) else None


def package_name(module: ModuleType) -> str:
    return module.__name__.partition(".")[0]


def instructions(code: CodeType, inner: bool = True) -> Iterator[dis.Instruction]:
    """The byte code of a function, and that of its `inner` functions."""
    for instruction in dis.get_instructions(code):
        yield instruction
        if inner and isinstance(instruction.argval, CodeType):
            yield from instructions(instruction.argval)


@cache
def _is_installed(file: str) -> bool:
    return any(map(Path(file).is_relative_to, _INSTALLED))


def _closure(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not assigned yet
            yield cell.cell_contents


def _named(code: CodeType, namespace: dict[str, Any]) -> Iterator[Any]:
    """The globals that `code` reads and the modules that it imports."""
    package = ""
    for instruction in instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield namespace.get(instruction.argval)
        elif instruction.opname == "IMPORT_NAME":
            package = instruction.argval
            yield from _imported(package, namespace)
        elif instruction.opname == "IMPORT_FROM":
            yield from _imported(f"{package}.{instruction.argval}".lstrip("."), namespace)


def _imported(name: str, namespace: dict[str, Any]) -> list[ModuleType]:
    """What `name` may stand for, as an absolute import or a relative one."""
    modules = []
    for dots in range(3):
        with suppress(Exception):  # the function reports this itself, if it ever comes to that import
            modules.append(import_module("." * dots + name, namespace.get("__package__")))
    return modules
