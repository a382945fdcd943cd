"""Untrained likelihoods that already hold what least squares can find: one for each form that the data allow."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from sktre.data.rows import evenly_spaced
from sktre.data.validation import Array
from sktre.features.scaling import ColumnScaler
from sktre.likelihood import network
from sktre.likelihood.counts import CountNoise, DispersedCountNoise
from sktre.likelihood.curve import FEW_COLUMNS, robust_sd
from sktre.likelihood.density import Likelihood
from sktre.likelihood.edges import Edge, within_edges
from sktre.likelihood.mixtures import MixtureNoise, with_components
from sktre.likelihood.neighbours import find_offsets, is_ordered
from sktre.likelihood.noise import Noise
from sktre.likelihood.polynomials import quick_residuals
from sktre.likelihood.positions import column_positions, series_positions, wave_positions
from sktre.likelihood.waves import Waves
from sktre.parameters.transform import Transform

LEAST_NOISE = 1e-4  # of a column's spread: below that, rounding would pass for a sharp posterior

_SCALE_ROWS = 3000
_SAMPLE_VALUES = 2**20
_SHORTEST_SERIES = 8
_WAVE_ROWS = 300
_WIDTH = 32  # and twice that for a rough curve


class Frame(NamedTuple):
    """What all the forms share, as in `Likelihood`."""

    columns: Array
    conditions: Array
    condition_scaler: ColumnScaler
    edges: tuple[Edge, ...]
    is_trial: bool


def limits_of(transform: Transform, n_conditions: int) -> Array:
    """The bounds of the inputs, which are z and the conditions, or 0 where they have none."""
    return np.r_[[axis.limit * axis.bounded for axis in transform.axes], np.zeros(n_conditions)]


def candidate_likelihoods(
    inputs: Array,
    limits: Array,
    scored: Array,
    twins: Array,
    wider: Array,
    frame: Frame,
    width: int | None,
    seed: int,
) -> Iterator[Likelihood]:
    """For each kind of noise, one with independent columns and some with dependent ones. `scored` is `(n, p)`."""
    columns, conditions, condition_scaler, edges, _ = frame
    scored = scored.copy()
    for column, (y, _) in within_edges(edges, scored[:, None], inputs[:, None]).items():
        scored[:, column] = y[:, 0]
    p = len(columns)
    sample = evenly_spaced(len(scored), max(_SAMPLE_VALUES // p, 500))

    def around_curve(noise: Noise) -> tuple[Likelihood, Array]:
        """With independent columns and no weights yet; and some rows' residuals, in its units."""
        y = noise.warp(scored[sample])
        curve = noise.mean_curve(inputs, limits, scored, len(np.unique(twins)), wider)
        residual = y - curve(inputs[sample])
        unit = _shared(np.maximum(robust_sd(residual), LEAST_NOISE * y.std(axis=0)))
        spread = _shared(np.maximum(robust_sd((y - curve.offset) / unit), 1))
        likelihood = Likelihood(columns, conditions, condition_scaler, noise, curve, unit, spread, (), {}, edges)
        return likelihood, residual / unit

    def with_weights(likelihood: Likelihood, residual: Array, position: Array | None = None) -> Likelihood:
        return _with_weights(
            likelihood,
            residual,
            position,
            width or _WIDTH * (1 + likelihood.curve.is_rough),
            np.random.default_rng(seed),
        )

    some = evenly_spaced(len(scored), _SCALE_ROWS)
    mixture = MixtureNoise.fit(scored[some], partial(quick_residuals, inputs[some], limits))
    # A mixture comes near to dispersed counts, but not near enough for a sum over trials.
    dispersed = DispersedCountNoise.candidates(scored) if frame.is_trial else []
    noises: list[Noise] = [*CountNoise.candidates(scored), *dispersed, mixture]
    for noise in noises:
        plain, residual = around_curve(noise)
        if isinstance(noise, CountNoise) and (binomial := noise.binomial(scored[sample], plain.curve(inputs[sample]))):
            plain, residual = around_curve(binomial)
        yield with_weights(plain, residual)
        if p == 1:
            continue
        dependent = replace(plain, offsets=tuple(find_offsets(residual).tolist()))
        yield with_weights(dependent, residual)
        is_stationary = p > _SHORTEST_SERIES and np.ptp(plain.unit) == 0 and is_ordered(residual)
        if is_stationary and p <= FEW_COLUMNS:
            yield with_weights(dependent, residual, series_positions(p))
        if is_stationary and p > FEW_COLUMNS and noise is mixture and not mixture.step.any():
            waves = Waves.fit(residual[:_WAVE_ROWS])
            whittle, amplitudes = around_curve(replace(mixture, waves=waves))
            yield with_weights(whittle, amplitudes, wave_positions(whittle, waves))


