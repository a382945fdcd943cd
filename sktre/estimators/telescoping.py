"""Telescoping ratio estimation (Leonte, Huser and Veraart, arXiv 2510.04042).

    p(θ | x) / p(θ) = Π_i p(θ_i | x, θ_<i) / p(θ_i | θ_<i)

Classifier i tells true triples (x, θ_<i, θ_i) from those whose θ_i is a fresh draw from the prior. The
information that x holds about θ is shared out between the factors, so each task is easier than the whole.
"""

from typing import Any

from sktre._random import Seed
from sktre.estimators.trained import TrainedEstimator
from sktre.training.settings import Settings


class TelescopingRatioEstimator(TrainedEstimator):
    """Learn the posterior as a product of ratios, one for each block of parameters.

    Parameters
    ----------
    prior : Prior, anything that `Prior` takes, or "learn"
        The prior that the answers are for. "learn" takes it to be the distribution of `theta`, and estimates that.
    proposal : anything that `Prior` takes, or "learn", optional
        The distribution that θ was drawn from, where that is not the prior. It must cover the posterior.
    parameters : list of names or column numbers, optional
        The parameters to infer. The others are integrated out.
    blocks : list of lists of names or column numbers, optional
        The parameters of each factor, in order. By default each has its own.
    head : {"mixture", "free"}, default="mixture"
        "mixture" gives each logit the form of a normal mixture over the prior. "free" leaves it
        unconstrained and trains it by binary cross-entropy, as the method was published.
    classifier : scikit-learn or skorch classifier, optional
        Takes the place of the network. It is cloned per block, and sees the standardised columns (θ_≤i, x).
    embedding : torch.nn.Module, optional
        A learned summary, trained with the factors, from a batch of standardised rows to `(n, n_features)`.
        With one, `x` may be a list of rows of unequal length. `sktre.embeddings` has two.
    width : int, optional
        Units in each layer. By default it follows the number of simulations.
    n_components : int, default=4
        Normals in each of the three mixtures that are averaged.
    learning_rate : float, default=0.01
    max_epochs : int, default=500
        Training ends earlier, once held-out rows stop improving.
    callbacks : list of skorch callbacks, optional
    warm_start : bool, default=False
        Whether `fit` trains the fitted network on. Give it the earlier simulations, followed by the new ones.
        Fewer rows than before only fine-tune it, at a lower rate, and only if that gains beyond chance.
    device : str, default="cpu"
        Where the network trains. With "cuda" it also runs there afterwards, on any machine that has a GPU.
    n_jobs : int, optional
        Workers for many observations, the diagnostics and the folds of a calibration. -1 is all cores, and by default
        joblib's context decides. No result depends on it.
    random_state : int or generator, optional

    Attributes
    ----------
    model_ : Model
        All that was learned.
    prior_ : Prior
    parameter_names_ : list of str
    blocks_ : list of lists of str
    history_ : dict of arrays
        "train_loss" and "valid_loss" after each round of training.
    n_failed_ : int
        Rows of `x` that held NaN or infinity.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy import stats
    >>> from sktre import Prior, TelescopingRatioEstimator
    >>> prior = Prior({"mean": stats.norm(0, 1)})
    >>> theta = prior.sample(3000, random_state=0)
    >>> x = np.random.default_rng(0).normal(theta, 0.5)
    >>> model = TelescopingRatioEstimator(prior, random_state=0).fit(theta, x)
    >>> model.predict([[1.0]]).round(1)
    array([[0.8]])
    """

    __module__ = "sktre"

    def __init__(
        self,
        prior: Any,
        *,
        proposal: Any = None,
        parameters: Any = None,
        blocks: Any = None,
        head: str = "mixture",
        classifier: Any = None,
        embedding: Any = None,
        width: int | None = None,
        n_components: int = 4,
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
        self.blocks = blocks
        self.head = head
        self.classifier = classifier
        self.embedding = embedding
        self.width = width
        self.n_components = n_components
        self.learning_rate = learning_rate
        self.max_epochs = max_epochs
        self.callbacks = callbacks
        self.warm_start = warm_start
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _blocks(self) -> Any:
        return self.blocks

    def _settings(self) -> Settings:
        return Settings.of(self, head=self.head)
