"""Time, memory and C2ST beside sbi at 10,000 simulations: `python benchmarks/beside_sbi.py WHEEL`.

Both get the same simulations and threads. Each fit runs in a process of its own, so that its peak memory is too.
"""

import contextlib
import io
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from doc_tables import figure, publish
from memory import peak_gigabytes
from standard_tasks import Array, Task, load_tasks, observation
lazy from sbi.inference import NPE, NRE
lazy from sbi.utils import BoxUniform

from sktre import CalibratedRatio, ChebyshevPosteriorSampler, TelescopingRatioEstimator
from sktre.diagnostics import c2st

TASKS = ("two_moons", "gaussian_mixture", "slcp")
OBSERVATIONS = (4, 5, 6)  # none of which the defaults were tuned on
METHODS = ("sktre", "sktre, calibrated", "sktre, Chebyshev", "sbi NPE", "sbi NRE")
PAIRS = {"sktre": "sbi NPE", "sktre, calibrated": "sbi NPE", "sktre, Chebyshev": "sbi NRE"}


class Sbi:
    """sbi's default training and sampling, under sktre's method names."""

    def __init__(self, method: str, task: Task) -> None:
        torch.manual_seed(0)
        prior = BoxUniform(*self._tensor([marginal.support() for marginal in task.prior]).T)
        kind = partial(NPE, density_estimator="nsf") if method == "sbi NPE" else NRE
        self.trainer = kind(prior, show_progress_bars=False)

    def _tensor(self, values: Any) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.float32)

    def fit(self, theta: Array, x: Array) -> None:
        self.trainer.append_simulations(self._tensor(theta), self._tensor(x)).train()
        self.posterior = self.trainer.build_posterior()

    def sample(self, x_obs: Array, n: int) -> Array:
        return self.posterior.sample((n,), x=self._tensor(x_obs), show_progress_bars=False).numpy()

    def sample_batch(self, x: Array, n: int) -> torch.Tensor:
        # With rejection, one observation whose flow leaks out of the prior can hold up the call for many minutes.
        options = {"reject_outside_prior": False, "show_progress_bars": False}
        return self.posterior.sample_batched((n,), x=self._tensor(x), **options)

    def log_prob(self, theta: Array, x_obs: Array) -> torch.Tensor:
        return self.posterior.log_prob(self._tensor(theta), x=self._tensor(x_obs))


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    started = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        return work(*arguments), time.perf_counter() - started


def measure(wheel: Path, name: str, method: str) -> dict[str, float]:
    task = load_tasks(wheel)[name]
    model: Any = TelescopingRatioEstimator(task.prior, random_state=0)
    if method == "sktre, calibrated":
        model = CalibratedRatio(model)
    elif method == "sktre, Chebyshev":
        model = ChebyshevPosteriorSampler(CalibratedRatio(model))
    elif method != "sktre":
        model = Sbi(method, task)
    row = {"fit": timed(model.fit, *task.pairs(10_000, seed=0))[1]}
    observed, references = zip(*(observation(wheel, task, number) for number in OBSERVATIONS), strict=True)
    draws, seconds = zip(*(timed(model.sample, x_obs, 10_000) for x_obs in observed), strict=True)
    row["10,000 draws"] = np.median(seconds)
    if method != "sbi NRE":  # it has no normalised density, and needs MCMC chains for every observation
        row["1,000 × 100 draws"] = timed(model.sample_batch, task.pairs(1000, seed=1)[1], 100)[1]
        pairs = zip(references, observed, strict=True)
        row["log_prob of 10,000"] = np.median([timed(model.log_prob, *pair)[1] for pair in pairs])
    row["peak GB"] = peak_gigabytes()
    return row | {"C2ST": np.mean([c2st(*pair, n_folds=1) for pair in zip(references, draws, strict=True)])}


def main(wheel: Path) -> None:
    rows = {}
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name in TASKS:
            for method in METHODS:
                rows[name, method] = pool.submit(measure, wheel, name, method).result()
                print(name, method, rows[name, method], file=sys.stderr)
    table = pd.DataFrame(rows).T
    means = np.exp(np.log(table).groupby(level=1, sort=False).mean()).drop(columns="C2ST")
    ratios = pd.DataFrame({f"{peer} over {own}": means.loc[peer] / means.loc[own] for own, peer in PAIRS.items()}).T
    scores = table["C2ST"].unstack(sort=False).map("{:.3f}".format).T.add_prefix("C2ST, ")
    publish("beside_sbi", means.map(figure, na_action="ignore").fillna("").join(scores))
    publish("over_sbi", ratios.map(figure, na_action="ignore").fillna(""))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
