"""Inputs that trip inference tools give the right answer, through every estimator and wrapper."""

import warnings

import numpy as np
import pytest
from hard_cases import ESTIMATORS, KNOWN_TRAPS, SCIENTISTS_MODELS, Triangle
from known_posteriors import G, Model, distance, noisy
from scipy import stats
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import FunctionTransformer

from sktre import (
    BeyondSimulationsError,
    CalibratedRatio,
    ChebyshevPosteriorSampler,
    FailedRunsWarning,
    Pipeline,
    Prior,
    TelescopingRatioEstimator,
    UnusualObservationWarning,
    diagnostics,
)

ignore_failed_runs = pytest.mark.filterwarnings("ignore::sktre.FailedRunsWarning")


def everything(prior):
    return Pipeline([("identity", FunctionTransformer()), ("posterior", ESTIMATORS["full stack"](prior))])


@ignore_failed_runs
@pytest.mark.parametrize("make", [everything, ESTIMATORS["RatioEstimator"]], ids=["full stack", "RatioEstimator"])
@pytest.mark.parametrize("name", KNOWN_TRAPS)
def test_known_trap(name, make):
    case = KNOWN_TRAPS[name]
    estimator = case.fit(make)
    assert case.error(estimator) < 0.15
    draws = estimator.sample(case.x_obs, 500, random_state=0)
    assert case.learn or np.isfinite(case.model.prior.log_prob(draws)).all()
    assert np.isfinite(estimator.log_prob(case.model.prior.sample(200, random_state=3), case.x_obs)).all()


@pytest.mark.parametrize(
    "name",
    [
        "hierarchical",
        "censored",
        "periodic phase",
        "two modes",
        "only the sum is known",
        "200 simulations",
        "Cauchy sample",
        "population size",
    ],
)
def test_a_scientists_model(name):
    case = SCIENTISTS_MODELS[name]
    assert case.error(case.fit(ESTIMATORS["telescope"])) < 0.15


@pytest.mark.parametrize("make", [ESTIMATORS["telescope"], everything])
def test_failed_runs_are_counted_once_and_dropped_by_diagnostics(make):
    model = KNOWN_TRAPS["failed runs"].model
    theta, x = model.pairs(5000, seed=0)
    with pytest.warns(FailedRunsWarning, match=f"^{np.isnan(x).sum():,} of the 5,000") as caught:
        estimator = make(model.prior).fit(theta, x)
    assert len(caught) == 1
    theta, x = model.pairs(4000, seed=1)
    ranks = diagnostics.ranks(estimator, theta, x, n_samples=50)
    assert len(ranks) == np.isfinite(x).sum()
    assert ranks.mean() == pytest.approx(0.5, abs=0.02)
    assert diagnostics.classifier_metrics(estimator, theta, x).loc["total", "balance"] == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("label", ["full stack", "RatioEstimator"])
def test_the_mode_on_an_edge(label):
    model = Model(Prior([stats.uniform(0, 2), stats.norm()]), noisy(0.5))
    estimator = ESTIMATORS[label](model.prior).fit(*model.pairs(10_000, seed=0))
    assert estimator.predict([[2.5, 1]], "mode")[0] == pytest.approx([2, 0.8], abs=0.08)


@pytest.mark.parametrize("label", ["telescope", "full stack", "RatioEstimator"])
def test_the_density_is_in_the_users_units(label):
    theta, x = G.pairs(10_000, seed=0)
    estimator = ESTIMATORS[label]([stats.lognorm(1)]).fit(np.exp(theta), x)
    assert estimator.log_prob(np.exp(0.8), 1.0) == pytest.approx(-0.9142, abs=0.04)
    assert estimator.log_prob([-1, 1e-300, 1e300], 1.0)[0] == -np.inf
    assert np.isfinite(estimator.log_prob([1e-300, 1e300], 1.0)).all()


