"""Estimators inside pipelines and wrappers: the one walk through them, and what depends on the innermost."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any
from weakref import WeakKeyDictionary

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sktre._backend import is_usable_gpu
from sktre._parallel import cores
from sktre.data.simulations import Simulations
from sktre.model import Model
from sktre.parameters.prior import Prior, as_prior
from sktre.parameters.selection import is_same_law, prior_over

# For a fitted prior, the setting that was last found to be the same law. Comparing them takes milliseconds.
_CONFIRMED: WeakKeyDictionary[Prior, Any] = WeakKeyDictionary()


def layers(estimator: Any) -> Iterator[Any]:
    """`estimator` and each one that it wraps, outermost first."""
    while estimator is not None:
        yield estimator
        estimator = (
            estimator.steps[-1][1]
            if isinstance(estimator, Pipeline)
            else getattr(estimator, "__dict__", {}).get("estimator")
        )


def innermost(estimator: Any) -> Any:
    *_, core = layers(estimator)
    return core


def thawed(estimator: Any) -> Any:
    """The first layer that is not a `FrozenEstimator`."""
    return next(layer for layer in layers(estimator) if not isinstance(layer, FrozenEstimator))


def is_warm(estimator: Any) -> bool:
    """Whether the network inside `estimator` is to be trained on, once it has been fitted."""
    is_frozen = any(isinstance(layer, FrozenEstimator) for layer in layers(estimator))
    return not is_frozen and getattr(innermost(estimator), "warm_start", False)


def cores_of(estimator: Any) -> AbstractContextManager[None]:
    """A block whose work is shared as the `n_jobs` inside `estimator` says. A GPU is not shared."""
    core = innermost(estimator)
    return cores(1 if is_usable_gpu(getattr(core, "device", "cpu")) else getattr(core, "n_jobs", None))


def priors_of(estimator: Any) -> tuple[Prior | None, Prior | None]:
    """The prior that `estimator` is set to, and the distribution of its simulations. None is one to be learned."""
    core = innermost(estimator)
    prior = None if getattr(core, "prior", None) is None else as_prior(core.prior)
    if (proposal := getattr(core, "proposal", None)) is None:
        return prior, prior
    if prior is None:
        raise ValueError("proposal says where theta came from, and needs a prior for the answer. Pass one as prior.")
    if isinstance(proposal, str):
        return prior, as_prior(proposal)
    return prior, prior_over(proposal, prior.names, "proposal")


def read_simulations(estimator: Any, theta: Any, x: Any) -> Simulations:
    """θ in the order of the prior of `estimator`, with `x` unless that is None."""
    prior, proposal = priors_of(estimator)
    return Simulations.read(theta, x, prior, proposal)


def fitted_model(estimator: Any) -> Model:
    """The `model_` of `estimator`, on the device that it is set to, provided that its prior has not been changed."""
    check_is_fitted(estimator)
    model: Model = estimator.model_
    core = innermost(estimator)
    if hasattr(core, "prior") and not _is_fitted_prior(core.prior, model.prior):
        raise ValueError(
            "The prior was changed after fit, and the model is still for the old one. Fit again, or set it back and "
            "call given(x_obs, prior=...)."
        )
    device = getattr(core, "device", "cpu")
    return model.on(device) if is_usable_gpu(device) else model


def _is_fitted_prior(setting: Any, fitted: Prior | None) -> bool:
    if fitted is None:
        return isinstance(setting, str)
    if setting is fitted or _CONFIRMED.get(fitted) == _identity(setting):
        return True
    if is_same := is_same_law(as_prior(setting), fitted):
        _CONFIRMED[fitted] = _identity(setting)
    return is_same


def _identity(setting: Any) -> list[Any]:
    """The objects that make up a setting, which may be a dict or a list that is edited in place."""
    if isinstance(setting, dict):
        return list(setting.items())
    return list(setting) if isinstance(setting, list) else [setting]
