import matplotlib
import pytest
from hypothesis import HealthCheck, Phase, settings
from known_posteriors import ORDINARY, G

from sktre import TelescopingRatioEstimator

matplotlib.use("Agg")
settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    phases=[Phase.explicit, Phase.generate],  # shrinking a failure that needs a fit takes minutes
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def fitted_g():
    return TelescopingRatioEstimator(G.prior, random_state=0).fit(*G.pairs(10_000, seed=0))


@pytest.fixture(scope="session")
def fitted_pair():
    """Two correlated parameters, one of them bounded below."""
    model = ORDINARY["dose response"]
    return TelescopingRatioEstimator(model.prior, random_state=0).fit(*model.pairs(4000, seed=0))
