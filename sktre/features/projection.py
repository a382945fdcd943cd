"""Compress many columns of x to the few linear combinations that carry what they say about θ.

Regress x on polynomials of z, which leaves residuals of covariance R. Under noise of that covariance, the
combinations R⁻¹ ∂E[x | z]/∂z are sufficient (Heavens, Jimenez and Lahav, 2000), and their averages over the prior
are so in a generalised linear model. The size of what they leave out tells the noise level, if θ holds it.
"""

from math import comb
from typing import Self

import numpy as np
from sklearn.covariance import ledoit_wolf
from sklearn.preprocessing import PolynomialFeatures

from sktre._saving import learned
from sktre.data.validation import Array
from sktre.features.scaling import ColumnScaler

_ROWS_PER_COLUMN = 60  # with fewer, combinations fitted to the training rows make the posterior overconfident
_MOST_TERMS = 300
_ROWS_PER_TERM = 12
_LEAST_SIGNAL = 0.03  # the variance of a combination's mean over that of its noise
_STEP = 0.01


@learned("projection")
class Projection:
    """The first `n_signals` of the combinations, and the log of the others' sum of squares."""

    scaler: ColumnScaler
    combinations: Array
    n_signals: int

    @classmethod
    def fit(cls, x: Array, z: Array) -> Self | None:
        """None where too little would be saved, or the rows are too few to tell."""
        (n, d), p = z.shape, x.shape[1]
        degrees = [k for k in range(1, 7) if comb(d + k, k) <= min(_MOST_TERMS, n // _ROWS_PER_TERM)]
        if not degrees or not d + 2 <= p <= n // _ROWS_PER_COLUMN:
            return None
        scaler, polynomials = ColumnScaler.fit(x, may_warp=False), PolynomialFeatures(degrees[-1]).fit(z)

        def terms(points: Array) -> Array:
            return polynomials.transform(2 * np.tanh(points / 3))

        basis, features = terms(z), scaler(x)
        features -= features.mean(axis=0)
        coefficients = np.linalg.lstsq(basis.T @ basis, basis.T @ features)[0]
        fitted = basis @ coefficients
        whitening = _whitening(features - fitted)
        directions, signal, _ = np.linalg.svd(whitening.T @ fitted.T @ fitted @ whitening / n, hermitian=True)
        chance = (np.sqrt(p) + np.sqrt(basis.shape[1])) ** 2 / n
        if (signal > _LEAST_SIGNAL + chance).sum() > d + 1:  # the mean bends through too many directions to keep all
            some = z[:1000]
            slopes = np.array([(terms(some + step) - terms(some)).mean(axis=0) for step in _STEP * np.eye(d)]) / _STEP
            directions, signal, _ = np.linalg.svd((slopes @ coefficients @ whitening).T)
            signal, chance = signal**2, (np.sqrt(p) + np.sqrt(d)) ** 2 / n
        n_signals = int((signal > _LEAST_SIGNAL + chance).sum())
        if not 0 < n_signals <= 0.6 * p:
            return None
        # What the signals predict of the other combinations is no misfit.
        signals, others = np.hsplit(whitening @ directions, [n_signals])
        others = others - signals @ np.linalg.lstsq(features @ signals, features @ others)[0]
        return cls(scaler, np.hstack([signals, others]), n_signals)

    def __call__(self, x: Array) -> Array:
        signals, others = np.hsplit(self.scaler(x) @ self.combinations, [self.n_signals])
        return np.column_stack([signals, np.log((others**2).sum(axis=1) + 1e-12)])


def _whitening(residuals: Array) -> Array:
    """W with WᵀRW = I, after Ledoit-Wolf shrinkage of the correlations in R."""
    sd = residuals.std(axis=0) + 1e-9
    correlation, _ = ledoit_wolf(residuals / sd, assume_centered=True)
    variances, axes = np.linalg.eigh(correlation)
    return axes / np.sqrt(np.maximum(variances, 1e-9)) / sd[:, None]
