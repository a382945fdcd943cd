"""Tell observations that are unlike the simulations, and those that lie beyond them all.

Three scores look for a column out of range, a gap between the simulations, and a broken relation between columns.
Each has a Pareto tail, fitted to held-out simulations by Hill's estimator:

    P(score > t) = tail_share · (t / tail_start)^(−1 / tail_index)

That tail is heavier than most real ones, so the threshold that it gives for a call of any size is rarely passed by
chance.
"""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from sklearn.utils.extmath import randomized_svd

from sktre._random import stream
from sktre._saving import learned
from sktre.data.rows import flat_rows, row_chunks
from sktre.data.validation import Array
from sktre.features.reach import Reach
from sktre.features.scaling import ColumnScaler

_FALSE_ALARMS = 1e-4  # per call and score
_REFUSALS = 2e-5  # per row
_LEAST_TAIL_INDEX = 0.05  # a score that looks bounded may still have a thin tail
_HEADROOM = 1.1  # over the largest score met, since tied scores show no tail at all
_RESOLUTION = 1e-3  # of a column's spread; smaller differences are rounding
_RARE = 0.05  # a column's top value that is more common than this is its limit, as 1 is an indicator's
_CONSTANT_TOLERANCE = 3e-3  # lets a series' length, which summaries hold as its logarithm, be 1% off
_CONSTANT_ALARMS = 0.005  # per call

# These bound the time of a fit, and the size of what is saved.
_MOST_ROWS = 20_000
_MOST_OUTLINE_ROWS = 2000
_MOST_AXES = 48
_MOST_CENTRES = 32
_CHUNK_VALUES = 2**18  # scoring makes several copies


class Verdict(NamedTuple):
    """Masks of the rows that are unusual, of those that are beyond every simulation, and of the columns at fault."""

    unusual: Array
    beyond: Array
    columns: Array


