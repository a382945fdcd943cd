import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sktre.summaries import SeriesSummary
from sktre.trawl import TrawlSimulator
from sktre.trawl.slices import slice_areas


@given(st.floats(0.5, 50), st.floats(0.1, 50), st.integers(2, 40))
def test_the_slices_seen_at_any_time_have_area_one(gamma, eta, n):
    rho = TrawlSimulator().autocorrelation([gamma, eta, 0, 1, 0], np.arange(n))[0]
    edge, interior = slice_areas(rho)
    for t in range(n):
        inner = sum(interior[last - first] for first in range(1, t + 1) for last in range(t, n - 1))
        assert inner + edge[t:].sum() + edge[n - 1 - t :].sum() + rho[-1] == pytest.approx(1)


def test_the_published_nig_has_its_mean_sd_and_skewness():
    mean, variance, skewness = TrawlSimulator().marginal_law([10, 10, 0.3, 1, 2]).stats("mvs")
    assert (mean, variance, skewness) == pytest.approx((0.3, 1, 3.06), abs=0.005)


@pytest.mark.parametrize(
    ("simulator", "theta", "message"),
    [
        (TrawlSimulator(), [10, 10, 0, -1, 0], "sigma must be positive"),
        (TrawlSimulator(acf="linear"), [10, 10, 0, 1, 0], "acf must be one of"),
        (TrawlSimulator(length=(100, 50)), [10, 10, 0, 1, 0], "shortest, longest"),
        (TrawlSimulator(length=10**6, method="slices"), [10, 10, 0, 1, 0], "at most 20,000"),
        (TrawlSimulator(), [10, 10, 0], "shape"),
    ],
)
def test_bad_input_is_refused(simulator, theta, message):
    with pytest.raises(ValueError, match=message):
        simulator.simulate([theta])


@pytest.mark.parametrize("method", ["jumps", "slices"])
@pytest.mark.parametrize("theta", [[12, 18, 0.5, 1.2, 2], [2, 1, -3, 0.8, -4], [3, 9, 0, 5, 0]])
def test_law_and_autocorrelation_at_the_first_middle_and_last_time(method, theta):
    simulator, times = TrawlSimulator(length=21, method=method), [0, 10, 20]
    x, law = simulator.simulate(np.tile(theta, (3000, 1)), random_state=0), simulator.marginal_law(theta)
    reference = law.rvs(100_000, random_state=0)
    for t in times:
        assert stats.ks_2samp(x[:, t], reference).pvalue > 1e-3
    for t, lag in (0, 1), (10, 3), (19, 1), (0, 20):
        products = (x[:, t] - law.mean()) * (x[:, t + lag] - law.mean()) / law.var()
        rho = simulator.autocorrelation(theta, lag).item()
        error = np.sqrt((law.stats("k") * rho + 1 + rho**2) / len(x))
        assert products.mean() == pytest.approx(rho, abs=4 * error)


@pytest.mark.parametrize(
    "theta",
    [[15, 15, 0, 1, 5], [1, 2.2, 0, 0.01, 3], [1, 2.2, 0, 8, 5], [32, 10, 0, 100, -5], [10, 20, 0, 1, 50]],
    ids=["published", "tiny and brief", "busy", "huge and slow", "strong tilt"],
)
def test_jumps_and_slices_have_the_same_summaries(theta):
    rows, summary = np.tile(theta, (1500, 1)), SeriesSummary(increments=True)
    jumps, slices = (
        summary.transform(TrawlSimulator(length=60, method=method).simulate(rows, random_state=seed))[:, 1:]
        for seed, method in enumerate(["jumps", "slices"])
    )
    assert stats.ttest_ind(jumps, slices).pvalue.min() * jumps.shape[1] > 1e-3


@pytest.mark.parametrize("sigma", [3, 8, 25])
def test_jumps_keep_the_skewness_of_nearly_normal_laws(sigma):
    simulator, theta = TrawlSimulator(length=200_000), [0.3, 2, 0, sigma, 5]
    blocks = (simulator.simulate([theta], random_state=0) / sigma).reshape(100, -1)
    skewness = stats.skew(blocks, axis=1)
    assert skewness.mean() == pytest.approx(simulator.marginal_law(theta).stats("s"), abs=4 * stats.sem(skewness))


@pytest.mark.parametrize("method", ["jumps", "slices"])
def test_the_corners_of_the_valid_range_give_finite_series(method):
    ends = [1e-12, 1, 1e12]
    theta = [[gamma, eta, 0, sigma, beta] for gamma in ends for eta in ends for sigma in ends for beta in (0, -1e12)]
    for length in 2, 50:
        assert np.isfinite(TrawlSimulator(length=length, method=method).simulate(theta, random_state=0)).all()


def test_a_range_of_lengths_gives_a_list_that_reaches_both_ends():
    series = TrawlSimulator(length=(10, 12)).simulate(np.ones((50, 5)), random_state=0)
    assert isinstance(series, list)
    assert {len(row) for row in series} == {10, 11, 12}
