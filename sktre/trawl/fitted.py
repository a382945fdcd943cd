"""One training, as an ordinary Pipeline for each series: in its units, with its length and its gaps.

The network is trained on the trawl's parameters and then the measurement's, in the units of the first series. A
telescope's leading factors are the posterior of the leading parameters, and its factors see only standard
coordinates. So another transform of θ is all it takes to drop the measurement, or to change the units.
"""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import Tags

from sktre._saving import Saved, learned
from sktre.data.schema import Schema
from sktre.data.validation import Array, as_rows
from sktre.estimators.calibrated import CalibratedRatio
from sktre.parameters.prior import Prior
from sktre.pipeline import FittedSteps, Pipeline
from sktre.posterior.conflict import TailoredPrior
from sktre.summaries import SeriesSummary
from sktre.trawl.marginals import marginal_family
from sktre.trawl.priors import Units, in_other_units
from sktre.trawl.quantities import TrawlQuantities
from sktre.trawl.series import Series
from sktre.trawl.simulator import TrawlSimulator


class ChangeOfUnits(Saved, TransformerMixin, BaseEstimator):
    """Each series times `factor`, plus `shift`."""

    __module__ = "sktre.trawl"
    reads_series = True

    def __init__(self, shift: float, factor: float) -> None:
        self.shift = shift
        self.factor = factor

    def fit(self, x: Any = None, y: Any = None) -> Self:
        return self

    def transform(self, x: Any) -> Any:
        rows = as_rows(x, "x")
        changed = [self.shift + self.factor * row for row in rows]
        return changed if isinstance(rows, list) else np.array(changed)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        return np.asarray([] if input_features is None else input_features, object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


@learned("trawl_training")
class Training:
    """`estimator` infers the columns of `simulator`, and then those that it draws for itself.

    `units` are those of the first series, or None where others are not brought to them.
    """

    simulator: TrawlSimulator
    summary: SeriesSummary
    estimator: CalibratedRatio
    lengths: Array
    units: tuple[float, ...] | None
    tailored: TailoredPrior

    def pipeline(self, series: Series) -> Pipeline:
        simulator = clone(self.simulator).set_params(length=len(series.values), gaps=series.gaps)
        steps: list[tuple[str, Any]] = [("simulate", simulator), ("summarize", self.summary)]
        prior = self.estimator.model_.prior
        assert prior is not None
        family = marginal_family(simulator.marginal)
        if self.units is not None and (own := units_of(series, family)) != self.units:
            steps.insert(1, ("rescale", ChangeOfUnits(*own.into(Units(*self.units)))))
            prior = in_other_units(prior, family, Units(*self.units).into(own))
        schema = Schema((int(self.lengths.max()),), None, self.lengths, is_series=True, reads_times=True)
        steps.append(("posterior", self._estimator_for(prior, simulator)))
        return Pipeline.of_fitted(steps, FittedSteps(schema, has_own_rows=False))

    def _estimator_for(self, whole_prior: Prior, simulator: TrawlSimulator) -> CalibratedRatio:
        names = simulator.parameter_names
        prior = Prior(dict(zip(names, whole_prior.marginals, strict=False)))
        inner = copy.copy(self.estimator.estimator_).set_params(prior=prior)
        whole: Any = self.estimator.model_.amortized
        inner.model_ = replace(
            inner.model_,
            amortized=inner.model_.amortized.under(prior),
            names=tuple(names),
            inferred=tuple(range(len(names))),
            prior=prior,
            with_nuisance=whole.under(whole_prior) if len(whole_prior.names) > len(names) else None,
            quantities=TrawlQuantities(simulator),
            tailored=self.tailored,
        )
        estimator = copy.copy(self.estimator).set_params(estimator=clone(inner))
        estimator.estimator_ = inner
        estimator.maps_ = estimator.maps_[: len(names)]
        return estimator


def units_of(series: Series, family: Any) -> Units:
    return Units(float(series.seen.mean()) if family.locations else 0.0, float(series.seen.std()))
