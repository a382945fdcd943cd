"""Many trials, groups under a population, and rival models, against exact answers."""

import pickle

import numpy as np
import pytest
from known_posteriors import distance, levels_of, noisy
from scipy import stats
from sklearn.preprocessing import StandardScaler
from trial_models import TRIAL_MODELS

from sktre import (
    BeyondSimulationsError,
    FailedRunsWarning,
    LikelihoodEstimator,
    Pipeline,
    Population,
    Prior,
    Rounds,
    Simulator,
    TelescopingRatioEstimator,
    UnusualObservationWarning,
    compare,
    infer,
)
from sktre.likelihood.edges import find_edges
from sktre.plots import CornerDisplay

EDGE = TRIAL_MODELS["edge"]
WEAK = TRIAL_MODELS["weak parameter"]
EDGE_TRIALS = EDGE.simulate(np.tile([0.45, 0.3], (40, 1)), np.random.default_rng(0))


@pytest.fixture(scope="module")
def edge():
    return LikelihoodEstimator(EDGE.prior, random_state=0).fit(*EDGE.pairs(10_000, 0))


def test_no_draw_lies_past_the_fastest_trial(edge):
    posterior = pickle.loads(pickle.dumps(edge.given(trials=EDGE_TRIALS)))
    draws = posterior.sample(2000, 0)
    assert draws[:, 0].max() < EDGE_TRIALS.min() + 2e-4
    assert EDGE.error(draws, EDGE_TRIALS) < 0.3
    assert "FAIL  trials" not in str(posterior.check())
    assert CornerDisplay.from_posterior(posterior, n_samples=300).names == ["t0", "mean"]
    box = np.random.default_rng(0).uniform([0.35, 0.1], [0.5, 0.6], (20_000, 2))
    assert np.exp(posterior.log_prob(box)).mean() * 0.15 * 0.5 == pytest.approx(1, abs=0.1)


def test_a_fixed_value_among_trials(edge):
    draws = edge.given(trials=EDGE_TRIALS, fixed={"mean": 0.3}).sample(2000, 0)
    assert distance(EDGE_TRIALS.min() - draws[:, :1], [stats.expon(scale=0.3 / 40)]) < 0.3


def test_a_trial_that_the_others_rule_out_is_named(edge):
    trials = EDGE_TRIALS.copy()
    trials[7] = 0.15
    assert edge.given(trials=trials).check().unusual_features == ["trial 7"]


def test_nan_is_refused_where_no_run_gave_it(edge):
    with pytest.raises(ValueError, match=r"NaN or infinity in row 1\b"):
        edge.given(trials=[0.5, np.nan])


@pytest.mark.parametrize(
    ("draw", "expected"),
    [
        (lambda z, rng: 2 * z + rng.normal(size=z.shape), {}),
        (lambda z, rng: 1 + 2 * z + rng.exponential(size=z.shape), {1: [1, 2]}),
        (lambda z, rng: rng.uniform(z, 9), {1: [0, 1], -1: [-9]}),
    ],
    ids=["none", "lower", "both"],
)
def test_edges_are_found_to_three_digits(draw, expected):
    rng = np.random.default_rng(0)
    z = rng.uniform(-1, 1, (20_000, 1))
    edges = find_edges(z, np.ones(1), draw(z, rng))
    assert {edge.side: edge.coefficients.tolist() for edge in edges} == {
        side: pytest.approx(coefficients, abs=4e-3) for side, coefficients in expected.items()
    }


def test_no_response_is_an_outcome_whose_chance_follows_the_conditions():
    def simulate(theta, rng):
        dose = rng.choice([-1.0, 2.0], (len(theta), 1))
        return np.hstack([dose, np.where(rng.normal(theta * dose) > 0, np.nan, rng.normal(size=theta.shape))])

    theta = Prior(stats.norm()).sample(10_000, 0)
    with pytest.warns(FailedRunsWarning):
        estimator = LikelihoodEstimator(stats.norm(), conditions=[0], random_state=0)
        estimator.fit(theta, simulate(theta, np.random.default_rng(0)))
    trials = simulate(np.full((30, 1), 0.4), np.random.default_rng(1))
    draws = estimator.sample_pooled(trials, 2000, 0)
    grid = np.linspace(-3, 3, 2001)[:, None]
    weight = stats.norm.pdf(grid[:, 0]) * stats.norm.cdf(
        grid * trials[:, 0] * np.where(np.isnan(trials[:, 1]), 1, -1)
    ).prod(1)
    assert distance(draws, np.quantile(grid, levels_of(draws), axis=0, weights=weight, method="inverted_cdf")) < 0.3


def test_a_ratio_says_that_it_cannot_pool_a_weak_parameter_and_stays_wide():
    estimator = TelescopingRatioEstimator(WEAK.prior, random_state=0).fit(*WEAK.pairs(5000, 0))
    trials = WEAK.simulate(np.tile([0.5, 1.0], (100, 1)), np.random.default_rng(0))
    with pytest.warns(UserWarning, match="'b', of which one trial says little"):
        draws = estimator.sample_pooled(trials, 2000, 0)
    assert distance(draws[:, :1], [stats.norm(trials[:, 0].sum() / 101, 101**-0.5)]) < 0.6
    assert draws[:, 1].std() > (1 + 100 / 64) ** -0.5
    assert abs(draws[:, 1].mean()) < 1
    with pytest.raises(BeyondSimulationsError, match="so far in the prior's tail"):
        estimator.sample_pooled(np.tile([4.4, 0], (30, 1)))


