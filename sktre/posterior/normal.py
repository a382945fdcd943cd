"""The exact posterior of a normal's mean μ and precision τ, under independent normal and gamma priors.

With δ = μ − x̄, the rate R = ½ Σ(x − x̄)² + 1/β and the shape a = n/2 + α:

    δ | τ  ~  normal with precision nτ + τ0 and mean τ0 (μ0 − x̄) / (nτ + τ0)
    τ | δ  ~  gamma with shape a and rate R + nδ²/2

Working with δ keeps every digit of data that lie far from zero. A row of `x` is (n, x̄, Σ(x − x̄)²).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import gammaincinv, ndtri, xlogy

from sktre._random import even_uniforms
from sktre._saving import learned
from sktre.data.validation import Array, as_rows, name_rows
from sktre.posterior.amortized import AmortizedPosterior
from sktre.sampling.chebyshev import Panels, between, fit_panels
from sktre.sampling.density import ChebyshevDensity

_STEPS_AT_ONCE = 2**18
_FEW_CHAINS = 40  # below this, a loop over Python floats beats NumPy across the chains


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
        steps = -(-n_samples // self.n_chains)
        for rows in np.array_split(
            x, min(len(x), 1 + len(x) * (n_samples + self.n_chains * self.burn_in) // _STEPS_AT_ONCE)
        ):
            if rng is None:
                yield self._exact_draws(rows, np.tile(even_uniforms(n_samples, 2), (len(rows), 1, 1))), n_samples
                continue
            chains = self.chains(rows, self.burn_in + steps, rng)[:, :, self.burn_in :]
            draws = chains.transpose(0, 2, 1, 3).reshape(len(rows), -1, 2)[:, :n_samples]
            # Where prior and data conflict there are two modes, and a chain may never cross between them.
            if (split := np.ptp(self._stationary_points(rows, 0), axis=1) > 0).any():
                draws[split] = self._exact_draws(rows[split], rng.random((split.sum(), n_samples, 2)))
            yield draws, n_samples

    def chains(self, x: Array, n_steps: int, rng: np.random.Generator) -> Array:
        """Gibbs chains from their first step: `(n_rows, n_chains, n_steps, 2)`."""
        n, mean, shape, rate, pull = (np.repeat(column[:, 0], self.n_chains) for column in self._terms(x))
        normals, gammas = rng.standard_normal((n_steps, len(n))), rng.standard_gamma(shape, (n_steps, len(n)))
        if self.mu is not None or self.tau is not None:
            tau = (
                gammas / (rate + n * (self.mu - mean) ** 2 / 2)
                if self.mu is not None
                else np.full_like(gammas, self.tau)
            )
            mu = self._mu_given(tau, normals, n, mean, pull)
        else:
            scattered = 3 * np.sqrt(rate / shape / n) * rng.standard_normal(len(n))
            delta = (
                np.repeat(self._best_delta(x, 0), self.n_chains) + scattered
                if self.start is None
                else np.tile(self.start, len(x)) - mean
            )
            terms = (delta, n, rate, pull, normals, gammas)
            if len(n) < _FEW_CHAINS:
                runs = [_gibbs(self.mu_precision, *(term[..., c].tolist() for term in terms)) for c in range(len(n))]
                delta, tau = np.array(runs).transpose(1, 2, 0)
            else:
                delta, tau = np.array(_gibbs(self.mu_precision, *terms))
            mu = mean + delta
        return np.stack([mu.T, tau.T], axis=-1).reshape(len(x), self.n_chains, n_steps, 2)

    def pool(self, x: Array, n_samples: int, rng: np.random.Generator) -> tuple[Array, float]:
        n, means, squares = x.T
        mean = means[0] + n @ (means - means[0]) / n.sum()
        ((draws, ess),) = self.draws(
            np.array([[n.sum(), mean, squares.sum() + n @ (means - mean) ** 2]]), n_samples, rng
        )
        return draws[0], ess

    @np.errstate(all="ignore")  # an absurd θ overflows, and has no density
    def log_prob(self, theta: Array, x: Array) -> Array:
        self.check_proper(x)
        (n, mean, shape, rate, pull), mu, tau = self._terms(x), theta[..., 0], theta[..., 1]
        possible, tau = tau > 0, np.where(tau > 0, tau, 1.0)
        for fixed, given in ((self.mu, mu), (self.tau, tau)):
            possible &= fixed is None or np.isclose(given, fixed, rtol=1e-6, atol=0)
        if self.mu is not None:
            return np.where(
                possible, stats.gamma.logpdf(tau, shape, scale=1 / (rate + n * (self.mu - mean) ** 2 / 2)), -np.inf
            )
        precision = n * tau + self.mu_precision
        log_prob = stats.norm.logpdf(mu - mean, pull / precision, precision**-0.5)
        if self.tau is None:
            log_tau = self._log_tau_density(np.log(tau * rate / shape), x) - np.log(tau)
            log_prob += log_tau - self._log_tau_panels(x).log_integral[:, None]
        return np.where(possible & ~np.isnan(log_prob), log_prob, -np.inf)

    @np.errstate(all="ignore")
    def log_ratios(self, theta: Array, x: Array, per_factor: bool) -> Array:
        if not self.has_proper_prior:
            raise ValueError(
                "log_ratio needs a proper prior, but this one is flat. "
                "Set mu_precision and tau_shape above 0, and tau_scale below infinity."
            )
        log_prob = self.log_prob(theta, x)
        return (log_prob - np.where(log_prob > -np.inf, self.log_prior(theta), 0))[..., None]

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
        n, mean, shape, rate, pull = self._terms(x)
        if self.tau is not None:
            return np.hstack([self._mu_given(self.tau, 0, n, mean, pull), self.tau + 0 * n])
        delta = self._best_delta(x, 1)[:, None] if self.mu is None else self.mu - mean
        return np.hstack([mean + delta, np.maximum(shape - 1, 0) / (rate + n * delta**2 / 2)])

    def prior_draws(self, n: int, rng: np.random.Generator) -> Array | None:
        """None where the prior is flat."""
        if not self.has_proper_prior:
            return None
        mu = rng.normal(self.mu_mean, self.mu_precision**-0.5, n) if self.mu is None else np.full(n, self.mu)
        return np.column_stack(
            [mu, rng.gamma(self.tau_shape, self.tau_scale, n) if self.tau is None else np.full(n, self.tau)]
        )

    @property
    def has_proper_prior(self) -> bool:
        proper_tau = self.tau is not None or (self.tau_shape > 0 and self.tau_scale < np.inf)
        return proper_tau and (self.mu is not None or self.mu_precision > 0)

    def marginal_of_mu(self, x: Array) -> Any:
        n, mean, shape, rate, pull = (column.item() for column in self._terms(x))
        if self.tau is not None:
            return stats.norm(self._mu_given(self.tau, 0, n, mean, pull), (n * self.tau + self.mu_precision) ** -0.5)
        if not self.mu_precision:
            return stats.t(2 * shape - 1, mean, np.sqrt(rate / (shape - 0.5) / n))
        reach = min(
            9 * self.mu_precision**-0.5, np.sqrt(rate / n) * np.sqrt(np.expm1(min(40 / max(shape - 0.5, 0.1), 400)) * 2)
        )

        def log_density(mu: Array) -> Array:
            return -self.mu_precision * (mu - self.mu_mean) ** 2 / 2 - shape * np.log1p(
                n * (mu - mean) ** 2 / (2 * rate)
            )

        return ChebyshevDensity(
            log_density, (min(mean, self.mu_mean) - reach, max(mean, self.mu_mean) + reach), log=True
        )

    def marginal_of_tau(self, x: Array) -> Any:
        n, mean, shape, rate, _ = (column.item() for column in self._terms(x))
        if self.mu is not None:
            return stats.gamma(shape, scale=1 / (rate + n * (self.mu - mean) ** 2 / 2))
        if not self.mu_precision:
            return stats.gamma(shape - 0.5, scale=1 / rate)
        top = stats.gamma.isf(1e-15, shape, scale=1 / rate)
        return ChebyshevDensity(
            lambda tau: self._log_tau_density(np.log(tau * rate / shape), x)[0] - np.log(tau), (0, top), log=True
        )

    def check_proper(self, x: Array) -> None:
        n, mean, shape, rate, _ = self._terms(x)
        flat_mean = self.mu is None and not self.mu_precision
        improper = (rate + (0 if self.mu is None else n * (self.mu - mean) ** 2) == 0) | (flat_mean & (shape <= 0.5))
        if self.tau is None and improper.any():
            raise ValueError(
                f"The posterior is improper in {name_rows(improper[:, 0])}: the data are one value, or have no spread. "
                "Give tau a proper prior with tau_shape and tau_scale, or fix it with tau=."
            )

    def _terms(self, x: Array) -> tuple[Array, Array, Array, Array, Array]:
        """n, x̄, a, R and τ0 (μ0 − x̄), as columns."""
        n, mean, squares = x.T[..., None]
        return (
            n,
            mean,
            n / 2 + self.tau_shape,
            squares / 2 + 1 / self.tau_scale,
            self.mu_precision * (self.mu_mean - mean),
        )

    def _mu_given(self, tau: Any, normals: Any, n: Any, mean: Any, pull: Any) -> Any:
        precision = n * tau + self.mu_precision
        return mean + (pull / precision + normals / precision**0.5) if self.mu is None else self.mu + 0 * precision

    def _exact_draws(self, x: Array, u: Array) -> Array:
        """Independent draws: τ from its marginal, then μ given τ."""
        n, mean, shape, rate, pull = self._terms(x)
        if self.tau is not None:
            tau = np.full(u.shape[:2], self.tau, float)
        elif self.mu is not None:
            tau = gammaincinv(shape, u[..., 1]) / (rate + n * (self.mu - mean) ** 2 / 2)
        else:
            tau = np.exp(self._log_tau_panels(x).ppf(u[..., 1])) * shape / rate
        return np.stack([self._mu_given(tau, ndtri(u[..., 0]), n, mean, pull), tau], axis=-1)

    def _log_tau_density(self, t: Array, x: Array) -> Array:
        """The unnormalised log density of t = log(τ R / a), with μ integrated out. Rows run down `t`."""
        n, mean, shape, rate, pull = self._terms(x)
        data_precision = n * np.exp(t) * shape / rate
        conflict = pull * (self.mu_mean - mean) * data_precision / (data_precision + self.mu_precision)
        return shape * (t - np.expm1(t)) - (np.log(data_precision + self.mu_precision) + conflict) / 2

    def _log_tau_panels(self, x: Array) -> Panels:
        n, mean, shape, rate, _ = self._terms(x)
        tail = shape - (0 if self.mu_precision else 0.5)
        lowest = -np.log1p(n * (self.mu_mean - mean) ** 2 / (2 * rate)) if self.mu_precision else 0
        low, high = lowest - 9 / tail**0.5 - np.minimum(36 / tail, 300), np.log1p(9 / shape**0.5 + 36 / shape)
        edges = np.linspace(low[:, 0], high[:, 0], 9, axis=1)
        return fit_panels(
            lambda t, rows: self._log_tau_density(t.T, x[rows]).T, *between(edges), tol=1e-11, max_panels=64
        )

    def _stationary_points(self, x: Array, power: int) -> Array:
        """Where the density of δ, with the shape a − `power`, is level: `(n_rows, 3)`, repeated if only one."""
        if not self.mu_precision or self.mu is not None or self.tau is not None:
            return np.zeros((len(x), 3))
        n, mean, shape, rate, _ = (column[:, 0] for column in self._terms(x))
        gap, spread = self.mu_mean - mean, 2 * rate / n
        # (δ − gap)(δ² + spread) + 2 (a − power) δ / τ0 = 0, through its companion matrix.
        companion = np.tile(np.eye(3, k=-1), (len(x), 1, 1))
        companion[:, 0] = np.column_stack(
            [gap, -spread - 2 * np.maximum(shape - power, 0) / self.mu_precision, gap * spread]
        )
        roots = np.linalg.eigvals(companion)
        real = np.take_along_axis(roots.real, np.abs(roots.imag).argmin(axis=1)[:, None], axis=1)
        return np.where(roots.imag == 0, roots.real, real)

    def _best_delta(self, x: Array, power: int) -> Array:
        (n, mean, shape, rate, _), points = self._terms(x), self._stationary_points(x, power)
        cost = self.mu_precision * (points + mean - self.mu_mean) ** 2 / 2 + xlogy(
            np.maximum(shape - power, 0), rate + n * points**2 / 2
        )
        return points[np.arange(len(x)), cost.argmin(axis=1)]


def _gibbs(
    prior_precision: float, delta: Any, n: Any, rate: Any, pull: Any, normals: Any, gammas: Any
) -> tuple[list[Any], list[Any]]:
    """The steps of one chain on floats, or of many on arrays."""
    deltas, taus, half_n = [], [], n / 2
    for normal, gamma in zip(normals, gammas, strict=True):
        tau = gamma / (rate + half_n * delta * delta)
        precision = n * tau + prior_precision
        delta = pull / precision + normal * precision**-0.5
        deltas.append(delta)
        taus.append(tau)
    return deltas, taus
