import copy
import pickle

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone

from sktre import Prior, TelescopingRatioEstimator
from sktre.parameters.transform import Transform

MARGINALS = [
    stats.uniform(1e8, 1),
    stats.norm(3, 2),
    stats.gamma(0.3),
    stats.beta(0.5, 0.5),
    stats.beta(2, 5),
    stats.cauchy(),
    stats.loguniform(0.1, 1e6),
    stats.weibull_max(2),
    stats.lognorm(1, scale=1e-20),
    stats.vonmises(4, loc=3),
    stats.vonmises(100),
    stats.vonmises_line(2, loc=1, scale=2),
    stats.wrapcauchy(0.5, loc=1),
    stats.dweibull(3),
    stats.dgamma(0.5),
    stats.rv_histogram(([3, 0, 0, 1, 5], np.arange(6.0)), density=False),
    stats.Mixture([stats.Normal(mu=-5, sigma=0.3), stats.Normal(mu=5, sigma=1)]),
    stats.truncate(stats.Normal(), lb=0),
    stats.Uniform(a=1, b=5),
    stats.poisson(3),
    stats.rv_discrete(values=([0.1, 0.5, 3], [0.2, 0.3, 0.5])),
]


@pytest.mark.parametrize("marginal", MARGINALS)
def test_standard_coordinates_invert_and_carry_the_priors_density(marginal):
    prior = Prior([marginal])
    theta = prior.sample(2000, random_state=0)
    transform = Transform.build(prior, theta, None, None)
    z, log_reference = transform.to_standard(theta)
    assert transform.is_independent
    assert transform.from_standard(z) == pytest.approx(theta, rel=1e-9, abs=0)
    assert np.quantile(np.abs(log_reference[:, 0] - prior.log_prob(theta)), 0.99) < 5e-3


def test_log_prob_matches_columns_by_name_and_knows_the_support():
    prior = Prior({"a": stats.uniform(10, 10), "b": stats.expon()})
    table = pd.DataFrame({"b": [2.0, 2.0], "a": [15, 5]})
    assert prior.log_prob(table) == pytest.approx([-np.log(10) - 2, -np.inf])
    assert "[10, 20]" in repr(prior)


@pytest.mark.parametrize("marginal", [stats.Normal(mu=3, sigma=2), stats.Uniform(a=1, b=5), stats.norm(3, 2)])
def test_a_prior_survives_clone_and_pickle(marginal):
    cloned = clone(TelescopingRatioEstimator(Prior([marginal]))).prior
    for twin in (cloned, pickle.loads(pickle.dumps(cloned))):
        assert twin.sample(4000, random_state=0).mean() == pytest.approx(3, abs=0.1)
        assert not np.array_equal(twin.sample(3), twin.sample(3))


@pytest.mark.parametrize(
    "distributions", [{}, [stats.gamma], [stats.norm(0, -1)], [stats.norm([0, 1])], {"a": (0, 1)}, 3]
)
def test_bad_priors_are_refused(distributions):
    with pytest.raises((TypeError, ValueError), match="prior"):
        Prior(distributions)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda held: pickle.loads(cloudpickle.dumps(held))])
def test_scipys_normal_keeps_its_law_wherever_it_is_held(duplicate):
    normal = stats.Normal(mu=100, sigma=2)
    for held in normal, stats.truncate(normal, lb=0), stats.Mixture([normal, normal]):
        cloned = clone(TelescopingRatioEstimator({"a": held}))
        draws = Prior(duplicate(cloned).prior).sample(2000, random_state=0)
        assert [draws.mean(), draws.std()] == pytest.approx([100, 2], abs=0.2)


@pytest.mark.parametrize(
    "angle", [stats.vonmises(2, loc=3, scale=0.3), stats.vonmises_line(2, loc=1, scale=2), stats.wrapcauchy(0.5, loc=1)]
)
def test_an_angle_has_the_density_of_its_wrapped_draws(angle):
    prior = Prior([angle])
    draws = prior.sample(20_000, random_state=0)
    grid, step = np.linspace(-8, 8, 50_001, retstep=True)
    mass = np.exp(prior.log_prob(grid)) * step
    assert np.isfinite(prior.log_prob(draws)).all()
    assert mass.sum() == pytest.approx(1, abs=1e-3)
    assert mass @ grid == pytest.approx(draws.mean(), abs=0.06)


def fitted(prior, n=1000):
    theta = Prior(prior).sample(n, random_state=0)
    return TelescopingRatioEstimator(prior, random_state=0).fit(theta, np.random.default_rng(0).normal(theta, 0.3))


@pytest.mark.parametrize(
    ("marginal", "theta"),
    [
        (stats.vonmises(4, loc=3), np.linspace(-3.1, 3.1, 50)),
        (stats.dweibull(3), np.linspace(-4, 4, 50)),
        (stats.gamma(2), [0.1, 3, 50, 1000]),
        (stats.poisson(3), [0, 3, 18, 40, 1000]),
    ],
)
def test_the_posterior_over_the_ratio_is_the_prior(marginal, theta):
    model = fitted([marginal])
    implied = model.log_prob(theta, 1.0) - model.log_ratio(theta, 1.0)
    assert implied == pytest.approx(Prior([marginal]).log_prob(theta), abs=0.01)


def test_what_the_reference_misses_of_a_heavy_tail_goes_to_its_own_block():
    prior = Prior([stats.t(3), stats.norm()])
    theta = np.array([[0.5, 0], [1e4, 1], [-1e5, 2]])
    transform = Transform.build(prior, theta, None, None)
    terms = transform.log_prior_over_reference(theta)
    assert terms[:, 0] + transform.to_standard(theta)[1].sum(axis=1) == pytest.approx(prior.log_prob(theta), abs=1e-6)
    assert not terms[:, 1].any()


def test_a_gap_in_the_prior_gets_no_draws_and_no_density():
    model = fitted([stats.rv_histogram(([1, 0, 1], [0, 1, 2, 3]), density=False)], n=4000)
    draws = model.sample(1.5, 20_000, random_state=0)
    assert not ((draws > 1) & (draws < 2)).any()
    assert (draws < 1.5).mean() == pytest.approx(0.5, abs=0.15)
    assert model.log_prob([1.5], 1.5) == -np.inf
