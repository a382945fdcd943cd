"""The free head, other classifiers, blocks, the single classifier, pooled trials and joint priors."""

import pickle

import numpy as np
import pytest
import torch
from known_posteriors import ORDINARY, G, distance, noisy
from scipy import stats
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.neural_network import MLPClassifier
from skorch import NeuralNetBinaryClassifier, NeuralNetClassifier

from sktre import CalibratedRatio, ChebyshevPosteriorSampler, Prior, RatioEstimator, TelescopingRatioEstimator


def assert_accurate(estimator, model, bound, n_observations=6):
    """The error is below `bound` on average, and not far above it for any one observation.

    A local fit's error goes as (simulations nearby)^-½. At the most outlying of n observations, a normal cloud in two
    dimensions has, in the median, 1 − 0.5^(1/n) of its peak density, against ½ at a typical one.
    The draws' own noise, 1.3 / √4,000 sds, is slight beside that.
    """
    _, observations = model.pairs(n_observations, seed=1)
    errors = [model.error(estimator.sample(x, 4000, random_state=0), x) for x in observations]
    assert np.mean(errors) < bound
    thinning = 0.5 / (1 - 0.5 ** (1 / n_observations))
    assert max(errors) < bound * np.sqrt(thinning)


@pytest.mark.parametrize(
    ("name", "blocks"),
    [("mean and sd", None), ("gamma-Poisson", [["second", "first"]]), ("decay curve", [[0, 1], [2]])],
)
def test_the_method_as_published(name, blocks):
    model = ORDINARY[name]
    telescope = TelescopingRatioEstimator(model.prior, head="free", blocks=blocks, random_state=0)
    stack = ChebyshevPosteriorSampler(CalibratedRatio(telescope, method="beta")).fit(*model.pairs(10_000, seed=0))
    assert_accurate(stack, model, 0.2)


@pytest.mark.parametrize("name", ["dose response", "normal means"])
def test_one_classifier_by_chebyshev_and_by_smc(name):
    model = ORDINARY[name]
    estimator = RatioEstimator(model.prior, random_state=0).fit(*model.pairs(10_000, seed=0))
    assert_accurate(estimator, model, 0.25)
    theta, x = model.pairs(200, seed=1)
    assert estimator.sample(x[0], 2000, random_state=0, return_ess=True)[1] > 1500
    assert estimator.log_ratio(theta, x, per_factor=True).shape == (200, 1)
    if model.marginals is not None:
        exact = np.mean(
            [
                sum(m.logpdf(t) for m, t in zip(model.marginals(row), point, strict=True))
                for point, row in zip(theta, x, strict=True)
            ]
        )
        assert estimator.score(theta, x) == pytest.approx(exact, abs=0.06)
        with pytest.raises(ValueError, match="one or two parameters"):
            ChebyshevPosteriorSampler(FrozenEstimator(estimator)).fit(theta, x)


def test_a_later_block_of_two_with_the_mixture_head():
    model = ORDINARY["decay curve"]
    telescope = TelescopingRatioEstimator(model.prior, blocks=["floor", ["rate", "height"]], random_state=0)
    telescope.fit(*model.pairs(6000, seed=0))
    for method in None, "sigmoid":
        estimator = CalibratedRatio(FrozenEstimator(telescope), method=method).fit(*model.pairs(1000, seed=2))
        assert estimator.blocks_ == [["floor"], ["rate", "height"]]
        assert_accurate(estimator, model, 0.2, n_observations=2)


def layers(n_outputs, *last):
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(2, 32), torch.nn.SiLU(), torch.nn.Linear(32, n_outputs), *last)


SKORCH = {"optimizer": torch.optim.Adam, "lr": 0.01, "max_epochs": 10, "train_split": None, "verbose": 0}


@pytest.mark.parametrize(
    "classifier",
    [
        QuadraticDiscriminantAnalysis(),
        MLPClassifier((32,), activation="tanh", learning_rate_init=0.003),
        NeuralNetClassifier(layers(2, torch.nn.Softmax(-1)), **SKORCH),
        NeuralNetBinaryClassifier(layers(1), **SKORCH),
    ],
    ids=lambda classifier: type(classifier).__name__,
)
def test_any_classifier(classifier):
    estimator = CalibratedRatio(RatioEstimator(G.prior, classifier=classifier, random_state=0)).fit(
        *G.pairs(6000, seed=0)
    )
    reopened = pickle.loads(pickle.dumps(estimator))
    assert G.error(reopened.sample(1.0, 4000, random_state=0), 1.0) < 0.25


def test_class_probabilities_are_the_ratios_as_odds(fitted_pair):
    theta, x = ORDINARY["dose response"].pairs(5, seed=1)
    probability = fitted_pair.class_probability(theta, x, per_factor=True)
    assert probability / (1 - probability) == pytest.approx(np.exp(fitted_pair.log_ratio(theta, x, per_factor=True)))


def test_modes_of_many_observations(fitted_pair):
    x = ORDINARY["dose response"].pairs(30, seed=1)[1]
    modes = fitted_pair.predict(x, "mode")
    nearby = np.random.default_rng(0).normal(0, 0.02, (30, 200, 2))
    for mode, row, offsets in zip(modes, x, nearby, strict=True):
        assert fitted_pair.log_prob(mode, row)[0] > fitted_pair.log_prob(mode + offsets, row).max() - 2e-3


COVARIANCE = np.array([[1, 0.8], [0.8, 1]])


class OwnNormal:
    def sample(self, n):
        return np.random.multivariate_normal([0, 0], COVARIANCE, n)  # noqa: NPY002

    def log_prob(self, theta):
        return stats.multivariate_normal([0, 0], COVARIANCE).logpdf(theta)


@pytest.mark.parametrize(
    "prior",
    [
        stats.multivariate_normal([0, 0], COVARIANCE),
        torch.distributions.MultivariateNormal(torch.zeros(2), torch.tensor(COVARIANCE).float()),
        OwnNormal(),
        "learn",
    ],
    ids=["scipy", "torch", "own", "learn"],
)
def test_a_dependent_prior(prior):
    theta = Prior(OwnNormal() if prior == "learn" else prior).sample(10_000, random_state=0)
    estimator = TelescopingRatioEstimator(prior, random_state=0).fit(theta, noisy(1)(theta, np.random.default_rng(0)))

    def posterior(n_trials, mean):
        covariance = np.linalg.inv(np.linalg.inv(COVARIANCE) + n_trials * np.eye(2))
        return n_trials * covariance @ mean, covariance

    def marginals(mean, covariance):
        return list(map(stats.norm, mean, np.diag(covariance) ** 0.5, strict=True))

    x, point = np.array([1.0, 0.0]), np.array([0.5, 0.2])
    mean, covariance = posterior(1, x)
    assert distance(estimator.sample(x, 10_000, random_state=0), marginals(mean, covariance)) < 0.1
    assert distance(estimator.sample_pooled([x] * 4, 4000, random_state=0), marginals(*posterior(4, x))) < 0.15
    first = stats.norm.logpdf(0.5, mean[0], covariance[0, 0] ** 0.5) - stats.norm.logpdf(0.5)
    whole = stats.multivariate_normal(mean, covariance).logpdf(point) - OwnNormal().log_prob(point)
    assert estimator.log_ratio(point, x, per_factor=True)[0] == pytest.approx([first, whole - first], abs=0.08)
    assert estimator.log_ratio(point, x)[0] == pytest.approx(whole, abs=0.08)
