"""The learned likelihood as a whole: from rows of x and points z to log p(x | z)."""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from sktre._network import Weights
from sktre._saving import learned
from sktre.data.rows import row_chunks
from sktre.data.validation import Array
from sktre.features.scaling import ColumnScaler
from sktre.likelihood import network
from sktre.likelihood.curve import MeanCurve
from sktre.likelihood.noise import Noise, Prediction

_CACHE_VALUES = 2**14
_NEAREST = 4  # offsets that the window's network reads
_MEMORIES = (0.6, 0.9)  # of its running means


class Rows(NamedTuple):
    """All that depends on x alone. `y` is in the columns' units, less the curve's offset."""

    y: Array
    targets: dict[str, Array]
    conditions: Array
    log_constant: Array
    features: Array | None = None

    def take(self, rows: Array | list[int] | slice) -> "Rows":
        assert self.features is not None
        targets = {name: values[rows] for name, values in self.targets.items()}
        features = self.features if len(self.features) == 1 else self.features[rows]
        return Rows(self.y[rows], targets, self.conditions[rows], self.log_constant[rows], features)


class Terms(NamedTuple):
    """Each column's log density, its error, and its noise's log scale: `(n, m, p)`."""

    log_density: Array
    error: Array
    log_scale: Array


@learned("likelihood")
class Likelihood:
    """It scores the `columns` of x, given z and the columns `conditions`. Without `offsets` they are independent."""

    columns: Array
    conditions: Array
    condition_scaler: ColumnScaler
    noise: Noise
    curve: MeanCurve
    unit: Array
    spread: Array  # of the values themselves, in those units
    offsets: tuple[int, ...]
    weights: Weights

    def read(self, x: Array) -> Rows:
        rows = self.values(x)
        window = self.window(rows.y) if self.offsets else None
        return rows._replace(features=network.column_features(self.weights, window))

    def values(self, x: Array) -> Rows:
        """`read`, less the features that the network makes."""
        x = x.reshape(len(x), -1)
        scored = np.asarray(x[:, self.columns], float)
        with np.errstate(over="ignore"):
            y = ((self.noise.warp(scored) - self.curve.offset) / self.unit).clip(-1e15, 1e15)
        targets, log_constant = self.noise.targets(scored, self.unit)
        targets = {name: values[:, None].astype(np.float32) for name, values in targets.items()}
        return Rows(y, targets, self.condition_scaler(x[:, self.conditions]), log_constant)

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

    def residuals(self, rows: Rows, inputs: Array) -> Array:
        """Of the least-squares curve, at `inputs`, `(n, m, d)`. Its digits are needed only until it is subtracted."""
        amplitudes = self.curve.amplitudes(inputs.reshape(-1, inputs.shape[-1]))
        curve = (amplitudes @ (self.curve.shapes / self.unit)).reshape(*inputs.shape[:2], -1)
        return (rows.y[:, None] - curve).clip(-1e8, 1e8).astype(np.float32)

    def mean(self, inputs: Array) -> Array:
        """The whole curve at `inputs`, `(m, d)`, in the units of `Rows.y`."""
        correction = network.coefficients(self.weights, inputs.astype(np.float32))[0] @ self.weights["position"]
        return self.curve.amplitudes(inputs) @ (self.curve.shapes / self.unit) + correction

    def terms(self, rows: Rows, z: Array) -> Terms:
        prediction = self._predict(rows, z)
        log_density = self.noise.log_terms(self.weights, prediction, **rows.targets)
        return Terms(log_density, prediction.error, self.noise.log_scale(prediction, **rows.targets))

    def _predict(self, rows: Rows, z: Array) -> Prediction:
        conditions = np.broadcast_to(rows.conditions[:, None], (*z.shape[:2], len(self.conditions)))
        inputs = np.concatenate([z, conditions], axis=-1)
        coefficients = network.coefficients(self.weights, inputs.reshape(-1, inputs.shape[-1]).astype(np.float32))
        return network.predict(self.weights, self.offsets, *coefficients, rows.features, self.residuals(rows, inputs))

    def log_likelihood(self, rows: Rows, z: Array) -> Array:
        """At the points `z`, `(n, m, d)`, in the units of x: `(n, m)`."""
        n, m, _ = z.shape
        result = np.empty((n, m))
        for some in row_chunks(n, m * self.cost, _CACHE_VALUES):
            own = rows.take(some)
            for points in row_chunks(m, self.cost, _CACHE_VALUES):
                prediction = self._predict(own, z[some, points])
                result[some, points] = self.noise.log_terms(self.weights, prediction, **own.targets).sum(
                    axis=-1, dtype=float
                )
        return result + rows.log_constant[:, None]

    @property
    def width(self) -> int:
        return self.weights["input"].shape[1]

    @property
    def cost(self) -> int:
        """The work for one point, in columns. The network on θ takes as long as some more."""
        return len(self.columns) + 16
