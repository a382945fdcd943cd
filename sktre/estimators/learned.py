"""What the estimators that learn from simulations have in common."""

from typing import Any

from sktre.data.schema import Schema
from sktre.data.validation import Array, as_theta, warn
from sktre.estimators.base import PosteriorEstimator
from sktre.features.typical import TypicalSet
from sktre.parameters.space import Space
from sktre.posterior.learned import LearnedPosterior


class FailedRunsWarning(UserWarning):
    """Some simulations returned NaN or infinity, and were left out."""

    __module__ = "sktre"


class LearnedEstimator(PosteriorEstimator):
    """An estimator whose posterior is a telescope. A wrapper reaches what it wraps through these names."""

    schema_: Schema

    @property
    def _posterior(self) -> LearnedPosterior:
        raise NotImplementedError

    @property
    def _typical(self) -> TypicalSet:
        raise NotImplementedError

    def _features(self, x: Any, name: str) -> Array:
        """Rows that conform to `schema_`, as the factors take them."""
        raise NotImplementedError

    @property
    def parameter_names_(self) -> list[str]:
        return list(self._posterior.space.names)

    @property
    def blocks_(self) -> list[list[str]]:
        """The parameters of each factor, in order."""
        space = self._posterior.space
        return [[space.names[space.order[j]] for j in block] for block in space.blocks]

    @property
    def n_features_in_(self) -> int:
        """The length of a row of x."""
        return self.schema_.shape[0]

    def _theta(self, theta: Any) -> Array:
        return theta_in(self._posterior.space, theta)

    def _rows(self, x: Any, name: str) -> Array:
        return self._features(self.schema_.conform(x, name, type(self).__name__), name)

    def _warn_if_unusual(self, rows: Array, name: str) -> None:
        self._typical.warn_if_unusual(rows, name, self._feature_names())


def theta_in(space: Space, theta: Any) -> Array:
    return as_theta(theta, space.names if space.is_named else None, len(space.names))


def warn_of_failed_runs(n_failed: int, n: int) -> None:
    if n_failed:
        warn(
            f"{n_failed:,} of the {n:,} rows of x hold NaN or infinity. They count as failed runs, "
            "so the posterior is that of an observation from a run that did not fail.",
            FailedRunsWarning,
        )
