"""Runs that share a θ tell less about the posterior than so many independent ones."""

import numpy as np
import pytest
from scipy import stats

from sktre import Prior, TelescopingRatioEstimator

PRIOR = Prior([stats.norm()] * 5)
FREQUENCIES = np.random.default_rng(5).normal(0, 1.5, (5, 200))


def shifted(theta, rng):
    return rng.normal(theta, 0.3)


def wide(theta, rng):
    """So many columns that a linear fit can learn each θ by heart."""
    return rng.normal(np.sin(theta @ FREQUENCIES), 0.05)


@pytest.mark.filterwarnings("ignore::sktre.UnusualObservationWarning")  # twenty θ do not span the prior
@pytest.mark.parametrize(
    ("simulate", "n_groups", "n_runs"), [(shifted, 100, 50), (shifted, 20, 250), (shifted, 1000, 5), (wide, 100, 20)]
)
def test_intervals_cover_when_each_theta_is_run_many_times(simulate, n_groups, n_runs):
    rng = np.random.default_rng(0)
    theta = PRIOR.sample(n_groups, random_state=0).repeat(n_runs, axis=0)
    model = TelescopingRatioEstimator(PRIOR, random_state=0).fit(theta, simulate(theta, rng))
    truth = PRIOR.sample(400, random_state=1)
    low, high = np.quantile(model.sample_batch(simulate(truth, rng), 300, random_state=0), [0.05, 0.95], axis=1)
    assert ((low < truth) & (truth < high)).mean() == pytest.approx(0.9, abs=0.04)


def test_a_handful_of_theta_is_refused_however_often_each_is_run():
    theta = PRIOR.sample(5, random_state=0).repeat(500, axis=0)
    with pytest.raises(ValueError, match="only 5 distinct"):
        TelescopingRatioEstimator(PRIOR).fit(theta, shifted(theta, np.random.default_rng(0)))
