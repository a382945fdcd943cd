"""C2ST on the ten standard tasks: `python benchmarks/standard.py WHEEL`, with `--help` for the options.

Each finished score is appended to a file, and a second run skips what the file holds. `--quick` is for tuning:
it prints the information gained on fresh simulations, which takes no time, and never reads an observation.
"""

import argparse
import itertools
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from doc_tables import publish
from published import beside_the_best, forest_c2st
from standard_tasks import Task, load_tasks, observation

from sktre import Prior, RatioEstimator, TelescopingRatioEstimator, UnusualObservationWarning
from sktre.diagnostics import c2st

ESTIMATORS = {
    "telescope": TelescopingRatioEstimator,
    "free": partial(TelescopingRatioEstimator, head="free"),
    "single": RatioEstimator,
}
COLUMNS = ["estimator", "simulations", "task", "observation", "folds", "c2st", "forest", "seconds"]
N_DRAWS = 10_000
FOREST_OBSERVATIONS = (4, 5)


def fitted(estimator: str, task: Task, n_simulations: int) -> tuple[Any, float]:
    """The estimator with default settings, and the seconds that its fit took."""
    pairs, started = task.pairs(n_simulations, seed=0), time.process_time()
    return ESTIMATORS[estimator](task.prior, random_state=0).fit(*pairs), time.process_time() - started


def information_gained(model: Any, task: Task) -> float:
    theta, x = task.pairs(10_000 if isinstance(model, TelescopingRatioEstimator) else 1000, seed=1)
    return model.score(theta, x) - Prior(task.prior).log_prob(theta).mean()


def read_results(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, names=COLUMNS)


def score(options: argparse.Namespace, estimator: str, n_simulations: int, name: str, task: Task) -> None:
    done = set(read_results(options.results)[COLUMNS[:5]].itertuples(index=False, name=None))
    keys = [(estimator, n_simulations, name, number, options.folds) for number in range(1, options.observations + 1)]
    if not (keys := [key for key in keys if key not in done]):
        return
    model, seconds = fitted(estimator, task, n_simulations)
    for key in keys:
        x_obs, reference = observation(options.wheel, task, key[3])
        draws = model.sample(x_obs, N_DRAWS, random_state=0)
        accuracy = c2st(reference, draws, n_folds=options.folds)
        by_forest = forest_c2st(reference, draws) if key[3] in FOREST_OBSERVATIONS else np.nan
        with options.results.open("a", encoding="utf-8") as file:
            print(*key, f"{accuracy:.4f}", f"{by_forest:.4f}", f"{seconds:.2f}", sep=",", file=file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path, help="from `pip download --no-deps sbibm==1.1.0`")
    parser.add_argument("--estimators", nargs="+", choices=list(ESTIMATORS), default=["telescope"])
    parser.add_argument("--simulations", nargs="+", type=int, default=[1000, 10_000])
    parser.add_argument("--tasks", nargs="+", help="by default all ten")
    parser.add_argument("--observations", type=int, default=5, help="use the first so many of the ten")
    parser.add_argument("--folds", type=int, default=1, help="of the five, for each observation")
    parser.add_argument("--results", type=Path, default=Path("output/standard.csv"))
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    tasks = load_tasks(options.wheel)
    warnings.simplefilter("once", UnusualObservationWarning)
    options.results.parent.mkdir(exist_ok=True)
    options.results.touch()

    for estimator, n, name in itertools.product(options.estimators, options.simulations, options.tasks or tasks):
        if options.quick:
            model, seconds = fitted(estimator, tasks[name], n)
            print(f"{estimator}, {n:,}, {name}: {information_gained(model, tasks[name]):.3f} nats in {seconds:.1f} s")
        else:
            score(options, estimator, n, name, tasks[name])
    if not options.quick:
        results = read_results(options.results)
        results = results.query(f"folds == {options.folds} and observation <= {options.observations}")
        for estimator, own in results.groupby("estimator"):
            is_whole = estimator == "telescope" and len(own) == 2 * len(tasks) * options.observations >= 100
            publish("standard", beside_the_best(own, "amortised"), is_whole)


if __name__ == "__main__":
    main()
