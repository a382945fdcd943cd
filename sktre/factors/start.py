"""The least-squares start: a ridge regression of each coordinate on x and the earlier ones.

    z_j = features(x) · slope_j + intercept_j + z_<j · coupling_j + scale_j e_j

The network works on the residuals e of this fit, so a sharp posterior under a wide prior is no harder
to learn than a broad one, and float32 is enough for it.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np

from sktre._backend import like, namespace
from sktre._saving import learned
from sktre.data.validation import Array
from sktre.factors.mixture import Mixture
from sktre.parameters.axes import DiscreteAxis
from sktre.parameters.transform import Transform

type Features = Callable[[slice], Array]

_MOST_AXES = 600
_MOST_SHRINKAGE = 0.6
_FOLDS = 10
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
    def fit(
        cls, transform: Transform, features: Features, z: Array, chunks: list[slice], twins: Array | None = None
    ) -> tuple[Self, Array]:
        """Fit ridge regressions. `features` takes one of `chunks`, and rows with equal `twins` share a θ.

        Also returns the part of each row's centre that is due to x, as if that row and its twins had been left out.
        Otherwise a wide x would teach the network to trust the fit too much.
        """
        n, d = z.shape
        z_mean = z.mean(axis=0)
        mean, variances, axes, cross = _principal_axes(features, z, chunks)
        ridge = _Ridge.fit(variances, cross, (z - z_mean).T @ (z - z_mean), n)

        def scores(chunk: slice) -> Array:
            return (features(chunk) - mean) @ axes

        labels, groups = np.unique(np.arange(n) if twins is None else twins, return_inverse=True)
        if 1 < len(labels) < n:
            best, residual = _leave_groups_out(scores, z - z_mean, chunks, groups % _FOLDS)
        else:
            best, residual = _leave_one_out(scores, z - z_mean, chunks, ridge)

        contrast = _chosen(ridge.contrast, best)
        coupling = np.eye(d) - contrast
        slope = axes @ _chosen(ridge.slope, best)
        intercept = z_mean @ contrast - mean @ slope
        centre = z @ contrast - residual
        scale = _residual_scale(transform, z, residual)

        # Least squares shrinks toward the middle as a normal prior would. A uniform one truncates instead.
        is_bounded = [axis.bounded for axis in transform.axes]
        shrinkage = np.minimum(scale**2, _MOST_SHRINKAGE)
        stretch = np.where(is_bounded, 1 / (1 - shrinkage), 1)
        start = cls(slope * stretch, intercept * stretch, coupling * stretch, scale * stretch**0.5)
        return start, centre * stretch

    @property
    def n_columns(self) -> int:
        return len(self.scale)

    def row_scale(self, position: int, encoding: Array) -> None:
        """All rows share `scale`."""

    def locate(self, z: Array, centre: Array) -> tuple[Array, None]:
        """Each coordinate's centre for one point a row, from the part `centre` that is due to x."""
        return centre + z @ self.coupling, None

    def centre(self, features: Array) -> Array:
        """The part of the centre that is due to x. The methods below find it in the first columns of `encoding`."""
        return features @ self.slope + self.intercept

    def conditional_centre(self, position: int, encoding: Array, z: Array) -> Array:
        """The centre at `position` for the n·m rows of `z`, `(n, m, d)`."""
        centre = encoding[:, position, None] + z[..., :position] @ like(self.coupling[:position, position], z)
        return centre.clip(-_FARTHEST, _FARTHEST).ravel()

    def residuals(self, encoding: Array, z: Array) -> Array:
        """The residuals of the leading coordinates `z`, `(n, m, k)`."""
        k = z.shape[-1]
        # With the coordinate first, every operation runs along a long axis.
        xp = namespace(z)
        contrast = like(((np.eye(k) - self.coupling[:k, :k]) / self.scale[:k]).T, z)
        residuals = (contrast @ xp.moveaxis(z, 2, 0).reshape(k, z.shape[0] * z.shape[1])).reshape(k, *z.shape[:2])
        residuals -= (encoding[:, :k] / like(self.scale[:k], z)).T[..., None]
        return xp.moveaxis(residuals, 0, 2)

    def proposal(self, transform: Transform, position: int, encoding: Array, z: Array) -> Mixture:
        """The regression's normal for the coordinate at `position`."""
        axis = transform.axes[position]
        centre = np.clip(self.conditional_centre(position, encoding, z), -axis.limit, axis.limit)
        return Mixture.normal(axis, centre, float(self.scale[position]))


class _Ridge(NamedTuple):
    """Regressions of each centred z_j on p uncorrelated scores and on z_<j, under each of the k penalties.

    Their residuals are `z @ contrast − scores @ slope`.
    """

    shrinkage: Array  # (k, p)
    contrast: Array  # (k, d, d)
    slope: Array  # (k, p, d)
    log_evidence: Array  # (k, d), if the rows are independent

    @classmethod
    def fit(cls, variances: Array, cross: Array, total: Array, n: int) -> Self:
        """From sums over n rows: of the scores' squares, of their products with z, and of z's with itself."""
        shrinkage = 1 / (variances + n * _PENALTIES[:, None])
        # What each penalty leaves unexplained; a Cholesky factor then conditions on the earlier z.
        identity = np.eye(len(total))
        unexplained = total - (cross.T * shrinkage[:, None]) @ cross + 1e-13 * n * identity
        spread, basis = np.linalg.eigh(unexplained)
        positive_definite = (basis * np.maximum(spread, 1e-13 * n)[:, None]) @ basis.mT
        roots = np.linalg.cholesky(positive_definite)
        norms = np.diagonal(roots, axis1=1, axis2=2)
        contrast = np.triu(np.linalg.inv(roots).mT * norms[:, None], 1) + identity
        slope = shrinkage[..., None] * (cross @ contrast)
        complexity = np.log1p(variances / (n * _PENALTIES[:, None])).sum(axis=1)
        log_evidence = -(n - 1) * np.log(norms) - complexity[:, None] / 2
        return cls(shrinkage, contrast, slope, log_evidence)


