"""The telescope: one calibrated log ratio per block of z, which add up to the whole.

    log p(z | x) / reference(z) = Σ_b map_b(logit_b(x, z_≤b))

z is `(n, m, d)`: m points for each of the n rows of `code`.
"""

from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from sktre.data.validation import Array
from sktre.factors.calibration import LogitMap, Pairs
from sktre.factors.line import Factors, Line
from sktre.parameters.space import Space


@dataclass(frozen=True)
class Telescope:
    space: Space
    factors: Factors
    maps: tuple[tuple[LogitMap, ...], ...]  # per block, innermost first

    @classmethod
    def plain(cls, space: Space, factors: Factors) -> Self:
        """Without calibration."""
        return cls(space, factors, ((),) * len(space.ends))

    def line(self, position: int, code: Array, z: Array, dtype: type) -> Line:
        """The calibrated line at `position`. The first has one row per row of `code`, the others n·m."""
        guide, logit = self.factors.line(self.space, position, code, z if position else z[:, :1], dtype)
        maps = self.maps[self.space.block_of(position)]
        return Line(guide, lambda points, rows: reduce(lambda logits, f: f(logits), maps, logit(points, rows)))

    def logits(self, code: Array, z: Array, dtype: type) -> Array:
        """`(n, m, n_blocks)`."""
        return np.stack(
            [logit_at(self.line(end - 1, code, z, dtype), z[..., end - 1]) for end in self.space.ends],
            axis=-1,
        )

    def propose(self, positions: range, code: Array, z: Array, u: Array, widen: bool = True) -> tuple[Array, Array]:
        """Draw `positions` from their guides, given the earlier coordinates of `z`, `(n, 1, d)`.

        Returns the points, with discrete coordinates anywhere in their cells, and log reference / proposal.
        """
        (n, m, _), log_weight = u.shape, np.zeros(u.shape[:2])
        points, snapped = np.repeat(z, m, axis=1), z
        for j, uniforms in zip(positions, u.transpose(2, 0, 1), strict=True):
            guide = self.line(j, code, snapped, np.float32).guide
            guide = guide.widened() if widen else guide
            drawn = guide.draw(uniforms.reshape(len(guide.centre), -1))
            log_weight += (guide.axis.log_reference(drawn) - guide.log_density(drawn.T).T).reshape(n, m)
            points[..., j] = drawn.reshape(n, m)
            snapped = self.space.snap(points)
        return points, log_weight

    def contrast(
        self, block: range, code: Array, z: Array, count: int, rng: np.random.Generator
    ) -> tuple[Pairs, Array]:
        """The block's logits at the true `z`, `(n, 1, d)`, and at `count` weighted negatives; and those negatives."""
        # Two independent stratified halves, so that each can normalise the other.
        strata = rng.permuted(np.tile(np.arange(count // 2)[:, None], (len(z), 2, 1, len(block))), axis=2)
        strata = strata.reshape(len(z), count, len(block))
        points, log_weight = self.propose(block, code, z, (strata + rng.random(strata.shape)) / (count // 2))
        both = np.concatenate([z, self.space.snap(points)], axis=1)
        line = self.line(block[-1], code, z if len(block) == 1 else both, np.float32)
        logits = logit_at(line, both[..., block[-1]]).astype(float)
        return Pairs(logits[:, 0], logits[:, 1:], log_weight), both[:, 1:]


def logit_at(line: Line, values: Array) -> Array:
    """The line's logits at `values`, `(n, m)`, whether it has n rows or n·m."""
    n_rows = len(line.guide.centre)
    return line.logit(values.reshape(n_rows, -1).T, np.arange(n_rows)).T.reshape(values.shape)
