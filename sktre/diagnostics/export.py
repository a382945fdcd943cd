"""Draws and chains as ArviZ data, and ArviZ's measures of how well chains have mixed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sktre.data.validation import as_numbers


def to_arviz(draws: Any, names: Sequence[str] | None = None) -> Any:
    """Draws `(n_samples, d)` or chains `(n_chains, n_steps, d)` as the posterior group of an ArviZ object.

    Pass the estimator's `parameter_names_` as `names`.
    """
    arviz, chains = _arviz(), as_numbers(draws, "draws")
    names = [f"theta_{j}" for j in range(chains.shape[-1])] if names is None and chains.ndim else names
    if chains.ndim not in (2, 3) or names is None or len(names) != chains.shape[-1]:
        raise ValueError(f"draws must be (n_samples, d) or (n_chains, n_steps, d), with d names; got {chains.shape}.")
    posterior = dict(zip(names, np.moveaxis(chains if chains.ndim == 3 else chains[None], -1, 0), strict=True))
    return (
        arviz.from_dict(posterior=posterior)
        if arviz.__version__.startswith("0.")
        else arviz.from_dict({"posterior": posterior})
    )


def convergence(chains: Any, names: Sequence[str] | None = None) -> pd.DataFrame:
    """The bulk effective sample size and R-hat of each parameter. R-hat should be below 1.01."""
    arviz, data = _arviz(), to_arviz(chains, names)
    measures = {"ess": arviz.ess(data), "r_hat": arviz.rhat(data)}
    return pd.DataFrame(
        {label: {name: float(values[name]) for name in values.data_vars} for label, values in measures.items()}
    )


def _arviz() -> Any:
    try:
        import arviz
    except ImportError as error:
        raise ImportError("This needs ArviZ: pip install arviz, or install sktre with its 'arviz' extra.") from error
    return arviz
