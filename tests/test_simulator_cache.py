"""`Simulator(memory=...)` resumes with the same bits, and never serves another model's runs."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from known_posteriors import G
from scipy import stats
from sklearn.preprocessing import FunctionTransformer

from sktre import CalibratedRatio, Pipeline, Simulator, TelescopingRatioEstimator
from sktre.simulation.cache import remembered
from sktre.simulation.fingerprint import fingerprint
from sktre.trawl import TrawlSimulator

THETA = np.arange(1000.0)
SIGN = 1


def turned(x):
    return SIGN * x


def logged(theta, rng):
    """Its log and its switch are outside the function, as a power cut would be."""
    if theta[0, 0] >= float(os.environ["STOP_AT"]):
        raise KeyboardInterrupt
    with open(os.environ["LOG"], "a", encoding="utf-8") as log:
        print(int(theta[0, 0]), file=log)
    return rng.normal(theta)


@pytest.mark.parametrize("seed", [0, None])
@pytest.mark.parametrize("method", ["transform", "simulate"])
def test_an_interrupted_run_resumes(tmp_path, monkeypatch, method, seed):
    monkeypatch.setenv("LOG", str(log := tmp_path / "log"))
    run = getattr(Simulator(logged, memory=tmp_path / "cache", random_state=seed), method)
    monkeypatch.setenv("STOP_AT", "512")
    with pytest.raises(KeyboardInterrupt):
        run(THETA)
    monkeypatch.setenv("STOP_AT", "inf")
    resumed = run(THETA)
    assert log.read_text(encoding="utf-8").split() == ["0", "256", "0", "512", "768"]  # one chunk is checked
    assert np.array_equal(resumed, getattr(Simulator(logged, random_state=seed), method)(THETA)) == (seed is not None)
    assert np.array_equal(resumed, run(THETA)) == (seed is not None and method == "transform")


def test_a_function_that_counts_its_calls_is_still_served(tmp_path):
    calls = []
    simulator = Simulator(lambda theta, rng: calls.append(1) or theta, memory=tmp_path, random_state=0)
    assert np.array_equal(simulator.transform(THETA), simulator.transform(THETA))
    assert len(calls) == 4 + 1  # one chunk is checked


def test_a_cached_fit_is_not_served_after_a_step_was_edited(tmp_path, monkeypatch):
    theta, x = G.pairs(500, seed=0)
    inner = Pipeline(
        [("turn", FunctionTransformer(turned)), ("last", TelescopingRatioEstimator(G.prior, random_state=0))]
    )
    for sign in 1, -1:
        monkeypatch.setitem(globals(), "SIGN", sign)
        assert CalibratedRatio(inner, memory=str(tmp_path)).fit(theta, x).predict([[1]]) == pytest.approx(0.8, abs=0.15)


def test_another_seed_or_setting_is_simulated_afresh(tmp_path):
    theta = [[12, 18, 0, 1, 2]]
    for settings in {}, {"random_state": 1}, {"time_step": 2}, {"length": 30}, {"method": "slices"}, {}:
        simulator = TrawlSimulator(length=20, random_state=0).set_params(**settings)
        expected = simulator.transform(theta)
        assert np.array_equal(simulator.set_params(memory=tmp_path, n_jobs=2).transform(theta), expected)


SOURCES = [
    "def f(t, rng): return t + {}",
    "f = lambda t, rng: t + {}",
    "def f(t, rng, a={}): return t + a",
    "A = {}\ndef f(t, rng): return t + A",
    "A = dict(a=[np.array([{}])])\ndef f(t, rng): return np.array([row + A['a'][0] for row in t])",
    "def g(t): return t + {}\ndef f(t, rng): return g(t)",
    "def make(a): return lambda t, rng: t + a\nf = make({})",
    "def g(t, rng, a): return t + a\nf = partial(g, a={})",
    "class M:\n def __init__(s, a): s.a = a\n def __call__(s, t, rng): return t + s.a\nf = M({})",
    "class M:\n def run(s, t, rng): return t + s.a\n @property\n def a(s): return {}\nf = M().run",
    "class M:\n @staticmethod\n def g(t): return t + {}\ndef f(t, rng): return M.g(t)",
    "g = np.vectorize(lambda t: t + {})\ndef f(t, rng): return g(t)",
    "import functools\n@functools.cache\ndef g(): return {}\ndef f(t, rng): return t + g()",
    "law = stats.norm({})\ndef f(t, rng): return t + law.mean()",
    "w = torch.tensor({}.)\ndef f(t, rng): return t + float(w)",
    "class W:\n def __init__(s, a): s.__wrapped__, s.a = abs, a\n def __call__(s, t, rng): return t + s.a\nf = W({})",
    "import collections\nA = collections.defaultdict(lambda: {})\ndef f(t, rng): return t + A.default_factory()",
    "g = [0, lambda t, r, a, b: t + a, lambda t, r, b, a: t + b][{}]\nf = partial(g, a=1, b=2)",
    "import collections\nA = collections.deque([{}])\ndef f(t, rng): return t + A[0]",
    "A = np.ma.masked_equal([1, 2], 3 - {})\ndef f(t, rng): return t + A.sum()",
    "import threading\nlock, A = threading.Lock(), {}\ndef f(t, rng):\n with lock: return t + A",
]


@pytest.mark.parametrize("source", SOURCES)
def test_a_changed_function_is_never_served_and_an_unchanged_one_is(source, tmp_path):
    def defined(value):
        namespace = {"__name__": "__main__", "np": np, "partial": partial, "stats": stats, "torch": torch}
        exec(source.format(value), namespace)
        return namespace["f"]

    for value in 1, 2:
        assert Simulator(defined(value), memory=tmp_path, random_state=0).transform([0, 1])[0] == value
    assert fingerprint(defined(1)) == fingerprint(defined(1))


def test_a_new_process_resumes_but_not_after_an_imported_helper_changed(tmp_path):
    (tmp_path / "run.py").write_text(
        "from scipy import stats\n"
        "from sktre import Simulator\n"
        "law, names = stats.norm(), {'a', 'b', 'c'}\n"
        "def f(theta, rng):\n"
        "    from tools import helper\n"
        "    print(len(theta))\n"
        "    return helper.shift(theta) + law.mean() + 0 * len(names)\n"
        "print(Simulator(f, memory='cache', random_state=0).transform([0] * 300)[0, 0])\n",
        encoding="utf-8",
    )
    (tmp_path / "tools").mkdir()
    printed = []
    for shift in 1, 1, 2:
        (tmp_path / "tools/helper.py").write_text(f"def shift(theta): return theta + {shift}", encoding="utf-8")
        printed.append(subprocess.check_output([sys.executable, "-B", "run.py"], cwd=tmp_path, text=True).split())
    assert printed == [["256", "44", "1.0"], ["44", "1.0"], ["256", "44", "2.0"]]


FIT = """
import numpy as np, pandas as pd, pathlib, torch
from scipy import stats
from sklearn.base import clone
from sklearn.preprocessing import FunctionTransformer
from sktre import Pipeline, Prior, TelescopingRatioEstimator
from sktre.data.rows import pick_rows
from sktre.simulation.cache import remembered

