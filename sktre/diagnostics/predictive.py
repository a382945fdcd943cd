"""Posterior predictive draws: data simulated from the posterior, to set beside the observation."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from sktre._random import Seed, stream
from sktre.data.validation import Array, as_numbers, column_names, match_columns
from sktre.diagnostics.subject import features_of, parameter_names
from sktre.simulation.simulator import BaseSimulator, Simulator


def posterior_predictive(
    estimator: Any, x_obs: Any, simulator: Any = None, *, n_samples: int = 1000, random_state: Seed = None
) -> Any:
    """One simulation for each of `n_samples` posterior draws.

    `simulator` is a `Simulator`, or its function. A `Pipeline` that starts with one needs none.
    """
    simulator = getattr(estimator, "_simulator", None) if simulator is None else simulator
    if simulator is None:
        raise ValueError("simulator is required, since the estimator is not a Pipeline that starts with one.")
    simulator = simulator if isinstance(simulator, BaseSimulator) else Simulator(simulator)
    seeds = stream(random_state, "predictive").integers(2**31, size=2).tolist()
    theta = estimator.sample(x_obs, n_samples, random_state=seeds[0])
    names = parameter_names(estimator, theta.shape[1])
    if sorted(simulator.parameter_names or []) == sorted(names):
        theta = pd.DataFrame(theta, columns=names)
    return simulator.simulate(theta, random_state=seeds[1])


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
        (observed, names), (values, _) = features_of(estimator, x_obs, "x_obs"), features_of(estimator, simulated, "x")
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
