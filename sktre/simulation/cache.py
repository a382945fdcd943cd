"""Results kept on disk, under a fingerprint of all that they depend on."""

import io
import os
import pickle
from collections.abc import Callable
from typing import Any

import cloudpickle
import joblib
from sklearn.utils.validation import check_memory

from sktre.simulation.fingerprint import definitions, fingerprint


def as_memory(memory: Any) -> joblib.Memory:
    return check_memory(os.fspath(memory) if isinstance(memory, os.PathLike) else memory)


def remembered(memory: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)`, read from `memory` if an equal call was made before, in any process.

    With a memory the result is always a copy, but the functions and classes in it are the caller's own.
    """
    if memory is None:
        return function(*arguments)
    key, defined = definitions((function, arguments))
    cached = as_memory(memory).cache(_stored, ignore=["compute"])
    stored = cached(key, lambda: _dumps(function(*arguments), defined))
    return _loads(stored, defined)


def kept_under(memory: Any, key: Any, compute: Callable[[], Any]) -> Any:
    """`compute()`, or what it gave before under an equal `key`."""
    cached = as_memory(memory).cache(_stored, ignore=["compute"])
    return pickle.loads(cached(fingerprint(key), lambda: cloudpickle.dumps(compute())))


def _stored(key: str, compute: Callable[[], bytes]) -> bytes:
    return compute()


def _dumps(result: Any, defined: dict[str, Any]) -> bytes:
    labels = {id(definition): label for label, definition in defined.items()}

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, value: Any) -> str | None:
            return labels.get(id(value))

    file = io.BytesIO()
    Pickler(file).dump(result)
    return file.getvalue()


def _loads(stored: bytes, defined: dict[str, Any]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, label: str) -> Any:
            return defined[label]

    return Unpickler(io.BytesIO(stored)).load()
