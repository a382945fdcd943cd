"""`check` and the predictive checks on every kind of model and `Posterior`, and what they say of the prior."""

import numpy as np
import pytest
from scipy import stats

from sktre import (
    CalibratedRatio,
    ChebyshevPosteriorSampler,
    GibbsNormalSampler,
    Pipeline,
    Prior,
    Simulator,
    TelescopingRatioEstimator,
    UnusualObservationWarning,
)
from sktre import diagnostics as diag

PRIOR = Prior({"a": stats.norm(), "b": stats.norm()})
NARROW = Prior({"a": stats.norm(0.3, 0.6), "b": stats.norm()})
X_OBS = [0.5, 0.2]
NAMES = ["coverage", "ranks", "information", "observation", "prior", "fit"]
TIMES = np.linspace(0.05, 5, 100)


def simulate(theta, rng):
    return rng.normal(theta, 0.5)


def pairs(prior, n):
    theta = prior.sample(n, random_state=1)
    return theta, simulate(theta, np.random.default_rng(1))


def pipeline(estimator, simulator=simulate):
    return Pipeline([("simulate", Simulator(simulator, random_state=0)), ("posterior", estimator)])


def telescope(prior=PRIOR, **settings):
    return TelescopingRatioEstimator(prior, random_state=0, **settings)


def unassessed(report):
    assert [finding.name for finding in report.findings] == NAMES
    assert str(report).count("not assessed:") == sum(not finding.is_assessed for finding in report.findings)
    return [finding.name for finding in report.findings if not finding.is_assessed]


class Subclass(TelescopingRatioEstimator):
    def sample_batch(self, *args, **kwargs):
        return super().sample_batch(*args, **kwargs)


@pytest.fixture(scope="module")
def model():
    return pipeline(telescope()).fit(PRIOR.sample(3000, random_state=0))


@pytest.fixture(scope="module")
def subclass():
    return pipeline(Subclass(PRIOR, random_state=0)).fit(PRIOR.sample(3000, random_state=0))


@pytest.mark.parametrize(
    ("estimator", "left_out"),
    [
        (pipeline(telescope("learn")), []),
        (pipeline(telescope(NARROW, proposal=PRIOR)), []),
        (pipeline(telescope(parameters=["b"])), ["fit"]),
        (ChebyshevPosteriorSampler(CalibratedRatio(pipeline(telescope()))), []),
    ],
    ids=["learned prior", "proposal", "some parameters", "wrappers"],
)
def test_a_pipeline_checks_itself(estimator, left_out):
    estimator.fit(*pairs(PRIOR, 3000))
    report = diag.check(estimator, x_obs=X_OBS, n_samples=30)
    assert report.passed
    assert unassessed(report) == left_out


def test_gibbs_checks_itself_where_it_has_a_prior_to_draw_from():
    def draw(theta, rng):
        return rng.normal(theta[:, :1], theta[:, 1:] ** -0.5, (len(theta), 5))

    x_obs = [0.1, -0.4, 0.7, 0.3, 1.0]
    proper = diag.check(pipeline(GibbsNormalSampler(mu_precision=1, tau_shape=3, tau_scale=1), draw), x_obs=x_obs)
    assert proper.passed
    assert unassessed(proper) == []
    assert unassessed(diag.check(pipeline(GibbsNormalSampler(), draw), x_obs=x_obs)) == NAMES[:-1]
    assert unassessed(GibbsNormalSampler().given(x_obs).check()) == NAMES


@pytest.mark.parametrize("options", [{}, {"fixed": {"b": 0.5}}, {"prior": NARROW}], ids=["plain", "fixed", "prior"])
def test_a_posterior_says_what_it_has_no_simulations_for(model, options):
    bare = model[-1].given(X_OBS, **options)
    assert unassessed(bare.check()) == ["coverage", "ranks", "information", "prior", "fit"]
    report = bare.check(*pairs(PRIOR, 300))
    assert report.passed
    assert unassessed(report) == (["prior", "fit"] if "prior" in options else ["fit"])
    assert bool(report.scope) == bool(options)


def test_a_posterior_with_a_simulator_checks_its_fixed_values(model):
    assert model.given(X_OBS, fixed={"b": 0.5}).check().passed
    report = model.given([0.5, -0.6], fixed={"b": 1.4}).check()
    assert [finding.name for finding in report.findings if not finding.passed] == ["fit"]


