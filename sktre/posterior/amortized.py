"""What every kind of posterior provides: the distribution of θ given any row of features.

θ is `(n, m, d)`: m points for each of the n rows of `x`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from sktre.data.rows import row_chunks
from sktre.data.validation import Array, finite_rows, refuse_failed_trials
from sktre.parameters.transform import Transform
from sktre.posterior.pieces import PAIRS
from sktre.sampling.mode import find_mode

MEAN_DRAWS = 512  # evenly spread, and so worth tens of thousands of independent ones


class AmortizedPosterior(ABC):
    """The posterior for every observation at once."""

    @abstractmethod
    def draws(self, x: Array, n_samples: int, rng: np.random.Generator | None) -> Iterator[tuple[Array, float]]:
        """θ for successive groups of rows, and their effective sample size.

        Without `rng` the draws are evenly spread and repeatable, which suits point estimates.
        """

    @abstractmethod
    def log_prob(self, theta: Array, x: Array) -> Array:
        """The normalised log density: `(n, m)`."""

    @abstractmethod
    def log_ratios(self, theta: Array, x: Array, per_factor: bool) -> Array:
        """`(n, m, n_factors)` terms that sum to the log ratio; each is its factor's own if `per_factor`."""

    def means(self, x: Array) -> Array:
        """`(n, d)`."""
        return np.concatenate([draws.mean(axis=1) for draws, _ in self.draws(x, MEAN_DRAWS, None)])

    def scored_draws(self, x: Any, n_samples: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draws, `(n, n_samples, d)`, and their `relative_log_prob`."""
        draws = self.all_draws(x, n_samples, rng)
        return draws, self.relative_log_prob(draws, x)

    def tasks(self, n_rows: int, n_samples: int) -> list[slice]:
        """The rows that one worker takes at a time."""
        return row_chunks(n_rows, n_samples, 2 * PAIRS)

    @property
    def blocks(self) -> list[list[str]] | None:
        """The parameters of each factor, where there are factors."""
        return None

    def relative_log_prob(self, theta: Array, x: Array) -> Array:
        """`log_prob` up to a constant in each row, where that is quicker."""
        return self.log_prob(theta, x)

    def information(self, theta: Array, x: Array) -> Array:
        """`(n, m, n_factors)` terms that sum to `log_prob` less the prior's."""
        return self.log_ratios(theta, x, False)

    def log_likelihood(self, theta: Array, x: Array) -> Array:
        """log p(x | θ): `(n, m)`."""
        raise TypeError("This estimator learns no likelihood. Use LikelihoodEstimator, or log_ratio.")

    def trial_terms(self, x: Array) -> Callable[[Array], Array]:
        """From θ, `(m, d)`, to the log likelihood of each row of `x`, up to a constant of its own: `(n, m)`."""
        raise TypeError("This posterior cannot pool trials.")

    def refuse_unlearned(self, trials: Array, name: str) -> None:
        """Refuse trials with NaN, unless that was learned as an outcome."""
        refuse_failed_trials(~finite_rows(trials), name)

    def sufficient_row(self, x: Array) -> Array | None:
        """One row that says all that the rows of `x` do, where the model is so simple."""
        return None

    @property
    def likelihood_power(self) -> float | None:
        """What `trial_terms` is raised to if it is a learned likelihood, and else None."""
        return None

    @property
    def needs_normalisers(self) -> bool:
        """Whether `trial_terms` lacks the normalisers that `sample` divides by, and that depend on θ."""
        return False

    def modes(self, x: Array, draws: Array) -> Array:
        """The joint mode of each row's density in the user's units, climbing from its `draws`."""
        transform = self.coordinates(x)
        limits = np.array([axis.limit for axis in transform.axes])
        start = transform.to_standard(draws)[0]
        return transform.from_standard(
            find_mode(lambda z: self.relative_log_prob(transform.from_standard(z), x), start, limits)
        )

    def coordinates(self, x: Array) -> Transform:
        """Standard coordinates that cover these rows' posteriors."""
        return Transform.unbounded(np.concatenate(self.all_draws(x, 1024, None)))

    def prior_draws(self, n: int, rng: np.random.Generator) -> Array | None:
        """Draws from the prior that this posterior is for, or None where that is flat or unknown."""
        return None

    def log_prior(self, theta: Array) -> Array:
        """That prior's log density, `(n, m)`."""
        raise NotImplementedError

    def on(self, device: str) -> Self:
        """The same posterior, with any network running on `device`."""
        return self

    def all_draws(self, x: Array, n_samples: int, rng: np.random.Generator | None) -> Array:
        """`(n, n_samples, d)`, all at once."""
        return np.concatenate([draws for draws, _ in self.draws(x, n_samples, rng)])