@pytest.mark.parametrize("label", ["telescope", "full stack", "RatioEstimator"])
def test_a_discrete_parameter_has_masses(label):
    estimator = KNOWN_TRAPS["discrete"].fit(ESTIMATORS[label])
    masses = np.exp(estimator.log_prob([1, 2, 3, 4, 5, 2.5, 6], 2.25))
    assert masses == pytest.approx([0.0351, 0.7042, 0.2590, 0.0017, 0, 0, 0], abs=0.035)
    assert masses.sum() == pytest.approx(1, abs=1e-4)
    draws = estimator.sample(2.25, 20_000, random_state=0)
    assert (draws == np.arange(1, 6)).mean(axis=0) == pytest.approx(masses[:5], abs=0.01)
    assert estimator.predict([2.25], "mode") == estimator.predict([2.25], "median") == 2


def test_log_prob_is_normalised_on_a_support_with_a_corner_cut_off():
    estimator, prior = KNOWN_TRAPS["dependent prior"].fit(ESTIMATORS["telescope"], n=2000), Triangle()
    assert np.exp(estimator.log_prob(prior.sample(100_000, 0), 3)).mean() / 2 == pytest.approx(1, abs=0.012)
    assert estimator.log_prob([0.6, 0.6], 3) == -np.inf


@pytest.mark.parametrize("label", ["telescope", "full stack", "RatioEstimator"])
def test_repeated_trials(label):
    estimator = ESTIMATORS[label](G.prior).fit(*G.pairs(10_000, seed=0))
    trials = 1 + 0.5 * stats.zscore(np.random.default_rng(0).normal(size=20))
    draws, ess = estimator.sample_pooled(trials, 5000, random_state=0, return_ess=True)
    assert distance(draws, [stats.norm(80 / 81, 1 / 9)]) < 0.15
    assert ess > 4000


def test_more_trials_than_the_simulations_can_bear_are_warned_of(fitted_g):
    with pytest.warns(UserWarning, match="Pooling 400 trials"):
        fitted_g.sample_pooled(np.ones(400), 10)


def test_many_observations_come_back_in_order(fitted_g):
    x = G.pairs(20_000, seed=1)[1]
    assert np.abs(fitted_g.predict(x) - 0.8 * x).mean() < 0.02


@pytest.mark.parametrize(
    "noise", [stats.norm(), stats.cauchy(), stats.poisson(0.01), stats.lognorm(3)], ids=lambda noise: noise.dist.name
)
def test_ordinary_calls_of_any_size_are_rarely_warned_of(noise):
    def simulate(n, seed):
        theta, x = G.pairs(n, seed)
        return theta, np.hstack([x, noise.rvs((n, 2), random_state=seed)])

    estimator = TelescopingRatioEstimator(G.prior, random_state=0).fit(*simulate(2000, 0))
    theta, x = simulate(30_000, 1)
    # A row beyond the simulations is so in every call that holds it, so it counts as one alarm, however often named.
    with warnings.catch_warnings(action="ignore", category=UnusualObservationWarning):
        is_beyond = np.isnan(estimator.log_ratio(theta, x))
    theta = theta[~is_beyond]
    x = x[~is_beyond]
    with warnings.catch_warnings(record=True, action="always") as caught:
        for rows in [*range(150), *np.array_split(np.arange(len(x)), 50), slice(None)]:
            estimator.log_ratio(theta[rows], x[rows])
    assert is_beyond.sum() + len(caught) <= 2


@pytest.mark.parametrize("make", [ESTIMATORS["telescope"], ESTIMATORS["RatioEstimator"], everything])
def test_an_unusual_observation_is_named_once_and_harms_no_other(make):
    model = Model(Prior([stats.uniform()]), noisy(0.1))
    estimator = make(model.prior).fit(*model.pairs(3000, seed=0))
    with pytest.warns(UnusualObservationWarning, match=r"unlike the simulations in rows \[1, 2\]") as caught:
        draws = estimator.sample_batch([0.5, 3, -1e300], 5000, random_state=0)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    assert np.isnan(draws[1:]).all()
    assert 0 <= draws[0].min() < draws[0].max() <= 1
    assert distance(draws[0], [stats.norm(0.5, 0.1)]) < 0.15


