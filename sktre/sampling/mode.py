"""Climb from the best draws to the mode, for many densities at once and without gradients from them.

    z ← z + t Σ ∇ log p(z)

Σ is the covariance of the draws, so t = 1 is Newton's step for a normal density. The gradient comes from central
differences, and each step takes the best of several t.
"""

from collections.abc import Callable

import numpy as np

from sktre.data.validation import Array

_STEP_LENGTHS = 2.0 ** np.arange(2, -6, -1)[:, None]
_N_STEPS = 16


def find_mode(log_density: Callable[[Array], Array], draws: Array, limits: Array) -> Array:
    """The highest point `(n, d)` within ±`limits`, from `draws` `(n, m, d)`, which also set the scale."""
    n, m, d = draws.shape
    centred = draws - draws.mean(axis=1, keepdims=True)
    covariance = centred.mT @ centred / m
    sd = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))[:, None] + 1e-12
    rows = np.arange(n)
    shrink = np.ones((n, 1, 1))  # of the probes and the steps, each time that a row fails to climb

    heights = log_density(draws)
    best = draws[rows, heights.argmax(axis=1)][:, None]
    height = heights.max(axis=1)
    for _ in range(_N_STEPS):
        offsets = 0.05 * shrink * sd * np.eye(d)
        probes = np.clip(best + np.concatenate([offsets, -offsets], axis=1), -limits, limits)
        probed = log_density(probes)
        finite = np.where(probed > -np.inf, probed, height[:, None])  # level beyond the support
        up, down = np.split(finite, 2, axis=1)
        slope = (up - down)[:, None] / (0.1 * shrink * sd)
        # A coordinate that presses on its limit stays there, and the others move as if it were fixed.
        slope[(np.abs(best) >= limits) & (slope * best > 0)] = 0

        newton = _STEP_LENGTHS * (slope @ covariance)
        uncorrelated = _STEP_LENGTHS * slope * sd**2  # these can slide along an edge
        steps = np.concatenate([newton, uncorrelated], axis=1)
        trials = np.clip(best + shrink**2 * steps, -limits, limits)

        points = np.concatenate([probes, trials], axis=1)
        heights = np.hstack([probed, log_density(trials)])
        gain = heights.max(axis=1) - height
        best[gain > 0, 0] = points[rows, heights.argmax(axis=1)][gain > 0]
        height = np.maximum(height, heights.max(axis=1))
        shrink[gain <= 1e-6] *= 0.4
        if (shrink < 0.1).all():
            break
    return best[:, 0]
