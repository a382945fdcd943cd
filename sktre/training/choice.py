"""Fit whichever kind of factor the user chose. torch, which takes seconds to import, is loaded only for a network."""

from typing import Any

import numpy as np

from sktre.data.validation import Array
from sktre.factors.classifier import ClassifierFactors
from sktre.factors.line import Factors
from sktre.factors.neural import NetworkFactors
from sktre.features.scaling import ColumnScaler
from sktre.parameters.space import Space
from sktre.training.settings import Settings


def fit_factors(
    classifier: Any,
    space: Space,
    z: Array,
    x: Array,
    scaler: ColumnScaler,
    settings: Settings,
    rng: np.random.Generator,
    earlier: NetworkFactors | None = None,
    twins: Array | None = None,
) -> tuple[Factors, dict[str, Array]]:
    """The factors, and the network's losses during training, which goes on from any `earlier` factors.

    `twins` labels each row with the position of the first row that shares its θ. By default none do.
    """
    twins = np.arange(len(z)) if twins is None else twins
    if classifier is not None:
        return ClassifierFactors.fit(classifier, space, z, x, scaler, rng, twins=twins), {}
    from sktre.training.fitting import continue_factors, train_factors

    if earlier is not None:
        return continue_factors(space, z, x, earlier, settings, rng, twins)
    return train_factors(space, z, x, scaler, settings, rng, twins)


def fit_density(
    classifier: Any, space: Space, z: Array, settings: Settings, rng: np.random.Generator, twins: Array | None = None
) -> Factors:
    """Factors that see no x, and so learn the distribution of `z` itself."""
    nothing = np.zeros((len(z), 0))
    return fit_factors(classifier, space, z, nothing, ColumnScaler.fit(nothing), settings, rng, twins=twins)[0]
