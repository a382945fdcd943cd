"""Train one network for some series, under a prior that is widened for as long as their posteriors press on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from sktre._progress import only_progress_bar
from sktre._random import is_scipy_law, stream
from sktre.data.validation import Array
from sktre.estimators.calibrated import CalibratedRatio
from sktre.estimators.telescoping import TelescopingRatioEstimator
from sktre.parameters.prior import Prior
from sktre.posterior.conflict import TailoredPrior, prior_conflict
from sktre.summaries import SeriesSummary
from sktre.trawl.autocorrelations import autocorrelation_family
from sktre.trawl.fitted import Training, units_of
from sktre.trawl.marginals import MARGINALS, marginal_family
from sktre.trawl.priors import Laws, Units, can_widen, default_laws, widened
from sktre.trawl.process import Measurement
from sktre.trawl.series import Series
from sktre.trawl.simulator import TrawlSimulator

PILOT_SIMULATIONS = 4000
_MOST_WIDENINGS = 2
_PRESSING = 2.0  # sds, as in `prior_conflict`


@dataclass(frozen=True)
class Plan:
    """The arguments of `fit_trawl`. `simulator` has "free" for what is inferred of the measurement."""

    simulator: TrawlSimulator
    summary: SeriesSummary
    given: Laws
    n_simulations: int
    with_measurement: bool
    seed: int

    def with_model(self, marginal: Any, window: Any, noise: Any) -> Self:
        """A measurement that is "auto" is inferred, unless the series is counts and the prior does not name it."""
        # A function's own parameter may have a name of the measurement's, and then makes way for it.
        taken = autocorrelation_family(self.simulator.acf).bounds.keys() & Measurement.bounds.keys()
        given = {f"acf_{name}" if name in taken else name: law for name, law in self.given.items()}
        settings = {"window": window, "noise": noise}
        for name, setting in settings.items():
            if is_scipy_law(setting):
                given[name] = setting
            if is_scipy_law(setting) or setting == "auto":
                settings[name] = 0.0 if marginal_family(marginal).is_count and name not in given else "free"
        simulator = clone(self.simulator).set_params(marginal=marginal, **settings)
        simulator.check_settings()
        kept = taken - {name for name, setting in settings.items() if setting == "free"}
        given |= {name: given.pop(f"acf_{name}") for name in kept if f"acf_{name}" in given}
        return replace(self, simulator=simulator, given=given)

    def train(self, columns: list[Series]) -> Training:
        units = self._units(columns[0])
        common = [self._in_units(series, units) for series in columns]
        estimates = [series.rough_estimates(self.simulator.time_step) for series in common]
        defaults = default_laws(self.simulator, estimates, self.given)
        observed = self.summary.transform([series.values for series in common])
        names = self.simulator.parameter_names
        can_be_wider = np.array([can_widen(defaults.get(name)) for name in names])

        pilot_size = min(self.n_simulations, PILOT_SIMULATIONS)
        for widenings_left in range(_MOST_WIDENINGS, -1, -1):
            prior = Prior({name: (defaults | self.given)[name] for name in names})
            estimator = self._fit(prior, columns, pilot_size if widenings_left else self.n_simulations)
            presses = can_be_wider & (_worst_conflict(estimator, observed) > _PRESSING)
            if not presses.any():
                break
            defaults |= {names[j]: widened(defaults[names[j]]) for j in np.flatnonzero(presses)}
        if widenings_left and pilot_size < self.n_simulations:
            estimator = self._fit(prior, columns, self.n_simulations)

        lengths = np.unique([len(series.values) for series in columns])
        tailored = TailoredPrior(np.flatnonzero(can_be_wider & ~_is_measurement(names)), observed)
        plain_units = None if units is None else tuple(units)
        return Training(self._public_simulator(prior), self.summary, estimator, lengths, plain_units, tailored)

    def simulate(self, theta: Array, columns: list[Series], summarise: Any) -> Array:
        """`summarise` of a series for each row of θ. Runs of rows take the lengths and gaps of `columns` in turn."""
        layouts = list({(len(series.values), tuple(series.gaps or ())): series for series in columns}.values())
        features: list[Array] = []
        with only_progress_bar("Simulating", len(theta), "runs") as bar:
            for k, (series, rows) in enumerate(zip(layouts, np.array_split(theta, len(layouts)), strict=True)):
                simulator = clone(self.simulator).set_params(length=len(series.values), gaps=series.gaps)
                for chunk in simulator.chunks(rows, stream(self.seed, "layout", k, len(theta)), summarise):
                    features.append(chunk)
                    bar.update(len(chunk))
        return np.concatenate(features)

    def _fit(self, prior: Prior, columns: list[Series], n_simulations: int) -> CalibratedRatio:
        theta = prior.sample(n_simulations, self.seed)
        features = self.simulate(theta, columns, self.summary.transform)
        named = pd.DataFrame(features, columns=self.summary.get_feature_names_out())
        return CalibratedRatio(TelescopingRatioEstimator(prior, random_state=self.seed)).fit(theta, named)

    def _units(self, series: Series) -> Units | None:
        """None where the default prior is not all that sets the units."""
        family = marginal_family(self.simulator.marginal)
        has_units = family in MARGINALS.values() and family.scales
        is_default = self.given.keys().isdisjoint(family.locations + family.scales)
        return units_of(series, family) if has_units and is_default else None

    def _in_units(self, series: Series, units: Units | None) -> Series:
        if units is None:
            return series
        shift, factor = units_of(series, marginal_family(self.simulator.marginal)).into(units)
        return replace(series, padded=shift + factor * series.padded)

    def _public_simulator(self, prior: Prior) -> TrawlSimulator:
        """Unless they are asked for, it draws the measurement's parameters from their prior itself."""
        laws = dict(zip(prior.names, prior.marginals, strict=True))
        free = [name for name in Measurement.bounds if getattr(self.simulator, name) == "free"]
        return clone(self.simulator).set_params(**{name: laws[name] for name in free if not self.with_measurement})


def _worst_conflict(estimator: CalibratedRatio, observed: Array) -> Array:
    """For each parameter, over the series. A measurement may well be exact, so its lower end is no conflict."""
    model = estimator.model_
    conflict = prior_conflict(model.amortized, observed)
    return np.where(_is_measurement(model.names), conflict, np.abs(conflict)).max(axis=0)


def _is_measurement(names: Sequence[str]) -> Array:
    return np.isin(names, list(Measurement.bounds))
