"""A learned likelihood as one factor over all of θ.

    logit(x, z) = power · log p(x | z) + log prior(z) / reference(z) − log evidence

A likelihood's errors add up over the columns, and nothing in its training calibrates them. So `power` is 1 only if
held-out rows bear that out, and otherwise as much less as makes their posteriors cover (Grünwald and van Ommen, 2017).
"""

from dataclasses import replace
from typing import Self

import numpy as np
from scipy.special import logsumexp, softmax

from sktre._saving import learned
from sktre.data.rows import row_chunks
from sktre.data.validation import Array
from sktre.factors.base import Conditional, Factors, candidate_points
from sktre.factors.mixture import Mixture
from sktre.factors.normal_start import conditional_centres, conditional_sd, flatten_normal
from sktre.factors.telescope import Telescope
from sktre.likelihood.density import Likelihood
from sktre.likelihood.moments import cholesky_of
from sktre.likelihood.search import ModeSearch
from sktre.parameters.transform import Transform
from sktre.sampling.smc import StudentT

_WIDENING = 1.2
_MODE_POWER = 0.25  # flattens the modes' rough masses, so that none that may matter is left out
_CANDIDATES = 128
_POWERS = 0.9 ** np.arange(14)
_MOST_WIDENINGS = 8
_LIMIT = 2.0  # standard errors
_CHUNK_VALUES = 2**16


