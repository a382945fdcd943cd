"""The default factors: each coordinate's conditional is a mixture of normals, and so is normalised.

logit_b = Σ_(j in b) log q(z_j | x, z_<j) − log reference(z_j)

q averages the mixtures of the ensemble's members.
"""

import numpy as np

from sktre._backend import like, namespace
from sktre._saving import learned
from sktre.data.validation import Array
from sktre.factors.base import NormalizedFactors
from sktre.factors.mixture import Mixture, components, widest
from sktre.factors.neural import NetworkFactors
from sktre.parameters.transform import Transform

_LEAST_TO_SPLIT = 64  # draws for a row. For fewer, one call for all members is quicker


@learned("mixture_factors")
class MixtureFactors(NetworkFactors, NormalizedFactors):
    def part_to_draw(
        self, transform: Transform, position: int, encoding: Array, z: Array, u: Array, dtype: type
    ) -> tuple[Mixture, Array]:
        """A draw comes from one member, so the others need not run."""
        if position == 0 or z.shape[1] < _LEAST_TO_SPLIT:
            return super().part_to_draw(transform, position, encoding, z, u, dtype)
        within = u * len(self.weights["input"])
        members = like(within, within, np.int8)
        return self.density(transform, position, encoding, z, dtype, members[:, 0]), within - members

    def density(
        self, transform: Transform, position: int, encoding: Array, z: Array, dtype: type, members: Array | None = None
    ) -> Mixture:
        axis = transform.axes[position]
        scale = float(self.start.scale[position])
        centre = self.start.conditional_centre(position, encoding, z)
        earlier = z[..., :position]
        outputs = self.run_head(position, encoding, earlier, self.start.residuals(encoding, earlier), dtype, members)
        n_members = len(outputs)
        raw = namespace(outputs).moveaxis(outputs.reshape(n_members, 3, -1, len(centre)), 0, 2)
        max_log_sd = like(np.log(widest(axis) / scale), raw)
        if (row_scale := self.start.row_scale(position, encoding)) is None:
            parts = components(raw, max_log_sd, None, None)
        else:
            row_scale = like((row_scale[:, None] + 0 * z[..., 0]).ravel(), raw)
            log_scale = namespace(raw).log(row_scale)
            parts = components(raw, max_log_sd - log_scale, None, None)
            parts = parts._replace(mean=parts.mean * row_scale, log_sd=parts.log_sd + log_scale)
        log_weight, mean, log_sd = (part.reshape(-1, len(centre)) for part in parts[:3])
        return Mixture(axis, centre, scale, log_weight - float(np.log(n_members)), mean, log_sd)
