"""How a jump of the Lévy basis shows in a series: weighted by a cycle, and averaged over a window.

    weight(t) = √(1 − a) + √(2a) cos(ωt + Φ),    so that    corr(X_t, X_(t+h)) = ρ(h) (1 − a + a cos ωh)

Each jump has a phase Φ of its own. The algorithms sum the living jumps on a grid of *instants*, once as they are
(`steady`) and once times e^(iΦ) (`wave`). A window needs several instants in each step.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sktre.data.validation import Array

_INSTANTS_PER_STEP = 8  # their mean has all but 1/64 of the effect of a continuous one
_FINE_STEPS = 8  # beyond these, ρ is as good as straight from one step to the next
_PHASES = np.exp(2j * np.pi * np.arange(6) / 6)  # with more than four, the kurtosis is that of a uniform phase


@dataclass(frozen=True)
class Kernel:
    """`window` is in steps, `frequency` is ω in radians per step, and `swing` is a."""

    window: float = 0.0
    frequency: float = 0.0
    swing: float = 0.0

    @property
    def per_step(self) -> int:
        return _INSTANTS_PER_STEP if len(self._weights) > 1 else 1

    @property
    def steady_share(self) -> float:
        return math.sqrt(1 - self.swing)

    def count_instants(self, n_steps: int) -> int:
        return (n_steps - 1) * self.per_step + len(self._weights)

    def lags(self, n_steps: int) -> Array:
        """Those at which ρ is needed, in instants, up to the longest of the series."""
        longest = self.count_instants(n_steps) - 1
        n_fine = min(_FINE_STEPS * self.per_step, longest)
        return np.concatenate([np.arange(n_fine), np.arange(n_fine, longest, self.per_step), [longest]])

    def phases(self, rng: np.random.Generator) -> Array:
        """The values of e^(iΦ) for one series, which are equally likely."""
        return _PHASES * np.exp(2j * np.pi * rng.random()) if self.swing else np.ones(1)

    def read(self, steady: Array, wave: Array | None = None) -> Array:
        """The series, from the sums at every instant."""
        series = self._filter(steady, self._weights)
        if wave is None:
            return series
        return self.steady_share * series + math.sqrt(2 * self.swing) * self._turn(wave, self._weights, 0)

    def covariance(self, lags: Array, rho: Array) -> Array:
        """That of what `read` gives, by step, where ρ runs straight between its values at `lags` and then stays."""
        reach = len(self._weights) - 1
        if reach:
            rho = np.interp(np.abs(np.arange(-reach, lags[-1] + 2 * reach + 1)), lags, rho)
        overlap = np.convolve(self._weights, self._weights[::-1])
        steady = self._filter(rho, overlap)
        if not self.swing:
            return steady
        return (1 - self.swing) * steady + self.swing * self._turn(rho, overlap, -reach)

    @cached_property
    def _weights(self) -> Array:
        """Of the instants in one window. The first may count in part."""
        width = max(self.window * _INSTANTS_PER_STEP, 1)
        return np.minimum(width - np.arange(math.ceil(width)), 1)[::-1] / width

    def _filter(self, values: Array, weights: Array) -> Array:
        if len(weights) == 1:
            return values
        return np.einsum("ij,j->i", sliding_window_view(values, len(weights))[:: self.per_step], weights)

    def _turn(self, values: Array, weights: Array, first_instant: int) -> Array:
        """`_filter` of the real part of e^(iωt) times `values`."""
        times = (first_instant + np.arange(len(weights))) / self.per_step
        filtered = self._filter(values, weights * np.exp(1j * self.frequency * times))
        return (filtered * np.exp(1j * self.frequency * np.arange(len(filtered)))).real
