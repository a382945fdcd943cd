import pickle

import numpy as np
import pytest
import torch
from scipy import stats
from torch import distributions as dist

from sktre import Prior, TelescopingRatioEstimator

LOG_UNIFORM = dist.TransformedDistribution(dist.Uniform(-2.0, 2.0), dist.ExpTransform())
SCALED_BETA = dist.TransformedDistribution(dist.Beta(2.0, 3.0), dist.AffineTransform(0.75, 4.0))


class OnlySampleAndLogProb(dist.Distribution):
    def __init__(self):
        super().__init__(validate_args=False)
        self.inner = dist.Uniform(torch.zeros(1), 3 * torch.ones(1))

    def sample(self, sample_shape=()):
        return self.inner.sample(sample_shape)

    def log_prob(self, value):
        return self.inner.log_prob(value).sum(-1)


class OwnOnTensors:
    def sample(self, n):
        return torch.randn(n, 1)

    def log_prob(self, theta):
        return dist.Normal(0.0, 1.0).log_prob(theta).sum(dim=1)


class DrawsTensorsTakesArrays(OwnOnTensors):
    def log_prob(self, theta):
        return stats.norm.logpdf(theta.astype(float)[:, 0])


class DrawsArraysTakesTensors(OwnOnTensors):
    def sample(self, n):
        return super().sample(n).numpy()


ONE_NUMBER = [
    (dist.Normal(torch.ones(1), torch.ones(1)), stats.norm(1, 1)),
    (dist.Uniform(torch.zeros(1), 2 * torch.ones(1)), stats.uniform(0, 2)),
    (dist.Gamma(2.0, 1.0), stats.gamma(2)),
    (dist.LogNormal(0.0, 1.0), stats.lognorm(1)),
    (dist.HalfNormal(1.0), stats.halfnorm()),
    (dist.Poisson(3.0), stats.poisson(3)),
    (dist.Bernoulli(0.3), stats.bernoulli(0.3)),
    (dist.Categorical(torch.ones(4)), stats.randint(0, 4)),
    (LOG_UNIFORM, stats.loguniform(np.exp(-2), np.exp(2))),
    (SCALED_BETA, stats.beta(2, 3, loc=0.75, scale=4)),
    (OnlySampleAndLogProb(), stats.uniform(0, 3)),
]
OWN = [(own(), stats.norm()) for own in (OwnOnTensors, DrawsTensorsTakesArrays, DrawsArraysTakesTensors)]


def name(value):
    return type(value).__name__


@pytest.mark.parametrize(("given", "twin"), ONE_NUMBER + [([one], twin) for one, twin in ONE_NUMBER] + OWN, ids=name)
def test_a_torch_prior_has_the_law_of_its_scipy_twin(given, twin):
    prior = pickle.loads(pickle.dumps(Prior(given)))
    theta = np.array([-9, -1, 0.05, 0.5, 1, 1.5, 2.5, 4, 9])
    assert prior.log_prob(theta) == pytest.approx(Prior([twin]).log_prob(theta), abs=1e-4)
    assert prior.sample(4000, random_state=0).mean() == pytest.approx(twin.mean(), abs=0.1 * twin.std())


def test_draws_that_round_onto_an_edge_are_inside():
    prior = Prior(dist.TransformedDistribution(dist.Beta(0.5, 0.5), dist.AffineTransform(10.1, 0.3)))
    assert np.isfinite(prior.log_prob(prior.sample(50_000, random_state=0))).all()


@pytest.mark.parametrize(
    "given",
    [
        {"scipy": stats.norm()} | {str(j): one for j, (one, _) in enumerate(ONE_NUMBER)},
        LOG_UNIFORM,
        OnlySampleAndLogProb(),
        OwnOnTensors(),
    ],
    ids=name,
)
def test_a_fit_keeps_to_a_torch_prior(given):
    prior = Prior(given)
    theta = prior.sample(500, random_state=0)
    x = np.random.default_rng(0).normal(theta)
    model = TelescopingRatioEstimator(given, random_state=0).fit(theta, x)
    assert np.isfinite(prior.log_prob(model.sample(x[0], 500, random_state=0))).all()
    implied = model.log_prob(theta[:50], x[0]) - model.log_ratio(theta[:50], x[0])
    assert implied == pytest.approx(prior.log_prob(theta[:50]), abs=0.01)


def test_a_listed_distribution_of_several_numbers_is_refused():
    with pytest.raises(ValueError, match="one number, but it draws 2"):
        Prior([dist.Normal(torch.zeros(2), torch.ones(2))])
