"""The learned likelihood as a whole: from rows of x and points z to log p(x | z)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter
from scipy.special import log_expit

from sktre._network import Weights
from sktre._saving import learned
from sktre.data.rows import row_chunks
from sktre.data.simulations import first_equal_rows
from sktre.data.validation import Array, refuse_failed_trials
from sktre.features.scaling import ColumnScaler
from sktre.likelihood import network
from sktre.likelihood.curve import MeanCurve
from sktre.likelihood.edges import Edge, within_edges
from sktre.likelihood.noise import Noise, Prediction
from sktre.likelihood.success import Success

_CACHE_VALUES = 2**14
_SHARED_VALUES = 2**15
_NEAREST = 4  # offsets that the window's network reads
_MEMORIES = (0.6, 0.9)  # of its running means


class Rows(NamedTuple):
    """All that depends on x alone. `y` is in the columns' units, less the curve's offset, and `x` is as it came."""

    y: Array
    x: Array
    has_failed: Array
    targets: dict[str, Array]
    conditions: Array
    log_constant: Array
    features: Array | None = None

    def take(self, rows: Array | list[int] | slice) -> Rows:
        assert self.features is not None
        targets = {name: values[rows] for name, values in self.targets.items()}
        features = self.features if len(self.features) == 1 else self.features[rows]
        own = (self.y[rows], self.x[rows], self.has_failed[rows])
        return Rows(*own, targets, self.conditions[rows], self.log_constant[rows], features)


class Terms(NamedTuple):
    """Each column's log density, its error, and its noise's log scale: `(n, m, p)`."""

    log_density: Array
    error: Array
    log_scale: Array


@learned("likelihood")
class Likelihood:
    """It scores the `columns` of x, given z and the columns `conditions`. Without `offsets` they are independent.

    With `success`, a row with NaN is an outcome like any other.
    """

    columns: Array
    conditions: Array
    condition_scaler: ColumnScaler
    noise: Noise
    curve: MeanCurve
    unit: Array
    spread: Array  # of the values themselves, in those units
    offsets: tuple[int, ...]
    weights: Weights
    edges: tuple[Edge, ...] = ()
    success: Success | None = None

    def read(self, x: Array) -> Rows:
        rows = self.values(x)
        window = self.window(rows.y) if self.offsets else None
        return rows._replace(features=network.column_features(self.weights, window))

    def values(self, x: Array) -> Rows:
        """`read`, less the features that the network makes."""
        x = x.reshape(len(x), -1)
        raw = np.asarray(x[:, self.columns], float)
        has_failed = np.isnan(raw).any(axis=1)
        is_unread = has_failed[:, None] | np.isin(np.arange(raw.shape[1]), [edge.column for edge in self.edges])
        scored = np.where(is_unread, 0, raw)  # a column with an edge is placed by θ too
        with np.errstate(over="ignore"):
            y = ((self.noise.warp(scored) - self.curve.offset) / self.unit).clip(-1e15, 1e15)
        targets, log_constant = self.noise.targets(scored, self.unit)
        targets = {name: values[:, None].astype(np.float32) for name, values in targets.items()}
        conditions = np.nan_to_num(self.condition_scaler(x[:, self.conditions]))
        return Rows(y, np.nan_to_num(raw), has_failed, targets, conditions, log_constant)

    def window(self, y: Array) -> Array:
        """What each column's network reads of the earlier ones: `(n, inputs, p)`."""
        values = np.arcsinh(y / self.spread).astype(np.float32)
        nearest = network.regressors(values[:, None], self.offsets[:_NEAREST])[:-1]
        change = np.diff(y / self.spread, axis=1, prepend=0)
        running = []
        for memory in _MEMORIES:
            level, size, speed = lfilter(
                [0, 1 - memory], [1, -memory], [values, np.abs(y / self.spread), np.abs(change)]
            )
            running += [level, np.log(size + 0.05), np.log(speed + 0.05)]
        return np.stack([*(lagged[:, 0] for lagged in nearest), *running], axis=1).astype(np.float32)

    def residuals(self, rows: Rows, inputs: Array) -> tuple[Array, Array]:
        """Of the least-squares curve at `inputs`, `(n or 1, m, d)`, and the log Jacobian that any edges add.

        The curve's digits are needed only until it is subtracted.
        """
        amplitudes = self.curve.amplitudes(inputs.reshape(-1, inputs.shape[-1]))
        residual = rows.y[:, None] - (amplitudes @ (self.curve.shapes / self.unit)).reshape(*inputs.shape[:2], -1)
        log_jacobian = np.zeros((1, 1))
        for column, (y, log_slope) in within_edges(self.edges, rows.x[:, None], inputs).items():
            residual[..., column] += y / self.unit[column]
            log_jacobian = log_jacobian + log_slope
        return residual.clip(-1e8, 1e8).astype(np.float32), log_jacobian

    def mean(self, inputs: Array) -> Array:
        """The whole curve at `inputs`, `(m, d)`, in the units of `Rows.y`."""
        correction = network.coefficients(self.weights, inputs.astype(np.float32))[0] @ self.weights["position"]
        return self.curve.amplitudes(inputs) @ (self.curve.shapes / self.unit) + correction

    def terms(self, rows: Rows, z: Array) -> Terms:
        prediction, log_jacobian = self._predict(rows, _inputs(z, rows.conditions))
        log_density = self.noise.log_terms(self.weights, prediction, **rows.targets)
        log_density[..., 0] += log_jacobian
        return Terms(log_density, prediction.error, self.noise.log_scale(prediction, **rows.targets))

    def log_likelihood(self, rows: Rows, z: Array) -> Array:
        """At the points `z`, `(n, m, d)`, in the units of x: `(n, m)`."""
        n, m, _ = z.shape
        result = np.empty((n, m))
        for some in row_chunks(n, m * self.cost, _CACHE_VALUES):
            own = rows.take(some)
            for points in row_chunks(m, self.cost, _CACHE_VALUES):
                result[some, points] = self._log_likelihood(own, _inputs(z[some, points], own.conditions))
        return result

    def trial_terms(self, x: Array) -> Callable[[Array], Array]:
        """From points `(m, d)` to each row's log likelihood, `(n, m)`. The network on θ runs once a condition."""
        first = first_equal_rows(np.nan_to_num(x.reshape(len(x), -1), nan=np.inf))
        distinct, copies = np.unique(first, return_inverse=True)
        rows = self.read(x[distinct])
        _, labels = np.unique(rows.conditions, axis=0, return_inverse=True)
        if labels.max() > len(distinct) / 4:
            return lambda z: self.log_likelihood(rows, np.broadcast_to(z, (len(distinct), *z.shape)))[copies]
        groups = [np.flatnonzero(labels.ravel() == label) for label in range(labels.max() + 1)]

        def terms(z: Array) -> Array:
            result = np.empty((len(distinct), len(z)))
            for group in groups:
                own = rows.take(group)
                for points in row_chunks(len(z), len(group) * len(self.columns) + 16, _SHARED_VALUES):
                    result[group, points] = self._log_likelihood(own, _inputs(z[None, points], own.conditions[:1]))
            return result[copies]

        return terms

    def refuse_unlearned(self, x: Array, name: str) -> None:
        """Refuse trials with NaN where the failed runs had none."""
        x = x.reshape(len(x), -1)
        has_failed = np.isnan(x[:, self.columns]).any(axis=1)
        is_unlearned = np.isnan(x[:, self.conditions]).any(axis=1)
        if self.success is None:
            is_unlearned |= has_failed
        elif self.success.n_inputs < len(self.curve.limits):
            is_unlearned &= ~has_failed
        refuse_failed_trials(np.asarray(is_unlearned | np.isinf(x).any(axis=1)), name)

    def _log_likelihood(self, rows: Rows, inputs: Array) -> Array:
        prediction, log_jacobian = self._predict(rows, inputs)
        log_terms = self.noise.log_terms(self.weights, prediction, **rows.targets)
        total = log_terms.sum(axis=-1, dtype=float) + log_jacobian + rows.log_constant[:, None]
        if self.success is None:
            return total
        logit = self.success.logit(inputs)
        return np.where(rows.has_failed[:, None], log_expit(-logit), total + log_expit(logit))

    def _predict(self, rows: Rows, inputs: Array) -> tuple[Prediction, Array]:
        coefficients = network.coefficients(self.weights, inputs.reshape(-1, inputs.shape[-1]).astype(np.float32))
        residual, log_jacobian = self.residuals(rows, inputs)
        return network.predict(self.weights, self.offsets, *coefficients, rows.features, residual), log_jacobian

    @property
    def has_components(self) -> bool:
        """Whether the noise is a mixture, and so has more outputs than one for its scale."""
        return len(self.weights["output_bias"]) > 1 + (len(self.offsets) + 2) * bool(self.offsets)

    @property
    def width(self) -> int:
        return self.weights["input"].shape[1]

    @property
    def cost(self) -> int:
        """The work for one point, in columns. The network on θ takes as long as some more."""
        return len(self.columns) + 16


def _inputs(z: Array, conditions: Array) -> Array:
    """Each row's points, with its conditions beside them."""
    return np.concatenate([z, np.broadcast_to(conditions[:, None], (*z.shape[:2], conditions.shape[1]))], axis=-1)
