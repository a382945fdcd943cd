"""Both estimators on raw curves and series, against posteriors and likelihoods that are known exactly."""

import pickle

import numpy as np
import pandas as pd
import pytest
from known_posteriors import distance
from raw_data import markov, uniform, with_law
from scipy import special, stats

from sktre import CalibratedRatio, FailedRunsWarning, LikelihoodEstimator, Prior, TelescopingRatioEstimator
from sktre.diagnostics import coverage
from sktre.training.splitting import held_out_mask

TIMES = np.linspace(0, 3, 24)
DESIGN = np.vstack([np.ones(12), np.linspace(-1, 1, 12)])
LINE = Prior({"level": stats.norm(), "slope": stats.norm()})

MODELS = {
    "unknown noise": with_law(
        {"rate": uniform(0.5, 2), "sd": uniform(0.05, 0.3)}, lambda rate, sd: stats.norm(np.exp(-rate * TIMES), sd)
    ),
    "multiplicative": with_law({"rate": uniform(0.5, 2)}, lambda rate: stats.lognorm(0.3, scale=np.exp(-rate * TIMES))),
    "heavy tails": with_law({"slope": stats.norm()}, lambda slope: stats.t(2, slope * TIMES)),
    "skewed": with_law({"slope": stats.norm()}, lambda slope: stats.gumbel_r(slope * TIMES)),
    "counts": with_law({"rate": uniform(0.5, 2)}, lambda rate: stats.poisson(20 * np.exp(-rate * TIMES))),
    "yes or no": with_law({"slope": stats.norm()}, lambda slope: stats.bernoulli(special.expit(slope * (TIMES - 1)))),
    "series": markov({"phi": uniform(-0.8, 0.8)}, lambda last, phi: stats.norm(phi * last), 40),
}


def mean_error(estimator, model):
    observations = model.pairs(4, seed=1)[1]
    return np.mean([model.error(estimator.sample(x, 4000, random_state=0), x) for x in observations])


def lines(n, seed=0, prior=LINE):
    theta = prior.sample(n, random_state=seed)
    return theta, np.random.default_rng(seed).normal(theta @ DESIGN)


def line_posterior(x, precision=((1, 0), (0, 1)), n_trials=1):
    covariance = np.linalg.inv(precision + n_trials * DESIGN @ DESIGN.T)
    return stats.multivariate_normal(covariance @ DESIGN @ x, covariance)


def line_error(draws, exact):
    return distance(draws, list(map(stats.norm, exact.mean, np.sqrt(np.diag(exact.cov)), strict=True)))


@pytest.fixture(scope="module")
def line():
    return LikelihoodEstimator(LINE, random_state=0).fit(*lines(2000))


@pytest.mark.parametrize("name", MODELS)
def test_each_kind_of_column_needs_no_setting(name):
    model = MODELS[name]
    assert mean_error(LikelihoodEstimator(model.prior, random_state=0).fit(*model.pairs(2000, seed=0)), model) < 0.2


@pytest.mark.parametrize("name", ["unknown noise", "series"])
def test_the_default_telescope_gets_the_gain(name):
    model = MODELS[name]
    telescope = TelescopingRatioEstimator(model.prior, random_state=0).fit(*model.pairs(2000, seed=0))
    assert mean_error(pickle.loads(pickle.dumps(telescope)), model) < 0.25


def test_likelihood_ratio_and_posterior_are_the_exact_ones(line):
    theta, x = lines(30, seed=1)
    log_likelihood = stats.norm.logpdf(x, theta @ DESIGN).sum(axis=1)
    log_ratio = log_likelihood - stats.multivariate_normal(cov=DESIGN.T @ DESIGN + np.eye(12)).logpdf(x)
    assert np.abs(line.log_likelihood(theta, x) - log_likelihood).mean() < 0.2
    assert np.abs(line.log_ratio(theta, x) - log_ratio).mean() < 0.15
    assert np.abs(line.log_prob(theta, x) - log_ratio - LINE.log_prob(theta)).mean() < 0.15
    assert line.power_ == 1


def test_trials_other_priors_and_fixed_values(line):
    trials = np.random.default_rng(0).normal([0.5, -0.5] @ DESIGN, size=(5, 12))
    assert line_error(line.sample_pooled(trials, 4000, 0), line_posterior(trials.sum(axis=0), n_trials=5)) < 0.2
    narrow = line.given(trials[0], prior={"slope": stats.norm(0, 0.5)})
    assert line_error(narrow.sample(4000, 0), line_posterior(trials[0], np.diag([1, 4]))) < 0.15
    level = line.given(trials[0], fixed={"slope": 0.0}).sample(4000, 0)[:, :1]
    assert distance(level, [stats.norm(trials[0].sum() / 13, 13**-0.5)]) < 0.15


@pytest.mark.parametrize("is_learned", [False, True])
def test_a_dependent_prior(is_learned):
    covariance = 0.1 * np.array([[1, 0.8], [0.8, 1]])
    prior = Prior(stats.multivariate_normal(cov=covariance))
    model = LikelihoodEstimator("learn" if is_learned else prior, random_state=0).fit(*lines(3000, prior=prior))
    x = [0.4, -0.2] @ DESIGN + np.tile([1, -1], 6)
    assert line_error(model.sample(x, 4000, 0), line_posterior(x, np.linalg.inv(covariance))) < 0.15


