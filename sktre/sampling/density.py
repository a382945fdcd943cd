"""One unnormalised density on an interval, as a distribution."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline
from sklearn.exceptions import ConvergenceWarning

from sktre._random import Seed, stream
from sktre._saving import Saved
from sktre.data.rows import row_chunks
from sktre.data.validation import Array, as_numbers, check_size, warn
from sktre.sampling.chebyshev import Panels, between, fit_panels

_SEARCH_PANELS = (1024, 32768)  # the finer search runs only if the first sees no mass
_COARSENING = 8  # search panels to one of the result's, where the density is smooth
_MOST_CUTS = 8192
_CHUNK = 4096
_TABLE_CELLS = 2**15
_TABLE_ERROR = 5e-13


class ChebyshevDensity(Saved):
    """The CDF, quantiles and draws of any one-dimensional density, by piecewise Chebyshev series.

    The density is searched at 33,792 points, at most 1/20,000 of the domain apart. That finds a normal peak whose
    sd is 1/250,000 of the domain, and a flat-topped one as wide as that spacing. A narrower peak beside other mass
    can be missed without a warning: name its place in `points`.

    Parameters
    ----------
    pdf : callable
        The density, up to a constant. It is fastest if it takes a flat array.
    domain : (float, float)
        A finite interval that holds all the mass.
    log : bool, default=False
        Whether `pdf` returns the logarithm of the density.
    points : sequence of float, optional
        Places in the domain where the density has a narrow peak, a jump or a pole, as in `scipy.integrate.quad`.

    Attributes
    ----------
    integral, log_integral : float
        The integral of the density as given, and its logarithm.

    Examples
    --------
    >>> from sktre import ChebyshevDensity
    >>> triangle = ChebyshevDensity(lambda x: x, (0, 2))
    >>> print(f"{triangle.integral:.9f} {triangle.cdf(1):.9f} {triangle.ppf(0.25):.9f}")
    2.000000000 0.250000000 1.000000000
    """

    __module__ = "sktre"

    def __init__(
        self, pdf: Callable[[Any], Any], domain: tuple[float, float], *, log: bool = False, points: Any = None
    ) -> None:
        ends = as_numbers(domain, "domain")
        if ends.shape != (2,) or not np.isfinite(ends).all() or ends[0] >= ends[1]:
            raise ValueError(f"domain must be a finite (lower, upper) that holds all the mass; got {domain!r}.")
        self.domain = float(ends[0]), float(ends[1])
        breaks = as_numbers([] if points is None else points, "points").ravel()
        if not ((breaks >= ends[0]) & (breaks <= ends[1])).all():
            raise ValueError(f"points must lie in the domain {self.domain}; got {points!r}.")
        self.panels = _approximate(partial(log_values, pdf, log=log), self.domain, breaks)
        self.log_integral = float(self.panels.log_integral[0])
        if (error := self.panels.error[0]) > 1e-6:
            warn(
                f"The Chebyshev series did not converge: the CDF may be off by {error:.0e}. "
                "pdf is noisy, oscillates very fast, or is not integrable.",
                ConvergenceWarning,
            )

    @property
    def integral(self) -> float:
        return float(np.exp(self.log_integral))

    def pdf(self, x: Any) -> Array:
        """The normalised density, zero outside the domain."""
        x = as_numbers(x, "x")
        _, density = self._cdf_and_pdf(x)
        outside = (x < self.domain[0]) | (x > self.domain[1])
        return np.where(outside, 0.0, density)[()]

    def cdf(self, x: Any) -> Array:
        """The probability below `x`."""
        x = as_numbers(x, "x")
        cdf, _ = self._cdf_and_pdf(x)
        cdf = np.select([x <= self.domain[0], x >= self.domain[1]], [0.0, 1.0], cdf).ravel()
        # Rounding could otherwise make it fall by 1e-16 where the density vanishes.
        order = np.argsort(x, axis=None, kind="stable")
        cdf[order] = np.maximum.accumulate(cdf[order])
        return cdf.reshape(x.shape)[()]

    def ppf(self, q: Any) -> Array:
        """The quantiles at the probabilities `q`."""
        q = as_numbers(q, "q")
        if not ((q >= 0) & (q <= 1)).all():
            raise ValueError(f"q must hold probabilities from 0 to 1; got values from {q.min()} to {q.max()}.")
        return self._quantiles(q)

    def _quantiles(self, q: Array) -> Array:
        """Many come from cubics on even cells of q, except in the cells where those are not exact."""
        levels = q.ravel()
        x = np.full(q.size, np.nan) if q.size <= 2 * _TABLE_CELLS else self._look_up(levels)
        left = np.flatnonzero(np.isnan(x))
        for part in row_chunks(len(left), 1, 16 * _CHUNK):
            x[left[part]] = self._solve(levels[left[part]])
        return x.reshape(q.shape)[()]

    def _solve(self, q: Array) -> Array:
        x = self.panels.ppf(q[None])[0] if q.size else q
        return np.select([q == 0, q == 1], self.domain, np.clip(x, *self.domain))

    def _look_up(self, q: Array) -> Array:
        highest, *others = self._cubics
        result = np.empty(len(q))
        for part in row_chunks(len(q), 1, 2 * _CHUNK):
            position = q[part] * _TABLE_CELLS
            whole = np.floor(position)
            position -= whole
            cell = whole.astype(np.intp)
            x = highest.take(cell, out=result[part], mode="wrap")  # the mode with the quickest check
            for coefficient in others:  # Horner's rule, in place
                x *= position
                x += coefficient.take(cell, out=whole, mode="wrap")
        return result

    @cached_property
    def _cubics(self) -> Array:
        """`(4, cells + 1)`, highest power first, and NaN where a cubic misses the quantile in its cell's middle."""
        levels = np.arange(_TABLE_CELLS + 1) / _TABLE_CELLS
        cubics = CubicSpline(levels * _TABLE_CELLS, self._solve(levels)).c
        middle_levels = (levels[:-1] + levels[1:]) / 2
        reached_levels, _ = self._cdf_and_pdf(np.polyval(cubics, 0.5))
        misses = np.abs(reached_levels - middle_levels) > _TABLE_ERROR
        misses[[0, -1]] = True
        return np.column_stack([np.where(misses, np.nan, cubics), np.full(4, np.nan)])

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Seed = None) -> Array:
        """Independent draws."""
        check_size(float(np.prod(size or 1, dtype=float)), f"size={size}")
        return self._quantiles(np.asarray(stream(random_state, "chebyshev density").random(size)))

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state["attributes"].pop("_cubics", None)
        return state

    def _cdf_and_pdf(self, x: Array) -> Array:
        parts = np.array_split(np.clip(x, *self.domain).ravel(), 1 + x.size // _CHUNK)
        return np.hstack([self.panels.cdf_and_pdf(part) for part in parts]).reshape(2, *x.shape)


def _approximate(log_pdf: Callable[[Array], Array], domain: tuple[float, float], breaks: Array) -> Panels:
    """Search for the mass on fine panels, then fit it on coarse ones, which keep every cut that the search made."""
    lower, upper = domain
    width = upper - lower
    tol = max(1e-14, 4 * np.spacing(np.abs(domain).max()) / width)

    def log_density(nodes: Array, rows: Array) -> Array:
        # The density may be infinite at an end or a break, which the nodes of a tiny panel are rounded to.
        x = nodes.ravel()
        if len(breaks):
            x = np.where(np.isin(x, breaks), np.nextafter(x, upper), x)
        x = np.clip(x, np.nextafter(lower, upper), np.nextafter(upper, lower))
        return log_pdf(x).reshape(nodes.shape)

    def fit(n_panels: int, cuts: Array) -> Panels:
        edges = np.union1d(np.linspace(lower, upper, n_panels + 1), cuts)
        return fit_panels(log_density, *between(edges[None]), tol=tol, max_panels=len(edges) + _MOST_CUTS)

    # Panels shrink toward each break, so that one of them is of the size of whatever lies there.
    distances = width * 16.0 ** -np.arange(3, 13)
    near_breaks = np.clip(breaks[:, None] + np.r_[-distances, 0, distances], lower, upper)
    for n_panels in _SEARCH_PANELS:
        search = fit(n_panels, near_breaks)
        if search.log_integral[0] > -1e300:
            was_cut = search.upper - search.lower < 0.75 * width / n_panels
            return fit(n_panels // _COARSENING, np.r_[search.lower[was_cut], search.upper[was_cut]])
    raise ValueError(
        f"pdf is zero wherever it was evaluated in {domain}. Narrow the domain to where the mass is, name its "
        "place in points= or, if the values underflow, pass their logarithm with log=True."
    )


def log_values(pdf: Callable[[Any], Any], points: Array, log: bool) -> Array:
    """The logarithm of a user's `pdf` at a flat array of points."""
    with np.errstate(divide="ignore", under="ignore"):
        try:
            values = np.asarray(pdf(points), dtype=float)
        except TypeError, ValueError:  # written for one number at a time
            values = np.empty(0)
        if values.shape != points.shape:
            values = np.array([pdf(point) for point in points], dtype=float).reshape(points.shape)
        # A density that touches zero may dip below it by rounding.
        invalid = ~(values < np.inf) | (not log and values < -1e-12 * max(values.max(), 1e-3))
        if invalid.any():
            raise ValueError(
                f"pdf returned {values[invalid][0]} at {points[invalid][0]}, but a density must be finite and "
                "not negative. Correct it or the domain; for a log density, pass log=True."
            )
        return values if log else np.log(np.maximum(values, 0))
