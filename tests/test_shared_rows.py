"""No split lets a model be judged, or calibrated, on what it has been trained on."""

import numpy as np
import pytest
from known_posteriors import G, Model, noisy
from scipy import stats
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.cross_decomposition import PLSSVD
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler

from sktre import CalibratedRatio, Pipeline, Prior, TelescopingRatioEstimator
from sktre.diagnostics import ranks

FIVE = Model(Prior([stats.norm()] * 5), noisy(0.3))


def covered(estimator, theta, x):
    return (np.abs(ranks(estimator, theta, x, n_samples=100) - 0.5) < 0.45).mean()


@pytest.fixture
def trained_on(monkeypatch):
    """The θ of each fit of a telescope."""
    seen, fit = [], TelescopingRatioEstimator.fit
    monkeypatch.setattr(
        TelescopingRatioEstimator, "fit", lambda self, theta, x: seen.append(np.array(theta)) or fit(self, theta, x)
    )
    return seen


@pytest.mark.parametrize("wrap", [lambda inner: inner, CalibratedRatio], ids=["bare", "calibrated"])
def test_many_runs_of_each_theta_leave_intervals_honest(wrap):
    theta = FIVE.prior.sample(100, random_state=0).repeat(50, axis=0)
    x = FIVE.simulate(theta, np.random.default_rng(0))
    estimator = wrap(TelescopingRatioEstimator(FIVE.prior, random_state=0)).fit(theta, x)
    assert covered(estimator, *FIVE.pairs(500, seed=1)) == pytest.approx(0.9, abs=0.035)


@pytest.mark.parametrize("cv", [None, 2, KFold(2, shuffle=True, random_state=0)])
def test_twins_stay_on_one_side_of_the_calibrations_split(cv, trained_on):
    theta = np.tile(G.prior.sample(200, random_state=0), (5, 1))
    x = G.simulate(theta, np.random.default_rng(0))
    CalibratedRatio(TelescopingRatioEstimator(G.prior, random_state=0), cv=cv).fit(theta, x)
    assert len(trained_on[0]) < len(theta)
    assert set(np.unique(trained_on[0], return_counts=True)[1]) == {5}


@pytest.mark.parametrize("first_size", [100, 1000])
def test_a_warm_start_after_a_cold_fit_never_trains_on_the_rows_that_calibrate(first_size, trained_on):
    theta, x = G.pairs(2000, seed=0)
    model = CalibratedRatio(TelescopingRatioEstimator(G.prior, random_state=0)).fit(theta[:first_size], x[:first_size])
    model.set_params(estimator__warm_start=True).fit(theta, x)
    calibrating = np.setdiff1d(theta, trained_on[1])
    assert len(calibrating) >= 200
    assert not np.isin(calibrating, trained_on[0]).any()


@pytest.mark.parametrize("wrap", [lambda inner: inner, CalibratedRatio], ids=["bare", "calibrated"])
def test_a_warm_start_refuses_earlier_rows_in_new_places(wrap):
    theta, x = G.pairs(600, seed=0)
    model = wrap(TelescopingRatioEstimator(G.prior, warm_start=True, random_state=0)).fit(theta[300:], x[300:])
    with pytest.raises(ValueError, match="earlier rows first"):
        model.fit(theta, x)


class BestColumns(TransformerMixin, BaseEstimator):
    """Uses θ if it gets one, and has no tag that says so."""

    def fit(self, x, y=None):
        self.columns_ = np.arange(20) if y is None else np.argsort(-np.abs(x.T @ y))[:20]
        return self

    def transform(self, x):
        return x[:, self.columns_]


@pytest.mark.parametrize(
    "step",
    [
        PLSSVD(1),
        SelectKBest(f_regression, k=30),
        ColumnTransformer([("first", StandardScaler(), [0])], remainder=SelectKBest(f_regression, k=30)),
        BestColumns(),
    ],
    ids=lambda step: type(step).__name__,
)
def test_a_step_that_learns_from_theta_gets_rows_of_its_own(step, trained_on):
    noise = Model(G.prior, lambda theta, rng: rng.normal(size=(len(theta), 1500)))
    model = Pipeline([("step", step), ("posterior", TelescopingRatioEstimator(G.prior, random_state=0))])
    assert covered(model.fit(*noise.pairs(900, seed=0)), *noise.pairs(1000, seed=1)) == pytest.approx(0.9, abs=0.04)
    assert len(trained_on[0]) == 600


def test_a_step_that_ignores_theta_costs_no_rows(trained_on):
    step = ColumnTransformer([], remainder=StandardScaler())
    Pipeline([("step", step), ("posterior", TelescopingRatioEstimator(G.prior))]).fit(*G.pairs(300, seed=0))
    assert len(trained_on[0]) == 300
