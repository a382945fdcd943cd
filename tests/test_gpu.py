import pickle

import numpy as np
import pytest
import torch
from known_posteriors import ORDINARY, G

from sktre import DensityRatio, RatioEstimator, TelescopingRatioEstimator
from sktre.embeddings import SetEmbedding

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("kind", [TelescopingRatioEstimator, RatioEstimator])
def test_a_model_trained_on_a_gpu_is_right_and_saved_without_it(kind):
    model, state = ORDINARY["gamma-Poisson"], torch.cuda.get_rng_state()
    estimator = kind(model.prior, device="cuda", random_state=0).fit(*model.pairs(10_000, seed=0))
    assert model.error(estimator.sample([10, 10], 10_000, random_state=0), [10, 10]) < 0.15
    assert b"torch" not in pickle.dumps(estimator)
    assert torch.equal(torch.cuda.get_rng_state(), state)


@pytest.mark.parametrize("make", [SetEmbedding, lambda: torch.nn.Linear(4, 3)])
def test_an_embedding_comes_back_to_the_cpu(make):
    theta = G.prior.sample(5000, random_state=0)
    x = np.random.default_rng(0).normal(theta, 1, (5000, 4))
    estimator = TelescopingRatioEstimator(G.prior, embedding=make(), device="cuda", random_state=0).fit(theta, x)
    assert all(weight.device.type == "cpu" for weight in estimator.embedding_.module.parameters())
    assert G.error(estimator.sample([0, 2, 0.5, 1.5], 10_000, random_state=0), 1.0) < 0.15


def test_a_density_ratio_trains_on_a_gpu():
    rng = np.random.default_rng(0)
    ratio = DensityRatio(device="cuda", random_state=0).fit(rng.normal(1, 1, 4000), rng.normal(0, 1, 4000))
    assert ratio.log_ratio([0, 1]) == pytest.approx([-0.5, 0.5], abs=0.1)
