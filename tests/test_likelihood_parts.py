"""The likelihood's numerics, against mathematics."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, optimize, signal, special, stats

from sktre.likelihood.counts import CountNoise
from sktre.likelihood.curve_of_values import curve_of_values
from sktre.likelihood.laplace import highest_within
from sktre.likelihood.mixtures import MixtureNoise
from sktre.likelihood.neighbours import find_offsets, is_ordered
from sktre.likelihood.noise import Prediction
from sktre.likelihood.waves import Waves

seeds = given(st.integers(0, 2**31))
quickly = settings(max_examples=20, deadline=None, derandomize=True)
ONE = np.ones(1)


def log_densities(noise, x, location, shape, tail=0.3):
    """Of the values `x` of one column, whose unit is 1."""
    x = x[:, None]
    targets, log_constant = noise.targets(x, ONE)
    error = noise.warp(x) - location
    prediction = Prediction(error, [np.full(error.shape, value) for value in shape])
    return noise.log_terms({"tail": np.array([tail])}, prediction, **targets)[:, 0] + log_constant


@quickly
@seeds
@pytest.mark.parametrize(("power", "n_outputs"), [(1, 1), (1, 7), (0, 7)])
def test_a_density_integrates_to_one(power, n_outputs, seed):
    shape = np.random.default_rng(seed).normal(0, 0.4, n_outputs)
    noise = MixtureNoise(power * ONE, 0 * ONE, -np.inf * ONE, np.inf * ONE, 1e-200 * ONE)
    y = np.sinh(np.linspace(-5.5, 5.5, 4001))
    x = y if power else np.exp(y)
    density = np.exp(log_densities(noise, x, 0.3, shape))
    assert integrate.trapezoid(density * (1 if power else x), y) == pytest.approx(1, abs=2e-3)


@quickly
@seeds
@pytest.mark.parametrize("power", [1, 0.5, 0])
def test_the_cells_masses_sum_to_one(power, seed):
    shape = np.random.default_rng(seed).normal(0, 0.4, 7)
    noise = MixtureNoise(power * ONE, ONE, 0 * ONE, 9 * ONE, 0 * ONE)
    assert np.exp(log_densities(noise, np.arange(10.0), 2.0, shape)).sum() == pytest.approx(1, abs=1e-4)


def test_a_log_scale_goes_on_smoothly_through_zero():
    noise = MixtureNoise(0 * ONE, 0 * ONE, -np.inf * ONE, np.inf * ONE, 0.5 * ONE)
    x = np.linspace(-10, 200, 40_001)
    assert integrate.trapezoid(np.exp(log_densities(noise, x, -0.5, [-0.5], tail=0)), x) == pytest.approx(1, abs=1e-3)


def test_count_noise_is_poisson_or_binomial():
    counts = np.arange(13.0)
    assert log_densities(CountNoise(None), counts, 1.2, []) == pytest.approx(stats.poisson.logpmf(counts, np.exp(1.2)))
    exact = stats.binom.logpmf(counts, 12, special.expit(-0.7))
    assert log_densities(CountNoise(12 * ONE), counts, -0.7, []) == pytest.approx(exact)


@quickly
@seeds
def test_the_highest_point_in_a_box_solves_bounded_least_squares(seed):
    rng = np.random.default_rng(seed)
    root = np.tril(rng.normal(size=(4, 4)), -1) + np.diag(rng.uniform(0.1, 1, 4))
    mean = rng.normal(0, 3, 4)
    whitening = np.linalg.inv(root)
    exact = optimize.lsq_linear(whitening, whitening @ mean, (-1, 1), method="bvls").x
    assert highest_within(mean[None], root[None], np.ones(4))[0] == pytest.approx(exact, abs=1e-4)


@pytest.mark.parametrize("n_columns", [3, 60])
def test_a_curve_is_as_accurate_as_if_the_idle_inputs_were_known(n_columns):
    rng = np.random.default_rng(0)
    inputs = rng.uniform(-1, 1, (3000, 4))
    exact = np.exp(-inputs[:, :1] * np.linspace(0, 2, n_columns))
    curve = curve_of_values(inputs, np.ones(4), rng.normal(exact, 0.1), 3000, exact[:0])
    assert not curve.is_rough
    assert (curve(inputs) - exact).std() < 0.1 * np.sqrt(12 / 3000)  # the error of twelve terms, of nearly 500


def test_a_curve_that_polynomials_cannot_follow_is_rough():
    rng = np.random.default_rng(0)
    inputs = rng.uniform(-1, 1, (3000, 2))
    assert curve_of_values(inputs, np.ones(2), rng.normal(np.sin(50 * inputs), 0.1), 3000, inputs[:0]).is_rough


@pytest.mark.parametrize("is_periodic", [False, True])
def test_waves_are_a_rotation(is_periodic):
    rotation = Waves(4, is_periodic)(np.eye(24))
    assert rotation @ rotation.T == pytest.approx(np.eye(24))


def test_the_shape_of_a_periodic_field_is_found_from_flat_pixels():
    frequency = np.hypot(*np.meshgrid(np.fft.fftfreq(10), np.fft.fftfreq(6)))
    field = np.fft.ifft2(np.fft.fft2(np.random.default_rng(0).normal(size=(300, 6, 10))) / (0.1 + frequency) ** 2).real
    waves = Waves.fit(field.reshape(300, -1))
    assert (waves.n_across, waves.is_periodic) == (10, True)


def test_a_season_is_found_even_if_its_sign_changes_between_rows():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(1000, 120))
    series = np.array([signal.lfilter([1], [1, *[0] * 6, rng.choice([-0.5, 0.5])], row) for row in noise])
    assert 7 in find_offsets(series)
    assert is_ordered(series)
    assert not is_ordered(noise + noise[:, :1])