@learned("likelihood_factors")
class LikelihoodFactors(Factors):
    """A row's encoding is a normal that covers its posterior, a rough log evidence, and the row itself.

    `prior_factors` are those of a prior that was learned.
    """

    search: ModeSearch
    transform: Transform
    prior_factors: Factors | None = None
    power: float = 1.0

    @property
    def likelihood(self) -> Likelihood:
        return self.search.likelihood

    def encode(self, x: Array) -> Array:
        x = np.asarray(x, float).reshape(len(x), -1)
        parts = [self._cover(x[rows]) for rows in row_chunks(len(x), self.likelihood.cost, _CHUNK_VALUES)]
        mean, root, log_evidence = map(np.concatenate, zip(*parts, strict=True))
        return np.column_stack([flatten_normal(mean, root), log_evidence, x])

    def conditional(self, transform: Transform, position: int, encoding: Array, z: Array, dtype: type) -> Conditional:
        _, m, d = z.shape
        axis = transform.axes[position]
        centre = conditional_centres(encoding, z[..., :position], d)[-1].ravel().clip(-axis.limit, axis.limit)
        log_sd = np.log(conditional_sd(encoding, position, d)).repeat(m)[None]
        proposal = Mixture(axis, centre, 1.0, 0 * log_sd, 0 * log_sd, log_sd)
        log_evidence = encoding[:, d * (d + 1)]
        x = encoding[:, d * (d + 1) + 1 :]

        def logit(candidates: Array, rows: Array) -> Array:
            points, _ = candidate_points(transform, position, encoding[:, :0], z, candidates, rows)
            sources = rows // m
            log_ratio = self.power * self._log_likelihood(x, sources, points) + self._log_prior_ratio(points)
            return (log_ratio - log_evidence[sources, None]).T.astype(dtype, order="C")

        return Conditional(proposal, logit)

    def tempered(self, z: Array, x: Array, rng: np.random.Generator) -> Self:
        """With the highest power under which the held-out `z` are no deeper in their posteriors' tails than chance."""
        factors = self
        for _ in range(_MOST_WIDENINGS):
            depth = factors._mean_credibility(z, x, rng)
            if depth[0] < 0.5 + _LIMIT / np.sqrt(12 * len(z)) and factors is self:
                break
            if (covers := depth <= 0.5).any():
                return replace(self, power=factors.power * float(_POWERS[covers.argmax()]))
            factors = replace(self, power=factors.power * float(_POWERS[-1]))
        return factors

    def _mean_credibility(self, z: Array, x: Array, rng: np.random.Generator) -> Array:
        """For each of `_POWERS`, the mean level of the smallest region that holds the true z.

        The truth counts as one more importance draw, which keeps its level uniform however few the others are.
        """
        mean, root, _ = self._cover(x)
        proposal = StudentT(mean[:, None], 1.3 * root)
        points = np.concatenate([z[:, None], proposal.draw(_CANDIDATES, rng)], axis=1)
        limits = np.array([axis.limit for axis in self.transform.axes])
        snapped = self.transform.snap(points.clip(-limits, limits))
        log_likelihood = self.power * self.likelihood.log_likelihood(self.likelihood.read(x), snapped)
        log_prior = self.transform.log_reference(points) + self._log_prior_ratio(snapped)
        log_prior[(np.abs(points) > limits).any(axis=-1)] = -np.inf
        log_density = _POWERS[:, None, None] * log_likelihood + log_prior
        weights = softmax(log_density - proposal.log_density(points), axis=-1)
        is_higher = np.heaviside(np.nan_to_num(log_density - log_density[..., :1]), 0.5)
        return (weights * is_higher).sum(axis=-1).mean(axis=1)

    def _cover(self, x: Array) -> tuple[Array, Array, Array]:
        """The mean and the root of a normal over all the modes that may matter, and Laplace's log evidence."""
        rows = self.likelihood.read(x)
        modes = self.search.several(rows)
        limits = np.array([axis.limit for axis in self.transform.axes])
        means = modes.mean.clip(-limits, limits)
        roots = modes.root * _WIDENING / np.sqrt(self.power)
        log_volume = np.log(np.minimum(np.einsum("nkii->nki", roots), 1)).sum(axis=-1)
        log_mass = self.power * (modes.log_height + rows.log_constant[:, None]) + log_volume
        log_evidence = logsumexp(log_mass, axis=1) - np.log(log_mass.shape[1])
        d = len(limits)
        if self.transform.has_discrete or self.likelihood.edges:  # a mode between values or at an edge says nothing
            return np.zeros((len(x), d)), np.tile(np.eye(d), (len(x), 1, 1)), log_evidence
        weights = softmax(_MODE_POWER * log_mass, axis=1)
        mean = np.einsum("nk,nkd->nd", weights, means)
        apart = (means - mean[:, None])[..., None]
        covariance = np.einsum("nk,nkde->nde", weights, roots @ roots.mT + apart @ apart.mT)
        variances, axes = np.linalg.eigh(covariance)
        factor = axes * np.sqrt(variances.clip(1e-14 * variances[:, -1:], 1.5))[:, None]
        return mean, cholesky_of(factor.mT), log_evidence

    def _log_likelihood(self, x: Array, sources: Array, points: Array) -> Array:
        """At `points`, `(P, N, d)`, each P for the row of `x` that `sources` names. A row is read once for its run."""
        starts = np.flatnonzero(np.diff(sources, prepend=-1))
        rows = self.likelihood.read(x[sources[starts]])
        d = points.shape[-1]
        if np.ptp(np.diff(starts, append=len(sources))) == 0:
            return self.likelihood.log_likelihood(rows, points.reshape(len(starts), -1, d)).reshape(points.shape[:2])
        runs = enumerate(np.split(points, starts[1:]))
        parts = [self.likelihood.log_likelihood(rows.take([k]), run.reshape(1, -1, d))[0] for k, run in runs]
        return np.concatenate(parts).reshape(points.shape[:2])

    def _log_prior_ratio(self, z: Array) -> Array:
        """It is 0 outside the support, where samplers keep out."""
        points = z.reshape(-1, z.shape[-1])
        log_ratio = np.zeros(len(points))
        if self.prior_factors is not None:
            encoding = self.prior_factors.encode(np.zeros((1, 0)))
            log_ratio = Telescope.plain(self.transform, self.prior_factors).logits(encoding, points[None], np.float32)
        elif not self.transform.is_independent:
            theta = self.transform.from_standard(points)
            inside = self.transform.contains(theta)
            log_ratio[inside] = self.transform.log_prior_over_reference(theta[inside]).sum(axis=1)
        return log_ratio.reshape(z.shape[:-1])
