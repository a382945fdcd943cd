"""The likelihood as a view of x for the telescope: each row's approximate posterior, and how well it fits.

The mean and the covariance are nearly sufficient. The telescope is trained on top of them, so
it corrects what the likelihood gets wrong, and its draws stay instant.
"""

from typing import Self

import numpy as np

from sktre._saving import learned
from sktre.data.rows import row_chunks
from sktre.data.validation import Array
from sktre.likelihood.density import Rows
from sktre.likelihood.moments import posterior_moments
from sktre.likelihood.search import ModeSearch

_WORK = 1e8  # rows times points times their cost
_POINTS = (32, 128)
_CHUNK_VALUES = 2**17
_COUPLING_GAIN = 0.3  # there are many, and they say least


@learned("likelihood_view")
class LikelihoodView:
    """The features are the mean, each conditional's log sd less `log_sd`, their couplings, and the log misfit.

    On new rows the errors are `optimism` times as large as on those that the likelihood was trained on.
    """

    search: ModeSearch
    n_points: int  # for each row's moments
    log_sd: Array
    optimism: float = 1.0

    @classmethod
    def fit(cls, search: ModeSearch, x: Array, n_rows: int) -> Self:
        """From a few rows `x`, to be run on `n_rows`."""
        d = len(search.prior.limits)
        n_points = int(np.clip(2 ** np.floor(np.log2(_WORK / n_rows / search.likelihood.cost)), *_POINTS))
        uncentred = cls(search, n_points, np.zeros(d))
        return cls(search, n_points, uncentred(x)[:, d : 2 * d].mean(axis=0))

    @property
    def n_features(self) -> int:
        d = len(self.log_sd)
        return d * (d + 3) // 2 + 1

    def __call__(self, x: Array) -> Array:
        likelihood = self.search.likelihood
        chunks = row_chunks(len(x), likelihood.cost, _CHUNK_VALUES)
        return np.concatenate([self._features(likelihood.read(x[rows])) for rows in chunks])

    def normal(self, features: Array) -> tuple[Array, Array]:
        """The mean and the Cholesky factor that `features` stand for."""
        d = len(self.log_sd)
        mean, log_sd, coupling, _ = np.split(features, [d, 2 * d, -1], axis=1)
        root = np.tile(np.eye(d), (len(features), 1, 1))
        root[:, *np.tril_indices(d, -1)] = np.sinh(coupling / _COUPLING_GAIN)
        return mean, root * np.exp(log_sd + self.log_sd)[..., None]

    def _features(self, rows: Rows) -> Array:
        laplace = self.search.highest(rows)
        mean, root = posterior_moments(
            self.search.likelihood, self.search.prior, rows, laplace.mean, laplace.root, self.n_points
        )
        sd = np.einsum("nii->ni", root)
        coupling = (root / sd[..., None])[:, *np.tril_indices(len(self.log_sd), -1)]
        parts = [mean, np.log(sd) - self.log_sd, _COUPLING_GAIN * np.arcsinh(coupling)]
        return np.column_stack([*parts, np.log(laplace.misfit + 0.1)])
