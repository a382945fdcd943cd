"""Checks of the observation itself. Each statistic is judged by how often the test simulations exceed it."""

import warnings
from typing import Any

import numpy as np

from sktre.data.messages import brief
from sktre.data.validation import Array, finite_rows
from sktre.diagnostics.calibration import Survey, prior_levels
from sktre.diagnostics.report import Finding
from sktre.diagnostics.subject import Subject, features_of
from sktre.features.scaling import ColumnScaler
from sktre.model import BeyondSimulationsError, Model, UnusualObservationWarning
from sktre.parameters.axes import ContinuousAxis
from sktre.posterior.given import Posterior

_RANGE_LEVEL = 0.002
_RELATION_LEVEL = 0.01
_FIT_LEVEL = 0.02  # in effect far lower, since the posterior was fitted to the observation
_RIDGE = 1e-4
_EDGE_LEVEL = 0.02
_NEAR_EDGE = 0.15  # of the prior's mass


_REPLICAS = 500
_DRAWS = 2000
_FEW_SIMULATIONS = 50  # between an edge and the far side of a posterior


def observation_findings(
    model: Model,
    x_obs: Any,
    posterior: Posterior | None,
    subject: Subject | None,
    found: Survey | None,
    rng: np.random.Generator,
) -> tuple[list[Finding], list[str]]:
    """The findings "observation", "prior" and "fit", and the names of the unusual features."""
    observed, names = features_of(model, x_obs, "x_obs")
    unusual = [] if subject is None else _unusual_features(subject, observed, names)
    try:
        with warnings.catch_warnings(record=True, action="always", category=UnusualObservationWarning) as caught:
            plain = model.given(x_obs)
    except BeyondSimulationsError:
        message = "The data lie beyond every simulation, so they have no posterior."
        message += f" Unusual features: {brief(unusual, 12)}." if unusual else ""
        unassessed = [Finding.not_assessed(name, "there is no posterior.") for name in ("prior", "fit")]
        return [Finding("observation", False, message, BeyondSimulationsError.REMEDY), *unassessed], unusual
    posterior = posterior or plain
    findings = [
        _likeness_finding(unusual, is_outlier=any(each.category is UnusualObservationWarning for each in caught))
    ]
    if subject is None or found is None:
        findings.append(Finding.not_assessed("prior", "it needs fresh simulations."))
    else:
        findings.append(_edge_finding(model, subject, found, posterior.sample(_DRAWS, rng)))
    if model.simulator is None or len(model.inferred) < len(model.names):
        findings.append(Finding.not_assessed("fit", "it needs a Pipeline with a simulator, and all its parameters."))
    else:
        replicas = features_of(model, posterior.predictive(_REPLICAS, rng), "x")[0]
        findings.append(_fit_finding(replicas, observed, names))
    return findings, unusual


def _unusual_features(subject: Subject, observed: Array, names: list[str]) -> list[str]:
    """Those that are out of range, on their own or given all the others, worst first."""
    simulated = np.asarray(subject.x, float).reshape(len(subject.x), -1)
    if simulated.shape[1] != observed.shape[1]:
        raise ValueError(f"x_obs has {observed.shape[1]} features, but a row of x has {simulated.shape[1]}.")
    # The observation is treated as one more simulation throughout, which keeps the test's level exact.
    features = np.vstack([simulated, observed])
    features = ColumnScaler.fit(features)(features)
    left, singular, right = np.linalg.svd(features / np.sqrt(len(features)), full_matrices=False)
    # Features times their inverse covariance: in each column, the residual of its regression on the others.
    # Dividing by the row's slack makes that a regression which left the row out.
    slack = 1 - left**2 @ (singular**2 / (singular**2 + _RIDGE))
    residual = (left * (singular / (singular**2 + _RIDGE))) @ right / slack[:, None]
    excess = np.maximum(_excess(features, _RANGE_LEVEL), _excess(residual, _RELATION_LEVEL))
    return [names[j] for j in np.argsort(-excess) if excess[j] > 1]


