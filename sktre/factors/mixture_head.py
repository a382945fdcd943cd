"""The default factors: each coordinate's conditional is a mixture of normals, and so is normalised.

logit_b = Σ_(j in b) log q(z_j | x, z_<j) − log reference(z_j)

q averages the mixtures of the ensemble's members.
"""

from functools import cache

import numpy as np

from sktre._saving import learned
from sktre.data.validation import Array
from sktre.factors.backend import like, namespace
from sktre.factors.base import Conditional, NormalizedFactors
from sktre.factors.mixture import Mixture, components, widest
from sktre.factors.neural import NetworkFactors
from sktre.parameters.transform import Transform


@learned("mixture_factors")
class MixtureFactors(NetworkFactors, NormalizedFactors):
    def conditional(self, transform: Transform, position: int, encoding: Array, z: Array, dtype: type) -> Conditional:
        density = self._mixture(transform, position, encoding, z, dtype)
        opens_block = position == transform.blocks[transform.block_of(position)].start

        def logit(candidates: Array, rows: Array) -> Array:
            logits = density.log_ratio(candidates, rows)
            return logits if opens_block else logits + earlier_in_block()[rows]

        @cache
        def earlier_in_block() -> Array:
            previous = self.conditional(transform, position - 1, encoding, z, dtype)
            return previous.logit(z[..., position - 1].reshape(1, -1), np.arange(len(density.centre)))[0]

        return Conditional(density, logit)

    def _mixture(self, transform: Transform, position: int, encoding: Array, z: Array, dtype: type) -> Mixture:
        axis = transform.axes[position]
        scale = float(self.start.scale[position])
        centre = self.start.conditional_centre(position, encoding, z)
        earlier = z[..., :position]
        outputs = self.run_head(position, encoding, earlier, self.start.residuals(encoding, earlier), dtype)
        n_members = len(outputs)
        raw = namespace(outputs).moveaxis(outputs.reshape(n_members, 3, -1, len(centre)), 0, 2)
        parts = components(raw, like(np.log(widest(axis) / scale), raw), None, None)
        log_weight, mean, log_sd = (part.reshape(-1, len(centre)) for part in parts[:3])
        return Mixture(axis, centre, scale, log_weight - float(np.log(n_members)), mean, log_sd)
