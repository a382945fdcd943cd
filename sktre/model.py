"""The fitted model: all that an estimator has learned, and the one thing that wrappers and diagnostics work on."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from sktre._random import Seed
from sktre._saving import learned
from sktre.data.messages import brief, name_rows, warn
from sktre.data.observer import Observer
from sktre.data.rows import is_blank, join_rows
from sktre.data.tables import align_rows, as_table, column_names
from sktre.data.validation import Array, as_numbers, as_theta, check_paired, finite_rows
from sktre.features.typical import TypicalSet
from sktre.parameters.prior import Prior
from sktre.parameters.selection import columns_of, marginal_prior, prior_over
from sktre.posterior.amortized import AmortizedPosterior
from sktre.posterior.conflict import TailoredPrior
from sktre.posterior.estimates import Quantities
from sktre.posterior.given import Posterior
from sktre.posterior.reweighted import Reweighted
from sktre.posterior.support import MOST_UNSIMULATED, BeyondSimulationsError, SimulatedRegion, share_in_far_tail
from sktre.posterior.telescope import TelescopePosterior
from sktre.trials.groups import GroupsPosterior, named_groups
from sktre.trials.pooling import Pooling, warn_if_widened
from sktre.trials.population import Population
from sktre.trials.summed import SummedTrials

_MOST_IN_FAR_TAIL = 0.5


class UnusualObservationWarning(UserWarning):
    """An observation is unlike the simulations, so the simulator probably cannot have produced it."""

    __module__ = "sktre"


@learned("model")
class Model:
    """`observer` turns x into features, and `amortized` is the posterior of the `inferred` columns of θ given those.

    That posterior is the one under `proposal`, the distribution that θ was drawn from. None stands for the prior
    itself, and "learn" for one that is known only through the draws. `prior` is None where it was learned.
    `typical` describes the features of the training rows, and then those of any recalibration.

    `with_nuisance` is the posterior of θ and then of the parameters that the simulator draws for itself. `quantities`
    adds rows to a posterior's table. A `tailored` prior's own data always get an answer, and others only if it suits.
    """

    observer: Observer
    amortized: AmortizedPosterior
    names: tuple[str, ...]
    is_named: bool
    inferred: tuple[int, ...]
    prior: Prior | None = None
    proposal: Prior | str | None = None
    typical: tuple[TypicalSet, ...] = ()
    simulator: Any = None
    with_nuisance: TelescopePosterior | None = None
    quantities: Quantities | None = None
    tailored: TailoredPrior | None = None

    @property
    def parameter_names(self) -> list[str]:
        return [self.names[j] for j in self.inferred]

    @cached_property
    def posterior(self) -> AmortizedPosterior:
        """The posterior under the prior, for any row of features."""
        if self.proposal is None:
            return self.amortized
        return Reweighted(self.amortized, marginal_prior(self.prior, self.inferred))

    def given(
        self,
        x_obs: Any = None,
        *,
        trials: Any = None,
        groups: Any = None,
        prior: Any = None,
        fixed: Mapping[Any, float] | None = None,
    ) -> Posterior:
        """The posterior of one observation, of `trials` or of `groups`, under any other `prior` and `fixed` values."""
        if sum(data is not None for data in (x_obs, trials, groups)) > 1:
            raise ValueError("Pass just one of x_obs, trials and groups.")
        if groups is not None or isinstance(prior, Population):
            return self._given_groups(groups, prior, fixed)
        if trials is None:
            return self._given_row(self._observe_one(x_obs, "x_obs"), x_obs, prior, fixed)
        rows = self._observe_trials(trials, "trials")
        if (row := self.amortized.sufficient_row(rows)) is not None:
            return self._given_row(row, trials, prior, fixed)
        pooled = self._pooling.posterior(rows)
        assert isinstance(pooled.ratio, SummedTrials)
        warn_if_widened(pooled.ratio)
        own = replace(self, amortized=pooled)
        posterior = own._given_row(pooled.ratio.observed, trials, prior, fixed)
        if prior is None and not fixed and isinstance(own.posterior, Reweighted):
            own._refuse_unsimulated(own.posterior, posterior.features, is_new_prior=True)
        posterior.model = replace(posterior.model, amortized=self.amortized)
        posterior.trials = (("", pooled.ratio),)
        return posterior

    def for_each(self, x: Any, compute: Callable[[Array], Array]) -> Array:
        """`compute` on the features of the rows of `x`, with NaN for those that lie beyond the simulations."""
        self.observer.refuse_theta(x)
        rows = self._finite_features(x, "x")
        is_answered = self._screen(rows, "x", refuse=False)
        if is_answered.all():
            return compute(rows)
        return _spread(lambda chosen: compute(rows[chosen]), is_answered)

    def for_pairs(self, theta: Any, x: Any, compute: Callable[[Array, Array], Array]) -> Array:
        """`compute` on θ, `(n, m, d)`, and the features of `x`, with a row for each pair. One of either broadcasts."""
        theta = as_table(theta)
        rows = self._finite_features(align_rows(theta, as_table(x)), "x")
        is_answered = self._screen(rows, "x", refuse=len(rows) == 1)
        theta = self.read_theta(theta)
        if len(rows) == 1:
            return compute(theta[None], rows)[0]
        theta = np.repeat(theta, len(rows), axis=0) if len(theta) == 1 else theta
        check_paired(theta, rows)
        return _spread(lambda chosen: compute(theta[chosen, None], rows[chosen])[:, 0], is_answered)

    def read_theta(self, theta: Any) -> Array:
        """The inferred columns, from θ with just those or with all of the simulator's."""
        theta = as_table(theta)
        names = self.parameter_names
        if names != list(self.names):
            is_whole = np.shape(theta)[-1:] == (len(self.names),) and (len(names) > 1 or np.ndim(theta) > 1)
            if is_whole and (len(names) < len(self.names) or column_names(theta)):
                return as_theta(theta, self.names if self.is_named else None, len(self.names))[:, self.inferred]
        return as_theta(theta, names if self.is_named else None, len(names))

    def prior_draws(self, n: int, rng: np.random.Generator) -> Array | None:
        """With all of the simulator's parameters. None where there is no such prior to draw from."""
        if self.prior is not None:
            return self.prior.sample(n, rng)
        return self.amortized.prior_draws(n, rng) if self.parameter_names == list(self.names) else None

    def simulate(self, theta: Array, random_state: Seed) -> Any:
        """Run the simulator on rows that hold all of its parameters, and perhaps its nuisance parameters too."""
        if theta.shape[1] > len(self.names) and self.simulator is not None:
            return self.simulator.for_columns(theta.shape[1]).simulate(theta, random_state)
        theta = self._for_simulator(theta)
        return self.simulator.simulate(theta, random_state)

    def simulate_features(self, theta: Any) -> Any:
        """The features of the simulator's own runs at `theta`, a chunk at a time, so that raw data never pile up."""
        theta = self._for_simulator(as_theta(theta, self.names if self.is_named else None, len(self.names)))
        chunks = self.simulator.chunks(theta, self.simulator.random_state)
        return join_rows([chunk if is_blank(chunk) else self.observer(chunk, "x") for chunk in chunks])

    def _for_simulator(self, theta: Array) -> Any:
        if self.simulator is None:
            raise ValueError("A simulator is required, and the estimator is not a Pipeline that starts with one.")
        if theta.shape[1] < len(self.names):
            raise ValueError(
                f"The simulator needs all of {brief(self.names)}, but only {brief(self.parameter_names)} were "
                "inferred. Fit without parameters=."
            )
        is_matched = sorted(self.simulator.parameter_names or []) == sorted(self.names)
        return pd.DataFrame(theta, columns=self.names) if is_matched else theta

    def on(self, device: str) -> Self:
        return replace(self, amortized=self.amortized.on(device))

    def _given_row(self, row: Array, data: Any, prior: Any, fixed: Mapping[Any, float] | None) -> Posterior:
        model = self if prior is None else self._under(prior)
        values = self._fixed_values(fixed or {})
        posterior = model.posterior
        if values:
            at = np.array([values.get(name, np.nan) for name in self.parameter_names])
            posterior = Reweighted(self.amortized, getattr(posterior, "prior", None), at)
        if isinstance(posterior, Reweighted) and (values or prior is not None):
            self._refuse_unsimulated(posterior, row, is_new_prior=prior is not None)
        return Posterior(model, posterior, copy.copy(data), row, values)

    def _given_groups(self, groups: Any, population: Any, fixed: Any) -> Posterior:
        tables = named_groups(groups, population, fixed)
        rows = {
            name: self._observe_trials(table, f"groups[{name}]") if np.size(table) else np.zeros((0, 0))
            for name, table in tables.items()
        }
        amortized = GroupsPosterior.fit(population, self._pooling, marginal_prior(self.prior, self.inferred), rows)
        names = (
            *population.hyperprior.names,
            *(f"{name}[{group}]" for group in tables for name in self.parameter_names),
        )
        model = Model(self.observer, amortized, names, True, tuple(range(len(names))))
        posterior = Posterior(model, amortized, copy.copy(groups), np.zeros((1, 0)), {})
        posterior.trials = tuple(zip(tables, (each.summed for each in amortized.stand_ins), strict=True))
        return posterior

    @cached_property
    def _pooling(self) -> Pooling:
        if len(self.inferred) < len(self.names):
            raise ValueError("Trials share the parameters that parameters= has left out, too. Fit without it.")
        if not self.typical:
            raise TypeError("Groups need an estimator that was fitted on single trials, such as LikelihoodEstimator.")
        return Pooling.of(self.amortized, self.parameter_names, self.typical[0].n_simulations)

    def _observe_trials(self, trials: Any, name: str) -> Array:
        rows = self.observer(trials, name)
        self.amortized.refuse_unlearned(rows, name)
        if (finite := finite_rows(rows)).any():  # one of them stands in for the others, which keeps the numbers
            self._screen(rows[np.where(finite, np.arange(len(rows)), finite.argmax())], name, refuse=True)
        return np.array(rows, float)

    def _observe_one(self, x_obs: Any, name: str) -> Array:
        row = self._finite_features(x_obs, name)
        if len(row) > 1:
            raise ValueError(
                f"{name} holds {len(row):,} observations, but this method takes one. Use sample_batch for "
                "one posterior per row, or call it on each row in turn. sample_pooled takes trials of one theta."
            )
        self._screen(row, name, refuse=True)
        return row.copy()

    def _finite_features(self, x: Any, name: str) -> Array:
        rows = self.observer(x, name)
        if not (finite := finite_rows(rows)).all():
            raise ValueError(
                f"{name} holds NaN or infinity in {name_rows(~finite)}. For data with gaps, put an imputer in a "
                "Pipeline and simulate the gaps too."
            )
        return rows

    def _screen(self, rows: Array, name: str, refuse: bool) -> Array:
        """Which rows can be answered. The others are refused, or else named in the one warning."""
        if not self.typical:
            return np.ones(len(rows), bool)
        unusual, beyond, columns = self.typical[-1].judge(rows)
        for earlier in self.typical[:-1]:
            if beyond.any() and len(earlier.top) == rows[0].size:
                beyond &= earlier.judge(rows).beyond
        if self._simulated_region is not None and not beyond.all():
            beyond[~beyond] = self._simulated_region.is_cut_off(rows[~beyond])
        if self.tailored is not None:
            unusual |= beyond
            beyond &= ~self.tailored.is_own(rows)
            beyond |= self._conflicts_with_prior(rows, name, refuse)
        if not (unusual | beyond).any():
            return ~beyond

        labels = self.observer.feature_names()
        faulty = [labels[j] if labels and len(labels) == len(columns) else j for j in np.flatnonzero(columns).tolist()]
        opening = (
            f"{name} is unlike the simulations in {name_rows(beyond if refuse and beyond.any() else unusual | beyond)}"
        )
        opening += f": features {brief(faulty)} are out of range." if faulty else "."
        if beyond.any() and refuse:
            raise BeyondSimulationsError(f"{opening} It lies beyond every one of them. {BeyondSimulationsError.REMEDY}")
        if beyond.any():
            advice = (
                f"The result is NaN in {name_rows(beyond)}, beyond every simulation. {BeyondSimulationsError.REMEDY}"
            )
        else:
            advice = "The simulator may lack something that the data have. See what with sktre.diagnostics.check."
        warn(f"{opening} {advice}", UnusualObservationWarning)
        return ~beyond

    def _conflicts_with_prior(self, rows: Array, name: str, refuse: bool) -> Array:
        assert self.tailored is not None
        conflicts = self.tailored.conflicts(self.amortized, rows)
        if refuse and conflicts.any():
            unsuited = [self.names[j] for j in np.flatnonzero(conflicts.any(axis=0))]
            raise BeyondSimulationsError(
                f"The model's prior does not suit {name}, whose posterior lies far out in the prior of "
                f"{brief(unsuited)}. Fit a model to these data, or one to all your series at once."
            )
        return np.asarray(conflicts.any(axis=1))

    @cached_property
    def _simulated_region(self) -> SimulatedRegion | None:
        if not isinstance(self.posterior, Reweighted) or not self.typical:
            return None
        return SimulatedRegion(self.posterior, self.typical[0].n_simulations)

    def _under(self, prior: Any) -> Self:
        """The same model for another prior of the inferred parameters."""
        names = self.parameter_names
        new = prior_over(prior, names, "prior", rest=marginal_prior(self.prior, self.inferred))
        if len(names) < len(self.names):
            if self.prior is None or self.prior.joint is not None or new.joint is not None:
                raise ValueError("With parameters=, only independent priors can be changed. Fit without it.")
            new = prior_over(dict(zip(names, new.marginals, strict=True)), self.names, "prior", rest=self.prior)
        return replace(self, prior=new, proposal=self.proposal or self.prior or "learn")

    def _fixed_values(self, fixed: Mapping[Any, float]) -> dict[str, float]:
        if not isinstance(fixed, Mapping):
            raise TypeError(f"fixed must be a dict from parameters' names to their values; got {fixed!r}.")
        if not fixed:
            return {}
        names = self.parameter_names
        columns = columns_of(fixed, names, "fixed")
        values = as_numbers(list(fixed.values()), "fixed")
        if values.shape != (len(columns),) or not np.isfinite(values).all() or len(columns) == len(names):
            raise ValueError(f"fixed must give one finite number each, and leave a parameter free; got {fixed!r}.")
        return {names[j]: value for j, value in zip(columns, values.tolist(), strict=True)}

    def _refuse_unsimulated(self, posterior: Reweighted, row: Array, is_new_prior: bool) -> None:
        cause = "With this prior" if is_new_prior else "With these fixed values"
        candidates = self.amortized.all_draws(row, 1024, None)
        if posterior.fixed is not None and not (posterior.relative_log_prob(candidates, row) > -np.inf).any():
            raise ValueError("The fixed values are outside the support of the prior. Choose values that it allows.")
        if not self.typical:  # an exact posterior
            return
        region = SimulatedRegion(posterior, self.typical[0].n_simulations)
        share = region.share_unseen(row) if is_new_prior else 0.0
        if share <= MOST_UNSIMULATED:
            share += region.share_cut_off(posterior.all_draws(row, 1024, None)[0])
        if share > MOST_UNSIMULATED:
            raise BeyondSimulationsError(
                f"{cause}, {min(share, 1):.0%} of the posterior may lie where nothing was simulated. Keep the prior "
                "within the one that the model was fitted on, or fit again on draws from the new one."
            )
        if share_in_far_tail(posterior, row) > _MOST_IN_FAR_TAIL:
            raise BeyondSimulationsError(
                f"{cause}, the posterior lies where nothing was simulated that looks like these data: the two "
                "conflict. Check the values, or fit again with them built into the prior or the simulator."
            )


def _spread(compute: Callable[[Array], Array], is_answered: Array) -> Array:
    """The results of `compute` for the rows that are answered, and NaN for the others."""
    if is_answered.all():
        return compute(np.arange(len(is_answered)))
    # With no row to answer, the first one still shows the shape of a result.
    results = compute(np.flatnonzero(is_answered) if is_answered.any() else np.arange(1))
    spread = np.full((len(is_answered), *results.shape[1:]), np.nan)
    spread[is_answered] = results[: is_answered.sum()]
    return spread
