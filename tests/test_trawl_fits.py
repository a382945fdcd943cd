"""From a series to its parameters: units, counts, gaps and other lengths."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.frozen import FrozenEstimator

from sktre import CalibratedRatio, Pipeline, Prior, TelescopingRatioEstimator, diagnostics, plots
from sktre.summaries import SeriesSummary
from sktre.trawl import TrawlSimulator, fit_trawl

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


def test_counts_stay_counts_and_gaps_stay_open():
    theta = np.array([0.2, 4, 0.3])
    series = TrawlSimulator("exponential", "negative_binomial", 900).simulate([theta], random_state=0)[0].astype(float)
    series[np.random.default_rng(0).random(900) < 0.5] = np.nan
    model = fit_trawl(pd.Series(series).astype("Int64"), acf="exponential", n_simulations=3000, random_state=0)
    assert holds(model, series, theta)
    assert model.predict_interval([series])[0, 0, 1] < 0.32  # closing the gaps would nearly double the rate
    simulated = diagnostics.posterior_predictive(model, series, n_samples=3, random_state=0)
    assert np.nanmax(simulated % 1) == 0
    assert np.isfinite(
        plots.SeriesDisplay.from_estimator(model, series, n_samples=20).ax_[0].lines[1].get_ydata()
    ).all()


@pytest.mark.parametrize(
    ("series", "options", "message"),
    [
        (np.ones(100), {}, "not all be equal"),
        (np.sin(np.arange(100)), {"marginal": "poisson"}, "needs counts"),
        (np.sin(np.arange(100)), {"marginal": "gamma"}, "below zero"),
        (np.sin(np.arange(100)), {"marginal": "nig"}, "scale_free_nig"),
        (np.sin(np.arange(100)), {"prior": {"sigma": stats.expon()}}, "sigma"),
        (pd.Series(np.arange(100), pd.date_range("2020", periods=101).delete(9)), {}, "asfreq"),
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
