"""scikit-learn's own checks, on each estimator as it is and with the arguments of `fit` swapped."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, clone
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import check_is_fitted

from sktre import (
    CalibratedRatio,
    ChebyshevPosteriorSampler,
    GibbsNormalSampler,
    LikelihoodEstimator,
    RatioEstimator,
    TelescopingRatioEstimator,
)

pytestmark = pytest.mark.filterwarnings("ignore")  # the checks fit on ten rows of noise

TELESCOPE = TelescopingRatioEstimator("learn", max_epochs=1, random_state=0)
LEARNED = [
    TELESCOPE,
    RatioEstimator("learn", max_epochs=1, random_state=0),
    LikelihoodEstimator("learn", max_epochs=1, random_state=0),
    CalibratedRatio(TELESCOPE),
    ChebyshevPosteriorSampler(TELESCOPE),
]


class Swapped(BaseEstimator):
    """Takes the data first and θ second, as a regressor would."""

    def __init__(self, estimator):
        self.estimator = estimator

    def fit(self, X, y):
        self.estimator_ = clone(self.estimator).fit(self._theta(y), X)
        if hasattr(self.estimator_, "n_features_in_"):
            self.n_features_in_ = self.estimator_.n_features_in_
        return self

    def predict(self, X):
        check_is_fitted(self, "estimator_")
        return self.estimator_.predict(X)

    def score(self, X, y):
        return self.estimator_.score(self._theta(y), X)

    def _theta(self, y):
        is_gibbs = isinstance(self.estimator, GibbsNormalSampler)
        return np.column_stack([y, np.ones(len(y))]) if is_gibbs and y is not None else y

    def __sklearn_tags__(self):
        tags = get_tags(self.estimator)
        tags.requires_fit = True
        return tags


FLAT = {"check_fit1d": "A flat array is one parameter, or one number per simulation."}
NAN = {"check_estimators_nan_inf": "In fit, NaN marks a failed run; only predict refuses it."}
ANY_LENGTH = dict.fromkeys(
    ["check_n_features_in", "check_n_features_in_after_fitting"], "A normal sample may have any size."
)
ORDER = dict.fromkeys(
    [
        "check_dict_unchanged",
        "check_dtype_object",
        "check_estimators_dtypes",
        "check_estimators_pickle",
        "check_f_contiguous_array_estimator",
        "check_fit2d_predict1d",
        "check_fit_idempotent",
        "check_fit_score_takes_y",
        "check_methods_sample_order_invariance",
        "check_methods_subset_invariance",
        "check_n_features_in",
        "check_n_features_in_after_fitting",
    ],
    "It takes the data to be the first argument of fit, which here is theta.",
)


def expected_failures(estimator):
    if not isinstance(estimator, Swapped):
        return FLAT | NAN | ORDER
    if isinstance(estimator.estimator, GibbsNormalSampler):
        return FLAT | NAN | ANY_LENGTH
    return FLAT


@parametrize_with_checks(
    [*LEARNED, *map(Swapped, [*LEARNED, GibbsNormalSampler(tau_shape=1, tau_scale=1)])],
    expected_failed_checks=expected_failures,
    xfail_strict=True,
)
def test_check(estimator, check):
    check(estimator)
