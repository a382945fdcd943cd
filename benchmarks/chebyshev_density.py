"""`ChebyshevDensity` beside SciPy's `NumericalInversePolynomial`: `python benchmarks/chebyshev_density.py`."""

from collections.abc import Callable
from functools import partial
from timeit import repeat
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import integrate
from scipy.stats.sampling import NumericalInversePolynomial

from sktre import ChebyshevDensity

DENSITIES = {
    "normal": (lambda x: np.exp(-x * x / 2), (-8, 8)),
    "wiggly": (lambda x: np.exp(-x * x / 2) * (1 + np.sin(3 * x) ** 2) * (1 + np.cos(5 * x) ** 2), (-8, 8)),
    "gamma": (lambda x: x**1.5 * np.exp(-x), (0, 50)),
    "kink": (lambda x: np.exp(-abs(x - 0.3)), (-30, 30)),
}
LEVELS = np.linspace(0.001, 0.999, 101)


def error(pdf: Callable[[float], float], domain: tuple[float, float], quantiles: np.ndarray) -> float:
    """The largest gap between `LEVELS` and the mass below `quantiles`, by quadrature."""
    cuts = np.unique(np.r_[domain, quantiles, 0.3])
    masses = [integrate.quad(pdf, *ends, epsabs=1e-14, epsrel=1e-13)[0] for ends in np.c_[cuts[:-1], cuts[1:]]]
    return np.abs(np.interp(quantiles, cuts[1:], np.cumsum(masses) / np.sum(masses)) - LEVELS).max()


def milliseconds(work: Callable[[], Any]) -> float:
    return 1000 * min(repeat(work, number=1, repeat=7))


def main() -> None:
    print("| density | sampler | set-up and one quantile, ms | a million draws, ms | error |")
    for name, (pdf, domain) in DENSITIES.items():
        scipy = partial(NumericalInversePolynomial, SimpleNamespace(pdf=pdf), domain=domain, center=1)
        makers = {"sktre": partial(ChebyshevDensity, pdf, domain), "SciPy": partial(scipy, u_resolution=1e-12)}
        for label, make in makers.items():
            setup, draws = milliseconds(lambda make=make: make().ppf(0.5)), milliseconds(partial(make().rvs, 10**6))
            quantiles = make().ppf(np.resize(LEVELS, 10**6))[: len(LEVELS)]  # by the route that many draws take
            print(f"| {name} | {label} | {setup:.2g} | {draws:.0f} | {error(pdf, domain, quantiles):.0e} |")


if __name__ == "__main__":
    main()
