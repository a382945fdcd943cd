import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from sktre import GibbsNormalSampler

DATA = np.random.default_rng(0).normal(170, 6, 12)
N, MEAN, SQUARES = len(DATA), DATA.mean(), DATA.var() * len(DATA)
PROPER = {"mu_mean": 165, "mu_precision": 0.1, "tau_shape": 2, "tau_scale": 0.02}


def follows(draws, cdf):
    return stats.kstest(draws, cdf).statistic < 0.012


@pytest.mark.parametrize("shift", [0, 1e9])
def test_the_flat_prior_gives_a_t_and_a_gamma(shift):
    draws = GibbsNormalSampler().sample(DATA + shift, 40_000, random_state=0)
    assert follows(draws[:, 0] - shift, stats.t(N - 1, MEAN, stats.sem(DATA)).cdf)
    assert follows(draws[:, 1], stats.gamma((N - 1) / 2, scale=2 / SQUARES).cdf)


def test_a_known_mean_or_precision_is_conjugate():
    sampler, exact = (
        GibbsNormalSampler(**PROPER, mu=168),
        stats.gamma(N / 2 + 2, scale=1 / (((DATA - 168) ** 2).sum() / 2 + 50)),
    )
    draws = sampler.sample(DATA, 40_000, random_state=0)
    assert (draws[:, 0] == 168).all()
    assert follows(draws[:, 1], exact.cdf)
    assert sampler.log_prob([168, 0.03], DATA) == pytest.approx(exact.logpdf(0.03))

    sampler, precision = GibbsNormalSampler(**PROPER, tau=0.03), N * 0.03 + 0.1
    exact = stats.norm((N * 0.03 * MEAN + 16.5) / precision, precision**-0.5)
    assert follows(sampler.sample(DATA, 40_000, random_state=0)[:, 0], exact.cdf)
    assert sampler.log_prob([168, 0.03], DATA) == pytest.approx(exact.logpdf(168))


@pytest.mark.parametrize("prior", [PROPER, {"mu_mean": 100, "mu_precision": 0.012}], ids=["proper", "two modes"])
def test_draws_marginals_and_log_prob_match_quadrature_of_the_likelihood(prior):
    sampler = GibbsNormalSampler(**prior)
    mu, log_tau = np.linspace(40, 210, 1701), np.linspace(-14, 0, 701)
    grid = np.stack(np.meshgrid(mu, np.exp(log_tau), indexing="ij"), axis=-1)
    m, tau = grid[..., 0], grid[..., 1]
    log_joint = (N / 2 + sampler.tau_shape - 1) * np.log(tau) - tau * (
        (SQUARES + N * (m - MEAN) ** 2) / 2 + 1 / sampler.tau_scale
    )
    joint = np.exp(log_joint - sampler.mu_precision * (m - sampler.mu_mean) ** 2 / 2)
    marginal = integrate.simpson(joint * tau, x=log_tau)
    total = integrate.simpson(marginal, x=mu)
    cdf = integrate.cumulative_simpson(marginal, x=mu, initial=0) / total

    assert np.exp(sampler.log_prob(grid[::20, ::10].reshape(-1, 2), DATA)) == pytest.approx(
        (joint[::20, ::10] / total).ravel(), rel=1e-6
    )
    assert sampler.marginal(DATA).cdf(mu) == pytest.approx(cdf, abs=1e-6)
    draws = sampler.sample(DATA, 40_000, random_state=0)
    assert follows(draws[:, 0], lambda t: np.interp(t, mu, cdf))
    assert follows(draws[:, 1], sampler.marginal(DATA, "tau").cdf)
    assert sampler.predict([DATA], "mode")[0] == pytest.approx(grid.reshape(-1, 2)[joint.argmax()], rel=0.02)
    assert sampler.predict([DATA])[0, 0] == pytest.approx(integrate.simpson(mu * marginal, x=mu) / total, abs=0.1)


def test_chains_start_where_they_are_told_and_forget_it():
    sampler = GibbsNormalSampler(n_chains=2, burn_in=30, mu_start=[-1e6, 170])
    chains = sampler.sample_chains(DATA, 100, random_state=0, keep_burn_in=True)
    assert chains.shape == (2, 130, 2)
    assert chains[0, 0, 1] < 1e-10 < 1e-3 < chains[1, 0, 1]
    assert np.array_equal(chains[:, 30:], sampler.sample_chains(DATA, 100, random_state=0))
    assert np.abs(chains[:, 30:, 0] - MEAN).max() < 8


def test_any_one_dimensional_data_and_pooled_trials_give_the_same_draws():
    sampler = GibbsNormalSampler()
    expected = sampler.sample(DATA, 5, random_state=0)
    for data in (list(DATA), DATA[:, None], DATA[None], pd.Series(DATA), pd.DataFrame({"height": DATA})):
        assert np.array_equal(sampler.sample(data, 5, random_state=0), expected)
    assert follows(
        sampler.sample_pooled([DATA[:5], DATA[5:]], 40_000, random_state=0)[:, 0], sampler.marginal(DATA).cdf
    )
    assert follows(
        sampler.sample_batch(np.tile(DATA, (40, 1)), random_state=0)[..., 0].ravel(), sampler.marginal(DATA).cdf
    )


def test_log_ratio_needs_a_proper_prior():
    sampler, theta = GibbsNormalSampler(**PROPER), [169, 0.03]
    log_prior = stats.norm(165, 0.1**-0.5).logpdf(169) + stats.gamma(2, scale=0.02).logpdf(0.03)
    assert sampler.log_ratio(theta, DATA) == pytest.approx(sampler.log_prob(theta, DATA) - log_prior)
    with pytest.raises(ValueError, match="proper prior"):
        GibbsNormalSampler().log_ratio(theta, DATA)


@pytest.mark.parametrize("data", [[3.0], [0.1, 0.1, 0.1]])
def test_no_spread_under_the_flat_prior_is_refused(data):
    with pytest.raises(ValueError, match="improper"):
        GibbsNormalSampler().sample(data)
