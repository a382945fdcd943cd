"""Exact draws from a calibrated mixture, by rejection.

With r = q / reference and the calibration map f, the density is reference · exp f(log r). Any straight line above that
curve gives an envelope that is easy to draw from, the mixture itself or else the reference:

    exp f(log r) ≤ M (r + β)    ⟹    density ≤ M (q + β · reference)

The reference is cut to the range in which the calibrated density matters.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from sktre._backend import softplus
from sktre.data.validation import Array
from sktre.factors.mixture import Mixture

_LOGITS = np.arange(-40, 40, 0.02)
_LOG_BETAS = np.arange(-12, 24, 0.5)
_ODDS = np.geomspace(0.003, 3, 13)  # of drawing from the reference: the candidates
_DEPTH = 12.0  # nats below the peak at which the calibrated density is cut
_LEAST_ACCEPTED = 0.15  # below this a series is quicker
_FEW_LEFT = 512


@dataclass(frozen=True)
class Envelope:
    """`log_heights` holds log M for each of `_LOG_BETAS`, and `slope` is the least that the map has over many nats."""

    calibrate: Callable[[Array], Array]
    log_heights: Array
    slope: float

    @classmethod
    def of(cls, calibrate: Callable[[Array], Array]) -> Self:
        """The map rises, so within a cell of `_LOGITS` it is at most its value at the cell's end."""
        mapped = calibrate(_LOGITS)
        log_heights = (mapped[1:] - np.logaddexp(_LOGITS[:-1], _LOG_BETAS[:, None])).max(axis=1)
        span = len(_LOGITS) // 8
        slopes = (mapped[span:] - mapped[:-span]) / (_LOGITS[span] - _LOGITS[0])
        return cls(calibrate, log_heights, float(np.clip(slopes.min(), 0.05, 1)))

    def draw(self, mixture: Mixture, rng: np.random.Generator) -> Array:
        """One draw for each row of `mixture`, or NaN for those that rejection is too slow for."""
        axis = mixture.axis
        low, high = (axis.cdf(end) for end in mixture.extent(np.exp(-_DEPTH / self.slope)))
        log_share = np.log(high - low + 1e-300)
        choice = self._choose_beta(log_share)
        log_beta = _LOG_BETAS[choice]
        chance_of_mixture = 1 / (1 + np.exp(log_beta + log_share))

        drawn = np.full(len(low), np.nan)
        rows = np.arange(len(low))
        while len(rows):
            tried = rows.repeat(max(_FEW_LEFT // len(rows), 1) if len(rows) < len(low) else 1)
            own = mixture if len(tried) == len(rows) == len(low) else mixture.take(tried)
            source, position, test = rng.random((3, len(tried)))
            z = own.draw(position[:, None])[:, 0]
            flat = np.flatnonzero(source > chance_of_mixture[tried])
            z[flat] = axis.quantile(low[tried[flat]] + position[flat] * (high - low)[tried[flat]])
            logit = own.log_ratio(z[None])[0]
            log_envelope = self.log_heights[choice[tried]] + logit + softplus(log_beta[tried] - logit)
            accepted = np.flatnonzero(np.log(test + 1e-300) < self.calibrate(logit) - log_envelope)
            drawn[tried[accepted]] = z[accepted]  # where a row has several, any one is as good
            rows = rows[np.isnan(drawn[rows])]
            if len(accepted) < _LEAST_ACCEPTED * len(tried):
                break
        return drawn

    def _choose_beta(self, log_share: Array) -> Array:
        """For each row, by the odds that make the envelope of a middling row the smallest."""
        log_odds = np.log(_ODDS)
        log_mass = self.log_heights[_nearest_beta(log_odds - log_share.mean())] + softplus(log_odds)
        return _nearest_beta(log_odds[log_mass.argmin()] - log_share)


def _nearest_beta(log_beta: Array) -> Array:
    steps = (log_beta - _LOG_BETAS[0]) / (_LOG_BETAS[1] - _LOG_BETAS[0])
    return steps.round().clip(0, len(_LOG_BETAS) - 1).astype(int)
