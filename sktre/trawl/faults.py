"""The check that `fit_trawl` makes of its own fit, in the terms of the series."""

import warnings

from sktre._random import stream
from sktre.diagnostics.replicas import Replicas
from sktre.diagnostics.series import autocorrelation_misfit
from sktre.model import UnusualObservationWarning
from sktre.trawl.fitted import Training
from sktre.trawl.marginals import marginal_family
from sktre.trawl.series import Series

# By a part of a feature's name. The first that matches counts.
_MEANINGS = {
    "increments": "the sizes of its steps",
    "asymmetry": "the sizes of its steps",
    "variogram": "how fast it varies",
    "spectrum": "its cycles",
    "values_to_0.005": "its lowest values",
    "values_to_1": "its highest values",
    "mean": "its level",
    "median": "its level",
    "log_s": "its spread",
    "": "the shape of its histogram",
}


def faults_of_fit(training: Training, series: Series, seed: int) -> list[str]:
    """A sentence or two on each thing that series simulated from the posterior do not reproduce."""
    with warnings.catch_warnings(record=True, action="always", category=UnusualObservationWarning) as is_unusual:
        posterior = training.pipeline(series).given(series.values)
    replicas = Replicas.of(posterior, stream(seed, "own check"))
    faults = []
    if misfit := autocorrelation_misfit(series.values, replicas.x):
        simulator = training.simulator
        may_swing = not simulator.periodic and not marginal_family(simulator.marginal).is_positive
        faults.append(f"{misfit} Remove any trend and seasons, or try {'periodic=True or ' * may_swing}another acf.")
    meanings = dict.fromkeys(next(_MEANINGS[part] for part in _MEANINGS if part in name) for name in replicas.missed())
    if meanings:
        faults.append(f"The model misses {' and '.join(meanings)}. Look for outliers, or try another marginal or acf.")
    if is_unusual and not faults:
        faults.append("Few of the simulations are like it. Look for outliers or a narrow prior, or simulate more.")
    return faults
