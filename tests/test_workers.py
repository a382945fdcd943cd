import os
import time
import warnings

import joblib
import numpy as np
import pytest
from known_posteriors import ORDINARY, G
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from sktre import CalibratedRatio, TelescopingRatioEstimator, _parallel
from sktre.diagnostics import coverage


@pytest.fixture(autouse=True)
def send_any_work(monkeypatch):
    monkeypatch.setattr(_parallel, "_WORTH_SENDING", 0)


def test_workers_change_no_bit(fitted_pair):
    theta, x = ORDINARY["dose response"].pairs(500, seed=1)

    def results():
        covered = coverage(fitted_pair, theta[:200], x[:200], n_samples=250)
        return fitted_pair.sample_batch(x, 100, 0), fitted_pair.predict(x), covered.credibility

    with threadpool_limits(2):
        alone = results()
    with joblib.parallel_config(n_jobs=2):
        assert all(map(np.array_equal, alone, results(), strict=True))


def test_equal_rows_in_different_tasks_get_their_own_draws(fitted_g):
    draws = fitted_g.sample_batch(np.zeros((3, 1)), 20_000, random_state=0)[..., 0]
    assert np.abs(np.corrcoef(draws) - np.eye(3)).max() < 0.03


def test_the_folds_of_a_calibration_are_the_same_on_workers():
    theta, x = G.pairs(200, seed=0)
    model = CalibratedRatio(TelescopingRatioEstimator(G.prior, width=4, random_state=0), cv=2)
    on_workers = clone(model).set_params(estimator__n_jobs=2).fit(theta, x)
    assert np.array_equal(on_workers.log_prob(theta, x), model.fit(theta, x).log_prob(theta, x))


def test_work_leaves_this_process_and_its_warnings_come_back():
    caller = os.getpid()

    def task():
        time.sleep(0.001)
        if os.getpid() != caller:
            warnings.warn("from a worker", RuntimeWarning, stacklevel=1)

    with _parallel.cores(2), pytest.warns(RuntimeWarning, match="from a worker"):
        list(_parallel.shared([task] * 3))


@pytest.mark.parametrize("n_jobs", [0, 1.5, "all"])
def test_a_bad_n_jobs_is_named(fitted_g, monkeypatch, n_jobs):
    monkeypatch.setattr(fitted_g, "n_jobs", n_jobs)
    with pytest.raises(ValueError, match="n_jobs must be"):
        fitted_g.predict([[0.0]])