def _residual_scale(transform: Transform, z: Array, residual: Array) -> Array:
    """The sd of each coordinate's residual. A discrete value is spread over its cell, however well x predicts it."""
    cell_widths = np.zeros(z.shape[1])
    for j, axis in enumerate(transform.axes):
        if isinstance(axis, DiscreteAxis):
            cell_widths[j] = np.median(np.diff(axis.edges)[axis.cell(z[:, j])])
    variance = (residual**2).mean(axis=0) + np.minimum(cell_widths, 2) ** 2 / 24
    return np.clip(np.sqrt(variance), 1e-9, 1.25)


def _chosen(matrices: Array, best: Array) -> Array:
    """Column j of `matrices[best[j]]`, for each j."""
    return matrices[best, :, np.arange(len(best))].T


def _leave_one_out(scores: Features, z: Array, chunks: list[slice], ridge: _Ridge) -> tuple[Array, Array]:
    """The penalties of highest evidence, and each row's residuals under a fit to the other rows."""
    best = ridge.log_evidence.argmax(axis=0)
    residuals = []
    for chunk in chunks:
        part = scores(chunk)
        residual = z[chunk] @ _chosen(ridge.contrast, best) - part @ _chosen(ridge.slope, best)
        leverage = part**2 @ ridge.shrinkage[best].T + 1 / len(z)
        residuals.append(residual / np.maximum(1 - leverage, 1e-12))
    return best, np.concatenate(residuals)


def _leave_groups_out(scores: Features, z: Array, chunks: list[slice], folds: Array) -> tuple[Array, Array]:
    """The penalties that best predict other `folds`, and each row's residuals under a fit to the other folds.

    The evidence would count twins as independent, and so reward a fit that has learned their θ by heart.
    """

    def columns(chunk: slice) -> Array:
        return np.column_stack([np.ones(len(z[chunk])), scores(chunk), z[chunk]])

    def products(chunk: slice) -> Array:
        table = columns(chunk)
        parts = (table[folds[chunk] == fold] for fold in range(folds.max() + 1))
        return np.stack([part.T @ part for part in parts])

    grams = np.asarray(sum(map(products, chunks)))
    maps = [_residual_maps(grams.sum(axis=0) - gram, z.shape[1]) for gram in grams]
    squared_errors = [(own * (gram @ own)).sum(axis=1) for own, gram in zip(maps, grams, strict=True)]
    best = np.sum(squared_errors, axis=0).argmin(axis=0)
    residuals = np.empty(z.shape)
    for chunk in chunks:
        table = columns(chunk)
        for fold, own in enumerate(maps):
            rows = folds[chunk] == fold
            residuals[chunk][rows] = table[rows] @ _chosen(own, best)
    return best, residuals


def _residual_maps(gram: Array, d: int) -> Array:
    """From the sums of products of rows (1, scores, z), the maps from such a row to its residuals: `(k, ·, d)`."""
    n = gram[0, 0]
    mean = gram[0, 1:] / n
    centred = gram[1:, 1:] - n * np.outer(mean, mean)
    variances, axes = np.linalg.eigh(centred[:-d, :-d])
    keep = variances > 1e-13 * variances.max(initial=1.0)
    ridge = _Ridge.fit(variances[keep], axes[:, keep].T @ centred[:-d, -d:], centred[-d:, -d:], n)
    linear = np.concatenate([-axes[:, keep] @ ridge.slope, ridge.contrast], axis=1)
    return np.concatenate([-(mean @ linear)[:, None], linear], axis=1)


def _principal_axes(features: Features, z: Array, chunks: list[slice]) -> tuple[Array, Array, Array, Array]:
    """The features' mean, their sums of squares along their principal axes, the axes, and the sums with z."""
    n = len(z)
    mean = np.sum([features(chunk).sum(axis=0) for chunk in chunks], axis=0) / n

    def centred(basis: Array | None = None) -> Iterator[Array]:
        for chunk in chunks:
            part = features(chunk) - mean
            yield part if basis is None else part @ basis

    basis = None
    if len(mean) > _MOST_AXES:  # only the leading axes, by two rounds of subspace iteration
        basis = np.random.default_rng(0).normal(size=(len(mean), min(n, _MOST_AXES)))
        for _ in range(2):
            image = sum(part.T @ (part @ basis) for part in centred())
            basis = np.linalg.qr(image).Q
    variances, axes = np.linalg.eigh(sum(part.T @ part for part in centred(basis)))
    if basis is not None:
        axes = basis @ axes
    keep = variances > 1e-13 * variances.max(initial=1.0)
    cross = np.sum([part.T @ z[chunk] for part, chunk in zip(centred(), chunks, strict=True)], axis=0)
    return mean, variances[keep], axes[:, keep], axes[:, keep].T @ cross
