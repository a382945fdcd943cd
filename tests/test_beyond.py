"""Data beyond every simulation get no answer, and data from the prior all but always get one."""

import warnings

import numpy as np
import pytest
from known_posteriors import G, Model, noisy
from scipy import stats
from sklearn.frozen import FrozenEstimator

from sktre import CalibratedRatio, Prior, TelescopingRatioEstimator, UnusualObservationWarning

COUNTS = Model(Prior([stats.gamma(2)]), lambda theta, rng: rng.poisson(theta, (len(theta), 20)))
SPREAD = Model(Prior([stats.lognorm(0.3)]), lambda theta, rng: rng.normal(0, theta, (len(theta), 30)))


def fitted(model, n=5000):
    return TelescopingRatioEstimator(model.prior, random_state=0).fit(*model.pairs(n, seed=0))


@pytest.mark.parametrize(("model", "truth"), [(COUNTS, 20), (SPREAD, 8), (G, -7)], ids=["counts", "spread", "normal"])
def test_one_observation_is_refused_and_a_batch_gets_nan(model, truth):
    estimator = fitted(model)
    x = model.simulate(np.array([[1.0], [truth], [1.0]]), np.random.default_rng(0))
    for call in estimator.sample, estimator.describe, lambda row: estimator.log_prob([1.0], row):
        with pytest.raises(ValueError, match="beyond every one of them"):
            call(x[1])
    for call in estimator.predict, estimator.sample_batch, estimator.predict_interval:
        with pytest.warns(UnusualObservationWarning, match="NaN in row 1") as caught:
            result = call(x).reshape(3, -1)
        assert len(caught) == 1
        assert np.isnan(result).all(axis=1).tolist() == np.isnan(result).any(axis=1).tolist() == [False, True, False]


@pytest.mark.parametrize(
    "model",
    [
        COUNTS,
        Model(Prior([stats.norm()] * 4), lambda theta, rng: theta + 0.5 * rng.standard_t(4, theta.shape)),
        Model(Prior([stats.expon(0, 0.02)]), lambda theta, rng: rng.poisson(theta, (len(theta), 3))),
        Model(Prior([stats.cauchy(), stats.uniform()]), noisy(0.1)),
    ],
    ids=["counts", "heavy noise", "rare counts", "heavy prior"],
)
def test_fewer_than_one_in_ten_thousand_from_the_prior_get_none(model):
    theta, x = model.pairs(100_000, seed=1)
    with warnings.catch_warnings(action="ignore", category=UnusualObservationWarning):
        assert np.isnan(fitted(model, 2000).log_ratio(theta, x)).sum() <= stats.binom.ppf(0.995, 100_000, 1e-4)


def test_the_rows_of_a_recalibration_count_as_simulations_beside_the_first(fitted_g):
    wider = CalibratedRatio(FrozenEstimator(fitted_g)).fit(*Model(G.prior, noisy(3)).pairs(2000, seed=1))
    with pytest.raises(ValueError, match="beyond"):
        fitted_g.sample(8.0)
    assert np.isfinite(wider.sample(8.0)).all()