def with_mixture(start: Likelihood, is_fine: bool) -> Likelihood | None:
    """The same start with noise of any shape, or None if it has that already, or is for counts."""
    if not isinstance(start.noise, MixtureNoise) or (start.noise.step.any() and not is_fine):
        return None
    bias = start.weights["output_bias"]
    n_shape = len(start.noise.initial_shape(bias[0]))
    bias = with_components(np.delete(bias, slice(1, n_shape), axis=0), is_fine)
    n_hidden, n_effects = start.weights["product"].shape
    product = np.zeros((n_hidden, n_effects // len(start.weights["output_bias"]) * len(bias)), np.float32)
    changes = {"output_bias": bias, "product": product}
    if (recent := start.weights.get("recent_out")) is not None:
        changes["recent_out"] = np.zeros((len(recent), len(bias), recent.shape[2]), np.float32)
    return replace(start, weights=start.weights | changes)


def _shared(sizes: Array) -> Array:
    """One size for all columns if they are much alike, so that a stationary series stays so."""
    low, middle, high = np.quantile(sizes, [0.05, 0.5, 0.95])
    return np.where((high < 1.5 * low) & (sizes < 4 * middle) & (sizes > middle / 4), middle, sizes)


def _with_weights(
    likelihood: Likelihood, residual: Array, position: Array | None, width: int, rng: np.random.Generator
) -> Likelihood:
    p = residual.shape[1]
    dependence = np.zeros((0, p))
    innovation = residual
    n_window = 0
    if likelihood.offsets:
        slopes, innovation = _autoregression(residual, likelihood.offsets)
        dependence = np.vstack([slopes, np.zeros(p)])
        n_window = likelihood.window(residual[:1]).shape[1]
    log_scale = np.log(np.maximum(robust_sd(innovation), 1e-4))
    traits = np.vstack([log_scale, dependence])
    if position is None:
        position = column_positions(likelihood, np.vstack([traits, np.log(likelihood.unit)]), residual)
    # Kept to what the features can express, since the network could not undo any noise beyond that.
    log_scale, *dependence = np.linalg.lstsq(position.T, traits.T)[0].T @ position
    bias = np.vstack([likelihood.noise.initial_shape(log_scale), *dependence])
    weights = network.initial_weights(len(likelihood.curve.limits), position, bias, n_window, width, rng)
    return replace(likelihood, weights=weights)


def _autoregression(residual: Array, offsets: tuple[int, ...]) -> tuple[Array, Array]:
    """Each column's slopes on its regressors, `(k, p)`, drawn toward those of all columns; and what they leave."""
    size = np.sqrt((residual**2).mean(axis=1, keepdims=True) + 0.1)
    regressors = np.stack(network.regressors((residual / size)[:, None], offsets))
    earlier = np.ascontiguousarray(regressors[:, :, 0].transpose(2, 0, 1))
    gram = earlier @ earlier.mT
    cross = earlier @ (residual / size).T[..., None]
    identity = np.eye(len(offsets) + 1)
    common = np.linalg.solve(gram.sum(axis=0) + identity, cross.sum(axis=0))
    pull = 1e-3 * (np.einsum("pkk->pk", gram).max(axis=1)[:, None, None] + 1e3) * identity
    slopes = np.linalg.solve(gram + pull, cross + pull @ common)
    return slopes[..., 0].T, residual - (slopes.mT @ earlier)[:, 0].T * size
