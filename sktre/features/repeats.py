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
        partners = np.column_stack([np.ones(len(z), np.float32), parameter_scores(z)])
        layout, others = None, np.arange(0)
        if size := _adjacent_size(x, partners):
            repeats = x.reshape(len(x), -1, size)
        elif (layout := _scattered_layout(x, partners, np.flatnonzero(relevant))) is not None:
            repeats, others = x[:, layout], np.setdiff1d(np.flatnonzero(relevant), layout)
        else:
            return None
        low, origin, high = np.quantile(repeats[:, 0].astype(float), [0, 0.5, 1], axis=0)
        unit = np.where(high > low, high / 2 - low / 2, 1)
        with np.errstate(over="ignore"):
            sd = np.clip((repeats - origin) / unit, -1e100, 1e100).std(axis=1)
        return cls(layout, others, origin, unit, np.where(sd > 1e-12, sd, 1).min(axis=0) / 2)

    @property
    def n_essential(self) -> int:
        """How many leading statistics are the other columns, the means, the sds and the correlations."""
        return len(self.others) + len(self.origin) * (len(self.origin) + 3) // 2

    def __call__(self, x: Array) -> Array:
        repeats = x.reshape(len(x), -1, len(self.origin)) if self.layout is None else x[:, self.layout]
        with np.errstate(over="ignore"):
            repeats = np.ascontiguousarray(np.clip((repeats - self.origin) / self.unit, -1e100, 1e100).mT)
        count, mean, sd = repeats.shape[-1], repeats.mean(axis=-1), np.maximum(repeats.std(axis=-1), self.least_sd)
        white, ordered = (repeats - mean[..., None]) / sd[..., None], np.sort(repeats, axis=-1)
        median = (ordered[..., count // 2] + ordered[..., (count - 1) // 2]) / 2
        quartile_range = np.maximum(ordered[..., -1 - count // 4] - ordered[..., count // 4], self.least_sd)
        starts = np.unique(np.arange(_SHAPE_BANDS) * count // _SHAPE_BANDS)
        bands = np.add.reduceat(ordered, starts, axis=-1) / np.diff(starts, append=count)
        first, second = np.triu_indices(len(self.origin), 1)
        correlation = np.arctanh((white @ white.mT)[:, first, second] / count * (1 - 1e-9))
        shape = np.arcsinh((bands - median[..., None]) / quartile_range[..., None]).reshape(len(x), -1)
        essential = [x[:, self.others], mean, np.log(sd), correlation]
        return np.hstack([*essential, shape, median, np.log(quartile_range), ordered[..., 0], ordered[..., -1]])


def _adjacent_size(x: Array, partners: Array) -> int:
    """The number of adjacent columns that make one repeat, if the whole row looks like repeats; else 0."""
    for size in range(1, min(_LARGEST_GROUP, x.shape[1] // _LEAST_REPEATS) + 1):
        if x.shape[1] % size:
            continue
        repeats = x.reshape(len(x), -1, size)
        repeats = repeats[:, np.unique(np.linspace(0, repeats.shape[1] - 1, 8).astype(int))]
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
    values = np.stack([ranks.T, ranks.T**2], axis=1)
    kinds: list[list[int]] = []
    signatures = values @ partners
    noise = np.sqrt((values - values.mean(axis=-1, keepdims=True)) ** 2 @ partners**2)
    for j in range(len(columns)):
        alike = (np.abs(signatures - signatures[j]) <= _LIMIT * np.hypot(noise, noise[j])).all(axis=(1, 2))
        kind = next((kind for kind in kinds if alike[kind].all()), None)
        kinds.append([j]) if kind is None else kind.append(j)
    sizes = np.array([len(kind) for kind in kinds])
    count = np.bincount(sizes, sizes * (sizes >= _LEAST_REPEATS)).argmax()
    if count < _LEAST_REPEATS:
        return None
    first, *others = [np.array(kind) for kind in kinds if len(kind) == count][:_LARGEST_GROUP]

    def deviations(kind: Array) -> Array:
        return ranks[:, kind] - ranks[:, kind].mean(axis=1, keepdims=True)

    def matched(kind: Array) -> Array:
        own, anchor = deviations(kind), deviations(first)
        together = sum(((anchor * partner[:, None]).T @ own) ** 2 for partner in partners.T)
        return kind[linear_sum_assignment(together, maximize=True)[1]]

    return columns[np.column_stack([first, *map(matched, others)])]
