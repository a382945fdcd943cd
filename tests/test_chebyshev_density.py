import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats
from sklearn.exceptions import ConvergenceWarning

from sktre import ChebyshevDensity


def wiggly(x):
    return np.exp(-(x**2) / 2) * (1 + np.sin(3 * x) ** 2) * (1 + np.cos(5 * x) ** 2)


def test_cdf_matches_quadrature():
    edges = np.linspace(-8, 8, 58)
    masses = np.cumsum([integrate.quad(wiggly, a, b, epsabs=1e-14)[0] for a, b in pairwise(edges)])
    density = ChebyshevDensity(wiggly, (-8, 8))
    assert density.integral == pytest.approx(masses[-1], rel=1e-12)
    assert np.abs(density.cdf(edges[1:]) - masses / masses[-1]).max() < 1e-10


def mixture(*parts):
    return lambda x: sum(p.pdf(x) for p in parts), lambda x: sum(p.cdf(x) for p in parts) / len(parts)


@pytest.mark.parametrize(
    ("parts", "domain", "tolerance"),
    [
        ((stats.norm(-40, 0.3), stats.norm(37.3, 0.05)), (-100, 100), 1e-10),
        ((stats.norm(37.3, 0.01),), (-100, 100), 1e-10),
        ((stats.laplace(0.3),), (-40, 40), 1e-10),
        ((stats.uniform(0.123, 0.4), stats.uniform(0, 1)), (0, 1), 1e-7),
        ((stats.beta(0.5, 0.5),), (0, 1), 1e-7),
        ((stats.norm(1e8 + 0.5, 0.05),), (1e8, 1e8 + 1), 1e-6),
    ],
    ids=["far modes", "narrow", "kink", "jump", "infinite at the edges", "far from zero"],
)
def test_hard_densities_have_an_accurate_monotone_cdf(parts, domain, tolerance):
    pdf, cdf = mixture(*parts)
    density, grid = ChebyshevDensity(pdf, domain), np.linspace(*domain, 20_001)
    assert np.abs(density.cdf(grid) - cdf(grid)).max() < tolerance
    assert (np.diff(density.cdf(grid)) >= 0).all()
    assert (density.pdf(grid) >= 0).all()


@given(st.floats(0, 1), st.floats(-5, 5), st.floats(0.01, 5))
def test_cdf_undoes_ppf(u, mean, sd):
    density = ChebyshevDensity(lambda x: -((x - mean) ** 2) / (2 * sd**2) + 1e3, (-8, 8), log=True)
    assert density.cdf(density.ppf(u)) == pytest.approx(u, abs=1e-11)


@given(st.floats(-7.9, 7.9), st.sampled_from([1e-4, 16 / 250_000]))
def test_a_narrow_peak_is_found_wherever_it_lies(centre, sd):
    pdf, cdf = mixture(stats.norm(), stats.norm(centre, sd))
    density = ChebyshevDensity(pdf, (-8, 8))
    grid = np.r_[np.linspace(-8, 8, 33), centre + sd * np.linspace(-4, 4, 9)]
    assert density.integral == pytest.approx(2, rel=1e-9)
    assert density.cdf(grid) == pytest.approx(cdf(grid), abs=1e-9)


@pytest.mark.parametrize(
    ("peak", "point"),
    [(stats.norm(0.3, 1e-6), 0.300002), (stats.norm(0.3, 1e-9), 0.3), (stats.uniform(-2.7, 1e-7), -2.7)],
)
def test_points_name_narrower_peaks(peak, point):
    pdf, cdf = mixture(stats.norm(), peak)
    density = ChebyshevDensity(pdf, (-8, 8), points=[point])
    grid = np.r_[-3, peak.ppf([0.1, 0.5, 0.9]), 1]
    assert density.cdf(grid) == pytest.approx(cdf(grid), abs=1e-6)


def test_a_pole_is_not_evaluated_where_points_names_it():
    density = ChebyshevDensity(lambda x: np.abs(x - 0.25) ** -0.5, (0, 1.25), points=[0.25])
    assert density.integral == pytest.approx(3, rel=1e-6)


def test_points_outside_the_domain_are_refused():
    with pytest.raises(ValueError, match="points must lie in the domain"):
        ChebyshevDensity(np.exp, (0, 1), points=[2])


def test_draws_follow_a_density_written_for_scalars():
    draws = ChebyshevDensity(lambda x: x * math.exp(-x), (0, 50)).rvs(20_000, random_state=0)
    assert stats.kstest(draws, stats.gamma(2).cdf).pvalue > 0.01


def test_noise_is_reported():
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        ChebyshevDensity(lambda x: np.random.default_rng(0).random(x.shape), (0, 1))


@pytest.mark.parametrize(
    ("pdf", "domain", "message"),
    [
        (np.sin, (-1, 1), "not negative"),
        (np.zeros_like, (0, 1), "zero wherever"),
        (np.exp, (0, np.inf), "finite"),
    ],
)
def test_bad_input_is_refused(pdf, domain, message):
    with pytest.raises(ValueError, match=message):
        ChebyshevDensity(pdf, domain)


def test_many_quantiles_are_as_exact_as_few_across_a_gap():
    density = ChebyshevDensity(lambda x: 1.0 * (np.abs(x) > 1) * np.abs(x), (-2, 2))
    q = np.linspace(0, 1, 100_000)
    assert density.ppf(q) == pytest.approx(np.sign(q - 0.5) * np.sqrt(1 + 6 * np.abs(q - 0.5)), abs=1e-9)
