"""Each diagnostic passes an exact posterior, and catches the faults that it is for."""

import numpy as np
import pytest
from known_posteriors import ORDINARY, G, Model, noisy
from scipy import stats
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV

from sktre import CalibratedRatio, GibbsNormalSampler, Pipeline, Prior, Simulator, TelescopingRatioEstimator
from sktre import diagnostics as diag

GIBBS = GibbsNormalSampler(mu_precision=1, tau_shape=3, tau_scale=1)
NORMAL = Model(
    Prior({"mu": stats.norm(), "tau": stats.gamma(3)}),
    lambda theta, rng: rng.normal(theta[:, :1], theta[:, 1:] ** -0.5, (len(theta), 10)),
)


class Distorted:
    """Model G's posterior with a fault, and nothing but the contract's methods."""

    def __init__(self, slope=0.8, shift=0.0, sd=0.2**0.5):
        self.law = lambda x: stats.norm(slope * np.reshape(x, (-1, 1)) + shift, sd)

    def sample_batch(self, x, n_samples=1000, random_state=None):
        return self.law(x).rvs((len(x), n_samples), random_state=random_state)[..., None]

    def log_prob(self, theta, x):
        return self.law(x).logpdf(theta).ravel()

    def log_ratio(self, theta, x):
        return self.log_prob(theta, x) - G.prior.log_prob(theta)


FAULTS = {
    "narrow": Distorted(sd=0.3),
    "wide": Distorted(sd=0.7),
    "shifted": Distorted(shift=0.35),
    "prior": Distorted(0, 0, 1),
}


def test_the_exact_posterior_passes_everything():
    theta, x = NORMAL.pairs(2000, seed=0)
    covered, table = diag.coverage(GIBBS, theta, x), diag.classifier_metrics(GIBBS, theta, x).loc["total"]
    assert covered.w1 < 0.02
    assert (np.abs(covered.empirical - covered.levels) < 4 * covered.standard_error).all()
    assert diag.rank_test(diag.ranks(GIBBS, theta, x, n_samples=100)).passed
    assert table["balance"] == pytest.approx(1, abs=0.02)
    assert table["ece"] < 0.02
    assert "Passed" in str(diag.check(GIBBS, theta, x, x[0], n_samples=100))


def test_the_exact_posterior_is_rarely_failed():
    runs = (NORMAL.pairs(301, seed) for seed in range(100))
    reports = [
        diag.check(GIBBS, theta[1:], x[1:], x[0], n_samples=50, random_state=i) for i, (theta, x) in enumerate(runs)
    ]
    assert sum(not report.passed for report in reports) <= 5


@pytest.mark.parametrize(
    ("fault", "words"),
    [("narrow", "too narrow"), ("wide", "too wide"), ("shifted", "too high"), ("prior", "repeats the prior")],
)
def test_each_fault_is_caught_and_named(fault, words):
    report = diag.check(FAULTS[fault], *G.pairs(500, seed=0), n_samples=100)
    assert not report.passed
    assert any(words in finding.message and finding.advice for finding in report.findings)
    assert (report.coverage.w1 > 0.06) == (not diag.rank_test(report.ranks).passed) == (fault != "prior")


def test_metrics_match_their_integrals_and_expose_each_fault():
    theta, x = G.pairs(2000, seed=0)
    exact = diag.classifier_metrics(Distorted(), theta, x).loc["total"]
    assert exact["S"] == pytest.approx(np.log(5) / 2, abs=0.05)
    assert diag.classifier_metrics(FAULTS["prior"], theta, x).loc["total"].to_list() == pytest.approx(
        [np.log(2), 0.5, 0, 1, 0]
    )
    for fault in "narrow", "wide", "shifted":
        table = diag.classifier_metrics(FAULTS[fault], theta, x).loc["total"]
        assert table["S"] < exact["S"] - 0.08
        assert table["cross_entropy"] > exact["cross_entropy"] + 0.01
        assert table["ece"] > 2 * exact["ece"]


def test_coverage_of_a_narrow_normal_matches_its_formula():
    covered = diag.coverage(FAULTS["narrow"], *G.pairs(1500, seed=0), n_samples=200)
    assert covered.empirical == pytest.approx(
        2 * stats.norm.cdf(stats.norm.ppf(0.5 + covered.levels / 2) * 0.3 / 0.2**0.5) - 1, abs=0.035
    )


def test_a_subclass_is_judged_by_its_own_methods():
    class Shifted(GibbsNormalSampler):
        def sample_batch(self, *args, **kwargs):
            return super().sample_batch(*args, **kwargs) + np.array([0.2, 0])

    found = diag.ranks(Shifted(**GIBBS.get_params()), *NORMAL.pairs(300, seed=0), n_samples=50)
    assert found.mean(axis=0) == pytest.approx([0.23, 0.5], abs=0.06)


