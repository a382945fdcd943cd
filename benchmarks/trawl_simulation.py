"""The cost of a series, and whether jumps can be told from exact slices: `python benchmarks/trawl_simulation.py`."""

import importlib.util
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from doc_tables import figure, publish
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from trawl_study import PRIOR
lazy from ambit_stochastics.trawl import trawl

from sktre.summaries import SeriesSummary
from sktre.trawl import TrawlSimulator

N = 2000
MILLISECONDS: dict[str, str] = {}


def timed(label: str, function: Callable[[Any], Any], rows: Any) -> Any:
    started = time.process_time()
    result = function(rows)
    MILLISECONDS[label] = figure(1e3 * (time.process_time() - started) / len(rows))
    return result


def time_ambit(theta: np.ndarray) -> None:
    """ambit-stochastics on the same parameters, with its trawl cut at lag 150."""

    def simulate(rows: np.ndarray) -> None:
        for row in rows:
            gamma, eta, law = *row[:2], TrawlSimulator().marginal_law(row)

            def height(t: Any, gamma: float = gamma, eta: float = eta) -> Any:
                root = np.sqrt(1 - 2 * np.minimum(t, 0) / gamma**2)
                return (t <= 0) * (t >= -150) * eta / gamma**2 / root * np.exp(eta * (1 - root))

            trawl(
                nr_simulations=1,
                nr_trawls=1500,
                tau=1,
                trawl_function=height,
                decorrelation_time=-150,
                gaussian_part_params=(0, 0),
                jump_part_name="norminvgauss",
                jump_part_params=law.args,
            ).simulate(method="slice")

    timed("ambit-stochastics, with the trawl cut at lag 150", simulate, theta)


def main() -> None:
    theta, features = PRIOR.sample(N, random_state=0), []
    for seed, method in enumerate(("jumps", "slices")):
        series = timed(method, TrawlSimulator(length=1500, method=method, random_state=seed).transform, theta)
        features.append(np.hstack([theta, timed("its summaries", SeriesSummary(increments=True).transform, series)]))
    if importlib.util.find_spec("ambit_stochastics"):
        time_ambit(theta[:30])
    publish("trawl_simulation", pd.Series(MILLISECONDS).to_frame("ms a series"))
    labels, pairs = np.repeat([0, 1], N), np.tile(np.arange(N), 2)
    for name, classifier in (
        ("Logistic regression", make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))),
        ("Gradient boosting", HistGradientBoostingClassifier()),
    ):
        accuracy = cross_val_score(classifier, np.vstack(features), labels, groups=pairs, cv=GroupKFold(5)).mean()
        print(f"{name} tells them apart with accuracy {accuracy:.3f} ± {(8 * N) ** -0.5:.3f}")


if __name__ == "__main__":
    main()
