"""Every estimator, in every place where scikit-learn users put one."""

import subprocess
import sys

import joblib
import numpy as np
import pytest
from known_posteriors import distance
from scipy import stats
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sktre import (
    CalibratedRatio,
    ChebyshevPosteriorSampler,
    GibbsNormalSampler,
    LikelihoodEstimator,
    Pipeline,
    Prior,
    RatioEstimator,
    Simulator,
    TelescopingRatioEstimator,
)

PRIOR = Prior({"mu": stats.norm(0, 1), "tau": stats.gamma(8, scale=0.25)})
SIMULATOR = Simulator(
    lambda theta, rng: rng.normal(theta[:, :1], theta[:, 1:] ** -0.5, (len(theta), 3)), random_state=0
)
THETA = PRIOR.sample(1500, random_state=0)
X = SIMULATOR.transform(THETA)
X_OBS = np.array([0.3, 1.1, 0.2])
EXACT = GibbsNormalSampler(mu_precision=1, tau_shape=8, tau_scale=0.25)
TELESCOPE = TelescopingRatioEstimator(PRIOR, random_state=0)
ESTIMATORS = [
    RatioEstimator(PRIOR, random_state=0),
    LikelihoodEstimator(PRIOR, random_state=0),
    TELESCOPE,
    CalibratedRatio(TELESCOPE),
    ChebyshevPosteriorSampler(CalibratedRatio(TELESCOPE)),
    EXACT,
]
METHODS = [None, "sigmoid", "beta", "isotonic"]
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)


def error(model):
    return distance(model.sample(X_OBS, 4000, random_state=0), [EXACT.marginal(X_OBS, name) for name in PRIOR.names])


@each_estimator
def test_in_a_pipeline_with_a_scaler(estimator):
    # The Gibbs sampler's model is about the data as they are, so its scaler must leave them so.
    scaler = StandardScaler(with_mean=estimator is not EXACT, with_std=estimator is not EXACT)
    assert error(Pipeline([("scale", scaler), ("posterior", clone(estimator))]).fit(THETA, X)) < 0.25


@each_estimator
def test_with_a_simulator_and_then_in_a_new_process(estimator, tmp_path):
    model = Pipeline([("simulate", SIMULATOR), ("posterior", clone(estimator))]).fit(THETA)
    assert error(model) < 0.25
    joblib.dump(model, tmp_path / "model.joblib")
    script = f"import joblib, numpy; numpy.save('draws', joblib.load('model.joblib').sample({X_OBS.tolist()}, 50, 7))"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert np.array_equal(np.load(tmp_path / "draws.npy"), model.sample(X_OBS, 50, 7))
    assert np.array_equal(model["posterior"].sample(X_OBS, 50, 7), model.sample(X_OBS, 50, 7))


@each_estimator
def test_cross_validation(estimator):
    scores = cross_val_score(estimator, THETA, X, cv=2, error_score="raise")
    assert scores.mean() == pytest.approx(EXACT.score(THETA, X), abs=0.15)


@each_estimator
def test_parameters_reach_through_every_level(estimator):
    model = clone(Pipeline([("simulate", SIMULATOR), ("posterior", estimator)]))
    deepest = max((key for key in model.get_params() if key.endswith(("max_epochs", "burn_in"))), key=len)
    changed = clone(model.set_params(**{deepest: 7}, simulate__n_jobs=2))
    assert (changed.get_params()[deepest], changed["simulate"].n_jobs) == (7, 2)
    assert estimator.get_params()[deepest.removeprefix("posterior__")] != 7


def test_a_parallel_search_needs_only_theta():
    model = Pipeline([("simulate", SIMULATOR), ("posterior", ChebyshevPosteriorSampler(CalibratedRatio(TELESCOPE)))])
    search = GridSearchCV(model, {"posterior__estimator__method": METHODS}, cv=2, n_jobs=2, error_score="raise").fit(
        THETA
    )
    assert search.cv_results_["mean_test_score"] == pytest.approx(EXACT.score(THETA, X), abs=0.15)
    assert error(search.best_estimator_) < 0.25


@pytest.fixture
def trainings(monkeypatch):
    sizes, fit = [], TelescopingRatioEstimator.fit
    monkeypatch.setattr(
        TelescopingRatioEstimator, "fit", lambda self, theta, x: sizes.append(len(x)) or fit(self, theta, x)
    )
    return sizes


def test_a_grid_over_a_frozen_network_trains_it_once(trainings):
    frozen = FrozenEstimator(clone(TELESCOPE).fit(THETA[:1000], X[:1000]))
    GridSearchCV(CalibratedRatio(frozen), {"method": METHODS}, cv=2, error_score="raise").fit(THETA[1000:], X[1000:])
    assert trainings == [1000]


@pytest.mark.parametrize("random_state", [0, None])
def test_a_grid_with_memory_trains_once_per_split(trainings, tmp_path, random_state):
    calibrated = CalibratedRatio(TelescopingRatioEstimator(PRIOR, random_state=random_state), memory=str(tmp_path))
    GridSearchCV(calibrated, {"method": METHODS}, cv=2, refit=False, error_score="raise").fit(THETA, X)
    assert trainings == [675, 675]


def test_the_wrappers_take_a_pipeline():
    inner = Pipeline([("sort", FunctionTransformer(np.sort)), ("posterior", TELESCOPE)])
    assert error(ChebyshevPosteriorSampler(CalibratedRatio(inner)).fit(THETA, X)) < 0.25
