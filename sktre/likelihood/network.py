"""Each column's location and noise, given θ and the columns before it, as functions of a dict of arrays.

    r_j = (y_j − least-squares curve_j) / unit_j − curve(θ) · position_j
    (shape_j, slopes_j, shift_j) = A(θ) · [position_j, window(earlier values, position_j)] + bias_j
    error_j = r_j − shift_j − Σ_l slope_jl r_(j − offset_l)

Columns that are independent given θ have no window, shift or slopes. The network on θ and the one on x meet only in a
product, so that many θ for one x cost little. Only a few columns can afford a third network, on the earlier r.
 Arrays are `(n, m, p)`: m points for each of n rows of p columns.
"""

import numpy as np

import sktre._network as network
from sktre._backend import Tensor, namespace, silu
from sktre._network import Weights
from sktre.data.validation import Array
from sktre.likelihood.noise import Prediction

_WINDOW_WIDTH = 24
_WINDOW_FEATURES = 8
_RECENT_GAIN = 3.0
_RECENT_WIDTH = 16
_MOST_JOINT = 8  # columns
_PRODUCT_GAIN = 0.2  # slows A, whose outputs each sum many features


def initial_weights(
    n_inputs: int, position: Array, bias: Array, n_window: int, width: int, rng: np.random.Generator
) -> Weights:
    """Weights whose outputs are `bias`, `(outputs, p)`. `position` is `(R, p)`, and its first row is constant."""
    n_hidden = width + n_inputs + 1
    n_features = len(position)
    weights = network.initial_trunk(n_inputs, width, 1, rng)
    weights["input"] *= 3  # a curve has more detail in θ than a posterior has in x
    weights["position"] = position
    weights["curve"] = np.zeros((n_hidden, len(position)))
    weights["output_bias"] = bias
    if n_window:
        n_features += _WINDOW_FEATURES
        if (p := position.shape[1]) <= _MOST_JOINT:
            weights["recent_in"] = rng.normal(0, 1 / np.sqrt(p - 1), (p, _RECENT_WIDTH, p))
            weights["recent_bias"] = rng.normal(0, 0.7, (p, _RECENT_WIDTH, 1))
            weights["recent_out"] = np.zeros((p, len(bias), _RECENT_WIDTH))
        weights["window_in"] = rng.normal(0, 0.4, (_WINDOW_WIDTH, n_window))
        weights["window_position"] = rng.normal(0, 0.5, (_WINDOW_WIDTH, len(position))) * np.eye(1, len(position))
        weights["window_out"] = rng.normal(0, _WINDOW_WIDTH**-0.5, (_WINDOW_FEATURES, _WINDOW_WIDTH))
    weights["product"] = np.zeros((n_hidden, len(bias) * n_features))
    weights["tail"] = np.full(1, 0.1)
    return {name: array.astype(np.float32) for name, array in weights.items()}


def column_features(weights: Weights, window: Tensor | None) -> Tensor:
    """What the product reads of x, from `window`, `(n, inputs, p)`: `(n or 1, R, p)`."""
    position = weights["position"]
    if window is None:
        return position[None]
    xp = namespace(position)
    hidden = silu(weights["window_in"] @ window + weights["window_position"] @ position)
    learned = weights["window_out"] @ hidden
    return xp.concatenate([xp.broadcast_to(position, (len(window), *position.shape)), learned], 1)


def coefficients(weights: Weights, inputs: Tensor) -> tuple[Tensor, Tensor]:
    """All that depends on θ alone, for `inputs`, `(N, d)`: the curve's `(N, R)`, and A, `(N, outputs, R')`."""
    xp = namespace(inputs)
    hidden = network.trunk(weights, inputs.T)[0].T
    hidden = xp.concatenate([hidden, inputs, xp.ones_like(inputs[:, :1])], 1)
    product = (hidden @ weights["product"]) * _PRODUCT_GAIN
    n_features = len(weights["position"]) + len(weights.get("window_out", ()))
    return hidden @ weights["curve"], product.reshape(len(inputs), len(weights["output_bias"]), n_features)


def predict(
    weights: Weights, offsets: tuple[int, ...], curve: Tensor, product: Tensor, features: Tensor, residual: Tensor
) -> Prediction:
    """From the `coefficients` of n·m points, or of m that all rows share, and the least-squares curve's `residual`."""
    n, m, p = residual.shape
    n_outputs = len(weights["output_bias"])
    residual = residual - (curve @ weights["position"]).reshape(-1, m, p)
    outputs = product.reshape(len(features) if len(product) == n * m else 1, -1 if n_outputs else 0, features.shape[1])
    outputs = (outputs @ features).reshape(max(len(features), len(product) // m), m, n_outputs, p)
    outputs = outputs + weights["output_bias"]
    outputs = namespace(residual).moveaxis(outputs, 2, 0)
    if "recent_in" in weights:
        outputs = _from_residuals(weights, residual) + outputs
    outputs = list(outputs)
    if not offsets:
        return Prediction(residual, outputs)
    error = residual - outputs.pop()
    for earlier in reversed(regressors(residual, offsets)):
        error = error - outputs.pop() * earlier
    return Prediction(error, outputs)


def _from_residuals(weights: Weights, residual: Tensor) -> Tensor:
    """What the earlier residuals add to each output, `(outputs, n, m, p)`. The noise can then have any joint shape."""
    xp = namespace(residual)
    n, m, p = residual.shape
    squashed = xp.arcsinh(residual.reshape(n * m, p)).T
    is_earlier = xp.tril(xp.ones_like(weights["recent_in"][:, 0]), -1)[:, None]
    hidden = silu(_RECENT_GAIN * ((weights["recent_in"] * is_earlier) @ squashed + weights["recent_bias"]))
    return xp.stack(list(weights["recent_out"] @ hidden), -1).reshape(-1, n, m, p)


def regressors(residual: Tensor, offsets: tuple[int, ...]) -> list[Tensor]:
    """The residuals at each offset before a column, then the mean of all those before it."""
    xp = namespace(residual)
    p = residual.shape[-1]
    reach = max(offsets)
    padded = xp.concatenate([xp.zeros_like(residual[..., :reach]), residual], -1)
    lagged = [padded[..., reach - offset : reach - offset + p] for offset in offsets]
    count = xp.ones_like(residual[:1, :1]).cumsum(-1)
    return [*lagged, (residual.cumsum(-1) - residual) / count]
