"""The saved form of a model: plain arrays and builtins under stable names.

Whatever an estimator learns is a frozen dataclass declared with `@learned("kind")`. It is saved as a
dict of its fields and that kind, so that no pickle names a private module or holds a torch object.
Renaming a kind or a field changes the format: raise `FORMAT` and add a migration in `_migrations.py`.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, dataclass_transform

from sktre._migrations import migrate
from sktre._version import __version__

FORMAT = 2

_CLASSES: dict[str, type] = {}
_KINDS: dict[type, str] = {}


@dataclass_transform(frozen_default=True)
def learned[T](kind: str) -> Callable[[type[T]], type[T]]:
    """Make a class a frozen dataclass that is saved under the name `kind`."""

    def register(cls: type[T]) -> type[T]:
        _CLASSES[kind], _KINDS[cls] = cls, kind
        return dataclass(frozen=True, eq=False)(cls)

    return register


def to_plain(value: Any) -> Any:
    if type(value) in _KINDS:
        plain = {field.name: to_plain(getattr(value, field.name)) for field in fields(value)}
        return {"sktre_kind": _KINDS[type(value)], **plain}
    return tuple(map(to_plain, value)) if type(value) is tuple else value


def from_plain(value: Any) -> Any:
    if type(value) is dict and "sktre_kind" in value:
        plain = {name: from_plain(field) for name, field in value.items()}
        return _class_of(plain.pop("sktre_kind"))(**plain)
    return tuple(map(from_plain, value)) if type(value) is tuple else value


def _class_of(kind: str) -> type:
    """A kind is known once its module is loaded, and the public names load them all."""
    if kind not in _CLASSES:
        package = sys.modules["sktre"]
        for name in package.__all__:
            getattr(package, name)
    return _CLASSES[kind]


class Saved:
    """Pickles an object in the saved form. Its class sets `__module__` to where users import it from."""

    def __getstate__(self) -> dict[str, Any]:
        attributes = {name: to_plain(value) for name, value in vars(self).items()}
        return {"format": FORMAT, "sktre_version": __version__, "attributes": attributes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > FORMAT:
            raise ValueError(
                f"This model was saved in format {state['format']} by sktre {state['sktre_version']}, but "
                f"sktre {__version__} reads up to format {FORMAT}. Upgrade sktre to open it."
            )
        attributes = migrate(type(self), state["attributes"], state["format"])
        vars(self).update({name: from_plain(value) for name, value in attributes.items()})
