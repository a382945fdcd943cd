"""Simulations and searches on a real Dask cluster of two worker processes on loopback."""

import os

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from known_posteriors import G
from sklearn.model_selection import GridSearchCV

from sktre import CalibratedRatio, Pipeline, Simulator, TelescopingRatioEstimator

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def fatal_once(client, tmp_path):
    """A simulator that kills the first worker to meet a θ above 2."""
    parent, mark = os.getpid(), tmp_path / "killed"

    def function(theta, rng):
        if os.getpid() != parent and theta.max() > 2 and not mark.exists():
            mark.touch()
            os._exit(1)
        return rng.normal(theta, 0.5)

    client.wait_for_workers(2)
    yield Simulator(function, random_state=0)
    assert mark.exists()


def test_simulations_lose_no_bit_when_a_worker_is_killed(fatal_once):
    theta = np.linspace(0, 5, 8000)
    with joblib.parallel_config(backend="dask", n_jobs=-1):
        spread = fatal_once.transform(theta)
    assert np.array_equal(spread, fatal_once.transform(theta))


def test_a_search_gives_the_same_bits_when_a_worker_is_killed(fatal_once):
    model = Pipeline(
        [("simulate", fatal_once), ("last", CalibratedRatio(TelescopingRatioEstimator(G.prior, random_state=0)))]
    )
    theta = G.prior.sample(1000, random_state=0)
    search = GridSearchCV(model, {"last__method": ["sigmoid", None]}, cv=2, refit=False, error_score="raise")
    alone = search.fit(theta).cv_results_["mean_test_score"]
    with joblib.parallel_config(backend="dask", n_jobs=-1):
        search.fit(theta)
    assert np.array_equal(search.cv_results_["mean_test_score"], alone)


def test_noise_from_a_hidden_generator_is_that_of_one_process(client):
    hidden = np.random.default_rng(0)
    simulator = Simulator(lambda theta, rng: hidden.normal(theta), random_state=0)
    with joblib.parallel_config(backend="dask", n_jobs=-1):
        spread = simulator.transform(np.zeros(2000))
    assert len(np.unique(spread)) == 2000
    assert np.array_equal(spread, simulator.transform(np.zeros(2000)))
