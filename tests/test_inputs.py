"""Data as users hold it gives the same result, and bad input a clear refusal."""

import pickle
import random
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from hard_cases import ESTIMATORS
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from known_posteriors import G, noisy
from scipy import stats
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import StandardScaler

from sktre import (
    CalibratedRatio,
    DensityRatio,
    GibbsNormalSampler,
    Pipeline,
    Prior,
    RatioDensity,
    RatioEstimator,
    TelescopingRatioEstimator,
)
from sktre.training.optimizer import AveragedMuon

PRIOR = Prior({"a": stats.randint(0, 50), "b": stats.randint(-9, 9)})
THETA = PRIOR.sample(300, random_state=0)
X = np.random.default_rng(0).poisson(THETA[:, [0, 1, 0]] + 10).astype(float)


def stack(prior=PRIOR):
    return Pipeline([("scale", StandardScaler()), ("posterior", ESTIMATORS["full stack"](prior))])


def results(make, theta, x, x_obs, theta_obs):
    model = make(PRIOR).fit(theta, x)
    return np.r_[model.sample(x_obs, 20, random_state=0).ravel(), model.log_prob(theta_obs, x_obs)]


def memory_mapped(array, path):
    np.save(path, array)
    return np.load(path, mmap_mode="r")


@pytest.mark.parametrize("make", [ESTIMATORS["telescope"], stack])
def test_every_container_gives_the_same_result(make, tmp_path):
    theta, x = THETA.copy(), X.copy()
    expected = results(make, theta, x, x[:1], theta[:4])
    assert np.array_equal(theta, THETA)
    assert np.array_equal(x, X)
    for convert in (
        np.ndarray.tolist,
        lambda a: a.astype(np.int16),
        lambda a: a.astype(np.float32, order="F"),
        lambda a: torch.tensor(a, dtype=torch.float32, requires_grad=True),
        lambda a: memory_mapped(a, tmp_path / f"{a.size}.npy"),
        lambda a: pd.DataFrame(a).astype("Int64"),
    ):
        assert results(make, *map(convert, (THETA, X, X[:1], THETA[:4]))) == pytest.approx(expected, abs=1e-6)

    theta, x = pd.DataFrame(THETA, columns=["a", "b"]), pd.DataFrame(X, columns=["u", "v", "w"])
    for x_obs in x.loc[:0, ["w", "u", "v"]], x.iloc[0, ::-1], dict(x.iloc[0, ::-1]), X[0]:
        assert results(make, theta[["b", "a"]], x, x_obs, theta.iloc[:4, ::-1]) == pytest.approx(expected, abs=1e-6)
    with pytest.raises(ValueError, match=r"missing: \['w'\], unexpected: \['z'\]"):
        results(make, theta, x, x[:1].rename(columns={"w": "z"}), theta)


@pytest.mark.parametrize(
    "prior", [PRIOR, torch.distributions.Uniform(torch.zeros(2), torch.ones(2))], ids=["scipy", "torch"]
)
def test_no_call_disturbs_the_global_generators_or_threads(prior):
    def state():
        numpy_state = pickle.dumps(np.random.get_state())  # noqa: NPY002
        return random.getstate(), numpy_state, torch.get_rng_state().tolist(), torch.get_num_threads()

    before, prior = state(), prior if isinstance(prior, Prior) else Prior(prior)
    theta = prior.sample(200)
    x = np.random.default_rng(0).normal(theta)
    for model in CalibratedRatio(TelescopingRatioEstimator(prior), cv=2), RatioEstimator(prior):
        model.fit(theta, x).describe(x[0])
        model.sample_pooled(x[:1], 10)
    assert state() == before


def test_threads_share_a_fitted_estimator():
    model = stack().fit(THETA, X)

    def work(seed):
        return np.r_[model.sample(X[seed], 300, random_state=seed).ravel(), model.log_prob(THETA[:50], X[seed])]

    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(work, range(16))), list(map(work, range(16))))


GOOD = G.pairs(3000, seed=0)


