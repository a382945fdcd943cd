"""Data simulated from a posterior, and which of the observation's features they miss."""

from typing import Any, NamedTuple, Self

import numpy as np

from sktre.data.validation import Array, finite_rows
from sktre.diagnostics.models import features_of
from sktre.features.scaling import ColumnScaler
from sktre.posterior.given import Posterior

_LEVEL = 0.01  # in effect lower, since the posterior was fitted to the observation
_COUNT = 500


class Replicas(NamedTuple):
    """`x` is what the simulator gave, and `features` are those of the runs that did not fail."""

    x: Any
    features: Array
    observed: Array
    names: list[str]

    @classmethod
    def of(cls, posterior: Posterior, rng: np.random.Generator) -> Self:
        x = posterior.predictive(_COUNT, rng)
        features, _ = features_of(posterior.model, x, "x")
        return cls(x, features[finite_rows(features)], *features_of(posterior.model, posterior.x_obs, "x_obs"))

    def missed(self) -> list[str]:
        """Worst first."""
        return worst_first(excess(standardised(np.vstack([self.features, self.observed])), _LEVEL), self.names)


def standardised(features: Array) -> Array:
    return ColumnScaler.fit(features)(features)


def excess(columns: Array, level: float) -> Array:
    """The last row's standard scores, over the largest score of a row that a share `level` of the others exceed."""
    scores = np.abs(columns) / (columns.std(axis=0) + 1e-300)
    largest = scores[:-1].max(axis=1)
    threshold = np.quantile(largest, 1 - level, method="higher")
    return scores[-1] / max(threshold, 3)


def worst_first(excesses: Array, names: list[str]) -> list[str]:
    return [names[j] for j in np.argsort(-excesses) if excesses[j] > 1]
