"""The least-squares start: z_j ≈ a linear function of (x, z_<j), give or take `scale[j]`.

The network works on the residuals of this fit, so a sharp posterior under a wide prior is no harder
to learn than a broad one, and float32 is enough for it.
"""

from collections.abc import Callable, Iterator
from typing import Self

import numpy as np

from sktre._saving import learned
from sktre.data.validation import Array
from sktre.factors.backend import like
from sktre.factors.mixture import Mixture
from sktre.parameters.axes import DiscreteAxis
from sktre.parameters.space import Space

_MOST_AXES = 600
_MOST_SHRINKAGE = 0.6
_FARTHEST = 20.0  # only an absurd observation puts a centre this far out
_PENALTIES = np.geomspace(1e-14, 1e4, 55)  # per row of standardised features


@learned("linear_start")
class LinearStart:
    """The centre of z is `features @ slope + intercept + z @ coupling`, with `coupling` strictly upper."""

    slope: Array
    intercept: Array
    coupling: Array
    scale: Array

    @classmethod
    def fit(cls, space: Space, features: Callable[[slice], Array], z: Array, chunks: list[slice]) -> tuple[Self, Array]:
        """Fit ridge regressions, each with the penalty of highest evidence. `features` takes one of `chunks`.

        Also returns the part of each row's centre that is due to x, as if that row had been left out.
        Otherwise a wide x would teach the network to trust the fit too much.
        """
        n, d = z.shape
        mean, variances, axes, cross = _principal_axes(features, z, chunks)
        z_mean = z.mean(axis=0)
        total = (z - z_mean).T @ (z - z_mean)

        # What each penalty leaves unexplained; a Cholesky factor then conditions on the earlier z.
        shrinkage = 1 / (variances + n * _PENALTIES[:, None])
        left = total - (cross.T * shrinkage[:, None]) @ cross + 1e-13 * n * np.eye(d)
        spread, basis = np.linalg.eigh(left)
        roots = np.linalg.cholesky((basis * np.maximum(spread, 1e-13 * n)[:, None]) @ basis.mT)
        complexity = np.log1p(variances / (n * _PENALTIES[:, None])).sum(axis=1)
        cost = 2 * (n - 1) * np.log(np.diagonal(roots, axis1=1, axis2=2)) + complexity[:, None]
        best = cost.argmin(axis=0)

        contrast = np.stack([np.linalg.inv(roots[k])[j] * roots[k, j, j] for j, k in enumerate(best)], axis=1)
        coupling = np.triu(-contrast, 1)
        contrast = np.eye(d) - coupling
        slope = axes @ (shrinkage[best].T * (cross @ contrast))
        intercept = z_mean @ contrast - mean @ slope

        centre = np.concatenate([features(chunk) @ slope for chunk in chunks]) + intercept
        leverage = np.concatenate([((features(c) - mean) @ axes) ** 2 @ shrinkage[best].T for c in chunks])
        residual = (z @ contrast - centre) / np.maximum(1 - leverage - 1 / n, 1e-12)
        centre = z @ contrast - residual
        # A discrete value is spread over its cell, however well x predicts it.
        cells = [
            np.median(np.diff(a.edges)[a.cell(z[:, j])]) if isinstance(a, DiscreteAxis) else 0
            for j, a in enumerate(space.axes)
        ]
        scale = np.sqrt((residual**2).mean(axis=0) + np.minimum(cells, 2) ** 2 / 24)
        scale = np.clip(scale, 1e-9, 1.25)
        # Least squares shrinks toward the middle as a normal prior would. A uniform one truncates instead.
        stretch = np.where([axis.bounded for axis in space.axes], 1 / (1 - np.minimum(scale**2, _MOST_SHRINKAGE)), 1)
        return cls(slope * stretch, intercept * stretch, coupling * stretch, scale * stretch**0.5), centre * stretch

    def centre(self, features: Array) -> Array:
        """The part of the centre that is due to x. The methods below find it in the first columns of `code`."""
        return features @ self.slope + self.intercept

    def conditional_centre(self, position: int, code: Array, z: Array) -> Array:
        """The centre at `position` for the n·m rows of `z`, `(n, m, d)`."""
        centre = code[:, position, None] + z[..., :position] @ like(self.coupling[:position, position], z)
        return centre.clip(-_FARTHEST, _FARTHEST).ravel()

    def residuals(self, code: Array, z: Array) -> Array:
        """The residuals of the leading coordinates `z`, `(n, m, k)`."""
        k = z.shape[-1]
        return (z - code[:, None, :k] - z @ like(self.coupling[:k, :k], z)) / like(self.scale[:k], z)

    def guide(self, space: Space, position: int, code: Array, z: Array) -> Mixture:
        axis = space.axes[position]
        centre = np.clip(self.conditional_centre(position, code, z), -axis.limit, axis.limit)
        return Mixture.normal(axis, centre, float(self.scale[position]))


def _principal_axes(
    features: Callable[[slice], Array], z: Array, chunks: list[slice]
) -> tuple[Array, Array, Array, Array]:
    """The features' mean, their sums of squares along their principal axes, the axes, and the sums with z."""
    n = len(z)
    mean = np.sum([features(chunk).sum(axis=0) for chunk in chunks], axis=0) / n

    def centred(basis: Array | None = None) -> Iterator[Array]:
        return (features(chunk) - mean if basis is None else (features(chunk) - mean) @ basis for chunk in chunks)

    basis = None
    if len(mean) > _MOST_AXES:  # only the leading axes, by two rounds of subspace iteration
        basis = np.random.default_rng(0).normal(size=(len(mean), min(n, _MOST_AXES)))
        for _ in range(2):
            basis = np.linalg.qr(sum(part.T @ (part @ basis) for part in centred()))[0]
    variances, axes = np.linalg.eigh(sum(part.T @ part for part in centred(basis)))
    axes = axes if basis is None else basis @ axes
    keep = variances > 1e-13 * variances.max(initial=1.0)
    cross = sum(part.T @ z[chunk] for part, chunk in zip(centred(), chunks, strict=True))
    return mean, variances[keep], axes[:, keep], axes[:, keep].T @ cross
