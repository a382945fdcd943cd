"""The telescope: one calibrated log ratio per block of z, which add up to the whole.

    log p(z | x) / reference(z) = Σ_b map_b(logit_b(x, z_≤b))

z is `(n, m, d)`: m points for each of the n rows of `encoding`.
"""

from functools import reduce
from typing import Self

import numpy as np

from sktre._saving import learned
from sktre.data.validation import Array
from sktre.factors.base import Conditional, Factors
from sktre.factors.calibration import LogitMap, Pairs
from sktre.parameters.transform import Transform


@learned("telescope")
class Telescope:
    transform: Transform
    factors: Factors
    maps: tuple[tuple[LogitMap, ...], ...]  # per block, innermost first

    @classmethod
    def plain(cls, transform: Transform, factors: Factors) -> Self:
        """Without calibration."""
        return cls(transform, factors, ((),) * len(transform.ends))

    def conditional(self, position: int, encoding: Array, z: Array, dtype: type) -> Conditional:
        """The calibrated conditional at `position`. The first has one row per row of `encoding`, the others n·m."""
        proposal, logit = self.factors.conditional(
            self.transform, position, encoding, z if position else z[:, :1], dtype
        )
        maps = self.maps[self.transform.block_of(position)]
        return Conditional(
            proposal, lambda points, rows: reduce(lambda logits, f: f(logits), maps, logit(points, rows))
        )

    def logits(self, encoding: Array, z: Array, dtype: type) -> Array:
        """`(n, m, n_blocks)`."""
        return np.stack(
            [logit_at(self.conditional(end - 1, encoding, z, dtype), z[..., end - 1]) for end in self.transform.ends],
            axis=-1,
        )

    def propose(self, positions: range, encoding: Array, z: Array, u: Array, widen: bool = True) -> tuple[Array, Array]:
        """Draw `positions` from their proposals, given the earlier coordinates of `z`, `(n, 1, d)`.

        Returns the points, with discrete coordinates anywhere in their cells, and log reference / proposal.
        """
        (n, m, _), log_weight = u.shape, np.zeros(u.shape[:2])
        points, snapped = np.repeat(z, m, axis=1), z
        for j, uniforms in zip(positions, u.transpose(2, 0, 1), strict=True):
            proposal = self.conditional(j, encoding, snapped, np.float32).proposal
            proposal = proposal.widened() if widen else proposal
            drawn = proposal.draw(uniforms.reshape(len(proposal.centre), -1))
            log_weight += (proposal.axis.log_reference(drawn) - proposal.log_density(drawn.T).T).reshape(n, m)
            points[..., j] = drawn.reshape(n, m)
            snapped = self.transform.snap(points)
        return points, log_weight

    def contrast(
        self, block: range, encoding: Array, z: Array, count: int, rng: np.random.Generator
    ) -> tuple[Pairs, Array]:
        """The block's logits at the true `z`, `(n, 1, d)`, and at `count` weighted negatives; and those negatives."""
        # Two independent stratified halves, so that each can normalise the other.
        strata = rng.permuted(np.tile(np.arange(count // 2)[:, None], (len(z), 2, 1, len(block))), axis=2)
        strata = strata.reshape(len(z), count, len(block))
        points, log_weight = self.propose(block, encoding, z, (strata + rng.random(strata.shape)) / (count // 2))
        both = np.concatenate([z, self.transform.snap(points)], axis=1)
        conditional = self.conditional(block[-1], encoding, z if len(block) == 1 else both, np.float32)
        logits = logit_at(conditional, both[..., block[-1]]).astype(float)
        return Pairs(logits[:, 0], logits[:, 1:], log_weight), both[:, 1:]


def logit_at(conditional: Conditional, values: Array) -> Array:
    """The conditional's logits at `values`, `(n, m)`, whether it has n rows or n·m."""
    n_rows = len(conditional.proposal.centre)
    return conditional.logit(values.reshape(n_rows, -1).T, np.arange(n_rows)).T.reshape(values.shape)
