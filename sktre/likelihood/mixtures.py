"""Noise of any shape: a mixture, with tails as heavy as need be, on a scale that makes it even.

    y = x^λ / λ  (Box and Cox, 1964),    λ = 1, ½ for counts, or 0 for multiplicative noise, where y = log x
    e = asinh(t · error / scale) / t,    q(e) = Σ_k w_k N(e; mean_k, sd_k²)

In a column where values recur, as counts, categories and censored values do, a value stands for the cell around it, and
a common extreme for all that lies beyond. A cell's mass comes from logistic components, whose CDF is quick.
"""

from collections.abc import Callable
from typing import ClassVar, Self

import numpy as np

from sktre._backend import Tensor, logsumexp, namespace, softplus
from sktre._network import Weights
from sktre._saving import learned
from sktre.data.validation import Array
from sktre.likelihood.curve import MeanCurve
from sktre.likelihood.curve_of_values import curve_of_values
from sktre.likelihood.noise import Prediction
from sktre.likelihood.waves import Waves
from sktre.parameters.axes import LOG_ROOT_2PI

_POWERS = np.array([1, 0.5, 0])
_LEAST_GAIN = 0.03  # nats a column, for leaving the scale on which the data came
_OWN_POWER_GAIN = 0.25  # nats, for leaving the scale of the other columns
_ATOM_SHARE = 0.005
_ATOM_COUNT = 5
_FINEST_STEP = 1e-4  # of a column's sd
_OPEN = 1e4  # units: how far an open cell reaches
_LOGISTIC_RATE = 1.7  # gives it about the width of a standard normal
_OTHER_COMPONENTS = np.array([[-2.0, -2.0], [0.3, -0.3], [0.3, -0.3]])  # logits, means, log sds, over the first's
_FINE_COMPONENTS = np.array([[-0.5, -0.5, -2.0, -2.0], [0.6, -0.6, 1, -1], [0, 0, 0.3, 0.3]])


@learned("mixture_noise")
class MixtureNoise:
    """`step` is the width of a column's cells, or 0 if it has a density. `least` and `most` are its open cells.

    Below `floor` the scale goes on in a straight line, or a zero in data on a log scale would outweigh all the rest.
    With `waves`, the noise is that of their amplitudes.
    """

    power: Array
    step: Array
    least: Array
    most: Array
    floor: Array
    waves: Waves | None = None

    has_free_scale: ClassVar = True

    @classmethod
    def fit(cls, x: Array, residuals: Callable[[Array], Array]) -> Self:
        """`residuals(y)` is what θ leaves unexplained of the columns `y`."""
        step, least, most = np.array([cells_of(column) for column in x.T]).T
        is_positive = x.min(axis=0) + step / 2 > 0
        is_binary = ((x == least) | (x == most)).all(axis=0)
        log_likelihood = np.full((len(_POWERS), x.shape[1]), -np.inf)
        for k, power in enumerate(_POWERS):
            if (allowed := (is_positive & ~is_binary) | (power == 1)).any():
                shifted = x[:, allowed] + step[allowed] / 2
                spread = np.abs(residuals(_box_cox(shifted, power))).mean(axis=0)
                log_slope = _LEAST_GAIN if power == 1 else (power - 1) * np.log(shifted).mean(axis=0)
                log_likelihood[k, allowed] = log_slope - np.log(spread + 1e-300)
        # The columns of a curve or a series must share a scale, or noise would choose one for each.
        log_likelihood[log_likelihood.sum(axis=1).argmax()] += _OWN_POWER_GAIN
        return cls(_POWERS[log_likelihood.argmax(axis=0)], step, least, most, np.where(step > 0, 0, x.min(axis=0) / 2))

    def warp(self, x: Array) -> Array:
        y = self._box_cox(x + self.step / 2)
        return y if self.waves is None else self.waves(y)

    def mean_curve(self, inputs: Array, limits: Array, x: Array, n_groups: int, wider: Array) -> MeanCurve:
        return curve_of_values(inputs, limits, self.warp(x), n_groups, self.warp(wider) if len(wider) else wider)

    def targets(self, x: Array, unit: Array) -> tuple[dict[str, Array], Array]:
        has_cell = self.step > 0
        is_warped = (self.power != 1) & ~has_cell
        log_slope = np.log(np.maximum(x, self.floor)[:, is_warped]) @ (self.power[is_warped] - 1)
        log_jacobian = log_slope - np.log(unit[~has_cell]).sum()
        if not has_cell.any():
            return {}, log_jacobian
        y = self.warp(x)
        with np.errstate(over="ignore"):
            below = np.where(x <= self.least, _OPEN, (y - self._box_cox(x)) / unit)
            above = np.where(x >= self.most, _OPEN, (self._box_cox(x + self.step) - y) / unit)
        return {"below": below.clip(max=_OPEN), "above": above.clip(max=_OPEN)}, log_jacobian

    def is_lumped(self, x: Array) -> Array:
        return (x < self.least) | (x > self.most)

    def initial_shape(self, log_scale: Array) -> Array:
        """One component, unless there are cells: a single logistic would suit few counts."""
        return with_components(log_scale[None]) if self.step.any() else log_scale[None]

    def log_terms(self, weights: Weights, prediction: Prediction, **targets: Tensor) -> Tensor:
        mixture = _Mixture(weights, prediction)
        if not targets:
            return mixture.log_density(prediction.error)
        log_mass = mixture.log_mass(prediction.error - targets["below"], prediction.error + targets["above"])
        if (self.step > 0).all():
            return log_mass
        has_cell = targets["below"] + targets["above"] > 0
        return namespace(log_mass).where(has_cell, log_mass, mixture.log_density(prediction.error))

    def log_scale(self, prediction: Prediction, **targets: Tensor) -> Tensor:
        return prediction.shape[0].clip(-12, 12)

    def _box_cox(self, x: Array) -> Array:
        y = x.astype(float)
        for power in _POWERS[1:]:
            if (own := self.power == power).any():
                above = np.maximum(y[:, own], self.floor[own])
                slope = np.where(self.floor[own] > 0, self.floor[own], 1) ** (power - 1)
                y[:, own] = _box_cox(above, power) + (y[:, own] - above) * slope
        return y