def _likeness_finding(unusual: list[str], is_outlier: bool) -> Finding:
    if not unusual and not is_outlier:
        return Finding("observation", True, "The data look like the simulations.")
    fault = f"Unusual features: {brief(unusual, 12)}." if unusual else "No simulation combines them in this way."
    advice = (
        "Check the units, and what the finding on the prior says. Otherwise improve the simulator, or drop the "
        "features that it cannot mimic."
    )
    return Finding("observation", False, f"The data are unlike the simulations. {fault}", advice)


def _fit_finding(simulated: Array, observed: Array, names: list[str]) -> Finding:
    """Whether data `simulated` from the posterior reproduce each feature. A wide prior cannot hide a misfit here."""
    features = np.vstack([simulated[finite_rows(simulated)], observed])
    excess = _excess(ColumnScaler.fit(features)(features), _FIT_LEVEL)
    if not (missed := [names[j] for j in np.argsort(-excess) if excess[j] > 1]):
        return Finding("fit", True, "Data simulated from the posterior look like the observation.")
    advice = "The simulator lacks something that the data have. See what with predictive_check."
    return Finding("fit", False, f"The fitted model does not reproduce {brief(missed)}.", advice)


def _excess(columns: Array, level: float) -> Array:
    """The last row's standard scores, over the largest score of a row that a share `level` of the others exceed."""
    scores = np.abs(columns) / (columns.std(axis=0) + 1e-300)
    return scores[-1] / max(np.quantile(scores[:-1].max(axis=1), 1 - level, method="higher"), 3)


def _edge_finding(model: Model, subject: Subject, found: Survey, draws: Array) -> Finding:
    """Pressing on an edge is noted. It fails if the posterior lies nearer to it than a true θ would explain."""
    levels = prior_levels(subject, draws)
    has_edges = _has_edges(model, subject)
    n_simulations = model.typical[0].n_simulations if model.typical else np.inf
    continuous = [j for j, column in enumerate(subject.prior_draws.T) if len(np.unique(column)) > len(column) / 2]
    pressed: list[str] = []
    thin: list[str] = []
    is_any_rare = False
    for j in continuous:
        sides = {"lower": (levels[:, j], found.prior_level[:, j])}
        sides["upper"] = (1 - levels[:, j], 1 - found.prior_level[:, j])
        for side, (distance, usual) in sides.items():
            is_rare = ((usual <= distance.mean()).sum() + 0.5) / len(usual) < _EDGE_LEVEL / (2 * len(continuous))
            # A half-normal's sd is 0.76 of its mean: above that, the density is still rising at the edge.
            piles_up = has_edges[j] and distance.std() > 0.75 * distance.mean()
            is_thin = n_simulations * np.quantile(distance, 0.9) < _FEW_SIMULATIONS
            if distance.mean() < _NEAR_EDGE and (is_rare or piles_up or is_thin):
                place = f"the {side} {'edge' if has_edges[j] else 'tail'} of {subject.names[j]}"
                (thin if is_thin else pressed).append(place)
                is_any_rare |= is_rare
    if thin:
        message = f"Few simulations lie near the data, at {', '.join(thin + pressed)}."
        advice = "Move or narrow the prior toward there, for example on a log scale, or simulate more."
        return Finding("prior", not is_any_rare, message, advice)
    if pressed:
        message = f"The posterior presses against an edge of the prior, which may be too narrow: {', '.join(pressed)}."
        advice = "Widen the prior there and fit again, unless that edge is a real limit."
        return Finding("prior", not is_any_rare, message, advice)
    return Finding("prior", True, "The posterior lies well inside the prior.")


def _has_edges(model: Model, subject: Subject) -> list[bool]:
    if not model.typical:
        return [False] * len(subject.names)
    transform = subject.posterior.coordinates(subject.x[:1])
    return [
        isinstance(transform.axes[k], ContinuousAxis) and transform.axes[k].bounded for k in np.argsort(transform.order)
    ]
