"""Carry out a user's `lazy import`s. Until then a name holds a stand-in, which can be neither followed nor pickled."""

import dis
from contextlib import suppress
from types import CodeType, ModuleType
from typing import Any


def import_for_code(code: CodeType, namespace: dict[str, Any]) -> None:
    """Look up the globals and submodules that `code` names, as running it would."""
    found = None
    for instruction in dis.get_instructions(code):
        owner, found = found, None
        if isinstance(instruction.argval, CodeType):
            import_for_code(instruction.argval, namespace)
        with suppress(Exception):  # the function reports this itself, if it ever comes to that name
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                found = eval(instruction.argval, namespace)  # reading the dict would leave the stand-in
            elif instruction.opname == "LOAD_ATTR" and type(owner) is ModuleType:
                found = getattr(owner, instruction.argval)


def import_for_module(module: ModuleType) -> None:
    for name in list(vars(module)):
        with suppress(Exception):
            getattr(module, name)
