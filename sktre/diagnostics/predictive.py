"""Posterior predictive draws: data simulated from the posterior, to set beside the observation."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sktre._random import Seed, stream
from sktre.data.validation import Array, as_numbers, column_names, match_columns
from sktre.diagnostics.subject import features_of, model_of
from sktre.simulation.simulator import BaseSimulator, Simulator


def posterior_predictive(
    estimator: Any, x_obs: Any, simulator: Any = None, *, n_samples: int = 1000, random_state: Seed = None
) -> Any:
    """One simulation for each of `n_samples` posterior draws.

    `simulator` is a `Simulator`, or its function. A `Pipeline` that starts with one needs none.
    """
    draw_seed, noise_seed = stream(random_state, "predictive").integers(2**31, size=2).tolist()
    theta = estimator.sample(x_obs, n_samples, random_state=draw_seed)
    model = model_of(estimator, theta)
    if simulator is not None:
        model = replace(model, simulator=simulator if isinstance(simulator, BaseSimulator) else Simulator(simulator))
    return model.simulate(theta, noise_seed)


def predictive_check(
    estimator: Any,
    x_obs: Any,
    simulator: Any = None,
    *,
    statistics: Mapping[str, Callable[[Array], float]] | None = None,
    n_samples: int = 1000,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """Each statistic's observed value, its predictive quantiles, and a two-sided p-value.

    `statistics` are functions of one observation, by name. By default they are the features that the estimator
    sees. A small p-value shows something in the data that the fitted model does not reproduce.
    """
    simulated = posterior_predictive(estimator, x_obs, simulator, n_samples=n_samples, random_state=random_state)
    if statistics is None:
        model = model_of(estimator)
        observed, names = features_of(model, x_obs, "x_obs")
        values, _ = features_of(model, simulated, "x")
    else:
        rows = [
            np.squeeze(as_numbers(match_columns(x_obs, column_names(simulated), "x_obs"), "x_obs")),
            *(simulated.to_numpy() if hasattr(simulated, "columns") else simulated),
        ]
        names, table = (
            list(statistics),
            np.array([[statistic(row) for statistic in statistics.values()] for row in rows]),
        )
        observed, values = table[:1], table[1:]
    values = values[np.isfinite(values).all(axis=1)]
    tail = np.minimum((values <= observed).sum(axis=0), (values >= observed).sum(axis=0))
    quantiles = dict(zip(("5%", "50%", "95%"), np.quantile(values, [0.05, 0.5, 0.95], axis=0), strict=True))
    pvalue = np.minimum(2 * (tail + 1) / (len(values) + 1), 1)
    return pd.DataFrame(
        {"observed": observed[0], **quantiles, "pvalue": pvalue}, index=pd.Index(names, name="statistic")
    )
