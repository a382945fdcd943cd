"""Both estimators on raw curves, series and a field: `python benchmarks/raw_accuracy.py [model ...]`."""

import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd
from doc_tables import publish
from known_posteriors import ORDINARY, Array, distance, levels_of
from memory import peak_gigabytes
from raw_data import RAW, UNSEEN_RAW

from sktre import LikelihoodEstimator, TelescopingRatioEstimator
from sktre.diagnostics import coverage

MODELS = RAW | {"dose response": ORDINARY["dose response"]} | UNSEEN_RAW
KINDS = {"likelihood": LikelihoodEstimator, "telescope": TelescopingRatioEstimator}
N_OBSERVATIONS = 24
N_DRAWS = 10_000


def measure(name: str, kind: Any, observations: Array, exact: list[Array]) -> dict[str, str]:
    model = MODELS[name]
    pairs = model.pairs(5000 if name == "field" else 10_000, seed=0)
    started = time.process_time()
    estimator = kind(model.prior, random_state=0).fit(*pairs)
    fit_seconds = time.process_time() - started
    memory = peak_gigabytes()

    started = time.process_time()
    for x in observations:
        estimator.sample(x, 1000, random_state=0)
    milliseconds = 1000 * (time.process_time() - started) / len(observations)
    errors = list(map(distance, estimator.sample_batch(observations, N_DRAWS, random_state=0), exact, strict=True))
    covered = coverage(estimator, *model.pairs(200, seed=2), n_samples=200, random_state=0)
    return {
        "distance": f"{np.mean(errors):.3f} ({max(errors):.2f})",
        "coverage error": f"{covered.w1:.3f}",
        "fit, s": f"{fit_seconds:.0f}",
        "GB": f"{memory:.1f}",
        "1,000 draws, ms": f"{milliseconds:.0f}",
    }


def exact_quantiles(name: str, observations: Array) -> list[Array]:
    return [MODELS[name].quantiles(x, levels_of(np.empty(N_DRAWS))) for x in observations]


def in_new_process(function: Any, *arguments: Any) -> Any:
    """So that each peak of memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def main(*names: str) -> None:
    rows = {}
    for name in names or MODELS:
        observations = MODELS[name].pairs(N_OBSERVATIONS, seed=4)[1]
        exact = in_new_process(exact_quantiles, name, observations)
        for label, kind in KINDS.items():
            rows[name, label] = in_new_process(measure, name, kind, observations, exact)
            print(name, label, rows[name, label], file=sys.stderr)
    publish("raw_accuracy", pd.DataFrame(rows).T.rename_axis(["model", "estimator"]), is_whole=not names)


if __name__ == "__main__":
    main(*sys.argv[1:])