def fit(model, theta, x):
    print("fitted")
    return model.fit(theta, x)

rng = np.random.default_rng(0)
theta = pd.DataFrame({"a": rng.normal(size=300)})
np.save("x.npy", rng.normal(theta))
x = np.load("x.npy", mmap_mode="r")
double = lambda x: 2 * x
for prior, rows in (
    (Prior({"a": stats.norm()}), pick_rows(x, np.arange(300))),
    (torch.distributions.Normal(torch.zeros(1), torch.ones(1)), x),
):
    last = TelescopingRatioEstimator(prior, random_state=0)
    model = clone(Pipeline([("double", FunctionTransformer(double)), ("last", last)]))
    model = remembered(pathlib.Path("cache"), fit, model, theta, rows)
    assert model["double"].func is double
    print(model.predict([[1.0]]).item())
"""


def test_a_new_process_is_served_a_remembered_fit(tmp_path):
    first, second = (subprocess.check_output([sys.executable, "-c", FIT], cwd=tmp_path, text=True) for _ in range(2))
    assert first.split()[::2] == ["fitted", "fitted"]
    assert second.split() == first.split()[1::2]


@pytest.mark.parametrize(
    ("make", "read"),
    [
        (np.random.RandomState, lambda generator: generator.normal()),
        (lambda n: stats.Normal(mu=n, sigma=2), lambda law: law.mean()),
        (lambda n: np.ma.masked_equal([1, 2], n), lambda array: array.sum()),
        (lambda n: pd.DataFrame({f"a{n}": [0]}), lambda table: table.columns[0]),
        (lambda n: pd.DataFrame({"a": [f"b{n}"]}, dtype="category"), lambda table: table.iloc[0, 0]),
        (lambda n: torch.nn.Linear(1, 1).requires_grad_(n == 1), lambda layer: layer.weight.requires_grad),
    ],
)
def test_a_changed_argument_is_never_served(tmp_path, make, read):
    for n in 1, 2:
        assert remembered(tmp_path, read, make(n)) == read(make(n))


@pytest.mark.parametrize("vectorized", [True, False])
@pytest.mark.parametrize("source", ["file", "argv", "environment"])
def test_a_change_outside_the_function_is_simulated_afresh(tmp_path, monkeypatch, source, vectorized):
    path = tmp_path / "shift"
    read = {
        "file": lambda: path.read_text(encoding="utf-8"),
        "argv": lambda: sys.argv[1],
        "environment": lambda: os.environ["SHIFT"],
    }[source]
    simulator = Simulator(lambda t, rng: t + int(read()), vectorized=vectorized, memory=tmp_path, random_state=0)
    for shift in "1", "2", "2", "1":
        path.write_text(shift, encoding="utf-8")
        monkeypatch.setattr(sys, "argv", ["run.py", shift])
        monkeypatch.setenv("SHIFT", shift)
        assert np.array_equal(simulator.transform(THETA[:260]).ravel(), THETA[:260] + int(shift))


def test_closures_over_two_seeds_are_two_models(tmp_path):
    def simulate(seed, memory):
        state = np.random.RandomState(seed)
        return Simulator(lambda theta, rng: state.normal(theta), memory=memory, random_state=0).transform(THETA)

    assert not np.isin(simulate(1, tmp_path), simulate(2, tmp_path)).any()
    assert np.array_equal(simulate(2, tmp_path), simulate(2, None))


def test_unseeded_calls_that_overlap_have_their_own_noise(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "both_running", threading.Barrier(2), raising=False)  # out of the fingerprint's sight

    def meet(theta, rng):
        sys.both_running.wait(timeout=30)
        return rng.normal(theta)

    simulator = Simulator(meet, memory=tmp_path)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(simulator.transform, [THETA[:10]] * 2)
    assert not np.isin(first, second).any()
