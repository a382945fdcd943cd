"""`infer` against posteriors that are known, on small budgets."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from known_posteriors import Model, distance, noisy
from raw_data import uniform, with_law
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sktre import FailedRunsWarning, Pipeline, Prior, Simulator, UnusualObservationWarning, infer
from sktre.diagnostics import check, coverage, predictive_check, to_arviz
from sktre.plots import CornerDisplay

TIMES = np.linspace(0, 1, 12)
DESIGN = np.column_stack([np.ones(12), TIMES])
LINE_PRIOR = Prior({"level": stats.norm(0, 10), "slope": stats.norm(0, 10)})
LINE_DATA = 3 - 2 * TIMES + 0.1 * np.random.default_rng(0).normal(size=12)


def line(theta, rng):
    return rng.normal(theta @ DESIGN.T, 0.1)


def exact_line(x):
    seen = ~np.isnan(x)
    covariance = np.linalg.inv(DESIGN[seen].T @ DESIGN[seen] / 0.01 + np.eye(2) / 100)
    return stats.multivariate_normal(covariance @ DESIGN[seen].T @ x[seen] / 0.01, covariance)


def line_error(posterior, x):
    exact = exact_line(x)
    return distance(
        posterior.sample(4000, 0), list(map(stats.norm, exact.mean, np.sqrt(np.diag(exact.cov)), strict=True))
    )


@pytest.fixture(scope="module")
def posterior():
    return infer(line, LINE_PRIOR, LINE_DATA, n_simulations=400, random_state=0)


def test_a_sliver_of_the_prior_is_found_and_passes_its_check(posterior):
    assert line_error(posterior, LINE_DATA) < 0.25
    assert len(posterior.simulations) == 400
    assert posterior.check().passed
    assert "Is this posterior accurate here? Yes." in str(check(posterior))


def test_log_prob_is_the_density_of_the_draws(posterior):
    exact = exact_line(LINE_DATA)
    theta = exact.rvs(4000, random_state=0)
    assert np.exp(posterior.log_prob(theta) - exact.logpdf(theta)).mean() == pytest.approx(1, abs=0.03)
    assert len(np.unique(posterior.sample(4000, 1), axis=0)) == 4000


def test_the_rest_of_the_toolkit_takes_the_posterior(posterior):
    assert posterior.predictive(500, 0).mean(axis=0) == pytest.approx(DESIGN @ exact_line(LINE_DATA).mean, abs=0.03)
    assert predictive_check(posterior, n_samples=200)["pvalue"].min() > 0.005
    assert CornerDisplay.from_posterior(posterior, n_samples=500).names == ["level", "slope"]
    assert "slope" in to_arviz(posterior).posterior
    assert "slope" in repr(posterior)


def test_it_answers_for_no_other_data(posterior):
    theta = LINE_PRIOR.sample(100, 0)
    x = line(theta, np.random.default_rng(0))
    with pytest.raises(ValueError, match="its own data alone"):
        coverage(posterior, theta, x)
    assert "its own runs were used" in posterior.check(theta, x).scope


def test_a_new_process_opens_it(posterior, tmp_path):
    (tmp_path / "saved").write_bytes(pickle.dumps(posterior))
    script = (
        "import pickle, sys; p = pickle.load(open(sys.argv[1], 'rb')); print(p.sample(1, 0)[0, 0], p.check().passed)"
    )
    printed = subprocess.run([sys.executable, "-c", script, tmp_path / "saved"], capture_output=True, text=True).stdout
    assert printed.split() == [str(posterior.sample(1, 0)[0, 0]), "True"]
    assert b"sktre.sequential" not in pickle.dumps(posterior)


def test_earlier_runs_serve_nearby_data_with_gaps_for_nothing(posterior):
    gappy = np.where(np.arange(12) % 4 == 3, np.nan, LINE_DATA)
    again = infer(line, LINE_PRIOR, gappy, n_simulations=0, simulations=posterior.simulations, random_state=0)
    assert len(again.simulations) == 400
    assert line_error(again, gappy) < 0.25


def test_a_wild_value_is_set_aside_and_named():
    def table(theta, rng):
        return pd.DataFrame(line(theta, rng), columns=list("abcdefghijkl"))

    wild = dict(zip("abcdefghijkl", LINE_DATA, strict=True)) | {"e": 30.0}
    with pytest.warns(UnusualObservationWarning, match=r"\['e'\] were set aside"):
        robust = infer(table, LINE_PRIOR, dict(reversed(wild.items())), n_simulations=400, robust=True, random_state=0)
    assert robust.set_aside == ["e"]
    assert line_error(robust, np.where(np.arange(12) == 4, np.nan, LINE_DATA)) < 0.3


def test_a_value_far_in_the_priors_tail_is_followed_and_not_set_aside():
    far = infer(noisy(0.3), [stats.norm()] * 3, [0.0, 7.0, 0.5], n_simulations=600, robust=True, random_state=0)
    exact = [stats.norm(value / 1.09, (0.09 / 1.09) ** 0.5) for value in (0, 7, 0.5)]
    assert distance(far.sample(4000, 0), exact) < 0.2


def test_two_distant_modes_keep_their_masses_despite_failed_runs():
    def squared(theta, rng):
        return np.where(rng.random(theta.shape) < 0.5 * (theta > 0), np.nan, rng.normal(theta**2, 0.1))

    with pytest.warns(FailedRunsWarning):
        draws = infer(squared, stats.uniform(-5, 10), 9.0, n_simulations=600, random_state=0).sample(4000, 0)
    assert (draws > 0).mean() == pytest.approx(1 / 3, abs=0.08)
    assert distance(np.abs(draws), [stats.norm(3, 0.1 / 6)]) < 0.25


def test_a_discrete_parameter_beside_a_bounded_one():
    model = Model(
        Prior({"n": stats.poisson(30), "p": stats.beta(2, 2)}),
        lambda theta, rng: rng.normal(np.column_stack([theta[:, 0], theta.prod(axis=1)]), 1.5),
        log_likelihood=lambda theta, x: -((theta[:, 0] - x[0]) ** 2 + (theta.prod(axis=1) - x[1]) ** 2) / 4.5,
    )
    draws = infer(model.simulate, model.prior, [25.0, 24.0], n_simulations=500, random_state=0).sample(4000, 0)
    assert (draws[:, 0] % 1 == 0).all()
    assert model.error(draws, [25.0, 24.0]) < 0.2


def test_a_pipeline_summarises_runs_with_the_datas_gaps():
    def one_run(theta, rng):
        return rng.normal(theta[1], 1, 20)

    mean = FunctionTransformer(lambda x: np.nanmean(x, axis=1))
    simulator = Simulator(one_run, names=["unused", "mean"], vectorized=False)
    pipeline = Pipeline([("simulate", simulator), ("mean", mean), ("scale", StandardScaler())])
    prior = {"mean": stats.norm(0, 10), "unused": stats.norm()}
    draws = infer(pipeline, prior, [2.0] * 4 + [np.nan] * 16, n_simulations=400, random_state=0).sample(4000, 0)
    assert distance(draws, [stats.norm(2, 0.5), stats.norm()]) < 0.2


def test_too_few_runs_for_a_hard_model_are_no_secret():
    model = with_law({"f": uniform(1, 60), "p": uniform(0, 6)}, lambda f, p: stats.norm(np.sin(f * TIMES + p), 0.02))
    with pytest.warns(ConvergenceWarning, match="accurate here. No"):
        poor = infer(model.simulate, model.prior, model.pairs(2, 0)[1][0], n_simulations=50, random_state=0)
    assert not poor.check().passed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x_obs": None}, "x_obs is required"),
        ({"x_obs": LINE_DATA[:5]}, r"has shape \(12,\)"),
        ({"x_obs": np.tile(LINE_DATA, (3, 1))}, "one data set"),
        ({"x_obs": LINE_DATA * np.nan}, "Nothing but NaN"),
        ({"x_obs": LINE_DATA * np.inf}, "infinity"),
        ({"n_simulations": 10}, "at least 50"),
        ({"simulator": LINE_PRIOR}, "simulator comes first"),
        ({"simulator": lambda theta, rng: np.full((len(theta), 12), np.nan)}, "All runs failed"),
        ({"simulator": Simulator(line, names=["a", "b"])}, "Rename them"),
        ({"simulations": (LINE_PRIOR.sample(100, 0) + 10, np.ones((100, 12)))}, "prior"),
        ({"conditions": ["dose"]}, "conditions must name"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        infer(**{"simulator": line, "prior": LINE_PRIOR, "x_obs": LINE_DATA, "n_simulations": 100} | arguments)
