"""Asking, telling, resuming, and the parts of a round against their mathematics."""

import pickle

import numpy as np
import pandas as pd
import pytest
from known_posteriors import noisy
from scipy import stats
from sklearn.preprocessing import FunctionTransformer

from sktre import Prior, Rounds, infer
from sktre.parameters.transform import Transform
from sktre.posterior.scores import log_prior_ratio
from sktre.sequential.misfit import LEVEL, columns_to_set_aside, misfit_of
from sktre.sequential.neighbourhood import Neighbourhood
from sktre.sequential.proposal import Proposal
from sktre.sequential.region import Region
from sktre.sequential.stacking import LineUps, best_weights

pytestmark = pytest.mark.filterwarnings("ignore:Is this posterior accurate", "ignore:Does the model fit")

PRIOR = Prior({"a": stats.norm(), "b": stats.norm()})


def at_prior(prior):
    return Proposal.prior(Transform.build(prior, prior.sample(2, 0), None, ...))


def noise_of(theta):
    """The same whenever a row is run."""
    return theta + 0.3 * np.sin(1e3 * theta[:, ::-1].round(2))


def test_the_order_and_the_form_of_the_telling_change_nothing():
    whole, piecemeal = (Rounds(PRIOR, [0.5, 1.0], n_simulations=100, random_state=0) for _ in range(2))
    theta = whole.ask()
    x = noise_of(theta)
    x[3] = np.nan
    whole.tell(theta, x)

    piecemeal.ask()
    piecemeal.tell(theta[3], np.nan)
    piecemeal.tell(pd.DataFrame(theta[:9:-1, ::-1], columns=["b", "a"]), x[:9:-1].tolist())
    piecemeal = pickle.loads(pickle.dumps(piecemeal))
    owed = np.delete(np.arange(10), 3)
    assert np.array_equal(piecemeal.ask(), theta[owed])
    for row in owed:
        piecemeal.tell(theta[row].astype(np.float32), x[row])
    assert np.array_equal(piecemeal.simulations.x, x, equal_nan=True)
    assert np.array_equal(piecemeal.ask(), whole.ask())


def test_rows_that_are_not_owed_are_refused_and_nothing_is_lost():
    rounds = Rounds(PRIOR, [0.5, 1.0], n_simulations=100, random_state=0)
    theta = rounds.ask()
    rounds.tell(theta[:5], theta[:5])
    for rows in (theta[4:7], theta[5:7] + 1e-3, theta[[6, 6]]):
        with pytest.raises(ValueError, match="not owed"):
            rounds.tell(rows, rows)
    with pytest.raises(ValueError, match="as long as"):
        rounds.tell(theta[5:9], np.ones((4, 3)))
    with pytest.raises(ValueError, match="No round is complete"):
        rounds.posterior()
    assert np.array_equal(rounds.ask(), theta[5:])


def test_a_lost_first_round_and_an_empty_telling_end_nothing():
    rounds = Rounds(PRIOR, [0.5, 1.0], n_simulations=1000, random_state=0)
    theta = rounds.ask()
    rounds.tell(theta[:0], [])
    rounds.tell(theta, np.full(len(theta), np.nan))
    assert stats.kstest(rounds.ask().ravel(), "norm").pvalue > 0.01


def test_runs_for_a_summary_may_differ_in_length_from_the_data():
    rounds = Rounds(PRIOR, np.ones(6), n_simulations=100, summaries=[FunctionTransformer(np.mean)], random_state=0)
    theta = rounds.ask()
    for row, length in zip(theta, (8, 5), strict=False):
        rounds.tell(row, np.ones(length))
    assert len(rounds.ask()) == len(theta) - 2


def test_equal_rows_of_a_discrete_prior_are_each_owed():
    rounds = Rounds(stats.randint(0, 3), 1.0, n_simulations=100, random_state=0)
    theta = rounds.ask()
    rounds.tell(theta[:10], theta[:10])
    assert sorted(rounds.ask().ravel()) == sorted(theta[10:].ravel())


def test_an_interrupted_call_resumes_with_no_run_lost(tmp_path):
    runs = []

    def simulate(theta, rng):
        runs.append(theta)
        if len(runs) == 61:
            raise KeyboardInterrupt
        return rng.normal(theta, 0.3)

    def call():
        return infer(simulate, PRIOR, [0.5, 1.0], n_simulations=80, vectorized=False, memory=tmp_path)

    with pytest.raises(KeyboardInterrupt):
        call()
    assert len(call().simulations) == 80
    assert len(runs) == 80 + 1 + 4  # the one that was interrupted, and four to see that the stored ones still hold


def test_runs_that_test_a_functions_own_seeding_count_against_the_budget():
    runs = []

    def simulate(theta, rng):
        runs.extend(theta)
        return np.random.default_rng(None).normal(theta, 0.3)

    assert len(infer(simulate, PRIOR, [0.5, 1.0], n_simulations=60).simulations) < len(runs) == 60


