"""From what a user passes to the `Model` that a diagnostic is a function of.

That may be one of sktre's estimators, a `Posterior`, or any other object that keeps the contract.
"""

from typing import Any

from sktre._random import Seed
from sktre.data.observer import Observer
from sktre.data.series import unpadded
from sktre.data.tables import as_table, column_names
from sktre.data.validation import Array, as_numbers, as_theta
from sktre.estimators.base import PosteriorEstimator
from sktre.estimators.nesting import fitted_model, thawed
from sktre.model import Model
from sktre.parameters.prior import Prior
from sktre.pipeline import Pipeline
from sktre.posterior.foreign import ForeignPosterior, ForeignReader
from sktre.posterior.given import Posterior

_CONTRACT = ("sample", "sample_batch", "log_prob", "log_ratio")


def model_of(estimator: Any, theta: Any = None) -> Model:
    """The model of `estimator`. One that does not name its parameters goes by the columns of `theta`."""
    if isinstance(estimator, Model):
        return estimator
    if isinstance(estimator, Posterior):
        return estimator.model
    estimator = thawed(estimator)
    if _has_methods_of(estimator, Pipeline):
        return estimator.in_front_of(model_of(estimator.steps[-1][1], theta))
    if _has_methods_of(estimator, PosteriorEstimator):
        return fitted_model(estimator)
    return _foreign_model(estimator, theta)


def for_data(estimator: Any, x_obs: Any) -> Any:
    """The estimator that answers for `x_obs`. The model of a table of series has one for each."""
    return estimator.for_series(_required(x_obs)) if hasattr(type(estimator), "for_series") else estimator


def posterior_of(estimator: Any, x_obs: Any) -> Posterior:
    """A `Posterior` as it is, or else the one for `x_obs`."""
    if not isinstance(estimator, Posterior):
        return estimator.given(_required(x_obs))
    if x_obs is None:
        return estimator
    return estimator.model.given(x_obs, fixed=estimator.fixed)


def draws_of(estimator: Any, x_obs: Any, n_samples: int, random_state: Seed) -> Array:
    """Posterior draws by the object's own `sample`, which a subclass may have changed."""
    if isinstance(estimator, Posterior):
        return posterior_of(estimator, x_obs).sample(n_samples, random_state)
    return estimator.sample(_required(x_obs), n_samples, random_state=random_state)


def features_of(model: Model, x: Any, name: str) -> tuple[Array, list[str]]:
    """`x` as a table of what the posterior reads, and the names of its columns."""
    features = as_numbers(model.observer(x, name), name)
    features = features.reshape(len(features), -1)
    names = model.observer.feature_names(column_names(as_table(x)))
    if names is None or len(names) != features.shape[1]:
        names = [f"x[{j}]" for j in range(features.shape[1])]
    return features, names


def as_simulated(model: Model, x_obs: Any) -> Any:
    """A series with the gaps of its simulations and no padding. Other data pass as they are."""
    schema = model.observer.schema
    if schema is None or not schema.is_series:
        return x_obs
    return unpadded(as_numbers(schema.conform(x_obs, "x_obs")[0], "x_obs"))


def default_names(count: int) -> list[str]:
    return [f"theta_{j}" for j in range(count)]


def _required(x_obs: Any) -> Any:
    if x_obs is None:
        raise ValueError("x_obs is required with an estimator. Pass it, or pass estimator.given(x_obs) instead.")
    return x_obs


def _has_methods_of(estimator: Any, cls: type) -> bool:
    """Whether the public methods are still sktre's own, so that going behind them changes nothing."""
    for name in _CONTRACT:
        method = getattr(estimator, name, None)
        if getattr(method, "__func__", None) is not getattr(cls, name):
            return False
    return True


def _foreign_model(estimator: Any, theta: Any) -> Model:
    own_names = getattr(estimator, "parameter_names_", None) or column_names(as_table(theta))
    names = own_names or default_names(1 if theta is None else as_theta(theta).shape[1])
    prior = getattr(estimator, "prior_", None)
    is_prior_of_theta = isinstance(prior, Prior) and list(prior.names) == list(names)
    return Model(
        observer=Observer(None, ForeignReader()),
        amortized=ForeignPosterior(estimator),
        names=tuple(names),
        is_named=bool(own_names),
        inferred=tuple(range(len(names))),
        prior=prior if is_prior_of_theta else None,
    )
