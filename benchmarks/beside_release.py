"""This code's speed over that of an earlier one: `python benchmarks/beside_release.py CHECKOUT [PATH ...]`.

CHECKOUT is a folder that holds the earlier `sktre`. Its models are fitted once and saved, and both versions then take
turns at the same calls on the same models, each in a process of its own. A PATH is any part of a row's name.
"""

import sys
import tempfile
import timeit
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from doc_tables import figure, publish
from scipy import stats
from sklearn.frozen import FrozenEstimator

import sktre
from sktre.diagnostics import check

PRIORS = {
    "3 parameters": {"height": stats.gamma(6, scale=0.3), "damping": stats.uniform(0.1, 1), "pace": stats.norm(2, 0.3)},
    "6 parameters": {f"rate {j}": stats.uniform(-1, 2) if j % 2 else stats.norm(0, 0.6) for j in range(6)},
}
TRAWL_PRIOR = {"lambda": stats.uniform(0.1, 0.9), "shape": stats.uniform(0.5, 4), "scale": stats.uniform(0.5, 1)}


def pairs(name: str, n: int, seed: int, noise: float = 0.2) -> tuple[np.ndarray, np.ndarray]:
    """A damped oscillation, or a chain of quadratic effects."""
    theta = sktre.Prior(PRIORS[name]).sample(n, random_state=seed)
    times = np.linspace(0, 3, 6)
    if theta.shape[1] == 3:
        mean = theta[:, :1] * np.exp(-theta[:, 1:2] * times) * np.cos(theta[:, 2:] * times)
    else:
        mean = theta + 0.5 * np.roll(theta, 1, axis=1) ** 2
    return theta, np.random.default_rng(seed).normal(mean, noise)


def fit_models(name: str) -> dict[str, Any]:
    """Recalibrating for more noise gives every factor a map, which is the slow case."""
    prior = sktre.Prior(PRIORS[name])
    data = pairs(name, 10_000, 0)
    direct = sktre.TelescopingRatioEstimator(prior, random_state=0).fit(*data)
    calibrated = sktre.CalibratedRatio(FrozenEstimator(direct)).fit(*pairs(name, 3000, 2, noise=0.25))
    return {
        "direct": direct,
        "calibrated": calibrated,
        "series": sktre.ChebyshevPosteriorSampler(FrozenEstimator(calibrated)).fit(*data),
        "free": sktre.TelescopingRatioEstimator(prior, head="free", random_state=0).fit(*data),
        "single": sktre.RatioEstimator(prior, random_state=0).fit(*data),
    }


@cache
def as_fitted(name: str) -> Any:
    """Each version fits this one itself, since which maps it keeps is part of its speed."""
    telescope = sktre.TelescopingRatioEstimator(sktre.Prior(PRIORS[name]), random_state=0)
    return sktre.CalibratedRatio(telescope).fit(*pairs(name, 10_000, 0))


def calls(name: str, models: dict[str, Any]) -> dict[str, Callable[[], Any]]:
    theta, x = pairs(name, 100_000, 1)
    many = x if theta.shape[1] == 3 else x[:10_000]
    return {
        "direct draws": lambda: models["direct"].sample(x[0], 10_000),
        "calibrated draws, as fitted": lambda: as_fitted(name).sample(x[0], 10_000),
        "calibrated draws, with a map on every factor": lambda: models["calibrated"].sample(x[0], 10_000),
        "Chebyshev draws, with those maps": lambda: models["series"].sample(x[0], 10_000),
        "a free head's `sample`": lambda: models["free"].sample(x[0], 10_000),
        "a free head's `predict`": lambda: models["free"].predict(x[:20]),
        "`RatioEstimator.log_prob`, one pair": lambda: models["single"].log_prob(theta[:1], x[:1]),
        "`RatioEstimator.log_prob`, 1,000 pairs": lambda: models["single"].log_prob(theta[:1000], x[:1000]),
        "`predict`, 100,000 rows (10,000 for 6 parameters)": lambda: models["direct"].predict(many),
        "`check`": lambda: check(models["direct"], theta[:1000], x[:1000]),
        "`check`, calibrated": lambda: check(models["calibrated"], theta[:1000], x[:1000]),
    }


def embedding_fit() -> Callable[[], Any]:
    """Also prints the score on fresh series."""
    from sktre.embeddings import SeriesEmbedding
    from sktre.trawl import TrawlSimulator

    prior = sktre.Prior(TRAWL_PRIOR)
    theta = prior.sample(12_000, random_state=0)
    x = TrawlSimulator("exponential", "gamma", 200).simulate(theta, random_state=0)
    model = sktre.TelescopingRatioEstimator(prior, embedding=SeriesEmbedding(), random_state=0)

    def fit() -> None:
        score = model.fit(theta[:10_000], x[:10_000]).score(theta[10_000:], x[10_000:])
        print(f"score with SeriesEmbedding under {Path(sktre.__file__).parents[1].name}: {score:.3f}", file=sys.stderr)

    return fit


@cache
def all_calls(folder: Path) -> dict[tuple[str, str], Callable[[], Any]]:
    """The first version to ask fits the models."""
    work = {}
    for name in PRIORS:
        if not (saved := folder / f"{name}.joblib").exists():
            joblib.dump(fit_models(name), saved)
        as_fitted(name)
        work |= {(path, name): call for path, call in calls(name, joblib.load(saved)).items()}
    return work | {("a fit with `SeriesEmbedding`", "3 parameters"): embedding_fit()}


def paths(folder: Path) -> list[tuple[str, str]]:
    return list(all_calls(folder))


def seconds_for(folder: Path, key: tuple[str, str]) -> float:
    with warnings.catch_warnings(action="ignore"):
        work = all_calls(folder)[key]
        first = timeit.timeit(work, number=1)
        return first if first > 0.1 else timeit.timeit(work, number=3) / 3  # the other process has emptied the cache


def process_for(source: Path) -> ProcessPoolExecutor:
    """One that imports `sktre` from `source`. A spawned process starts with its parent's `sys.path`."""
    sys.path.insert(0, str(source))
    pool = ProcessPoolExecutor(1, get_context("spawn"))
    pool.submit(int).result()
    sys.path.pop(0)
    return pool


def compare(checkout: Path, folder: Path, wanted: Sequence[str]) -> pd.DataFrame:
    """Each cell has this code's median time, and the median ratio over as many turns as start in three seconds."""
    cells = {}
    with process_for(checkout) as earlier, process_for(Path(__file__).parents[1]) as present:
        for key in [pool.submit(paths, folder).result() for pool in (earlier, present)][-1]:
            if wanted and not any(part in key[0] for part in wanted):
                continue
            turns: list[list[float]] = []
            while np.sum(turns) < 3:
                turns.append([pool.submit(seconds_for, folder, key).result() for pool in (earlier, present)])
            before, now = np.transpose(turns)
            cells[key] = f"{figure(1000 * np.median(now))} ms, {np.median(before / now):.1f}×"
            print(*key, cells[key], file=sys.stderr)
    return pd.Series(cells).unstack(sort=False).fillna("")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        publish("beside_release", compare(Path(sys.argv[1]), Path(scratch), sys.argv[2:]), is_whole=len(sys.argv) == 2)
