"""The runs near the data: by their θ for the likelihood's side, and by their x for the posterior's."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from sktre.data.rows import evenly_spaced
from sktre.data.validation import Array, finite_rows
from sktre.features.dependence import relevant_columns
from sktre.features.repeats import RepeatPooling
from sktre.features.scaling import ColumnScaler
from sktre.sequential.proposal import Proposal
from sktre.sequential.region import Region

_NEAR = 0.98  # of the region's runs, whose distance from the data counts as near
_SLACK = 1.1
_FARTHEST = 8.0  # sds of one column
_SAMPLE_VALUES = 2**22


@dataclass(frozen=True)
class Neighbourhood:
    """All the runs, drawn from `design`. `x` is `(n, p)` with NaN where one failed, and `observed` is `(1, p)`.

    `is_condition` marks the columns that the experimenter sets.
    """

    z: Array
    x: Array
    observed: Array
    is_condition: Array
    design: Proposal
    region: Region

    def without(self, columns: Array) -> Self:
        x, observed, is_condition = (
            np.delete(part, columns, -1) for part in (self.x, self.observed, self.is_condition)
        )
        return replace(self, x=x, observed=observed, is_condition=is_condition) if len(columns) else self

    @cached_property
    def succeeded(self) -> Array:
        return finite_rows(self.x)

    @cached_property
    def in_region(self) -> Array:
        return self.region.contains(self.z)

    @cached_property
    def by_theta(self) -> Array:
        return self.in_region & self.succeeded

    @cached_property
    def by_x(self) -> Array:
        """No farther from the data than the region's runs commonly are, wherever their θ lies."""
        return self.distance <= _SLACK * np.quantile(self.distance[self.by_theta], _NEAR)

    @cached_property
    def distance(self) -> Array:
        """Of each run's x from the data, squared."""
        scaler = ColumnScaler.fit(self.x[self.by_theta])
        apart = np.abs(scaler(self.x[self.succeeded]) - scaler(self.observed)).clip(max=_FARTHEST)
        distance = np.full(len(self.x), np.inf)
        distance[self.succeeded] = (apart**2).sum(axis=1)
        return distance

    @cached_property
    def scored_columns(self) -> Array:
        """Those that vary, less the conditions. If few depend on θ and the rest are no series, then only those."""
        is_scored = (ColumnScaler.fit(self.x[self.by_theta], may_warp=False).gain > 0) & ~self.is_condition
        some = np.flatnonzero(self.succeeded)
        some = some[evenly_spaced(len(some), max(_SAMPLE_VALUES // len(is_scored), 200))]
        relevant = relevant_columns(self.x[some], self.z[some]) & is_scored
        if 0 < relevant.sum() <= is_scored.sum() / 4:
            pooling = RepeatPooling.find(self.x[some], self.z[some], relevant)
            if pooling is None or pooling.layout is not None:
                return np.flatnonzero(relevant)
        return np.flatnonzero(is_scored)
