"""Estimate the density of two half moons, beside a kernel estimate."""

from sklearn.datasets import make_moons
from sklearn.neighbors import KernelDensity

from sktre import RatioDensity

train, test = (make_moons(2000, noise=0.08, random_state=seed)[0] for seed in (0, 1))

density = RatioDensity(random_state=0).fit(train)
for name, model in ("RatioDensity", density), ("KernelDensity", KernelDensity(bandwidth=0.05).fit(train)):
    print(f"{name:14} mean log density of new points: {model.score_samples(test).mean():.3f}")
print(density.sample(3, random_state=0))
