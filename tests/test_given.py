"""`given`, `proposal=` and `parameters=` against the normal model's closed forms."""

import pickle

import numpy as np
import pandas as pd
import pytest
from known_posteriors import distance
from scipy import stats

from sktre import CalibratedRatio, GibbsNormalSampler, Pipeline, Prior, Simulator, TelescopingRatioEstimator

NAMES = ["a", "b", "c"]
PRIOR = Prior({name: stats.norm() for name in NAMES})
DESIGN, NOISE = np.array([[1, 0, 0], [1, 1, 0], [0, 1, 1.0]]), 0.5
X_OBS = np.array([0.6, 0.2, -0.7])


def simulate(theta, rng):
    return rng.normal(theta @ DESIGN.T, NOISE)


def exact(mean=(0, 0, 0), sd=(1, 1, 1), fixed=None, x=X_OBS):
    """The normal posterior of the parameters that are free."""
    fixed = fixed or {}
    free = [j for j, name in enumerate(NAMES) if name not in fixed]
    residual = x - DESIGN @ [fixed.get(name, 0) for name in NAMES]
    design, mean, sd = DESIGN[:, free], np.array(mean)[free], np.array(sd)[free]
    covariance = np.linalg.inv(design.T @ design / NOISE**2 + np.diag(sd**-2.0))
    return stats.multivariate_normal(covariance @ (design.T @ residual / NOISE**2 + mean / sd**2), covariance)


def error(draws, law):
    return distance(draws, list(map(stats.norm, law.mean, np.diag(law.cov) ** 0.5, strict=True)))


def fit(estimator, drawn_from=PRIOR, n=10_000):
    theta = drawn_from.sample(n, random_state=0)
    return estimator.fit(theta, simulate(theta, np.random.default_rng(0)))


@pytest.fixture(scope="module")
def model():
    last = CalibratedRatio(TelescopingRatioEstimator(PRIOR, random_state=0))
    steps = [("simulate", Simulator(simulate, random_state=0)), ("posterior", last)]
    return Pipeline(steps).fit(PRIOR.sample(10_000, random_state=0))


def test_a_posterior_is_the_estimators_own_answer(model):
    posterior = model.given(X_OBS)
    draws = posterior.sample(50, random_state=0)
    assert np.array_equal(draws, model.sample(X_OBS, 50, random_state=0))
    assert np.array_equal(posterior.log_prob(draws), model.log_prob(draws, X_OBS))
    assert repr(posterior) == model.describe(X_OBS).to_string()
    assert posterior.parameter_names == model.prior_.names == NAMES
    predicted = posterior.predictive(5000, random_state=0)
    assert predicted.mean(axis=0) == pytest.approx(DESIGN @ exact().mean, abs=0.05)


@pytest.mark.parametrize("changed", [["a"], ["c"], NAMES])
def test_another_prior(model, changed):
    posterior = model.given(X_OBS, prior={name: stats.norm(1, 0.5) for name in changed})
    is_changed = np.isin(NAMES, changed)
    law = exact(1.0 * is_changed, 1 - 0.5 * is_changed)
    draws = posterior.sample(10_000, random_state=0)
    assert error(draws, law) < 0.15
    assert len(np.unique(draws[:, 0])) > 9000
    assert posterior.log_prob(law.mean) == pytest.approx(law.logpdf(law.mean), abs=0.15)
    assert posterior.describe()["mode"].to_list() == pytest.approx(law.mean, abs=0.1)


@pytest.mark.parametrize("name", NAMES)
def test_a_fixed_parameter(model, name):
    posterior = pickle.loads(pickle.dumps(model.given(X_OBS, fixed={name: 0.3})))
    law, is_free = exact(fixed={name: 0.3}), np.array(NAMES) != name
    draws = posterior.sample(10_000, random_state=0)
    assert (draws[:, ~is_free] == 0.3).all()
    assert error(draws[:, is_free], law) < 0.15
    assert posterior.log_prob(law.mean) == pytest.approx(law.logpdf(law.mean), abs=0.12)
    assert posterior.log_prob(draws[:3]) == pytest.approx(posterior.log_prob(draws[:3, is_free]))
    assert posterior.describe().loc[name].to_list() == [0.3, 0, 0.3, 0.3, 0.3, 0.3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": {"a": stats.norm(0, 3)}}, "where nothing was simulated"),
        ({"prior": {"a": stats.norm(5, 0.2)}}, "where nothing was simulated"),
        ({"fixed": {"a": -2.5}}, "conflict"),
        ({"fixed": {"d": 1}}, "must name some of"),
        ({"fixed": dict.fromkeys(NAMES, 0)}, "leave a parameter free"),
        ({"prior": [stats.norm()]}, "must be over the parameters"),
        ({"prior": {"a": stats.uniform()}, "fixed": {"a": -0.1}}, "outside the support"),
    ],
)
def test_what_was_not_simulated_is_refused(model, options, message):
    with pytest.raises(ValueError, match=message):
        model.given(X_OBS, **options)


