"""A user's code behaves the same whether its imports and annotations are deferred or not."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from sktre import Prior, Simulator
from sktre._pickling import dumps
from sktre.simulation.fingerprint import fingerprint
from sktre.trawl import TrawlSimulator

SPELLINGS = {
    "module": ("lazy import physics", "physics.respond"),
    "name": ("lazy from physics import respond", "respond"),
    "submodule": ("lazy import lab.physics", "lab.physics.respond"),
    "second hand": ("import bench", "bench.respond"),
}


def notebook_function(imports, expression):
    """One that pickle cannot store by name, and whose imports have not run yet."""
    namespace = {"__name__": "__main__"}
    exec(f"{imports}\nfunction = lambda theta, rng=None: {expression}", namespace)
    return namespace["function"]


@pytest.fixture
def write_physics(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/__init__.py").touch()
    (tmp_path / "bench.py").write_text("lazy from physics import respond")

    def forget():
        for name in "physics", "lab", "lab.physics", "bench":
            sys.modules.pop(name, None)

    def write(source):
        forget()
        for path in "physics.py", "lab/physics.py":
            (tmp_path / path).write_text(source)

    yield write
    forget()


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_fingerprint_follows_a_lazy_import(spelling, write_physics):
    imports, respond = SPELLINGS[spelling]
    fingerprints = []
    for gain in 2, 2, 3:
        write_physics(f"def respond(theta): return {gain} * theta")
        fingerprints.append(fingerprint(notebook_function(imports, f"{respond}(theta)")))
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_generator_behind_a_lazy_import_is_seeded_and_put_back(spelling, write_physics):
    imports, respond = SPELLINGS[spelling]
    write_physics("import numpy\nnoise = numpy.random.default_rng(0)\ndef respond(theta): return noise.normal(theta)")
    simulator = Simulator(notebook_function(imports, f"{respond}(theta)"))
    first, second = (simulator.simulate(np.zeros((20, 1)), random_state=0) for _ in range(2))
    assert np.array_equal(first, second)


def test_a_function_with_lazy_imports_runs_in_another_process():
    imports = "lazy import xml.sax.saxutils\nlazy from math import sqrt"
    stored = dumps(notebook_function(imports, "xml.sax.saxutils.escape(f'<{sqrt(theta)}')"))
    assert pickle.loads(stored)(4) == "&lt;2.0"
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer)(9))"
    printed = subprocess.run([sys.executable, "-c", script], input=stored, capture_output=True, check=True).stdout
    assert printed.split() == [b"&lt;3.0"]


def test_names_that_a_function_never_needs_do_not_stop_it_being_saved():
    namespace = {"__name__": "__main__"}
    exec("lazy import absent\ndef double(theta: Unknown, rng): return 2 * theta if rng else absent.run()", namespace)
    reopened = pickle.loads(pickle.dumps(Simulator(namespace["double"])))
    assert reopened.simulate([[1.0], [2.0]]).tolist() == [[2], [4]]


def test_annotations_for_type_checkers_are_not_evaluated():
    class Unit:
        def sample(self, n, rng=None) -> Unknown:  # noqa: F821
            return np.random.default_rng(rng).random((n, 2))

        def log_prob(self, theta):
            return np.zeros(len(theta))

    def acf(lags: Unknown, rate):  # noqa: F821
        return np.exp(-rate * lags)

    assert Prior(Unit()).sample(3, 0).shape == (3, 2)
    assert TrawlSimulator(acf, "gaussian").parameter_names == ["rate", "mean", "sd"]


def test_a_frozendict_serves_for_a_dict():
    simulator = Simulator(lambda theta, rng: frozendict(double=2 * theta[:, 0]))
    assert simulator.simulate([[1.0], [2.0]])["double"].tolist() == [2, 4]
    assert Prior(frozendict(rate=stats.expon())).names == Prior({"rate": stats.expon()}).names
