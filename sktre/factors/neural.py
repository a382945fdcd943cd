"""Factors that are the heads of one network.

mixture   logit_b = Σ_(j in b) log q(z_j | x, z_<j) − log reference(z_j), normalised by construction
free      logit_b = the least-squares start's log ratio + an unconstrained function of (x, z_≤b)
"""

from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from sktre._saving import learned
from sktre.data.rows import row_chunks
from sktre.data.validation import Array
from sktre.factors import network
from sktre.factors.backend import Tensor, like, namespace
from sktre.factors.line import Line, on_line
from sktre.factors.mixture import Mixture, components, widest
from sktre.factors.start import LinearStart
from sktre.features.views import FeatureView
from sktre.parameters.space import Space

_CACHE_COLUMNS = 2048
_GPU_COLUMNS = 2**18


@learned("network_factors")
class NetworkFactors:
    is_mixture: bool
    view: FeatureView
    start: LinearStart
    weights: network.Weights

    def encode(self, x: Array) -> Array:
        """Each row's least-squares centres, then the trunk's code."""
        features = self.view(x)
        code = network.trunk(self.weights, features.T)
        return np.hstack([self.start.centre(features), code.reshape(-1, len(x)).T])

    def on(self, device: str) -> "NetworkFactors":
        """The same factors, with heads that run in torch on `device`."""
        import torch

        if device not in self._copies:
            weights = {
                name: torch.tensor(w, device=device) if "head" in name else w for name, w in self.weights.items()
            }
            self._copies[device] = replace(self, weights=weights)
        return self._copies[device]

    @property
    def is_on_device(self) -> bool:
        return not isinstance(self.weights["head_output"], np.ndarray)

    def nearby(self, array: Array) -> Tensor:
        """`array` where the heads run. With its arguments there, a mixture and its draws stay there."""
        return like(array, self.weights["head_output"], array.dtype)

    def line(self, space: Space, position: int, code: Array, z: Array, dtype: type) -> Line:
        block = space.block_of(position)
        if not self.is_mixture:
            return self._free_line(space, position, code, z, dtype)
        guide = self._mixture(space, position, code, z, dtype)

        def logit(candidates: Array, rows: Array) -> Array:
            logits = guide.log_ratio(candidates, rows)
            return logits + earlier()[rows] if position > space.blocks[block].start else logits

        @cache
        def earlier() -> Array:
            before = self.line(space, position - 1, code, z, dtype)
            return before.logit(z[..., position - 1].reshape(1, -1), np.arange(len(guide.centre)))[0]

        return Line(guide, logit)

    def _mixture(self, space: Space, position: int, code: Array, z: Array, dtype: type) -> Mixture:
        axis, scale = space.axes[position], float(self.start.scale[position])
        centre = self.start.conditional_centre(position, code, z)
        outputs = self._run_head(position, code, z[..., :position], dtype)
        members = len(outputs)
        raw = namespace(outputs).moveaxis(outputs.reshape(members, 3, -1, len(centre)), 0, 2)
        parts = components(raw, like(np.log(widest(axis) / scale), raw), None, None)
        log_weight, mean, log_sd = (part.reshape(-1, len(centre)) for part in parts[:3])
        return Mixture(axis, centre, scale, log_weight - float(np.log(members)), mean, log_sd)

    def _free_line(self, space: Space, position: int, code: Array, z: Array, dtype: type) -> Line:
        block = space.block_of(position)
        own = space.blocks[block]

        def logit(candidates: Array, rows: Array) -> Array:
            full, row_code = on_line(space, position, code, z, candidates, rows)
            full = full[..., : position + 1]
            residual = self.start.residuals(row_code, full)
            base = sum(
                start_logit(full[..., j], residual[..., j], self.start.scale[j], space.axes[j].limit)
                - space.axes[j].log_reference(full[..., j])
                for j in own
            )
            logits = self._run_head(block, row_code, full, dtype, residual).mean(axis=0).reshape(len(rows), -1)
            return (logits + base).T.astype(dtype, order="C")

        return Line(self.start.guide(space, position, code, z), logit)

    def _run_head(self, index: int, code: Array, z: Array, dtype: type, residual: Array | None = None) -> Array:
        """Head `index` on the leading coordinates `z`, `(n, m, k)`: `(members, outputs, n·m)`."""
        (n, m, k), d = z.shape, len(self.start.scale)
        weights = {name: like(w, w, dtype) for name, w in network.one_head(self.weights, index).items()}
        weights["head_context"] = model = weights["head_context"][..., : CONTEXT_PER_COORDINATE * k]
        xp, columns = namespace(model), _CACHE_COLUMNS if isinstance(model, np.ndarray) else _GPU_COLUMNS
        residual = self.start.residuals(code, z) if residual is None else residual
        inputs = context(*(like(namespace(z).moveaxis(part, 2, 0), model) for part in (z, residual)))
        entry = network.head_entry(weights, like(code[:, d:].T, model).reshape(len(model), -1, n))
        pieces = [
            network.head(weights, entry[..., rows], piece.reshape(len(piece), piece.shape[1] * piece.shape[2]))
            for rows in row_chunks(n, m, columns)
            for piece in (inputs[:, rows, points] for points in row_chunks(m, 1, columns))
        ]
        return like(xp.concatenate(pieces, -1), z, dtype)

    @cached_property
    def _copies(self) -> dict[str, "NetworkFactors"]:
        return {}


@learned("two_sample_network")
class TwoSampleNetwork:
    """A single free head that sees nothing but x."""

    weights: network.Weights

    def log_ratio(self, features: Array) -> Array:
        entry = network.head_entry(self.weights, network.trunk(self.weights, features.T))
        return network.head(self.weights, entry, features.T[:0])[:, 0].mean(axis=0)


CONTEXT_PER_COORDINATE = 2


def context(z: Tensor, residual: Tensor) -> Tensor:
    """A head's view of coordinates `(k, ...)`: each one's value, then its squashed residual."""
    xp = namespace(z)
    pairs = xp.stack([z.clip(-30, 30), residual / xp.sqrt(1 + residual.clip(-1e9, 1e9) ** 2 / 16)], 1)
    return pairs.reshape(CONTEXT_PER_COORDINATE * len(z), *z.shape[1:])


def start_logit(z: Tensor, residual: Tensor, scale: Tensor, limit: Tensor) -> Tensor:
    """The start's log density within ±`limit`: normal in the middle, with tails that a network can still bend."""
    xp = namespace(residual)
    # A logistic curve is close enough to the normal's CDF for the share that lies inside.
    outside = ((abs(z - residual * scale) - limit) / scale).clip(-10, 10)
    return 16 - 16 * xp.sqrt(1 + residual * residual / 16) - xp.log(2.5 * scale / (1 + xp.exp(1.7 * outside)))
