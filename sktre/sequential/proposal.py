"""What θ is drawn from: a share of the prior, and normals over the scores y.

    q(y) = share · prior(y) + Σ_k w_k N(y; mean_k, root_k root_kᵀ),    within the prior's support

A normal is drawn one coordinate after another, and a discrete one moves to its cell's centre before the next is drawn.
So the mass of every value is known exactly.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtr

from sktre._saving import learned
from sktre.data.validation import Array
from sktre.parameters.axes import DiscreteAxis
from sktre.parameters.transform import Transform
from sktre.posterior.scores import cell_scores, from_scores, log_normal, log_prior_ratio, to_scores

_SUPPORT_PROBES = 8192
_WEIGHT_STEPS = 30
_NEGLIGIBLE = 1e-3


@learned("proposal")
class Proposal:
    """`weight`, `mean` and `root` have one row for each normal. The weights make up for any draws that are rejected."""

    transform: Transform
    prior_share: float
    weight: Array
    mean: Array
    root: Array

    @classmethod
    def prior(cls, transform: Transform) -> Self:
        d = len(transform.axes)
        return cls(transform, 1.0, np.zeros(0), np.zeros((0, d)), np.zeros((0, d, d)))

    @classmethod
    def pooled(cls, proposals: Sequence[Self], sizes: Sequence[int]) -> Self:
        """The distribution of all the runs together, where each of `proposals` gave one of `sizes`."""
        pairs = list(zip(proposals, np.divide(sizes, sum(sizes)), strict=True))
        return cls(
            proposals[0].transform,
            sum(each.prior_share * share for each, share in pairs),
            np.concatenate([each.weight * share for each, share in pairs]),
            np.concatenate([each.mean for each in proposals]),
            np.concatenate([each.root for each in proposals]),
        )

    def with_prior(self, z: Array) -> Self:
        """These normals, normalised, beside the share of the prior that makes the draws `z` likeliest."""
        normals = self._normalised()
        odds = np.exp(np.clip(log_prior_ratio(self.transform, z) - normals.log_ratio(z), -300, 300))
        share = 0.5
        for _ in range(_WEIGHT_STEPS):
            share = float((share * odds / (share * odds + 1 - share)).mean())
        share = min(share, 1 - _NEGLIGIBLE) * (share > _NEGLIGIBLE)
        return replace(normals, prior_share=share, weight=(1 - share) * normals.weight)

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        """θ, `(n, d)`."""
        assert self.transform.proposal is not None
        n_prior = rng.binomial(n, min(self.prior_share, 1))
        parts = [self.transform.proposal.sample(max(n_prior, 2), rng)[:n_prior]]
        while (n_owed := n - sum(map(len, parts))) > 0:
            parts.append(self._draw_within_support(max(n_owed, 256), rng)[:n_owed])
        return rng.permutation(np.concatenate(parts))

    def draw_standard(self, n: int, rng: np.random.Generator) -> Array:
        """z, `(n, d)`."""
        return self.transform.to_standard(self.draw(n, rng))[0]

    def log_ratio(self, z: Array) -> Array:
        """Over the reference, at points `(..., d)` in the prior's support."""
        points = z.reshape(-1, z.shape[-1])
        terms = [self._log_normals(points) + np.log(self.weight)[:, None]]
        if self.prior_share:
            terms.append(log_prior_ratio(self.transform, points)[None] + np.log(self.prior_share))
        return np.logaddexp.reduce(np.concatenate(terms)).reshape(z.shape[:-1])

    def log_density(self, z: Array) -> Array:
        """As a density of the scores."""
        return self.log_ratio(z) + log_normal(to_scores(self.transform, z))

    def _normalised(self) -> Self:
        inside = 1.0
        if self.transform.has_holes:
            inside = max(len(self._draw_within_support(_SUPPORT_PROBES, np.random.default_rng(0))), 1) / _SUPPORT_PROBES
        return replace(self, prior_share=0.0, weight=self.weight / self.weight.sum() / inside)

    def _draw_within_support(self, n: int, rng: np.random.Generator) -> Array:
        """Those of `n` draws from the normals that the prior allows."""
        own = rng.choice(len(self.weight), n, p=self.weight / self.weight.sum())
        y = self.mean[own]
        noise = rng.standard_normal(y.shape)
        for j, axis in enumerate(self.transform.axes):
            column = self.root[own, :, j]
            if isinstance(axis, DiscreteAxis):
                edges, centres = cell_scores(axis)
                cell = np.searchsorted(edges[1:-1], y[:, j] + column[:, j] * noise[:, j])
                noise[:, j] = (centres[cell] - y[:, j]) / column[:, j]
            y += column * noise[:, j, None]
        theta = self.transform.from_standard(from_scores(self.transform, y))
        return theta[self.transform.contains(theta)] if self.transform.has_holes else theta

    def _log_normals(self, z: Array) -> Array:
        """Each normal's log ratio over the reference: `(k, n)`."""
        y = to_scores(self.transform, z).T
        sd = np.einsum("kjj->kj", self.root)[..., None]
        noise = self._inverse_root @ y - self._inverse_root @ self.mean[..., None]
        terms = (y**2 - noise**2) / 2 - np.log(sd)
        for j, axis in enumerate(self.transform.axes):
            if isinstance(axis, DiscreteAxis):
                cell = axis.cell(z[:, j])
                edges, _ = cell_scores(axis)
                low, high = (noise[:, j] + (edges[cell + k] - y[j]) / sd[:, j] for k in (0, 1))
                mass = np.where(low > 0, ndtr(-low) - ndtr(-high), ndtr(high) - ndtr(low))
                terms[:, j] = np.log(mass + 1e-300) - axis.log_mass[cell]
        return terms.sum(axis=1)

    @cached_property
    def _inverse_root(self) -> Array:
        return np.linalg.inv(self.root)
