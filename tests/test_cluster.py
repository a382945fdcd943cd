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


def test_a_search_gives_the_bits_of_one_process(client):
    simulator = Simulator(lambda theta, rng: rng.normal(theta, 0.5), random_state=0)
    model = Pipeline(
        [("simulate", simulator), ("last", CalibratedRatio(TelescopingRatioEstimator(G.prior, random_state=0)))]
    )
    search = GridSearchCV(model, {"last__method": ["sigmoid", None]}, cv=2, refit=False, error_score="raise")
    theta = G.prior.sample(1000, random_state=0)
    alone = search.fit(theta).cv_results_["mean_test_score"]
    with joblib.parallel_config(backend="dask", n_jobs=-1):
        assert np.array_equal(search.fit(theta).cv_results_["mean_test_score"], alone)
    assert any(client.run(lambda: "sktre.factors.fitting" in __import__("sys").modules).values())


def test_killing_a_worker_loses_nothing(client, tmp_path):
    parent, mark = os.getpid(), tmp_path / "killed"

    def fatal_once(theta, rng):
        if os.getpid() != parent and theta[0, 0] == 2560 and not mark.exists():
            mark.touch()
            os._exit(1)
        return np.column_stack([rng.normal(theta), np.full(len(theta), os.getpid())])

    simulator, theta = Simulator(fatal_once, random_state=0), np.arange(8000.0)
    with joblib.parallel_config(backend="dask", n_jobs=-1):
        spread = simulator.transform(theta)
    assert mark.exists()
    assert parent not in spread[:, 1]
    assert np.array_equal(spread[:, 0], simulator.transform(theta)[:, 0])
