"""Each quick route gives the law that the plain one defines."""

import numpy as np
import pytest
import torch
from scipy import special, stats
from sklearn.frozen import FrozenEstimator

from sktre import CalibratedRatio, Prior, TelescopingRatioEstimator
from sktre._backend import ndtr
from sktre.embeddings import SeriesEmbedding
from sktre.factors.base import Conditional, Factors
from sktre.factors.envelope import Envelope
from sktre.factors.maps import BetaMap
from sktre.factors.mixture import Mixture
from sktre.factors.telescope import Telescope
from sktre.parameters.transform import Transform
from sktre.posterior.telescope import TelescopePosterior
from sktre.sampling.importance import log_integral
from sktre.sampling.smc import StudentT
from sktre.trawl import TrawlSimulator

RIDGE_PRIOR = Prior({"a": stats.uniform(-1, 2), "b": stats.norm(0, 1)})


def ridge(n, seed, noise=0.2):
    theta = RIDGE_PRIOR.sample(n, random_state=seed)
    return theta, np.random.default_rng(seed).normal(theta + [0, 1] * theta[:, :1] ** 2, noise)


@pytest.fixture(scope="module", params=["direct", "calibrated", "free"])
def ridge_model(request):
    head = "free" if request.param == "free" else "mixture"
    model = TelescopingRatioEstimator(RIDGE_PRIOR, head=head, random_state=0).fit(*ridge(1000, 0))
    if request.param == "calibrated":
        model = CalibratedRatio(FrozenEstimator(model)).fit(*ridge(1000, 1, noise=0.35))
        assert all(model.maps_)
    return model


def test_many_draws_and_the_mean_are_those_of_log_prob(ridge_model):
    x_obs = [0.7, 0.4]
    edges = [np.linspace(-1, 1, 81), np.linspace(-3, 3, 161)]
    middles = [(each[1:] + each[:-1]) / 2 for each in edges]
    grid = np.stack(np.meshgrid(*middles, indexing="ij"), axis=-1)
    mass = special.softmax(ridge_model.log_prob(grid.reshape(-1, 2), x_obs)).reshape(grid.shape[:2])
    draws = ridge_model.sample(x_obs, 10_000, random_state=0)
    counts = np.histogram2d(*draws.T, edges)[0]
    assert np.abs((counts / len(draws) - mass).cumsum(axis=0).cumsum(axis=1)).max() < 0.02
    mean = np.einsum("ab,abd->d", mass, grid)
    assert ridge_model.predict([x_obs])[0] == pytest.approx(mean, abs=0.02 * draws.std(axis=0).min())


class KnownFactors(Factors):
    """z₀ is standard normal, and z₁ a mixture that `parts(z₀)` gives as (weights, means, sds)."""

    def __init__(self, parts):
        self.parts = parts

    def encode(self, x):
        return x

    def conditional(self, transform, position, encoding, z, dtype):
        earlier = z[..., 0].ravel()

        def logit(candidates, rows):
            if position == 0:
                return 0 * candidates
            terms = [w * stats.norm.pdf(candidates, m, s) for w, m, s in zip(*self.parts(earlier[rows]), strict=True)]
            return np.log(sum(terms) + 1e-300) - stats.norm.logpdf(candidates)

        return Conditional(Mixture.normal(transform.axes[position], 0 * earlier, 1.0), logit)


def known_draws(parts, n_rows, n_draws, seed):
    prior = Prior([stats.norm(), stats.norm()])
    transform = Transform.build(prior, prior.sample(2, 0), prior.names, None)
    posterior = TelescopePosterior(Telescope.plain(transform, KnownFactors(parts)))
    return posterior.all_draws(np.zeros((n_rows, 1)), n_draws, np.random.default_rng(seed)).reshape(-1, 2).T


@pytest.mark.parametrize("seed", range(10))
def test_a_mode_that_few_neighbours_have_is_not_lost(seed):
    def parts(a):
        share = 0.6 * (np.abs(a - 0.7) < 0.06)
        return [1 - share, share], [0, 3], [0.2, 0.05]

    first, second = known_draws(parts, 1, 2000, seed)
    assert np.mean(second[np.abs(first - 0.7) < 0.06] > 2) == pytest.approx(0.6, abs=0.2)


