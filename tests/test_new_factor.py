"""A whole new kind of factor, as docs/contributing.md describes it, against the exact posterior of a normal model."""

import pickle

import numpy as np
import pytest
from scipy import stats

from sktre import CalibratedRatio, ChebyshevPosteriorSampler, Prior, TelescopingRatioEstimator
from sktre._saving import learned
from sktre.diagnostics import coverage
from sktre.factors.base import NormalizedFactors
from sktre.factors.mixture import Mixture
from sktre.training.heads import HEADS


@learned("toy_factors")
class ToyFactors(NormalizedFactors):
    """z_j given x and z_<j is a normal, whose mean is linear in both."""

    slope: np.ndarray  # (1 + p, d), with the intercept first
    coupling: np.ndarray  # (d, d), strictly upper
    sd: np.ndarray  # (d,)

    @classmethod
    def fit(cls, data, settings, rng):
        features = with_intercept(data.x)
        n_features = features.shape[1]
        d = data.z.shape[1]
        coefficients = np.zeros((n_features + d, d))
        sd = np.zeros(d)
        for j in range(d):
            design = np.hstack([features, data.z[:, :j]])
            solution = np.linalg.lstsq(design, data.z[:, j])[0]
            coefficients[: len(solution), j] = solution
            sd[j] = np.std(data.z[:, j] - design @ solution)
        return cls(coefficients[:n_features], coefficients[n_features:], sd), {}

    def encode(self, x):
        return with_intercept(x) @ self.slope

    def density(self, transform, position, encoding, z, dtype):
        from_x = encoding[:, position, None]
        from_earlier = z[..., :position] @ self.coupling[:position, position]
        return Mixture.normal(transform.axes[position], (from_x + from_earlier).ravel(), self.sd[position])


def with_intercept(x):
    return np.column_stack([np.ones(len(x)), np.reshape(x, (len(x), -1))])


PRIOR_MEAN = np.array([1.0, -2.0])
PRIOR_SD = np.array([2.0, 0.5])
PRIOR = Prior({"a": stats.norm(1, 2), "b": stats.norm(-2, 0.5)})
MIXING = np.array([[1.0, 0.5], [3.0, -0.2]])
X_OBS = np.array([-3.0, 2.0])

COVARIANCE = np.linalg.inv(np.diag(PRIOR_SD**-2) + MIXING @ MIXING.T)
EXACT = stats.multivariate_normal(COVARIANCE @ (PRIOR_MEAN / PRIOR_SD**2 + MIXING @ X_OBS), COVARIANCE)

WRAPPERS = {"plain": lambda model: model, "calibrated": CalibratedRatio, "chebyshev": ChebyshevPosteriorSampler}


def pairs(n, seed):
    theta = PRIOR.sample(n, random_state=seed)
    return theta, np.random.default_rng(seed).normal(theta @ MIXING)


@pytest.mark.parametrize("blocks", [None, [["b", "a"]]], ids=["apart", "one block"])
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_new_kind_gives_the_exact_posterior(wrapper, blocks, monkeypatch):
    monkeypatch.setitem(HEADS, "toy", ToyFactors)
    estimator = TelescopingRatioEstimator(PRIOR, head="toy", blocks=blocks, random_state=0)
    model = WRAPPERS[wrapper](estimator).fit(*pairs(10_000, seed=0))

    draws = model.sample(X_OBS, 4000, random_state=0)
    white = (draws - EXACT.mean) @ np.linalg.inv(np.linalg.cholesky(COVARIANCE)).T
    assert white.mean(axis=0) == pytest.approx(0, abs=0.08)
    assert np.cov(white.T) == pytest.approx(np.eye(2), abs=0.1)
    assert np.abs(model.log_prob(draws[:200], X_OBS) - EXACT.logpdf(draws[:200])).mean() < 0.06
    assert coverage(model, *pairs(300, seed=1), random_state=0).w1 < 0.05

    loaded = pickle.loads(pickle.dumps(model))
    assert np.array_equal(loaded.sample(X_OBS, 4000, random_state=0), draws)
