"""Point estimates and intervals for rows of features. They use evenly spread draws, and so never vary."""

from typing import Any, Protocol

import numpy as np
import pandas as pd

from sktre.data.validation import Array, check_count, check_size
from sktre.posterior.amortized import MEAN_DRAWS, AmortizedPosterior

_INTERVAL_DRAWS = 1024
_TABLE_DRAWS = 8192
_MODE_DRAWS = 256
_DRAWS_PER_TAIL = 32


class Quantities(Protocol):
    """Functions of θ that are worth a row of its table."""

    def rows(self, theta: Array) -> dict[str, Array]: ...

    def title(self, rows: dict[str, Array]) -> str: ...


def means(posterior: AmortizedPosterior, x: Array) -> Array:
    return posterior.means(x)


def medians(posterior: AmortizedPosterior, x: Array) -> Array:
    return np.concatenate([_quantiles(draws, np.array(0.5)) for draws, _ in posterior.draws(x, MEAN_DRAWS, None)])


def modes(posterior: AmortizedPosterior, x: Array) -> Array:
    found = []
    done = 0
    for draws, _ in posterior.draws(x, _MODE_DRAWS, None):
        found.append(posterior.modes(x[done : done + len(draws)], draws))
        done += len(draws)
    return np.concatenate(found)


STATISTICS = {"mean": means, "median": medians, "mode": modes}


def intervals(posterior: AmortizedPosterior, x: Array, tails: Array) -> Array:
    groups = posterior.draws(x, _enough_for(tails, _INTERVAL_DRAWS), None)
    return np.concatenate([_quantiles(draws, tails) for draws, _ in groups])


def table_draws(posterior: AmortizedPosterior, row: Array, tails: Array) -> Array:
    """The joint mode, and then draws: `(1 + n, d)`."""
    return np.vstack([modes(posterior, row), posterior.all_draws(row, _enough_for(tails, _TABLE_DRAWS), None)[0]])


def table(mode_and_draws: Array, tails: Array, names: list[str]) -> pd.DataFrame:
    draws = mode_and_draws[1:]
    lower, median, upper = _quantiles(draws[None], np.array([tails[0], 0.5, tails[1]]))[0].T
    is_constant = np.ptp(draws, axis=0) == 0  # a mean of equal numbers can be off in its last digit
    columns = {
        "mean": np.where(is_constant, median, draws.mean(axis=0)),
        "sd": np.where(is_constant, 0, draws.std(axis=0)),
        "median": median,
        "mode": mode_and_draws[0],
        f"{100 * tails[0]:g}%": lower,
        f"{100 * tails[1]:g}%": upper,
    }
    return pd.DataFrame(columns, index=pd.Index(names, name="parameter"))


def central_tails(level: Any) -> Array:
    """The probabilities at the ends of a central interval."""
    if not isinstance(level, float | np.floating) or not 0 < level < 1:
        raise ValueError(f"level must be a probability between 0 and 1, such as 0.9; got {level!r}.")
    return np.array([1 - level, 1 + level]) / 2


def check_draws(n_samples: Any, n_rows: int, n_parameters: int) -> int:
    n_samples = check_count(n_samples, "n_samples")
    check_size(n_rows * n_samples * n_parameters, f"{n_rows * n_samples:,} draws")
    return n_samples


def _enough_for(tails: Array, at_least: int) -> int:
    """A power of two, as even draws need."""
    count = 2 ** int(np.ceil(np.log2(max(at_least, _DRAWS_PER_TAIL / tails[0]))))
    return check_draws(count, 1, 8)


def _quantiles(draws: Array, levels: Array) -> Array:
    """`(n, d, len(levels))`. Each is one of the draws, so a discrete parameter stays whole."""
    positions = np.minimum(levels * draws.shape[1], draws.shape[1] - 1).astype(int)
    return np.sort(draws.transpose(0, 2, 1), axis=-1)[..., positions]
