"""A view of x as the network's inputs, a chunk of rows at a time."""

from typing import Any

import numpy as np

from sktre.data.rows import row_chunks
from sktre.data.validation import Array
from sktre.features.views import FeatureView
from sktre.likelihood.view import LikelihoodView

_CACHED_VALUES = 2**22
_MOST_WHITENED = 1000


class ViewInputs:
    """`x` is `(n, p)`, and may lie on disk."""

    def __init__(self, view: FeatureView | LikelihoodView, x: Array, may_whiten: bool) -> None:
        self.view = view
        self.x = x
        self.n_features = view.n_features
        self.chunks = row_chunks(*x.shape)
        self.cached: Array | None = None
        if len(x) * self.n_features <= _CACHED_VALUES or isinstance(view, LikelihoodView):
            self.cached = np.concatenate([self.features(rows) for rows in self.chunks])
        self.whitening = self._whitening() if may_whiten and 0 < self.n_features <= _MOST_WHITENED else None

    def features(self, rows: Any) -> Array:
        return self.view(self.x[rows]) if self.cached is None else self.cached[rows]

    def read(self, rows: Array) -> dict[str, Array]:
        """The whitened features in float32."""
        inputs = np.empty((len(rows), self.n_features), np.float32)
        for part in row_chunks(len(rows), self.x.shape[1]):
            features = self.features(rows[part])
            inputs[part] = features if self.whitening is None else features @ self.whitening
        return {"features": inputs}

    def for_whitened(self, weights: dict[str, Array]) -> dict[str, Array]:
        """From the weights of a network on the features, those of the same network on what `read` gives."""
        if self.whitening is None:
            return weights
        return weights | {"input": weights["input"] @ np.linalg.inv(self.whitening)}

    def for_features(self, weights: dict[str, Array]) -> dict[str, Array]:
        """The inverse of `for_whitened`."""
        if self.whitening is None:
            return weights
        return weights | {"input": weights["input"] @ self.whitening}

    def _whitening(self) -> Array:
        """The matrix that decorrelates the features.

        Small differences between similar features are then learned as fast as the rest. With few rows, so is noise.
        """
        n = len(self.x)
        covariance = sum(part.T @ part for part in map(self.features, self.chunks)) / n
        variances, axes = np.linalg.eigh(covariance)
        gains = (variances + 10 * self.n_features / n) ** -0.5
        gains *= np.sqrt(self.n_features / (variances @ gains**2))  # to a mean variance of one
        return ((axes * gains) @ axes.T).astype(np.float32)
