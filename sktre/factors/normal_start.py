"""A start that is each row's own normal approximation under a learned likelihood.

    z = mean(x) + root(x) · e,    root lower triangular

The network then models the residuals e, which are of unit size however the posterior's width varies between rows.
A row's mean and root lead its encoding.
"""

import numpy as np

from sktre._backend import Tensor, namespace
from sktre._saving import learned
from sktre.data.validation import Array
from sktre.likelihood.view import LikelihoodView

_FARTHEST = 20.0
_TRUSTED = 5.0  # sds: a larger residual shows that the approximation failed, and moves later centres no further


@learned("normal_start")
class NormalStart:
    """`view.normal(features)` gives the means and the roots."""

    view: LikelihoodView
    scale: Array  # times each row's own: ones in training, and the view's optimism afterwards

    @property
    def n_columns(self) -> int:
        return len(self.scale) * (len(self.scale) + 1)

    def centre(self, features: Array) -> Array:
        return flatten_normal(*self.view.normal(features))

    def conditional_centre(self, position: int, encoding: Tensor, z: Tensor) -> Tensor:
        return conditional_centres(encoding, z[..., :position], len(self.scale))[-1].ravel()

    def row_scale(self, position: int, encoding: Tensor) -> Tensor:
        """The sd of the coordinate at `position` given the earlier ones: `(n,)`."""
        return conditional_sd(encoding, position, len(self.scale))

    def residuals(self, encoding: Tensor, z: Tensor) -> Tensor:
        centres = conditional_centres(encoding, z, len(self.scale))
        residuals = [
            (z[..., j] - centres[j]) / (float(self.scale[j]) * self.row_scale(j, encoding)[:, None])
            for j in range(z.shape[-1])
        ]
        return namespace(z).stack(residuals, -1) if residuals else z

    def locate(self, z: Array, centre: Array) -> tuple[Array, Array]:
        """For one point a row, each coordinate's centre and scale: `(n, d)` each."""
        d = len(self.scale)
        centres = np.hstack(conditional_centres(centre, z[:, None, :-1], d))
        return centres, np.column_stack([self.row_scale(j, centre) for j in range(d)])


def flatten_normal(mean: Array, root: Array) -> Array:
    return np.hstack([mean, root.reshape(len(mean), -1)])


def conditional_sd(normal: Tensor, position: int, d: int) -> Tensor:
    return normal[:, d + position * d + position]


def conditional_centres(normal: Tensor, z: Tensor, d: int) -> list[Tensor]:
    """Those of the k coordinates of `z`, `(n, m, k)`, and of the next one if there is any: each `(n, m)`."""
    centres: list[Tensor] = []
    residuals: list[Tensor] = []
    for j in range(min(z.shape[-1] + 1, d)):
        centre = normal[:, j, None] + 0 * z.sum(-1)
        for k, residual in enumerate(residuals):
            centre = centre + normal[:, d + j * d + k, None] * residual
        centres.append(centre.clip(-_FARTHEST, _FARTHEST))
        if j < z.shape[-1]:
            residual = (z[..., j] - centres[j]) / conditional_sd(normal, j, d)[:, None]
            residuals.append(residual * (1 + (residual / _TRUSTED).clip(-1e6, 1e6) ** 4) ** -0.25)
    return centres