def test_workers_and_robustness_change_no_bit_on_clean_data():
    plain = infer(noisy(0.3), PRIOR, [0.5, 1.0], n_simulations=80, random_state=0)
    other = infer(noisy(0.3), PRIOR, [0.5, 1.0], n_simulations=80, robust=True, n_jobs=2, random_state=0)
    assert np.array_equal(plain.sample(100, 0), other.sample(100, 0))


class Triangle:
    def sample(self, n, rng):
        return np.sort(rng.random((n, 2)), axis=1)

    def log_prob(self, theta):
        return np.where((theta[:, 0] > 0) & (theta[:, 0] < theta[:, 1]) & (theta[:, 1] < 1), np.log(2), -np.inf)


@pytest.mark.parametrize(
    "prior",
    [[stats.poisson(3), stats.gamma(2)], [stats.uniform(), stats.randint(0, 4)], Triangle()],
    ids=["counts", "categories", "joint"],
)
def test_a_proposals_density_is_that_of_its_draws(prior):
    """Weighted by prior / proposal, they have the prior's total mass and mean."""
    start = at_prior(Prior(prior))
    root = np.linalg.cholesky([[[1, 0.6], [0.6, 1]], [[0.3, -0.1], [-0.1, 0.2]]])
    normals = Proposal(start.transform, 0.0, np.array([0.7, 0.3]), np.array([[0.5, 0.0], [-1, 1]]), root)
    rng = np.random.default_rng(0)
    design = Proposal.pooled([start, normals.with_prior(normals.draw_standard(500, rng))], [1, 3])
    theta = design.draw(40_000, rng)
    z = design.transform.to_standard(theta)[0]
    weight = np.exp(log_prior_ratio(design.transform, z) - design.log_ratio(z))
    assert weight.mean() == pytest.approx(1, abs=0.02)
    assert weight @ theta / len(theta) == pytest.approx(Prior(prior).sample(40_000, 0).mean(axis=0), rel=0.03)


def neighbourhood(z, x, observed):
    start = at_prior(PRIOR)
    return Neighbourhood(z, x, observed[None], np.zeros(x.shape[1], bool), start, Region.of(start))


class NormalSide:
    """x = θ + noise of sd `sd`, with the posterior's side taking the design back in."""

    def __init__(self, sd, bias=0.0):
        self.sd = sd
        self.bias = bias

    def read(self, x):
        return x

    def log_terms(self, x, z):
        return -((z + self.bias - x[:, None]) ** 2).sum(axis=-1) / (2 * self.sd**2)


@pytest.mark.parametrize(
    ("sides", "expected"),
    [
        ((NormalSide(0.2), NormalSide(0.2, bias=0.4)), [1, 0]),
        ((NormalSide(0.2, bias=0.2), NormalSide(0.2, bias=-0.2)), [0.5, 0.5]),
        ((NormalSide(0.1, bias=3), NormalSide(0.1)), [0, 0.25]),
    ],
    ids=["one is right", "their errors cancel", "twice too narrow"],
)
def test_the_weights_restore_the_true_ratio(sides, expected):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(500, 2))
    line_ups = LineUps.of(neighbourhood(z, rng.normal(z, 0.2), np.zeros(2)), np.arange(500), sides, rng)
    assert best_weights(line_ups, True) == pytest.approx(expected, abs=0.06)


def curves(rng, n):
    z = rng.normal(size=(n, 2))
    times = np.linspace(0, 3, 40)
    return z, (2 + 0.1 * z[:, :1]) * np.exp(-(1 + 0.1 * z[:, 1:]) * times), 0.1 * rng.normal(size=(n, 40))


def misfits(spoil, n):
    rng = np.random.default_rng(0)
    for _ in range(n):
        z, mean, noise = curves(rng, 301)
        yield misfit_of(neighbourhood(z[1:], (mean + noise)[1:], mean[0] + spoil(noise[0])))


def test_data_from_the_model_are_seldom_a_misfit():
    alarms = sum(len(each.wild) > 0 or min(each[1:3]) < LEVEL for each in misfits(lambda noise: noise, 200))
    assert alarms <= stats.binom(200, 0.05).ppf(0.995)


def test_each_kind_of_misfit_is_caught():
    wild = 0.9 * (np.arange(40) == 11) - 5 * (np.arange(40) == 30)
    assert all(each.wild[:2].tolist() == [30, 11] for each in misfits(lambda noise: noise + wild, 10))
    assert all(each.scatter_p < LEVEL for each in misfits(lambda noise: 2 * noise, 10))
    assert all(each.pattern_p < LEVEL for each in misfits(lambda noise: noise + 0.2 * np.sin(np.arange(40) / 3), 10))


def test_a_constant_that_the_data_do_not_keep_is_set_aside():
    z, mean, noise = curves(np.random.default_rng(0), 301)
    x = np.column_stack([mean + noise, np.arange(301) == 0])
    assert columns_to_set_aside(neighbourhood(z[1:], x[1:], x[0])).tolist() == [40]
