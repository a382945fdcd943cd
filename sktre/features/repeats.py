"""Find the columns of x that are repeated measurements, and pool them into statistics that ignore their order.

Repeats agree, within noise, in their distribution and in how they depend on θ.
"""

from typing import Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from sktre._saving import learned
from sktre.data.validation import Array
from sktre.features.dependence import levels, parameter_scores

_SHAPE_BANDS = 10
_LARGEST_GROUP = 8
_LEAST_REPEATS = 3
_MOST_SCATTERED = 128
_LIMIT = 5  # standard errors


@learned("repeat_pooling")
class RepeatPooling:
    """Each repeat is `len(origin)` adjacent columns, unless `layout` lists them: `(repeats, size)`.

    With a `layout`, the `others` columns are passed on as they are.
    """

    layout: Array | None
    others: Array
    origin: Array
    unit: Array
    least_sd: Array

    @classmethod
    def find(cls, x: Array, z: Array, relevant: Array) -> Self | None:
        """Repeats that fill the row, or else repeats anywhere among the `relevant` columns."""
        # A column's products with these give its mean, and how it depends on θ.
        partners = np.column_stack([np.ones(len(z), np.float32), parameter_scores(z)])
        layout = None
        others = np.arange(0)
        if size := _adjacent_size(x, partners):
            repeats = x.reshape(len(x), -1, size)
        else:
            columns = np.flatnonzero(relevant)
            layout = _scattered_layout(x, partners, columns)
            if layout is None:
                return None
            repeats = x[:, layout]
            others = np.setdiff1d(columns, layout)
        low, origin, high = np.quantile(repeats[:, 0].astype(float), [0, 0.5, 1], axis=0)
        unit = np.where(high > low, high / 2 - low / 2, 1)
        sd = _rescaled(repeats, origin, unit).std(axis=1)
        least_sd = np.where(sd > 1e-12, sd, 1).min(axis=0) / 2
        return cls(layout, others, origin, unit, least_sd)

    @property
    def n_essential(self) -> int:
        """How many leading statistics are the other columns, the means, the sds and the correlations."""
        size = len(self.origin)
        return len(self.others) + 2 * size + size * (size - 1) // 2

    def __call__(self, x: Array) -> Array:
        repeats = x.reshape(len(x), -1, len(self.origin)) if self.layout is None else x[:, self.layout]
        values = np.ascontiguousarray(_rescaled(repeats, self.origin, self.unit).mT)
        return np.hstack([x[:, self.others], *self._moments(values), *self._order_statistics(values)])

    def _moments(self, values: Array) -> list[Array]:
        """The means, log sds and Fisher-transformed correlations of `values`, `(n, size, repeats)`."""
        mean = values.mean(axis=-1)
        sd = np.maximum(values.std(axis=-1), self.least_sd)
        white = (values - mean[..., None]) / sd[..., None]
        first, second = np.triu_indices(len(self.origin), 1)
        correlation = (white @ white.mT)[:, first, second] / values.shape[-1]
        return [mean, np.log(sd), np.arctanh(correlation * (1 - 1e-9))]

    def _order_statistics(self, values: Array) -> list[Array]:
        """The shape, as means of bands of the sorted values; then the median, the spread and the extremes."""
        count = values.shape[-1]
        ordered = np.sort(values, axis=-1)
        median = (ordered[..., count // 2] + ordered[..., (count - 1) // 2]) / 2
        quartile_range = np.maximum(ordered[..., -1 - count // 4] - ordered[..., count // 4], self.least_sd)
        starts = np.unique(np.arange(_SHAPE_BANDS) * count // _SHAPE_BANDS)
        bands = np.add.reduceat(ordered, starts, axis=-1) / np.diff(starts, append=count)
        shape = np.arcsinh((bands - median[..., None]) / quartile_range[..., None])
        return [shape.reshape(len(values), -1), median, np.log(quartile_range), ordered[..., 0], ordered[..., -1]]


def _rescaled(repeats: Array, origin: Array, unit: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.clip((repeats - origin) / unit, -1e100, 1e100)  # so that squares stay finite


def _adjacent_size(x: Array, partners: Array) -> int:
    """The number of adjacent columns that make one repeat, if the whole row looks like repeats; else 0."""
    for size in range(1, min(_LARGEST_GROUP, x.shape[1] // _LEAST_REPEATS) + 1):
        if x.shape[1] % size:
            continue
        repeats = x.reshape(len(x), -1, size)
        some = np.unique(np.linspace(0, repeats.shape[1] - 1, 8).astype(int))
        repeats = repeats[:, some]
        ranks = levels(repeats.reshape(-1, size)).reshape(repeats.shape)
        values = np.concatenate([ranks, ranks**2], axis=-1)
        differences = (values - values.mean(axis=1, keepdims=True)).reshape(len(x), -1)
        noise = np.sqrt((partners**2).T @ differences**2)
        if noise.any() and (np.abs(partners.T @ differences) <= _LIMIT * noise).all():
            return size
    return 0


def _scattered_layout(x: Array, partners: Array, columns: Array) -> Array | None:
    """Sort `columns` into kinds that behave alike, and match equally large kinds up by how they vary together."""
    if not _LEAST_REPEATS <= len(columns) <= _MOST_SCATTERED:
        return None
    ranks = levels(x[:, columns].reshape(-1, 1)).reshape(len(x), -1)
    kinds = _kinds(ranks, partners)
    sizes = np.array([len(kind) for kind in kinds])
    columns_by_size = np.bincount(sizes, sizes * (sizes >= _LEAST_REPEATS))
    count = columns_by_size.argmax()
    if count < _LEAST_REPEATS:
        return None
    first, *others = [np.array(kind) for kind in kinds if len(kind) == count][:_LARGEST_GROUP]

    def deviations(kind: Array) -> Array:
        return ranks[:, kind] - ranks[:, kind].mean(axis=1, keepdims=True)

    def matched(kind: Array) -> Array:
        own = deviations(kind)
        anchor = deviations(first)
        together = sum(((anchor * partner[:, None]).T @ own) ** 2 for partner in partners.T)
        _, order = linear_sum_assignment(together, maximize=True)
        return kind[order]

    return columns[np.column_stack([first, *map(matched, others)])]


def _kinds(ranks: Array, partners: Array) -> list[list[int]]:
    """Groups of columns whose products with the `partners` all agree within noise."""
    values = np.stack([ranks.T, ranks.T**2], axis=1)
    signatures = values @ partners
    noise = np.sqrt((values - values.mean(axis=-1, keepdims=True)) ** 2 @ partners**2)
    kinds: list[list[int]] = []
    for j in range(ranks.shape[1]):
        tolerance = _LIMIT * np.hypot(noise, noise[j])
        alike = (np.abs(signatures - signatures[j]) <= tolerance).all(axis=(1, 2))
        for kind in kinds:
            if alike[kind].all():
                kind.append(j)
                break
        else:
            kinds.append([j])
    return kinds
