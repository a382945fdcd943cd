"""What autocorrelations and marginals share: named parameters, each with a valid range."""

from typing import ClassVar

# Wide enough for any use, and narrow enough that fourth powers of products stay within float64.
POSITIVE = (1e-12, 1e12)
MODERATE = (-1e12, 1e12)
REAL = (-float("inf"), float("inf"))


class Family:
    """A parametric family. An instance is one member, built from the parameters in the order of `bounds`."""

    bounds: ClassVar[dict[str, tuple[float, float]]]
