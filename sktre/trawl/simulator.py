"""The trawl simulator: settings and parameters are checked here, and the algorithms trust them.

    X_t = L(A_t),   corr(X_t, X_(t+h)) = area(A_0 ∩ A_h) = ρ(h)

A_t is a region of unit area, shifted by t. L gives disjoint regions independent values, and X_t the marginal's law.
"""

from itertools import cycle
from numbers import Real
from typing import Any, Self

import numpy as np

from sktre._random import Seed, is_scipy_law
from sktre.data.messages import name_rows
from sktre.data.validation import Array, Rows, as_numbers, check_choice, check_count, check_size
from sktre.simulation.simulator import BaseSimulator
from sktre.trawl.autocorrelations import autocorrelation_family, is_trawl
from sktre.trawl.jumps import simulate_jumps
from sktre.trawl.kernel import Kernel
from sktre.trawl.marginals import marginal_family
from sktre.trawl.process import Cycle, Measurement, Process
from sktre.trawl.slices import MAX_LENGTH, simulate_slices

_ALGORITHMS = {"auto": simulate_jumps, "jumps": simulate_jumps, "slices": simulate_slices}
_CHUNK_VALUES = 400_000
_LENGTHS_PER_CHUNK = 16


class TrawlSimulator(BaseSimulator):
    """Simulate trawl processes, one series per row of θ.

    θ holds the autocorrelation's parameters, any cycle's, the marginal's, and any free ones of the measurement, as
    listed in `parameter_names`.
    The model is that of Leonte, Huser and Veraart (arXiv 2510.04042).

    Parameters
    ----------
    acf : {"sup_ig", "exponential", "gamma"}, function or Autocorrelation subclass, default="sup_ig"
        A function is called as `acf(lags, *parameters)`, and its signature names the parameters.
    marginal : str or Marginal subclass, default="nig"
        "gaussian", "poisson", "negative_binomial", "gamma", "inverse_gaussian", "variance_gamma", "nig" or
        "scale_free_nig".
    length : int or (int, int), default=1500
        Steps in a series. With a `(shortest, longest)` pair each length is uniform on that range, ends
        included, and the series come as a list.
    method : {"auto", "jumps", "slices"}, default="auto"
        `"jumps"`, which `"auto"` picks, is linear in the length and approximates only the smallest jumps.
        `"slices"` is exact and quadratic, and takes lengths up to 20,000, or 2,500 with a window.
    periodic : bool, default=False
        Whether a cycle with the parameters `period` and `swing` weights the jumps, so that the autocorrelation can
        go below zero. The marginal keeps its mean and sd, but not its shape, and must range over all numbers.
    window : float, SciPy distribution or "free", default=0
        The steps that each value is a mean over: 0 for an instant, 1 for the whole step. A distribution is drawn
        from for each series, and "free" makes it a column of θ.
    noise : float, SciPy distribution or "free", default=0
        The sd of independent normal errors, as a share of the trawl's sd.
    time_step : float, default=1
        The time between values, in the unit of the autocorrelation's parameters.
    gaps : list of int, optional
        Positions at which every series is NaN, to match an observation with missing values.
    n_jobs : int, optional
        Workers, as in joblib. The result does not depend on it.
    memory : str, path or joblib.Memory, optional
        A folder that keeps finished chunks, so that an interrupted run resumes. Another seed, setting or
        function is simulated afresh. So is everything if one stored chunk, which is run again, comes out otherwise.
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

    # As in a simulator that was saved without them.
    periodic = False
    window: Any = 0.0
    noise: Any = 0.0

    def __init__(
        self,
        acf: Any = "sup_ig",
        marginal: Any = "nig",
        length: int | tuple[int, int] = 1500,
        *,
        method: str = "auto",
        periodic: bool = False,
        window: Any = 0.0,
        noise: Any = 0.0,
        time_step: float = 1.0,
        gaps: Any = None,
        n_jobs: int | None = None,
        memory: Any = None,
        random_state: Seed = None,
    ) -> None:
        self.acf = acf
        self.marginal = marginal
        self.length = length
        self.method = method
        self.periodic = periodic
        self.window = window
        self.noise = noise
        self.time_step = time_step
        self.gaps = gaps
        self.n_jobs = n_jobs
        self.memory = memory
        self.random_state = random_state

    @property
    def parameter_names(self) -> list[str]:
        """The columns of θ."""
        return list(self._bounds())

    def autocorrelation(self, theta: Any, lags: Any) -> Array:
        """The trawl's own autocorrelation at `lags`, in units of time, for each row of `theta`: `(n, len(lags))`."""
        lags = np.atleast_1d(as_numbers(lags, "lags"))
        if lags.ndim > 1 or not np.isfinite(lags).all():
            raise ValueError(f"lags must be a flat sequence of finite numbers; got {lags!r}.")
        return np.array([process.autocorrelation(np.abs(lags)) for process in self.processes(theta)])

    def marginal_law(self, theta_row: Any) -> Any:
        """The law of the trawl at one instant, as a frozen SciPy distribution, for one row of θ."""
        theta = self._check_theta(theta_row)
        if len(theta) > 1:
            raise ValueError(f"marginal_law takes one row of theta; got {len(theta)}. Call it once per row.")
        if self.periodic:
            raise ValueError("A cycle changes the marginal law, which has no formula then. Simulate a long series.")
        return self.processes(theta)[0].marginal.law()

    def processes(self, theta: Any, random_state: Seed = 0) -> list[Process]:
        """What each row of θ stands for. The seed serves a measurement that is drawn from a distribution."""
        return self._processes(self._check_theta(theta), np.random.default_rng(random_state))

    def for_columns(self, count: int) -> Self:
        if count == len(self.parameter_names):
            return self
        free = {name: "free" for name, setting in self._measurement_settings().items() if is_scipy_law(setting)}
        return type(self)(**(self.get_params(deep=False) | free))

    def _measurement_settings(self) -> dict[str, Any]:
        return {"window": self.window, "noise": self.noise}

    def _bounds(self) -> dict[str, tuple[float, float]]:
        settings = self._measurement_settings()
        others = (Cycle.bounds if self.periodic else {}) | marginal_family(self.marginal).bounds
        others |= {name: ends for name, ends in Measurement.bounds.items() if settings[name] == "free"}
        # A function's natural names, such as "rate", may be the marginal's too.
        acf = autocorrelation_family(self.acf).bounds
        return {f"acf_{name}" if name in others else name: ends for name, ends in acf.items()} | others

    def _processes(self, theta: Array, rng: np.random.Generator) -> list[Process]:
        acf = autocorrelation_family(self.acf)
        marginal = marginal_family(self.marginal)
        ends = np.cumsum([len(acf.bounds), len(Cycle.bounds) * bool(self.periodic), len(marginal.bounds)])
        *columns, free = np.split(theta, ends, axis=1)
        columns.append(self._measurements(free, rng))
        families: Any = (acf, Cycle, marginal, Measurement)
        members = ([family(*row) for row in own.tolist()] for family, own in zip(families, columns, strict=True))
        return [Process(*parts, time_step=float(self.time_step)) for parts in zip(*members, strict=True)]  # type: ignore[misc]

    def _measurements(self, free: Array, rng: np.random.Generator) -> Array:
        """The window and the noise of each row, given the columns of those that are `free`."""
        given = iter(free.T)
        measurements = np.empty((len(free), len(Measurement.bounds)))
        for j, setting in enumerate(self._measurement_settings().values()):
            if is_scipy_law(setting):
                measurements[:, j] = setting.rvs(len(free), random_state=rng)
            else:
                measurements[:, j] = next(given) if setting == "free" else setting
        return np.clip(measurements, *np.transpose(list(Measurement.bounds.values())))

    def _lengths(self) -> tuple[int, int]:
        """The shortest and the longest series."""
        ends: Any = self.length if np.ndim(self.length) else (self.length, self.length)
        lengths = [check_count(end, "length", minimum=2) for end in ends]
        if len(lengths) != 2 or lengths[0] > lengths[1]:
            raise ValueError(f"length must be a number or a (shortest, longest) pair; got {self.length!r}.")
        return lengths[0], lengths[1]

    def check_settings(self) -> None:
        """Refuse settings that cannot be simulated."""
        check_choice(self.method, _ALGORITHMS, "method")
        shortest, longest = self._lengths()
        if not isinstance(self.time_step, Real) or not 0 < float(self.time_step) < np.inf:
            raise ValueError(f"time_step must be a positive number; got {self.time_step!r}.")
        gaps = np.asarray([0] if self.gaps is None or not np.size(self.gaps) else self.gaps)
        if gaps.dtype.kind not in "iu" or gaps.min() < 0 or gaps.max() >= shortest:
            raise ValueError(f"gaps must be positions from 0 to {shortest - 1}; for a mask, use np.flatnonzero(mask).")
        self._check_measurement()
        most = MAX_LENGTH // (1 if self.window == 0 else Kernel(window=1).per_step)
        if self.method == "slices" and longest > most:
            raise ValueError(
                f"method='slices' is quadratic in the length and takes at most {most:,} steps; "
                f"got {longest:,}. Use method='jumps'."
            )
        check_size(longest, f"A series of length {longest:,}")

    def _check_measurement(self) -> None:
        if not isinstance(self.periodic, bool | np.bool_):
            raise ValueError(f"periodic must be True or False; got {self.periodic!r}. The period is a parameter.")
        if self.periodic and marginal_family(self.marginal).is_positive:
            raise ValueError(
                f"A cycle takes a series below zero, which marginal={self.marginal!r} cannot go. Use 'scale_free_nig'."
            )
        for name, setting in self._measurement_settings().items():
            low, high = Measurement.bounds[name]
            least = setting.support()[0] if is_scipy_law(setting) else setting
            if not (low <= float(least) <= high if isinstance(least, Real) else str(least) == "free"):
                raise ValueError(
                    f"{name} must be a number from {low:g} to {high:g}, a SciPy distribution of such numbers, or "
                    f"'free'; got {setting!r}."
                )

    def _check_theta(self, theta: Any) -> Array:
        self.check_settings()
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
        # Some rows share a length, since series of one length are summarised several times faster together.
        lengths = rng.integers(*self._lengths(), size=_LENGTHS_PER_CHUNK, endpoint=True).tolist()
        series = []
        for row, process, length in zip(theta, self._processes(theta, rng), cycle(lengths)):
            if not isinstance(self.acf, str):
                _check_is_trawl(process.acf(np.arange(length) * process.time_step), length, row)
            values = process.simulate(length, _ALGORITHMS[self.method], rng)
            if self.gaps is not None and np.size(self.gaps):
                values = values.astype(float)
                values[np.asarray(self.gaps)] = np.nan
            series.append(values)
        return series if np.ndim(self.length) else np.array(series)


def _check_is_trawl(rho: Array, length: int, theta_row: Array) -> None:
    if not (rho.shape == (length,) and is_trawl(rho)):
        raise ValueError(
            f"acf must give 1 at lag 0, and then values that fall, are convex and stay at or above 0. "
            f"For theta = {theta_row.tolist()} it gives {np.ravel(rho)[:5]}, ..."
        )
