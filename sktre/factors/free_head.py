"""Factors as the method was published: each block's logit is an unconstrained network.

logit_b = f_b(x, z_≤b) + Σ_(j in b) log start(z_j | x, z_<j) − log reference(z_j)

The least-squares start only spares the network f from learning where the mass roughly is.
"""

from sktre._backend import Tensor, namespace
from sktre._saving import learned
from sktre.data.validation import Array
from sktre.factors.base import Conditional, candidate_points
from sktre.factors.neural import NetworkFactors
from sktre.factors.start import LinearStart
from sktre.parameters.transform import Transform


@learned("free_factors")
class FreeFactors(NetworkFactors):
    start: LinearStart

    def conditional(self, transform: Transform, position: int, encoding: Array, z: Array, dtype: type) -> Conditional:
        block = transform.block_of(position)

        def logit(candidates: Array, rows: Array) -> Array:
            points, encodings = candidate_points(transform, position, encoding, z, candidates, rows)
            return self.logits(transform, block, encodings, points, dtype).T.copy()

        return Conditional(self.start.proposal(transform, position, encoding, z), logit)

    def logits(self, transform: Transform, block: int, encoding: Array, z: Array, dtype: type) -> Array:
        z = z[..., : transform.ends[block]]
        residuals = self.start.residuals(encoding, z)
        logits = self.run_head(block, encoding, z, residuals, dtype).mean(axis=0).reshape(z.shape[:2])
        for j in transform.blocks[block]:
            axis = transform.axes[j]
            value: Array = z[..., j].astype(dtype)
            residual: Array = residuals[..., j].clip(-1e9, 1e9).astype(dtype)
            log_start = start_logit(value, residual, float(self.start.scale[j]), float(axis.limit))
            logits += log_start - axis.log_reference(value)
        return logits


def start_logit(z: Tensor, residual: Tensor, scale: Tensor, limit: Tensor) -> Tensor:
    """The start's log density within ±`limit`: normal in the middle, with tails that a network can still bend."""
    xp = namespace(residual)
    # A logistic curve is close enough to the normal's CDF for the share that lies inside.
    outside = ((abs(z - residual * scale) - limit) / scale).clip(-10, 10)
    return 16 - 16 * xp.sqrt(1 + residual * residual / 16) - xp.log(2.5 * scale / (1 + xp.exp(1.7 * outside)))
