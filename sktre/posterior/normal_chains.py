"""Gibbs chains for a `NormalModel`. Each step draws

τ ← G / (R + nδ²/2)                                G ~ gamma(a)
δ ← τ0 (μ0 − x̄) / (nτ + τ0) + N / √(nτ + τ0)       N ~ normal(0, 1)
"""

from typing import Any

import numpy as np

from sktre.data.validation import Array
from sktre.posterior.normal_model import NormalModel

_FEW_CHAINS = 40  # below this, a loop over Python floats beats NumPy across the chains


def run_chains(model: NormalModel, delta: Array, normals: Array, gammas: Array) -> tuple[Array, Array]:
    """μ and τ, `(n_steps, n_chains)`, from noise of that shape. `model` and the first `delta` are `(n_chains,)`."""
    terms = (delta, model.n, model.rate, model.pull, normals, gammas)
    if len(delta) < _FEW_CHAINS:
        runs = []
        for chain in range(len(delta)):
            floats = [term[..., chain].tolist() for term in terms]
            runs.append(_steps(model.mu_precision, *floats))
        deltas, taus = np.array(runs).transpose(1, 2, 0)
    else:
        deltas, taus = np.array(_steps(model.mu_precision, *terms))
    return model.mean + deltas, taus


def _steps(
    prior_precision: float, delta: Any, n: Any, rate: Any, pull: Any, normals: Any, gammas: Any
) -> tuple[list[Any], list[Any]]:
    """The steps of one chain on floats, or of many on arrays."""
    deltas = []
    taus = []
    half_n = n / 2
    for normal, gamma in zip(normals, gammas, strict=True):
        tau = gamma / (rate + half_n * delta * delta)
        precision = n * tau + prior_precision
        delta = pull / precision + normal * precision**-0.5
        deltas.append(delta)
        taus.append(tau)
    return deltas, taus
