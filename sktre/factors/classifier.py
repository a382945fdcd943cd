"""Factors that are any scikit-learn or skorch classifier, one clone per block, on the columns (z_≤b, x)."""

from typing import Any, Self

import numpy as np
from scipy.special import expit, log_expit
from sklearn.base import clone

from sktre._random import isolated_global_generators
from sktre._saving import learned
from sktre.data.rows import flat_rows
from sktre.data.validation import Array, warn
from sktre.factors.line import Line, on_line
from sktre.factors.start import LinearStart
from sktre.features.scaling import ColumnScaler
from sktre.parameters.space import Space

_BATCH_VALUES = 2**22


@learned("binary_classifier")
class BinaryClassifier:
    """A user's classifier, fitted on two samples: its logit, less the log of their sizes' ratio."""

    model: Any
    offset: float
    surest: float  # no sample shows a smaller probability, and 0 would be a density of 0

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
        return cls(model, float(np.log(len(positives) / len(negatives))), 1 / len(order))

    def log_ratio(self, columns: Array) -> Array:
        columns = _inputs(self.model, columns)
        if not hasattr(self.model, "predict_proba"):
            return self.model.decision_function(columns) - self.offset
        no, yes = np.asarray(self.model.predict_proba(columns), float).reshape(len(columns), 2).T
        logits = np.log(np.maximum(yes, self.surest)) - np.log(np.maximum(no, self.surest))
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
        features = scaler(flat_rows(x)[:])
        start, _ = LinearStart.fit(space, features.__getitem__, z, [slice(None)])
        classifiers, (test, train) = [], np.split(rng.permutation(len(z)), [min(1 + len(z) // 20, 500)])
        for block in space.blocks:
            positives = np.hstack([z[:, : block.stop], features])
            negatives = positives.copy()
            negatives[:, block] = space.snap(space.reference_quantiles(rng.random(z.shape)))[:, block]
            classifiers.append(fitted := BinaryClassifier.fit(classifier, positives[train], negatives[train], rng))
            margins = np.r_[fitted.log_ratio(positives[test]), -fitted.log_ratio(negatives[test])]
            losses = -log_expit(margins)
            if losses.mean() > np.log(2) + max(0.05, 2 * losses.std() / np.sqrt(len(losses))):
                warn(
                    f"The classifier of {space.names[space.order[block[0]]]!r} is overconfident: on held-out rows "
                    "it does worse than guessing. Regularise it, for example with min_samples_leaf=50 in a forest."
                )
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
