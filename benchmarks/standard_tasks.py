"""The ten tasks of Lueckmann et al., "Benchmarking Simulation-Based Inference" (2021).

The simulators are written from the paper's definitions. Observations, reference posteriors and the
design matrix are read from the authors' wheel: `pip download --no-deps sbibm==1.1.0`.
"""

import io
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.random import Generator
from scipy import special, stats

from sktre import Prior

Array = np.ndarray


@dataclass
class Task:
    prior: Any
    simulate: Callable[[Array, Generator], Array]
    folder: str
    observation_file: str = "observation.csv"

    def pairs(self, n: int, seed: int) -> tuple[Array, Array]:
        theta = Prior(self.prior).sample(n, random_state=seed)
        return theta, self.simulate(theta, np.random.default_rng(seed))


def two_moons(theta: Array, rng: Generator) -> Array:
    angle, radius = rng.uniform(-np.pi / 2, np.pi / 2, len(theta)), rng.normal(0.1, 0.01, len(theta))
    shift = np.column_stack([-np.abs(theta.sum(axis=1)), theta[:, 1] - theta[:, 0]]) / np.sqrt(2)
    return np.column_stack([radius * np.cos(angle) + 0.25, radius * np.sin(angle)]) + shift


def gaussian_linear(theta: Array, rng: Generator) -> Array:
    return rng.normal(theta, np.sqrt(0.1))


def gaussian_mixture(theta: Array, rng: Generator) -> Array:
    return rng.normal(theta, rng.choice([1.0, 0.1], (len(theta), 1)))


def slcp(theta: Array, rng: Generator) -> Array:
    sds = theta[:, 2:4] ** 2
    covariance = sds[:, :, None] * sds[:, None, :]
    covariance[:, [0, 1], [1, 0]] *= np.tanh(theta[:, 4:])
    root = np.linalg.cholesky(covariance + 1e-6 * np.eye(2))
    return (theta[:, None, :2] + rng.normal(size=(len(theta), 4, 2)) @ root.mT).reshape(-1, 8)


def slcp_distractors(theta: Array, rng: Generator) -> Array:
    fixed = np.random.RandomState(42)
    centres = [15 * fixed.normal(size=92) for _ in range(20)]
    roots = [3 * (np.tril(fixed.normal(size=(92, 92))) + np.diag(np.exp(fixed.normal(size=92)))) for _ in centres]
    permutation = fixed.permutation(100)
    noise = rng.normal(size=(len(theta), 92)) / np.sqrt(rng.chisquare(2, (len(theta), 1)) / 2)
    component = rng.integers(20, size=len(theta))
    for k, (centre, root) in enumerate(zip(centres, roots, strict=True)):
        noise[component == k] = centre + noise[component == k] @ root.T
    return np.hstack([slcp(theta, rng), noise])[:, permutation]


def solve(rate: Callable[[Array], Array], state: Array, interval: float, steps: int) -> Array:
    """Ten states, `interval` apart, by the classical Runge-Kutta method: `(variables, n, 10)`."""
    path, h = [state], interval / steps
    for _ in range(9):
        for _ in range(steps):
            k1 = rate(state)
            k2 = rate(state + h / 2 * k1)
            k3 = rate(state + h / 2 * k2)
            state = state + h / 6 * (k1 + 2 * k2 + 2 * k3 + rate(state + h * k3))
        path.append(state)
    return np.stack(path, axis=-1)


def sir(theta: Array, rng: Generator) -> Array:
    beta, gamma = theta.T

    def rate(logs: Array) -> Array:
        susceptible, infected = np.exp(logs)
        return np.array([-beta * infected, beta * susceptible - gamma])

    start = np.log([[1 - 1e-6], [1e-6]]) * np.ones(len(theta))
    return rng.binomial(1000, np.exp(solve(rate, start, 17, 68)[1]).clip(max=1))


def lotka_volterra(theta: Array, rng: Generator) -> Array:
    alpha, beta, gamma, delta = theta.T

    def rate(logs: Array) -> Array:
        prey, predators = np.exp(logs)
        return np.array([alpha - beta * predators, delta * prey - gamma])

    logs = np.hstack(solve(rate, np.log([[30.0], [1.0]]) * np.ones(len(theta)), 2.1, 105))
    return rng.lognormal(logs.clip(np.log(1e-10), np.log(1e4)), 0.1)


def glm_prior() -> Any:
    difference = np.eye(9) - np.eye(9, k=-1)
    smoother = difference @ difference + np.diag(np.sqrt(np.arange(9) / 9))
    precision = np.diag(np.r_[0.5, np.zeros(9)])
    precision[1:, 1:] = smoother.T @ smoother
    return stats.multivariate_normal(np.zeros(10), np.linalg.inv(precision))


def read(wheel: Path, folder: str, name: str) -> io.BytesIO:
    with zipfile.ZipFile(wheel) as archive:
        return io.BytesIO(archive.read(f"sbibm/tasks/{folder}/files/{name}"))


def observation(wheel: Path, task: Task, number: int) -> tuple[Array, Array]:
    """Observation `number`, from 1 to 10, and the reference draws from its posterior."""
    x = read(wheel, task.folder, f"num_observation_{number}/{task.observation_file}")
    draws = read(wheel, task.folder, f"num_observation_{number}/reference_posterior_samples.csv.bz2")
    return pd.read_csv(x).to_numpy()[0], pd.read_csv(draws, compression="bz2").to_numpy()


def read_tensors(wheel: Path, task: str, name: str) -> Any:
    """They are in an old format, which torch reads only as a full pickle. That trusts the wheel's code."""
    return torch.load(read(wheel, task, name), weights_only=False)


def load_tasks(wheel: Path) -> dict[str, Task]:
    design = read_tensors(wheel, "bernoulli_glm", "design_matrix.pt").double().numpy()

    def spikes(theta: Array, rng: Generator) -> Array:
        return rng.binomial(1, special.expit(theta @ design.T))

    def box(edge: float, d: int) -> list[Any]:
        return [stats.uniform(-edge, 2 * edge)] * d

    rates = [stats.lognorm(0.5, scale=np.exp(mean)) for mean in (-0.125, -3, -0.125, -3)]
    return {
        "two_moons": Task(box(1, 2), two_moons, "two_moons"),
        "gaussian_linear": Task([stats.norm(0, np.sqrt(0.1))] * 10, gaussian_linear, "gaussian_linear"),
        "gaussian_linear_uniform": Task(box(1, 10), gaussian_linear, "gaussian_linear_uniform"),
        "gaussian_mixture": Task(box(10, 2), gaussian_mixture, "gaussian_mixture"),
        "slcp": Task(box(3, 5), slcp, "slcp"),
        "slcp_distractors": Task(box(3, 5), slcp_distractors, "slcp", "observation_distractors.csv"),
        "bernoulli_glm": Task(glm_prior(), lambda theta, rng: spikes(theta, rng) @ design, "bernoulli_glm"),
        "bernoulli_glm_raw": Task(glm_prior(), spikes, "bernoulli_glm", "observation_raw.csv"),
        "sir": Task([stats.lognorm(0.5, scale=0.4), stats.lognorm(0.2, scale=0.125)], sir, "sir"),
        "lotka_volterra": Task(rates, lotka_volterra, "lotka_volterra"),
    }
