"""Whether the prior suits the data: how near the posterior lies to an end of it, and why.

Nearness is measured in the prior's mass: distance = F(θ) at the lower end and 1 − F(θ) at the upper, with F the
prior's CDF. A posterior gets close in two ways, whose remedies are opposite. The prior may cut off the θ behind the
data. Or it may be so wide that all such θ fall within a sliver of it, where little was simulated.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats
from sklearn.linear_model import RidgeCV

from sktre.data.validation import Array
from sktre.diagnostics.held_out import HeldOut
from sktre.diagnostics.report import Finding
from sktre.features.scaling import ColumnScaler
from sktre.model import Model
from sktre.parameters.axes import ContinuousAxis
from sktre.parameters.selection import marginal_prior
from sktre.parameters.transform import Transform
from sktre.posterior.given import Posterior

_LEVEL = 0.02
_NEAR = 0.15
_HALF_NORMAL = 0.75  # its sd over its mean; above that, a density is still rising at the edge
_FEW_SIMULATIONS = 50  # between an end and the far side of a posterior
_OUTERMOST = 20  # simulations
_NEIGHBOURS = 100
_PENALTIES = (0.01, 0.1, 1.0, 10.0, 100.0, 1000.0)
_TOLD_APART = 0.7  # a rank correlation, which 20 simulations that look alike reach once in 1,000 times
_FAR_PAST = 3.5  # sds of the outermost simulations


class _End(NamedTuple):
    """An end of one parameter's prior that the posterior lies against."""

    place: str
    is_rare: bool
    is_thin: bool


def edge_finding(posterior: Posterior, draws: Array, held_out: HeldOut, mean_cdf: Array) -> Finding:
    """Lying against an end is noted. It fails if the posterior is nearer than those of simulations ever are.

    `mean_cdf` is the posterior mean of F(θ) for each simulation.
    """
    ends = _ends_reached(posterior, draws, held_out, mean_cdf)
    if not ends:
        return Finding("prior", True, "The posterior lies well inside the prior.")
    messages = []
    remedies = []
    if thin := ", ".join(end.place for end in ends if end.is_thin):
        messages.append(f"Few simulations lie near the data, at {thin}.")
        remedies.append(f"Move or narrow the prior toward {thin}, for example on a log scale, or simulate more.")
    if pressed := ", ".join(end.place for end in ends if not end.is_thin):
        messages.append(f"The posterior presses against an edge of the prior, which may be too narrow: {pressed}.")
        remedies.append(f"Widen the prior at {pressed} and fit again, unless that is a real limit.")
    passed = not any(end.is_rare for end in ends)
    return Finding("prior", passed, " ".join(messages), " ".join(remedies))


def _ends_reached(posterior: Posterior, draws: Array, held_out: HeldOut, mean_cdf: Array) -> list[_End]:
    model = posterior.model
    cdf = held_out.prior_cdf(draws)
    true_cdf = held_out.prior_cdf(held_out.theta)
    # Fixing a parameter sharpens the others, at most until they are as spread out as the true θ.
    usual_cdf = true_cdf if posterior.fixed else mean_cdf
    has_edges = _has_edges(model, held_out)
    columns = [
        j
        for j, values in enumerate(held_out.prior_draws.T)
        if len(np.unique(values)) > len(values) / 2 and held_out.names[j] not in posterior.fixed
    ]
    ends = []
    for j in columns:
        for side, end in ("lower", 0), ("upper", 1):
            distance = np.abs(cdf[:, j] - end)
            if distance.mean() >= _NEAR:
                continue
            n_nearer = (np.abs(usual_cdf[:, j] - end) <= distance.mean()).sum()
            is_rare = (n_nearer + 0.5) / len(usual_cdf) < _LEVEL / (2 * len(columns))
            piles_up = has_edges[j] and distance.std() > _HALF_NORMAL * distance.mean()
            is_thin = _count_simulated(model, held_out, j, end, np.quantile(distance, 0.9)) < _FEW_SIMULATIONS
            if is_thin and has_edges[j]:
                is_thin = _lies_among_sparse_simulations(posterior.features, held_out.x, np.abs(true_cdf[:, j] - end))
            if is_rare or piles_up or is_thin:
                place = f"the {side} {'edge' if has_edges[j] else 'tail'} of {held_out.names[j]}"
                ends.append(_End(place, bool(is_rare), bool(is_thin)))
    return ends


