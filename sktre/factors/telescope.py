"""The telescope: one calibrated log ratio per block of z, which add up to the whole.

    log p(z | x) / reference(z) = Σ_b map_b(logit_b(x, z_≤b))

z is `(n, m, d)`: m points for each of the n rows of `encoding`.
"""

from functools import lru_cache, partial
from typing import Self

import numpy as np

from sktre._saving import learned
from sktre.data.validation import Array
from sktre.factors.base import Conditional, Factors, NormalizedFactors, logit_at
from sktre.factors.calibration import Pairs
from sktre.factors.envelope import Envelope
from sktre.factors.maps import LogitMap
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
        if position == 0:
            z = z[:, :1]  # nothing comes earlier, so all of a row's points share it
        raw = self.factors.conditional(self.transform, position, encoding, z, dtype)
        maps = self.maps[self.transform.block_of(position)]
        return Conditional(raw.proposal, lambda candidates, rows: _calibrate(maps, raw.logit(candidates, rows)))

    def is_own_proposal(self, block: int) -> bool:
        """Whether that block is a mixture without a map, and so normalised as it stands."""
        return isinstance(self.factors, NormalizedFactors) and not self.maps[block]

    def envelope(self, block: int) -> Envelope:
        """For draws from that block's calibrated mixture."""
        return _envelope(self.maps[block])

    def logits(self, encoding: Array, z: Array, dtype: type) -> Array:
        """Each block's calibrated logit at `z`: `(n, m, n_blocks)`."""
        logits = [
            _calibrate(maps, self.factors.logits(self.transform, block, encoding, z, dtype))
            for block, maps in enumerate(self.maps)
        ]
        return np.stack(logits, axis=-1)

    def propose(self, positions: range, encoding: Array, z: Array, u: Array, widen: bool = True) -> tuple[Array, Array]:
        """Draw `positions` from their proposals, given the earlier coordinates of `z`, `(n, 1, d)`.

        Returns the points, with discrete coordinates anywhere in their cells, and log reference / proposal.
        """
        n, m, _ = u.shape
        log_weight = np.zeros((n, m))
        points = np.repeat(z, m, axis=1)
        snapped = z
        for position, uniforms in zip(positions, u.transpose(2, 0, 1), strict=True):
            proposal = self.conditional(position, encoding, snapped, np.float32).proposal
            if widen:
                proposal = proposal.widened()
            drawn = proposal.draw(uniforms.reshape(len(proposal.centre), -1))
            log_proposal = proposal.log_density(drawn.T).T
            log_weight += (proposal.axis.log_reference(drawn) - log_proposal).reshape(n, m)
            points[..., position] = drawn.reshape(n, m)
            snapped = self.transform.snap(points)
        return points, log_weight

    def contrast(
        self, block: range, encoding: Array, z: Array, count: int, rng: np.random.Generator, widen: bool = True
    ) -> tuple[Pairs, Array]:
        """The block's logits at the true `z`, `(n, 1, d)`, and at `count` weighted negatives; and those negatives."""
        # Two independent stratified halves, so that each can normalise the other.
        n_strata = count // 2
        in_order = np.tile(np.arange(n_strata)[:, None], (len(z), 2, 1, len(block)))
        strata = rng.permuted(in_order, axis=2).reshape(len(z), count, len(block))
        u = (strata + rng.random(strata.shape)) / n_strata
        points, log_weight = self.propose(block, encoding, z, u, widen)
        both = np.concatenate([z, self.transform.snap(points)], axis=1)
        conditional = self.conditional(block[-1], encoding, z if len(block) == 1 else both, np.float32)
        logits = logit_at(conditional, both[..., block[-1]]).astype(float)
        return Pairs(logits[:, 0], logits[:, 1:], log_weight), both[:, 1:]


@lru_cache(maxsize=256)
def _envelope(maps: tuple[LogitMap, ...]) -> Envelope:
    """Kept by its maps, since a wrapper builds its telescope anew for each call."""
    return Envelope.of(partial(_calibrate, maps))


def _calibrate(maps: tuple[LogitMap, ...], logits: Array) -> Array:
    for mapping in maps:
        logits = mapping(logits)
    return logits
