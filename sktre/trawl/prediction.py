"""`forecast` and `impute`: draws of the values that a series lacks, over the posterior of its trawl."""

import math
from typing import Any

import numpy as np

from sktre._random import Seed, is_scipy_law, stream
from sktre.data.rows import row_chunks
from sktre.data.validation import Array, check_count, check_size
from sktre.diagnostics.models import for_data, model_of, posterior_of
from sktre.posterior.given import Posterior
from sktre.trawl.analogues import draw_missing
from sktre.trawl.series import Series
from sktre.trawl.simulator import TrawlSimulator

_PARAMETER_DRAWS = 64  # θ is a small part of a forecast's spread, so paths can share a draw of it
_MOST_PATHS_PER_DRAW = 128
_VALUES_AT_ONCE = 2**19


def forecast(model: Any, series: Any, steps: int, n_samples: int = 1000, random_state: Seed = None) -> Any:
    """Draw the next values of a series, as they will be measured.

    Parameters
    ----------
    model : from `fit_trawl`, or a Pipeline that starts with a `TrawlSimulator`
    series : array or Series
        It may be longer than the one that was fitted. θ is then inferred from its latest values.
    steps : int
        Counted from the last value that is not NaN.
    n_samples : int, default=1000
    random_state : int or generator, optional

    Returns
    -------
    paths : array of shape (n_samples, steps)
        A DataFrame with dates as columns, if the series has dates.
    """
    history = Series.read(series)
    steps = check_count(steps, "steps")
    values = history.values
    draws = _draw(model, series, values, np.append(values, np.full(steps, np.nan)), n_samples, random_state, steps)
    return history.labelled(draws, first=int(np.flatnonzero(~np.isnan(history.padded))[-1]) + 1)


def impute(model: Any, series: Any, n_samples: int = 1000, random_state: Seed = None) -> Any:
    """Draw the series with its gaps filled. The arguments are those of `forecast`.

    Returns
    -------
    paths : array of shape (n_samples, length)
        With a column for each time that the index skips, too. A DataFrame if the series has dates.
    """
    history = Series.read(series)
    is_missing = np.isnan(history.padded)
    check_size(check_count(n_samples, "n_samples") * len(is_missing), f"{n_samples:,} series")
    draws = _draw(model, series, history.values, history.padded, n_samples, random_state, int(is_missing.sum()))
    paths = np.tile(np.nan_to_num(history.padded), (len(draws), 1)).astype(draws.dtype)
    paths[:, is_missing] = draws
    return history.labelled(paths, first=0)


def _draw(model: Any, series: Any, seen: Array, whole: Array, n_samples: Any, seed: Seed, n_last: int) -> Array:
    """The last `n_last` of the NaN in `whole`, under the posterior given `seen`."""
    n_samples = check_count(n_samples, "n_samples")
    check_size(n_samples * np.isnan(whole).sum(), f"{n_samples:,} paths")
    rng = stream(seed, "prediction")
    posterior = _posterior(model, series, seen)
    n_draws = min(n_samples, max(_PARAMETER_DRAWS, math.ceil(n_samples / _MOST_PATHS_PER_DRAW)))
    theta = posterior.with_nuisance(posterior.sample(n_draws, rng), rng)
    simulator = posterior.model.simulator.for_columns(theta.shape[1])
    columns = [posterior.parameter_names.index(name) for name in posterior.model.simulator.parameter_names]
    theta[:, : len(columns)] = theta[:, columns]
    processes = simulator.processes(theta, rng)
    kind = np.int64 if all(process.is_count for process in processes) and (seen % 1 > 0).sum() == 0 else float
    if not n_last:
        return np.empty((n_samples, 0), kind)
    n_each = math.ceil(n_samples / n_draws)
    groups = row_chunks(n_draws, len(whole) + 200 * n_each, _VALUES_AT_ONCE)
    draws = np.concatenate([draw_missing(processes[group], whole, n_each, rng, n_last) for group in groups])
    return draws.transpose(1, 0, 2).reshape(-1, n_last)[:n_samples].astype(kind)


def _posterior(model: Any, series: Any, values: Array) -> Posterior:
    """Given as many of the latest `values` as the model takes."""
    estimator = for_data(model, series)
    fitted = model_of(estimator)
    if not isinstance(fitted.simulator, TrawlSimulator) or len(fitted.inferred) < len(fitted.names):
        raise TypeError(
            "The model must come from fit_trawl, or be a Pipeline that starts with a TrawlSimulator and infers all "
            "of its parameters."
        )
    simulator = fitted.simulator
    if fitted.with_nuisance is None and any(map(is_scipy_law, (simulator.window, simulator.noise))):
        raise ValueError(
            "This model has not inferred the window and the noise that its simulator draws, and the paths depend on "
            "them. Fit it with fit_trawl, or make them 'free'."
        )
    schema = fitted.observer.schema
    assert schema is not None
    if (latest := schema.latest(values)) is None:
        raise ValueError(
            f"The series has length {len(values):,}, but the model needs at least {schema.lengths[0]:,} values. "
            "For a backtest, fit on the shortest history: that model serves all the longer ones."
        )
    return posterior_of(estimator, latest)