@pytest.mark.parametrize(
    ("options", "theta", "x", "message"),
    [
        ({}, 2 + 2 * GOOD[0], GOOD[1], "not drawn from the prior: 'theta'"),
        ({}, GOOD[1], GOOD[0], "swapped"),
        ({}, np.tile(GOOD[1], 3), GOOD[0], "swapped"),
        ({"prior": [stats.uniform()]}, *GOOD, r"outside the prior's support in rows \[.*on \[0, 1\]"),
        ({"prior": [stats.norm()] * 2}, np.hstack([GOOD[0], GOOD[1] / 1.25**0.5]), GOOD[1], "correlation"),
        ({"prior": PRIOR, "blocks": [["a"]]}, THETA, X, r"missing: \['b'\]"),
        ({"prior": PRIOR, "blocks": [["a", "b"], [0]]}, THETA, X, r"repeated: \['a'\]"),
        ({"prior": PRIOR, "blocks": [["a", "c"]]}, THETA, X, r"unknown: \['c'\]"),
        ({}, GOOD[0][:5], GOOD[1][:5], "at least 10"),
        ({}, GOOD[0], GOOD[1][:-1], "one row"),
        ({}, GOOD[0], GOOD[1] * np.nan, "All runs failed"),
        ({"learning_rate": 1e6}, *GOOD, "diverged"),
    ],
)
@pytest.mark.parametrize("wrap", [lambda inner: inner, CalibratedRatio], ids=["bare", "wrapped"])
def test_a_refused_fit_leaves_nothing_that_looks_fitted(options, theta, x, message, wrap):
    estimator = wrap(TelescopingRatioEstimator(**{"prior": G.prior, "random_state": 0, **options}))
    with pytest.raises((ValueError, RuntimeError), match=message):
        estimator.fit(theta, x)
    with pytest.raises(NotFittedError):
        estimator.sample(1.0)


@pytest.mark.parametrize("design", [stats.qmc.Sobol, stats.qmc.LatinHypercube])
def test_even_designs_pass(design):
    theta = stats.norm.ppf(design(1, rng=0).random(2048))
    estimator = ESTIMATORS["full stack"](G.prior).fit(theta, noisy(0.5)(theta, np.random.default_rng(0)))
    assert G.error(estimator.sample(1.0, 5000, random_state=0), 1.0) < 0.15


def test_ctrl_c_reaches_the_caller_and_the_earlier_fit_stays(monkeypatch):
    model = stack().fit(THETA, X)
    before = model.log_prob(THETA, X)

    def interrupt(self, closure):
        raise KeyboardInterrupt

    monkeypatch.setattr(AveragedMuon, "step", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(THETA, 3 * X)
    assert np.array_equal(model.log_prob(THETA, X), before)


def test_a_request_beyond_memory_is_refused_at_once(fitted_g):
    for call in (
        lambda: fitted_g.sample(1.0, 10**9),
        lambda: fitted_g.sample_batch(np.ones(10**5), 10**5),
        lambda: G.prior.sample(10**10),
    ):
        with pytest.raises(ValueError, match="the limit is"):
            call()


DTYPES = st.one_of(
    hnp.floating_dtypes(),
    hnp.integer_dtypes(),
    hnp.boolean_dtypes(),
    hnp.complex_number_dtypes(),
    hnp.unicode_string_dtypes(max_len=2),
    hnp.datetime64_dtypes(),
)
ANYTHING = st.one_of(
    hnp.arrays(DTYPES, hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)),
    st.recursive(
        st.none() | st.floats() | st.integers() | st.text(max_size=1),
        lambda inner: st.lists(inner, max_size=3),
        max_leaves=6,
    ),
)
FINITE = st.floats(allow_nan=False, allow_infinity=False)


def finite_or_our_error(call):
    """The result, less any NaN that a warning of ours announced; or 0 if a `raise` of ours refused the call."""
    try:
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            warnings.filterwarnings("ignore", module="sklearn.preprocessing")
            result = call()
        announces_nan = any("The result is NaN" in str(warning.message) for warning in caught)
        return np.where(np.isnan(result), 0, result) if announces_nan else result
    except (ValueError, TypeError) as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        assert "/sktre/" in frame.filename, repr(error)
        assert frame.line.startswith("raise"), repr(error)
        return 0.0


@pytest.fixture(scope="module", params=["telescope", "full stack", "RatioEstimator", "pipeline", "gibbs"])
def any_model(request):
    prior = Prior([stats.uniform(-1, 2), stats.norm()])
    theta = prior.sample(300, random_state=0)
    make = {**ESTIMATORS, "pipeline": stack, "gibbs": lambda prior: GibbsNormalSampler()}[request.param]
    return make(prior).fit(theta, np.random.default_rng(0).normal(theta[:, [0, 1, 1]], 0.3))


