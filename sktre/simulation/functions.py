"""Save the functions that a user gave to a simulator, so that a fitted model is never lost to one."""

import pickle
import sys
from collections.abc import Callable
from typing import Any

from sktre._pickling import dumps
from sktre.data.validation import warn


def preserve(function: Callable[..., Any]) -> dict[str, Any]:
    """pickle cannot store a lambda, and stores a notebook's function by a name that is soon gone."""
    try:
        return {"python": sys.version_info[:2], "pickle": dumps(function)}
    except Exception as error:  # objects refuse in many ways
        warn(f"The simulator's function cannot be pickled ({error}), so it is left out.")
        return {"error": str(error)}


def revive(stored: dict[str, Any], name: str) -> Callable[..., Any]:
    """The stored function. The posterior does not need it, so a model opens even where it cannot."""
    if "error" in stored:
        reason = stored["error"]
    elif stored["python"] != sys.version_info[:2] and b"CodeType" in stored["pickle"]:  # foreign byte code can crash
        reason = "it was saved under Python {}.{}".format(*stored["python"])
    else:
        try:
            return pickle.loads(stored["pickle"])
        except (ImportError, AttributeError) as error:
            reason = str(error)

    def missing(*arguments: Any) -> Any:
        raise RuntimeError(f"The simulator's {name} was not restored: {reason}. Set it again.")

    return missing
