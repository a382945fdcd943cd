"""How time and memory grow: `python benchmarks/scale.py [memory | disk | gpu]`.

memory   tenfold steps in simulations, observations, draws and the length of a series
disk     a fit on a 4 GB file, by a process that may allocate 1.5 GB (Linux only)
gpu      the same work on the CPU and on a GPU
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from every_method import PRIOR, oscillation, pairs
from memory import peak_gigabytes

from sktre import CalibratedRatio, TelescopingRatioEstimator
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


def in_memory() -> None:
    model, (theta, x) = TelescopingRatioEstimator(PRIOR, random_state=0), pairs(100_000, seed=1)
    model.fit(*pairs(100, seed=0))  # imports torch
    for n in 10_000, 100_000, 1_000_000:
        report(f"`fit`, {n:,} simulations", partial(model.fit, *pairs(n, seed=0)))
        print(information(model, theta, x))
    for n in 10_000, 100_000:
        report(f"`predict`, {n:,} observations", partial(model.predict, x[:n]))
    for n in 100_000, 1_000_000:
        report(f"`sample`, {n:,} draws", partial(model.sample, x[0], n))
    for n in 100_000, 1_000_000:
        series = report(f"a trawl series of {n:,}", partial(TrawlSimulator(length=n).simulate, [[15, 15, 0, 1, 2]]))
        report("its summary", partial(SeriesSummary(increments=True).transform, series))


def on_disk() -> None:
    if sys.platform != "linux":
        sys.exit("Only Linux can limit what a process allocates, apart from the files that it maps.")
    import resource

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
    {"memory": in_memory, "disk": on_disk, "gpu": on_gpu}[(*sys.argv, "memory")[1]]()