METHODS = st.sampled_from(
    [
        "sample",
        "sample_batch",
        "sample_pooled",
        "predict",
        "predict_interval",
        "describe",
        "log_prob",
        "log_ratio",
        "score",
    ]
)


@settings(max_examples=40)
@given(METHODS, st.floats(-0.9, 0.9), st.floats(0.1, 1.5), hnp.arrays(float, 2, elements=st.floats(-0.3, 0.3)))
def test_an_ordinary_observation_is_answered(any_model, method, first, second, noise):
    x = np.array([[first + noise[0], second + noise[1], second - 0.4]])  # never three equal values
    if method == "log_ratio" and isinstance(any_model, GibbsNormalSampler):  # its prior is flat, and has no ratio
        method = "log_prob"
    arguments = ([[first, second]], x) if method in ("log_prob", "log_ratio", "score") else (x,)
    result = np.asarray(getattr(any_model, method)(*arguments))
    assert result.size
    assert np.isfinite(result).all()


@settings(max_examples=120)
@given(
    METHODS,
    ANYTHING | hnp.arrays(float, st.sampled_from([(3,), (1, 3), (2, 3)]), elements=FINITE),
    ANYTHING | hnp.arrays(float, (2,), elements=FINITE),
)
def test_any_observation_gives_a_finite_result_or_our_error(any_model, method, x, theta):
    if method in ("log_prob", "log_ratio", "score"):  # −inf outside the support
        assert np.all(finite_or_our_error(lambda: getattr(any_model, method)(theta, x)) < np.inf)
    else:
        assert np.isfinite(np.asarray(finite_or_our_error(lambda: getattr(any_model, method)(x)))).all()


TABLES = hnp.arrays(
    float, st.sampled_from([(24,), (24, 2), (24, 3)]), elements=FINITE | st.integers(0, 3), fill=st.nothing()
)


KINDS = ["telescope", "free", "calibrated", "ratio", "density"]


def fit_and_use(kind, first, second):
    if kind == "ratio":
        return DensityRatio(random_state=0).fit(first, second).log_ratio(first)
    if kind == "density":
        return RatioDensity(random_state=0).fit(first).sample(5, random_state=0)
    model = TelescopingRatioEstimator(
        "learn", head="free" if kind == "free" else "mixture", max_epochs=1, random_state=0
    )
    model = CalibratedRatio(model) if kind == "calibrated" else model
    return model.fit(first, second).sample(second[0], 5, random_state=0)


@pytest.mark.filterwarnings("ignore::UserWarning")  # so little training is rightly warned of
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=4)
@given(st.integers(0, 1000), st.sampled_from([(60,), (60, 2), (60, 3)]), st.floats(1e-6, 1e6), st.floats(-100, 100))
def test_an_ordinary_training_set_is_answered(kind, seed, shape, unit, shift):
    rng = np.random.default_rng(seed)
    first = rng.normal(shift, 1, shape)
    second = rng.normal(first, 0.5)
    result = fit_and_use(kind, unit * first, unit * second)
    assert len(result) == (60 if kind == "ratio" else 5)
    assert np.isfinite(result).all()


@settings(max_examples=150)
@given(st.sampled_from(KINDS), TABLES | ANYTHING, TABLES | ANYTHING)
def test_any_training_set_gives_a_finite_result_or_our_error(kind, first, second):
    assert np.isfinite(finite_or_our_error(lambda: fit_and_use(kind, first, second))).all()


def test_dicts_of_columns_are_tables():
    theta, x = {"b": THETA[:, 1], "a": THETA[:, 0]}, dict(zip("uvw", X.T, strict=True))
    expected = results(ESTIMATORS["telescope"], THETA, X, X[0], THETA[:4])
    assert np.array_equal(results(ESTIMATORS["telescope"], theta, x, X[0], THETA[:4]), expected)


def test_plain_columns_cannot_be_recalibrated_to_another_width(fitted_pair):
    theta = fitted_pair.prior.sample(100, random_state=0)
    with pytest.raises(ValueError, match="expecting 5"):
        CalibratedRatio(FrozenEstimator(fitted_pair)).fit(theta, theta)


def test_a_prior_on_a_simplex_is_refused_with_the_remedy():
    with pytest.raises(ValueError, match="Leave the last one out"):
        Prior(stats.dirichlet([2, 2, 2]))