class _Mixture:
    """The distribution of the errors, with its components along the first axis.

    Their means and log sds are centred, so that the location and the scale keep their meaning.
    """

    def __init__(self, weights: Weights, prediction: Prediction) -> None:
        self.xp = xp = namespace(prediction.error)
        log_scale, *others = prediction.shape
        self.log_scale = log_scale.clip(-12, 12)
        self.tail = abs(weights["tail"]) + 0.01
        self.rate = xp.exp(-self.log_scale) * self.tail
        self.is_single = not others
        if self.is_single:
            return
        count = len(others) // 3
        parts = (others[k : k + count] for k in (0, count, 2 * count))
        logit, mean, log_sd = (xp.stack([xp.zeros_like(log_scale), *part]) for part in parts)
        logit = logit.clip(-30, 30)
        odds = xp.exp(logit)
        total = odds.sum(0)
        weight = odds / total
        log_sd = log_sd.clip(-6, 6)
        self.log_weight = logit - xp.log(total)
        self.mean = mean - (weight * mean).sum(0)
        self.log_sd = log_sd - (weight * log_sd).sum(0)

    def log_density(self, error: Tensor) -> Tensor:
        stretched = error * self.rate
        e = self.xp.arcsinh(stretched) / self.tail
        log_slope = -0.5 * self.xp.log1p(stretched * stretched) - self.log_scale - LOG_ROOT_2PI
        if self.is_single:
            return log_slope - 0.5 * e * e
        distance = (e - self.mean) * self.xp.exp(-self.log_sd)
        return log_slope + logsumexp(self.log_weight - 0.5 * distance * distance - self.log_sd)

    def log_mass(self, low: Tensor, high: Tensor) -> Tensor:
        rate = self.xp.exp(-self.log_sd)
        low, high = ((self.xp.arcsinh(end * self.rate) / self.tail - self.mean) * rate for end in (low, high))
        return logsumexp(self.log_weight + self._logistic_log_mass(low, high))

    def _logistic_log_mass(self, low: Tensor, high: Tensor) -> Tensor:
        """log(σ(high) − σ(low)), without cancelling."""
        width = (_LOGISTIC_RATE * (high - low)).clip(1e-7, 30)
        return self.xp.log(-self.xp.expm1(-width)) - softplus(_LOGISTIC_RATE * low) - softplus(-_LOGISTIC_RATE * high)


def with_components(outputs: Array, is_fine: bool = False) -> Array:
    """`outputs`, `(k, p)`, with those of more components after the first, which is the log scale."""
    others = _FINE_COMPONENTS if is_fine else _OTHER_COMPONENTS
    return np.insert(outputs, [1] * others.size, others.reshape(-1, 1), axis=0)


def _box_cox(x: Array, power: float) -> Array:
    if power == 1:
        return x
    return np.log(np.maximum(x, 1e-300)) if power == 0 else np.maximum(x, 0) ** power / power


def cells_of(column: Array) -> tuple[float, float, float]:
    """The step between a column's values if any recurs, and the extremes that are common."""
    values, counts = np.unique(column, return_counts=True)
    is_atom = counts >= max(_ATOM_COUNT, _ATOM_SHARE * len(column))
    if not is_atom.any() or len(values) < 2:
        return 0.0, -np.inf, np.inf
    step = max(np.diff(values).min(), _FINEST_STEP * column.std())
    is_binary = len(values) == 2
    least = values[0] if is_atom[0] or is_binary else -np.inf
    most = values[-1] if is_atom[-1] or is_binary else np.inf
    return float(step), float(least), float(most)
