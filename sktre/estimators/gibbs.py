"""Gibbs sampling for normal data: the exact answer against which the learned estimators can be tested.

x_i ~ N(μ, 1/τ),   μ ~ N(mu_mean, 1/mu_precision),   τ ~ gamma(tau_shape, scale tau_scale)
"""

from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import stats
from sklearn.utils import Tags

from sktre._random import Seed, stream
from sktre.data.observer import Observer
from sktre.data.validation import Array, as_numbers, check_choice, check_count
from sktre.estimators.base import PosteriorEstimator
from sktre.model import Model
from sktre.parameters.prior import Prior
from sktre.posterior.estimates import check_draws
from sktre.posterior.normal import NormalPosterior, NormalStatistics


class GibbsNormalSampler(PosteriorEstimator):
    """The posterior of the mean μ and the precision τ of normal data. Nothing needs fitting.

    A row of `x` is one data set, and θ has the columns (μ, τ), of which a fixed one is constant.
    The default priors are the flat limit, which suits data on any scale. If prior and data conflict so
    much that μ has two modes, `sample` draws from the exact marginals, since a chain would keep to one.

    Parameters
    ----------
    mu_mean, mu_precision : float, default=0
        The normal prior of μ.
    tau_shape, tau_scale : float, default=0 and inf
        The gamma prior of τ.
    mu, tau : float, optional
        A known value for one of the two.
    n_chains : int, default=4
    burn_in : int, default=50
        Steps to drop from the start of each chain.
    mu_start : float or one per chain, optional
        Where the chains begin; each step draws τ and then μ. By default they are scattered about the mode.

    Examples
    --------
    >>> from sktre import GibbsNormalSampler
    >>> heights = [171, 168, 180, 175, 162, 177, 169, 174]
    >>> GibbsNormalSampler().sample(heights, 4000, random_state=0).mean(axis=0).round(1)
    array([172.,   0.])
    """

    __module__ = "sktre"

    def __init__(
        self,
        *,
        mu_mean: float = 0,
        mu_precision: float = 0,
        tau_shape: float = 0,
        tau_scale: float = float("inf"),
        mu: float | None = None,
        tau: float | None = None,
        n_chains: int = 4,
        burn_in: int = 50,
        mu_start: Any = None,
    ) -> None:
        self.mu_mean = mu_mean
        self.mu_precision = mu_precision
        self.tau_shape = tau_shape
        self.tau_scale = tau_scale
        self.mu = mu
        self.tau = tau
        self.n_chains = n_chains
        self.burn_in = burn_in
        self.mu_start = mu_start

    def fit(self, theta: Any = None, x: Any = None) -> Self:
        """Check the settings, and the simulations if any are given."""
        self._posterior()
        if theta is not None and x is not None:
            self.score(theta, x)
        return self

    def sample_chains(
        self, x_obs: Any, n_steps: int = 1000, random_state: Seed = None, *, keep_burn_in: bool = False
    ) -> Array:
        """The raw chains: `(n_chains, n_steps, 2)`, after `burn_in` further steps that `keep_burn_in` puts in front."""
        posterior, row = self._proper(x_obs)
        steps = check_draws(n_steps, posterior.n_chains, 2) + posterior.burn_in
        chains = posterior.chains(row, steps, stream(random_state, "sample"))[0]
        return chains if keep_burn_in else chains[:, posterior.burn_in :]

    def marginal(self, x_obs: Any, parameter: str = "mu") -> Any:
        """The exact marginal posterior of "mu" or "tau", with `pdf`, `cdf`, `ppf` and `rvs`."""
        unknown = [name for name in self.parameter_names_ if getattr(self, name) is None]
        check_choice(parameter, unknown, "parameter")
        posterior, row = self._proper(x_obs)
        return posterior.marginal_of_mu(row) if parameter == "mu" else posterior.marginal_of_tau(row)

    @property
    def model_(self) -> Model:  # type: ignore[override]
        """Made from the settings, since there is nothing to learn."""
        return Model(Observer(None, NormalStatistics()), self._posterior(), ("mu", "tau"), True, (0, 1))

    @property
    def prior_(self) -> Prior | None:
        """None where the prior is flat, or a parameter is fixed."""
        if not self._posterior().has_proper_prior or self.mu is not None or self.tau is not None:
            return None
        mu = stats.norm(self.mu_mean, self.mu_precision**-0.5)
        tau = stats.gamma(self.tau_shape, scale=self.tau_scale)
        return Prior({"mu": mu, "tau": tau})

    def _proper(self, x_obs: Any) -> tuple[NormalPosterior, Array]:
        posterior = self._posterior()
        row = self.given(x_obs).features
        posterior.check_proper(row)
        return posterior, row

    def _posterior(self) -> NormalPosterior:
        self._check_numbers()
        n_chains = check_count(self.n_chains, "n_chains")
        return NormalPosterior(
            mu_mean=self.mu_mean,
            mu_precision=self.mu_precision,
            tau_shape=self.tau_shape,
            tau_scale=self.tau_scale,
            mu=self.mu,
            tau=self.tau,
            n_chains=n_chains,
            burn_in=check_count(self.burn_in, "burn_in", 0),
            start=self._start(n_chains),
        )

    def _check_numbers(self) -> None:
        for name, is_valid, wanted in (
            ("mu_mean", np.isfinite, "finite"),
            ("mu_precision", lambda v: 0 <= v < np.inf, "finite and not negative"),
            ("tau_shape", lambda v: 0 <= v < np.inf, "finite and not negative"),
            ("tau_scale", lambda v: v > 0, "positive"),
            ("mu", np.isfinite, "finite"),
            ("tau", lambda v: 0 < v < np.inf, "finite and positive"),
        ):
            value = getattr(self, name)
            if value is None and name in ("mu", "tau"):
                continue
            if not isinstance(value, Real) or not is_valid(float(value)):
                raise ValueError(f"{name} must be a number, {wanted}; got {value!r}.")
        if self.mu is not None and self.tau is not None:
            raise ValueError("With both mu and tau fixed there is nothing to infer. Leave one of them out.")

    def _start(self, n_chains: int) -> Array | None:
        if self.mu_start is None:
            return None
        start = as_numbers(self.mu_start, "mu_start")
        if start.shape not in ((), (n_chains,)) or not np.isfinite(start).all():
            raise ValueError(f"mu_start must be one finite number, or one for each of {n_chains} chains; got {start}.")
        return np.broadcast_to(start, n_chains)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.target_tags.required = False
        return tags
