"""The exact marginals of a `NormalModel` in which μ and τ are both unknown.

    p(μ | x) ∝ exp(−τ0 (μ − μ0)² / 2) (1 + nδ² / 2R)^−a
    p(τ | x) ∝ τ^(a−1) exp(−Rτ) (nτ + τ0)^−½ exp(−½ τ0 (μ0 − x̄)² nτ / (nτ + τ0))

For τ0 = 0 they are a Student t and a gamma. Otherwise Chebyshev series normalise them. Those for many rows
work on t = log(τ R / a), whose mass lies near zero on any scale.
"""

from typing import Any

import numpy as np
from scipy import stats

from sktre.data.validation import Array
from sktre.posterior.normal_model import NormalModel
from sktre.sampling.chebyshev import Panels, between, fit_panels
from sktre.sampling.density import ChebyshevDensity


def mu_marginal(model: NormalModel) -> Any:
    """The distribution of μ, for a `model` whose terms are single numbers."""
    if not model.mu_precision:
        return stats.t(2 * model.shape - 1, model.mean, np.sqrt(model.rate / (model.shape - 0.5) / model.n))

    def log_density(mu: Array) -> Array:
        log_prior = -model.mu_precision * (mu - model.mu_mean) ** 2 / 2
        return log_prior - model.shape * np.log1p(model.n * (mu - model.mean) ** 2 / (2 * model.rate))

    # The density is negligible where either of its two terms has fallen by about 40 nats.
    prior_reach = 9 * model.mu_precision**-0.5
    fall = min(40 / max(model.shape - 0.5, 0.1), 400)
    data_reach = np.sqrt(model.rate / model.n) * np.sqrt(np.expm1(fall) * 2)
    reach = min(prior_reach, data_reach)
    low, high = sorted([model.mean, model.mu_mean])
    return ChebyshevDensity(log_density, (low - reach, high + reach), log=True)


def tau_marginal(model: NormalModel) -> Any:
    """The distribution of τ, for a `model` whose terms are single numbers."""
    if not model.mu_precision:
        return stats.gamma(model.shape - 0.5, scale=1 / model.rate)
    top = stats.gamma.isf(1e-15, model.shape, scale=1 / model.rate)
    return ChebyshevDensity(lambda tau: _log_tau_density(model, tau), (0, top), log=True)


def tau_log_prob(model: NormalModel, tau: Array) -> Array:
    """The normalised log density of `tau`, `(n_rows, m)`."""
    return _log_tau_density(model, tau) - _t_panels(model).log_integral[:, None]


def tau_quantiles(model: NormalModel, u: Array) -> Array:
    """The quantiles of τ at levels `u`, `(n_rows, m)`."""
    return np.exp(_t_panels(model).ppf(u)) * model.shape / model.rate


def _log_tau_density(model: NormalModel, tau: Array) -> Array:
    return _log_t_density(model, np.log(tau * model.rate / model.shape)) - np.log(tau)


def _log_t_density(model: NormalModel, t: Array) -> Array:
    """Unnormalised. The model's rows run down `t`."""
    data_precision = model.n * np.exp(t) * model.shape / model.rate
    precision = data_precision + model.mu_precision
    conflict = model.pull * model.gap * data_precision / precision
    return model.shape * (t - np.expm1(t)) - (np.log(precision) + conflict) / 2


def _t_panels(model: NormalModel) -> Panels:
    if model.mu_precision:
        tail_slope = model.shape
        lowest_mode = -np.log1p(model.n * model.gap**2 / (2 * model.rate))  # where μ sits at μ0
    else:
        tail_slope = model.shape - 0.5
        lowest_mode = 0
    # Nine standard deviations for the peak, and 36 nats for the exponential tails.
    low = lowest_mode - 9 / tail_slope**0.5 - np.minimum(36 / tail_slope, 300)
    high = np.log1p(9 / model.shape**0.5 + 36 / model.shape)
    edges = np.linspace(low[:, 0], high[:, 0], 9, axis=1)

    def log_density(t: Array, rows: Array) -> Array:
        return _log_t_density(model.take(rows), t.T).T

    return fit_panels(log_density, *between(edges), tol=1e-11, max_panels=64)
