import pickle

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


def linear(lags, reach):
    return np.maximum(1 - lags / reach, 0)


# Each autocorrelation with its parameters and its formula, and each marginal with its law by another route.
ACFS = [
    ("exponential", [0.3], lambda h: np.exp(-0.3 * h)),
    ("sup_ig", [4, 2], lambda h: np.exp(2 * (1 - np.sqrt(1 + h / 8)))),
    ("gamma", [2, 0.3], lambda h: (1 + h / 2) ** -0.3),
    (linear, [6], lambda h: max(1 - h / 6, 0)),
]
MARGINALS = [
    ("gaussian", [3, 2], stats.norm(3, 2)),
    ("poisson", [2.5], stats.poisson(2.5)),
    ("poisson", [1e6], stats.poisson(1e6)),
    ("negative_binomial", [3, 0.2], stats.nbinom(3, 0.2)),
    ("gamma", [0.4, 1e-20], stats.gamma(0.4, scale=1e-20)),
    ("gamma", [60, 2], stats.gamma(60, scale=2)),
    ("inverse_gaussian", [2, 3], stats.invgauss(2 / 3, scale=3)),
    ("variance_gamma", [1, 2**0.5, 0.5**0.5, 0], stats.laplace(1)),
    ("variance_gamma", [0, 5, 0.4, -0.6], None),
    ("nig", [0.5, 1.2, 2], None),
    ("scale_free_nig", [0.75e9, 0.625e9, 5**-0.5, 0.6], stats.norminvgauss(5, 3, scale=1e9)),
]


@pytest.mark.parametrize("method", ["jumps", "slices"])
@pytest.mark.parametrize(("acf", "marginal"), [(ACFS[(i + j) % 4], m) for i, m in enumerate(MARGINALS) for j in (0, 2)])
def test_law_and_autocorrelation_at_the_first_middle_and_last_time(method, acf, marginal):
    simulator, theta = TrawlSimulator(acf[0], marginal[0], 15, method=method, time_step=0.5), acf[1] + marginal[1]
    x, law = simulator.simulate(np.tile(theta, (2000, 1)), random_state=0), marginal[2] or simulator.marginal_law(theta)
    assert simulator.marginal_law(theta).stats("mvsk") == pytest.approx(law.stats("mvsk"))
    assert x.min() >= law.support()[0]
    assert (x.dtype.kind == "i") == hasattr(law.dist, "pmf")
    reference = law.rvs(30_000, random_state=0)
    for t in 0, 7, 14:
        assert stats.ks_2samp(x[:, t], reference, method="asymp").pvalue > 1e-4
    for t, lag in (0, 1), (7, 3), (13, 1), (0, 14):
        rho, changes = acf[2](lag / 2), (x[:, t + lag] - x[:, t]) ** 2 / (2 * law.var())
        assert simulator.autocorrelation(theta, lag / 2) == pytest.approx(rho)
        error = np.sqrt((law.stats("k") * (1 - rho) / 2 + 2 * (1 - rho) ** 2 + 1e-12) / len(x))
        assert changes.mean() == pytest.approx(1 - rho, abs=4 * error)


@pytest.mark.parametrize("marginal", ["variance_gamma", "scale_free_nig"])
@pytest.mark.parametrize(("tail", "skew"), [(0.6, -0.5), (0.03, 0.9)])
def test_the_shaped_laws_have_their_mean_and_sd_and_a_density(marginal, tail, skew):
    law, grid = TrawlSimulator("exponential", marginal).marginal_law([1, 3, 2, tail, skew]), np.linspace(-27, 23, 2001)
    density = law.pdf(grid)
    assert [np.trapezoid(density * grid**k, grid) for k in range(3)] == pytest.approx([1, 3, 13], abs=2e-3)
    assert law.cdf(4) == pytest.approx(np.trapezoid(density[:1241], grid[:1241]), abs=1e-3)


def test_an_autocorrelation_that_no_trawl_has_is_refused():
    simulator = TrawlSimulator(lambda lags, rate: np.exp(-rate * lags**2), "poisson", 20)
    assert pickle.loads(pickle.dumps(simulator)).parameter_names == ["acf_rate", "rate"]
    with pytest.raises(ValueError, match="convex"):
        simulator.simulate([[0.1, 1]])


@pytest.mark.parametrize(
    "theta",
    [[15, 15, 0, 1, 5], [1, 2.2, 0, 0.01, 3], [1, 2.2, 0, 8, 5], [32, 10, 0, 100, -5], [10, 20, 0, 1, 50]],
    ids=["published", "tiny and brief", "busy", "huge and slow", "strong tilt"],
)
def test_jumps_and_slices_have_the_same_summaries(theta):
    rows, summary = np.tile(theta, (1500, 1)), SeriesSummary(increments=True)
    jumps, slices = (
        summary.transform(TrawlSimulator(length=60, method=method).simulate(rows, random_state=seed))[:, 2:]
        for seed, method in enumerate(["jumps", "slices"])
    )
    varies = np.vstack([jumps, slices]).std(axis=0) > 0  # a nearly normal series has no large steps
    jumps, slices = jumps[:, varies], slices[:, varies]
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