@pytest.mark.parametrize(
    "parts",
    [
        lambda a: ([1], [0.3 * np.sin(2 * a)], [0.3 + 0.1 * np.cos(a)]),
        lambda a: ([0.8, 0.2], [-1 + 0.1 * a, 1.5], [0.4, 0.03]),
        lambda a: ([1], [np.sin(3 * a)], [0.03]),
        lambda a: ([1], [np.where(np.abs(a - 0.7) < 0.01, 3, 0)], [0.2]),
    ],
    ids=["alike", "a narrow mode", "far apart", "a few stray"],
)
def test_neighbours_drawn_by_way_of_pilots_have_their_own_laws(parts):
    first, second = known_draws(parts, 2, 8000, seed=0)
    levels = sum(w * stats.norm.cdf(second, m, s) for w, m, s in zip(*parts(first), strict=True))
    assert stats.kstest(levels, "uniform").pvalue > 0.001
    assert (np.minimum(levels, 1 - levels) < 1e-6).mean() < 1e-3


@pytest.mark.parametrize("slope", [0.5, 0.9, 1.5])
def test_rejection_gives_the_normal_that_platt_scaling_makes_of_one(slope):
    prior = Prior([stats.norm()])
    (axis,) = Transform.build(prior, prior.sample(2, 0), prior.names, None).axes
    mixture = Mixture.normal(axis, np.full(20_000, 0.8), 0.3)
    drawn = Envelope.of(BetaMap(slope, slope, 0.3, 4.0)).draw(mixture, np.random.default_rng(0))
    precision = 1 - slope + slope / 0.3**2
    exact = stats.norm(slope * 0.8 / 0.3**2 / precision, precision**-0.5)
    assert np.isnan(drawn).mean() < 0.5
    assert stats.kstest(drawn[~np.isnan(drawn)], exact.cdf).pvalue > 0.001


@pytest.mark.parametrize(("sd", "apart", "tolerance"), [(0.7, 0, 0.02), (0.05, 0, 0.1), (0.2, 1, 0.2)])
def test_importance_sampling_finds_the_integral_of_wide_narrow_and_split_targets(sd, apart, tolerance):
    def target(y, rows):
        modes = [stats.norm(0.2 + side * apart, sd).logpdf(y).sum(axis=-1) for side in (-1, 1)]
        return np.logaddexp(*modes) + rows[:, None]

    start = StudentT(np.zeros((4, 1, 3)), np.tile(np.eye(3), (4, 1, 1)))
    y = np.full((4, 1, 3), 0.2 + apart)
    found = log_integral(target, start, y, target(y, np.arange(4)), 4096, np.random.default_rng(0))
    assert found[:, 0] == pytest.approx(np.log(2) + np.arange(4), abs=tolerance)


def test_the_quick_normal_cdf_keeps_both_tails():
    a = np.linspace(-5, 5, 2001)
    assert ndtr(a.astype(np.float32)) == pytest.approx(special.ndtr(a), rel=2e-4)


def test_the_series_embedding_has_the_gradient_of_its_values():
    embedding = SeriesEmbedding(width=2).double()
    weights = {name: weight.detach().requires_grad_() for name, weight in embedding.named_parameters()}
    x = torch.tensor(np.random.default_rng(0).normal(size=(2, 60)), requires_grad=True)

    def embed(series, *values):
        lengths = torch.tensor([60.0, 31.0], dtype=torch.float64)
        return torch.func.functional_call(embedding, dict(zip(weights, values, strict=True)), (series, lengths))

    assert torch.autograd.gradcheck(embed, (x, *weights.values()), fast_mode=True)


@pytest.mark.parametrize(("marginal", "theta", "mean"), [("gaussian", [0.2, 0, 1], 0), ("poisson", [0.2, 1], 1)])
def test_a_long_series_with_a_short_memory_has_its_autocovariance(marginal, theta, mean):
    series = TrawlSimulator("exponential", marginal, 400_000).simulate([theta], random_state=0)[0] - mean
    assert np.abs(series.reshape(40, -1).mean(axis=1)).max() < 0.15
    lags = np.array([1, 2, 5, 20, 3072, 4096])  # the last two would show a seam between blocks
    found = [series[lag:] @ series[:-lag] / len(series) for lag in lags]
    assert [series.var(), *found] == pytest.approx([1, *np.exp(-0.2 * lags)], abs=0.02)
