"""Draw from the many conditionals of one x, which are much alike, without a search of the whole axis for each.

A few settings, the pilots, get a full series. They show where the others' mass lies, as an *offset* from each one's
centre. The others are then drawn by rejection from steps that lie above all the pilots, or from a short series.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sktre.data.validation import Array
from sktre.factors.base import Conditional
from sktre.posterior.series import SeriesFitter
from sktre.sampling.chebyshev import Panels

LEAST_NEIGHBOURS = 128  # settings of one x, from which pilots pay

_NARROW_DEGREE = 28
_TAIL = 3e-5
_MOST_MISSED = 0.1  # nats by which a setting's mass may fall short of all the pilots'

_LEAST_FOR_REJECTION = 1024  # settings of one x, whose pilots are enough to stand for them all
_SETTINGS_PER_SCOUT = 8  # a mode that they all miss holds a few draws at most
_MOST_SCOUTS = 1000
_STEPS = 64
_MARGIN = 1.2
_FLOOR_SHARE = 0.1  # of the envelope's mass
_LEAST_ACCEPTED = 0.08  # below this a series is quicker
_FEW_LEFT = 1024
_MOST_TRIES = 200  # for one setting


@dataclass(frozen=True)
class Pilots:
    """`settings` is `(n, P)` for n rows of x, and `reach` holds the least and the largest offset in each, `(n, 2)`."""

    fitter: SeriesFitter
    position: int
    conditional: Conditional
    encoding: Array
    z: Array
    settings: Array
    panels: Panels
    reach: Array

    @classmethod
    def search(cls, fitter: SeriesFitter, position: int, conditional: Conditional, encoding: Array, z: Array) -> Self:
        n, m, _ = z.shape
        earlier = z[..., :position]
        spread = np.tile(np.linspace(0, m - 1, int(m**0.5 / 2)).astype(int), (n, 1))
        settings = np.hstack([spread, earlier.argmin(axis=1), earlier.argmax(axis=1)]) + m * np.arange(n)[:, None]
        panels = fitter.fit(position, conditional, encoding, z, settings.ravel())
        tails = panels.ppf(np.tile([_TAIL, 1 - _TAIL], (settings.size, 1)))
        offsets = (tails - conditional.proposal.centre[settings].reshape(-1, 1)).reshape(n, -1)
        reach = np.column_stack([offsets.min(axis=1), offsets.max(axis=1)])
        return cls(fitter, position, conditional, encoding, z, settings, panels, reach)

    def narrow_series(self) -> tuple[Panels, Array]:
        """Every setting's series from the pilots' reach, and the settings that must be searched after all."""
        return self._series_in_reach(np.arange(len(self._centre)), may_extend=True)

    def draw(self, rng: np.random.Generator) -> Array | None:
        """One draw for each setting, or NaN where none was accepted. None if rejection is too slow or too rough.

        The draws' error is the mass that rises above the envelope. Within the pilots' reach the candidates themselves
        measure that, and beyond it the scouts do.
        """
        n, m, _ = self.z.shape
        if m < _LEAST_FOR_REJECTION:
            return None
        envelope = self._envelope()
        acceptance = np.exp(self.panels.log_integral).reshape(n, -1) / envelope.mass[:, None]
        if acceptance.mean() < _LEAST_ACCEPTED or self._share_out_of_reach().max() > self.fitter.settings.tol:
            return None
        drawn = np.full(n * m, np.nan)
        left = np.arange(n * m)
        n_tries = 0
        excess = np.zeros(n)
        while len(left) and n_tries < _MOST_TRIES:
            count = int(np.clip(_FEW_LEFT // len(left), 2, _MOST_TRIES))
            offsets, heights = envelope.draw(left // m, count, rng)
            chance = self._density(offsets, left) / heights
            is_accepted = rng.random(chance.shape) < chance
            is_done = is_accepted.any(axis=0)
            first = is_accepted.argmax(axis=0)[is_done], is_done
            drawn[left[is_done]] = self._centre[left[is_done]] + offsets[first]
            excess += np.bincount(left[is_done] // m, np.maximum(chance[first] - 1, 0), n)
            left = left[~is_done]
            n_tries += count
        return drawn if excess.max() < self.fitter.settings.tol * m else None

    def _share_out_of_reach(self) -> Array:
        """Of the mass for each row of x, by *scouts*: many more settings than the pilots, with short series."""
        n, m, _ = self.z.shape
        n_scouts = min(m // _SETTINGS_PER_SCOUT, _MOST_SCOUTS)
        scouts = (np.linspace(1, m - 2, n_scouts).astype(int) + m * np.arange(n)[:, None]).ravel()
        within, short = self._series_in_reach(scouts, may_extend=False)
        if not len(short):
            return np.zeros(n)
        whole = self.fitter.fit(self.position, self.conditional, self.encoding, self.z, scouts[short])
        missed = -np.expm1(within.log_integral[short] - whole.log_integral)
        return np.bincount(scouts[short] // m, missed, n) / n_scouts

    def _series_in_reach(self, settings: Array, may_extend: bool) -> tuple[Panels, Array]:
        """Also which have less mass than any pilot. A logit is nearly normalised, so those may have more beyond."""
        n, m, _ = self.z.shape
        ends = self._centre[settings, None] + self.reach[settings // m]
        low = np.clip(ends[:, 0], -self._limit, self._limit - 1e-9)
        edges = np.column_stack([low, np.clip(ends[:, 1], low + 1e-9, self._limit)])
        panels = self.fitter.fit_between(
            edges, _NARROW_DEGREE, self.position, self.conditional, self.encoding, self.z, settings, may_extend
        )
        least = self.panels.log_integral.reshape(n, -1).min(axis=1) - _MOST_MISSED
        return panels, np.flatnonzero(panels.log_integral < least[settings // m])

    def _envelope(self) -> _Steps:
        """Above the pilots at the ends of each step, and at their own nodes, which find any narrow peak."""
        n, n_pilots = self.settings.shape
        low, high = self.reach.T
        edges = np.linspace(low, high, _STEPS + 1, axis=1)
        at_edges = self._density(edges.repeat(n_pilots, axis=0).T, self.settings.ravel())
        at_edges = at_edges.T.reshape(n, n_pilots, -1).max(axis=1)
        heights = np.maximum(at_edges[:, :-1], at_edges[:, 1:])

        nodes, at_nodes = self.panels.at_nodes()
        row = self.panels.rows // n_pilots
        share = (nodes - self._centre[self.settings.take(self.panels.rows)] - low[row]) / (high - low + 1e-300)[row]
        np.maximum.at(heights, (row, (_STEPS * share.clip(0, 1 - 1e-9)).astype(int)), at_nodes)

        centres = self._centre.reshape(n, -1)
        outer = np.column_stack([-self._limit - centres.max(axis=1), self._limit - centres.min(axis=1)])
        return _Steps.with_floor(edges, _MARGIN * heights, outer)

    def _density(self, offsets: Array, settings: Array) -> Array:
        """Unnormalised, at `(N, P)` offsets whose column p belongs to `settings[p]`."""
        points = self._centre[settings] + offsets
        inside = points.clip(-self._limit, self._limit)
        logs = self.fitter.log_density(self.position, self.conditional, self.encoding, self.z, inside, settings)
        return np.exp(logs, dtype=float) * (inside == points)

    @property
    def _centre(self) -> Array:
        return self.conditional.proposal.centre

    @property
    def _limit(self) -> float:
        return self.conditional.proposal.axis.limit


@dataclass(frozen=True)
class _Steps:
    """For each row, a density of `heights` between neighbouring `edges`."""

    edges: Array
    heights: Array

    @classmethod
    def with_floor(cls, edges: Array, heights: Array, outer: Array) -> Self:
        """With one more step on each side, out to `outer`. A little mass everywhere lets no mode go unseen."""
        lowest = np.minimum(outer[:, :1], edges[:, :1] - 1e-9)
        highest = np.maximum(outer[:, 1:], edges[:, -1:] + 1e-9)
        mass = (heights * np.diff(edges)).sum(axis=1, keepdims=True)
        edges = np.hstack([lowest, edges, highest])
        return cls(edges, np.pad(heights, ((0, 0), (1, 1))) + _FLOOR_SHARE * mass / (highest - lowest))

    @property
    def mass(self) -> Array:
        return (self.heights * np.diff(self.edges)).sum(axis=1)

    def draw(self, rows: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """`(count, len(rows))` points, and the heights there."""
        widths = np.diff(self.edges)
        cumulative = (self.heights * widths / self.mass[:, None]).cumsum()  # row r runs from r to r + 1
        step = np.searchsorted(cumulative, rows + rng.random((count, len(rows)))).clip(max=widths.size - 1)
        points = self.edges[:, :-1].take(step) + widths.take(step) * rng.random(step.shape)
        return points, self.heights.take(step)