def test_simulations_under_the_new_prior_or_fixed_values_test_that_posterior(model):
    report = diag.check(model.given(X_OBS, prior=NARROW), *pairs(NARROW, 100), n_samples=50)
    assert report.passed
    assert not report.scope
    theta = PRIOR.sample(40, random_state=1)
    theta[:, 1] = 0.5
    report = diag.check(model.given(X_OBS, fixed={"b": 0.5}), theta, n_samples=50)
    assert report.passed
    assert not report.scope


@pytest.mark.parametrize("name", ["model", "subclass"])
def test_data_beyond_the_simulations_fail_the_report(name, request):
    report = diag.check(request.getfixturevalue(name), x_obs=[1e4, 0], n_samples=20)
    assert [finding.name for finding in report.findings if not finding.passed] == ["observation"]
    assert unassessed(report) == ["prior", "fit"]
    assert report.unusual_features[0] == "x[0]"


@pytest.mark.parametrize("far", [1e3, 1e30])
def test_a_row_beyond_the_simulations_is_kept_or_named(model, subclass, far):
    theta, x = pairs(PRIOR, 100)
    x[7] = far
    for each in model, model.given(X_OBS, prior=NARROW):
        report = diag.check(each, theta, x, n_samples=20)
        assert np.isfinite(report.ranks).sum() == 200
        assert np.isfinite(report.coverage.credibility).all()
    with pytest.warns(UnusualObservationWarning) as caught:
        report = diag.check(subclass, theta, x, n_samples=20)
    assert any("no posterior for row 7" in str(each.message) for each in caught)
    assert len(report.ranks) == 99
    assert np.isfinite(report.metrics.to_numpy()).all()


def test_x_without_its_theta_is_refused(model):
    with pytest.raises(ValueError, match="x needs the theta"):
        diag.check(model, x=np.zeros((50, 2)), x_obs=X_OBS)


def test_a_posterior_stands_for_its_estimator(model):
    theta, x = pairs(PRIOR, 50)
    posterior = model.given(X_OBS)
    assert np.array_equal(diag.ranks(posterior, theta, x), diag.ranks(model, theta, x))
    assert diag.predictive_check(posterior).equals(diag.predictive_check(model, X_OBS))
    fixed = model[-1].given(X_OBS, fixed={"b": 0.5})
    simulated = diag.posterior_predictive(fixed, simulate, n_samples=4000, random_state=0)
    assert simulated.mean(axis=0) == pytest.approx([0.4, 0.5], abs=0.07)
    assert simulated.var(axis=0) == pytest.approx([0.45, 0.25], abs=0.05)


def saturation(theta, rng):
    return rng.normal(theta * TIMES / (5 + theta * TIMES), 0.05)


@pytest.mark.parametrize(
    ("low", "high", "truth", "advice", "harmful"),
    [(0.02, 400, 1, "narrow the prior", "widen"), (2, 5, 1.92, "Widen the prior", "narrow the prior")],
    ids=["too wide", "cuts the data off"],
)
def test_a_sliver_of_a_wide_prior_is_told_from_a_cut(low, high, truth, advice, harmful):
    prior = Prior({"k": stats.uniform(low, high - low)})
    fitted = pipeline(telescope(prior), saturation).fit(prior.sample(1000, random_state=0))
    x_obs = saturation(np.array([[truth]]), np.random.default_rng(0))[0]
    for seed in range(3):
        finding = diag.check(fitted, x_obs=x_obs, n_samples=20, random_state=seed).findings[4]
        assert advice in finding.advice
        assert harmful not in finding.advice.lower()


def test_a_second_parameter_does_not_hide_the_sliver():
    def scaled(theta, rng):
        return theta[:, 1:] * saturation(theta[:, :1], rng)

    prior = Prior({"k": stats.uniform(0.02, 400), "height": stats.uniform(0.5, 1)})
    fitted = pipeline(telescope(prior), scaled).fit(prior.sample(1000, random_state=0))
    x_obs = scaled(np.array([[2.0, 1.0]]), np.random.default_rng(0))[0]
    finding = diag.check(fitted, x_obs=x_obs, n_samples=20).findings[4]
    assert "narrow the prior toward the lower edge of k" in finding.advice
    assert "Widen" not in finding.advice
