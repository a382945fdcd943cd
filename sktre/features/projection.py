"""Linear combinations of the columns of x, and the size of what they leave out: a view in models of format 1."""

import numpy as np

from sktre._saving import learned
from sktre.data.validation import Array
from sktre.features.scaling import ColumnScaler


@learned("projection")
class Projection:
    """The first `n_signals` of the combinations, and the log of the others' sum of squares."""

    scaler: ColumnScaler
    combinations: Array
    n_signals: int

    def __call__(self, x: Array) -> Array:
        signals, others = np.hsplit(self.scaler(x) @ self.combinations, [self.n_signals])
        return np.column_stack([signals, np.log((others**2).sum(axis=1) + 1e-12)])
