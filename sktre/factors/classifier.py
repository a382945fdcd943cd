"""Factors that are any scikit-learn or skorch classifier, one clone per block, on the columns (z_≤b, x)."""

from typing import Any, Self

import numpy as np

from sktre._saving import learned
from sktre.data.rows import flat_rows
from sktre.data.validation import Array
from sktre.factors.binary import BinaryClassifier
from sktre.factors.line import Line, on_line
from sktre.factors.start import LinearStart
from sktre.features.scaling import ColumnScaler
from sktre.parameters.space import Space

_BATCH_VALUES = 2**22


@learned("classifier_factors")
class ClassifierFactors:
    scaler: ColumnScaler
    start: LinearStart  # only to tell the samplers where to look
    classifiers: tuple[BinaryClassifier, ...]

    is_mixture = False

    @classmethod
    def fit(
        cls,
        classifier: Any,
        space: Space,
        z: Array,
        x: Array,
        scaler: ColumnScaler,
        rng: np.random.Generator,
        twins: Array | None = None,
    ) -> Self:
        """Each block's negatives are the simulations, with that block drawn afresh from the reference.

        `twins` gives one integer label to the rows that share a θ, and has at least two labels.
        """
        features = scaler(flat_rows(x)[:])
        start, _ = LinearStart.fit(space, features.__getitem__, z, [slice(None)])
        groups = np.arange(len(z)) if twins is None else twins
        classifiers = []
        for block in space.blocks:
            fresh = space.snap(space.reference_quantiles(rng.random(z.shape)))
            positives = np.hstack([z[:, : block.stop], features])
            negatives = positives.copy()
            negatives[:, block] = fresh[:, block]
            classifiers.append(BinaryClassifier.fit(classifier, positives, negatives, rng, groups))
        return cls(scaler, start, tuple(classifiers))

    def encode(self, x: Array) -> Array:
        features = self.scaler(x.reshape(len(x), -1))
        return np.hstack([self.start.centre(features), features])

    def line(self, space: Space, position: int, code: Array, z: Array, dtype: type) -> Line:
        classifier = self.classifiers[space.block_of(position)]
        n_parameters = z.shape[-1]

        def logits(candidates: Array, rows: Array) -> Array:
            points, row_code = on_line(space, position, code, z, candidates, rows)
            points = points.reshape(-1, n_parameters)[:, : position + 1]
            features = row_code[:, n_parameters:]
            n_batches = 1 + len(points) * code.shape[1] // _BATCH_VALUES
            values = []
            for batch in np.array_split(np.arange(len(points)), n_batches):
                columns = np.hstack([points[batch], features[batch // len(candidates)]])
                values.append(classifier.log_ratio(columns))
            return np.concatenate(values).reshape(len(rows), -1).T.astype(dtype, order="C")

        return Line(self.start.guide(space, position, code, z), logits)
