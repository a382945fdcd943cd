"""Draws and diagnostics on five parameters: `python benchmarks/speed.py`. With sbi installed, its `run_sbc` too."""

import contextlib
import importlib.util
import io
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from memory import peak_gigabytes
from scipy import stats

from sktre import CalibratedRatio, Prior, RatioEstimator, TelescopingRatioEstimator
from sktre.diagnostics import coverage

PRIOR = Prior([stats.uniform(-1, 2)] * 5)


def simulate(n: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    theta = PRIOR.sample(n, random_state=seed)
    return theta, np.random.default_rng(seed).normal(theta + 0.5 * np.roll(theta, 1, axis=1) ** 2, 0.2)


def timed(label: str, work: Callable[[], Any]) -> Any:
    started = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        result = work()
    print(f"| {label} | {time.perf_counter() - started:.3g} s |", flush=True)
    return result


def time_sbi(train: tuple[np.ndarray, ...], test: tuple[np.ndarray, ...]) -> None:
    import torch
    from sbi.diagnostics import run_sbc
    from sbi.inference import NPE
    from sbi.utils import BoxUniform

    train, test = ([torch.tensor(array).float() for array in pair] for pair in (train, test))
    trainer = NPE(BoxUniform(-torch.ones(5), torch.ones(5)), density_estimator="nsf", show_progress_bars=False)
    timed("sbi NPE: fit", trainer.append_simulations(*train).train)
    posterior = trainer.build_posterior()
    sbc = partial(run_sbc, *test, posterior, num_posterior_samples=1000, show_progress_bar=False)
    timed("sbi NPE: `run_sbc`, ranks only", sbc)
    timed(
        "sbi NPE: `run_sbc`, coverage by `log_prob`",
        partial(sbc, reduce_fns=partial(posterior.log_prob, norm_posterior=False)),
    )


def main() -> None:
    train, test = simulate(10_000, seed=0), simulate(1000, seed=1)
    telescope = TelescopingRatioEstimator(PRIOR, random_state=0)
    for label, model in (
        ("telescope", telescope),
        ("calibrated", CalibratedRatio(telescope)),
        ("`RatioEstimator`", RatioEstimator(PRIOR, random_state=0)),
    ):
        timed(f"{label}: fit", partial(model.fit, *train))
        timed(f"{label}: 10,000 draws", partial(model.sample, test[1][0], 10_000))
        timed(f"{label}: `score` of 1,000 rows", partial(model.score, *test))
        timed(f"{label}: `coverage`, 1,000 × 1,000 draws", partial(coverage, model, *test))
    print(f"| peak memory | {peak_gigabytes():.2f} GB |")
    if importlib.util.find_spec("sbi"):
        time_sbi(train, test)


if __name__ == "__main__":
    main()
