import pickle

import numpy as np
import pytest
import torch
from known_posteriors import ORDINARY, G
from scipy import stats
from sklearn.frozen import FrozenEstimator

from sktre import CalibratedRatio, DensityRatio, Prior, RatioEstimator, TelescopingRatioEstimator
from sktre.embeddings import SetEmbedding

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@needs_gpu
@pytest.mark.parametrize("kind", [TelescopingRatioEstimator, RatioEstimator])
def test_a_model_trained_on_a_gpu_is_right_and_saved_without_it(kind):
    model, state = ORDINARY["gamma-Poisson"], torch.cuda.get_rng_state()
    estimator = kind(model.prior, device="cuda", random_state=0).fit(*model.pairs(10_000, seed=0))
    assert model.error(estimator.sample([10, 10], 10_000, random_state=0), [10, 10]) < 0.15
    assert b"torch" not in pickle.dumps(estimator)
    assert torch.equal(torch.cuda.get_rng_state(), state)


@needs_gpu
@pytest.mark.parametrize("make", [SetEmbedding, lambda: torch.nn.Linear(4, 3)])
def test_an_embedding_comes_back_to_the_cpu(make):
    theta = G.prior.sample(5000, random_state=0)
    x = np.random.default_rng(0).normal(theta, 1, (5000, 4))
    estimator = TelescopingRatioEstimator(G.prior, embedding=make(), device="cuda", random_state=0).fit(theta, x)
    assert all(weight.device.type == "cpu" for weight in estimator.embedding_.module.parameters())
    assert G.error(estimator.sample([0, 2, 0.5, 1.5], 10_000, random_state=0), 1.0) < 0.15


@needs_gpu
def test_a_density_ratio_trains_on_a_gpu():
    rng = np.random.default_rng(0)
    ratio = DensityRatio(device="cuda", random_state=0).fit(rng.normal(1, 1, 4000), rng.normal(0, 1, 4000))
    assert ratio.log_ratio([0, 1]) == pytest.approx([-0.5, 0.5], abs=0.1)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("kind", ["mixture", "calibrated", "free", "single", "discrete"])
def test_torch_gives_the_draws_and_densities_of_numpy(kind, device, monkeypatch):
    prior = Prior([stats.uniform(-1, 2), stats.poisson(3) if kind == "discrete" else stats.norm(), stats.gamma(2)])
    theta = prior.sample(500, random_state=0)
    x = np.random.default_rng(0).normal(theta, 0.5)
    options = {"single": {"head": "free", "blocks": [[0, 1, 2]]}, "free": {"head": "free"}}.get(kind, {})
    inner = TelescopingRatioEstimator(prior, random_state=0, **options).fit(theta, x)
    model = CalibratedRatio(FrozenEstimator(inner)).fit(theta, x) if kind == "calibrated" else inner

    def results():
        return np.median(model.sample_batch(x[:3], 500, random_state=0), axis=1), model.log_prob(theta[:3], x[:3])

    draws, densities = results()
    for module in "sktre.estimators.nesting", "sktre.factors.neural":
        monkeypatch.setattr(f"{module}.is_usable_gpu", lambda device: True)
    assert inner.set_params(device=device).given(x[0]).amortized.telescope.factors.is_on_device
    assert results()[0] == pytest.approx(draws, abs=0.1 if kind == "single" else 1e-3)  # SMC amplifies rounding
    assert results()[1] == pytest.approx(densities, abs=0.05 if kind == "single" else 1e-3)


def test_a_model_for_a_gpu_that_is_not_there_runs_on_the_cpu(fitted_g):
    moved = pickle.loads(pickle.dumps(fitted_g)).set_params(device="cuda:99")
    assert np.array_equal(moved.sample(1.0, random_state=0), fitted_g.sample(1.0, random_state=0))
