import re

import numpy as np
import pandas as pd
import pytest
from known_posteriors import G, noisy
from scipy import stats
from sklearn import config_context, pipeline
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sktre import CalibratedRatio, Pipeline, Prior, Simulator, TelescopingRatioEstimator
from sktre.diagnostics import coverage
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


def test_a_step_that_learns_from_theta_does_not_leak_it():
    def pairs(n, seed):
        theta = G.prior.sample(n, random_state=seed)
        return theta, np.random.default_rng(seed).normal(0.05 * theta, 1, (n, 400))

    model = Pipeline([("pls", PLSRegression(3)), ("posterior", TelescopingRatioEstimator(G.prior, random_state=0))])
    assert coverage(model.fit(*pairs(1200, 0)), *pairs(1000, 1), n_samples=50).w1 < 0.04


def test_a_composite_step_is_spared_failed_runs_unless_it_imputes():
    x = np.array([[1, 2], [np.nan, 0], [3, 1], [2, 2.0]])
    for first, lost in (StandardScaler(), 1), (SimpleImputer(), 0):
        model = Pipeline([("both", pipeline.make_pipeline(first, PCA(1))), ("spy", Spy())]).fit(np.arange(4), x)
        assert np.isnan(model["spy"].x_).sum() == lost


@pytest.mark.parametrize("result", [lambda t: [t, -t], lambda t: {"u": t, "v": -t}], ids=["list", "dict"])
def test_a_whole_chunk_may_fail_with_a_bare_nan(result):
    simulator = Simulator(lambda theta, rng: result(theta[0]) if theta[0] > 20 else np.nan, vectorized=False)
    model = Pipeline([("simulate", simulator), ("same", FunctionTransformer()), ("spy", Spy())]).fit(np.arange(40))
    for x in simulator.simulate(np.arange(40)), model["spy"].x_:
        assert np.isnan(np.asarray(x)).sum(axis=0).tolist() == [21, 21]
    x_obs = {"v": -1, "u": 1} if isinstance(result(0), dict) else [1, -1]
    assert np.asarray(model.predict(x_obs)).tolist() == [[1, -1]]


def test_steps_see_the_types_of_a_table():
    table = pd.DataFrame({"count": [1, 2, 6], "level": [0.5, 0.25, 0.75]})
    integers = ColumnTransformer(
        [("integers", StandardScaler(with_std=False), make_column_selector(dtype_include="int"))]
    )
    by_type = FunctionTransformer(lambda x: x.select_dtypes("int") - 3)
    for step in integers, by_type:
        model = Pipeline([("select", step), ("spy", Spy())]).fit(np.arange(3), table)
        assert np.ravel(model["spy"].x_).tolist() == [-2, -1, 3]
        assert np.ravel(model.predict([[5, 0.5]])).tolist() == [2]


def test_nan_in_a_column_that_is_dropped_or_imputed_is_no_failed_run():
    nan = np.nan
    table = pd.DataFrame({"a": [1, 2, nan, 4], "b": [nan, 1, 1, 2], "notes": [nan, np.inf, 1, nan]})
    step = ColumnTransformer([("a", PCA(), ["a"]), ("b", SimpleImputer(), ["b"])])
    model = Pipeline([("columns", step), ("spy", Spy())]).fit(np.arange(4), table)
    assert np.isnan(model["spy"].x_).any(axis=1).tolist() == [False, False, True, False]
    assert np.isfinite(model.predict(table[:2])).all()


def test_the_output_is_set_and_named_behind_a_simulator(capsys):
    simulator = Simulator(lambda theta, rng: {"u": theta[:, 0], "v": -theta[:, 0]})
    model = Pipeline([("simulate", simulator), ("scale", StandardScaler()), ("spy", Spy())], verbose=True)
    model.set_output(transform="pandas").fit(np.arange(5))
    assert list(model["spy"].x_.columns) == list(model.get_feature_names_out()) == ["u", "v"]
    assert list(model[:-1].get_feature_names_out()) == ["u", "v"]
    assert re.findall(r"step (\d) of 3\) Processing (\w+)", capsys.readouterr().out) == [
        ("1", "simulate"),
        ("2", "scale"),
        ("3", "spy"),
    ]


def test_pandas_output_everywhere_changes_nothing():
    theta = G.prior.sample(2000, random_state=0)
    x = np.random.default_rng(0).normal(theta * np.linspace(0, 1, 22), 1)
    model = Pipeline([("scale", StandardScaler()), ("posterior", TelescopingRatioEstimator(G.prior, random_state=0))])
    expected = model.fit(theta, x).predict(x[:3])
    with config_context(transform_output="pandas"):
        assert model.fit(theta, x).predict(x[:3]) == pytest.approx(expected)


def test_memory_is_a_path_and_the_steps_may_hold_a_lambda(tmp_path):
    steps = [("scale", StandardScaler()), ("turn", FunctionTransformer(lambda x: -x))]
    inner = Pipeline([*steps, ("posterior", TelescopingRatioEstimator(G.prior, random_state=0))], memory=tmp_path)
    for _ in range(2):
        model = CalibratedRatio(inner, memory=tmp_path).fit(*G.pairs(1000, seed=0))
        assert model.predict([[1.0]]) == pytest.approx(0.8, abs=0.1)
