"""A Pipeline whose steps transform x, the second argument of `fit`, and leave θ alone."""

import copy
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce
from operator import attrgetter
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from sktre._random import Seed
from sktre._saving import Saved, learned
from sktre.data.lookalike import Lookalike
from sktre.data.messages import brief
from sktre.data.observer import NumberReader, Observer
from sktre.data.rows import is_blank, join_rows
from sktre.data.schema import Schema
from sktre.data.simulations import Simulations
from sktre.data.steps import (
    at_least_2d,
    fit_with_theta,
    fit_without_theta,
    is_stateless,
    schema_before,
    through,
    transform,
)
from sktre.data.tables import align_rows, as_table
from sktre.data.validation import Array, as_indexable
from sktre.estimators.nesting import fitted_model, is_warm, read_simulations
from sktre.model import Model
from sktre.posterior.given import Posterior
from sktre.simulation.cache import remembered
from sktre.simulation.simulator import BaseSimulator

_OWN_ROWS_PERIOD = 3


@learned("fitted_steps")
class FittedSteps:
    """What the raw rows looked like, and whether some were kept for steps that learn from θ."""

    schema: Schema
    has_own_rows: bool
    lookalike: Lookalike | None = None


class Pipeline(Saved, pipeline.Pipeline):
    """Chain a simulator, transformers of x and an estimator.

    A leading simulator runs only when `x` is not given, and observations skip it. The other steps
    transform x, and the last step gets the caller's θ. Stateless steps run on chunks as they are
    simulated, so raw data never pile up in memory. Steps that cannot take NaN are spared failed runs.
    Steps that learn from θ, such as PLS, get a third of the rows to themselves.

    The methods are those of the last step. The parameters are those of scikit-learn's Pipeline;
    `memory` caches the fits of the transformers.

    Examples
    --------
    >>> from scipy import stats
    >>> from sklearn.preprocessing import StandardScaler
    >>> from sktre import Pipeline, Prior, Simulator, TelescopingRatioEstimator
    >>> prior = Prior({"mean": stats.norm(0, 1)})
    >>> model = Pipeline([
    ...     ("simulate", Simulator(lambda theta, rng: rng.normal(theta, 0.5), random_state=0)),
    ...     ("scale", StandardScaler()),
    ...     ("posterior", TelescopingRatioEstimator(prior, random_state=0)),
    ... ])
    >>> model.fit(prior.sample(3000, random_state=0)).predict([[1.0]]).round(1)
    array([[0.8]])
    """

    __module__ = "sktre"

    _fitted: FittedSteps | None = None

    @classmethod
    def of_fitted(cls, steps: list[tuple[str, Any]], fitted: FittedSteps) -> Self:
        """A pipeline of steps that were fitted elsewhere."""
        self = cls(steps)
        self._fitted = fitted
        return self

    def fit(self, theta: Any, x: Any = None, **params: Any) -> Self:
        """Fit every step, simulating `x` first if it is not given."""
        if params:
            raise TypeError(f"fit takes only theta and x; got {list(params)}. Use set_params for a step's settings.")
        self._check_steps()
        # A network that trains on must go on seeing the same features.
        earlier = self._fitted if is_warm(self) else None
        if earlier is not None and x is not None:
            x = earlier.schema.in_order(x, "x")
        with _undone_on_failure([step for step in self._transformers if not is_stateless(step)]):
            simulations = self._read(theta, x)
            lookalike = None if x is None else Lookalike.fit(simulations.theta, simulations.x)
            schema, simulations, remaining = self._through_stateless_steps(simulations)
            if x is None and len(remaining) == len(self._transformers):
                lookalike = Lookalike.fit(simulations.theta, simulations.x)
            if earlier is None:
                simulations, has_own_rows = self._fit_steps(remaining, simulations)
            else:
                simulations = replace(simulations, x=through(remaining, simulations.x))
                has_own_rows = earlier.has_own_rows and bool(remaining)
                schema = earlier.schema.merge(schema)
            if has_own_rows:
                simulations = simulations.take(~_own_rows(simulations))
            with self._reported(self.steps[-1][1]):
                self.steps[-1][1].fit(*simulations.as_arguments())
        self._fitted = FittedSteps(schema, has_own_rows, lookalike)
        return self

    def given(self, x_obs: Any = None, **options: Any) -> Posterior:
        """The `Posterior` of one observation, `trials` or `groups`, under any other `prior` and `fixed` values."""
        return fitted_model(self).given(x_obs, **options)

    def score(self, theta: Any, x: Any = None) -> float:
        """The mean of `log_prob`, simulating `x` first if it is not given."""
        if x is not None:
            return self._last.score(*self._observe_pairs(theta, x))
        _, simulations, remaining = self._through_stateless_steps(self._read(theta, None))
        return self._last.score(*replace(simulations, x=through(remaining, simulations.x)).as_arguments())

    def sample(self, x_obs: Any, n_samples: int = 1000, random_state: Seed = None, **options: Any) -> Any:
        """Draw from the posterior of one observation: `(n_samples, d)`."""
        return self._last.sample(self._observe(x_obs, "x_obs"), n_samples, random_state, **options)

    def sample_batch(self, x: Any, n_samples: int = 1000, random_state: Seed = None) -> Array:
        """Draw from the posterior of each row of `x`: `(n, n_samples, d)`."""
        return self._last.sample_batch(self._observe_batch(x), n_samples, random_state)

    def sample_pooled(self, trials: Any, n_samples: int = 1000, random_state: Seed = None, **options: Any) -> Any:
        """Draw from the posterior of one θ given several independent observations: `(n_samples, d)`."""
        return self._last.sample_pooled(self._observe(trials, "trials"), n_samples, random_state, **options)

    def predict(self, x: Any, statistic: str = "mean") -> Array:
        """The posterior "mean", "median" or joint "mode" for each row of `x`: `(n, d)`."""
        return self._last.predict(self._observe_batch(x), statistic)

    def predict_interval(self, x: Any, level: float = 0.9) -> Array:
        """Central credible intervals for each row of `x`: `(n, d, 2)`."""
        return self._last.predict_interval(self._observe_batch(x), level)

    def describe(self, x_obs: Any, level: float = 0.9) -> pd.DataFrame:
        """A table by parameter: mean, sd, median, joint mode, and the ends of the central interval."""
        return self._last.describe(self._observe(x_obs, "x_obs"), level)

    def log_prob(self, theta: Any, x: Any) -> Array:
        """The normalised log density of the distribution that `sample` draws from: `(n,)`."""
        return self._last.log_prob(*self._observe_pairs(theta, x))

    def log_ratio(self, theta: Any, x: Any, per_factor: bool = False) -> Array:
        """The classifiers' estimate of log p(θ | x) − log p(θ): `(n,)` or `(n, n_factors)`."""
        return self._last.log_ratio(*self._observe_pairs(theta, x), per_factor)

    def log_likelihood(self, theta: Any, x: Any) -> Array:
        """The learned log density of x, as the steps leave it, given θ: `(n,)`."""
        return self._last.log_likelihood(*self._observe_pairs(theta, x))

    def class_probability(self, theta: Any, x: Any, per_factor: bool = False) -> Array:
        """The probability that θ produced x, against even odds that it is a fresh draw from the prior."""
        return self._last.class_probability(*self._observe_pairs(theta, x), per_factor)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the features that the last step gets."""
        names = input_features
        if names is None and self._fitted is not None and self._fitted.schema.labels:
            names = [str(label) for label in self._fitted.schema.labels]
        for step in self._named_transformers:
            names = step.get_feature_names_out(names)
        if names is None and self._fitted is not None:
            names = [f"x{j}" for j in range(int(np.prod(self._fitted.schema.shape)))]
        return np.asarray(names, object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the container in which the transformers hand x on."""
        for step in self._named_transformers:
            step.set_output(transform=transform)
        return self

    @property
    def model_(self) -> Model:
        """The last step's model, behind the other steps."""
        return self.in_front_of(self._last.model_)

    def in_front_of(self, model: Model) -> Model:
        """`model` as one that takes raw x, and has this pipeline's simulator."""
        observer = self._observer(model.observer) if self._transformers else model.observer
        return replace(model, observer=observer, simulator=self._simulator or model.simulator)

    parameter_names_ = property(attrgetter("_last.parameter_names_"))
    prior_ = property(attrgetter("_last.prior_"))
    blocks_ = property(attrgetter("_last.blocks_"))
    history_ = property(attrgetter("_last.history_"))
    n_failed_ = property(attrgetter("_last.n_failed_"))

    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        if isinstance(index, slice) and part.steps and part._transformers == self._transformers:
            part._fitted = self._fitted  # `model[1:]` still refuses a series of another length
        return part

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.steps[-1][1]) if hasattr(self.steps[-1][1], "sample") else super().__sklearn_tags__()

    @property
    def _last(self) -> Any:
        check_is_fitted(self.steps[-1][1])
        return self.steps[-1][1]

    @property
    def _simulator(self) -> BaseSimulator | None:
        return self.steps[0][1] if isinstance(self.steps[0][1], BaseSimulator) else None

    @property
    def _transformers(self) -> list[Any]:
        skipped = (None, "passthrough", self._simulator)
        return [step for _, step in self.steps[:-1] if step not in skipped]

    @property
    def _named_transformers(self) -> list[Any]:
        """With the last step too if that transforms, as it does in `model[:-1]`."""
        last = self.steps[-1][1]
        transforms = hasattr(last, "transform") and last is not self._simulator
        return [*self._transformers, last] if transforms else self._transformers

    def _check_steps(self) -> None:
        names = [name for name, _ in self.steps]
        if not names or len(set(names)) < len(names) or any("__" in name for name in names):
            raise ValueError(f"A Pipeline needs steps with distinct names that hold no '__'; got {names}.")
        if not hasattr(self.steps[-1][1], "fit") or isinstance(self.steps[-1][1], BaseSimulator):
            raise TypeError(f"The last step must be an estimator; got {self.steps[-1][1]!r}.")
        for step in self._transformers:
            if isinstance(step, BaseSimulator) or not hasattr(step, "transform"):
                raise TypeError(
                    f"Only the first step may be a simulator, and the middle ones must transform x; got {step!r}."
                )

    def _observer(self, reader: Any = None) -> Observer:
        schema = None if self._fitted is None else self._fitted.schema
        lookalike = None if self._fitted is None else self._fitted.lookalike
        return Observer(schema, reader or NumberReader(), tuple(self._transformers), lookalike)

    def _observe(self, x: Any, name: str) -> Any:
        return self._observer().transform(x, name) if self._transformers else x

    def _observe_batch(self, x: Any) -> Any:
        if self._transformers:
            self._observer().refuse_theta(x)
        return self._observe(x, "x")

    def _observe_pairs(self, theta: Any, x: Any) -> tuple[Any, Any]:
        theta = as_table(theta)
        x = self._observe(align_rows(theta, as_table(x)), "x")
        return _without_row_labels(theta), _without_row_labels(x)

    def _read(self, theta: Any, x: Any) -> Simulations:
        """θ is named by the prior, by itself or else by the simulator, so that each can match it by name."""
        simulations = read_simulations(self, theta, x)
        simulated = getattr(self._simulator, "parameter_names", None)
        if simulated is None:
            return simulations
        names = simulations.names or simulated
        if sorted(simulated) != sorted(names) or len(names) != simulations.theta.shape[1]:
            raise ValueError(
                f"The simulator's parameters are {brief(simulated)}, but the prior or theta has "
                f"{brief(simulations.names or range(simulations.theta.shape[1]))}. Rename them to match."
            )
        return replace(simulations, names=names)

    def _through_stateless_steps(self, simulations: Simulations) -> tuple[Schema, Simulations, list[Any]]:
        """The raw data's schema, the simulations after the leading stateless steps, and the steps that remain."""
        steps = self._transformers
        count = next((i for i, step in enumerate(steps) if not is_stateless(step)), len(steps))
        summarise = partial(_summarise, steps[:count])
        if simulations.x is not None:
            schema, x = summarise(simulations.x)
        elif (simulator := self._simulator) is not None:
            theta = simulations.labelled_theta if simulator.parameter_names else simulations.theta
            with self._reported(simulator):
                schemas, chunks = zip(*simulator.chunks(theta, simulator.random_state, summarise), strict=True)
            schema = reduce(Schema.merge, schemas)
            x = join_rows(chunks)
        else:
            raise ValueError("x is required, since the first step is not a simulator. Call fit(theta, x).")
        return schema, replace(simulations, x=x), steps[count:]

    def _fit_steps(self, steps: list[Any], simulations: Simulations) -> tuple[Simulations, bool]:
        """The simulations after `steps`, and whether any of those learned from θ.

        Features that were fitted to a row's own θ would make the posterior overconfident. So a step sees θ only if it
        reaches for it, and then only on rows that the last step does not get.
        """
        has_own_rows = False
        for step in steps:
            with self._reported(step):
                fitted = remembered(self.memory, fit_without_theta, step, simulations.x)
                if fitted is None:
                    own = simulations.take(_own_rows(simulations))
                    fitted = remembered(self.memory, fit_with_theta, step, own.x, own.theta)
                    has_own_rows = True
                vars(step).update(vars(fitted))
                simulations = replace(simulations, x=transform(step, simulations.x))
        return simulations, has_own_rows

    @contextmanager
    def _reported(self, step: Any) -> Iterator[None]:
        started = time.perf_counter()
        yield
        if self.verbose:
            number, name = next((i, name) for i, (name, own) in enumerate(self.steps, 1) if own is step)
            seconds = time.perf_counter() - started
            print(f"[Pipeline] (step {number} of {len(self.steps)}) Processing {name}, total={seconds:6.1f}s")


def _own_rows(simulations: Simulations) -> Array:
    return simulations.one_in(_OWN_ROWS_PERIOD, "supervised")


def _summarise(steps: list[Any], x: Any) -> tuple[Schema, Any]:
    """The schema of raw rows, and the rows after `steps`."""
    x = at_least_2d(x if isinstance(x, pd.DataFrame) else as_indexable(x, "x"))
    schema = schema_before(steps, x)
    if is_blank(x):  # runs that all failed show no length
        schema = replace(schema, lengths=schema.lengths[:0])
    return schema, through(steps, x)


def _without_row_labels(table: Any) -> Any:
    return table.reset_index(drop=True) if isinstance(table, pd.DataFrame) else table


@contextmanager
def _undone_on_failure(steps: list[Any]) -> Iterator[None]:
    """Steps are fitted in place, so a fit that fails has to put them back."""
    states = [copy.deepcopy(vars(step)) for step in steps]
    try:
        yield
    except BaseException:
        for step, state in zip(steps, states, strict=True):
            step.__dict__ = state
        raise
