"""The wording that errors and warnings share."""

import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_PACKAGE = Path(__file__).parent.parent


def brief(items: Sequence[Any], most: int = 8) -> str:
    shown = ", ".join(repr(item) for item in items[:most])
    return f"[{shown}, ... {len(items):,} in all]" if len(items) > most else f"[{shown}]"


def name_rows(mask: NDArray[Any]) -> str:
    rows = np.flatnonzero(mask).tolist()
    return f"row {rows[0]}" if len(rows) == 1 else f"rows {brief(rows)}"


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first line outside sktre, however deep the wrappers go."""
    level = 1
    frame = sys._getframe()
    while frame.f_back and Path(frame.f_code.co_filename).is_relative_to(_PACKAGE):
        level += 1
        frame = frame.f_back
    warnings.warn(message, category, stacklevel=level)
