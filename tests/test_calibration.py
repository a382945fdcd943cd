import numpy as np
import pytest
from known_posteriors import G, Model, noisy
from scipy import stats
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold

from sktre import CalibratedRatio, Prior, RatioEstimator, TelescopingRatioEstimator

TEST = G.pairs(4000, seed=9)
EXACT = stats.norm.logpdf(TEST[0], 0.8 * TEST[1], 0.2**0.5).mean()


@pytest.mark.parametrize("head", ["mixture", "free"])
@pytest.mark.parametrize("noise", [0.25, 1.0])
def test_calibration_repairs_a_wrong_noise_level(head, noise):
    wrong = TelescopingRatioEstimator(G.prior, head=head, random_state=0).fit(
        *Model(G.prior, noisy(noise)).pairs(10_000, 0)
    )
    assert wrong.score(*TEST) < EXACT - 0.2
    for method in ("sigmoid", "beta", "isotonic"):
        repaired = CalibratedRatio(FrozenEstimator(wrong), method=method).fit(*G.pairs(5000, seed=1))
        assert repaired.score(*TEST) > EXACT - 0.05, method


@pytest.mark.parametrize("head", ["mixture", "free"])
@pytest.mark.parametrize("noise", [10, 0.01, 1e-4])
def test_calibration_does_no_harm(head, noise):
    model = Model(Prior([stats.uniform(-100, 200), stats.norm(0, 50)]), noisy(noise))
    good = TelescopingRatioEstimator(model.prior, head=head, random_state=0).fit(*model.pairs(5000, seed=0))
    test = model.pairs(2000, seed=2)
    for method in ("sigmoid", "beta", "isotonic"):
        calibrated = CalibratedRatio(FrozenEstimator(good), method=method).fit(*model.pairs(2000, seed=1))
        assert calibrated.score(*test) > good.score(*test) - 2 * 0.02, method
        assert np.isfinite(calibrated.log_prob([[-100, -400], [100, 400], test[0][0]], test[1][0])).all()


@pytest.mark.parametrize("method", ["sigmoid", "beta", "isotonic"])
def test_a_calibrated_model_is_left_exactly_as_it_is(fitted_g, method):
    for seed in range(1, 4):
        calibrated = CalibratedRatio(FrozenEstimator(fitted_g), method=method).fit(*G.pairs(1000, seed))
        assert calibrated.maps_ == (None,)


def test_a_thousand_rows_repair_a_width_that_is_a_sixth_off(fitted_g):
    repaired = CalibratedRatio(FrozenEstimator(fitted_g)).fit(*Model(G.prior, noisy(0.62)).pairs(1000, seed=1))
    exact_sd = (1 + 0.62**-2) ** -0.5
    assert repaired.sample(0.0, 10_000, random_state=0).std() == pytest.approx(exact_sd, rel=0.07)


def test_one_wild_row_widens_no_other_posterior(fitted_g):
    theta, x = G.pairs(1000, seed=1)
    x[theta.argmax()] = -40
    calibrated = CalibratedRatio(FrozenEstimator(fitted_g)).fit(theta, x)
    assert calibrated.sample(0.0, 10_000, random_state=0).std() == pytest.approx(0.2**0.5, rel=0.05)


@pytest.mark.parametrize("cv", [2, KFold(2)])
def test_folds_leave_all_rows_for_the_estimator(cv):
    theta, x = G.pairs(2000, seed=0)
    inner = TelescopingRatioEstimator(G.prior, random_state=0)
    calibrated = CalibratedRatio(inner, cv=cv).fit(theta, x)
    assert calibrated.estimator_.score(*TEST) == inner.fit(theta, x).score(*TEST)
    assert calibrated.score(*TEST) > EXACT - 0.02


def test_a_wide_block_is_repaired_too():
    prior = Prior([stats.norm()] * 4)
    wrong = RatioEstimator(prior, random_state=0).fit(*Model(prior, noisy(0.2)).pairs(4000, seed=0))
    repaired = CalibratedRatio(FrozenEstimator(wrong), method="beta").fit(*Model(prior, noisy(0.3)).pairs(1500, seed=1))
    draws = repaired.sample([1, 0, -0.5, 0], 4000, random_state=0)
    assert draws.std(axis=0) == pytest.approx((1 + 1 / 0.09) ** -0.5, rel=0.1)
