import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

from sktre import DensityRatio, RatioDensity


@pytest.mark.parametrize("sizes", [(4000, 4000), (1500, 30_000), (30_000, 1500)])
@pytest.mark.parametrize("classifier", [None, LogisticRegression()])
def test_the_ratio_of_two_normals_whatever_the_sizes(sizes, classifier):
    rng, z = np.random.default_rng(0), np.linspace(-0.7, 1.7, 25)
    ratio = DensityRatio(classifier, random_state=0).fit(rng.normal(1, 1, sizes[0]), rng.normal(0, 1, sizes[1]))
    assert np.abs(ratio.log_ratio(z) - (z - 0.5)).mean() < 0.07


def test_a_banana_is_scored_and_drawn():
    rng = np.random.default_rng(0)
    first = rng.normal(5, 1, 7000)
    z = np.column_stack([first, rng.normal((first - 5) ** 2, 0.5)])
    density = RatioDensity(random_state=0).fit(z[:5000])
    exact = stats.norm.logpdf(first, 5) + stats.norm.logpdf(z[:, 1], (first - 5) ** 2, 0.5)
    assert density.score(z[5000:]) == pytest.approx(exact[5000:].mean(), abs=0.04)
    draws = density.sample(5000, random_state=0)
    assert stats.kstest(draws[:, 1] - (draws[:, 0] - 5) ** 2, stats.norm(0, 0.5).cdf).statistic < 0.04


@pytest.mark.parametrize("classifier", [None, LogisticRegression()])
def test_the_density_integrates_to_one(classifier):
    z, grid = np.random.default_rng(0).gamma(3, size=1000), np.linspace(-10, 40, 5001)
    density = np.exp(RatioDensity(classifier, random_state=0).fit(z).score_samples(grid))
    assert np.trapezoid(density, grid) == pytest.approx(1, abs=2e-3)
