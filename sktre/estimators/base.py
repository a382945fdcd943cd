"""The contract that every estimator keeps, written once over its fitted `Model`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

import sktre._dask  # noqa: F401  (so that a search survives a dead worker)
from sktre._parallel import shared
from sktre._random import Seed, entropy, stream
from sktre._saving import Saved
from sktre.data.simulations import explain_failures
from sktre.data.tables import align_rows, as_table
from sktre.data.validation import Array, check_choice, check_paired, finite_rows
from sktre.estimators.nesting import cores_of, fitted_model
from sktre.model import Model
from sktre.parameters.prior import Prior
from sktre.posterior import estimates
from sktre.posterior.amortized import AmortizedPosterior
from sktre.posterior.given import Posterior
from sktre.posterior.telescope import LearnedPrior

_ESTIMATE_DRAWS = 128  # roughly, for each row


class PosteriorEstimator(Saved, BaseEstimator):
    """The methods that all estimators share."""

    model_: Model

    def given(
        self,
        x_obs: Any = None,
        *,
        trials: Any = None,
        groups: Any = None,
        prior: Any = None,
        fixed: Mapping[Any, float] | None = None,
    ) -> Posterior:
        """The `Posterior` of one observation, of many trials, or of groups of trials.

        Parameters
        ----------
        x_obs : one row of x
        trials : rows of x
            Independent observations of one θ.
        groups : list or dict of such tables
            Each has its own θ, and `prior` is then a `Population`.
        prior : anything that `Prior` takes, optional
            Another prior, without training again. A dict may name only some of the parameters.
        fixed : dict, optional
            Known values for some of the parameters, by name.
        """
        return fitted_model(self).given(x_obs, trials=trials, groups=groups, prior=prior, fixed=fixed)

    def sample(self, x_obs: Any, n_samples: int = 1000, random_state: Seed = None, *, return_ess: bool = False) -> Any:
        """Draw from the posterior of one observation: `(n_samples, d)`.

        With `return_ess`, also return the effective sample size, which is `n_samples` except under SMC.
        """
        return self.given(x_obs).sample(n_samples, random_state, return_ess=return_ess)

    def describe(self, x_obs: Any, level: float = 0.9) -> pd.DataFrame:
        """A table by parameter: mean, sd, median, joint mode, and the ends of the central interval."""
        return self.given(x_obs).describe(level)

    def sample_batch(self, x: Any, n_samples: int = 1000, random_state: Seed = None) -> Array:
        """Draw from the posterior of each row of `x`: `(n, n_samples, d)`."""
        model = fitted_model(self)
        with cores_of(self):
            return model.for_each(x, partial(_draw_batch, model, n_samples, entropy(random_state)))

    def sample_pooled(
        self, trials: Any, n_samples: int = 1000, random_state: Seed = None, *, return_ess: bool = False
    ) -> Any:
        """Draw from the posterior of one θ given several independent observations: `(n_samples, d)`.

        With `return_ess`, also return the effective sample size.
        """
        return self.given(trials=trials).sample(n_samples, random_state, return_ess=return_ess)

    def predict(self, x: Any, statistic: str = "mean") -> Array:
        """The posterior "mean", "median" or joint "mode" for each row of `x`: `(n, d)`."""
        check_choice(statistic, estimates.STATISTICS, "statistic")
        predictions = _estimate(self, estimates.STATISTICS[statistic], x)
        if len(predictions) == 1 and np.ndim(x) == 1 and len(x) > 1:  # as everywhere in scikit-learn
            raise ValueError("predict takes one row per observation. Reshape your data to [x], or call describe(x).")
        return predictions

    def predict_interval(self, x: Any, level: float = 0.9) -> Array:
        """Central credible intervals for each row of `x`: `(n, d, 2)`."""
        return _estimate(self, partial(estimates.intervals, tails=estimates.central_tails(level)), x)

    def log_prob(self, theta: Any, x: Any) -> Array:
        """The normalised log density of the distribution that `sample` draws from: `(n,)`. One `x` broadcasts."""
        model = fitted_model(self)
        return model.for_pairs(theta, x, model.posterior.log_prob)

    def log_ratio(self, theta: Any, x: Any, per_factor: bool = False) -> Array:
        """The classifiers' estimate of log p(θ | x) − log p(θ), not renormalised: `(n,)` or `(n, n_factors)`."""
        model = fitted_model(self)
        terms = model.for_pairs(theta, x, partial(model.posterior.log_ratios, per_factor=per_factor))
        return terms if per_factor else terms.sum(axis=1)

    def log_likelihood(self, theta: Any, x: Any) -> Array:
        """log p(x | θ), where a `LikelihoodEstimator` has learned it: `(n,)`. One `x` broadcasts.

        It is a density of the rows that the estimator gets, after any steps of a Pipeline.
        """
        model = fitted_model(self)
        return model.for_pairs(theta, x, model.amortized.log_likelihood)

    def class_probability(self, theta: Any, x: Any, per_factor: bool = False) -> Array:
        """The probability that θ produced x, against even odds that it is a fresh draw from the prior."""
        return expit(self.log_ratio(theta, x, per_factor))

    def score(self, theta: Any, x: Any) -> float:
        """The mean of `log_prob` over the runs that did not fail. Higher is better."""
        model = fitted_model(self)
        theta = as_table(theta)
        rows = model.observer(align_rows(theta, as_table(x)), "x")
        theta = model.read_theta(theta)
        rows = np.repeat(rows, len(theta), axis=0) if len(rows) == 1 else rows
        check_paired(theta, rows)
        if not (succeeded := finite_rows(rows)).any():
            raise ValueError(f"Every row of x holds NaN or infinity. {explain_failures(rows)}")
        return float(model.posterior.log_prob(theta[succeeded, None], rows[succeeded]).mean())

    @property
    def parameter_names_(self) -> list[str]:
        """The columns of θ that are inferred."""
        return self.model_.parameter_names

    @property
    def prior_(self) -> Prior | None:
        """The prior that the answers are for, also where it was learned. None where it is flat."""
        return prior_of(self.model_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.target_tags.multi_output = True
        return tags


class LearnedEstimator(PosteriorEstimator):
    """An estimator that learns from simulations."""

    @property
    def blocks_(self) -> list[list[str]]:
        """The parameters of each factor, in order."""
        return self.model_.amortized.blocks or [self.parameter_names_]

    @property
    def n_features_in_(self) -> int:
        """The length of a row of x."""
        assert self.model_.observer.schema is not None
        return self.model_.observer.schema.shape[0]


def prior_of(model: Model) -> Prior | None:
    if model.prior is not None or not model.typical:
        return model.prior
    return Prior(LearnedPrior(model.amortized), names=model.parameter_names)


def _estimate(estimator: Any, statistic: Callable[[AmortizedPosterior, Array], Array], x: Any) -> Array:
    model = fitted_model(estimator)
    posterior = model.posterior

    def compute(features: Array) -> Array:
        groups = posterior.tasks(len(features), _ESTIMATE_DRAWS)
        return np.concatenate(list(shared([partial(statistic, posterior, features[rows]) for rows in groups])))

    with cores_of(estimator):
        return model.for_each(x, compute)


def _draw_batch(model: Model, n_samples: Any, seed: int, features: Array) -> Array:
    n_samples = estimates.check_draws(n_samples, len(features), len(model.inferred))
    groups = model.posterior.tasks(len(features), n_samples)
    tasks = [partial(_draw, model.posterior, features[rows], n_samples, seed, rows.start) for rows in groups]
    result = np.empty((len(features), n_samples, len(model.inferred)))
    for rows, draws in zip(groups, shared(tasks), strict=True):
        result[rows] = draws
    return result


def _draw(posterior: AmortizedPosterior, features: Array, n_samples: int, seed: int, first_row: int) -> Array:
    key = [first_row] if first_row else []  # a batch of one row is what `sample` gives
    return posterior.all_draws(features, n_samples, stream(seed, "sample", *key))
