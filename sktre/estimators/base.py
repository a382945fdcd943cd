"""The contract that every estimator keeps, written once over a `Posterior`."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sktre._random import Seed, stream
from sktre._saving import Saved
from sktre.data.validation import (
    Array,
    as_theta,
    check_choice,
    check_count,
    check_paired,
    check_size,
    finite_rows,
    name_rows,
)

_MEAN_DRAWS = 512  # evenly spread, and so worth tens of thousands of independent ones
_TABLE_DRAWS = 8192
_MODE_DRAWS = 256


class Posterior(Protocol):
    """A distribution of θ given each row of x. θ is `(n, m, d)`: m points for each of n rows."""

    def draws(self, x: Array, n_samples: int, rng: np.random.Generator | None) -> Iterator[tuple[Array, float]]:
        """θ for successive groups of rows, and their effective sample size; repeatable without `rng`."""

    def pool(self, x: Array, n_samples: int, rng: np.random.Generator) -> tuple[Array, float]: ...

    def log_prob(self, theta: Array, x: Array) -> Array: ...

    def relative_log_prob(self, theta: Array, x: Array) -> Array:
        """`log_prob` up to a constant in each row, where that is quicker."""

    def log_ratios(self, theta: Array, x: Array, per_factor: bool) -> Array: ...

    def modes(self, x: Array, draws: Array) -> Array: ...


class PosteriorEstimator(Saved, BaseEstimator):
    """The methods that all estimators share."""

    def sample(self, x_obs: Any, n_samples: int = 1000, random_state: Seed = None, *, return_ess: bool = False) -> Any:
        """Draw from the posterior of one observation: `(n_samples, d)`.

        With `return_ess`, also return the effective sample size, which is `n_samples` except under SMC.
        """
        ((draws, ess),) = self._draws(self._one_observation(x_obs), n_samples, random_state)
        return (draws[0], ess) if return_ess else draws[0]

    def sample_batch(self, x: Any, n_samples: int = 1000, random_state: Seed = None) -> Array:
        """Draw from the posterior of each row of `x`: `(n, n_samples, d)`."""
        rows = self._observations(x, "x")
        groups = self._draws(rows, n_samples, random_state)
        result, done = np.empty((len(rows), int(n_samples), len(self.parameter_names_))), 0
        for draws, _ in groups:
            result[done : done + len(draws)] = draws
            done += len(draws)
        return result

    def sample_pooled(
        self, trials: Any, n_samples: int = 1000, random_state: Seed = None, *, return_ess: bool = False
    ) -> Any:
        """Draw from the posterior of one θ given several independent observations: `(n_samples, d)`.

        With `return_ess`, also return the effective sample size.
        """
        rows = self._observations(trials, "trials")
        draws, ess = self._posterior.pool(rows, self._check_draws(1, n_samples), stream(random_state, "pooled"))
        return (draws, ess) if return_ess else draws

    def predict(self, x: Any, statistic: str = "mean") -> Array:
        """The posterior "mean", "median" or joint "mode" for each row of `x`: `(n, d)`."""
        check_choice(statistic, ("mean", "median", "mode"), "statistic")
        rows = self._observations(x, "x")
        if len(rows) == 1 and np.ndim(x) == 1 and len(x) > 1:  # as everywhere in scikit-learn
            raise ValueError("predict takes one row per observation. Reshape your data to [x], or call describe(x).")
        if statistic == "mode":
            return self._modes(rows)
        groups = self._posterior.draws(rows, _MEAN_DRAWS, None)
        if statistic == "median":
            return np.concatenate([_quantiles(draws, np.array(0.5)) for draws, _ in groups])
        return np.concatenate([draws.mean(axis=1) for draws, _ in groups])

    def predict_interval(self, x: Any, level: float = 0.9) -> Array:
        """Central credible intervals for each row of `x`: `(n, d, 2)`."""
        tails, rows = _tails(level), self._observations(x, "x")
        groups = self._posterior.draws(rows, self._even_draws(max(1024, 32 / tails[0])), None)
        return np.concatenate([_quantiles(draws, tails) for draws, _ in groups])

    def describe(self, x_obs: Any, level: float = 0.9) -> pd.DataFrame:
        """A table by parameter: mean, sd, median, joint mode, and the ends of the central interval."""
        tails, row = _tails(level), self._one_observation(x_obs)
        ((draws, _),) = self._posterior.draws(row, self._even_draws(max(_TABLE_DRAWS, 32 / tails[0])), None)
        lower, upper = _quantiles(draws, tails)[0].T
        columns = {
            "mean": draws[0].mean(axis=0),
            "sd": draws[0].std(axis=0),
            "median": _quantiles(draws, np.array(0.5))[0],
        }
        columns |= {"mode": self._modes(row)[0], f"{100 * tails[0]:g}%": lower, f"{100 * tails[1]:g}%": upper}
        return pd.DataFrame(columns, index=pd.Index(self.parameter_names_, name="parameter"))

    def log_prob(self, theta: Any, x: Any) -> Array:
        """The normalised log density of the distribution that `sample` draws from: `(n,)`. One `x` broadcasts."""
        pairs = self._pairs(theta, x)
        return self._posterior.log_prob(*pairs).ravel()

    def log_ratio(self, theta: Any, x: Any, per_factor: bool = False) -> Array:
        """The classifiers' estimate of log p(θ | x) − log p(θ), not renormalised: `(n,)` or `(n, n_factors)`."""
        pairs = self._pairs(theta, x)
        terms = np.concatenate(self._posterior.log_ratios(*pairs, per_factor))
        return terms if per_factor else terms.sum(axis=1)

    def class_probability(self, theta: Any, x: Any, per_factor: bool = False) -> Array:
        """The probability that θ produced x, against even odds that it is a fresh draw from the prior."""
        return expit(self.log_ratio(theta, x, per_factor))

    def score(self, theta: Any, x: Any) -> float:
        """The mean of `log_prob` over the runs that did not fail. Higher is better."""
        theta, rows = self._simulations(theta, x)
        return float(self._posterior.log_prob(theta[:, None], rows).mean())

    @property
    def parameter_names_(self) -> list[str]:
        """The columns of θ."""
        raise NotImplementedError

    @property
    def _posterior(self) -> Posterior:
        raise NotImplementedError

    def _theta(self, theta: Any) -> Array:
        return as_theta(theta, self.parameter_names_)

    def _rows(self, x: Any, name: str) -> Array:
        """`x` as the posterior takes it, failed runs included."""
        raise NotImplementedError

    def _feature_names(self) -> list[str] | None:
        """The names of the columns of `_rows`, where they are known."""
        return None

    def _warn_if_unusual(self, rows: Array, name: str) -> None:
        """Only an estimator that learned from simulations can tell."""

    def _observations(self, x: Any, name: str, single: bool = False) -> Array:
        check_is_fitted(self)
        rows = self._rows(x, name)
        if single and len(rows) > 1:
            raise ValueError(
                f"{name} holds {len(rows):,} observations, but this method takes one. Use sample_batch for "
                "one posterior per row, or sample_pooled for independent trials of one theta."
            )
        if not (finite := finite_rows(rows)).all():
            raise ValueError(
                f"{name} holds NaN or infinity in {name_rows(~finite)}. Remove those rows, or put an imputer "
                "in a Pipeline and simulate the gaps too."
            )
        self._warn_if_unusual(rows, name)
        return rows

    def _one_observation(self, x_obs: Any) -> Array:
        return self._observations(x_obs, "x_obs", single=True)

    def _simulations(self, theta: Any, x: Any) -> tuple[Array, Array]:
        """The pairs whose run did not fail."""
        check_is_fitted(self)
        theta, rows = self._theta(theta), self._rows(x, "x")
        rows = np.repeat(rows, len(theta), axis=0) if len(rows) == 1 else rows
        check_paired(theta, rows)
        if not (finite := finite_rows(rows)).any():
            raise ValueError("Every row of x holds NaN or infinity, so all runs failed. Check the simulator.")
        return (theta, rows) if finite.all() else (theta[finite], rows[finite])

    def _pairs(self, theta: Any, x: Any) -> tuple[Array, Array]:
        rows = self._observations(x, "x")
        theta = self._theta(theta)
        if len(rows) == 1:
            return theta[None], rows
        theta = np.repeat(theta, len(rows), axis=0) if len(theta) == 1 else theta
        check_paired(theta, rows)
        return theta[:, None], rows

    def _check_draws(self, n_rows: int, n_samples: Any) -> int:
        n_samples = check_count(n_samples, "n_samples")
        check_size(n_rows * n_samples * len(self.parameter_names_), f"{n_rows * n_samples:,} draws")
        return n_samples

    def _draws(self, rows: Array, n_samples: Any, random_state: Seed) -> Iterator[tuple[Array, float]]:
        return self._posterior.draws(rows, self._check_draws(len(rows), n_samples), stream(random_state, "sample"))

    def _even_draws(self, at_least: float) -> int:
        return self._check_draws(1, 2 ** int(np.ceil(np.log2(at_least))))

    def _modes(self, rows: Array) -> Array:
        modes, done = [], 0
        for draws, _ in self._posterior.draws(rows, _MODE_DRAWS, None):
            modes.append(self._posterior.modes(rows[done : done + len(draws)], draws))
            done += len(draws)
        return np.concatenate(modes)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags


def _tails(level: Any) -> Array:
    if not isinstance(level, float | np.floating) or not 0 < level < 1:
        raise ValueError(f"level must be a probability between 0 and 1, such as 0.9; got {level!r}.")
    return np.array([1 - level, 1 + level]) / 2


def _quantiles(draws: Array, levels: Array) -> Array:
    """`(n, d, len(levels))`. Each is one of the draws, so a discrete parameter stays whole."""
    positions = np.minimum(levels * draws.shape[1], draws.shape[1] - 1).astype(int)
    return np.sort(draws.transpose(0, 2, 1), axis=-1)[..., positions]