@pytest.mark.parametrize("x_obs", [[0, 0, 7], [1, 0, 7.5]], ids=["inside a ring", "a constant changed"])
def test_an_observation_within_every_range_can_be_unusual(x_obs):
    theta = np.random.default_rng(0).uniform(0, 2 * np.pi, 2000)
    x = np.random.default_rng(1).normal(np.column_stack([np.cos(theta), np.sin(theta), 0 * theta + 7]), [0.05, 0.05, 0])
    estimator = TelescopingRatioEstimator([stats.uniform(0, 2 * np.pi)], random_state=0).fit(theta, x)
    with pytest.warns(UserWarning, match="unlike the simulations in row 0"):
        estimator.sample(x_obs)


def test_a_column_that_disagrees_with_its_copy_is_unusual():
    theta, x = G.pairs(2000, seed=0)
    estimator = TelescopingRatioEstimator(G.prior, random_state=0).fit(theta, x * [1, 2])
    with pytest.warns(UnusualObservationWarning, match="unlike the simulations in row 0"):
        estimator.sample([0.5, 1.2])


def test_shares_that_sum_to_one_are_not_unusual_just_past_their_largest():
    model = Model(G.prior, lambda theta, rng: rng.dirichlet([3, 3, 3], len(theta)))
    estimator = TelescopingRatioEstimator(G.prior, random_state=0).fit(*model.pairs(1000, seed=0))
    assert np.isfinite(estimator.log_ratio(*model.pairs(5000, seed=1))).all()


def test_repeated_rows_do_not_make_it_overconfident():
    theta, x = G.pairs(400, seed=0)
    x = np.hstack([x + np.random.default_rng(j).normal(0, 0.5, x.shape) for j in (1, 2)] + [x])
    estimator = TelescopingRatioEstimator(G.prior, random_state=0).fit(theta.repeat(10, axis=0), x.repeat(10, axis=0))
    assert G.error(estimator.sample([1.3, 0.6, 1], 5000, random_state=0), 1.0) < 0.25


def test_a_frozen_estimator_keeps_its_checks_under_both_wrappers(fitted_g):
    theta, x = G.pairs(1000, seed=1)
    stack = ChebyshevPosteriorSampler(CalibratedRatio(FrozenEstimator(fitted_g)))
    with pytest.raises(ValueError, match="not drawn from the prior"):
        stack.fit(2 * theta, x)
    stack.fit(theta, x)
    with pytest.raises(BeyondSimulationsError, match="unlike the simulations"):
        stack.sample(40.0)
    with pytest.warns(UnusualObservationWarning, match="NaN in row 1"):
        assert np.isnan(stack.predict([1.0, 40.0])).ravel().tolist() == [False, True]


@pytest.mark.parametrize("seed", range(3))
def test_pooling_leaves_an_uninformed_parameter_at_its_prior(seed):
    model = Model(Prior([stats.norm()] * 2), lambda theta, rng: rng.normal(theta[:, 0], 0.5))
    estimator = TelescopingRatioEstimator(model.prior, random_state=seed).fit(*model.pairs(3000, seed))
    draws = estimator.sample_pooled(1 + 0.5 * stats.zscore(np.arange(20)), 4000, random_state=0)
    assert distance(draws[:, 1:], [stats.norm()]) < 0.1


def test_pooling_a_sharp_posterior_far_in_the_priors_tail():
    model = Model(G.prior, noisy(0.01))
    estimator = TelescopingRatioEstimator(model.prior, random_state=0).fit(*model.pairs(10_000, seed=0))
    assert distance(estimator.sample_pooled([3.0] * 4, 4000, random_state=0), [stats.norm(3, 0.005)]) < 0.3


def test_pooling_one_trial_is_sampling_it_even_after_a_strong_calibration():
    def model(noise):
        return Model(
            Prior([stats.norm()] * 2),
            lambda t, rng: rng.normal(t, np.column_stack([0.5 + 0 * t[:, 0], noise * np.exp(t[:, 0])])),
        )

    inner = TelescopingRatioEstimator(model(0.1).prior, random_state=0).fit(*model(0.1).pairs(4000, seed=0))
    estimator = CalibratedRatio(FrozenEstimator(inner)).fit(*model(0.3).pairs(2000, seed=1))
    single, pooled = (
        estimator.sample([0, 0], 10_000, random_state=0),
        estimator.sample_pooled([[0, 0]], 10_000, random_state=0),
    )
    assert distance(pooled, np.sort(single, axis=0)) < 0.06
