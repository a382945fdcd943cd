"""The cost of a series, and whether jumps can be told from exact slices: `python benchmarks/trawl_simulation.py`."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from trawl_study import PRIOR

from sktre.summaries import SeriesSummary
from sktre.trawl import TrawlSimulator

N = 2000


def timed(label: str, function: Callable[[Any], Any], rows: Any) -> Any:
    started = time.process_time()
    result = function(rows)
    print(f"{label}: {1e3 * (time.process_time() - started) / len(rows):.2f} ms a series")
    return result


def main() -> None:
    theta, features = PRIOR.sample(N, random_state=0), []
    for seed, method in enumerate(("jumps", "slices")):
        series = timed(method, TrawlSimulator(length=1500, method=method, random_state=seed).transform, theta)
        features.append(np.hstack([theta, timed("  summaries", SeriesSummary(increments=True).transform, series)]))
    labels, pairs = np.repeat([0, 1], N), np.tile(np.arange(N), 2)
    for name, classifier in (
        ("Logistic regression", make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))),
        ("Gradient boosting", HistGradientBoostingClassifier()),
    ):
        accuracy = cross_val_score(classifier, np.vstack(features), labels, groups=pairs, cv=GroupKFold(5)).mean()
        print(f"{name} tells them apart with accuracy {accuracy:.3f} ± {(8 * N) ** -0.5:.3f}")


if __name__ == "__main__":
    main()
