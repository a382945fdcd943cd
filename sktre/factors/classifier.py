"""Factors that are any scikit-learn or skorch classifier, one clone per block, on the columns (z_≤b, x)."""

from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import clone

from sktre._random import isolated_global_generators
from sktre._saving import learned
from sktre._validation import Array
from sktre.factors.line import Line, on_line
from sktre.factors.scaling import ColumnScaler
from sktre.factors.space import Space
from sktre.factors.start import LinearStart

_SUREST = 1e-12  # a probability of exactly 0 or 1 would be a density of 0 or ∞
_BATCH_VALUES = 2**22


@learned("binary_classifier")
class BinaryClassifier:
    """A user's classifier, fitted on two samples: its logit, less the log of their sizes' ratio."""

    model: Any
    offset: float

    @classmethod
    def fit(cls, classifier: Any, positives: Array, negatives: Array, rng: np.random.Generator) -> Self:
        if not hasattr(classifier, "fit"):
            raise TypeError(f"classifier must be a scikit-learn or skorch classifier; got {classifier!r}.")
        model, seed = clone(classifier), int(rng.integers(2**31))
        unseeded = [key for key, value in model.get_params().items() if key.endswith("random_state") and value is None]
        model.set_params(**dict.fromkeys(unseeded, seed))
        order = rng.permutation(len(positives) + len(negatives))
        labels = (order < len(positives)).astype(np.float32 if _wants_float_labels(model) else np.int64)
        with isolated_global_generators(seed):
            model.fit(_inputs(model, np.vstack([positives, negatives])[order]), labels)
        if not hasattr(model, "predict_proba") and not hasattr(model, "decision_function"):
            raise TypeError(f"classifier needs predict_proba or decision_function, and {classifier!r} has neither.")
        return cls(model, float(np.log(len(positives) / len(negatives))))

    def log_ratio(self, columns: Array) -> Array:
        columns = _inputs(self.model, columns)
        if not hasattr(self.model, "predict_proba"):
            return self.model.decision_function(columns) - self.offset
        no, yes = np.asarray(self.model.predict_proba(columns), float).reshape(len(columns), 2).T
        logits = np.log(np.maximum(yes, _SUREST)) - np.log(np.maximum(no, _SUREST))
        if hasattr(self.model, "decision_function"):
            # The same number without the rounding, where it is the logit; a margin, say, is not.
            exact = self.model.decision_function(columns)
            logits = np.where(np.abs(expit(exact) - yes) < 1e-9, exact, logits)
        if not np.isfinite(logits).all():
            raise RuntimeError("The classifier returned NaN, so its training diverged. Change its settings.")
        return logits - self.offset


def _final_step(model: Any) -> Any:
    return model.steps[-1][1] if hasattr(model, "steps") else model


def _wants_float_labels(model: Any) -> bool:
    return hasattr(_final_step(model), "module") and hasattr(_final_step(model), "threshold")  # skorch's binary net


def _inputs(model: Any, columns: Array) -> Array:
    return columns.astype(np.float32) if hasattr(_final_step(model), "module") else columns


@learned("classifier_factors")
class ClassifierFactors:
    scaler: ColumnScaler
    start: LinearStart  # only to tell the samplers where to look
    classifiers: tuple[BinaryClassifier, ...]

    is_mixture = False

    @classmethod
    def fit(
        cls, classifier: Any, space: Space, z: Array, x: Array, scaler: ColumnScaler, rng: np.random.Generator
    ) -> Self:
        features = scaler(x.reshape(len(x), -1))
        start, _ = LinearStart.fit(space, features.__getitem__, z, [np.arange(len(z))])
        classifiers = []
        for block in space.blocks:
            positives = np.hstack([z[:, : block.stop], features])
            negatives = positives.copy()
            negatives[:, block] = space.snap(space.reference_quantiles(rng.random(z.shape)))[:, block]
            classifiers.append(BinaryClassifier.fit(classifier, positives, negatives, rng))
        return cls(scaler, start, tuple(classifiers))

    def encode(self, x: Array) -> Array:
        features = self.scaler(x.reshape(len(x), -1))
        return np.hstack([self.start.centre(features), features])

    def line(self, space: Space, position: int, code: Array, z: Array, dtype: type) -> Line:
        classifier = self.classifiers[space.block_of(position)]

        def logits(candidates: Array, rows: Array) -> Array:
            points, row_code = on_line(space, position, code, z, candidates, rows)
            points, features = points.reshape(-1, z.shape[-1])[:, : position + 1], row_code[:, z.shape[-1] :]
            parts = np.array_split(np.arange(len(points)), 1 + len(points) * code.shape[1] // _BATCH_VALUES)
            values = [classifier.log_ratio(np.hstack([points[p], features[p // len(candidates)]])) for p in parts]
            return np.concatenate(values).reshape(len(rows), -1).T.astype(dtype, order="C")

        return Line(self.start.guide(space, position, code, z), logits)
