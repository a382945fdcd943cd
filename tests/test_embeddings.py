import pickle

import numpy as np
import pytest
import torch
from known_posteriors import G, distance
from scipy import signal, stats

from sktre import CalibratedRatio, Prior, RatioEstimator, TelescopingRatioEstimator
from sktre.embeddings import ImageEmbedding, SeriesEmbedding, SetEmbedding


@pytest.mark.parametrize("kind", [SeriesEmbedding, SetEmbedding])
@pytest.mark.parametrize("length", [3, 40, 101])
def test_padding_changes_no_embedding(kind, length):
    x, module = torch.tensor(np.random.default_rng(0).normal(size=(2, 150, 2))).float(), kind(n_channels=2)
    assert torch.allclose(module(x, torch.tensor([length, 150.0]))[0], module(x[:1, :length])[0], atol=1e-5)


def test_a_set_embedding_ignores_order():
    x = torch.tensor(np.random.default_rng(0).normal(size=(2, 30))).float()
    assert torch.allclose(SetEmbedding()(x), SetEmbedding()(x.flip(1)), atol=1e-5)


def test_one_model_serves_sets_of_any_size():
    rng, theta = np.random.default_rng(0), G.prior.sample(6000, random_state=0)
    x = [rng.normal(mean, 2, rng.integers(4, 33)) for mean in theta[:, 0]]
    model = CalibratedRatio(TelescopingRatioEstimator(G.prior, embedding=SetEmbedding(width=4), random_state=0)).fit(
        theta, x
    )
    sets = [1 + 2 * stats.zscore(rng.normal(size=size)) for size in (6, 28)]
    for draws, data in zip(model.sample_batch(sets, 4000, random_state=0), sets, strict=True):
        precision = 1 + len(data) / 4
        assert distance(draws, [stats.norm(1 - 1 / precision, precision**-0.5)]) < 0.15
    alone = model.log_prob([1.0], sets[0])
    assert model.log_prob([1, 1], sets)[0] == pytest.approx(alone, abs=1e-4)
    assert model.log_prob([1.0], np.r_[sets[0], [np.nan] * 50]) == pytest.approx(alone, abs=1e-4)
    assert pickle.loads(pickle.dumps(model)).log_prob([1.0], sets[0]) == alone
    with pytest.raises(ValueError, match="4 to 32"):
        model.sample(np.ones(60))


def test_the_series_embedding_finds_an_autoregression():
    prior, rng = Prior([stats.uniform(-0.8, 1.6)]), np.random.default_rng(0)
    theta = prior.sample(3200, random_state=0)
    x = np.array([signal.lfilter([1], [1, -phi], rng.normal(size=60)) for phi in theta[:, 0]])
    model = TelescopingRatioEstimator(prior, embedding=SeriesEmbedding(width=4), random_state=0).fit(
        theta[:3000], x[:3000]
    )
    before, after = x[3000:, :-1], x[3000:, 1:]
    power = (before**2).sum(axis=1)
    mean, sd = (before * after).sum(axis=1) / power, power**-0.5
    exact = stats.truncnorm.logpdf(theta[3000:, 0], (-0.8 - mean) / sd, (0.8 - mean) / sd, mean, sd)
    assert model.score(theta[3000:], x[3000:]) > exact.mean() - 0.1


def test_the_image_embedding_finds_where_a_spot_is():
    prior = Prior({"down": stats.uniform(3, 5), "across": stats.uniform(3, 5)})
    theta = prior.sample(1600, random_state=0)
    down, across = (np.exp(-((np.arange(12) - centre[:, None]) ** 2) / 4) for centre in theta.T)
    images = np.random.default_rng(0).normal(down[:, :, None] * across[:, None], 0.1)
    model = TelescopingRatioEstimator(prior, embedding=ImageEmbedding(width=4), random_state=0)
    model = pickle.loads(pickle.dumps(model.fit(theta[:1500], images[:1500])))
    cramer_rao = 0.1 / np.sqrt(np.pi / 2)
    assert (model.predict(images[1500:]) - theta[1500:]).std() < 1.5 * cramer_rao
    with pytest.raises(ValueError, match="Reshape"):
        model.fit(theta, images.reshape(1600, -1))


def test_an_images_channels_may_come_first_or_last():
    x = torch.tensor(np.random.default_rng(0).normal(size=(2, 3, 7, 5))).float()
    assert torch.allclose(ImageEmbedding(3)(x), ImageEmbedding(3)(x.permute(0, 2, 3, 1)), atol=1e-5)


@pytest.mark.parametrize("kind", [TelescopingRatioEstimator, RatioEstimator])
def test_any_module_is_trained_on_a_copy(kind):
    module = torch.nn.Sequential(
        torch.nn.Conv2d(1, 2, 2), torch.nn.Dropout(0.01), torch.nn.Flatten(), torch.nn.LazyLinear(2)
    )
    before, theta = module[0].weight.clone(), G.prior.sample(5000, random_state=0)
    x = 1e6 + np.random.default_rng(0).normal(theta[..., None, None], 1.5, (5000, 1, 3, 3))
    model = kind(G.prior, embedding=module, random_state=0).fit(theta, x)
    assert G.error(model.sample(np.full((1, 3, 3), 1e6 + 1), 4000, random_state=0), 1.0) < 0.2
    assert torch.equal(module[0].weight, before)
    with pytest.raises(ValueError, match="cannot take rows"):
        model.fit(theta, x.reshape(5000, -1))


class Squares(torch.nn.Module):
    """A series' mean, far from unit scale."""

    def __init__(self, factor, last):
        super().__init__()
        self.factor = factor
        self.linear = torch.nn.Linear(1, 8)
        self.last = last

    def forward(self, x):
        return self.last(self.factor * self.linear(x[..., None]).relu().sum(1) ** 2)


@pytest.mark.parametrize(("factor", "last"), [(1e4, torch.nn.Identity), (1, torch.nn.BatchNorm1d)])
def test_the_scale_of_an_embeddings_output_does_not_matter(factor, last):
    rng = np.random.default_rng(1)
    theta = rng.normal(size=(700, 1))
    x = rng.normal(theta, 2, (700, 100))  # the posterior's sd is 0.2
    with torch.random.fork_rng():
        torch.manual_seed(1)
        module = Squares(factor, last(8))
    model = TelescopingRatioEstimator([stats.norm()], embedding=module, random_state=1).fit(theta[:500], x[:500])
    assert np.sqrt(np.mean((model.predict(x[500:]) - theta[500:]) ** 2)) < 0.3
