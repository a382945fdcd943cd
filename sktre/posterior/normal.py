"""The exact posterior of a normal's mean μ and precision τ, under independent normal and gamma priors.

    p(μ, τ | x) ∝ τ^(n/2) exp(−τ Σ(x − μ)² / 2) p(μ) p(τ)

Either may be fixed, and the other is then conjugate. A row of `x` is (n, x̄, Σ(x − x̄)²). The algebra is in
`normal_model.py`, the Gibbs steps are in `normal_chains.py`, and the integrals in `normal_marginals.py`.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import gammaincinv, ndtri

from sktre._random import even_uniforms
from sktre._saving import learned
from sktre.data.messages import name_rows
from sktre.data.validation import Array, as_rows
from sktre.posterior.amortized import AmortizedPosterior
from sktre.posterior.normal_chains import run_chains
from sktre.posterior.normal_marginals import mu_marginal, tau_log_prob, tau_marginal, tau_quantiles
from sktre.posterior.normal_model import NormalModel

_STEPS_AT_ONCE = 2**18


@learned("normal_statistics")
class NormalStatistics:
    """Reads each data set as its size, mean and sum of squares: the one pass over the data."""

    def __call__(self, x: Any, name: str) -> Array:
        data = as_rows(x, name)
        if isinstance(data, list):
            return np.vstack([self(row.ravel(), name) for row in data])
        is_column = name == "x_obs" and data.shape[1:] == (1,)
        if data.ndim < 2 or is_column:
            data = data.reshape(1, -1)
        if not data.size or data[0].size != max(data.shape[1:]):
            raise ValueError(f"{name} must hold one-dimensional data, one set per row; got shape {data.shape}.")
        data = data.reshape(len(data), -1)
        with np.errstate(invalid="ignore", over="ignore"):
            shifted = data - data[:, :1]  # exact zeros where there is no spread
            mean = data[:, 0] + shifted.mean(axis=1)
            squares = shifted.var(axis=1) * data.shape[1]
        return np.column_stack([np.full(len(data), data.shape[1]), mean, squares])

    def feature_names(self, names: list[str] | None) -> list[str]:
        return ["size", "mean", "sum of squares"]


@learned("normal_posterior")
class NormalPosterior(AmortizedPosterior):
    mu_mean: float
    mu_precision: float
    tau_shape: float
    tau_scale: float
    mu: float | None
    tau: float | None
    n_chains: int
    burn_in: int
    start: Array | None  # μ for each chain

    def draws(self, x: Array, n_samples: int, rng: np.random.Generator | None) -> Iterator[tuple[Array, float]]:
        self.check_proper(x)
        n_steps = len(x) * (n_samples + self.n_chains * self.burn_in)
        n_groups = min(len(x), 1 + n_steps // _STEPS_AT_ONCE)
        for rows in np.array_split(x, n_groups):  # the groups decide which random numbers each row gets
            if rng is None:
                u = np.tile(even_uniforms(n_samples, 2), (len(rows), 1, 1))
                yield self._exact_draws(rows, u), n_samples
            else:
                yield self._gibbs_draws(rows, n_samples, rng), n_samples

    def chains(self, x: Array, n_steps: int, rng: np.random.Generator) -> Array:
        """Gibbs chains from their first step: `(n_rows, n_chains, n_steps, 2)`."""
        row_of_chain = np.repeat(np.arange(len(x)), self.n_chains)
        model = self._model(x).take((row_of_chain, 0))
        normals = rng.standard_normal((n_steps, len(row_of_chain)))
        gammas = rng.standard_gamma(model.shape, normals.shape)
        if self.mu is not None:
            tau = gammas / model.rate_given(self.mu - model.mean)
            mu = np.full_like(tau, self.mu)
        elif self.tau is not None:
            tau = np.full_like(gammas, self.tau)
            mu = model.mu_given(tau, normals)
        else:
            mu, tau = run_chains(model, self._first_deltas(x, rng), normals, gammas)
        return np.stack([mu.T, tau.T], axis=-1).reshape(len(x), self.n_chains, n_steps, 2)

    def sufficient_row(self, x: Array) -> Array:
        sizes, means, squares = x.T
        mean = means[0] + sizes @ (means - means[0]) / sizes.sum()
        total_squares = squares.sum() + sizes @ (means - mean) ** 2
        return np.array([[sizes.sum(), mean, total_squares]])

    @np.errstate(all="ignore")  # an absurd θ overflows, and has no density
    def log_prob(self, theta: Array, x: Array) -> Array:
        self.check_proper(x)
        model = self._model(x)
        mu, tau = np.moveaxis(theta, -1, 0)
        possible = tau > 0
        tau = np.where(possible, tau, 1.0)
        if self.mu is not None:
            possible &= np.isclose(mu, self.mu, rtol=1e-6, atol=0)
            log_prob = stats.gamma.logpdf(tau, model.shape, scale=1 / model.rate_given(self.mu - model.mean))
            return np.where(possible, log_prob, -np.inf)
        precision = model.precision_given(tau)
        log_prob = stats.norm.logpdf(mu - model.mean, model.pull / precision, precision**-0.5)
        if self.tau is None:
            log_prob += tau_log_prob(model, tau)
        else:
            possible &= np.isclose(tau, self.tau, rtol=1e-6, atol=0)
        return np.where(possible & ~np.isnan(log_prob), log_prob, -np.inf)

    @np.errstate(all="ignore")
    def log_ratios(self, theta: Array, x: Array, per_factor: bool) -> Array:
        if not self.has_proper_prior:
            raise ValueError(
                "log_ratio needs a proper prior, but this one is flat. "
                "Set mu_precision and tau_shape above 0, and tau_scale below infinity."
            )
        log_prob = self.log_prob(theta, x)
        log_prior = np.where(log_prob > -np.inf, self.log_prior(theta), 0)
        return (log_prob - log_prior)[..., None]

    @np.errstate(all="ignore")
    def log_prior(self, theta: Array) -> Array:
        """Up to a constant where the prior is flat."""
        mu, tau = np.moveaxis(theta, -1, 0)
        log_prior = np.zeros(theta.shape[:2])
        if self.mu is None and self.mu_precision:
            log_prior += stats.norm.logpdf(mu, self.mu_mean, self.mu_precision**-0.5)
        if self.tau is None and self.tau_shape > 0 and self.tau_scale < np.inf:
            log_prior += stats.gamma.logpdf(tau, self.tau_shape, scale=self.tau_scale)
        elif self.tau is None:
            log_prior += np.where(tau > 0, (self.tau_shape - 1) * np.log(tau) - tau / self.tau_scale, -np.inf)
        return log_prior

    def modes(self, x: Array, draws: Array) -> Array:
        model = self._model(x)
        if self.tau is not None:
            mu = model.mu_given(self.tau, 0)
            return np.hstack([mu, np.full_like(mu, self.tau)])
        exponent = np.maximum(model.shape - 1, 0)
        delta = model.best_delta(exponent) if self.mu is None else self.mu - model.mean
        return np.hstack([model.mean + delta, exponent / model.rate_given(delta)])

    def prior_draws(self, n: int, rng: np.random.Generator) -> Array | None:
        """None where the prior is flat."""
        if not self.has_proper_prior:
            return None
        mu = rng.normal(self.mu_mean, self.mu_precision**-0.5, n) if self.mu is None else np.full(n, self.mu)
        tau = rng.gamma(self.tau_shape, self.tau_scale, n) if self.tau is None else np.full(n, self.tau)
        return np.column_stack([mu, tau])

    @property
    def has_proper_prior(self) -> bool:
        proper_tau = self.tau is not None or (self.tau_shape > 0 and self.tau_scale < np.inf)
        return proper_tau and (self.mu is not None or self.mu_precision > 0)

    def marginal_of_mu(self, x: Array) -> Any:
        """For the one row of `x`."""
        model = self._model(x).take((0, 0))
        if self.tau is None:
            return mu_marginal(model)
        return stats.norm(model.mu_given(self.tau, 0), model.precision_given(self.tau) ** -0.5)

    def marginal_of_tau(self, x: Array) -> Any:
        """For the one row of `x`."""
        model = self._model(x).take((0, 0))
        if self.mu is None:
            return tau_marginal(model)
        return stats.gamma(model.shape, scale=1 / model.rate_given(self.mu - model.mean))

    def check_proper(self, x: Array) -> None:
        if self.tau is not None:
            return
        model = self._model(x)
        improper = model.rate_given(0 if self.mu is None else self.mu - model.mean) == 0
        if self.mu is None and not self.mu_precision:
            improper |= model.shape <= 0.5  # integrating out a flat μ takes a half from the shape
        if improper.any():
            raise ValueError(
                f"The posterior is improper in {name_rows(improper[:, 0])}: the data are one value, or have no spread. "
                "Give tau a proper prior with tau_shape and tau_scale, or fix it with tau=."
            )

    def _model(self, x: Array) -> NormalModel:
        n, mean, squares = x.T[..., None]
        shape = n / 2 + self.tau_shape
        rate = squares / 2 + 1 / self.tau_scale
        return NormalModel(self.mu_mean, self.mu_precision, n, mean, shape, rate)

    def _first_deltas(self, x: Array, rng: np.random.Generator) -> Array:
        """μ − x̄ at the start of each row's chains, flattened. By default it is scattered about the mode."""
        model = self._model(x)
        scatter = 3 * np.sqrt(model.rate / model.shape / model.n) * rng.standard_normal((len(x), self.n_chains))
        if self.start is None:
            return (model.best_delta(model.shape) + scatter).ravel()
        return (self.start - model.mean).ravel()

    def _gibbs_draws(self, x: Array, n_samples: int, rng: np.random.Generator) -> Array:
        n_steps = math.ceil(n_samples / self.n_chains)
        chains = self.chains(x, self.burn_in + n_steps, rng)[:, :, self.burn_in :]
        draws = chains.transpose(0, 2, 1, 3).reshape(len(x), -1, 2)[:, :n_samples]
        if self.mu is None and self.tau is None:
            bimodal = self._model(x).has_two_modes()  # a chain may never cross between them
            if bimodal.any():
                draws[bimodal] = self._exact_draws(x[bimodal], rng.random((bimodal.sum(), n_samples, 2)))
        return draws

    def _exact_draws(self, x: Array, u: Array) -> Array:
        """Independent draws from uniforms `(n_rows, m, 2)`: τ from its marginal, then μ given τ."""
        model = self._model(x)
        if self.mu is not None:
            tau = gammaincinv(model.shape, u[..., 1]) / model.rate_given(self.mu - model.mean)
            return np.stack([np.full_like(tau, self.mu), tau], axis=-1)
        tau = tau_quantiles(model, u[..., 1]) if self.tau is None else np.full(u.shape[:2], self.tau, float)
        return np.stack([model.mu_given(tau, ndtri(u[..., 0])), tau], axis=-1)
