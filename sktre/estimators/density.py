"""Ratios of two samples' densities, and densities as ratios: the same factors, without a simulator.

    p(z) / q(z) = c(z) / (1 − c(z))

c(z) is the probability that z came from p, as a classifier learns it from equally weighted samples of p and q.
With a known q, this gives p itself.
"""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from sktre._random import Seed, stream
from sktre._saving import Saved
from sktre.data.messages import name_rows
from sktre.data.rows import row_chunks
from sktre.data.schema import Schema
from sktre.data.tables import as_table
from sktre.data.validation import Array, as_numbers, check_count, check_size, finite_rows
from sktre.estimators.trained import MIN_SIMULATIONS
from sktre.factors.base import Factors, TrainingSet
from sktre.factors.binary import BinaryClassifier
from sktre.factors.neural import TwoSampleNetwork
from sktre.factors.telescope import Telescope
from sktre.features.scaling import ColumnScaler
from sktre.parameters.transform import Transform
from sktre.posterior.telescope import TelescopePosterior
from sktre.posterior.telescope_prior import NO_DATA
from sktre.training.settings import Settings
from sktre.training.splitting import label_copies
lazy from sktre.training.two_sample import train_two_sample

_CHUNK = 1024  # rows whose activations fit the cache


class _OnSamples(Saved, BaseEstimator):
    schema_: Schema

    def __init__(self, classifier: Any = None, *, device: str = "cpu", random_state: Seed = None) -> None:
        self.classifier = classifier
        self.device = device
        self.random_state = random_state

    def _points(self, z: Any, name: str, schema: Schema, minimum: int = 1) -> Array:
        points = as_numbers(schema.conform(z, name), name)
        if not (finite := finite_rows(points)).all():
            raise ValueError(f"{name} holds NaN or infinity in {name_rows(~finite)}. Remove those rows.")
        if len(points) < minimum or not points.size:
            raise ValueError(f"{name} needs at least {minimum} rows of numbers; got shape {points.shape}.")
        return points.reshape(len(points), -1)


class DensityRatio(_OnSamples):
    """Estimate p(z) / q(z) from a sample of each, of any sizes, by telling them apart.

    Parameters
    ----------
    classifier : scikit-learn or skorch classifier, optional
        By default, the network of the other estimators. It sees standardised columns.
    device : str, default="cpu"
    random_state : int or generator, optional

    Examples
    --------
    >>> import numpy as np
    >>> from sktre import DensityRatio
    >>> rng = np.random.default_rng(0)
    >>> ratio = DensityRatio(random_state=0).fit(rng.normal(1, 1, 2000), rng.normal(0, 1, 5000))
    >>> ratio.log_ratio([-0.5, 1.5]).round()
    array([-1.,  1.])
    """

    __module__ = "sktre"

    def fit(self, numerator: Any, denominator: Any) -> Self:
        """Learn from draws of p and of q, one per row."""
        schema = _schema_of(numerator, "numerator")
        rng = stream(self.random_state, "density ratio")
        first = self._points(numerator, "numerator", schema, MIN_SIMULATIONS)
        second = self._points(denominator, "denominator", schema, MIN_SIMULATIONS)
        scaler = ColumnScaler.fit(np.vstack([first, second]))
        ratio: BinaryClassifier | TwoSampleNetwork
        if self.classifier is None:
            ratio = train_two_sample(scaler(first), scaler(second), Settings.of(self), rng)
        else:
            ratio = BinaryClassifier.fit(self.classifier, scaler(first), scaler(second), rng)
        self.schema_ = schema
        self.scaler_ = scaler
        self.ratio_ = ratio
        return self

    def log_ratio(self, z: Any) -> Array:
        """log p(z) − log q(z) for each row: `(n,)`."""
        check_is_fitted(self)
        points = self._points(z, "z", self.schema_)
        chunks = row_chunks(len(points), 1, _CHUNK)
        return np.concatenate([self.ratio_.log_ratio(self.scaler_(points[chunk])) for chunk in chunks])


class RatioDensity(_OnSamples):
    """Estimate a density as a ratio against a normal: a telescope over the columns' normal scores.

    Parameters
    ----------
    classifier : scikit-learn or skorch classifier, optional
        By default, the network with the mixture head.
    device : str, default="cpu"
    random_state : int or generator, optional

    Examples
    --------
    >>> import numpy as np
    >>> from sktre import RatioDensity
    >>> density = RatioDensity(random_state=0).fit(np.random.default_rng(0).normal(size=3000))
    >>> np.exp(density.score_samples([0.0])).round(1)
    array([0.4])
    """

    __module__ = "sktre"

    transform_: Transform
    factors_: Factors

    def fit(self, z: Any, y: None = None) -> Self:
        """Learn from draws, one per row."""
        schema = _schema_of(z, "z")
        rng = stream(self.random_state, "ratio density")
        points = self._points(z, "z", schema, MIN_SIMULATIONS)
        transform = Transform.unbounded(points)
        settings = Settings.of(self, n_components=8)
        standard, _ = transform.to_standard(points)
        data = TrainingSet.without_x(transform, standard, label_copies(points))
        factors, _ = settings.head.fit(data, settings, rng)
        self.schema_ = schema
        self.transform_ = transform
        self.factors_ = factors
        return self

    def score_samples(self, z: Any) -> Array:
        """The normalised log density of each row: `(n,)`."""
        return self._density.log_prob(self._points(z, "z", self.schema_)[None], NO_DATA)[0]

    def score(self, z: Any, y: None = None) -> float:
        """The mean log density."""
        return float(self.score_samples(z).mean())

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> Array:
        """Independent draws: `(n_samples, d)`."""
        density = self._density
        n_samples = check_count(n_samples, "n_samples")
        check_size(n_samples * len(self.transform_.axes), f"{n_samples:,} draws")
        return density.all_draws(NO_DATA, n_samples, stream(random_state, "sample"))[0]

    @property
    def _density(self) -> TelescopePosterior:
        check_is_fitted(self)
        return TelescopePosterior(Telescope.plain(self.transform_, self.factors_))


def _schema_of(sample: Any, name: str) -> Schema:
    sample = as_table(sample)
    if isinstance(sample, pd.DataFrame) and sample.size:
        return Schema.of(sample)
    return Schema.of(np.atleast_1d(as_numbers(sample, name)))
