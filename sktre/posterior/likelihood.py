"""The posterior under a learned likelihood: a telescope of one factor, whose normaliser is the evidence."""

from collections.abc import Callable, Iterator

import numpy as np

from sktre._saving import learned
from sktre.data.rows import row_chunks
from sktre.data.validation import Array
from sktre.factors.likelihood import LikelihoodFactors
from sktre.posterior.telescope import TelescopePosterior
from sktre.posterior.telescope_prior import standardise

_READ_VALUES = 2**18


@learned("likelihood_posterior")
class LikelihoodPosterior(TelescopePosterior):
    normaliser_draws = (256, 2**13)  # they start at the modes, so few do

    @property
    def is_autoregressive(self) -> bool:
        """Only on request: a series would need the likelihood at a hundred points a draw."""
        return self.chebyshev.always

    def draws(self, x: Array, n_samples: int, rng: np.random.Generator | None) -> Iterator[tuple[Array, float]]:
        """Repeatable draws are made row by row, so that a row's estimate does not depend on its company."""
        for rows in [x] if rng is not None else x[:, None]:
            yield from super().draws(rows, n_samples, rng)

    def log_ratios(self, theta: Array, x: Array, per_factor: bool) -> Array:
        return self.information(theta, x)

    def log_likelihood(self, theta: Array, x: Array) -> Array:
        """`(n, m)`, in the units of x. It is −inf outside the prior's support, where nothing was learned."""
        factors = self._factors
        z, log_reference = standardise(self.transform, theta)
        parts = [
            factors.likelihood.log_likelihood(factors.likelihood.read(x[rows]), z[rows])
            for rows in row_chunks(len(x), x[0].size, _READ_VALUES)
        ]
        return np.where(log_reference > -np.inf, np.concatenate(parts), -np.inf)

    def trial_terms(self, x: Array) -> Callable[[Array], Array]:
        terms = self._factors.likelihood.trial_terms(x)
        return lambda theta: terms(self.transform.to_standard(theta)[0])

    def refuse_unlearned(self, trials: Array, name: str) -> None:
        self._factors.likelihood.refuse_unlearned(trials, name)

    @property
    def likelihood_power(self) -> float:
        return self._factors.power

    @property
    def _factors(self) -> LikelihoodFactors:
        assert isinstance(self.telescope.factors, LikelihoodFactors)
        return self.telescope.factors
