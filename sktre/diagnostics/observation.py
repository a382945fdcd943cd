"""Checks of the observation itself. Each statistic is judged by how often the test simulations exceed it."""

import numpy as np

from sktre.data.validation import Array, brief, finite_rows
from sktre.diagnostics.calibration import Survey, prior_levels
from sktre.diagnostics.report import Finding
from sktre.diagnostics.subject import Subject
from sktre.features.scaling import ColumnScaler
from sktre.parameters.axes import ContinuousAxis
from sktre.posterior.learned import LearnedPosterior

_RANGE_LEVEL = 0.002
_RELATION_LEVEL = 0.01
_FIT_LEVEL = 0.02  # in effect far lower, since the posterior was fitted to the observation
_RIDGE = 1e-4
_EDGE_LEVEL = 0.02
_NEAR_EDGE = 0.15  # of the prior's mass


def likeness_finding(
    subject: Subject, observed: Array, names: list[str], is_outlier: bool
) -> tuple[Finding, list[str]]:
    """Whether each feature is in range, both on its own and given all the others."""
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
    unusual = [names[j] for j in np.argsort(-excess) if excess[j] > 1]
    if not unusual and not is_outlier:
        return Finding("observation", True, "The data look like the simulations."), []
    fault = (
        f"Unusual features: {brief(unusual, 12)}." if unusual else "No simulation combines the features in this way."
    )
    advice = "Check the units. Widen the prior, improve the simulator, or drop the features that it cannot mimic."
    return Finding("observation", False, f"The data are unlike the simulations. {fault}", advice), unusual


def fit_finding(simulated: Array, observed: Array, names: list[str]) -> Finding:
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


def edge_finding(subject: Subject, found: Survey, draws: Array) -> Finding:
    """Pressing on an edge is noted. It fails if the posterior lies nearer to it than a true θ would explain."""
    levels, has_edges = prior_levels(subject, draws), _has_edges(subject)
    continuous = [j for j, column in enumerate(subject.prior_draws.T) if len(np.unique(column)) > len(column) / 2]
    pressing, rare = [], False
    for j in continuous:
        for side, distance, usual in (
            ("lower", levels[:, j], found.prior_level[:, j]),
            ("upper", 1 - levels[:, j], 1 - found.prior_level[:, j]),
        ):
            is_rare = ((usual <= distance.mean()).sum() + 0.5) / len(usual) < _EDGE_LEVEL / (2 * len(continuous))
            # A half-normal's sd is 0.76 of its mean: above that, the density is still rising at the edge.
            piles_up = has_edges[j] and distance.std() > 0.75 * distance.mean()
            if distance.mean() < _NEAR_EDGE and (is_rare or piles_up):
                pressing.append(f"the {side} {'edge' if has_edges[j] else 'tail'} of {subject.names[j]}")
                rare |= is_rare
    if not pressing:
        return Finding("prior", True, "The posterior lies well inside the prior.")
    message = f"The posterior presses against an edge of the prior, which may be too narrow: {', '.join(pressing)}."
    return Finding("prior", not rare, message, "Widen the prior there and fit again, unless that edge is a real limit.")


def _has_edges(subject: Subject) -> list[bool]:
    if not isinstance(subject.posterior, LearnedPosterior):
        return [False] * len(subject.names)
    space = subject.posterior.space
    return [isinstance(space.axes[k], ContinuousAxis) and space.axes[k].bounded for k in np.argsort(space.order)]
