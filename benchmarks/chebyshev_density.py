"""`ChebyshevDensity` beside SciPy's `NumericalInversePolynomial`: `python benchmarks/chebyshev_density.py`."""

from collections.abc import Callable
from functools import partial
from timeit import timeit
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from doc_tables import figure, publish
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


def milliseconds(rivals: list[Callable[[], Any]]) -> str:
    """The least of several turns."""
    ours, theirs = 1000 * np.min([[timeit(work, number=1) for work in rivals] for _ in range(15)], axis=0)
    return f"{figure(ours)} ({figure(theirs)})"


def main() -> None:
    rows = {}
    for name, (pdf, domain) in DENSITIES.items():
        scipy = partial(NumericalInversePolynomial, SimpleNamespace(pdf=pdf), domain=domain, center=1)
        makers = [partial(ChebyshevDensity, pdf, domain), partial(scipy, u_resolution=1e-12)]
        many = np.resize(LEVELS, 10**6)  # for the route that many draws take
        errors = [error(pdf, domain, make().ppf(many)[: len(LEVELS)]) for make in makers]
        rows[name] = {
            "set-up and one quantile, ms": milliseconds([lambda make=make: make().ppf(0.5) for make in makers]),
            "a million draws, ms": milliseconds([partial(make().rvs, 10**6) for make in makers]),
            "error of the CDF": "{:.0e} ({:.0e})".format(*errors),
        }
    publish("chebyshev_density", pd.DataFrame(rows).T.rename_axis("density"))


if __name__ == "__main__":
    main()
