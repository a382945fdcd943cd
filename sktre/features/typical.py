"""Tell observations that are unlike the simulations, and those that lie beyond them all.

Three scores look for a column out of range, a gap between the simulations, and a broken relation between
columns. Each has a Pareto tail fitted to held-out simulations. That tail is heavier than most real ones,
so the threshold that it gives for a call of any size is rarely passed by chance.
"""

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
_N_CENTRES = 32
_MAX_AXES = 48
_RESOLUTION = 1e-3  # of a column's spread; smaller differences are rounding
_RARE = 0.05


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
        _, singular, axes = randomized_svd(
            features, min(_MAX_AXES, features.shape[1], len(features) // 4), n_iter=2, random_state=0
        )
        spread = singular / np.sqrt(len(features))
        axes, spread = axes[spread > _RESOLUTION].T, spread[spread > _RESOLUTION]
        white = features @ axes / spread
        centres = white[: min(_N_CENTRES, len(white) // 5)]
        for _ in range(5):  # k-means
            members = _squared_distances(white, centres).argmin(axis=1) == np.arange(len(centres))[:, None]
            members = members[members.sum(axis=1) > 1]  # a centre is never one simulation itself
            centres = members @ white / members.sum(axis=1, keepdims=True)
        return cls(np.minimum(features.min(axis=0), -1), np.maximum(features.max(axis=0), 1), axes, spread, centres)

    def excess(self, features: Array) -> Array:
        """Each value as a share of its column's range on that side."""
        return np.maximum(features / self.high, features / self.low)

    def scores(self, features: Array) -> Array:
        along = features @ self.axes
        gap = _squared_distances(along / self.spread, self.centres).min(axis=1)
        off = ((features - along @ self.axes.T) ** 2).sum(axis=1)
        return np.column_stack(
            [self.excess(features).max(axis=1) + 0.01, np.sqrt(gap + 0.01), np.sqrt(off) + 10 * _RESOLUTION]
        )


@learned("typical_set")
class TypicalSet:
    """A `tail_share` of the simulations score above `tail_start`, and beyond it the share falls as a power.

    Rare counts have no such tail. So a value from a column's `top` to one more step, `next_top`, counts as the top.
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
        rows = stream(0, "typical").permutation(len(x))[:20_000]
        shaping, held_out = np.split(rows, [min(max(len(rows) // 3, 5), 2000)])
        outline = Outline.fit(scaler(x[shaping]))
        chunks = [np.sort(held_out[part]) for part in row_chunks(len(held_out), x.shape[1])]
        scores = np.sort(np.concatenate([outline.scores(scaler(x[chunk])) for chunk in chunks]), axis=0)
        k = int(np.sqrt(len(scores)))
        hill = np.log(scores[-k:] / scores[-k - 1]).mean(axis=0)
        return cls(
            scaler,
            outline,
            len(x),
            k / len(scores),
            scores[-k - 1],
            np.maximum(hill * (1 + 2 / np.sqrt(k)), 0.05),
            scores[-1],
            *_top_steps(x, [np.sort(rows[part]) for part in row_chunks(len(rows), x.shape[1])]),
            reach,
        )

    def judge(self, x: Array) -> Verdict:
        """Whether a row is beyond the simulations does not depend on the others; whether it is unusual does."""
        x = flat_rows(x)
        threshold = self._threshold(_FALSE_ALARMS / len(x))
        farthest = self._threshold(_REFUSALS)[0]
        verdict = Verdict(np.zeros(len(x), bool), np.zeros(len(x), bool), np.zeros(x.shape[1], bool))
        for rows in row_chunks(*x.shape):
            chunk = x[rows]
            features = self.scaler(np.where((chunk > self.top) & (chunk <= self.next_top), self.top, chunk))
            scores = self.outline.scores(features)
            verdict.unusual[rows] = (scores > threshold).any(axis=1)
            verdict.beyond[rows] = scores[:, 0] > farthest
            if self.reach is not None:
                verdict.beyond[rows] |= self.reach.is_exceeded(chunk)
            if (flagged := verdict.unusual[rows] | verdict.beyond[rows]).any():
                verdict.columns[:] |= (self.outline.excess(features[flagged]) > min(threshold[0], farthest)).any(axis=0)
        if (constant := self.scaler.gain == 0).any():
            self._judge_constants(x, constant, verdict)
        return verdict

    def _threshold(self, rate: float) -> Array:
        """The scores that a simulation exceeds with probability `rate`."""
        growth = np.exp(np.minimum(self.tail_index * np.log(self.tail_share / rate), 100))
        return np.maximum(self.tail_start * growth, 1.1 * self.largest)

    def _judge_constants(self, x: Array, constant: Array, verdict: Verdict) -> None:
        anchor = self.scaler.anchor[constant]
        differs = np.abs(x[:, constant] - anchor) > 3e-3 * np.abs(anchor)  # lets a length be 1% off
        changed = differs.any(axis=1)
        # A column that never varied may do so rarely, and a long call would meet that by chance.
        chances = len(x) * constant.sum() ** 0.5
        if (chances / (chances + self.n_simulations)) ** changed.sum() < 0.005:
            verdict.unusual[:] |= changed
            verdict.columns[constant] |= differs.any(axis=0)


def _top_steps(x: Array, chunks: list[Array]) -> tuple[Array, Array]:
    """Each column's largest value and, if that is rare, one as far above it as the next is below."""
    top = np.max([x[rows].max(axis=0) for rows in chunks], axis=0).astype(float)
    below = np.max([np.where(part < top, part, -np.inf).max(axis=0) for part in map(x.__getitem__, chunks)], axis=0)
    is_rare = sum((x[rows] == top).sum(axis=0) for rows in chunks) < _RARE * sum(map(len, chunks))
    with np.errstate(over="ignore"):
        return top, np.where(is_rare, top + 1.01 * (top - below), top)


def _squared_distances(points: Array, centres: Array) -> Array:
    return np.maximum((points**2).sum(axis=1)[:, None] - 2 * points @ centres.T + (centres**2).sum(axis=1), 0)
