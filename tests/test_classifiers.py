"""Any classifier gives the log ratio, whatever its score means."""

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier
from skorch import NeuralNetBinaryClassifier

from sktre import DensityRatio, Prior, RatioDensity, RatioEstimator

Z = np.linspace(-0.5, 2, 26)
PRIOR = Prior([stats.norm()])


def two_normals(sizes):
    """Their log ratio is z − ½."""
    rng = np.random.default_rng(0)
    return rng.normal(1, 1, sizes[0]), rng.normal(0, 1, sizes[1])


def error(classifier, sizes):
    ratio = DensityRatio(classifier, random_state=0).fit(*two_normals(sizes))
    return np.abs(ratio.log_ratio(Z) - (Z - 0.5)).mean()


def pairs(n, seed):
    rng = np.random.default_rng(seed)
    theta = rng.normal(size=(n, 1))
    return theta, rng.normal(theta, 0.3)


@pytest.mark.parametrize("sizes", [(300, 30_000), (2000, 2000), (12_000, 12_000)])
@pytest.mark.parametrize(
    "classifier",
    [
        LogisticRegression(class_weight="balanced"),
        LogisticRegression(alpha=1e4),
        LinearSVC(),
        RidgeClassifier(),
        SGDClassifier(),
        GaussianNB(priors=[0.2, 0.8]),
        make_pipeline(StandardScaler(), LinearSVC(class_weight="balanced")),
    ],
    ids=lambda classifier: type(classifier).__name__,
)
def test_a_score_that_is_linear_in_the_logit(classifier, sizes):
    assert error(classifier, sizes) < 0.15  # 300 rows fix the slope to 0.06


@pytest.mark.parametrize(
    "classifier",
    [
        SVC(),
        AdaBoostClassifier(n_estimators=20),
        RandomForestClassifier(10, min_samples_leaf=500, class_weight="balanced"),
        KNeighborsClassifier(500),
    ],
    ids=lambda classifier: type(classifier).__name__,
)
def test_margins_and_votes_between_unequal_samples(classifier):
    assert error(classifier, (300, 10_000)) < 0.35  # half of what a log ratio of 0 would miss by


def test_a_network_whose_loss_weights_the_classes():
    torch.manual_seed(0)
    weighted = {"criterion__pos_weight": torch.tensor(10.0), "train_split": None, "verbose": 0}
    network = NeuralNetBinaryClassifier(torch.nn.Linear(1, 1), lr=0.1, max_epochs=2, **weighted)
    assert error(network, (500, 5000)) < 0.15


def test_naive_bayes_does_not_count_a_repeated_column_again():
    first, second, points = (np.tile(z[:, None], 5) for z in (*two_normals((3000, 3000)), Z))
    ratio = DensityRatio(GaussianNB(), random_state=0).fit(first, second)
    assert np.abs(ratio.log_ratio(points) - (Z - 0.5)).mean() < 0.15


@pytest.mark.parametrize(
    ("classifier", "tolerance"),
    [
        (QuadraticDiscriminantAnalysis(), 0.01),
        (make_pipeline(PolynomialFeatures(), LinearSVC()), 0.02),
        (SVC(), 0.04),
    ],
    ids=["QDA", "LinearSVC", "SVC"],
)
def test_the_posterior_has_the_right_width(classifier, tolerance):
    model = RatioEstimator(PRIOR, classifier=classifier, random_state=0).fit(*pairs(3000, seed=0))
    draws = model.sample(0.5, 10_000, random_state=0)
    assert draws.mean() == pytest.approx(0.5 / 1.09, abs=0.05)
    assert draws.std() == pytest.approx(0.3 / 1.09**0.5, abs=tolerance)


@pytest.mark.parametrize("classifier", [DecisionTreeClassifier(), KNeighborsClassifier(1)])
def test_a_classifier_that_memorises_is_not_overconfident(classifier):
    model = RatioEstimator(PRIOR, classifier=classifier, random_state=0).fit(*pairs(2000, seed=0))
    theta, x = pairs(4000, seed=1)
    # Under a true ratio r, the mean of r over independent pairs is 1, and that of log r over true pairs is positive.
    assert np.exp(model.log_ratio(theta[::-1], x)).mean() == pytest.approx(1, abs=0.15)
    assert model.log_ratio(theta, x).mean() > 0.1


def test_a_density_from_a_margin():
    rng = np.random.default_rng(0)
    exact = stats.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]])
    z = exact.rvs(5000, random_state=rng)
    density = RatioDensity(make_pipeline(PolynomialFeatures(), LinearSVC()), random_state=0).fit(z[:4000])
    assert density.score(z[4000:]) == pytest.approx(exact.logpdf(z[4000:]).mean(), abs=0.03)
