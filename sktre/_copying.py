"""Importing this module makes a copy of `scipy.stats.Normal(mu=..., sigma=...)` keep its parameters.

`copy` and `pickle` rebuild an object by calling `__new__` with no arguments, to which SciPy's `Normal` answers
with the standard normal. A prior or a simulator that holds one would change its law, in silence, whenever it was
cloned, sent to a worker or saved. A reducer in `copyreg` reaches it however deeply it is held.
"""

import copyreg
from collections.abc import Callable
from functools import partial
from typing import Any

from scipy import stats

_ARGUMENTS = ("mu", "sigma", "tol", "validation_policy", "cache_policy")


def _reduce_normal(normal: Any) -> tuple[Callable[[], Any], tuple[()]]:
    """The copy is made by SciPy's constructor, so a pickle opens without sktre."""
    arguments = {name: getattr(normal, name) for name in _ARGUMENTS}
    return partial(stats.Normal, **arguments), ()


copyreg.pickle(stats.Normal, _reduce_normal)
