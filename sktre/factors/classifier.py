"""Factors that are any scikit-learn or skorch classifier, one clone per block, on the columns (z_≤b, x).

    logit_b(x, z_≤b) = log c / (1 − c)

c is the classifier's probability that z_b was simulated with x, and not drawn afresh from the reference.
"""

from typing import Any, Self

import numpy as np

from sktre._saving import learned
from sktre.data.rows import flat_rows, row_chunks
from sktre.data.validation import Array
from sktre.factors.base import Conditional, Factors, History, TrainingSet, candidate_points
from sktre.factors.binary import BinaryClassifier
from sktre.factors.start import LinearStart
from sktre.features.scaling import ColumnScaler
from sktre.parameters.transform import Transform

_BATCH_VALUES = 2**22


@learned("classifier_factors")
class ClassifierFactors(Factors):
    scaler: ColumnScaler
    start: LinearStart  # only to tell the samplers where to look
    classifiers: tuple[BinaryClassifier, ...]

    @classmethod
    def fit(cls, data: TrainingSet, settings: Any, rng: np.random.Generator) -> tuple[Self, History]:
        """Each block's negatives are the simulations, with that block drawn afresh from the reference."""
        transform = data.transform
        z = data.z
        features = data.scaler(flat_rows(data.x)[:])
        start, _ = LinearStart.fit(transform, lambda rows: features[rows], z, [slice(None)], data.twins)
        classifiers = []
        for block in transform.blocks:
            fresh = transform.snap(transform.reference_quantiles(rng.random(z.shape)))
            positives = np.hstack([z[:, : block.stop], features])
            negatives = positives.copy()
            negatives[:, block] = fresh[:, block]
            classifiers.append(BinaryClassifier.fit(settings.classifier, positives, negatives, rng, data.twins))
        return cls(data.scaler, start, tuple(classifiers)), {}

    def encode(self, x: Array) -> Array:
        features = self.scaler(x.reshape(len(x), -1))
        return np.hstack([self.start.centre(features), features])

    def conditional(self, transform: Transform, position: int, encoding: Array, z: Array, dtype: type) -> Conditional:
        classifier = self.classifiers[transform.block_of(position)]
        n_parameters = z.shape[-1]

        def logits(candidates: Array, rows: Array) -> Array:
            points, row_encoding = candidate_points(transform, position, encoding, z, candidates, rows)
            points = points.reshape(-1, n_parameters)[:, : position + 1]
            features = row_encoding[:, n_parameters:]
            owners = np.repeat(np.arange(len(rows)), len(candidates))
            values = []
            for batch in row_chunks(len(points), encoding.shape[1], _BATCH_VALUES):
                columns = np.hstack([points[batch], features[owners[batch]]])
                values.append(classifier.log_ratio(columns))
            by_row = np.concatenate(values).reshape(len(rows), -1)
            return by_row.T.astype(dtype, order="C")

        return Conditional(self.start.proposal(transform, position, encoding, z), logits)
