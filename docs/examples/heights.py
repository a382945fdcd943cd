"""The mean μ and precision τ of heights: by Gibbs sampling, and learned from simulations alone."""

import numpy as np
from scipy import stats

from sktre import GibbsNormalSampler, Pipeline, Prior, Simulator, TelescopingRatioEstimator

heights = np.random.default_rng(1).normal(172, 6.5, 30).round()  # made up, in cm


def summarise(samples: np.ndarray) -> np.ndarray:
    return np.column_stack([samples.mean(axis=1), np.log(samples.var(axis=1))])


def simulate(theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return summarise(rng.normal(theta[:, :1], theta[:, 1:] ** -0.5, (len(theta), len(heights))))


gibbs = GibbsNormalSampler(mu_mean=170, mu_precision=0.01, tau_shape=2, tau_scale=0.015)
prior = Prior({"mu": stats.norm(170, 10), "tau": stats.gamma(2, scale=0.015)})
learned = Pipeline(
    [("simulate", Simulator(simulate, random_state=0)), ("posterior", TelescopingRatioEstimator(prior, random_state=0))]
)
learned.fit(prior.sample(10_000, random_state=0))

for name, model, data in ("Gibbs", gibbs, heights), ("learned", learned, summarise(heights[None])):
    mu, tau = model.sample(data, 100_000, random_state=0).T
    print(f"{name:8} E[mu] = {mu.mean():.2f}   E[tau] = {tau.mean():.4f}   P(tau > 0.025) = {(tau > 0.025).mean():.3f}")
