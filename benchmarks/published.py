"""The best published C2ST on each standard task, and the random forest by which some of those were scored.

docs/standard_tasks.md gives the sources. An amortised method serves any observation.
"""

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

_COLUMNS = pd.MultiIndex.from_product([[1000, 10_000], ["amortised", "any"]])
_BEST = {
    "two_moons": ["0.570 NPSE", "0.570 NPSE", "0.513 NPSE", "0.513 NPSE"],
    "gaussian_linear": ["0.540 Simformer", "0.540 Simformer", "0.507 Simformer", "0.507 Simformer"],
    "gaussian_linear_uniform": ["0.555 NPE-PFN", "0.555 NPE-PFN", "0.544 NPE-PFN", "0.527 SNPE"],
    "gaussian_mixture": ["0.572 Simformer", "0.572 Simformer", "0.510 GenSBI", "0.510 GenSBI"],
    "slcp": ["0.831 Simformer", "0.831 Simformer", "0.646 Simformer", "0.646 Simformer"],
    "slcp_distractors": ["0.912 NPE-PFN", "0.912 NPE-PFN", "0.912 NRE", "0.912 NRE"],
    "bernoulli_glm": ["0.740 NLE", "0.634 SNLE", "0.605 NLE", "0.553 SNLE"],
    "bernoulli_glm_raw": ["0.775 NPE-PFN", "0.775 NPE-PFN", "0.683 NPE-PFN", "0.658 SNPE"],
    "sir": ["0.583 NPE-PFN", "0.525 TSNPE-PFN", "0.537 NPE-PFN", "0.513 TSNPE-PFN"],
    "lotka_volterra": ["0.931 NPE-PFN", "0.619 TSNPE-PFN", "0.834 NPE-PFN", "0.579 TSNPE-PFN"],
}
BEST = pd.DataFrame.from_dict(_BEST, orient="index").set_axis(_COLUMNS, axis=1)


def forest_c2st(reference: np.ndarray, draws: np.ndarray) -> float:
    """On one of five folds."""
    labels = np.repeat([0, 1], [len(reference), len(draws)])
    train, test, *answers = train_test_split(np.vstack([reference, draws]), labels, test_size=0.2, random_state=0)
    return RandomForestClassifier(random_state=0).fit(train, answers[0]).score(test, answers[1])


def beside_the_best(results: pd.DataFrame, kind: str) -> pd.DataFrame:
    """The means of "c2st", "forest" and "seconds" by "task" and "simulations", beside the best of that `kind`."""
    parts = []
    for n, own in results.groupby("simulations"):
        means = own.groupby("task", sort=False)[["c2st", "forest", "seconds"]].mean()
        means.loc["mean"] = means.mean()
        part = means[["c2st", "forest"]].map("{:.3f}".format).set_axis([f"{n:,} runs", "by a forest"], axis=1)
        if (n, kind) in BEST:
            best = BEST[n, kind]
            part["best published"] = pd.Series({**best, "mean": f"{best.str[:5].astype(float).mean():.3f}"})
        parts.append(part.assign(seconds=means["seconds"].map("{:.0f}".format)))
    return pd.concat(parts, axis=1).rename_axis("task")
