"""Draws and chains as ArviZ data, and ArviZ's measures of how well chains have mixed."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from sktre._random import Seed
from sktre.data.validation import Array, as_numbers
from sktre.posterior.given import Posterior


def to_arviz(draws: Any, names: Sequence[str] | None = None, *, n_samples: int = 4000, random_state: Seed = 0) -> Any:
    """A `Posterior`, draws `(n_samples, d)` or chains `(n_chains, n_steps, d)` as an ArviZ object's posterior group.

    A `Posterior` is drawn from `n_samples` times, and keeps its names. With an array, pass the estimator's
    `parameter_names_` as `names`. A table's own labels are the default, and are matched to `names` where they are the
    same words. ArviZ cannot hold every name: "draw" and "chain" become "`draw_`" and "`chain_`", and "km/h"
    becomes "km_h".
    """
    if isinstance(draws, Posterior):
        draws = pd.DataFrame(draws.sample(n_samples, random_state), columns=draws.parameter_names)
    return _posterior_group(_chains_by_name(draws, names))


def convergence(chains: Any, names: Sequence[str] | None = None) -> pd.DataFrame:
    """The bulk effective sample size and R-hat of each parameter. R-hat should be below 1.01."""
    arviz = _arviz()
    by_name = _chains_by_name(chains, names)
    ess = [float(arviz.ess(values)) for values in by_name.values()]
    r_hat = [float(arviz.rhat(values)) for values in by_name.values()]
    return pd.DataFrame({"ess": ess, "r_hat": r_hat}, index=list(by_name))


def _chains_by_name(draws: Any, names: Sequence[str] | None) -> dict[str, Array]:
    """Each parameter's `(n_chains, n_steps)` values."""
    chains = as_numbers(draws, "draws")
    if chains.ndim not in (2, 3):
        raise ValueError(f"draws must be (n_samples, d) or (n_chains, n_steps, d); got shape {chains.shape}.")
    labels = _column_labels(draws)
    if names is None:
        names = labels or [f"theta_{j}" for j in range(chains.shape[-1])]
    names = [str(name) for name in names]
    if not len(names) == len(set(names)) == chains.shape[-1]:
        raise ValueError(f"draws of shape {chains.shape} need {chains.shape[-1]} distinct names; got {names}.")
    if set(labels) == set(names):
        chains = chains[:, [labels.index(name) for name in names]]
    columns = np.moveaxis(chains if chains.ndim == 3 else chains[None], -1, 0)
    return dict(zip(names, columns, strict=True))


def _column_labels(draws: Any) -> list[str]:
    """A table's labels, or none for an array and for the 0, 1, ... that pandas gives by default."""
    if not nw.dependencies.is_into_dataframe(draws):
        return []
    labels = nw.from_native(draws).columns
    return [] if labels == list(range(len(labels))) else [str(label) for label in labels]


def _posterior_group(by_name: dict[str, Array]) -> Any:
    posterior: dict[str, Array] = {}
    for name, values in by_name.items():
        variable = name.replace("/", "_")  # xarray reads a slash as a path
        while variable in ("chain", "draw", *posterior) or (variable != name and variable in by_name):
            variable += "_"
        posterior[variable] = values
    return _arviz().from_dict({"posterior": posterior})


def _arviz() -> Any:
    try:
        import arviz
    except ImportError as error:
        raise ImportError("This needs ArviZ: pip install arviz, or install sktre with its 'arviz' extra.") from error
    return arviz
