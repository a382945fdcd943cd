"""Simulations, read and checked once. Every split of their rows is made from this reading."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from sktre._random import stream
from sktre.data.messages import warn
from sktre.data.rows import evenly_spaced, pick_rows
from sktre.data.tables import align_rows, as_table, column_names
from sktre.data.validation import Array, Rows, as_indexable, as_theta, check_paired

_FEW_VALUES = 32
_N_LANDMARKS = 16
_CHANCE_MARGIN = 1.5  # how many times fewer distinct rows than the prior's own draws are no chance


class FailedRunsWarning(UserWarning):
    """Some simulations returned NaN or infinity, and were left out."""

    __module__ = "sktre"


class Distribution(Protocol):
    """A distribution of θ."""

    names: list[str]
    is_named: bool

    def sample(self, n: int, random_state: Any = None) -> Array: ...


@dataclass(frozen=True)
class Simulations:
    """Row i of `x` was simulated at row i of `theta`, whose columns are `names` where it or the prior has any.

    `x` is still as the user holds it: a table keeps its labels, and a file stays on disk. It is None until simulated.
    """

    theta: Array
    x: Any
    names: list[str] | None
    proposal: Distribution | None = None

    @classmethod
    def read(cls, theta: Any, x: Any, prior: Distribution | None, proposal: Distribution | None) -> Self:
        """θ is put in the order of `prior`, and was drawn from `proposal`. Either may be unknown."""
        theta = as_table(theta)
        if x is not None:
            x = align_rows(theta, as_table(x))
            x = x if isinstance(x, pd.DataFrame) and x.size else as_indexable(x, "x")
        names = prior.names if prior is not None and prior.is_named else column_names(theta)
        if prior is None:
            values = as_theta(theta, names)
        else:
            values = _as_parameters_of(prior, theta, x)
            if not prior.is_named and sorted(names or ()) == sorted(map(str, range(values.shape[1]))):
                names = None  # positions in another order, which have been put back
        if x is not None:
            check_paired(values, x)
        return cls(values, x, names, proposal)

    def __len__(self) -> int:
        return len(self.theta)

    @property
    def labelled_theta(self) -> Any:
        return self.theta if self.names is None else pd.DataFrame(self.theta, columns=self.names, copy=False)

    def as_arguments(self) -> tuple[Any, Any]:
        """θ and x for another estimator's `fit`, with their rows in step."""
        x = self.x.reset_index(drop=True) if isinstance(self.x, pd.DataFrame) else self.x
        return self.labelled_theta, x

    def take(self, rows: Any) -> Self:
        return replace(self, theta=self.theta[rows], x=pick_rows(self.x, rows))

    @cached_property
    def twins(self) -> Array:
        """For each row, the first row that shares its θ by design. Twins stay on one side of every split."""
        first = first_equal_rows(self.theta)
        n_distinct = int((first == np.arange(len(first))).sum())
        if n_distinct < len(first) and self._repeats_by_chance(first, n_distinct):
            return np.arange(len(first))
        return first

    def twins_among(self, rows: Array) -> Array:
        """`twins` as it would be for those rows alone."""
        _, first, inverse = np.unique(self.twins[rows], return_index=True, return_inverse=True)
        return first[inverse]

    @cached_property
    def groups(self) -> Array:
        """Each row's group of twins, numbered in the order in which the groups first occur."""
        return np.unique(self.twins, return_inverse=True)[1]

    def one_in(self, period: int, purpose: str) -> Array:
        """A mask of one group in every `period`. A row stays on its side when more rows are appended."""
        run, place = np.divmod(self.groups, period)
        chosen = (stream(0, purpose).random(run.max() + 1) * period).astype(int)
        return place == chosen[run]

    def landmarks(self) -> dict[int, int]:
        """The hashes of a few rows of θ, with the positions at which they first occur."""
        if not np.array_equal(self.twins, first_equal_rows(self.theta)):  # any value may come up anywhere
            return {}
        rows = self.twins[evenly_spaced(len(self), _N_LANDMARKS)]
        return dict(zip(_hashes(self.theta[rows]).tolist(), rows.tolist(), strict=True))

    def has_moved(self, landmarks: dict[int, int]) -> bool:
        """Whether any of the rows behind earlier `landmarks` is here again, at another position."""
        hashes = _hashes(self.theta)
        found = {position: np.flatnonzero(hashes == np.uint64(value)) for value, position in landmarks.items()}
        return any(len(rows) and rows[0] != position for position, rows in found.items())

    def _repeats_by_chance(self, first: Array, n_distinct: int) -> bool:
        """Draws of a discrete θ repeat, and are independent all the same."""
        if self.proposal is None:
            is_common = np.bincount(first).max() >= len(first) / _FEW_VALUES
            return bool(is_common or (self.theta == np.round(self.theta)).all())
        draws = self.proposal.sample(len(self), 0)
        expected = len(np.unique(first_equal_rows(draws)))
        return expected < len(self) and expected <= _CHANCE_MARGIN * n_distinct


def _as_parameters_of(prior: Distribution, theta: Any, x: Any) -> Array:
    try:
        return as_theta(theta, prior.names if prior.is_named else None, len(prior.names))
    except ValueError as error:
        if hasattr(x, "shape") and (x.shape[1:] or (1,)) == (len(prior.names),):
            raise ValueError(f"{error} x would fit the prior: are the arguments theta and x swapped?") from None
        raise


def first_equal_rows(rows: Array) -> Array:
    """For each row, the number of the first that equals it."""
    _, first, inverse = np.unique(_hashes(rows), return_index=True, return_inverse=True)
    return first[inverse]


def _hashes(rows: Array) -> Array:
    return pd.util.hash_pandas_object(pd.DataFrame(rows + 0.0), index=False).to_numpy()  # adding zero turns −0 into 0


def warn_of_failed_runs(n_failed: int, n: int) -> None:
    if n_failed:
        warn(
            f"{n_failed:,} of the {n:,} rows of x hold NaN or infinity. They count as failed runs, "
            "so the posterior is that of an observation from a run that did not fail.",
            FailedRunsWarning,
        )


def explain_failures(x: Rows) -> str:
    """The likely cause and the remedy, where every row of `x` holds NaN or infinity."""
    some = [np.asarray(x[row]) for row in range(0, len(x), 1 + len(x) // 100)]
    if any(np.isnan(row).any() and np.isfinite(row).any() for row in some):
        return (
            "Every row has a gap (NaN) beside its numbers, and a row with NaN counts as a failed run. Drop the columns "
            "that are always empty, or put an imputer in a sktre.Pipeline; sktre.summaries.SeriesSummary takes "
            "series with gaps."
        )
    return "All runs failed: check the simulator."
