"""Markov chains over a population's hyperparameters h and its groups' θ, all moved at once.

    p(h, θ) ∝ hyperprior(h) · Π_g members(θ_g | h) · L_g(θ_g)

Holding θ and moving h works while the groups differ. Where they hardly do, θ pins h, and so h also moves with each θ
held at its quantile (Yu and Meng, 2011). Steps are differences between chains, so there is nothing to tune.
θ is `(groups, chains, d)`, and h is kept as scores, `(chains, k)`.
"""

from collections.abc import Callable

import numpy as np

from sktre.data.validation import Array
from sktre.parameters.marginals import Marginal
from sktre.parameters.transform import Transform
from sktre.posterior.scores import from_scores, log_normal, log_prior_ratio

_CENTRED_MOVES = 3


class Chains:
    """`laws(h)` are the members' distributions, and `log_likelihood(θ)` is `(groups, chains)`."""

    def __init__(
        self,
        transform: Transform,
        laws: Callable[[Array], list[Marginal]],
        log_likelihood: Callable[[Array], Array],
        scores: Array,
        theta: Array,
        rng: np.random.Generator,
    ) -> None:
        self.transform = transform
        self.laws_at = laws
        self.log_likelihood = log_likelihood
        self.rng = rng
        self.scores = scores.copy()
        self.theta = theta.copy()
        self.of_data = log_likelihood(theta)
        self.of_members = self._log_members(self._laws(scores), theta)

    @property
    def hyper(self) -> Array:
        return self.transform.from_standard(from_scores(self.transform, self.scores))

    @np.errstate(all="ignore")  # NaN, from an impossible point, is never accepted
    def sweep(self) -> None:
        for _ in range(_CENTRED_MOVES):
            self.move_hyperparameters()
        self._move_both()
        laws = self._laws(self.scores)
        self._move_groups(laws)
        self._redraw_one_parameter(laws)

    @np.errstate(all="ignore")
    def move_hyperparameters(self) -> None:
        scores = self._stepped_scores()
        of_members = self._log_members(self._laws(scores), self.theta)
        gain = self._log_hyperprior(scores) - self._log_hyperprior(self.scores)
        accept = self._accepts(gain + (of_members - self.of_members).sum(axis=0))
        self.scores[accept] = scores[accept]
        self.of_members[:, accept] = of_members[:, accept]

    def _move_both(self) -> None:
        scores = self._stepped_scores()
        laws = self._laws(scores)
        theta = self.theta.copy()
        for j, (old, new) in enumerate(zip(self._laws(self.scores), laws, strict=True)):
            level = old.distribution.cdf(theta[..., j])  # type: ignore[attr-defined]
            if old.is_discrete:
                level -= self.rng.random(level.shape) * np.exp(old.log_prob(theta[..., j]))
            theta[..., j] = new.quantile(level)
        of_data = self.log_likelihood(theta)
        gain = self._log_hyperprior(scores) - self._log_hyperprior(self.scores)
        accept = self._accepts(gain + (of_data - self.of_data).sum(axis=0))
        self.scores[accept] = scores[accept]
        self._keep(np.broadcast_to(accept, of_data.shape), theta, of_data, self._log_members(laws, theta))

    def _move_groups(self, laws: list[Marginal]) -> None:
        is_continuous = np.array([not law.is_discrete for law in laws])
        theta = self.theta + self._steps(self.theta) * is_continuous
        of_data = self.log_likelihood(theta)
        of_members = self._log_members(laws, theta)
        self._keep(self._accepts(of_data + of_members - self.of_data - self.of_members), theta, of_data, of_members)

    def _redraw_one_parameter(self, laws: list[Marginal]) -> None:
        """From the population, which may be far narrower than any step."""
        theta = self.theta.copy()
        j = self.rng.integers(len(laws))
        theta[..., j] = laws[j].quantile(self.rng.random(theta.shape[:2]))
        of_data = self.log_likelihood(theta)
        self._keep(self._accepts(of_data - self.of_data), theta, of_data, self._log_members(laws, theta))

    def _keep(self, accept: Array, theta: Array, of_data: Array, of_members: Array) -> None:
        accept = accept & (of_members > -np.inf)
        self.theta[accept] = theta[accept]
        self.of_data[accept] = of_data[accept]
        self.of_members[accept] = of_members[accept]

    def _stepped_scores(self) -> Array:
        """In half of the chains one coordinate moves alone, since a funnel is narrow in the others."""
        n, k = self.scores.shape
        moves = (self.rng.integers(k, size=(n, 1)) == np.arange(k)) | (self.rng.random((n, 1)) < 0.5)
        return self.scores + self._steps(self.scores) * moves * np.sqrt(k / moves.sum(axis=1, keepdims=True))

    def _steps(self, points: Array) -> Array:
        *leading, n, d = points.shape
        length = np.exp(self.rng.uniform(-1.2, 0.5, (*leading, n, 1))) * 1.7 / np.sqrt(d)
        return length * (points[..., self.rng.permutation(n), :] - points[..., self.rng.permutation(n), :])

    def _accepts(self, gain: Array) -> Array:
        return gain > -self.rng.exponential(size=gain.shape)

    def _laws(self, scores: Array) -> list[Marginal]:
        return self.laws_at(self.transform.from_standard(from_scores(self.transform, scores)))

    def _log_hyperprior(self, scores: Array) -> Array:
        return log_normal(scores) + log_prior_ratio(self.transform, from_scores(self.transform, scores))

    @staticmethod
    @np.errstate(all="ignore")
    def _log_members(laws: list[Marginal], theta: Array) -> Array:
        total = np.sum([law.log_prob(theta[..., j]) for j, law in enumerate(laws)], axis=0)
        return np.where(total > -np.inf, total, -np.inf)