def test_a_discrete_parameter():
    prior = Prior({"level": stats.randint(0, 3), "slope": stats.norm()})
    model = LikelihoodEstimator(prior, random_state=0).fit(*lines(2000, prior=prior))
    x = np.tile([1.45, -0.55], 6)
    levels = model.sample(x, 4000, random_state=0)[:, 0].astype(int)
    exact = special.softmax(-6 * (x.mean() - np.arange(3)) ** 2)
    assert np.bincount(levels, minlength=3) / 4000 == pytest.approx(exact, abs=0.06)


def test_conditions_are_read_by_name_and_never_scored():
    rng = np.random.default_rng(0)
    theta = LINE.sample(3000, random_state=0)
    dose = rng.uniform(-2, 2, 3000)
    x = pd.DataFrame({"response": rng.normal(theta[:, 0] + theta[:, 1] * dose), "dose": dose})
    model = LikelihoodEstimator(LINE, conditions=["dose"], random_state=0).fit(theta, x)
    exact = stats.norm.logpdf(x.response, theta[:, 0] + theta[:, 1] * dose)
    assert np.abs(model.log_likelihood(theta, x[["dose", "response"]]) - exact).mean() < 0.05
    with pytest.raises(ValueError, match="conditions"):
        model.set_params(conditions=["dosis"]).fit(theta, x)
    with pytest.raises(ValueError, match="no likelihood"):
        model.set_params(conditions=["dose", "response"]).fit(theta, x)


def test_failed_runs_count_against_their_parameters():
    """Half the runs fail where the level is positive, so data that exist halve the odds of that."""
    theta, x = lines(6000)
    x = x + np.random.default_rng(1).normal(0, 3, (len(x), 1))
    x[(theta[:, 0] > 0) & (np.arange(len(x)) % 2 == 0)] = np.nan
    with pytest.warns(FailedRunsWarning):
        model = LikelihoodEstimator(LINE, random_state=0).fit(theta, x)
    assert (model.sample(np.tile([1, -1], 6), 4000, random_state=0)[:, 0] > 0).mean() == pytest.approx(1 / 3, abs=0.05)


def test_a_form_that_does_not_suit_the_model_still_covers():
    """Each value comes back scrambled in forty more columns, which no offset or curve can tell."""
    prior = Prior({"mean": stats.norm()})

    def pairs(n, seed):
        theta = prior.sample(n, random_state=seed)
        hidden = np.random.default_rng(seed).normal(theta, 1)
        noise = np.random.default_rng(seed + 1).normal(0, 0.05, (n, 40))
        return theta, np.sin(hidden * np.random.default_rng(9).uniform(0.3, 3, 40) + np.arange(40)) + noise

    model = LikelihoodEstimator(prior, random_state=0).fit(*pairs(2000, 0))
    assert coverage(model, *pairs(200, 2), n_samples=100, random_state=0).w1 < 0.06


def test_a_column_without_noise_is_not_overtrusted():
    theta, x = lines(900)
    x[:, 0] = np.exp(theta[:, 0] / 2) - 1
    draws = LikelihoodEstimator(LINE, random_state=0).fit(theta[:870], x[:870]).sample_batch(x[870:], 200, 0)[..., 0]
    assert np.median(draws.std(axis=1)) < 0.01
    assert np.quantile(np.abs(draws.mean(axis=1) - theta[870:, 0]) / draws.std(axis=1), 0.8) < 2


def test_a_warm_start_gains_from_more_rows():
    theta, x = lines(3000)
    model = LikelihoodEstimator(LINE, warm_start=True, random_state=0).fit(theta[:60], x[:60])
    test_theta, test_x = lines(500, seed=1)
    exact = stats.norm.logpdf(test_x, test_theta @ DESIGN).sum(axis=1).mean()
    before = exact - model.log_likelihood(test_theta, test_x).mean()
    assert exact - model.fit(theta, x).log_likelihood(test_theta, test_x).mean() < before / 3
    with pytest.raises(ValueError, match="width"):
        model.set_params(width=7).fit(theta, x)


def test_calibration_keeps_the_likelihood():
    theta, x = lines(1000)
    model = CalibratedRatio(LikelihoodEstimator(LINE, random_state=0)).fit(theta, x)
    assert line_error(model.sample(x[0], 4000, 0), line_posterior(x[0])) < 0.2
    assert model.log_likelihood(theta[:3], x[:3]) == pytest.approx(model.estimator_.log_likelihood(theta[:3], x[:3]))


def test_a_telescope_says_where_the_likelihood_is(fitted_g):
    with pytest.raises(TypeError, match="LikelihoodEstimator"):
        fitted_g.log_likelihood([0.0], [0.0])


def test_a_column_that_varies_only_in_a_held_out_row_does_no_harm():
    prior = Prior([stats.norm()])
    theta = prior.sample(200, 0)
    is_rare = np.arange(200) == held_out_mask(np.arange(200), 1, 200).argmax()
    x = np.column_stack([np.random.default_rng(0).normal(theta, 1, (200, 4)), is_rare])
    estimator = LikelihoodEstimator(prior, random_state=0).fit(theta, x)
    assert estimator.log_likelihood([0.0], np.zeros(5)) == pytest.approx(4 * stats.norm.logpdf(0), abs=0.5)
