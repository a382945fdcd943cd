"""Labels and masks mean the same in every container, and are never passed over."""

from collections import namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from scipy import stats
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.preprocessing import StandardScaler

from sktre import CalibratedRatio, FailedRunsWarning, Pipeline, Prior, TelescopingRatioEstimator, diagnostics

PRIOR = Prior({"a": stats.norm(), "b": stats.norm()})
THETA = PRIOR.sample(1500, random_state=0)
X = np.random.default_rng(0).normal(THETA, 0.5)
X_OBS, EXACT_MEAN = [1.0, -1.0], [0.8, -0.8]


def telescope():
    return TelescopingRatioEstimator(PRIOR, random_state=0)


def scaled():
    return Pipeline([("scale", StandardScaler()), ("posterior", CalibratedRatio(telescope()))])


@pytest.fixture(scope="module", params=[telescope, scaled])
def named(request):
    return request.param().fit(THETA, pd.DataFrame(X, columns=["u", "v"]))


@pytest.mark.parametrize("make", [telescope, scaled, lambda: CalibratedRatio(telescope())])
def test_rows_are_matched_by_their_labels(make):
    runs = [f"run {i}" for i in range(len(X))]
    theta = pd.DataFrame(THETA, runs, PRIOR.names)
    shuffled = pd.DataFrame(X, runs).sample(frac=1, random_state=0)
    model = make().fit(theta, shuffled)
    assert model.predict([X_OBS])[0] == pytest.approx(EXACT_MEAN, abs=0.1)
    assert model.score(theta, shuffled) == pytest.approx(model.score(THETA, X))
    assert model.log_prob(theta, shuffled) == pytest.approx(model.log_prob(THETA, X))
    assert diagnostics.ranks(model, theta, shuffled, n_samples=5) == pytest.approx(
        diagnostics.ranks(model, THETA, X, n_samples=5)
    )


@pytest.mark.parametrize("make", [telescope, scaled])
def test_row_numbers_in_another_order_are_refused_as_ambiguous(make):
    with pytest.raises(ValueError, match=r"x\.loc\[theta\.index\].*reset_index"):
        make().fit(pd.DataFrame(THETA), pd.DataFrame(X).sample(frac=1, random_state=0))


@pytest.mark.parametrize(
    "x_obs",
    [
        pl.DataFrame({"v": [-1.0], "u": [1.0]}),
        xr.DataArray([-1.0, 1.0], coords={"column": ["v", "u"]}),
        xr.DataArray([[-1.0, 1.0]], dims=["row", "column"], coords={"column": ["v", "u"]}),
        xr.Dataset({"v": ("row", [-1.0]), "u": ("row", [1.0])}),
        np.array([(-1.0, 1.0)], [("v", float), ("u", float)]),
        namedtuple("Row", "v u")(-1, 1),
        [{"v": -1, "u": 1}],
    ],
    ids=["polars", "xarray row", "xarray table", "xarray dataset", "structured", "named tuple", "records"],
)
def test_columns_are_matched_by_name_in_every_container(named, x_obs):
    assert np.array_equal(named.sample(x_obs, 5, random_state=0), named.sample(X_OBS, 5, random_state=0))


@pytest.mark.parametrize("labels", [[2020, 2021], [0, 1], [1, 0], list(pd.date_range("2020", periods=2))])
def test_labels_need_not_be_text(labels):
    x = pd.DataFrame(X, columns=labels)
    model = telescope().fit(pl.DataFrame({"b": THETA[:, 1], "a": THETA[:, 0]}), x)
    assert model.predict(pd.DataFrame([X_OBS], columns=labels)[labels[::-1]])[0] == pytest.approx(EXACT_MEAN, abs=0.1)
    assert model.predict([X_OBS])[0] == pytest.approx(EXACT_MEAN, abs=0.1)


@pytest.mark.parametrize("container", ["xarray", "a table per run"])
def test_the_channels_within_a_row_are_matched_by_name(container):
    values = np.random.default_rng(0).normal(THETA[:, None], 0.5 * 2**0.5, (len(THETA), 2, 2))
    x_obs = pd.DataFrame({"v": [-1.0, -1.0], "u": [1.0, 1.0]}).rename_axis(index="time", columns="channel")
    if container == "xarray":
        x = xr.DataArray(values, dims=["run", "time", "channel"], coords={"channel": ["u", "v"]})
        x_obs = xr.DataArray(x_obs).T
    else:
        x = [pd.DataFrame(row, columns=["u", "v"]) for row in values]
        x[1::2] = [table[["v", "u"]] for table in x[1::2]]
    table = CalibratedRatio(telescope()).fit(THETA, x).describe(x_obs)
    assert table["mean"].to_list() == pytest.approx(EXACT_MEAN, abs=0.1)


@pytest.mark.parametrize(
    "masked",
    [
        lambda x, mask: list(np.ma.array(x, mask=mask)),
        lambda x, mask: dict(zip("uv", np.ma.array(x, mask=mask).T, strict=True)),
        lambda x, mask: pl.DataFrame(np.where(mask, np.nan, x)).fill_nan(None),
    ],
    ids=["rows", "columns", "polars"],
)
def test_a_masked_value_is_a_failed_run(masked):
    mask = np.zeros((200, 2), bool)
    mask[:7, 0] = True
    with pytest.warns(FailedRunsWarning, match="7 of the 200"):
        telescope().fit(THETA[:200], masked(np.where(mask, -999, X[:200]), mask))


@pytest.mark.parametrize("make", [telescope, scaled])
def test_theta_is_not_taken_for_x(make):
    x = np.random.default_rng(0).normal(THETA, 1)
    with pytest.raises(ValueError, match="like the simulations' theta"):
        cross_val_predict(make(), THETA, x, cv=2)
    with pytest.raises(ValueError, match="like the simulations' theta"):
        cross_val_score(make(), THETA, x, cv=2, scoring="r2", error_score="raise")


def test_observations_of_any_kind_are_not_taken_for_theta(named):
    grid = np.stack(np.meshgrid(*[np.linspace(-2, 2, 15)] * 2), axis=-1).reshape(-1, 2)
    for x in X, grid, np.ones((300, 2)), X / 2:
        assert np.abs(named.predict(x) - 0.8 * x).mean() < 0.06


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda model: telescope().fit(THETA / 3, X), "proposal=.*count any data behind it twice"),
        (lambda model: model.sample_pooled([[0, 1], [np.nan, 1]]), "biases the answer.*Code a failure as a value"),
        (lambda model: telescope().fit(THETA, np.where([True, False], np.nan, X)), "has a gap.*imputer"),
        (lambda model: scaled().fit(THETA, np.where(THETA.argsort(), np.nan, X)), "has a gap.*imputer"),
        (lambda model: telescope().fit(THETA, X + 1j), "real and the imaginary parts"),
    ],
)
def test_a_refusal_gives_advice_that_helps(named, call, advice):
    with pytest.raises(ValueError, match=advice):
        call(named)