def test_infer_spends_its_runs_on_the_trials_and_sets_a_wild_one_aside():
    trials = np.random.default_rng(0).normal(3, 1, 20)
    with pytest.warns(UnusualObservationWarning, match="'trial 20'"):
        wild = np.append(trials, 15)
        posterior = infer(noisy(1), stats.norm(0, 10), trials=wild, n_simulations=4000, robust=True, random_state=0)
    assert distance(posterior.sample(2000, 0), [stats.norm(trials.mean(), 20**-0.5)]) < 0.25


@pytest.fixture(scope="module")
def normal():
    prior = Prior({"effect": stats.norm(0, 4)})
    theta = prior.sample(8000, 0)
    return LikelihoodEstimator(prior, random_state=0).fit(theta, noisy(1)(theta, np.random.default_rng(0)))


POPULATION = Population(
    {"mu": stats.norm(), "tau": stats.halfnorm()}, lambda h: {"effect": stats.norm(h["mu"], h["tau"])}
)


def test_groups_that_hardly_differ_reach_down_the_funnel(normal):
    groups = {"a": [0.9, 1.3], "b": [0.2], "c": [1.0, 0.4, 1.6, 0.7], "d": [1.5, 0.1], "new": []}
    posterior = pickle.loads(pickle.dumps(normal.given(groups=groups, prior=POPULATION)))
    assert posterior.parameter_names[:4] == ["mu", "tau", "effect[a]", "effect[b]"]
    draws = posterior.sample(3000, 0)

    rng = np.random.default_rng(0)
    hyper = POPULATION.hyperprior.sample(1_000_000, 0)
    effects = rng.normal(hyper[:, :1], hyper[:, 1:], (len(hyper), 5))
    weight = np.exp(-sum((value - effects[:, k]) ** 2 for k, each in enumerate(groups.values()) for value in each) / 2)
    exact = np.hstack([hyper, effects])[rng.choice(len(hyper), 3000, p=weight / weight.sum())]
    assert distance(draws, np.sort(exact, axis=0)) < 0.15
    assert (draws[:, 1] < 0.05).mean() == pytest.approx((exact[:, 1] < 0.05).mean(), abs=0.03)
    assert posterior.describe().shape == (7, 6)


def test_a_parameter_that_the_population_leaves_out_has_the_prior_and_its_own_column():
    proposal = Prior({"a": stats.norm(0, 2), "effect": stats.norm(0, 2)})
    theta = proposal.sample(1000, 0)
    prior = {"a": stats.norm(1, 0.2), "effect": stats.norm(0, 2)}
    estimator = LikelihoodEstimator(prior, proposal=proposal, parameters=["effect", "a"], max_epochs=5, random_state=0)
    estimator.fit(theta, noisy(1)(theta, np.random.default_rng(0)))
    table = estimator.given(groups=[[]], prior=POPULATION).describe()
    assert table.loc["a[0]", ["mean", "sd"]].tolist() == pytest.approx([1, 0.2], abs=0.03)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": [[1.0]]}, "go together"),
        ({"trials": [1.0], "prior": POPULATION}, "go together"),
        ({"x_obs": 1.0, "trials": [1.0]}, "just one"),
        ({"groups": [[1.0], [np.nan]], "prior": POPULATION}, r"groups\[1\]"),
        ({"groups": [[1.0]], "prior": Population([stats.norm()], lambda h: {"other": stats.norm()})}, "must return"),
    ],
)
def test_bad_groups_are_named(normal, arguments, message):
    with pytest.raises(ValueError, match=message):
        normal.given(**arguments)


def spread(sd):
    return lambda theta, rng: rng.normal(theta, sd, (len(theta), 6))


def test_a_bayes_factor_is_within_its_error():
    x_obs = np.array([0.1, 1.9, 0.7, -0.6, 1.2, 2.2])
    table = compare({sd: (spread(sd), stats.norm()) for sd in (1, 2)}, x_obs, n_simulations=1500, random_state=0)
    first, second = (stats.multivariate_normal.logpdf(x_obs, cov=sd**2 * np.eye(6) + 1) for sd in (1, 2))
    assert table["log_bayes_factor"].tolist() == pytest.approx([0, second - first], abs=min(0.5, 3 * table["error"][2]))
    assert table["probability"][1] == pytest.approx(1 / (1 + np.exp(second - first)), abs=0.05)


def test_a_model_that_cannot_give_the_counts_is_ruled_out_and_a_poor_one_is_no_winner():
    models = {
        "binomial": (lambda theta, rng: rng.binomial(3, theta), stats.uniform()),
        "Poisson": (lambda theta, rng: rng.poisson(theta), stats.gamma(3)),
    }
    with pytest.warns(UnusualObservationWarning, match="None of the models fits"):
        table = compare(models, trials=[0, 6] * 15, n_simulations=600, random_state=0)
    assert table["probability"].tolist() == pytest.approx([0, 1], abs=1e-6)


def test_summaries_that_each_model_would_fit_for_itself_are_refused():
    scaled = Pipeline([("simulate", Simulator(noisy(1))), ("scale", StandardScaler())])
    with pytest.raises(ValueError, match="FrozenEstimator"):
        compare({"narrow": (scaled, stats.norm()), "wide": (scaled, stats.norm(0, 20))}, 0.3)


def test_the_evidence_of_a_constant_that_lapses_half_the_time():
    runs = Prior(stats.norm()).sample(200, 0), np.where(np.arange(200) < 100, np.nan, 0.1 * 3)
    rounds = Rounds(stats.norm(), trials=[0.3, np.nan], n_simulations=0, simulations=runs, random_state=0)
    assert rounds.evidence().log_evidence == pytest.approx(2 * np.log(0.5), abs=0.01)
