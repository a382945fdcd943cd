import io
import pickle
import sys
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from known_posteriors import noisy
from scipy import stats
from sklearn.base import clone

from sktre import Simulator, _progress


@pytest.mark.parametrize("vectorized", [True, False])
def test_workers_change_no_bit_and_no_two_rows_share_noise(vectorized):
    theta = np.zeros((1000, 1))
    one, two = (Simulator(noisy(1), vectorized=vectorized, n_jobs=n, random_state=0) for n in (1, 2))
    assert np.array_equal(one.transform(theta), two.transform(theta))
    assert np.array_equal(one.simulate(theta), two.simulate(theta))
    assert len(np.unique(one.transform(theta))) == 1000


def test_noise_is_fresh_for_each_call_and_each_theta():
    simulator, theta = Simulator(noisy(1), random_state=0), np.zeros(50)
    assert not np.isin(simulator.simulate(theta), simulator.simulate(theta)).any()
    assert not np.allclose(simulator.transform(theta), simulator.transform(theta + 1) - 1)
    assert np.array_equal(simulator.simulate(theta, random_state=3), simulator.simulate(theta, random_state=3))


def test_a_lambda_is_saved():
    simulator = pickle.loads(pickle.dumps(Simulator(lambda theta, rng: 2 * theta)))
    assert simulator.simulate([1, 2]).tolist() == [[2], [4]]


def test_an_error_in_a_worker_names_its_theta():
    def fragile(theta, rng):
        if (theta == 417).any():
            raise ZeroDivisionError("the solver failed")
        return theta

    with pytest.raises(ZeroDivisionError, match=r"solver failed\n.*\[\[417\.\]\]"):
        Simulator(fragile, n_jobs=2).simulate(np.arange(600))


def test_a_function_of_one_row_is_told_apart():
    with pytest.raises(ValueError, match="vectorized=False"):
        Simulator(lambda theta, rng: rng.normal(theta[0], 1, 3)).simulate(np.zeros(10))


@pytest.mark.parametrize(
    ("module", "is_terminal", "shown"),
    [("io", True, True), ("ipykernel.iostream", False, True), ("io", False, False)],
)
def test_progress_shows_in_a_terminal_and_a_notebook_but_not_in_a_log(monkeypatch, module, is_terminal, shown):
    stream = type("Stream", (io.StringIO,), {"isatty": lambda self: is_terminal, "__module__": module})()
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(_progress, "DELAY_SECONDS", 0)
    Simulator(noisy(1)).simulate(np.zeros(10))
    assert ("Simulating" in stream.getvalue()) == shown


@pytest.mark.parametrize("container", [dict, pd.DataFrame])
def test_a_table_is_matched_by_name_or_refused(container):
    table = container({"b": [2.0], "a": [1.0]})
    assert Simulator(lambda theta, rng: theta, names=["a", "b"]).transform(table).tolist() == [[1, 2]]
    assert Simulator(lambda theta, rng: theta).transform(container({"a": [1.0]})).tolist() == [[1]]
    with pytest.raises(ValueError, match=r"names=prior\.names.*array.*Pipeline"):
        Simulator(lambda theta, rng: theta).transform(table)


def test_a_program_without_a_console_simulates(monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    monkeypatch.setattr(_progress, "DELAY_SECONDS", 0)
    assert Simulator(noisy(1)).simulate(np.zeros(10)).shape == (10, 1)


def test_the_multiprocessing_backend_gives_the_same_bits(tmp_path):
    simulator = Simulator(lambda theta, rng: rng.normal(theta), random_state=0)
    expected = simulator.transform(np.zeros(600))
    with joblib.parallel_config(backend="multiprocessing", n_jobs=2):
        assert np.array_equal(simulator.transform(np.zeros(600)), expected)
        chunks = simulator.set_params(memory=tmp_path).chunks(np.zeros(600), 0, then=lambda x: -x)
        assert np.array_equal(np.concatenate(list(chunks)), -expected)


@pytest.mark.parametrize(
    ("buffer", "key"),
    [(np.zeros(1), 0), ([0.0], 0), (torch.zeros(1, dtype=torch.float64), 0), ({}, "a"), (pd.Series({"a": 0.0}), "a")],
)
def test_a_run_is_kept_as_it_was_returned(buffer, key):
    def refill(theta, rng):
        buffer[key] = theta[0]
        theta[0] = -1
        return buffer

    theta = np.arange(40.0)
    assert np.ravel(Simulator(refill, vectorized=False).transform(theta)).tolist() == list(range(40))
    assert theta.tolist() == list(range(40))


def test_a_refilled_value_in_a_dict_and_refilled_ragged_rows_are_kept():
    buffer = np.zeros((256, 2))

    def one(theta, rng):
        buffer[0, 0] = theta[0]
        return {"a": buffer[0, 0, ...]}

    def ragged(theta, rng):
        buffer[:] = theta
        return [row[: 1 + i % 2] for i, row in enumerate(buffer)]

    assert Simulator(one, vectorized=False).transform(np.arange(40))["a"].tolist() == list(range(40))
    assert [row[0] for row in Simulator(ragged).transform(np.arange(512))] == list(range(512))


def test_a_normal_law_is_the_same_in_every_copy():
    law = stats.Normal(mu=100, sigma=2)
    for function in lambda theta, rng: theta + law.mean(), partial(lambda law, theta, rng: theta + law.mean(), law):
        simulator = Simulator(function)
        for copy in clone(simulator), pickle.loads(pickle.dumps(simulator)), clone(simulator).set_params(n_jobs=2):
            assert copy.transform([0]).item() == 100


def test_set_output_is_accepted():
    assert Simulator(noisy(1)).set_output(transform="pandas").transform(np.zeros(3)).shape == (3, 1)
