"""Neural likelihood estimation (Papamakarios, Sterratt and Murray, 2019), one column at a time.

    p(θ | x) / p(θ) = Π_j p(x_j | θ, x_<j) / p(x)

Every column of a simulation is an example, so curves, series and fields need far fewer simulations than they do on the
posterior's side.
"""

from typing import Any

import numpy as np

from sktre._random import Seed
from sktre.data.schema import Schema
from sktre.data.validation import Array
from sktre.estimators.trained import Trained, TrainedEstimator
from sktre.estimators.warm import refuse_unless
from sktre.factors.base import Factors, TrainingSet
from sktre.factors.likelihood import LikelihoodFactors
from sktre.factors.telescope import Telescope
from sktre.likelihood.rough_prior import RoughPrior
from sktre.likelihood.search import ModeSearch
from sktre.model import Model
from sktre.parameters.selection import columns_of
from sktre.posterior.likelihood import LikelihoodPosterior
from sktre.training.settings import Settings
lazy from sktre.training.likelihood import train_likelihood
lazy from sktre.training.two_sample import with_success

_TEMPERING_ROWS = 400


class LikelihoodEstimator(TrainedEstimator):
    """Learn the likelihood: for raw curves, series, counts and other data with many columns.

    It finds out for itself on which scale each column lies, whether it holds counts or categories, and which earlier
    columns it depends on. Draws come from SMC.

    Parameters
    ----------
    prior : Prior, anything that `Prior` takes, or "learn"
    conditions : list of names or column numbers, optional
        The columns of x that the experimenter sets, such as a dose. The simulator draws and returns them, and they
        are read but never scored.
    proposal, parameters, width, learning_rate, callbacks, warm_start, device, n_jobs, random_state
        As in `TelescopingRatioEstimator`. `device` is for training only.
    max_epochs : int, default=500
        Training takes 60 passes over the rows at most, and fewer where they are many or long.

    Attributes
    ----------
    power_ : float
        The posterior is the prior times the likelihood to this power. It is below 1 where held-out rows showed the
        learned likelihood to be overconfident.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy import stats
    >>> from sktre import LikelihoodEstimator, Prior
    >>> prior, times = Prior({"rate": stats.uniform(0.5, 2)}), np.linspace(0, 3, 30)
    >>> theta = prior.sample(1000, random_state=0)
    >>> x = np.random.default_rng(0).normal(np.exp(-theta * times), 0.05)
    >>> model = LikelihoodEstimator(prior, random_state=0).fit(theta, x)
    >>> model.predict([np.exp(-1.2 * times)]).round(1)
    array([[1.2]])
    """

    __module__ = "sktre"

    embedding = None

    def __init__(
        self,
        prior: Any,
        *,
        conditions: Any = None,
        proposal: Any = None,
        parameters: Any = None,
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
        self.conditions = conditions
        self.proposal = proposal
        self.parameters = parameters
        self.width = width
        self.learning_rate = learning_rate
        self.max_epochs = max_epochs
        self.callbacks = callbacks
        self.warm_start = warm_start
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def power_(self) -> float:
        return self._factors_of(self.model_).power

    def _blocks(self) -> Any:
        return ...

    def _settings(self) -> Settings:
        return Settings.of(self)

    def _train(
        self,
        data: TrainingSet,
        schema: Schema,
        prior_factors: Factors | None,
        settings: Settings,
        rng: np.random.Generator,
        earlier: Model | None,
    ) -> Trained:
        conditions = self._condition_columns(schema)
        columns = np.setdiff1d(np.flatnonzero(data.scaler.gain > 0), conditions)
        if not len(columns):
            raise ValueError("No column of x varies, apart from any conditions, so there is no likelihood to learn.")
        start = None if earlier is None else self._factors_of(earlier).likelihood
        refuse_unless("conditions", start is None or np.array_equal(start.conditions, conditions))
        learned = train_likelihood(data, columns, conditions, settings, rng, start, may_be_pooled=True)

        likelihood = with_success(learned.likelihood, data, settings.device, rng)
        unseen = data.take(learned.unseen_rows(_TEMPERING_ROWS))
        search = ModeSearch(likelihood, RoughPrior.fit(data.transform, data.z))
        factors = LikelihoodFactors(search, data.transform, prior_factors)
        factors = factors.tempered(unseen.z, np.asarray(unseen.x, float).reshape(len(unseen.z), -1), rng)
        return Trained(LikelihoodPosterior(Telescope.plain(data.transform, factors), prior_factors), learned.history)

    def _check_same_network(self, factors: Factors, settings: Settings) -> None:
        assert isinstance(factors, LikelihoodFactors)
        refuse_unless("width", settings.width in (None, factors.likelihood.width))

    def _condition_columns(self, schema: Schema) -> Array:
        if self.conditions is None or not np.size(self.conditions):
            return np.arange(0)
        labels: list[Any] = list(schema.labels or range(int(np.prod(schema.shape))))
        return np.array(sorted(columns_of(self.conditions, labels, "conditions")))

    @staticmethod
    def _factors_of(model: Model) -> LikelihoodFactors:
        assert isinstance(model.amortized, LikelihoodPosterior)
        factors = model.amortized.telescope.factors
        assert isinstance(factors, LikelihoodFactors)
        return factors
