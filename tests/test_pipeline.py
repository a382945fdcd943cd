import numpy as np
import pandas as pd
import pytest
from known_posteriors import G, noisy
from scipy import stats
from sklearn import pipeline
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sktre import Pipeline, Prior, Simulator, TelescopingRatioEstimator
from sktre.summaries import SeriesSummary
from sktre.trawl import TrawlSimulator


class Spy(BaseEstimator):
    def __init__(self, prior=None):
        self.prior = prior

    def fit(self, theta, x):
        self.theta_, self.x_ = theta, x
        return self

    def predict(self, x, statistic):
        return x


def test_steps_transform_x_and_observations_skip_the_simulator():
    theta = np.arange(4.0)[:, None]
    model = Pipeline(
        [
            ("simulate", Simulator(lambda t, rng: 10 * t)),
            ("scale", StandardScaler(with_std=False)),
            ("spy", Spy()),
        ]
    )
    assert model.fit(theta)["spy"].x_.ravel().tolist() == [-15, -5, 5, 15]
    assert model["spy"].theta_ is theta
    assert model.predict([[20.0]]).tolist() == [[5]]
    assert model.fit(theta, theta)["spy"].x_.ravel().tolist() == [-1.5, -0.5, 0.5, 1.5]


def test_stateless_steps_meet_chunks_that_match_the_simulator_alone():
    sizes, theta = [], np.zeros((1000, 1))
    simulator = Simulator(noisy(1), random_state=0)
    record = FunctionTransformer(lambda x: sizes.append(len(x)) or x)
    model = Pipeline([("simulate", simulator), ("record", record), ("spy", Spy())]).fit(theta)
    assert max(sizes) == 256
    assert np.array_equal(model["spy"].x_, simulator.transform(theta))


def test_parameters_are_matched_by_name():
    ranges = {"sigma": (1, 0.01), "beta": (0, 0.01), "mu": (50, 1), "eta": (10, 1), "gamma": (3, 1)}
    prior = Prior({name: stats.uniform(*ends) for name, ends in ranges.items()})
    model = Pipeline([("simulate", TrawlSimulator(length=200)), ("spy", Spy(prior))]).fit(prior.sample(20, 0))
    assert model["spy"].x_.mean() == pytest.approx(50.5, abs=0.4)
    assert list(model["spy"].theta_.columns) == prior.names
    with pytest.raises(ValueError, match="Rename"):
        model.set_params(spy__prior=Prior({"a": stats.norm()})).fit(np.zeros(20))


def test_failed_runs_skip_the_steps_that_cannot_take_them():
    x = np.array([[1, 2], [np.nan, 0], [3, 1], [5, np.inf], [2, 2.0]])
    spared = Pipeline([("pca", PCA(1)), ("spy", Spy())]).fit(np.arange(5), x)["spy"]
    assert np.isnan(spared.x_).ravel().tolist() == [False, True, False, True, False]
    imputed = Pipeline([("impute", SimpleImputer()), ("pca", PCA(1)), ("spy", Spy())]).fit(np.arange(5), x)["spy"]
    assert np.isnan(imputed.x_).ravel().tolist() == [False, False, False, True, False]


def test_a_fit_that_fails_leaves_the_earlier_one_whole():
    model = Pipeline([("scale", StandardScaler()), ("posterior", TelescopingRatioEstimator(G.prior, random_state=0))])
    with pytest.raises(NotFittedError):
        model.sample(1.0)
    theta, x = G.pairs(500, seed=0)
    before = model.fit(theta, pd.DataFrame({"y": x[:, 0]})).predict([[1.0]])
    with pytest.raises(ValueError, match="not drawn from the prior"):
        model.fit(theta + 3, 100 * x)
    assert np.array_equal(model.predict([[1.0]]), before)


def test_a_series_of_another_length_is_refused():
    model = Pipeline([("summarize", SeriesSummary()), ("spy", Spy())])
    model.fit(np.zeros(4), np.random.default_rng(0).normal(size=(4, 300)))
    with pytest.raises(ValueError, match="recalibrate"):
        model.predict(np.zeros((1, 400)))


def test_scikit_learns_own_pipeline_is_caught_scaling_theta():
    prior = Prior([stats.norm(5, 2)])
    theta = prior.sample(500, random_state=0)
    with pytest.raises(ValueError, match=r"sktre\.Pipeline"):
        pipeline.make_pipeline(StandardScaler(), TelescopingRatioEstimator(prior)).fit(theta, theta)
