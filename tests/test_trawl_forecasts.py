"""Forecasts and filled gaps against their exact laws, and the times that they are for."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, stats

from sktre.data.times import Timeline, on_grid
from sktre.plots import ForecastDisplay
from sktre.trawl import TrawlSimulator, fit_trawl, forecast, impute
from sktre.trawl.analogues import draw_missing
from sktre.trawl.marginals import MARGINALS


def draws(simulator, theta, series):
    missing = int(np.isnan(series).sum())
    rng = np.random.default_rng(0)
    return draw_missing(simulator.processes([theta] * 64), series, 60, rng, missing).reshape(-1, missing)


@pytest.mark.parametrize(
    ("settings", "theta"),
    [({}, [1, 0.25, 10, 2]), ({"noise": 0.7, "window": 1}, [5, 1, 10, 2]), ({"periodic": True}, [30, 1, 9, 0.9, 0, 1])],
)
def test_a_gaussian_trawl_gets_its_conditional_normal(settings, theta):
    simulator = TrawlSimulator(
        "gamma", "gaussian", 400, gaps=[0, 90, 92, *range(200, 215), *range(390, 400)], **settings
    )
    series = simulator.simulate([theta], random_state=0)[0]
    seen = ~np.isnan(series)
    covariance = theta[-1] ** 2 * linalg.toeplitz(simulator.processes(theta)[0].covariance(400))
    weights = np.linalg.solve(covariance[seen][:, seen], covariance[seen][:, ~seen])
    exact = covariance[~seen][:, ~seen] - covariance[~seen][:, seen] @ weights
    sd = np.diag(exact) ** 0.5
    drawn = draws(simulator, theta, series)
    assert np.abs((drawn.mean(axis=0) - theta[-2] - (series[seen] - theta[-2]) @ weights) / sd).max() < 0.07
    assert np.abs((np.cov(drawn.T) - exact) / np.outer(sd, sd)).max() < 0.09


@pytest.mark.parametrize("last", [0, 3, 9])
def test_poisson_counts_are_thinned_and_topped_up(last):
    series = np.r_[np.random.default_rng(0).poisson(3, 50), last, np.nan, np.nan, np.nan]
    drawn = draws(TrawlSimulator("exponential", "poisson"), [0.3, 3], series)
    counts = np.arange(30)
    for ahead, values in enumerate(drawn.T, 1):
        rho = np.exp(-0.3 * ahead)
        exact = np.convolve(stats.binom.pmf(counts, last, rho), stats.poisson.pmf(counts, 3 * (1 - rho)))[:30]
        assert np.abs((values[:, None] <= counts).mean(axis=0) - exact.cumsum()).max() < 0.035


@pytest.mark.parametrize("marginal", MARGINALS)
def test_a_far_forecast_has_the_marginal_law(marginal):
    simulator = TrawlSimulator("exponential", marginal, 60, gaps=list(range(40, 60)))
    theta = [0.7] * len(simulator.parameter_names)
    drawn = draws(simulator, theta, simulator.simulate([theta], random_state=0)[0])
    law = simulator.marginal_law(theta)
    assert drawn.min() >= law.support()[0]
    assert stats.ks_2samp(drawn[:, -1].round(3), law.rvs(20_000, random_state=0).round(3)).statistic < 0.04


def test_paths_have_dates_and_keep_what_was_seen():
    counts = TrawlSimulator("exponential", "poisson", 330).simulate([[0.2, 8]], random_state=0)[0]
    series = pd.Series(counts, pd.date_range("1990-01-31", periods=330, freq="ME"))
    series = series.drop(series.index[[40, 41, 200]])
    model = fit_trawl(series[:300], acf="exponential", n_simulations=1500, random_state=0)

    paths = forecast(model, series, 2, random_state=0)
    assert list(paths.columns) == list(pd.to_datetime(["2017-07-31", "2017-08-31"]))
    assert paths.iloc[:, 0].mean() == pytest.approx(8 + np.exp(-0.2) * (counts[-1] - 8), abs=0.4)
    padded = np.append(series.asfreq("ME"), np.nan)
    assert np.array_equal(forecast(model, padded, 2, random_state=0), paths)

    filled = impute(model, series, 50, random_state=0)
    assert filled.shape == (50, 330)
    assert (filled[series.index] == series).all(axis=None)
    assert list(np.flatnonzero(filled.std())) == [40, 41, 200]
    assert filled.to_numpy().dtype.kind == "i"
    for steps in 0, 5:
        assert ForecastDisplay.from_estimator(model, series, steps, n_samples=20).ax_.get_ylabel() == "count"
    with pytest.raises(ValueError, match="needs at least 303 values"):
        forecast(model, series[:100], 2)


GRIDS = [
    pd.date_range("2021-03-01", periods=60, freq=step, tz=zone)
    for step in ("7min", "6h", "D", "W", "4W", "MS", "ME", "QS", "YE")
    for zone in (None, "Europe/Berlin")
]
GRIDS += [
    pd.period_range("2001", periods=60, freq="Q"),
    pd.Index(range(1900, 2020, 2)),
    pd.Index(np.arange(60) / 4, name="t"),
]


@pytest.mark.parametrize("grid", GRIDS, ids=lambda grid: f"{grid.dtype} {getattr(grid, 'freqstr', '')}")
def test_skipped_times_are_gaps_and_later_ones_continue_the_grid(grid):
    kept = np.delete(np.arange(55), [3, 4, 20, 40])
    timeline = Timeline.of(grid[kept])
    assert list(timeline.positions) == list(kept)
    assert list(timeline.labels(np.arange(60))) == list(grid)


@given(
    st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d %b %Y", "%d-%b-%y"]),
    st.sampled_from(["D", "MS"]),
)
def test_dates_as_text_in_any_order_give_the_same_series(spelling, step):
    series = pd.Series(np.arange(40.0), pd.date_range("2020-01-01", periods=40, freq=step)).drop(
        pd.Timestamp("2020-02-01")
    )
    as_text = series.set_axis(series.index.strftime(spelling))
    assert np.array_equal(on_grid(as_text[::-1]), series.asfreq(step), equal_nan=True)


def test_labels_and_shuffled_row_numbers_say_nothing_of_time():
    values = np.arange(4.0)
    for index in list("abcd"), [3, 2, 1, 0], [0, 1, 0, 1]:
        assert np.array_equal(on_grid(pd.Series(values, index)), values)
    with pytest.raises(ValueError, match="several values for 2020-01-01"):
        on_grid(pd.Series(values, pd.to_datetime(["2020-01-01"] * 2 + ["2020-01-02", "2020-01-03"])))
    with pytest.warns(UserWarning, match="2 steps that the series' index skips"):
        assert len(on_grid(pd.Series(values, [0, 1, 4, 5]))) == 6
    hours = pd.date_range("2020", periods=50, freq="h")
    with pytest.raises(ValueError, match="as at 2020-01-01 10:30"):
        on_grid(pd.Series(0.0, hours.insert(11, pd.Timestamp("2020-01-01 10:30"))))


MONTHS = pd.date_range("1960-01-01", periods=160, freq="MS")
SPELLED = {
    "two digits": MONTHS.strftime("%d/%m/%y"),
    "month names": MONTHS.strftime("%b %Y"),
    "integers": MONTHS.strftime("%Y%m").astype(int),
    "quarters": pd.period_range("1940", periods=160, freq="Q").astype(str),
    "offsets": pd.date_range("2020", periods=160, tz="America/New_York").astype(str),
    "hours": pd.date_range("2020-10-30", periods=160, freq="h", tz="America/New_York").astype(str),
    "years": pd.Index(np.arange(1850, 2010)),
    "one site": pd.MultiIndex.from_product([["a"], MONTHS]),
}


@pytest.mark.parametrize("name", SPELLED)
def test_times_are_read_from_an_index_or_a_column_newest_first(name):
    expected = np.where(np.arange(160) == 7, np.nan, np.sin(np.arange(160)))
    series = pd.Series(expected, SPELLED[name]).dropna()[::-1]
    assert np.array_equal(on_grid(series), expected, equal_nan=True)
    if name != "one site":
        table = series.rename_axis("when").reset_index().reset_index()
        assert np.array_equal(on_grid(table), expected, equal_nan=True)
