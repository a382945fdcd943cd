"""The posterior predictive distribution, to set beside the observation.

p(x | x_obs) = ∫ p(x | θ) q(θ | x_obs) dθ
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sktre._random import Seed, stream
from sktre.data.tables import column_names, match_columns
from sktre.data.validation import Array, as_numbers, finite_rows
from sktre.diagnostics.models import as_simulated, draws_of, features_of, for_data, model_of, posterior_of
from sktre.posterior.given import Posterior
from sktre.simulation.simulator import BaseSimulator, Simulator


def posterior_predictive(
    estimator: Any, x_obs: Any = None, simulator: Any = None, *, n_samples: int = 1000, random_state: Seed = None
) -> Any:
    """One simulation for each of `n_samples` posterior draws.

    `simulator` is a `Simulator`, or its function. A `Pipeline` that starts with one needs none. A `Posterior` in
    place of `estimator` needs no `x_obs`.
    """
    x_obs, simulator = data_and_simulator(estimator, x_obs, simulator)
    estimator = for_data(estimator, x_obs)
    draw_seed, noise_seed = stream(random_state, "predictive").integers(2**31, size=2).tolist()
    theta = draws_of(estimator, x_obs, n_samples, draw_seed)
    model = model_of(estimator, theta)
    if simulator is not None:
        simulator = simulator if isinstance(simulator, BaseSimulator) else Simulator(simulator)
        model = replace(model, simulator=simulator)
    elif model.with_nuisance is not None:
        theta = posterior_of(estimator, x_obs).with_nuisance(theta, draw_seed)
    return model.simulate(theta, noise_seed)


def predictive_check(
    estimator: Any,
    x_obs: Any = None,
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
    x_obs, simulator = data_and_simulator(estimator, x_obs, simulator)
    estimator = for_data(estimator, x_obs)
    simulated = posterior_predictive(estimator, x_obs, simulator, n_samples=n_samples, random_state=random_state)
    if x_obs is None:
        x_obs = estimator.x_obs
    if statistics is None:
        model = model_of(estimator)
        observed, names = features_of(model, x_obs, "x_obs")
        values, _ = features_of(model, simulated, "x")
    else:
        names = list(statistics)
        x_obs = as_simulated(model_of(estimator), x_obs)
        row = as_numbers(match_columns(x_obs, column_names(simulated), "x_obs"), "x_obs")
        observed = _evaluate(statistics, [np.squeeze(row)])
        values = _evaluate(statistics, simulated.to_numpy() if hasattr(simulated, "columns") else simulated)
    if len(observed) > 1:
        raise ValueError("predictive_check is for one observation. Set trials beside the posterior's predictive().")
    values = values[finite_rows(values)]

    low, median, high = np.quantile(values, [0.05, 0.5, 0.95], axis=0)
    n_below = (values <= observed).sum(axis=0)
    n_above = (values >= observed).sum(axis=0)
    smaller_tail = (np.minimum(n_below, n_above) + 1) / (len(values) + 1)
    pvalue = np.minimum(2 * smaller_tail, 1)
    columns = {"observed": observed[0], "5%": low, "50%": median, "95%": high, "pvalue": pvalue}
    return pd.DataFrame(columns, index=pd.Index(names, name="statistic"))


def data_and_simulator(estimator: Any, x_obs: Any, simulator: Any) -> tuple[Any, Any]:
    """After a `Posterior`, `x_obs` is left out, so a simulator may stand in its place."""
    is_simulator = isinstance(x_obs, BaseSimulator) or callable(x_obs)
    if isinstance(estimator, Posterior) and is_simulator:
        return None, x_obs
    return x_obs, simulator


def _evaluate(statistics: Mapping[str, Callable[[Array], float]], rows: Any) -> Array:
    return np.array([[statistic(row) for statistic in statistics.values()] for row in rows])
