"""From a series to its parameters: units, counts, gaps and other lengths."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.frozen import FrozenEstimator
from statsmodels.datasets import nile, sunspots

from sktre import (
    BeyondSimulationsError,
    CalibratedRatio,
    Pipeline,
    Prior,
    TelescopingRatioEstimator,
    UnusualObservationWarning,
    diagnostics,
    plots,
)
from sktre.summaries import SeriesSummary
from sktre.trawl import TrawlSimulator, compare_trawls, fit_trawl, forecast
from sktre.trawl.choice import marginals_to_try
from sktre.trawl.series import Series

PRIOR = Prior({"lambda": stats.uniform(0.2, 0.8), "mean": stats.norm(), "sd": stats.uniform(0.5, 1)})


def holds(model, series, theta):
    lower, upper = model.predict_interval([series], 0.99)[0].T
    return ((lower < theta) & (theta < upper)).all()


def test_parameters_come_out_in_the_series_units():
    theta = np.array([0.05, 3e-15, 2e-18, 0.5, 0.4])
    series = TrawlSimulator("exponential", "scale_free_nig", 600, time_step=6).simulate([theta], random_state=0)[0]
    model = fit_trawl(series, acf="exponential", time_step=6, n_simulations=3000, random_state=0)
    assert model.parameter_names_ == ["lambda", "mean", "sd", "tail", "skew"]
    assert holds(model, series, theta)
    assert model.describe(series).loc["sd", "sd"] < 0.15 * theta[2]
    assert model.describe(series).loc["rho(6)", "median"] == pytest.approx(np.exp(-0.3), abs=0.08)
    with pytest.raises(BeyondSimulationsError, match=r"does not suit.*\['sd'\]"):
        model.sample(theta[1] + (series - theta[1]) / 4)


def test_counts_stay_counts_and_gaps_stay_open():
    theta = np.array([0.2, 4, 0.3])
    series = TrawlSimulator("exponential", "negative_binomial", 900).simulate([theta], random_state=0)[0].astype(float)
    series[np.random.default_rng(0).random(900) < 0.5] = np.nan
    model = fit_trawl(pd.Series(series).astype("Int64"), acf="exponential", n_simulations=3000, random_state=0)
    assert holds(model, series, theta)
    assert model.predict_interval([series])[0, 0, 1] < 0.32  # closing the gaps would nearly double the rate
    simulated = diagnostics.posterior_predictive(model, series, n_samples=3, random_state=0)
    assert np.nanmax(simulated % 1) == 0
    autocorrelation, histogram = plots.SeriesDisplay.from_estimator(model, series, n_samples=20).ax_
    assert np.isfinite(autocorrelation.lines[1].get_ydata()).all()
    assert histogram.get_ylabel() == "probability"
    table = model.describe(series)
    assert table.columns.name == "negative_binomial"
    assert table.loc["mean", "5%"] < 4 * 0.7 / 0.3 < table.loc["mean", "95%"]


@pytest.mark.parametrize(("window", "noise", "found"), [(1, 0, "averaged"), (0, 0.5, "with noise")])
def test_the_measurement_is_found_and_the_parameters_are_the_underlying_trawls(window, noise, found):
    theta = np.array([0.4, 5, 2])
    series = TrawlSimulator("exponential", "gaussian", 1500, window=window, noise=noise).simulate([theta], 1)[0]
    options = {"acf": "exponential", "marginal": "gaussian", "n_simulations": 3000, "random_state": 0}
    model = fit_trawl(series, **options, with_measurement=not window)
    assert holds(model, series, theta if window else [*theta, 0.1, noise])
    assert model.describe(series).columns.name == f"gaussian, {found}"
    steps = np.diff(model.given(series).predictive(200, random_state=0)).std(axis=1)
    assert np.abs(steps / np.diff(series).std() - 1).mean() < 0.06


def test_a_cycle_that_the_model_lacks_is_named_in_lags():
    series = sunspots.load().data.set_index("YEAR")["SUNACTIVITY"]
    with pytest.warns(UnusualObservationWarning, match=r"autocorrelation is too \w+ for the model at lags \d+ to"):
        model = fit_trawl(series, acf="exponential", marginal="gaussian", n_simulations=1000, random_state=0)
    assert "autocorrelation" in diagnostics.check(model, x_obs=series, n_samples=50).verdict


def test_a_prior_that_the_posterior_presses_on_is_widened():
    series = TrawlSimulator("exponential", "gaussian", 1500, noise=1.2).simulate([[0.02, 0, 1]], random_state=0)[0]
    model = fit_trawl(series, acf="exponential", marginal="gaussian", window=0, n_simulations=3000, random_state=0)
    assert model["simulate"].noise.median() > stats.gamma(0.5, scale=0.4).median()
    assert holds(model, series, [0.02, 0, 1])


def test_a_table_of_other_scales_lengths_and_gaps_is_one_model():
    truths = {"small": [0.3, -1e-3, 1e-4], "large": [0.6, 4e6, 2e5]}
    x = TrawlSimulator("exponential", "gaussian", 700).simulate(list(truths.values()), random_state=0)
    table = pd.DataFrame(x.T, pd.date_range("2021-01-04", periods=700, name="day"), list(truths))
    table.iloc[:300, 0] = np.nan
    table = table[table.index.day_of_week < 5]
    options = {"acf": "exponential", "marginal": "gaussian", "window": 0, "noise": 0, "random_state": 0}
    model = pickle.loads(pickle.dumps(fit_trawl(table.reset_index(), **options, n_simulations=3000)))
    described = model.describe(table, 0.99)
    assert described.index.is_unique
    for name, theta in truths.items():
        rows = described.loc[name][:3]
        assert ((rows["0.5%"] < theta) & (theta < rows["99.5%"])).all()
        assert rows.loc["sd", "sd"] < 0.15 * theta[2]
    assert model.predict(table)[1] == pytest.approx(model.sample(table["large"], random_state=0).mean(axis=0), rel=0.03)
    paths = forecast(model, table["large"], 3, random_state=0)
    assert list(paths.columns) == list(table.index[-1] + pd.to_timedelta([1, 2, 3], unit="D"))
    assert paths.std().iloc[-1] == pytest.approx(2e5, rel=0.15)


@pytest.mark.parametrize(
    ("marginal", "values", "first"),
    [
        ("poisson", [0.2], "poisson"),
        ("poisson", [4000], "poisson"),
        ("negative_binomial", [0.5, 0.2], "negative_binomial"),
        ("negative_binomial", [8, 0.1], "negative_binomial"),
        ("gaussian", [20, 2.6], "scale_free_nig"),
        ("gaussian", [40_000, 3000], "scale_free_nig"),
        ("gamma", [3, 200], "scale_free_nig"),
    ],
)
def test_whole_numbers_are_counts_only_where_a_count_law_fits(marginal, values, first):
    series = TrawlSimulator("exponential", marginal, 1000).simulate([[0.3, *values]], random_state=0)[0]
    assert marginals_to_try(Series.read(series.round()))[0] == first


def test_the_nile_is_not_counted():
    assert marginals_to_try(Series.read(nile.load().data)) == ["scale_free_nig"]


def test_rival_trawls_are_told_apart():
    series = TrawlSimulator("exponential", "negative_binomial", 200).simulate([[0.7, 2, 0.3]], random_state=0)[0]
    table = compare_trawls(series, "exponential", ["poisson", "negative_binomial"], n_simulations=1000, random_state=0)
    assert list(table.columns) == ["probability", "log_bayes_factor", "error"]
    assert table.loc["negative_binomial", "probability"] > 0.95
    with pytest.raises(ValueError, match="at least two"):
        compare_trawls(series, "exponential", "poisson")


@pytest.mark.parametrize(
    ("series", "options", "message"),
    [
        (np.ones(100), {}, "not all be equal"),
        (np.sin(np.arange(100)), {"marginal": "poisson"}, "needs counts"),
        (np.sin(np.arange(100)), {"marginal": "gamma"}, "below zero"),
        (np.sin(np.arange(100)), {"marginal": "nig"}, "scale_free_nig"),
        (np.sin(np.arange(100)), {"prior": {"sigma": stats.expon()}}, "sigma"),
        (np.sin(np.arange(100)), {"window": -1}, "window must be"),
        (np.arange(100) % 7, {"marginal": "poisson", "periodic": True}, "below zero"),
        (pd.DataFrame({"a": np.sin(np.arange(100)), "b": 1}), {}, "column 'b' needs"),
        (pd.Series(np.sin(np.arange(100)), pd.to_datetime(np.arange(100) ** 1.5, unit="D")), {}, "even grid"),
    ],
)
def test_what_cannot_be_fitted_is_refused(series, options, message):
    with pytest.raises(ValueError, match=message):
        fit_trawl(series, **options)


def pipeline(length, estimator):
    simulator = TrawlSimulator("exponential", "gaussian", length, random_state=0)
    return Pipeline([("simulate", simulator), ("summarize", SeriesSummary()), ("posterior", estimator)])


def simulations(length, n=800):
    theta = PRIOR.sample(n, random_state=length)
    return theta, TrawlSimulator("exponential", "gaussian", length).simulate(theta, random_state=1)


def test_a_frozen_model_is_recalibrated_for_another_length():
    model = pipeline(200, TelescopingRatioEstimator(PRIOR, random_state=0)).fit(PRIOR.sample(5000, random_state=0))
    theta, x = simulations(100)
    for refusing in model, model[1:]:
        with pytest.raises(ValueError, match=r"length \[100\].*recalibrate"):
            refusing.sample(x[0])
    assert diagnostics.coverage(model[-1], theta, model[1].transform(x), n_samples=50).w1 > 0.15

    wrapped = CalibratedRatio(FrozenEstimator(model)).fit(*simulations(100, 2000))
    chained = pipeline(100, CalibratedRatio(FrozenEstimator(model[-1]))).fit(PRIOR.sample(2000, random_state=2))
    for recalibrated in wrapped, chained:
        assert diagnostics.coverage(recalibrated, theta, x, n_samples=50).w1 < 0.05
        recalibrated.sample(x[0])
        with pytest.raises(ValueError, match="length"):
            recalibrated.sample(np.tile(x[0], 2))


def test_one_model_serves_a_range_of_lengths_and_ignores_padding():
    model = pipeline((50, 400), TelescopingRatioEstimator(PRIOR, random_state=0)).fit(
        PRIOR.sample(8000, random_state=0)
    )
    for length in 70, 400:
        theta, x = simulations(length)
        assert diagnostics.coverage(model, theta, x, n_samples=50).w1 < 0.05
    padded = np.pad(x[:2], ((0, 0), (0, 300)), constant_values=np.nan)
    assert np.array_equal(model.log_prob(theta[:2], padded), model.log_prob(theta[:2], x[:2]))
