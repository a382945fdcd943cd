"""`compare_trawls`: which autocorrelation and marginal a series favours.

The model's number is one more parameter, with even odds, and the others are integrated out over their default priors.
A telescope learns its posterior from the summaries, three times, each without a third of the simulations.
"""

from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from sktre._random import Seed, entropy, stream
from sktre.data.messages import brief
from sktre.data.validation import Array, check_count
from sktre.diagnostics.evidence import evidence_table
from sktre.estimators.telescoping import TelescopingRatioEstimator
from sktre.parameters.prior import Prior
from sktre.summaries import SeriesSummary
from sktre.trawl.choice import check_support, marginals_to_try
from sktre.trawl.faults import faults_of_fit
from sktre.trawl.priors import default_laws
from sktre.trawl.quantities import family_name
from sktre.trawl.series import Series
from sktre.trawl.simulator import TrawlSimulator
from sktre.trawl.training import PILOT_SIMULATIONS, Plan

_FOLDS = 3


def compare_trawls(
    series: Any,
    acf: Any = ("exponential", "sup_ig", "gamma"),
    marginal: Any = "auto",
    *,
    periodic: Any = False,
    window: Any = "auto",
    noise: Any = "auto",
    increments: bool = False,
    n_simulations: int = 10_000,
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> pd.DataFrame:
    """Probabilities and Bayes factors of rival trawls, under their default priors. It warns if the best does not fit.

    Parameters
    ----------
    series : array or Series
    acf, marginal, periodic : each a setting of `fit_trawl`, or a list of them
        Every combination is a model.
    n_simulations : int, default=10_000
        For each model.
    window, noise, increments, n_jobs, random_state
        As in `fit_trawl`.

    Returns
    -------
    DataFrame
        As from `compare`. A model is named by the settings in which it differs from the others.
    """
    observed = Series.read(series)
    seed = entropy(random_state)
    marginals = [marginals_to_try(observed)[0] if each == "auto" else each for each in _listed(marginal)]
    settings = [_listed(acf), marginals, _listed(periodic)]
    names = _names(settings)
    if len(set(names)) < max(len(names), 2):
        raise ValueError(f"acf, marginal and periodic must make at least two models, each once; got {brief(names)}.")
    summary = SeriesSummary(increments=increments, spectrum=True)
    n_simulations = check_count(n_simulations, "n_simulations", minimum=100)
    plans = []
    for k, (own_acf, own_marginal, is_periodic) in enumerate(product(*settings)):
        check_support(own_marginal, observed)
        simulator = TrawlSimulator(own_acf, periodic=is_periodic, n_jobs=n_jobs)
        plan = Plan(simulator, summary, {}, n_simulations, False, entropy(stream(seed, "compare", k)))
        plans.append(plan.with_model(own_marginal, window, noise))

    priors = [
        Prior(default_laws(plan.simulator, [observed.rough_estimates(1)], plan.given) | plan.given) for plan in plans
    ]
    features = np.hstack([_features(plan, prior, observed)[:, None] for plan, prior in zip(plans, priors, strict=True)])
    row = summary.transform([observed.values])
    is_kept = np.arange(n_simulations) % _FOLDS != np.arange(_FOLDS)[:, None]
    by_fold = np.array([_log_probabilities(features[kept], row, seed + k) for k, kept in enumerate(is_kept)])
    # The runs cannot show a smaller probability. Below it the folds scatter widely, with no bearing on the verdict.
    by_fold = np.maximum(by_fold, -np.log(n_simulations * len(plans)))
    best = by_fold.mean(axis=0).argmax()
    jackknife_error = np.sqrt(_FOLDS - 1) * (by_fold - by_fold[:, [best]]).std(axis=0)

    pilot = replace(plans[best], n_simulations=min(n_simulations, PILOT_SIMULATIONS))
    faults = faults_of_fit(pilot.train([observed]), observed, seed)
    misfit = f"Even {names[best]!r} does not fit the series, so it is only the least bad. {' '.join(faults)}"
    return evidence_table(names, by_fold.mean(axis=0), jackknife_error, misfit if faults else "")


def _listed(setting: Any) -> list[Any]:
    return list(setting) if isinstance(setting, list | tuple) else [setting]


def _names(settings: list[list[Any]]) -> list[str]:
    acfs, marginals, cycles = settings
    words = [[*map(family_name, acfs)], [*map(family_name, marginals)], ["periodic" if c else "plain" for c in cycles]]
    return [", ".join(parts) for parts in product(*(each for each in words if len(each) != 1))]


def _features(plan: Plan, prior: Prior, observed: Series) -> Array:
    """Where the series is whole numbers, every model's are rounded, or ties alone would tell them apart."""
    theta = prior.sample(plan.n_simulations, plan.seed)
    theta = theta[:, [prior.names.index(name) for name in plan.simulator.parameter_names]]
    return plan.simulate(theta, [observed], partial(_summarise, plan.summary, observed.are_counts))


def _summarise(summary: SeriesSummary, is_rounded: bool, x: Array) -> Array:
    return summary.transform(np.round(x) if is_rounded else x)


def _log_probabilities(features: Array, observed: Array, seed: int) -> Array:
    """Of each model, from `features`, `(n, n_models, p)`."""
    n, n_models, _ = features.shape
    numbers = np.arange(n_models, dtype=float)
    estimator = TelescopingRatioEstimator(Prior([stats.randint(0, n_models)]), random_state=seed)
    order = stream(seed, "order").permutation(n * n_models)
    estimator.fit(np.tile(numbers, n)[order], features.reshape(n * n_models, -1)[order])
    return estimator.model_.amortized.log_prob(numbers[None, :, None], observed)[0]
