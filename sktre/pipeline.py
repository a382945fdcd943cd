"""A Pipeline whose steps transform x, the second argument of `fit`, and leave θ alone."""

import copy
from operator import attrgetter
from typing import Any, Self

import pandas as pd
from sklearn import pipeline
from sklearn.utils import Tags, _safe_indexing, get_tags
from sklearn.utils.validation import check_is_fitted, check_memory

from sktre._random import Seed, stream
from sktre._saving import Saved
from sktre._steps import fit_step, is_stateless, is_supervised, simulate_through, summarise, through, transform
from sktre.data.schema import Schema
from sktre.data.validation import Array, as_indexable, as_table, as_theta, brief, column_names, match_columns
from sktre.estimators.warm import is_warm
from sktre.parameters.prior import Prior, as_prior
from sktre.simulation.fingerprint import fingerprint
from sktre.simulation.simulator import BaseSimulator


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

    _schema: Schema

    def fit(self, theta: Any, x: Any = None, **params: Any) -> Self:
        """Fit every step, simulating `x` first if it is not given."""
        if params:
            raise TypeError(f"fit takes only theta and x; got {list(params)}. Use set_params for a step's settings.")
        self._check_steps()
        # The steps are fitted in place, so keep copies with which to undo a fit that fails.
        before = [(step, copy.deepcopy(vars(step))) for step in self._transformers if not is_stateless(step)]
        try:
            memory = check_memory(self.memory)
            theta = self._in_prior_order(theta)
            # A network that trains on must go on seeing the same features.
            if (continues := is_warm(self) and hasattr(self, "_schema")) and x is not None:
                x = match_columns(x, self._schema.names, "x")
            schema, x, remaining = self._stateless_part(theta, x)
            # Features that were fitted to a row's own θ would make the posterior overconfident.
            own = stream(0, "supervised").random(len(x)) < 1 / 3 if any(map(is_supervised, remaining)) else None
            for step in remaining:
                if not continues:
                    rows = (x, theta) if own is None else (_safe_indexing(x, own), as_theta(theta)[own])
                    code = None if self.memory is None else fingerprint(step)
                    vars(step).update(vars(memory.cache(fit_step)(step, *rows, code)))
                x = transform(step, x)
            if own is not None:
                theta, x = (_safe_indexing(as_indexable(rows, "theta"), ~own) for rows in (theta, x))
            self.steps[-1][1].fit(theta, x)
        except BaseException:
            for step, state in before:
                step.__dict__ = state
            raise
        self._schema = self._schema.merge(schema) if continues else schema
        return self

    def score(self, theta: Any, x: Any = None) -> float:
        """The mean of `log_prob`, simulating `x` first if it is not given."""
        return self._last.score(*self._last_step_pairs(theta, x))

    def sample(self, x_obs: Any, n_samples: int = 1000, random_state: Seed = None, **options: Any) -> Any:
        """Draw from the posterior of one observation: `(n_samples, d)`."""
        return self._last.sample(self._observe(x_obs, "x_obs"), n_samples, random_state, **options)

    def sample_batch(self, x: Any, n_samples: int = 1000, random_state: Seed = None) -> Array:
        """Draw from the posterior of each row of `x`: `(n, n_samples, d)`."""
        return self._last.sample_batch(self._observe(x, "x"), n_samples, random_state)

    def sample_pooled(self, trials: Any, n_samples: int = 1000, random_state: Seed = None, **options: Any) -> Any:
        """Draw from the posterior of one θ given several independent observations: `(n_samples, d)`."""
        return self._last.sample_pooled(self._observe(trials, "trials"), n_samples, random_state, **options)

    def predict(self, x: Any, statistic: str = "mean") -> Array:
        """The posterior "mean", "median" or joint "mode" for each row of `x`: `(n, d)`."""
        return self._last.predict(self._observe(x, "x"), statistic)

    def predict_interval(self, x: Any, level: float = 0.9) -> Array:
        """Central credible intervals for each row of `x`: `(n, d, 2)`."""
        return self._last.predict_interval(self._observe(x, "x"), level)

    def describe(self, x_obs: Any, level: float = 0.9) -> pd.DataFrame:
        """A table by parameter: mean, sd, median, joint mode, and the ends of the central interval."""
        return self._last.describe(self._observe(x_obs, "x_obs"), level)

    def log_prob(self, theta: Any, x: Any) -> Array:
        """The normalised log density of the distribution that `sample` draws from: `(n,)`."""
        return self._last.log_prob(theta, self._observe(x, "x"))

    def log_ratio(self, theta: Any, x: Any, per_factor: bool = False) -> Array:
        """The classifiers' estimate of log p(θ | x) − log p(θ): `(n,)` or `(n, n_factors)`."""
        return self._last.log_ratio(theta, self._observe(x, "x"), per_factor)

    def class_probability(self, theta: Any, x: Any, per_factor: bool = False) -> Array:
        """The probability that θ produced x, against even odds that it is a fresh draw from the prior."""
        return self._last.class_probability(theta, self._observe(x, "x"), per_factor)

    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        if (
            isinstance(index, slice)
            and part.steps
            and hasattr(self, "_schema")
            and part._transformers == self._transformers
        ):
            part._schema = self._schema  # `model[1:]` still refuses a series of another length
        return part

    # What the last step learned, and what a wrapper around this pipeline needs of it.
    parameter_names_ = property(attrgetter("_last.parameter_names_"))
    blocks_ = property(attrgetter("_last.blocks_"))
    history_ = property(attrgetter("_last.history_"))
    n_failed_ = property(attrgetter("_last.n_failed_"))
    _posterior = property(attrgetter("_last._posterior"))
    _typical = property(attrgetter("_last._typical"))
    _theta = property(attrgetter("_last._theta"))

    @property
    def schema_(self) -> Schema:
        return self._schema if self._transformers else self._last.schema_

    def _features(self, x: Any, name: str) -> Array:
        last = self._last
        x = through(self._transformers, x)
        return last._features(
            last.schema_.conform(x, name, type(last).__name__, any_length=not self._transformers), name
        )

    def _feature_names(self) -> list[str] | None:
        names = self._schema.names if hasattr(self, "_schema") else None
        try:
            for step in self._transformers:
                names = step.get_feature_names_out(names)
        except (AttributeError, ValueError):
            names = None
        return getattr(self._last, "_feature_names", list)() or (None if names is None else list(names))

    def _last_step_pairs(self, theta: Any, x: Any) -> tuple[Any, Any]:
        """θ and x as the last step takes them."""
        theta = self._in_prior_order(theta)
        if x is not None:
            return theta, self._observe(x, "x")
        _, x, remaining = self._stateless_part(theta, None)
        return theta, through(remaining, x)

    @property
    def _last(self) -> Any:
        check_is_fitted(self.steps[-1][1])
        return self.steps[-1][1]

    @property
    def _simulator(self) -> BaseSimulator | None:
        return self.steps[0][1] if isinstance(self.steps[0][1], BaseSimulator) else None

    @property
    def _transformers(self) -> list[Any]:
        return [step for _, step in self.steps[:-1] if step not in (None, "passthrough", self._simulator)]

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

    def _observe(self, x: Any, name: str) -> Any:
        if not self._transformers:
            return x
        if hasattr(self, "_schema"):  # not so where the steps were fitted elsewhere
            return through(self._transformers, self._schema.conform(x, name, "Pipeline"))
        x = as_indexable(x, name)
        return through(self._transformers, x[None] if getattr(x, "ndim", 2) == 1 else x)

    def _prior(self) -> Prior | None:
        step = self.steps[-1][1]
        while hasattr(step, "estimator") or isinstance(step, pipeline.Pipeline):
            step = step.steps[-1][1] if isinstance(step, pipeline.Pipeline) else step.estimator
        return None if (prior := getattr(step, "prior", None)) is None else as_prior(prior)

    def _in_prior_order(self, theta: Any) -> Any:
        """θ as a labelled table wherever the prior or the simulator names it, so each can match by name."""
        theta = as_table(theta)
        prior, simulated = self._prior(), getattr(self._simulator, "parameter_names", None)
        names = prior.names if prior is not None and prior.is_named else column_names(theta) or simulated
        if names is None:
            return theta
        if simulated is not None and sorted(simulated) != sorted(names):
            raise ValueError(
                f"The simulator's parameters are {brief(simulated)}, but the prior or theta "
                f"names {brief(names)}. Rename them to match."
            )
        return (
            pd.DataFrame(as_theta(theta, names), columns=names, copy=False)
            if simulated or column_names(theta)
            else theta
        )

    def _stateless_part(self, theta: Any, x: Any) -> tuple[Schema, Any, list[Any]]:
        """The raw data's schema, the data after the leading stateless steps, and the steps that remain."""
        steps = self._transformers
        count = next((i for i, step in enumerate(steps) if not is_stateless(step)), len(steps))
        if x is not None:
            schema, x = summarise(steps[:count], as_indexable(x, "x"))
            return schema, x, steps[count:]
        if self._simulator is None:
            raise ValueError("x is required, since the first step is not a simulator. Call fit(theta, x).")
        schema, x = simulate_through(self._simulator, theta, steps[:count])
        return schema, x, steps[count:]

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.steps[-1][1]) if hasattr(self.steps[-1][1], "sample") else super().__sklearn_tags__()