def test_a_mode_that_the_first_prior_ruled_out_is_not_overlooked():
    theta = np.random.default_rng(0).uniform(0, 2, 2000)
    model = TelescopingRatioEstimator([stats.uniform(0, 2)]).fit(theta, np.random.default_rng(1).normal(theta**2, 0.1))
    with pytest.raises(ValueError, match="where nothing was simulated"):
        model.given(1.0, prior=[stats.uniform(-2, 4)])


def test_a_prior_that_was_set_after_the_fit_is_refused(model):
    model = pickle.loads(pickle.dumps(model))
    assert model.sample(X_OBS).shape == (1000, 3)
    model.set_params(posterior__estimator__prior={name: stats.norm(1) for name in NAMES})
    with pytest.raises(ValueError, match="prior was changed after fit"):
        model.sample(X_OBS)


WIDE = Prior({name: stats.norm(0, 2) for name in NAMES})


@pytest.mark.parametrize("proposal", [WIDE, "learn"], ids=["known", "learned"])
def test_theta_from_a_proposal(proposal):
    model = fit(CalibratedRatio(TelescopingRatioEstimator(PRIOR, proposal=proposal, random_state=0)), WIDE)
    law = exact()
    assert error(model.sample(X_OBS, 10_000, random_state=0), law) < 0.15
    assert model.predict([X_OBS])[0] == pytest.approx(law.mean, abs=0.05)
    assert model.log_prob(law.mean, X_OBS) == pytest.approx(law.logpdf(law.mean), abs=0.15)
    assert model.log_ratio(law.mean, X_OBS) == pytest.approx(law.logpdf(law.mean) - PRIOR.log_prob(law.mean), abs=0.15)


def test_a_proposal_that_cuts_the_posterior_off_is_refused():
    proposal = Prior([stats.uniform(-2, 4)])
    theta = proposal.sample(3000, random_state=0)
    model = TelescopingRatioEstimator([stats.norm(0, 5)], proposal=proposal, random_state=0)
    model.fit(theta, np.random.default_rng(0).normal(theta, 0.3))
    assert distance(model.sample(0.5, 5000, random_state=0), [stats.norm(0.498, 0.2995)]) < 0.15
    with pytest.raises(ValueError, match="beyond"):
        model.sample(1.9)


def test_only_the_listed_parameters_are_inferred():
    last = CalibratedRatio(TelescopingRatioEstimator(PRIOR, parameters=["c", "a"], random_state=0))
    theta = PRIOR.sample(5000, random_state=0)
    model = Pipeline([("simulate", Simulator(simulate, random_state=0)), ("posterior", last)]).fit(theta)
    law = exact()
    marginal = stats.multivariate_normal(law.mean[[2, 0]], law.cov[np.ix_([2, 0], [2, 0])])
    assert model.parameter_names_ == ["c", "a"]
    assert error(model.sample(X_OBS, 10_000, random_state=0), marginal) < 0.1
    for point in marginal.mean, law.mean, pd.DataFrame([law.mean], columns=NAMES)[["a", "c"]]:
        assert model.log_prob(point, X_OBS) == pytest.approx(marginal.logpdf(marginal.mean), abs=0.1)
    assert model.score(theta[:1000]) == pytest.approx(-marginal.entropy(), abs=0.1)


def test_a_learned_prior_can_be_drawn_from():
    prior = fit(TelescopingRatioEstimator("learn", random_state=0), WIDE, 2000).prior_
    assert prior.sample(5000, random_state=0).std(axis=0) == pytest.approx(2, rel=0.08)
    assert pickle.loads(pickle.dumps(prior)).log_prob([0, 0, 0]) == pytest.approx(WIDE.log_prob([0, 0, 0]), abs=0.15)


def test_the_exact_sampler_takes_another_prior_and_a_fixed_value():
    data = np.random.default_rng(0).normal(3, 2, 12)
    informed = GibbsNormalSampler(mu_mean=2, mu_precision=1, tau_shape=2, tau_scale=0.2)
    posterior = GibbsNormalSampler().given(data, prior=informed.prior_)
    assert distance(posterior.sample(10_000, 0), [informed.marginal(data, name) for name in ("mu", "tau")]) < 0.05
    draws = informed.given(data, fixed={"mu": 3}).sample(10_000, 0)
    assert distance(draws[:, 1:], [informed.set_params(mu=3).marginal(data, "tau")]) < 0.05
