"""The posterior of an object that sktre did not write, or whose methods were changed, through the contract alone."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sktre._saving import learned
from sktre.data.rows import pick_rows, row_chunks
from sktre.data.validation import Array, as_indexable
from sktre.posterior.amortized import AmortizedPosterior

_DRAWS_AT_ONCE = 2**18


@learned("foreign_reader")
class ForeignReader:
    """Leaves x for the estimator to read."""

    def __call__(self, x: Any, name: str) -> Any:
        rows = as_indexable(x, name)
        return rows[None] if name == "x_obs" and getattr(rows, "ndim", 2) == 1 else rows

    def feature_names(self, names: list[str] | None) -> list[str] | None:
        return names


@learned("foreign_posterior")
class ForeignPosterior(AmortizedPosterior):
    estimator: Any

    def draws(self, x: Any, n_samples: int, rng: np.random.Generator | None) -> Iterator[tuple[Array, float]]:
        rng = rng or np.random.default_rng(0)
        for rows in row_chunks(len(x), n_samples, _DRAWS_AT_ONCE):
            draws = self.estimator.sample_batch(pick_rows(x, rows), n_samples, random_state=int(rng.integers(2**31)))
            yield np.asarray(draws), n_samples

    def log_prob(self, theta: Array, x: Any) -> Array:
        return _by_row(self.estimator.log_prob, theta, x)

    def log_ratios(self, theta: Array, x: Any, per_factor: bool) -> Array:
        return _by_row(self.estimator.log_ratio, theta, x)[..., None]


def _by_row(method: Callable[[Array, Any], Any], theta: Array, x: Any) -> Array:
    if theta.shape[1] == 1:
        return np.asarray(method(theta[:, 0], x))[:, None]
    return np.array([method(points, pick_rows(x, [row] * len(points))) for row, points in enumerate(theta)])
