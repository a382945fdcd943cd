"""An estimator with its test simulations, in the one form that all diagnostics work on."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from sktre.data.rows import row_chunks
from sktre.data.validation import (
    Array,
    as_indexable,
    as_numbers,
    as_table,
    as_theta,
    check_paired,
    column_names,
    finite_rows,
)
from sktre.estimators.base import PosteriorEstimator
from sktre.estimators.wrapper import thawed
from sktre.pipeline import Pipeline
from sktre.posterior.learned import LearnedPosterior

_MIN_PAIRS = 10
_DRAWS_AT_ONCE = 2**18


class PublicPosterior:
    """Reaches an object that sktre did not write, or whose methods were changed, through the contract alone."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def draws(self, x: Any, n_samples: int, rng: np.random.Generator) -> Iterator[tuple[Array, float]]:
        for rows in row_chunks(len(x), n_samples, _DRAWS_AT_ONCE):
            seed = int(rng.integers(2**31))
            yield (
                np.asarray(self.estimator.sample_batch(_safe_indexing(x, rows), n_samples, random_state=seed)),
                n_samples,
            )

    def relative_log_prob(self, theta: Array, x: Any) -> Array:
        return self._by_row(self.estimator.log_prob, theta, x)

    def log_ratios(self, theta: Array, x: Any, per_factor: bool) -> Array:
        return self._by_row(self.estimator.log_ratio, theta, x)[..., None]

    def _by_row(self, method: Any, theta: Array, x: Any) -> Array:
        if theta.shape[1] == 1:
            return np.asarray(method(theta[:, 0], x))[:, None]
        return np.array([method(points, _safe_indexing(x, [row] * len(points))) for row, points in enumerate(theta)])


@dataclass(frozen=True)
class Subject:
    """`prior_draws` are all of the θ. The rows `kept` did not fail, and `theta` and `x` hold those."""

    posterior: Any
    names: list[str]
    prior_draws: Array
    kept: Array
    x: Any

    @classmethod
    def of(cls, estimator: Any, theta: Any, x: Any) -> Self:
        estimator = thawed(estimator)
        if type(estimator) is Pipeline:
            return cls.of(estimator.steps[-1][1], *estimator._last_step_pairs(theta, x))
        if is_native(estimator):
            check_is_fitted(estimator)
            posterior, names, theta, x = estimator._posterior, None, estimator._theta(theta), estimator._rows(x, "x")
        else:
            posterior, names = PublicPosterior(estimator), getattr(estimator, "parameter_names_", column_names(theta))
            theta, x = as_theta(theta, names), as_indexable(x, "x")
        check_paired(theta, x)
        kept = np.flatnonzero(finite_rows(as_numbers(x, "x") if column_names(x) else x))
        if len(kept) < _MIN_PAIRS:
            raise ValueError(
                f"A diagnostic needs at least {_MIN_PAIRS} fresh simulations that did not fail, and about 1,000 "
                f"to be sharp; got {len(kept)}."
            )
        return cls(posterior, names or parameter_names(estimator, theta.shape[1]), theta, kept, _safe_indexing(x, kept))

    @cached_property
    def theta(self) -> Array:
        return self.prior_draws[self.kept]

    @cached_property
    def sorted_prior_draws(self) -> Array:
        return np.sort(self.prior_draws, axis=0)

    @property
    def factor_names(self) -> list[str]:
        if not isinstance(self.posterior, LearnedPosterior):
            return [", ".join(self.names)]
        space = self.posterior.space
        return [", ".join(self.names[space.order[j]] for j in block) for block in space.blocks]

    def draws(self, n_samples: int, rng: np.random.Generator) -> Iterator[tuple[slice, Array]]:
        """Posterior draws for successive rows."""
        done = 0
        for draws, _ in self.posterior.draws(self.x, n_samples, rng):
            yield slice(done, done + len(draws)), draws
            done += len(draws)


def is_native(estimator: Any) -> bool:
    """Whether the public methods are still sktre's own, so that going behind them changes nothing."""
    return isinstance(estimator, PosteriorEstimator) and all(
        getattr(getattr(estimator, name), "__func__", None) is getattr(PosteriorEstimator, name)
        for name in ("sample", "sample_batch", "log_prob", "log_ratio")
    )


def parameter_names(estimator: Any, count: int) -> list[str]:
    return list(getattr(estimator, "parameter_names_", None) or [f"theta_{j}" for j in range(count)])


def features_of(estimator: Any, x: Any, name: str) -> tuple[Array, list[str]]:
    """`x` as a table of what the last step sees, and the names of its columns."""
    estimator, x, names = thawed(estimator), as_table(x), None
    while isinstance(estimator, Pipeline):
        x, names, estimator = estimator._observe(x, name), estimator._feature_names() or names, estimator.steps[-1][1]
    if isinstance(estimator, PosteriorEstimator):
        x, names = estimator._rows(x, name), estimator._feature_names() or names
    else:
        names, x = column_names(x) or names, as_numbers(x, name)
        x = x.reshape(1, -1) if name == "x_obs" else x
    features = np.asarray(x, float).reshape(len(x), -1)
    return features, names if names and len(names) == features.shape[1] else [
        f"x[{j}]" for j in range(features.shape[1])
    ]
