"""From ratios over the reference, which the factors learn, to ratios over the prior, which users ask for.

    log p(z_b | x, z_<b) / p(z_b | z_<b) = logit_b(x, z_≤b) − log p(z_b | z_<b) / reference(z_b)

The last term is zero for an independent prior. Otherwise it is learned, by factors that see no x. Where the
prior's density is known, the last block makes up for their error, so that the sum over the blocks is exact.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from sktre.data.validation import Array
from sktre.factors.base import Factors
from sktre.factors.telescope import Telescope
from sktre.parameters.transform import Transform
from sktre.posterior.pieces import in_pieces

NO_DATA = np.zeros((1, 0))  # the one row of x for factors that see none


@dataclass(frozen=True)
class TelescopePrior:
    """The prior, block by block. Points are `(n, m, d)`, and logits `(n, m, n_blocks)`."""

    transform: Transform
    factors: Factors | None

    def conditionals(self, z: Array, dtype: type) -> Array:
        """log p(z_b | z_<b) / reference(z_b), as learned."""
        if self.factors is None:
            return self._zeros(z)
        telescope = Telescope.plain(self.transform, self.factors)
        logits_at = partial(telescope.logits, self.factors.encode(NO_DATA), dtype=dtype)
        logits = in_pieces(logits_at, z.reshape(1, -1, z.shape[-1]))
        return logits.reshape(*z.shape[:2], -1)

    def logits(self, z: Array) -> Array:
        """Like `conditionals`, but summing to the exact prior where that is known. Zero outside its support."""
        if self.transform.is_independent:
            return self._zeros(z)
        theta = self.transform.from_standard(z)
        reference_over_prior = self.divide(self._zeros(z), theta, per_factor=True)
        return np.where(reference_over_prior > -np.inf, -reference_over_prior, 0)

    def divide(self, logits: Array, theta: Array, per_factor: bool) -> Array:
        """Turn `logits` over the reference into logits over the prior, which are −inf outside its support."""
        z, log_reference = standardise(self.transform, theta)
        possible = log_reference > -np.inf
        is_known = self.transform.proposal is not None
        learned = self.conditionals(z, np.float64) if per_factor or not is_known else 0 * logits
        logits = logits - learned
        if is_known:
            excess = self.transform.log_prior_over_reference(theta[possible])
            excess[:, -1] -= learned[possible].sum(axis=-1)
            logits[possible] -= excess
        return np.where(possible[..., None], logits, -np.inf)

    def _zeros(self, z: Array) -> Array:
        return np.zeros((*z.shape[:2], len(self.transform.ends)))


def standardise(transform: Transform, theta: Array) -> tuple[Array, Array]:
    """z, and the reference's log density at θ: −inf outside the prior's support."""
    z, log_references = transform.to_standard(theta)
    log_reference = log_references.sum(axis=-1)
    if transform.has_holes or transform.has_discrete:
        log_reference[~transform.contains(theta)] = -np.inf
    return z, log_reference
