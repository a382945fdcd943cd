"""An estimator with its test simulations, in the one form that all diagnostics work on."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from sktre.data.observer import Observer
from sktre.data.rows import pick_rows
from sktre.data.tables import align_rows, as_table, column_names
from sktre.data.validation import Array, as_numbers, as_theta, check_paired, finite_rows
from sktre.estimators.base import PosteriorEstimator
from sktre.estimators.nesting import fitted_model, thawed
from sktre.model import Model
from sktre.pipeline import Pipeline
from sktre.posterior.amortized import AmortizedPosterior
from sktre.posterior.foreign import ForeignPosterior, ForeignReader

_MIN_PAIRS = 10
_CONTRACT = ("sample", "sample_batch", "log_prob", "log_ratio")


def model_of(estimator: Any, theta: Any = None) -> Model:
    """The model of any object that keeps the contract. One that does not name its parameters goes by `theta`."""
    estimator = thawed(estimator)
    if _has_methods_of(estimator, Pipeline):
        return estimator.in_front_of(model_of(estimator.steps[-1][1], theta))
    if _has_methods_of(estimator, PosteriorEstimator):
        return fitted_model(estimator)
    named = getattr(estimator, "parameter_names_", None) or column_names(as_table(theta))
    names = named or default_names(1 if theta is None else as_theta(theta).shape[1])
    observer = Observer(None, ForeignReader())
    return Model(observer, ForeignPosterior(estimator), tuple(names), bool(named), tuple(range(len(names))))


def _has_methods_of(estimator: Any, cls: type) -> bool:
    """Whether the public methods are still sktre's own, so that going behind them changes nothing."""
    methods = (getattr(getattr(estimator, name, None), "__func__", None) for name in _CONTRACT)
    return all(method is getattr(cls, name) for method, name in zip(methods, _CONTRACT, strict=True))


@dataclass(frozen=True)
class Subject:
    """`prior_draws` are all of the θ. The rows `kept` did not fail, and `theta` and `x` hold those."""

    posterior: AmortizedPosterior
    names: list[str]
    prior_draws: Array
    kept: Array
    x: Any

    @classmethod
    def of(cls, estimator: Any, theta: Any, x: Any) -> Self:
        return cls.of_model(model_of(estimator, theta), theta, x)

    @classmethod
    def of_model(cls, model: Model, theta: Any, x: Any) -> Self:
        theta = as_table(theta)
        if x is None and model.simulator is None:
            raise ValueError("x is required, since the estimator is not a Pipeline that starts with a simulator.")
        x = model.simulate_features(theta) if x is None else model.observer(align_rows(theta, as_table(x)), "x")
        theta = model.read_theta(theta)
        check_paired(theta, x)
        kept = np.flatnonzero(finite_rows(x))
        if len(kept) < _MIN_PAIRS:
            raise ValueError(
                f"A diagnostic needs at least {_MIN_PAIRS} fresh simulations that did not fail, and about 1,000 "
                f"to be sharp; got {len(kept)}."
            )
        return cls(model.posterior, model.parameter_names, theta, kept, pick_rows(x, kept))

    @cached_property
    def theta(self) -> Array:
        return self.prior_draws[self.kept]

    @cached_property
    def sorted_prior_draws(self) -> Array:
        return np.sort(self.prior_draws, axis=0)

    @property
    def factor_names(self) -> list[str]:
        return [", ".join(block) for block in self.posterior.blocks or [self.names]]

    def draws(self, n_samples: int, rng: np.random.Generator) -> Iterator[tuple[slice, Array]]:
        """Posterior draws for successive rows."""
        done = 0
        for draws, _ in self.posterior.draws(self.x, n_samples, rng):
            yield slice(done, done + len(draws)), draws
            done += len(draws)


def default_names(count: int) -> list[str]:
    return [f"theta_{j}" for j in range(count)]


def parameter_names(estimator: Any, count: int) -> list[str]:
    return list(getattr(estimator, "parameter_names_", None) or default_names(count))


def features_of(model: Model, x: Any, name: str) -> tuple[Array, list[str]]:
    """`x` as a table of what the posterior reads, and the names of its columns."""
    features = as_numbers(model.observer(x, name), name)
    features = features.reshape(len(features), -1)
    names = model.observer.feature_names(column_names(as_table(x)))
    is_named = names is not None and len(names) == features.shape[1]
    return features, names if names and is_named else [f"x[{j}]" for j in range(features.shape[1])]
