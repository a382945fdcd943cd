"""The trawl simulator: settings and parameters are checked here, and the algorithms trust them."""

from typing import Any

import numpy as np

from sktre._random import Seed
from sktre._validation import Array, Rows, as_numbers, check_choice, check_count, check_size, name_rows
from sktre.simulator import BaseSimulator
from sktre.trawl.autocorrelations import AUTOCORRELATIONS, Autocorrelation
from sktre.trawl.jumps import simulate_jumps
from sktre.trawl.marginals import MARGINALS, Marginal
from sktre.trawl.slices import MAX_LENGTH, simulate_slices

_ALGORITHMS = {"auto": simulate_jumps, "jumps": simulate_jumps, "slices": simulate_slices}
_CHUNK_VALUES = 400_000


class TrawlSimulator(BaseSimulator):
    """Simulate trawl processes, one series per row of θ.

    θ holds the autocorrelation's parameters and then the marginal's, as listed in `parameter_names`.
    The model is that of Leonte, Huser and Veraart (arXiv 2510.04042).

    Parameters
    ----------
    acf : {"sup_ig"}, default="sup_ig"
        The autocorrelation ρ(h) = exp(η (1 − √(1 + 2h/γ²))), with positive `gamma` and `eta`.
    marginal : {"nig"}, default="nig"
        The normal inverse Gaussian law with mean `mu`, standard deviation `sigma` and tilt `beta`.
    length : int or (int, int), default=1500
        Steps in a series. With a `(shortest, longest)` pair each length is uniform on that range, ends
        included, and the series come as a list.
    method : {"auto", "jumps", "slices"}, default="auto"
        `"jumps"`, which `"auto"` picks, is linear in the length and approximates only the smallest jumps.
        `"slices"` is exact and quadratic, and takes lengths up to 20,000.
    n_jobs : int, optional
        Workers, as in joblib. The result does not depend on it.
    random_state : int or generator, optional
        Seed of the noise.

    Examples
    --------
    >>> from sktre.trawl import TrawlSimulator
    >>> simulator = TrawlSimulator(length=500, random_state=0)
    >>> simulator.parameter_names
    ['gamma', 'eta', 'mu', 'sigma', 'beta']
    >>> theta = [[12.0, 18.0, 0.0, 1.0, 2.0]]
    >>> simulator.simulate(theta).shape
    (1, 500)
    >>> simulator.autocorrelation(theta, [0, 1, 10]).round(2)
    array([[1.  , 0.88, 0.3 ]])
    """

    __module__ = "sktre.trawl"

    def __init__(
        self,
        acf: str = "sup_ig",
        marginal: str = "nig",
        length: int | tuple[int, int] = 1500,
        *,
        method: str = "auto",
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.acf = acf
        self.marginal = marginal
        self.length = length
        self.method = method
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def parameter_names(self) -> list[str]:
        """The columns of θ."""
        return list(self._bounds())

    def autocorrelation(self, theta: Any, lags: Any) -> Array:
        """The theoretical autocorrelation for each row of `theta`, of shape `(n, len(lags))`."""
        lags = np.atleast_1d(as_numbers(lags, "lags"))
        if lags.ndim > 1 or not np.isfinite(lags).all():
            raise ValueError(f"lags must be a flat sequence of finite numbers; got {lags!r}.")
        return np.array([self._model(row)[0](np.abs(lags)) for row in self._check_theta(theta)])

    def marginal_law(self, theta_row: Any) -> Any:
        """The law of one value of the series, as a frozen SciPy distribution, for one row of θ."""
        theta = self._check_theta(theta_row)
        if len(theta) > 1:
            raise ValueError(f"marginal_law takes one row of theta; got {len(theta)}. Call it once per row.")
        return self._model(theta[0])[1].law()

    def _bounds(self) -> dict[str, tuple[float, float]]:
        check_choice(self.acf, AUTOCORRELATIONS, "acf")
        check_choice(self.marginal, MARGINALS, "marginal")
        return AUTOCORRELATIONS[self.acf].bounds | MARGINALS[self.marginal].bounds

    def _model(self, row: Array) -> tuple[Autocorrelation, Marginal]:
        acf, marginal, values = AUTOCORRELATIONS[self.acf], MARGINALS[self.marginal], row.tolist()
        return acf(*values[: len(acf.bounds)]), marginal(*values[len(acf.bounds) :])

    def _lengths(self) -> tuple[int, int]:
        """The shortest and the longest series."""
        ends: Any = self.length if np.ndim(self.length) else (self.length, self.length)
        lengths = [check_count(end, "length", minimum=2) for end in ends]
        if len(lengths) != 2 or lengths[0] > lengths[1]:
            raise ValueError(f"length must be a number or a (shortest, longest) pair; got {self.length!r}.")
        return lengths[0], lengths[1]

    def _check_settings(self) -> None:
        check_choice(self.method, _ALGORITHMS, "method")
        longest = self._lengths()[1]
        if self.method == "slices" and longest > MAX_LENGTH:
            raise ValueError(
                f"method='slices' is quadratic in the length and takes at most {MAX_LENGTH:,} steps; "
                f"got {longest:,}. Use method='jumps'."
            )
        check_size(longest, f"A series of length {longest:,}")

    def _check_theta(self, theta: Any) -> Array:
        self._check_settings()
        theta = super()._check_theta(theta)
        for (name, (low, high)), column in zip(self._bounds().items(), theta.T, strict=True):
            if (invalid := (column < low) | (column > high)).any():
                raise ValueError(
                    f"{name} must be {'positive, ' if low > 0 else ''}between {low:g} and {high:g}, but is "
                    f"not in {name_rows(invalid)} of theta (first: {column[invalid][0]:g}). Keep the prior "
                    f"in that range, and the columns in the order {self.parameter_names}."
                )
        return theta

    def _chunk_rows(self) -> int:
        return min(256, max(1, _CHUNK_VALUES // self._lengths()[1]))

    def _simulate_chunk(self, theta: Array, rng: np.random.Generator) -> Rows:
        lengths = rng.integers(*self._lengths(), size=len(theta), endpoint=True)
        series = [
            _ALGORITHMS[self.method](acf(np.arange(length, dtype=float)), marginal, rng)
            for (acf, marginal), length in zip(map(self._model, theta), lengths, strict=True)
        ]
        return series if np.ndim(self.length) else np.array(series)
