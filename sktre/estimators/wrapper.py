"""What `CalibratedRatio` and `ChebyshevPosteriorSampler` share: they stand on another estimator's model."""

from copy import deepcopy
from typing import Any

from sklearn.base import MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from sktre.data.validation import Array
from sktre.estimators.base import LearnedEstimator
from sktre.estimators.nesting import is_warm, layers


class Wrapper(MetaEstimatorMixin, LearnedEstimator):
    estimator: Any
    estimator_: Any

    @property
    def history_(self) -> dict[str, Array]:
        """The wrapped estimator's losses during training."""
        return self.estimator_.history_

    def _check_estimator(self) -> None:
        for layer in layers(self.estimator):
            is_own_pipeline = isinstance(layer, Pipeline) and type(layer) is not Pipeline
            if not (is_own_pipeline or isinstance(layer, LearnedEstimator | FrozenEstimator)):
                raise TypeError(
                    f"{type(self).__name__} wraps an estimator that learns ratios, such as TelescopingRatioEstimator, "
                    f"or a sktre.Pipeline that ends in one; got {layer!r}."
                )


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