def _count_simulated(model: Model, held_out: HeldOut, j: int, end: int, distance: float) -> float:
    """How many of the training simulations lay within `distance` of that end of parameter j."""
    if not model.typical:  # an exact posterior, or one that sktre did not train
        return np.inf
    n_simulations = model.typical[0].n_simulations
    if model.proposal is None:
        return n_simulations * distance
    proposed = model.amortized.prior_draws(10_000, np.random.default_rng(0))
    assert proposed is not None
    return n_simulations * float(np.mean(np.abs(held_out.prior_cdf(proposed)[:, j] - end) <= distance))


def _lies_among_sparse_simulations(observed: Array, simulated: Array, distance: Array) -> bool:
    """Whether the simulations nearest an edge are far apart in x, and the observation is not far past them.

    A posterior that is cut off is squeezed into a sliver too, but then the outermost simulations look alike, or the
    data lie past them. The posterior cannot leave the prior, so a linear regression on x, of the simulations'
    order by `distance`, shows that.
    """
    order = np.argsort(distance)
    if len(order) < 3 * _OUTERMOST:
        return True
    features = np.asarray(simulated, float).reshape(len(order), -1)[order]
    if _changes_most_at_the_edge(features):  # too few lie there to show a cut, so narrowing comes first
        return True
    features = np.vstack([observed.reshape(1, -1), features[: _OUTERMOST + _NEIGHBOURS]])
    features = ColumnScaler.fit(features)(features)
    # On a log scale the outermost simulations count for as much as all their neighbours.
    log_rank = np.log(np.arange(1, len(features)))
    regression = RidgeCV(_PENALTIES, scoring="neg_mean_squared_error", store_cv_results=True)
    regression.fit(features[1:], log_rank)
    predicted = regression.predict(features[:1])[0]
    # With a scorer these are the leave-one-out predictions, which are as much out of sample as the observation's.
    outermost = regression.cv_results_[:_OUTERMOST, _PENALTIES.index(regression.alpha_)]
    if np.ptp(outermost) == 0:
        return False
    are_told_apart = stats.spearmanr(outermost, np.arange(_OUTERMOST)).statistic > _TOLD_APART
    is_far_past = predicted < outermost.mean() - _FAR_PAST * outermost.std()
    return bool(are_told_apart and not is_far_past)


def _changes_most_at_the_edge(features: Array) -> bool:
    """Whether x moves farther from the outermost rows to their neighbours than from those to all the rest.

    The rows are in order from the edge. Means show this even where other parameters blur single simulations.
    """
    if len(features) < 2 * (_OUTERMOST + _NEIGHBOURS):
        return False
    features = ColumnScaler.fit(features)(features)
    outermost, neighbours, rest = np.split(features, [_OUTERMOST, _OUTERMOST + _NEIGHBOURS])
    return _squared_shift(outermost, neighbours) > _squared_shift(neighbours, rest)


def _squared_shift(a: Array, b: Array) -> float:
    """The squared distance between two groups' means, less what their sampling noise adds to it."""
    noise = a.var(axis=0, ddof=1) / len(a) + b.var(axis=0, ddof=1) / len(b)
    return float(((a.mean(axis=0) - b.mean(axis=0)) ** 2 - noise).sum())


def _has_edges(model: Model, held_out: HeldOut) -> list[bool]:
    """For each parameter, whether its prior stops abruptly rather than tails off."""
    if model.proposal is not None:
        prior = marginal_prior(model.prior, model.inferred)
        transform = Transform.build(prior, held_out.prior_draws, held_out.names, [held_out.names])
    elif model.typical:
        transform = held_out.posterior.coordinates(held_out.x[:1])
    else:
        return [False] * len(held_out.names)
    axes = [transform.axes[position] for position in np.argsort(transform.order)]
    return [isinstance(axis, ContinuousAxis) and axis.bounded for axis in axes]
