"""Every run has noise of its own, wherever the function takes it from, or the function is refused."""

import random
import threading
from functools import partial

import joblib
import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.base import clone

from sktre import Simulator

THETA = np.zeros(1024)
IMPORTED = np.random.default_rng()

HIDDEN = [
    "G = np.random.default_rng()\ndef f(t, rng): return G.normal(t)",
    "f = (lambda g: lambda t, rng: g.normal(t))(np.random.RandomState(0))",
    "G = np.random.RandomState(np.random.PCG64(0))\ndef f(t, rng): return G.normal(t)",
    "def f(t, rng, draw=np.random.default_rng(0).normal): return draw(t)",
    "def f(t, rng): return np.random.normal(t)",
    "from numpy.random import normal\ndef f(t, rng): return normal(t)",
    "import random\ndef f(t, rng): return [random.gauss(0, 1) for _ in t]",
    "from random import gauss\ndef f(t, rng): return [gauss(0, 1) for _ in t]",
    "import random\nG = random.Random(0)\ndef f(t, rng): return [G.gauss(0, 1) for _ in t]",
    "def f(t, rng): return torch.randn(len(t), dtype=torch.float64)",
    "G = torch.Generator()\ndef f(t, rng): return torch.randn(len(t), generator=G, dtype=torch.float64)",
    "law = stats.norm()\ndef f(t, rng): return law.rvs(len(t))",
    "f = partial(lambda law, t, rng: law.rvs(len(t)), stats.multivariate_normal([0]))",
    "class M:\n def __init__(s): s.a, s.b = np.random.default_rng(0), {'g': [np.random.default_rng(1)]}\n"
    " def __call__(s, t, rng): return 0.6 * s.a.normal(t) + 0.8 * s.b['g'][0].normal(t)\nf = M()",
    "def f(t, rng):\n import test_simulator_noise as module\n return module.IMPORTED.normal(t)",
]


def defined(source):
    namespace = {"__name__": "__main__", "np": np, "partial": partial, "stats": stats, "torch": torch}
    exec(source, namespace)
    return namespace["f"]


def global_states():
    return joblib.hash((np.random.get_state(), random.getstate(), torch.get_rng_state().numpy()))  # noqa: NPY002


def is_independent_noise(x):
    return len(np.unique(x)) == x.size and stats.kstest(x.ravel(), "norm").pvalue > 1e-6


@pytest.mark.parametrize("source", HIDDEN)
def test_a_hidden_generator_gives_each_run_its_own_noise_and_repeats(source):
    simulator = Simulator(defined(source), random_state=0)
    before = global_states()
    x = simulator.transform(THETA)
    assert is_independent_noise(np.append(x, simulator.simulate(THETA)))
    assert np.array_equal(clone(simulator).transform(THETA), x)
    with joblib.parallel_config(backend="threading", n_jobs=3):
        assert np.array_equal(simulator.transform(THETA), x)
    assert global_states() == before
    assert np.array_equal(simulator.set_params(n_jobs=2).transform(THETA), x)


@pytest.mark.parametrize("vectorized", [True, False])
@pytest.mark.parametrize("noise", ["stats.Normal().sample(t.shape)", "np.random.default_rng().normal(size=t.shape)"])
def test_unseeded_noise_is_independent(noise, vectorized):
    function = defined(f"def f(t, rng): return t + {noise}")
    assert is_independent_noise(Simulator(function, vectorized=vectorized, n_jobs=2).transform(THETA[:300]))


@pytest.mark.parametrize("vectorized", [True, False])
@pytest.mark.parametrize(
    "source",
    [
        "def f(t, rng): return np.random.default_rng(0).normal(t)",
        "def f(t, rng): return np.random.default_rng(seed=0).poisson(t + 3)",
        "def f(t, rng, seed=1):\n rng = np.random.default_rng(seed)\n return rng.normal(t)",
        "SEED = 4\ndef f(t, rng):\n np.random.seed(SEED)\n return np.random.normal(t)",
        "def f(t, rng):\n torch.manual_seed(1)\n return torch.randn(t.shape)",
        "def f(t, rng): return stats.norm.rvs(t, random_state=0)",
        "class M:\n seed = 3\n def __call__(s, t, rng): return np.random.RandomState(s.seed).normal(t)\nf = M()",
    ],
)
def test_a_fixed_seed_is_refused(source, vectorized):
    with pytest.raises(ValueError, match=r"replays the same noise.*rng"):
        Simulator(defined(source), vectorized=vectorized).transform(THETA)


@pytest.mark.parametrize("vectorized", [True, False])
def test_seeds_from_a_counter_are_refused_where_workers_would_repeat_them(vectorized):
    source = "N = [0]\ndef f(t, rng):\n N[0] += 1\n return np.random.default_rng(N[0]).normal(t)"
    simulator = Simulator(defined(source), vectorized=vectorized)
    assert is_independent_noise(simulator.transform(THETA))
    with pytest.raises(ValueError, match="replays the same noise"):
        simulator.set_params(n_jobs=2).transform(THETA[:16])


@pytest.mark.parametrize("vectorized", [True, False])
@pytest.mark.parametrize(
    "source",
    [
        "def f(t, rng): return np.random.default_rng().random(t.shape) < 1e-12",
        "def f(t, rng): return np.random.RandomState(np.random.randint(2**31)).random(t.shape) < 1e-12",
        "def f(t, rng): return rng.normal(t) * np.random.default_rng(0).normal() > 100",
        "def f(t, rng, seed=None):\n if seed is not None: np.random.seed(seed)\n return t",
        "class M:\n def __init__(s): s.a = np.random.default_rng(0).normal()\n"
        " def __call__(s, t, rng): return s.a * t\nf = M()",
    ],
)
def test_constant_outputs_are_not_refused(source, vectorized):
    assert not Simulator(defined(source), vectorized=vectorized).transform(THETA[:40]).any()


def test_a_fixed_design_is_not_refused():
    simulator = Simulator(lambda theta, rng: theta @ np.random.default_rng(0).normal(size=(2, 3)))
    assert np.allclose(simulator.transform(np.eye(2)), np.random.default_rng(0).normal(size=(2, 3)))


def test_threads_that_use_only_rng_run_side_by_side_and_once():
    both_running = threading.Barrier(2)
    calls = []

    def meet(theta, rng):
        calls.append(both_running.wait(timeout=30))
        return stats.norm.rvs(theta, random_state=rng)

    with joblib.parallel_config(backend="threading", n_jobs=2):
        Simulator(meet).transform(THETA)
    assert len(calls) == 4


def test_threads_that_overlap_while_drawing_change_no_bit():
    both_running = threading.Barrier(2)
    waits = [both_running.wait, both_running.wait]

    def overlap(theta, rng):
        if waits:
            waits.pop()(timeout=30)
        return np.random.normal(theta)  # noqa: NPY002

    simulator = Simulator(overlap, random_state=0)
    with joblib.parallel_config(backend="threading", n_jobs=2):
        threaded = simulator.transform(THETA)
    assert np.array_equal(threaded, simulator.transform(THETA))


def test_a_simulator_may_call_another():
    inner = Simulator(defined("def f(t, rng): return np.random.normal(t)"), vectorized=False, n_jobs=2)
    outer = Simulator(lambda theta, rng: inner.simulate(theta, random_state=rng), random_state=0)
    with joblib.parallel_config(backend="threading", n_jobs=2):
        assert is_independent_noise(outer.transform(THETA))
