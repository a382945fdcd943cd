"""The best linear prediction of a stationary series at the times that it lacks, from all those that it has.

    E(z_missing | z_seen) ≈ C(missing, seen) C(seen, seen)⁻¹ z_seen

C is a part of a circulant matrix, so conjugate gradients solve it with FFTs, and for many models at once.
"""

import numpy as np
from scipy import fft
from scipy.sparse.linalg import LinearOperator, cg

from sktre.data.validation import Array

JITTER = 1e-7  # of the variance: a mean over two steps has none at the highest frequency

_TOLERANCE = 1e-5
_MOST_ITERATIONS = 300


def best_linear(covariance: Array, z: Array) -> Array:
    """Each row of `z`, which has mean zero, with its NaN predicted under that row of `covariance`."""
    n_models, length = z.shape
    seen = ~np.isnan(z[0])
    size = fft.next_fast_len(2 * length, real=True)
    spectrum = _spectrum(covariance, size)
    # Tapering keeps the spectrum positive, and its inverse is near enough to C⁻¹ to speed the solution up.
    inverse = 1 / _spectrum(covariance * (1 - np.arange(length) / length), size)

    def convolve(values: Array, by: Array) -> Array:
        padded = np.zeros((n_models, size))
        padded[:, :length][:, seen] = values.reshape(n_models, -1)
        return fft.irfft(fft.rfft(padded) * by, size)[:, :length]

    def among_seen(by: Array) -> LinearOperator:
        shape = (z[:, seen].size,) * 2
        return LinearOperator(shape, lambda values: convolve(values, by)[:, seen].ravel(), dtype=float)

    options = {"rtol": _TOLERANCE, "maxiter": _MOST_ITERATIONS, "M": among_seen(inverse)}
    weights, _ = cg(among_seen(spectrum), z[:, seen].ravel(), **options)
    return np.where(seen, z, convolve(weights, spectrum))


def _spectrum(covariance: Array, size: int) -> Array:
    return 2 * fft.rfft(covariance, size).real - (1 - JITTER) * covariance[:, :1]
