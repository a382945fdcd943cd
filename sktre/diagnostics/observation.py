"""Checks of the observation itself. Each statistic T is judged by P(T(x) ≥ T(x_obs)) among simulations."""

import warnings
from typing import Any

import numpy as np

from sktre.data.messages import brief
from sktre.data.validation import Array
from sktre.diagnostics.edges import edge_finding
from sktre.diagnostics.held_out import HeldOut
from sktre.diagnostics.models import as_simulated, features_of
from sktre.diagnostics.replicas import Replicas, excess, standardised, worst_first
from sktre.diagnostics.report import Finding
from sktre.diagnostics.series import autocorrelation_finding
from sktre.model import Model, UnusualObservationWarning
from sktre.posterior.given import Posterior
from sktre.posterior.support import BeyondSimulationsError

_RANGE_LEVEL = 0.002
_RELATION_LEVEL = 0.01
_RIDGE = 1e-4
_DRAWS = 2000


def observation_findings(
    model: Model,
    x_obs: Any,
    given: Posterior | None,
    held_out: HeldOut | None,
    mean_cdf: Array | None,
    rng: np.random.Generator,
) -> tuple[list[Finding], list[str]]:
    """The findings "observation", "prior" and "fit", and the names of the unusual features.

    `given` is the posterior of `x_obs`, if the user holds one. `mean_cdf` is as in `RankStatistics`.
    """
    observed, names = features_of(model, x_obs, "x_obs")
    # What a user would be warned of becomes a finding.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UnusualObservationWarning)
        try:
            screened = model.given(x_obs)
            posterior = given or screened
            draws = posterior.sample(_DRAWS, rng)
            is_beyond = bool(np.isnan(draws).any())
        except BeyondSimulationsError:
            is_beyond = True
    is_outlier = False
    for each in caught:
        if each.category is UnusualObservationWarning:
            is_outlier = True
        else:
            warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)

    unusual = [] if held_out is None else _unusual_features(held_out.x, observed, names)
    if is_beyond:
        return _findings_without_posterior(unusual), unusual

    if held_out is None and not model.typical and not is_outlier:
        likeness = Finding.not_assessed("observation", "it needs fresh simulations.")
    else:
        likeness = _likeness_finding(unusual, is_outlier)
    if held_out is None or mean_cdf is None or held_out.is_from_proposal:
        edge = Finding.not_assessed("prior", "it needs fresh simulations from this prior.")
    else:
        edge = edge_finding(posterior, draws, held_out, mean_cdf)
    return [likeness, edge, *_fit_findings(posterior, rng)], unusual


def _findings_without_posterior(unusual: list[str]) -> list[Finding]:
    message = "The data lie beyond every simulation, so they have no posterior."
    if unusual:
        message += f" Unusual features: {brief(unusual, 12)}."
    return [
        Finding("observation", False, message, BeyondSimulationsError.REMEDY),
        Finding.not_assessed("prior", "there is no posterior."),
        Finding.not_assessed("fit", "there is no posterior."),
    ]


def _unusual_features(x: Any, observed: Array, names: list[str]) -> list[str]:
    """Those that are out of range, on their own or given all the others, worst first."""
    simulated = np.asarray(x, float).reshape(len(x), -1)
    if simulated.shape[1] != observed.shape[1]:
        raise ValueError(f"x_obs has {observed.shape[1]} features, but a row of x has {simulated.shape[1]}.")
    # The observation is treated as one more simulation throughout, which keeps the test's level exact.
    features = standardised(np.vstack([simulated, observed]))
    alone = excess(features, _RANGE_LEVEL)
    given_others = excess(_regression_residuals(features), _RELATION_LEVEL)
    return worst_first(np.maximum(alone, given_others), names)


def _regression_residuals(features: Array) -> Array:
    """In each column, up to a scale, the residual of its regression on the others, with the row left out."""
    left, singular, right = np.linalg.svd(features / np.sqrt(len(features)), full_matrices=False)
    variance = singular**2
    leverage = left**2 @ (variance / (variance + _RIDGE))
    times_precision = (left * (singular / (variance + _RIDGE))) @ right
    return times_precision / (1 - leverage[:, None])


def _likeness_finding(unusual: list[str], is_outlier: bool) -> Finding:
    if not unusual and not is_outlier:
        return Finding("observation", True, "The data look like the simulations.")
    fault = f"Unusual features: {brief(unusual, 12)}." if unusual else "No simulation combines them in this way."
    advice = (
        "Check the units, and what the finding on the prior says. Otherwise improve the simulator, or drop the "
        "features that it cannot mimic."
    )
    return Finding("observation", False, f"The data are unlike the simulations. {fault}", advice)


def _fit_findings(posterior: Posterior, rng: np.random.Generator) -> list[Finding]:
    """Whether data simulated from the posterior reproduce each feature. A wide prior cannot hide a misfit here."""
    model = posterior.model
    if model.simulator is None or len(model.inferred) < len(model.names):
        return [Finding.not_assessed("fit", "it needs a Pipeline with a simulator, fitted without parameters=.")]
    replicas = Replicas.of(posterior, rng)
    if not len(replicas.features):
        return [Finding.not_assessed("fit", "every run at the posterior's draws failed.")]
    fit = Finding("fit", True, "Data simulated from the posterior look like the observation.")
    if missed := replicas.missed():
        advice = (
            "If few simulations lie near the data, mend that first. Otherwise the prior or the simulator lacks "
            "something that the data have: see what with predictive_check."
        )
        fit = Finding("fit", False, f"The fitted model does not reproduce {brief(missed)}.", advice)
    if model.observer.schema is None or not model.observer.schema.is_series:
        return [fit]
    return [fit, autocorrelation_finding(as_simulated(model, posterior.x_obs), replicas.x)]
