"""Ratio estimation with one classifier (Hermans, Begy and Louppe, 2020).

A classifier that tells pairs (θ, x) from pairs whose θ is a fresh draw from the prior has the logit
log p(θ | x) / p(θ).
"""

from typing import Any

from sktre._random import Seed
from sktre.estimators.trained import TrainedEstimator
from sktre.training.settings import Settings


class RatioEstimator(TrainedEstimator):
    """Learn the posterior with one classifier for all of θ.

    It draws by Chebyshev series for up to two parameters, and by tempered SMC beyond. The parameters and
    attributes are those of `TelescopingRatioEstimator`, which is more accurate.
    """

    __module__ = "sktre"

    def __init__(
        self,
        prior: Any,
        *,
        proposal: Any = None,
        parameters: Any = None,
        classifier: Any = None,
        embedding: Any = None,
        width: int | None = None,
        learning_rate: float = 0.01,
        max_epochs: int = 500,
        callbacks: Any = None,
        warm_start: bool = False,
        device: str = "cpu",
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.prior = prior
        self.proposal = proposal
        self.parameters = parameters
        self.classifier = classifier
        self.embedding = embedding
        self.width = width
        self.learning_rate = learning_rate
        self.max_epochs = max_epochs
        self.callbacks = callbacks
        self.warm_start = warm_start
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _blocks(self) -> Any:
        return ...

    def _settings(self) -> Settings:
        return Settings.of(self, head="free")
