"""The log ratio of two samples' densities, from any scikit-learn or skorch classifier.

log p(z) / q(z) = logit P(z is from p) − log(n_p / n_q). A classifier's score is that logit only at best, so it
is calibrated on rows that were held out of its fit.
"""

from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import clone

from sktre._random import isolated_global_generators
from sktre._saving import learned
from sktre.data.validation import Array
from sktre.factors.scores import ScoreMap, as_logits, fit_map, suits_every_fold

_FEWEST_FOLDS = 5
_CALIBRATION_ROWS = 2000  # of the rarer class; they fix a logit to about 0.03


@learned("binary_classifier")
class BinaryClassifier:
    """A user's classifier, fitted on two samples, with the map from its score to a logit."""

    model: Any
    offset: float  # log(n_p / n_q)
    surest: float  # no sample shows a smaller probability, and 0 would be a density of 0
    score_map: ScoreMap | None = None  # None where the score is a logit already

    def __post_init__(self) -> None:
        if _is_skorch(self.model):
            # Or torch would refuse the net's own pickle, which is trusted already by whoever opens it.
            _final_step(self.model).torch_load_kwargs = {"weights_only": False}

    @classmethod
    def fit(
        cls, classifier: Any, positives: Array, negatives: Array, rng: np.random.Generator, groups: Array | None = None
    ) -> Self:
        """`groups[i]` labels row i of both samples. Rows with one label are held out together."""
        template, seed = _seeded_clone(classifier, rng)
        n_rows = len(positives) + len(negatives)
        order = rng.permutation(n_rows)
        columns = np.vstack([positives, negatives])[order]
        labels = order < len(positives)
        folds = _folds(len(positives), len(negatives), groups, rng)[order]
        offset = float(np.log(len(positives) / len(negatives)))
        surest = 1 / n_rows
        gives_probabilities = hasattr(template, "predict_proba")
        # A margin is drawn for even odds. Between unequal classes, the best one may put every row on one side.
        trainable = np.ones(n_rows, bool) if gives_probabilities else _equal_classes(labels)
        scores = np.empty(n_rows)

        def fit_without(fold: int) -> Any:
            held_out = folds == fold
            model = _fit(template, columns[trainable & ~held_out], labels[trainable & ~held_out], seed)
            scores[held_out] = _scores(model, columns[held_out], surest)
            return model

        model = fit_without(0)
        own = folds == 0
        if np.bincount(labels[own]).min() < _CALIBRATION_ROWS:
            # One fold of a small sample is too few rows, so the other folds lend theirs.
            for fold in range(1, folds.max() + 1):
                fit_without(fold)
            shared_map = fit_map(scores, labels, may_be_logits=gives_probabilities)
            if suits_every_fold(shared_map, scores, labels, folds):
                if shared_map is None:  # no map depends on this very model, so a better one may replace it
                    model = _fit(template, columns, labels, seed)
                return cls(model, offset, surest, shared_map)
        return cls(model, offset, surest, fit_map(scores[own], labels[own], may_be_logits=gives_probabilities))

    def log_ratio(self, columns: Array) -> Array:
        scores = _scores(self.model, columns, self.surest)
        return as_logits(scores, self.score_map) - self.offset


def _seeded_clone(classifier: Any, rng: np.random.Generator) -> tuple[Any, int]:
    if not hasattr(classifier, "fit"):
        raise TypeError(f"classifier must be a scikit-learn or skorch classifier; got {classifier!r}.")
    model = clone(classifier)
    seed = int(rng.integers(2**31))
    unseeded = [key for key, value in model.get_params().items() if key.endswith("random_state") and value is None]
    model.set_params(**dict.fromkeys(unseeded, seed))
    return model, seed


def _folds(n_positives: int, n_negatives: int, groups: Array | None, rng: np.random.Generator) -> Array:
    """The fold of each row, positives first. Every fold has the classes in the same proportion."""
    n_folds = max(_FEWEST_FOLDS, min(n_positives, n_negatives) // _CALIBRATION_ROWS)
    if groups is None:
        return np.r_[rng.permutation(n_positives), rng.permutation(n_negatives)] % n_folds
    distinct, group_of_row = np.unique(groups, return_inverse=True)
    return np.tile(rng.permutation(len(distinct))[group_of_row] % n_folds, 2)


def _equal_classes(labels: Array) -> Array:
    """A mask of the rarer class, and of as many rows of the other."""
    rank_in_class = np.where(labels, labels.cumsum(), (~labels).cumsum())
    return rank_in_class <= np.bincount(labels).min()


def _fit(template: Any, columns: Array, labels: Array, seed: int) -> Any:
    model = clone(template)
    with isolated_global_generators(seed):
        model.fit(_inputs(model, columns), labels.astype(np.float32 if _wants_float_labels(model) else np.int64))
    if not hasattr(model, "predict_proba") and not hasattr(model, "decision_function"):
        raise TypeError(f"classifier needs predict_proba or decision_function, and {template!r} has neither.")
    return model


def _scores(model: Any, columns: Array, surest: float) -> Array:
    """The logit of the classifier's probability or, where it gives none, its margin."""
    columns = _inputs(model, columns)
    if hasattr(model, "predict_proba"):
        no, yes = np.asarray(model.predict_proba(columns), float).reshape(len(columns), 2).T
        scores = np.log(np.maximum(yes, surest)) - np.log(np.maximum(no, surest))
        if hasattr(model, "decision_function"):
            # The same number without the rounding, where it is the logit; a margin, say, is not.
            decision = model.decision_function(columns)
            scores = np.where(np.abs(expit(decision) - yes) < 1e-9, decision, scores)
    else:
        scores = model.decision_function(columns)
    if not np.isfinite(scores).all():
        raise RuntimeError("The classifier returned NaN, so its training diverged. Change its settings.")
    return scores


def _final_step(model: Any) -> Any:
    return model.steps[-1][1] if hasattr(model, "steps") else model


def _is_skorch(model: Any) -> bool:
    return hasattr(_final_step(model), "module")


def _wants_float_labels(model: Any) -> bool:
    return _is_skorch(model) and hasattr(_final_step(model), "threshold")  # skorch's binary net


def _inputs(model: Any, columns: Array) -> Array:
    return columns.astype(np.float32) if _is_skorch(model) else columns
