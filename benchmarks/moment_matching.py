"""The classical estimator for the sup-IG trawl with the published NIG: match moments within the prior's box."""

import numpy as np
from scipy import stats

from sktre.trawl import TrawlSimulator

LAGS = np.arange(1, 36)


def estimate(series: np.ndarray) -> np.ndarray:
    """(γ, η) by least squares on the autocorrelation, μ and σ as in the sample, and β from the skewness."""
    centred = series - series.mean(axis=1, keepdims=True)
    acf = (
        np.column_stack([(centred[:, lag:] * centred[:, :-lag]).mean(axis=1) for lag in LAGS])
        / centred.var(axis=1)[:, None]
    )
    axis = np.linspace(10, 20, 51)
    grid = np.array([[gamma, eta, 0, 1, 0] for gamma in axis for eta in axis])
    curves = TrawlSimulator().autocorrelation(grid, LAGS)
    best = grid[((curves**2).sum(axis=1) - 2 * acf @ curves.T).argmin(axis=1), :2]

    # The skewness rises with β and falls as 1/σ.
    sigma, betas = centred.std(axis=1).clip(0.5, 1.5), np.linspace(-5, 5, 201)
    skewness_at_unit_sd = [TrawlSimulator().marginal_law([10, 10, 0, 1, beta]).stats("s") for beta in betas]
    beta = np.interp(stats.skew(series, axis=1) * sigma, skewness_at_unit_sd, betas)
    return np.column_stack([best, series.mean(axis=1).clip(-1, 1), sigma, beta])
