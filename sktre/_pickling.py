"""Pickle what plain pickle cannot, such as a user's lambda."""

import io
import pkgutil
from annotationlib import Format, get_annotations
from types import FunctionType, LazyImportType, ModuleType
from typing import Any

import cloudpickle

import sktre._copying  # noqa: F401
from sktre._lazy_imports import import_for_code
from sktre._random import GLOBAL_NUMPY, GLOBAL_PYTHON


class _Pickler(cloudpickle.Pickler):
    """A global generator stays the global one, where pickle would make a copy that goes its own way."""

    def reducer_override(self, value: Any) -> Any:
        if value is GLOBAL_NUMPY:
            return pkgutil.resolve_name, ("numpy.random:normal.__self__",)
        if value is GLOBAL_PYTHON:
            return pkgutil.resolve_name, ("random:seed.__self__",)
        if type(value) is LazyImportType:  # it fails, so the function does without it
            return ModuleType, (f"{value!r}, which failed",)
        if not isinstance(value, FunctionType):
            return super().reducer_override(value)
        try:
            is_stored_whole = super().reducer_override(value) is not NotImplemented
        except NameError:  # of an annotation that is only for type checkers
            value.__annotations__ = get_annotations(value, format=Format.STRING)
            is_stored_whole = True
        if is_stored_whole:
            import_for_code(value.__code__, value.__globals__)
        return super().reducer_override(value)


def dumps(value: Any) -> bytes:
    file = io.BytesIO()
    _Pickler(file).dump(value)
    return file.getvalue()