@learned("outline")
class Outline:
    """The shape of the standardised simulations: their range, their principal axes, and clusters along those."""

    low: Array
    high: Array
    axes: Array
    spread: Array
    centres: Array

    @classmethod
    def fit(cls, features: Array) -> Self:
        n, p = features.shape
        _, singular_values, directions = randomized_svd(features, min(_MOST_AXES, p, n // 4), n_iter=2, random_state=0)
        spread = singular_values / np.sqrt(n)
        varies = spread > _RESOLUTION
        axes = directions[varies].T
        centres = _cluster_centres(features @ axes / spread[varies])
        low = np.minimum(features.min(axis=0), -1)
        high = np.maximum(features.max(axis=0), 1)
        return cls(low, high, axes, spread[varies], centres)

    def excess(self, features: Array) -> Array:
        """Each value as a share of its column's range on that side."""
        return np.maximum(features / self.high, features / self.low)

    def scores(self, features: Array) -> Array:
        """`(n, 3)`: the largest excess, the distance to the nearest centre, and that from the span of the axes."""
        along = features @ self.axes
        excess = self.excess(features).max(axis=1)
        squared_gap = _squared_distances(along / self.spread, self.centres).min(axis=1)
        squared_residual = ((features - along @ self.axes.T) ** 2).sum(axis=1)
        # The offsets keep every score positive, as a Pareto tail needs.
        return np.array([excess + 0.01, np.sqrt(squared_gap + 0.01), np.sqrt(squared_residual) + 0.01]).T


@learned("typical_set")
class TypicalSet:
    """The outline of the simulations, and the tail and the `largest` value of each score.

    Rare counts have no Pareto tail. So a value up to `next_top`, one step past a column's `top`, may count as the top.
    """

    scaler: ColumnScaler
    outline: Outline
    n_simulations: int
    tail_share: float
    tail_start: Array
    tail_index: Array
    largest: Array
    top: Array
    next_top: Array
    reach: Reach | None = None

    @classmethod
    def fit(cls, x: Array, reach: Reach, scaler: ColumnScaler | None = None) -> Self:
        x = flat_rows(x)
        scaler = scaler or ColumnScaler.fit(x)
        rows = stream(0, "typical").permutation(len(x))[:_MOST_ROWS]
        n_outline_rows = np.clip(len(rows) // 3, 5, _MOST_OUTLINE_ROWS)
        outline = Outline.fit(scaler(x[rows[:n_outline_rows]]))

        held_out = _in_chunks(rows[n_outline_rows:], x.shape[1])
        scores = np.sort(np.concatenate([outline.scores(scaler(x[chunk])) for chunk in held_out]), axis=0)
        k = int(np.sqrt(len(scores)))
        tail_start = scores[-k - 1]
        hill = np.log(scores[-k:] / tail_start).mean(axis=0)
        tail_index = np.maximum(hill * (1 + 2 / np.sqrt(k)), _LEAST_TAIL_INDEX)  # two standard errors heavier

        top, next_top = _top_steps(x, rows)
        return cls(scaler, outline, len(x), k / len(scores), tail_start, tail_index, scores[-1], top, next_top, reach)

    def judge(self, x: Array) -> Verdict:
        """Whether a row is beyond the simulations does not depend on the others; whether it is unusual does."""
        x = flat_rows(x)
        n, p = x.shape
        limits = self._limits_for_one_row if n == 1 else self._limits(_FALSE_ALARMS / n)
        unusual = np.zeros(n, bool)
        beyond = np.zeros(n, bool)
        columns = np.zeros(p, bool)
        for rows in row_chunks(n, p):
            unusual[rows], beyond[rows], at_fault = self._judge_scores(x[rows], limits)
            columns |= at_fault
        if len(self._constant_columns):
            changed = self._changed_constants(x)
            unusual |= changed.any(axis=1)
            columns[self._constant_columns] |= changed.any(axis=0)
        return Verdict(unusual, beyond, columns)

    def _judge_scores(self, x: Array, limits: Array) -> Verdict:
        scores = self.outline.scores(self.scaler(x))
        out_of_reach = np.zeros(len(x), bool) if self.reach is None else self.reach.is_exceeded(x)
        suspect = (scores > limits).any(axis=1) | (scores[:, 0] > self._farthest) | out_of_reach
        if not suspect.any():
            return Verdict(suspect, suspect, np.zeros(x.shape[1], bool))

        # Lowering a value to the top can break a relation between columns, so it may only ever lower a score.
        lowered = self.scaler(np.where((x > self.top) & (x <= self.next_top), self.top, x))
        scores = np.minimum(scores, self.outline.scores(lowered))
        unusual = np.asarray((scores > limits).any(axis=1))
        beyond = (scores[:, 0] > self._farthest) | out_of_reach
        out_of_range = self.outline.excess(lowered[unusual | beyond]) > min(limits[0], self._farthest)
        return Verdict(unusual, beyond, np.asarray(out_of_range.any(axis=0)))

    def _changed_constants(self, x: Array) -> Array:
        """Where the columns that never varied differ, unless so many rows could hold so many changes by chance."""
        constants = self.scaler.anchor[self._constant_columns]
        changed = np.abs(x[:, self._constant_columns] - constants) > _CONSTANT_TOLERANCE * np.abs(constants)
        # Such columns may vary rarely. The root is halfway between their all doing so together, and each by itself.
        trials = len(x) * np.sqrt(len(constants))
        chance = (trials / (trials + self.n_simulations)) ** changed.any(axis=1).sum()
        return changed & (chance < _CONSTANT_ALARMS)

    def _limits(self, rate: float) -> Array:
        """The scores that a simulation exceeds with probability `rate`."""
        log_growth = np.minimum(self.tail_index * np.log(self.tail_share / rate), 100)  # short of overflow
        return np.maximum(self.tail_start * np.exp(log_growth), _HEADROOM * self.largest)

    @cached_property
    def _limits_for_one_row(self) -> Array:
        return self._limits(_FALSE_ALARMS)

    @cached_property
    def _farthest(self) -> float:
        """The excess beyond which a row gets no answer."""
        return float(self._limits(_REFUSALS)[0])

    @cached_property
    def _constant_columns(self) -> Array:
        return np.flatnonzero(self.scaler.gain == 0)


def _cluster_centres(points: Array) -> Array:
    """The means of the points nearest to each of the first few: one step of k-means. More steps find no more gaps."""
    seeds = points[: min(_MOST_CENTRES, len(points) // 5)]
    members = _squared_distances(points, seeds).argmin(axis=1) == np.arange(len(seeds))[:, None]
    members = members[members.sum(axis=1) > 1]  # a centre is never one simulation itself
    return members @ points / members.sum(axis=1, keepdims=True)


def _top_steps(x: Array, rows: Array) -> tuple[Array, Array]:
    """Each column's largest value and, if that is rare, one as far above it as the next is below."""
    chunks = _in_chunks(rows, x.shape[1])
    top = np.max([x[chunk].max(axis=0) for chunk in chunks], axis=0).astype(float)
    second = np.full(len(top), -np.inf)
    n_at_top = np.zeros(len(top))
    for chunk in chunks:
        values = x[chunk]
        second = np.maximum(second, np.where(values < top, values, -np.inf).max(axis=0))
        n_at_top += (values == top).sum(axis=0)
    with np.errstate(over="ignore"):
        next_top = top + 1.01 * (top - second)  # with room for rounding
    return top, np.where(n_at_top < _RARE * len(rows), next_top, top)


def _in_chunks(rows: Array, width: int) -> list[Array]:
    """Each is sorted, since the rows may be read from a file."""
    return [np.sort(rows[part]) for part in row_chunks(len(rows), width, _CHUNK_VALUES)]


def _squared_distances(points: Array, centres: Array) -> Array:
    return np.maximum((points**2).sum(axis=1)[:, None] - 2 * points @ centres.T + (centres**2).sum(axis=1), 0)
