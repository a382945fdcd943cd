import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from sktre.summaries import SeriesSummary

SERIES = signal.lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=(3, 20_000)))


def features(x, increments=True):
    return SeriesSummary(increments=increments).set_output(transform="pandas").transform(x)


def test_features_of_an_autoregression_match_its_theory():
    table = features(SERIES).mean()
    assert table["log_sd"] == pytest.approx(-np.log(1 - 0.8**2) / 2, abs=0.02)
    assert table["kurtosis"] == pytest.approx(np.log(3), abs=0.04)
    assert [table[f"variogram_{lag}"] for lag in (1, 4)] == pytest.approx(np.log(1 - 0.8 ** np.array([1, 4])), abs=0.04)


@given(st.integers(-20, 20), st.floats(-1e4, 1e4))
def test_only_location_and_scale_follow_the_units(power, shift):
    unit, x = 10.0**power, SERIES[:, :300]
    plain, moved = features(x), features((x + shift) * unit)
    moved[["mean", "median"]] = moved[["mean", "median"]] / unit - shift
    moved[["log_sd", "log_spread"]] -= np.log(unit)
    assert moved.to_numpy() == pytest.approx(plain.to_numpy(), abs=1e-4)


def test_tables_lists_and_unequal_lengths_agree():
    expected = features(SERIES[:, :100]).to_numpy()
    assert features(pd.DataFrame(SERIES[:, :100])).to_numpy() == pytest.approx(expected)
    assert features([SERIES[0, :100], SERIES[1, :57], list(SERIES[2, :100])]).to_numpy()[::2] == pytest.approx(
        expected[::2], abs=1e-5
    )


def test_constant_and_tied_series_stay_finite():
    assert np.isfinite(features([[3] * 50, [0] * 49 + [1], [0, 1] * 25]).to_numpy()).all()


@pytest.mark.parametrize("x", [np.zeros((2, 5)), np.zeros(100), np.zeros((2, 50, 3))])
def test_what_is_not_a_table_of_series_is_refused(x):
    with pytest.raises(ValueError, match="series"):
        features(x)


def test_a_failed_run_gives_a_row_of_nan():
    x = SERIES[:, :100].copy()
    x[1, 40], x[2, 5:] = np.inf, np.nan
    assert np.isnan(features(x).to_numpy()).all(axis=1).tolist() == [False, True, True]


def test_gaps_keep_their_place_in_time():
    x = np.where(np.random.default_rng(1).random(SERIES.shape) < 0.5, np.nan, SERIES)
    table = features(x).mean()
    assert [table[f"variogram_{lag}"] for lag in (1, 4)] == pytest.approx(np.log(1 - 0.8 ** np.array([1, 4])), abs=0.05)
    assert table["gaps"] == pytest.approx(0.4, abs=0.01)
    x[:, ::2] = np.nan  # no pair at lag 1
    assert np.isfinite(features(x).to_numpy()).all()


@given(st.integers(0, 30), st.integers(0, 30))
def test_padding_changes_nothing(before, after):
    padded = np.pad(SERIES[:, :100], ((0, 0), (before, after)), constant_values=np.nan)
    assert np.array_equal(features(padded), features(SERIES[:, :100]))


def test_the_default_features_lead_the_full_set():
    default, full = features(SERIES, increments=False), features(SERIES)
    assert default.shape[1] < full.shape[1]
    pd.testing.assert_frame_equal(default, full.iloc[:, : default.shape[1]])