def mean_covariance(rho, window, lag):
    """Of two means over a window, `lag` steps apart: ρ under a triangle."""
    offsets = np.linspace(-window, window, 4001)
    return np.average(rho(np.abs(lag + offsets)), weights=window - np.abs(offsets) + 1e-300)


@pytest.mark.parametrize("method", ["jumps", "slices"])
@pytest.mark.parametrize(
    ("marginal", "values", "cycle", "window", "noise"),
    [
        ("gaussian", [3, 2], [], 1, 0),
        ("poisson", [300], [], 1, 0),
        ("negative_binomial", [3, 0.2], [], 0, 0.5),
        ("gamma", [2, 3], [], 1.7, 0.3),
        ("gaussian", [3, 2], [3, 1], 2, 0),
        ("scale_free_nig", [5, 2, 0.4, 0.8], [4, 0.8], 0, 0),
        ("variance_gamma", [5, 2, 0.4, 0.8], [2.5, 0.6], 1, 0.3),
    ],
)
def test_measured_and_periodic_series_have_their_mean_and_covariance(method, marginal, values, cycle, window, noise):
    settings = {"method": method, "periodic": bool(cycle), "window": window, "noise": noise, "time_step": 0.5}
    simulator = TrawlSimulator("gamma", marginal, 13 if method == "jumps" else 5, **settings)
    theta = [1.5, 0.7, *cycle, *values]
    period, swing = cycle or (1, 0)

    def rho(steps):
        return (1 + steps / 3) ** -0.7 * (1 - swing + swing * np.cos(np.pi * steps / period))

    law = TrawlSimulator("gamma", marginal).marginal_law([1, 1, *values])
    z = (
        simulator.simulate(np.tile(theta, (2500 if method == "jumps" else 500, 1)), random_state=0) - law.mean()
    ) / law.std()
    exact = np.array([mean_covariance(rho, window, lag) + noise**2 * (lag == 0) for lag in range(z.shape[1])])
    assert simulator.autocorrelation(theta, [0.5, 2])[0] == pytest.approx(rho(np.array([1, 4])))
    assert simulator.processes(theta)[0].covariance(len(exact)) == pytest.approx(exact, abs=0.004)
    assert (np.abs(z.mean(axis=0)) < 4 * stats.sem(z)).all()
    for first, lag in (0, 1), (0, 4), (2, 1), (2, 2), (0, len(exact) - 1):
        halved_changes = (z[:, first + lag] - z[:, first]) ** 2 / 2
        assert halved_changes.mean() == pytest.approx(exact[0] - exact[lag], abs=4 * stats.sem(halved_changes))
    assert (np.abs((z**2).mean(axis=0) - exact[0]) < 4 * stats.sem(z**2)).all()


def test_a_cycle_scales_the_skewness_by_the_third_moment_of_its_weight():
    simulator = TrawlSimulator("exponential", "scale_free_nig", 200_000, periodic=True)
    skewness = stats.skew(simulator.simulate([[0.5, 7, 0.8, 0, 1, 0.4, 0.7]], random_state=0).reshape(50, -1), axis=1)
    plain = TrawlSimulator("exponential", "scale_free_nig").marginal_law([0.5, 0, 1, 0.4, 0.7]).stats("s")
    assert skewness.mean() == pytest.approx(plain * 0.2**0.5 * (0.2 + 3 * 0.8), abs=4 * stats.sem(skewness))


def test_a_measurement_is_a_number_a_distribution_or_a_column():
    drawn = TrawlSimulator("exponential", "gaussian", 4000, window=1, noise=stats.uniform(1, 2))
    assert drawn.parameter_names == ["lambda", "mean", "sd"]
    assert drawn.for_columns(4).parameter_names == ["lambda", "mean", "sd", "noise"]
    noise = np.diff(drawn.simulate(np.tile([1e-6, 0, 1], (200, 1)), random_state=0)).std(axis=1) / 2**0.5
    assert stats.kstest(noise, stats.uniform(1, 2).cdf).pvalue > 1e-3
    for settings, message in [
        ({"window": -1}, "window must be"),
        ({"noise": "some"}, "noise must be"),
        ({"noise": stats.norm()}, "noise must be"),
        ({"periodic": 12}, "True or False"),
        ({"periodic": True, "marginal": "poisson"}, "below zero"),
    ]:
        with pytest.raises(ValueError, match=message):
            TrawlSimulator(**settings).check_settings()
