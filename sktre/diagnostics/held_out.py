"""Held-out simulations, (θ, x) ~ p(θ) p(x | θ), with the posterior q(θ | x) that they test."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from sktre._parallel import shared
from sktre.data.messages import name_rows, warn
from sktre.data.rows import pick_rows
from sktre.data.tables import align_rows, as_table
from sktre.data.validation import Array, check_paired, finite_rows
from sktre.diagnostics.models import model_of
from sktre.model import Model, UnusualObservationWarning
from sktre.posterior.amortized import AmortizedPosterior
from sktre.posterior.foreign import ForeignPosterior
from sktre.posterior.given import Posterior

_MIN_PAIRS = 10


@dataclass(frozen=True)
class HeldOut:
    """`prior_draws` are all of the θ. The rows `kept` did not fail, and `theta` and the features `x` hold those.

    If θ `is_from_proposal` rather than from the prior, `posterior` is the one before reweighting.
    """

    posterior: AmortizedPosterior
    names: list[str]
    prior_draws: Array
    kept: Array
    x: Any
    is_from_proposal: bool

    @classmethod
    def read(cls, model: Model, theta: Any, x: Any, given: Posterior | None = None) -> Self:
        """Without `x`, the model's simulator is run. `given` is tested if θ has its fixed values."""
        theta = as_table(theta)
        if x is not None:
            features = model.observer(align_rows(theta, as_table(x)), "x")
        elif model.simulator is not None:
            features = model.simulate_features(theta)
        else:
            raise ValueError("x is required, since the estimator is not a Pipeline that starts with a simulator.")
        theta = model.read_theta(theta)
        check_paired(theta, features)

        is_at_fixed = given is not None and _is_at(given.fixed, theta, model.parameter_names)
        is_from_proposal = not is_at_fixed and _is_from_proposal(model, theta)
        posterior = model.amortized if is_from_proposal else model.posterior
        if given is not None and is_at_fixed:
            posterior = given.amortized

        kept = np.flatnonzero(finite_rows(features))
        if isinstance(posterior, ForeignPosterior) and len(kept):
            kept = _answered(posterior, features, kept)
        if len(kept) < _MIN_PAIRS:
            raise ValueError(
                f"A diagnostic needs at least {_MIN_PAIRS} fresh simulations that did not fail, and about 1,000 "
                f"to be sharp; got {len(kept)}."
            )
        return cls(posterior, model.parameter_names, theta, kept, pick_rows(features, kept), is_from_proposal)

    @cached_property
    def theta(self) -> Array:
        return self.prior_draws[self.kept]

    @property
    def factor_names(self) -> list[str]:
        return [", ".join(block) for block in self.posterior.blocks or [self.names]]

    def in_tasks[T](self, function: Callable[..., T], n_samples: int, rng: np.random.Generator) -> Iterator[T]:
        """`function(posterior, theta, x, rng)` for successive groups of rows, each with random numbers of its own."""
        groups = self.posterior.tasks(len(self.theta), n_samples)
        pairs = zip(groups, rng.spawn(len(groups)), strict=True)
        return shared(
            [partial(function, self.posterior, self.theta[rows], pick_rows(self.x, rows), own) for rows, own in pairs]
        )

    def prior_cdf(self, theta: Array) -> Array:
        """The prior's CDF of each parameter, as far as these simulations show it."""
        n = len(self.prior_draws)
        levels = (np.arange(n) + 0.5) / n
        columns = [np.interp(theta[..., j], values, levels) for j, values in enumerate(self._sorted_draws.T)]
        return np.stack(columns, axis=-1)

    @cached_property
    def _sorted_draws(self) -> Array:
        return np.sort(self.prior_draws, axis=0)


def held_out_for(estimator: Any, theta: Any, x: Any) -> HeldOut:
    """The simulations as a test of an estimator, or of the model behind a `Posterior`."""
    given = estimator if isinstance(estimator, Posterior) and not estimator.trials else None
    return HeldOut.read(model_of(estimator, theta), theta, x, given)


def _is_at(fixed: Mapping[str, float], theta: Array, names: list[str]) -> bool:
    """Whether there are `fixed` values, and every row of θ has them."""
    return bool(fixed) and all(np.allclose(theta[:, names.index(name)], value) for name, value in fixed.items())


def _is_from_proposal(model: Model, theta: Array) -> bool:
    """Whether θ is likelier under the proposal than under the prior."""
    if model.proposal is None or model.amortized.prior_draws(1, np.random.default_rng(0)) is None:
        return False
    under_proposal = model.amortized.log_prior(theta[None]).sum()
    under_prior = model.posterior.log_prior(theta[None]).sum()
    return bool(under_proposal > under_prior)


def _answered(posterior: AmortizedPosterior, x: Any, rows: Array) -> Array:
    """The `rows` that get draws. Through its public methods an estimator gives NaN beyond its simulations."""
    is_answered = finite_rows(posterior.all_draws(pick_rows(x, rows), 1, None))
    if not is_answered.all():
        is_left_out = np.isin(np.arange(len(x)), rows[~is_answered])
        warn(
            f"The estimator has no posterior for {name_rows(is_left_out)} of x, so the diagnostic is for the other "
            f"{is_answered.sum():,}. Make sure that they all come from the prior and simulator of the fit.",
            UnusualObservationWarning,
        )
    return rows[is_answered]
