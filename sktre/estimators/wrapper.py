"""What `CalibratedRatio` and `ChebyshevPosteriorSampler` share: they stand on another estimator's telescope."""

from typing import Any

from sklearn.base import MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from sktre.data.validation import Array
from sktre.estimators.learned import LearnedEstimator
from sktre.features.typical import TypicalSet


class Wrapper(MetaEstimatorMixin, LearnedEstimator):
    estimator: Any
    estimator_: Any

    def _check_estimator(self) -> None:
        core = self.estimator
        while isinstance(core, FrozenEstimator) or (isinstance(core, Pipeline) and type(core) is not Pipeline):
            core = core.estimator if isinstance(core, FrozenEstimator) else core.steps[-1][1]
        if not isinstance(core, LearnedEstimator):
            raise TypeError(
                f"{type(self).__name__} wraps an estimator that learns ratios, such as TelescopingRatioEstimator, "
                f"or a sktre.Pipeline that ends in one; got {core!r}."
            )

    @property
    def _typical(self) -> TypicalSet:
        return self.estimator_._typical

    def _features(self, x: Any, name: str) -> Array:
        return self.estimator_._features(x, name)

    def _feature_names(self) -> list[str] | None:
        return self.estimator_._feature_names()

    @property
    def history_(self) -> dict[str, Array]:
        """The wrapped estimator's losses during training."""
        return self.estimator_.history_


def is_frozen(estimator: Any) -> bool:
    """Whether fitting `estimator` would train nothing."""
    return isinstance(estimator, FrozenEstimator)


def thawed(estimator: Any) -> Any:
    """The fitted estimator itself, so that a saved model does not depend on how it was frozen."""
    return estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator
