import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone

from sktre import Prior, TelescopingRatioEstimator
from sktre.parameters.axes import axis_of_distribution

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
    stats.poisson(3),
    stats.rv_discrete(values=([0.1, 0.5, 3], [0.2, 0.3, 0.5])),
]


@pytest.mark.parametrize("marginal", MARGINALS)
def test_standard_coordinates_invert_and_carry_the_priors_density(marginal):
    prior = Prior([marginal])
    theta = prior.sample(2000, random_state=0)[:, 0]
    axis = axis_of_distribution(marginal, theta)
    z, log_reference = axis.to_standard(theta)
    assert axis.from_standard(z) == pytest.approx(theta, rel=1e-9, abs=0)
    assert np.quantile(np.abs(log_reference - prior.log_prob(theta)), 0.99) < 5e-3


def test_log_prob_matches_columns_by_name_and_knows_the_support():
    prior = Prior({"a": stats.uniform(10, 10), "b": stats.expon()})
    table = pd.DataFrame({"b": [2.0, 2.0], "a": [15, 5]})
    assert prior.log_prob(table) == pytest.approx([-np.log(10) - 2, -np.inf])
    assert "[10, 20]" in repr(prior)


@pytest.mark.parametrize("marginal", [stats.Normal(mu=3, sigma=2), stats.Uniform(a=1, b=5), stats.norm(3, 2)])
def test_a_prior_survives_clone_and_pickle(marginal):
    cloned = clone(TelescopingRatioEstimator(Prior([marginal]))).prior
    for copy in (cloned, pickle.loads(pickle.dumps(cloned))):
        assert copy.sample(4000, random_state=0).mean() == pytest.approx(3, abs=0.1)
        assert not np.array_equal(copy.sample(3), copy.sample(3))


@pytest.mark.parametrize(
    "distributions", [{}, [stats.gamma], [stats.norm(0, -1)], [stats.norm([0, 1])], {"a": (0, 1)}, 3]
)
def test_bad_priors_are_refused(distributions):
    with pytest.raises((TypeError, ValueError), match="prior"):
        Prior(distributions)
