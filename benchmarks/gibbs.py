"""Gibbs draws beside a plain NumPy loop: `python benchmarks/gibbs.py`."""

import timeit
from functools import partial

import numpy as np

from sktre import GibbsNormalSampler


def plain_loop(data: np.ndarray, n_samples: int) -> np.ndarray:
    rng, draws, mu = np.random.default_rng(0), np.empty((n_samples, 2)), data.mean()
    for step in range(n_samples):
        tau = rng.gamma(len(data) / 2, 2 / np.sum((data - mu) ** 2))
        mu = rng.normal(data.mean(), 1 / np.sqrt(len(data) * tau))
        draws[step] = mu, tau
    return draws


for size, n_samples in (20, 10_000), (1000, 100_000):
    data = np.random.default_rng(0).normal(170, 7, size)
    ours, plain = (
        min(timeit.repeat(partial(f, data, n_samples), number=1, repeat=3))
        for f in (GibbsNormalSampler().sample, plain_loop)
    )
    print(f"{size} values, {n_samples:,} draws: {ours * 1e3:.1f} ms, plain loop {plain * 1e3:.0f} ms")
