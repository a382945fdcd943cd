"""The posterior of a population's hyperparameters, and of each of its groups' parameters."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import compress
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sktre._progress import only_progress_bar
from sktre._saving import learned
from sktre.data.messages import brief, warn
from sktre.data.validation import Array
from sktre.parameters.marginals import Marginal
from sktre.parameters.prior import Prior
from sktre.parameters.transform import Transform
from sktre.posterior.amortized import AmortizedPosterior
from sktre.posterior.scores import log_prior_ratio, spread_scores
from sktre.sequential.proposal import Proposal
from sktre.trials.chains import Chains
from sktre.trials.pooling import Pooling, warn_if_widened
from sktre.trials.population import Population
from sktre.trials.stand_in import StandIn

_CHAINS = 200
_FIRST_MOVES = 60
_BLOCK = 30  # sweeps
_MOST_BLOCKS = 10
_FORGOTTEN = 0.3  # the correlation across a block at which the chains have settled
_KEPT_SWEEPS = 10
_THINNING = 3
_MOST_CUT_OFF = 0.1
_JITTER = 0.5  # sds


@learned("groups_posterior")
class GroupsPosterior(AmortizedPosterior):
    """Its columns are the hyperparameters, and then each group's. `bank` holds states that the chains have visited."""

    population: Population
    prior: Prior  # of the parameters that the population leaves out
    hyper_transform: Transform
    stand_ins: tuple[StandIn, ...]
    bank: Array
    correlation: float = 0.0

    @classmethod
    def fit(cls, population: Population, pooling: Pooling, prior: Prior | None, groups: dict[str, Array]) -> Self:
        rng = np.random.default_rng(0)
        prior = prior or pooling.transform.proposal
        assert prior is not None
        population.laws(population.hyperprior.sample(2, 0), pooling.transform.names, prior)  # refuses bad members early
        with only_progress_bar("Pooling", len(groups), "groups") as bar:
            stand_ins = []
            for trials in groups.values():
                stand_ins.append(StandIn.of(pooling.posterior(trials), rng))
                bar.update()
        warn_if_widened(
            min((each.summed for each in stand_ins), key=lambda summed: (summed.trust.is_whole, summed.trust.power))
        )
        hyperprior = population.hyperprior
        transform = Transform.build(hyperprior, hyperprior.sample(2, 0), None, ...)
        posterior = cls(population, prior, transform, tuple(stand_ins), np.zeros(0))._settled(rng)
        is_cut_off = posterior._shares_cut_off() > _MOST_CUT_OFF
        if is_cut_off.any():
            warn(
                f"The groups {brief(list(compress(groups, is_cut_off)))} press on an edge of the prior that the model "
                "was fitted on, and the population goes on beyond it. They are kept within it. Fit on a wider prior."
            )
        return posterior

    @property
    def transform(self) -> Transform:
        """That of one group's parameters."""
        return self.stand_ins[0].envelope.transform

    def draws(self, x: Array, n_samples: int, rng: np.random.Generator | None) -> Iterator[tuple[Array, float]]:
        """Estimates use the bank. Draws beyond its size come from chains that start in it."""
        states = self.bank
        if rng is not None and n_samples > len(states):
            k = len(self.hyper_transform.axes)
            start = states[rng.choice(len(states), _CHAINS, replace=False)]
            scores = spread_scores(self.hyper_transform, self.hyper_transform.to_standard(start[:, :k])[0], rng)
            theta = start[:, k:].reshape(_CHAINS, len(self.stand_ins), -1).swapaxes(0, 1)
            states = np.vstack([states, _states(self._chains(scores, theta, rng), n_samples - len(states))])
        ess = min(n_samples, len(states) * (1 - self.correlation) / (1 + self.correlation))
        yield (states if rng is None else rng.permutation(states)[:n_samples])[None], ess

    def modes(self, x: Array, draws: Array) -> Array:
        """Of each marginal, as the middle of its shortest quarter. The joint density has a pole where τ is 0."""
        ordered = np.sort(self.bank, axis=0)
        span = len(ordered) // 4
        return np.take_along_axis(ordered, (ordered[span:] - ordered[:-span]).argmin(axis=0)[None] + span // 2, 0)

    def log_prob(self, theta: Array, x: Array) -> Array:
        raise TypeError("The posterior of groups has no normalised density. Use its draws.")

    def log_ratios(self, theta: Array, x: Array, per_factor: bool) -> Array:
        return self.log_prob(theta, x)

    def _settled(self, rng: np.random.Generator) -> Self:
        """With a bank from chains that have forgotten where they were a block of sweeps before."""
        chains = self._first_chains(rng)
        for block in range(_MOST_BLOCKS):
            before = chains.scores.copy()
            for _ in range(_BLOCK):
                chains.sweep()
            if (correlation := _largest_correlation(before, chains.scores)) < _FORGOTTEN and block:
                break
        else:
            warn(
                "The chains over the population mix slowly, so its posterior is rough. Use fewer hyperparameters, or "
                "ones that the groups can tell apart.",
                ConvergenceWarning,
            )
        bank = _states(chains, _KEPT_SWEEPS * _CHAINS)
        return replace(self, bank=bank, correlation=max(correlation, 0.05) ** (_THINNING / _BLOCK))

    def _shares_cut_off(self) -> Array:
        """For each group, roughly the share of its posterior that the model's own prior keeps it from."""
        k = len(self.hyper_transform.axes)
        theta = self.bank[:, k:].reshape(len(self.bank), len(self.stand_ins), -1).swapaxes(0, 1)
        laws = self._laws(self.bank[:, :k])
        noise = np.random.default_rng(0).normal(0, _JITTER, theta.shape) * [not law.is_discrete for law in laws]
        moved = theta + noise * theta.std(axis=1, keepdims=True)
        with np.errstate(all="ignore"):
            gain = sum(law.log_prob(moved[..., j]) - law.log_prob(theta[..., j]) for j, law in enumerate(laws))
        return (np.exp(np.minimum(gain, 0)) * ~self.transform.contains(moved)).mean(axis=1)

    def _first_chains(self, rng: np.random.Generator) -> Chains:
        """Each group starts in its own posterior, as far as the population allows, and h then moves to suit them."""
        z = Proposal.prior(self.hyper_transform).draw_standard(_CHAINS, rng)
        scores = spread_scores(self.hyper_transform, z, rng)
        theta = self.transform.from_standard(np.stack([each.draw(_CHAINS, rng) for each in self.stand_ins]))
        laws = self._laws(self.hyper_transform.from_standard(z))
        with np.errstate(all="ignore"):
            for j, law in enumerate(laws):
                is_allowed = law.log_prob(theta[..., j]) > -np.inf
                theta[..., j] = np.where(is_allowed, theta[..., j], law.quantile(rng.random(is_allowed.shape)))
        chains = self._chains(scores, theta, rng)
        is_possible = np.isfinite(chains.of_data + chains.of_members).all(axis=0)
        if is_possible.sum() < _CHAINS / 10:
            raise ValueError(
                "The population's members lie outside the prior that the model was fitted on. Refit on a wider one."
            )
        chosen = rng.choice(np.flatnonzero(is_possible), _CHAINS) if not is_possible.all() else slice(None)
        chains = self._chains(scores[chosen], theta[:, chosen], rng)
        for _ in range(_FIRST_MOVES):
            chains.move_hyperparameters()
        return chains

    def _chains(self, scores: Array, theta: Array, rng: np.random.Generator) -> Chains:
        return Chains(self.hyper_transform, self._laws, self._log_likelihood, scores, theta, rng)

    def _laws(self, hyper: Array) -> list[Marginal]:
        return self.population.laws(hyper, self.transform.names, self.prior)

    def _log_likelihood(self, theta: Array) -> Array:
        transform = self.transform
        theta = np.nan_to_num(theta, nan=1e300, posinf=1e300, neginf=-1e300)
        z = transform.to_standard(theta)[0].clip(-12, 12)
        own = np.stack([stand_in(points) for stand_in, points in zip(self.stand_ins, z, strict=True)])
        with np.errstate(invalid="ignore"):
            return np.where(transform.contains(theta), own - log_prior_ratio(transform, z), -np.inf)


def named_groups(groups: Any, population: Any, fixed: Any) -> dict[str, Any]:
    """Each group's table of trials, by its name or its position."""
    if groups is None or not isinstance(population, Population) or fixed:
        raise ValueError("groups and prior=Population(hyperprior, members) go together, and without fixed.")
    if hasattr(groups, "columns"):
        raise TypeError("groups must be a list or a dict of tables. From one table, pass {name: its rows, ...}.")
    pairs = list(groups.items() if isinstance(groups, Mapping) else enumerate(groups))
    tables = {str(name): table for name, table in pairs}
    if not pairs or len(tables) < len(pairs):
        raise ValueError(
            f"groups must hold at least one group, each with a name of its own; got {brief(list(tables))}."
        )
    return tables


def _states(chains: Chains, n: int) -> Array:
    states = []
    for _ in range(-(-n // _CHAINS)):
        for _ in range(_THINNING):
            chains.sweep()
        states.append(np.hstack([chains.hyper, *chains.theta]))
    return np.concatenate(states)


def _largest_correlation(before: Array, after: Array) -> float:
    k = before.shape[1]
    return float(np.diag(np.corrcoef(before.T, after.T)[:k, k:]).max())