@pytest.fixture(scope="module")
def box():
    prior = Prior({"good": stats.uniform(), "cost $ <b>": stats.uniform()})
    simulator = Simulator(
        lambda theta, rng: dict(zip("abc", rng.normal(theta[:, [0, 1, 0]], 0.1).T, strict=True)), random_state=0
    )
    model = Pipeline([("simulate", simulator), ("posterior", TelescopingRatioEstimator(prior, random_state=0))])
    return model.fit(prior.sample(5000, random_state=0)), prior.sample(1000, random_state=1)


def test_the_factor_at_fault_is_named_as_text(box):
    model, theta = box
    report = diag.check(
        model, theta, noisy([0.1, 0.2, 0.1])(theta[:, [0, 1, 0]], np.random.default_rng(0)), n_samples=100
    )
    assert [factor.w1 > 0.04 for factor in report.coverage.factors] == [False, True]
    assert "at fault: ['cost $ <b>']" in report.findings[0].message
    assert "cost $ &lt;b&gt;" in report._repr_html_()
    assert "$ <b>" not in report._repr_html_()


def test_the_factors_metrics_agree_with_the_whole(box):
    model, theta = box
    table = diag.classifier_metrics(model, theta)
    assert table["S"].iloc[:2].sum() == pytest.approx(table.loc["total", "S"]) == model.score(theta)
    assert table["balance"].to_numpy() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(
    ("x_obs", "failing", "unusual"),
    [
        ([0.5, 0.4, 0.55], [], []),
        ([0.5, 1.2, 0.5], ["prior"], []),
        ([0.0, 0.5, 1.0], ["observation", "fit"], ["a", "c"]),
    ],
    ids=["ordinary", "at the edge", "columns disagree"],
)
def test_the_observation_is_checked(box, x_obs, failing, unusual):
    report = diag.check(*box, x_obs=x_obs, n_samples=100)
    assert [finding.name for finding in report.findings if not finding.passed] == failing
    assert sorted(report.unusual_features) == unusual


def test_predictive_checks_find_what_the_model_cannot_reproduce():
    statistics, rng = {"mean": np.mean, "largest": np.max}, np.random.default_rng(0)
    data = rng.normal(size=200)

    def pvalues(x_obs):
        def simulate(theta, rng):
            return rng.normal(theta[:, :1], theta[:, 1:] ** -0.5, (len(theta), 200))

        return diag.predictive_check(GIBBS, x_obs, simulate, statistics=statistics)["pvalue"]

    assert (pvalues(data) > 0.05).all()
    assert (pvalues(np.r_[data[1:], 9]) < 0.01).to_list() == [False, True]


def test_predictive_draws_have_the_predictive_law(fitted_g):
    x = diag.posterior_predictive(fitted_g, 1.0, noisy(0.5), n_samples=5000, random_state=0)
    assert (x.mean(), x.var()) == pytest.approx((0.8, 0.45), abs=0.04)


@pytest.mark.parametrize(("shift", "sd", "best"), [(0, 1, 0.5), (1, 1, 0.691), (0, 3, 0.742)])
def test_c2st_reaches_the_bayes_accuracy(shift, sd, best):
    rng = np.random.default_rng(0)
    assert diag.c2st(rng.normal(size=(1500, 2)), rng.normal([shift, 0], [sd, 1], (3000, 2))) == pytest.approx(
        best, abs=0.035
    )


@pytest.mark.parametrize("scorer", [diag.coverage_scorer, diag.cross_entropy_scorer])
def test_the_scorers_prefer_a_repaired_estimator(fitted_g, scorer):
    search = GridSearchCV(
        CalibratedRatio(FrozenEstimator(fitted_g)), {"method": [None, "sigmoid"]}, scoring=scorer, cv=2
    )
    assert search.fit(*Model(G.prior, noisy(1)).pairs(1000, seed=1)).best_params_ == {"method": "sigmoid"}


def test_arviz_sees_mixed_chains_and_stuck_ones():
    chains = GIBBS.sample_chains(ORDINARY["normal means"].pairs(1, 0)[1], 1000, random_state=0)
    assert diag.to_arviz(chains[0], GIBBS.parameter_names_).posterior["tau"].shape == (1, 1000)
    table = diag.convergence(chains + np.arange(4)[:, None, None] * [3, 0], GIBBS.parameter_names_)
    assert table.loc["tau", "r_hat"] < 1.01 < 1.5 < table.loc["mu", "r_hat"]
    assert table.loc["tau", "ess"] > 2000
