"""What `warm_start` needs: finding it inside wrappers, copies that remember, and the check that it is sound."""

from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from sktre.data.validation import Array
from sktre.factors.neural import NetworkFactors
from sktre.features.scaling import ColumnScaler
from sktre.parameters.check import looks_drawn_like
from sktre.parameters.prior import Prior
from sktre.parameters.space import resolve_blocks
from sktre.training.settings import Settings

_PRIOR_DRAWS = 20_000


def is_warm(estimator: Any) -> bool:
    """Whether the network inside `estimator` is to be trained on, once it has been fitted."""
    if isinstance(estimator, Pipeline):
        return is_warm(estimator.steps[-1][1])
    if isinstance(estimator, FrozenEstimator):
        return False
    return is_warm(estimator.estimator) if hasattr(estimator, "estimator") else getattr(estimator, "warm_start", False)


def clone_to_fit(estimator: Any, fitted: Any) -> Any:
    """A clone of `estimator`. Under a warm start it also knows what its forerunner `fitted`, if any, had learned."""
    fresh = clone(estimator)
    if fitted is None or not is_warm(estimator):
        return fresh
    if type(fresh) is not type(fitted):
        raise ValueError("warm_start cannot continue, since the wrapped estimator changed. Set warm_start=False.")
    if isinstance(fresh, Pipeline):
        name, last = fresh.steps[-1]
        fresh.steps = [*deepcopy(fitted.steps[:-1]), (name, clone_to_fit(last, fitted.steps[-1][1]))]
    settings = fresh.get_params(deep=False)
    vars(fresh).update({name: value for name, value in vars(fitted).items() if name not in settings})
    return fresh


def check_continuable(model: Any, prior: Prior | None, theta: Array, x: Any, settings: Settings) -> None:
    """A warm start keeps the axes of θ, the view of x and the network's layout, so what shaped them must hold."""
    space, factors = model.space_, model.factors_
    if model.classifier is not None or not isinstance(factors, NetworkFactors):
        raise ValueError("warm_start continues sktre's own network, not a classifier. Set warm_start=False.")
    model.schema_.conform(x[:1], "x", type(model).__name__, any_length=model.embedding is not None)
    groups = resolve_blocks(model._blocks(), list(space.names))
    outputs = len(settings.initial_output)
    unchanged = {
        "the prior": _is_same_prior(model, prior, theta),
        "blocks": [[space.names[j] for j in group] for group in groups] == model.blocks_,
        "head or n_components": factors.weights["head_output"].shape[1] == outputs,
        "width": settings.width in (None, factors.weights["input"].shape[1]),
        "embedding": _is_same_module(model.embedding, model.embedding_ and model.embedding_.module),
    }
    if changed := [name for name, is_same in unchanged.items() if not is_same]:
        raise ValueError(f"warm_start cannot continue, since {changed[0]} changed. Set warm_start=False.")


def check_no_new_columns(earlier: ColumnScaler, now: ColumnScaler) -> None:
    if (woken := np.flatnonzero((earlier.gain == 0) & (now.gain > 0))).size:
        raise ValueError(
            f"Column {woken[0]} of x varies now, but was constant in the last fit, so the network does not read it. "
            "Set warm_start=False."
        )


def _is_same_prior(model: Any, prior: Prior | None, theta: Array) -> bool:
    earlier = model.space_.prior
    if prior is None and earlier is None:
        # No more draws than it was learned from, so that the test allows for its errors.
        count = min(model.typical_.n_simulations // 2, _PRIOR_DRAWS)
        return looks_drawn_like(theta, model._posterior.prior_draws(count, np.random.default_rng(0)))
    if prior is None or earlier is None or (prior.is_named and prior.names != list(model.space_.names)):
        return False
    return np.allclose(prior.log_prob(theta[:1000]), earlier.log_prob(theta[:1000]))


def _is_same_module(given: Any, trained: Any) -> bool:
    """Whether the layers are of the same kinds and, unless lazy, of the same shapes."""
    if given is None or trained is None:
        return given is trained
    from torch.nn.parameter import is_lazy

    kinds, trained_kinds = (
        [getattr(m, "cls_to_become", None) or type(m) for m in n.modules()] for n in (given, trained)
    )
    pairs = zip(given.parameters(), trained.parameters(), strict=False)
    return kinds == trained_kinds and all(is_lazy(first) or first.shape == second.shape for first, second in pairs)
