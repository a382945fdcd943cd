"""One telescope against one classifier on the same simulations, with the information gained per factor."""

import numpy as np
from scipy import stats

from sktre import Prior, RatioEstimator, Simulator, TelescopingRatioEstimator

times = np.linspace(0, 3, 12)


def oscillate(theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    height, damping, frequency = theta.T[..., None]
    return rng.normal(height * np.exp(-damping * times) * np.cos(frequency * times), 0.1)


prior = Prior({"height": stats.uniform(1, 2), "damping": stats.uniform(0, 1), "frequency": stats.uniform(1, 3)})
simulator = Simulator(oscillate, random_state=0)
theta, new_theta = prior.sample(2000, random_state=0), prior.sample(100, random_state=1)
x, new_x = simulator.simulate(theta), simulator.simulate(new_theta)

for model in TelescopingRatioEstimator(prior, random_state=0), RatioEstimator(prior, random_state=0):
    gain = model.fit(theta, x).score(new_theta, new_x) - prior.log_prob(new_theta).mean()
    print(f"{type(model).__name__} gains {gain:.2f} nats. Mean logit by factor:")
    for block, share in zip(
        model.blocks_, model.log_ratio(new_theta, new_x, per_factor=True).mean(axis=0), strict=True
    ):
        print(f"  {', '.join(block)}: {share:.2f}")
