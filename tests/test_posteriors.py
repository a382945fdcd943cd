"""Posteriors against closed forms, and the properties that any posterior must have."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from known_posteriors import ORDINARY, G, distance
from scipy import integrate, stats
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.frozen import FrozenEstimator

from sktre import CalibratedRatio, ChebyshevPosteriorSampler, Prior, TelescopingRatioEstimator

PAIR = ORDINARY["dose response"]


@pytest.mark.parametrize("name", ORDINARY)
def test_the_full_stack_finds_the_exact_posterior(name):
    model = ORDINARY[name]
    stack = ChebyshevPosteriorSampler(CalibratedRatio(TelescopingRatioEstimator(model.prior, random_state=0)))
    stack.fit(*model.pairs(10_000, seed=0))
    errors = [model.error(stack.sample(x, 10_000, random_state=0), x) for x in model.pairs(6, seed=1)[1]]
    assert np.mean(errors) < 0.15
    # A local fit's error goes as (simulations nearby)^-½. The most outlying of six observations lies, in the median,
    # beyond 0.5^(1/6) = 89% of the simulations, where a normal cloud in two dimensions is 0.11 / 0.5 as dense as
    # at a typical one: twice the error. The draws' own noise, 1.3 / √10,000 sds, is slight beside that.
    assert max(errors) < 2 * 0.15


def test_every_method_agrees_with_the_closed_form(fitted_g):
    exact, x = stats.norm(0.8, 0.2**0.5), [[1.0], [-0.5]]
    for statistic in ("mean", "median", "mode"):
        assert fitted_g.predict(x, statistic) == pytest.approx(np.array([[0.8], [-0.4]]), abs=0.05)
    assert fitted_g.predict_interval(x, 0.8)[0, 0] == pytest.approx(exact.interval(0.8), abs=0.05)
    assert fitted_g.sample_batch(x, 4000, random_state=0).mean(axis=1).ravel() == pytest.approx([0.8, -0.4], abs=0.05)
    table = fitted_g.describe(1.0)
    assert list(table.columns) == ["mean", "sd", "median", "mode", "5%", "95%"]
    assert table.loc["theta"].to_list() == pytest.approx([0.8, exact.std(), 0.8, 0.8, *exact.interval(0.9)], abs=0.05)
    theta = np.array([0.3, 0.8, 1.2])
    assert fitted_g.log_prob(theta, 1.0) == pytest.approx(exact.logpdf(theta), abs=0.1)
    assert fitted_g.log_ratio(theta, 1.0) == pytest.approx(exact.logpdf(theta) - stats.norm.logpdf(theta), abs=0.1)
    assert fitted_g.score(*G.pairs(20_000, seed=1)) == pytest.approx(-exact.entropy(), abs=0.02)


@pytest.fixture(scope="module", params=[None, "sigmoid", "beta", "isotonic"])
def calibrated(request, fitted_pair):
    # A simulator with less data than in training, so that the maps are far from the identity.
    theta, x = PAIR.pairs(2000, seed=2)
    x = x + np.random.default_rng(0).normal(0, 1.5, x.shape)
    return CalibratedRatio(FrozenEstimator(fitted_pair), method=request.param).fit(theta, x)


@settings(max_examples=4)
@given(st.integers(0, 1000))
def test_log_prob_integrates_to_one_and_agrees_with_sample(calibrated, seed):
    x = PAIR.pairs(1, seed)[1][0]
    first, second = np.linspace(-8, 8, 321), np.linspace(0, 3, 161) ** 2
    grid = np.stack(np.meshgrid(first, second, indexing="ij"), axis=-1).reshape(-1, 2)
    density = np.exp(calibrated.log_prob(grid, x)).reshape(321, 161)
    marginal = integrate.trapezoid(density * 2 * second**0.5, x=second**0.5)
    cdf = integrate.cumulative_trapezoid(marginal, x=first, initial=0)
    assert cdf[-1] == pytest.approx(1, abs=3e-3)
    draws = calibrated.sample(x, 5000, random_state=seed)
    assert stats.kstest(draws[:, 0], lambda t: np.interp(t, first, cdf)).statistic < 0.03
    mean = integrate.trapezoid(integrate.trapezoid(density * 2 * second**1.5, x=second**0.5), x=first)
    assert draws[:, 1].mean() == pytest.approx(mean, abs=5 * stats.sem(draws[:, 1]))


@given(st.integers(0, 1000))
def test_the_factors_sum_to_the_whole(calibrated, seed):
    theta, x = PAIR.pairs(5, seed)
    terms = calibrated.log_ratio(theta, x, per_factor=True)
    assert terms.shape == (5, 2)
    assert terms.sum(axis=1) == pytest.approx(calibrated.log_ratio(theta, x))
    if calibrated.method is None:  # a mixture is normalised as it stands
        assert terms.sum(axis=1) == pytest.approx(calibrated.log_prob(theta, x) - PAIR.prior.log_prob(theta), abs=1e-3)


@given(st.floats(-1e6, 1e6), st.floats(1e-3, 1e3))
def test_calibration_maps_are_finite_and_rise(calibrated, logit, step):
    for mapping in calibrated.maps_:
        low, high = (logit, logit + step) if mapping is None else mapping(np.array([logit, logit + step]))
        assert -np.inf < low < high < np.inf
    assert calibrated.method is None or any(calibrated.maps_)


@settings(max_examples=3)
@given(st.integers(-20, 20), st.integers(-20, 20), st.sampled_from([0, -1e4, 1e10]))
def test_units_change_nothing_else(theta_power, x_power, shift):
    theta_unit, x_unit = 10.0**theta_power, 10.0**x_power
    theta, x = G.pairs(4000, seed=0)
    prior = Prior([stats.norm(shift * theta_unit, theta_unit)])
    model = TelescopingRatioEstimator(prior, random_state=0).fit((theta + shift) * theta_unit, (x + shift) * x_unit)
    x_obs = (1 + shift) * x_unit
    assert G.error(model.sample(x_obs, 10_000, random_state=0) / theta_unit - shift, 1.0) < 0.1
    assert model.log_prob((0.8 + shift) * theta_unit, x_obs) + np.log(theta_unit) == pytest.approx(-0.1142, abs=0.08)


def test_chebyshev_draws_follow_the_mixture_that_they_approximate(fitted_pair):
    theta, x = PAIR.pairs(50, seed=3)
    sampler = ChebyshevPosteriorSampler(FrozenEstimator(fitted_pair)).fit(theta, x)
    assert sampler.log_prob(theta, x) == pytest.approx(fitted_pair.log_prob(theta, x), abs=1e-3)
    direct = np.sort(fitted_pair.sample(x[0], 40_000, random_state=0), axis=0)
    assert distance(sampler.sample(x[0], 40_000, random_state=1), direct) < 0.025
    with pytest.warns(ConvergenceWarning, match="Raise degree"):
        sampler.set_params(degree=4).fit(theta, x).sample(x[0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.sample([1, 2, np.nan, 4, 5]), "x_obs holds NaN"),
        (lambda m: m.sample(np.ones((2, 5))), "sample_batch.*sample_pooled"),
        (lambda m: m.sample(np.ones(4)), "expecting 5"),
        (lambda m: m.sample(np.ones(5), 0), "n_samples"),
        (lambda m: m.predict(np.ones((1, 5)), "best"), "statistic"),
        (lambda m: m.predict_interval(np.ones((1, 5)), 90), "level"),
        (lambda m: m.log_prob(np.ones((3, 4)), np.ones(5)), r"shape \(n, 2\)"),
        (lambda m: m.log_prob(np.ones((3, 2)), np.ones((2, 5))), "3 rows"),
    ],
)
def test_bad_input_gets_a_clear_error(fitted_pair, call, message):
    with pytest.raises(ValueError, match=message):
        call(fitted_pair)


def test_an_unfitted_estimator_says_so():
    inner = TelescopingRatioEstimator(G.prior)
    for estimator in (inner, CalibratedRatio(inner), ChebyshevPosteriorSampler(inner)):
        with pytest.raises(NotFittedError):
            estimator.sample(1.0)
