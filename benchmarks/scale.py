"""How time and memory grow: `python benchmarks/scale.py [memory | cores | disk | gpu]`.

memory   tenfold steps in simulations, observations, draws and the length of a series
cores    the same work on one core and on two
disk     a fit on a 4 GB file, by a process that may allocate 1.5 GB (Linux only)
gpu      the same work on the CPU and on a GPU
"""

import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
lazy import resource

import numpy as np
import pandas as pd
from doc_tables import figure, publish
from every_method import PRIOR, oscillation, pairs
from memory import peak_gigabytes

from sktre import CalibratedRatio, TelescopingRatioEstimator
from sktre.diagnostics import coverage
from sktre.summaries import SeriesSummary
from sktre.trawl import TrawlSimulator


def report(label: str, work: Callable[[], Any]) -> Any:
    """Print the least time of as many runs as start within two seconds, and the peak memory so far."""
    times: list[float] = []
    while sum(times) < 2:
        started, result = time.perf_counter(), work()
        times.append(time.perf_counter() - started)
    peak = peak_gigabytes()
    print(f"| {label} | {min(times):.3g} s | {peak:.2f} GB |", flush=True)
    return result


def information(model: Any, theta: np.ndarray, x: np.ndarray) -> str:
    return f"{model.score(theta, x) - PRIOR.log_prob(theta).mean():.3f} nats"


def in_turns(*rivals: Callable[[], Any]) -> np.ndarray:
    """Each one's least time, over as many turns as start within eight seconds."""
    turns: list[list[float]] = []
    while np.sum(turns) < 8:
        turns.append([timeit.timeit(work, number=1) for work in rivals])
    return np.min(turns, axis=0)


def in_memory() -> None:
    model = TelescopingRatioEstimator(PRIOR, random_state=0).fit(*pairs(10_000, seed=0))
    x = pairs(100_000, seed=1)[1]
    series = np.random.default_rng(0).normal(size=(1, 10**6))

    def trawl(acf: str, marginal: str, theta: list[float]) -> Callable[[int], Any]:
        return lambda n: TrawlSimulator(acf, marginal, n).simulate([theta])

    jobs = {
        "`predict`, by observations": (10_000, lambda n: model.predict(x[:n])),
        "`sample`, by draws": (100_000, partial(model.sample, x[0])),
        "the study's trawl, by length": (100_000, trawl("sup_ig", "nig", [15, 15, 0, 1, 2])),
        "a trawl with long memory": (100_000, trawl("gamma", "gamma", [5, 0.7, 2, 1])),
        "`SeriesSummary`": (100_000, lambda n: SeriesSummary(increments=True).transform(series[:, :n])),
        "`fit`, by simulations": (100_000, lambda n: model.fit(*pairs(n, seed=0))),
    }
    rows = {}
    for label, (n, work) in jobs.items():
        small, large = in_turns(partial(work, n), partial(work, 10 * n))
        rows[label] = [f"{n:,}", figure(small), figure(large), f"{peak_gigabytes():.2f}"]
    publish("growth", pd.DataFrame(rows, ["size", "seconds", "at ten times the size", "GB"]).T)


def on_two_cores() -> None:
    model = TelescopingRatioEstimator(PRIOR, random_state=0).fit(*pairs(10_000, seed=0))
    theta, x = pairs(30_000, seed=1)
    jobs = {
        "`sample_batch`, 3,000 × 1,000 draws": lambda: model.sample_batch(x[:3000]),
        "`predict`, 30,000 rows": lambda: model.predict(x),
        "`coverage`, 1,000 pairs": lambda: coverage(model, theta[:1000], x[:1000]),
        "`CalibratedRatio(cv=3).fit`": lambda: CalibratedRatio(model, cv=3).fit(theta[:5000], x[:5000]),
    }

    def with_jobs(n_jobs: int, work: Callable[[], Any]) -> None:
        model.set_params(n_jobs=n_jobs)
        work()

    rows = {}
    for label, work in jobs.items():
        with_jobs(2, work)  # starts the workers, and has them import what they need
        one, two = in_turns(partial(with_jobs, 1, work), partial(with_jobs, 2, work))
        rows[label] = [figure(one), figure(two), f"{one / two:.2f}×"]
    publish("cores", pd.DataFrame(rows, ["one core, s", "two, s", "gain"]).T)


def on_disk() -> None:
    if sys.platform != "linux":
        sys.exit("Only Linux can limit what a process allocates, apart from the files that it maps.")

    def with_noise(theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.hstack([oscillation(theta, rng), rng.normal(size=(len(theta), 994))])

    theta, test, rng = PRIOR.sample(500_000, 0), PRIOR.sample(10_000, 1), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        x = np.lib.format.open_memmap(path := Path(folder) / "x.npy", "w+", float, (len(theta), 1000))
        for first in range(0, len(x), 5000):
            x[first : first + 5000] = with_noise(theta[first : first + 5000], rng)
        del x
        resource.setrlimit(resource.RLIMIT_DATA, (1_500_000_000,) * 2)
        model, started = CalibratedRatio(TelescopingRatioEstimator(PRIOR, random_state=0)), time.perf_counter()
        model.fit(theta, np.load(path, mmap_mode="r"))
        print(f"{time.perf_counter() - started:.0f} s,", information(model, test, with_noise(test, rng)))


def on_gpu() -> None:
    theta, x = pairs(100_000, seed=1)
    for head, sizes, n_rows in ("mixture", (10_000, 1_000_000), 10_000), ("free", (100_000,), 20):
        for device in "cpu", "cuda":
            model = TelescopingRatioEstimator(PRIOR, head=head, device=device, random_state=0)
            model.fit(*pairs(100, seed=0)).sample(x[0])  # starts the device
            for n in sizes:
                report(f"{head}, {device}: `fit`, {n:,} simulations", partial(model.fit, *pairs(n, seed=0)))
                print(information(model, theta[:20_000], x[:20_000]))
            report(f"{head}, {device}: {n_rows:,} × 1,000 draws", partial(model.sample_batch, x[:n_rows]))


if __name__ == "__main__":
    {"memory": in_memory, "cores": on_two_cores, "disk": on_disk, "gpu": on_gpu}[(*sys.argv, "memory")[1]]()
