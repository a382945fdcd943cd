"""What autocorrelations and marginals share: named parameters, each with a valid range and a default prior."""

from typing import Any, ClassVar, NamedTuple

# Wide enough for any use, and narrow enough that fourth powers of products stay within float64.
POSITIVE = (1e-12, 1e12)
MODERATE = (-1e12, 1e12)
REAL = (-float("inf"), float("inf"))
SCALE = (1e-100, 1e100)  # applied only to the finished series


class RoughEstimates(NamedTuple):
    """Simple statistics of a series, in its own units, around which a default prior is put."""

    mean: float
    sd: float
    timescale: float  # of an exponential decay like that of the series' first correlations
    mean_range: float  # several standard errors of the mean, even under long memory
    period: float  # of the strongest cycle


class Family:
    """A parametric family. An instance is one member, built from the parameters in the order of `bounds`.

    `locations` and `scales` name the parameters that shift and stretch with the units of the series.
    """

    bounds: ClassVar[dict[str, tuple[float, float]]]
    locations: ClassVar[tuple[str, ...]] = ()
    scales: ClassVar[tuple[str, ...]] = ()

    @staticmethod
    def default_prior(rough: RoughEstimates) -> dict[str, Any]:
        """Wide SciPy distributions around what the series shows, for as many parameters as have one."""
        return {}
