"""`infer` on the standard tasks and on real data, and beside sbi: `python benchmarks/one_data_set.py --help`.

Seconds are the processor's, less the simulator's.
"""

import argparse
import contextlib
import io
import itertools
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from doc_tables import publish
from known_posteriors import Array, distance
from published import beside_the_best, forest_c2st
from real_data import JOBS, LEVELS
from standard_tasks import Task, load_tasks, observation
lazy from sbi.inference import NPE
lazy from sbi.utils import BoxUniform

from sktre import Posterior, Prior, infer
from sktre.diagnostics import c2st

N_DRAWS = 10_000
SBI_ROUNDS = 4


def timed(simulate: Callable, prior: Any, x_obs: Array, n_simulations: int, seed: int) -> tuple[Posterior, float]:
    simulating = []

    def watched(theta: Array, rng: np.random.Generator) -> Array:
        started = time.process_time()
        x = simulate(theta, rng)
        simulating.append(time.process_time() - started)
        return x

    started = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        posterior = infer(watched, prior, x_obs, n_simulations=n_simulations, random_state=seed)
    return posterior, time.process_time() - started - sum(simulating)


def standard(options: argparse.Namespace) -> None:
    rows = []
    tasks = load_tasks(options.source)
    n = options.simulations
    for name, number in itertools.product(options.names or tasks, options.observations):
        x_obs, reference = observation(options.source, tasks[name], number)
        posterior, seconds = timed(tasks[name].simulate, tasks[name].prior, x_obs, n, options.seed)
        draws = posterior.sample(N_DRAWS, 0)
        scores = {"c2st": c2st(reference, draws, n_folds=1), "forest": forest_c2st(reference, draws)}
        rows.append({"task": name, "simulations": n, "seconds": seconds, **scores})
        print(*rows[-1].values(), posterior.check().verdict, flush=True)
    publish("infer", beside_the_best(pd.DataFrame(rows), "any"), is_whole=n == 1000 and len(rows) == 3 * len(tasks))


def real(options: argparse.Namespace) -> None:
    for name in options.names or JOBS:
        job = JOBS[name](options.source)
        for seed in range(options.seed, options.seed + options.repeats):
            posterior, seconds = timed(job.simulate, job.prior, job.x_obs, job.n_simulations, seed)
            error = distance(np.quantile(job.reported(posterior.sample(N_DRAWS, 0)), LEVELS, axis=0), job.exact)
            report = posterior.check()
            estimate = report.metrics["error"].max()
            print(f"{name}: {error:.2f} sds, estimated {estimate:.2f}, {seconds:.0f} s. {report.verdict}", flush=True)


def snpe(task: Task, x_obs: Array, n_simulations: int) -> tuple[Array, float]:
    """sbi's draws after equal rounds of NPE-C with a spline flow, and the seconds before the last draws."""
    prior = task.prior
    if isinstance(prior, list):
        ends = torch.tensor([marginal.support() for marginal in prior], dtype=torch.float32)
        prior = BoxUniform(*ends.T)
    else:
        prior = torch.distributions.MultivariateNormal(*(torch.tensor(a).float() for a in (prior.mean, prior.cov)))
    torch.manual_seed(0)
    trainer = NPE(prior, density_estimator="nsf", show_progress_bars=False)
    proposal = prior
    started = time.process_time()
    for seed in range(SBI_ROUNDS):
        theta = proposal.sample((n_simulations // SBI_ROUNDS,))
        x = torch.tensor(task.simulate(theta.double().numpy(), np.random.default_rng(seed))).float()
        trainer.append_simulations(theta, x, proposal=proposal).train()
        proposal = trainer.build_posterior().set_default_x(torch.tensor(x_obs).float())
    seconds = time.process_time() - started
    return proposal.sample((N_DRAWS,), show_progress_bars=False).numpy(), seconds


def beside_sbi(options: argparse.Namespace) -> None:
    tasks = load_tasks(options.source)
    n = options.simulations
    for name in options.names or ["two_moons", "bernoulli_glm"]:
        task = tasks[name]
        x_obs, reference = observation(options.source, task, options.observations[0])
        posterior, seconds = timed(task.simulate, Prior(task.prior), x_obs, n, options.seed)
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            results = {"infer": (posterior.sample(N_DRAWS, 0), seconds), "SNPE": snpe(task, x_obs, n)}
        for method, (draws, seconds) in results.items():
            print(f"{name}, {method}: C2ST {c2st(reference, draws, n_folds=1):.3f} in {seconds:.1f} s", flush=True)


STUDIES = {"standard": standard, "real": real, "sbi": beside_sbi}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=list(STUDIES))
    parser.add_argument("source", type=Path, help="sbibm's wheel, or for `real` the folder of real_data.py")
    parser.add_argument("--names", nargs="+", help="of tasks or jobs")
    parser.add_argument("--simulations", type=int, default=1000)
    parser.add_argument("--observations", nargs="+", type=int, default=[4, 5, 6])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=3, help="seeds for each real job")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    STUDIES[arguments.study](arguments)
