"""A row as the amplitudes of waves, which are nearly independent in a stationary series or field (Whittle, 1953).

Both transforms are rotations, so a density stays as it is. The shape of a row is found from the data, since pixels
often come as flat columns.
"""

from typing import Self

import numpy as np
from scipy import fft

from sktre._saving import learned
from sktre.data.validation import Array


@learned("waves")
class Waves:
    """Hartley's transform if `is_periodic`, and else the cosine transform, of rows folded to `n_across` columns."""

    n_across: int
    is_periodic: bool

    @classmethod
    def fit(cls, residuals: Array) -> Self:
        """Those whose amplitudes, taken as independent normals, are the likeliest."""
        p = residuals.shape[1]
        rows = residuals / (np.abs(residuals).mean(axis=1, keepdims=True) + 1e-300)
        candidates = [cls(n, is_periodic) for n in range(1, p // 2 + 1) if p % n == 0 for is_periodic in (False, True)]
        return min(candidates, key=lambda waves: np.log(np.abs(waves(rows)).mean(axis=0) + 1e-300).sum())

    def __call__(self, rows: Array) -> Array:
        folded = rows.reshape(len(rows), -1, self.n_across)
        if not self.is_periodic:
            return fft.dctn(folded, axes=(1, 2), norm="ortho").reshape(rows.shape)
        amplitudes = fft.fft2(folded, norm="ortho")
        return (amplitudes.real - amplitudes.imag).reshape(rows.shape)

    def log_frequencies(self, p: int) -> Array:
        """For each amplitude, the log of its frequency down, across, and in all: `(3, p)`."""
        shape = (p // self.n_across, self.n_across)
        steps = np.indices(shape).reshape(2, p) / np.array(shape)[:, None]
        squares = np.sin(np.pi * steps / (1 if self.is_periodic else 2)) ** 2
        return np.log(np.vstack([squares, squares.sum(axis=0)]) + max(shape) ** -2.0)
