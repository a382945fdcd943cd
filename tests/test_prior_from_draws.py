"""Priors that are known through their draws: point masses, ties that are none, and gaps."""

import numpy as np
import pytest
from scipy import stats

from sktre import TelescopingRatioEstimator


def fitted(theta, prior="learn"):
    x = np.random.default_rng(1).normal(theta, 0.3)
    return TelescopingRatioEstimator(prior, random_state=0).fit(theta, x)


def normal(n):
    return np.random.default_rng(0).normal(size=n)


def spike_and_slab(n):
    return normal(n) * (np.arange(n) % 2)


class Clipped:
    def sample(self, n, rng):
        return rng.normal(size=(n, 1)).clip(-2, 2)

    def log_prob(self, theta):
        return stats.norm.logpdf(theta[:, 0])


@pytest.mark.parametrize(
    ("theta", "prior"),
    [
        (spike_and_slab(2000), "learn"),
        (normal(2000).clip(max=2), "learn"),
        (np.column_stack([normal(2000)[::-1], spike_and_slab(2000).astype(np.float32) + 1]), "learn"),
        (normal(2000).clip(-2, 2), Clipped()),
    ],
)
def test_a_point_mass_among_continuous_draws_is_refused(theta, prior):
    with pytest.raises(ValueError, match=r"point mass.*indicator"):
        fitted(theta, prior)


def test_a_point_mass_among_rounded_draws_gets_its_probability():
    draws = fitted(spike_and_slab(10_000).round(1)).sample(0.5, 10_000, random_state=0)
    # Half the prior is at 0, and the slab adds what rounds to it.
    spike, slab = stats.norm(0, 0.3).pdf(0.5), stats.norm(0, 1.09**0.5).pdf(0.5)
    assert (draws == 0).mean() == pytest.approx(1.04 * spike / (spike + slab), abs=0.07)


@pytest.mark.parametrize(
    "theta",
    [
        normal(100).repeat(20),
        normal(100).repeat(np.random.default_rng(2).geometric(1 / 20, 100)),
        normal(2000).round(1),
        np.linspace(-2, 2, 50).repeat(40),
    ],
    ids=["repeated", "unequally repeated", "rounded", "grid"],
)
def test_other_ties_leave_a_parameter_continuous(theta):
    draws = fitted(theta).sample(0.5, 2000, random_state=0)
    assert not np.isin(draws, theta).any()
    assert draws.mean() == pytest.approx(0.48, abs=0.12)


def test_draws_stay_in_two_separate_boxes():
    rng = np.random.default_rng(0)
    theta = rng.random((4000, 2)) + 2 * rng.integers(2, size=(4000, 1))
    model = TelescopingRatioEstimator("learn", random_state=0).fit(theta, rng.normal(theta, 1))
    draws = model.sample([1.5, 1.5], 20_000, random_state=0)
    assert not ((draws > 1) & (draws < 2)).any()
    assert np.array_equal(draws[:, 0] < 1.5, draws[:, 1] < 1.5)
    assert (draws < 1.5).mean() == pytest.approx(0.5, abs=0.1)
    # In the gap, between the diagonal boxes, and in the far corners of each.
    log_prob = model.log_prob([[1.5, 0.5], [0.5, 2.5], [1, 1], [2, 2]], [1.5, 1.5])
    assert np.isfinite(log_prob).tolist() == [False, False, True, True]
