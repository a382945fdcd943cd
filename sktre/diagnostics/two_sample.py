"""The classifier two-sample test, by the protocol of Lueckmann et al. (2021)."""

from itertools import islice
from typing import Any

import numpy as np
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neural_network import MLPClassifier

from sktre._random import Seed, stream
from sktre.data.tables import column_names
from sktre.data.validation import as_theta, check_count

_N_FOLDS = 5


def c2st(a: Any, b: Any, *, n_folds: int = _N_FOLDS, n_jobs: int | None = None, random_state: Seed = 0) -> float:
    """The accuracy with which a classifier tells two samples apart: 0.5 if they are alike, 1 if they are not.

    Both are standardised by the reference `a`, and the larger is thinned to the size of the other. The
    classifier has two layers of 10 × d units. `n_folds` of five shuffled folds are scored.

    Examples
    --------
    >>> import numpy as np
    >>> from sktre.diagnostics import c2st
    >>> rng = np.random.default_rng(0)
    >>> c2st(rng.normal(0, 1, 200), rng.normal(20, 1, 200))
    1.0
    """
    names = column_names(a)
    a = as_theta(a, name="a")
    b = as_theta(b, names, a.shape[1], name="b")
    rng = stream(random_state, "c2st")
    n = min(len(a), len(b))
    if n < 2 * _N_FOLDS or check_count(n_folds, "n_folds") > _N_FOLDS:
        raise ValueError(f"c2st needs ten rows of each sample, and has five folds; got {n} rows, n_folds={n_folds}.")
    both = np.vstack([rng.permutation(sample)[:n] for sample in (a, b)])
    scale = np.where(np.ptp(a, axis=0) > 0, a.std(axis=0), 1)
    both = (both - a.mean(axis=0)) / scale
    both = both.clip(-1e15, 1e15).astype(np.float32)  # the protocol's precision, and twice as fast
    seed = int(rng.integers(2**31))
    classifier = MLPClassifier((10 * a.shape[1],) * 2, max_iter=10_000, random_state=seed)
    folds = list(islice(KFold(_N_FOLDS, shuffle=True, random_state=seed).split(both), n_folds))
    labels = np.repeat([0, 1], n)
    return float(cross_val_score(classifier, both, labels, cv=folds, n_jobs=n_jobs).mean())
