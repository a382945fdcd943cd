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
            points = points[..., : position + 1]
            residual = self.start.residuals(encodings, points)
            outputs = self.run_head(block, encodings, points, residual, dtype)
            logits = outputs.mean(axis=0).reshape(len(rows), -1)
            for j in transform.blocks[block]:
                axis = transform.axes[j]
                log_start = start_logit(points[..., j], residual[..., j], self.start.scale[j], axis.limit)
                logits = logits + (log_start - axis.log_reference(points[..., j]))
            return logits.T.astype(dtype, order="C")

        return Conditional(self.start.proposal(transform, position, encoding, z), logit)


def start_logit(z: Tensor, residual: Tensor, scale: Tensor, limit: Tensor) -> Tensor:
    """The start's log density within ±`limit`: normal in the middle, with tails that a network can still bend."""
    xp = namespace(residual)
    # A logistic curve is close enough to the normal's CDF for the share that lies inside.
    outside = ((abs(z - residual * scale) - limit) / scale).clip(-10, 10)
    return 16 - 16 * xp.sqrt(1 + residual * residual / 16) - xp.log(2.5 * scale / (1 + xp.exp(1.7 * outside)))
