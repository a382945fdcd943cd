"""Estimators that train their own factors."""

from numbers import Real
from typing import Any, Self

import numpy as np

from sktre._random import Seed, stream
from sktre._schema import Schema
from sktre._validation import Array, as_theta, check_choice, check_count, column_names, finite_rows
from sktre.estimators.learned import LearnedEstimator, numeric_rows, warn_of_failed_runs
from sktre.factors.classifier import ClassifierFactors
from sktre.factors.neural import NetworkFactors
from sktre.factors.space import Space, check_drawn_from
from sktre.factors.telescope import Telescope
from sktre.factors.typical import TypicalSet
from sktre.posterior.learned import LearnedPosterior
from sktre.posterior.sequential import ChebyshevSettings
from sktre.prior import Prior

MIN_SIMULATIONS = 10
_PRIOR_DRAWS = 10_000


class TelescopingRatioEstimator(LearnedEstimator):
    """Learn the posterior as a product of ratios, one for each block of parameters.

    Parameters
    ----------
    prior : Prior, anything that `Prior` takes, or "learn"
        The distribution that θ was drawn from. "learn" estimates it from `theta`.
    blocks : list of lists of names or column numbers, optional
        The parameters of each factor, in order. By default each has its own.
    head : {"mixture", "free"}, default="mixture"
        "mixture" gives each logit the form of a normal mixture over the prior. "free" leaves it
        unconstrained and trains it by binary cross-entropy, as the method was published.
    classifier : scikit-learn or skorch classifier, optional
        Takes the place of the network. It is cloned per block, and sees the standardised columns (θ_≤i, x).
    width : int, optional
        Units in each layer. By default it follows the number of simulations.
    n_components : int, default=8
        Normals in each mixture.
    learning_rate : float, default=0.01
    max_epochs : int, default=500
        Training ends earlier, once held-out rows stop improving.
    device : str, default="cpu"
    random_state : int or generator, optional

    Attributes
    ----------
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

    space_: Space
    factors_: NetworkFactors | ClassifierFactors
    prior_factors_: NetworkFactors | None
    typical_: TypicalSet

    def __init__(
        self,
        prior: Any,
        *,
        blocks: Any = None,
        head: str = "mixture",
        classifier: Any = None,
        width: int | None = None,
        n_components: int = 4,
        learning_rate: float = 0.01,
        max_epochs: int = 500,
        device: str = "cpu",
        random_state: Seed = None,
    ) -> None:
        self.prior = prior
        self.blocks = blocks
        self.head = head
        self.classifier = classifier
        self.width = width
        self.n_components = n_components
        self.learning_rate = learning_rate
        self.max_epochs = max_epochs
        self.device = device
        self.random_state = random_state

    def fit(self, theta: Any, x: Any) -> Self:
        """Learn from simulations: row i of `x` was simulated at row i of `theta`, a draw from the prior."""
        from sktre.factors.training import Settings, train_factors  # torch takes seconds to import

        check_choice(self.head, ("mixture", "free"), "head")
        if not isinstance(self.learning_rate, Real) or not 0 < float(self.learning_rate) < np.inf:
            raise ValueError(f"learning_rate must be a positive number; got {self.learning_rate!r}.")
        settings = Settings(
            is_mixture=self.head == "mixture",
            width=None if self.width is None else check_count(self.width, "width", 2),
            n_components=check_count(self.n_components, "n_components"),
            learning_rate=self.learning_rate,
            max_epochs=check_count(self.max_epochs, "max_epochs"),
            device=self.device,
        )
        prior, names, rows = as_prior(self.prior), column_names(theta), numeric_rows(x, "x")
        theta = _check_theta(prior, theta, rows)
        succeeded = _check_runs(theta, rows)
        if prior is not None:
            check_drawn_from(prior, theta)
        space = Space.build(prior, theta, names, self.blocks)
        z, rng = space.to_standard(theta)[0], stream(self.random_state, "telescope")
        good_z, good_rows = (z, rows) if succeeded.all() else (z[succeeded], rows[succeeded])

        factors: NetworkFactors | ClassifierFactors
        if self.classifier is None:
            factors, history = train_factors(space, good_z, good_rows, settings, rng)
        else:
            factors, history = ClassifierFactors.fit(self.classifier, space, good_z, good_rows, rng), {}
        prior_factors: NetworkFactors | None = None
        if prior is None or (prior.joint is not None and len(space.ends) > 1):
            z = z if prior is None else space.to_standard(prior.sample(_PRIOR_DRAWS, rng))[0]
            prior_factors, _ = train_factors(space, z, np.zeros((len(z), 0)), Settings(device=self.device), rng)
        typical = TypicalSet.fit(good_rows, factors.scaler)
        warn_of_failed_runs(len(rows) - len(good_rows), len(rows))

        # Nothing is stored before this point, so a fit that fails leaves the last one whole.
        self.schema_, self.typical_ = Schema.of(x if column_names(x) else rows), typical
        self.space_, self.factors_, self.prior_factors_ = space, factors, prior_factors
        self.history_, self.n_failed_ = history, len(rows) - len(good_rows)
        return self

    @property
    def _posterior(self) -> LearnedPosterior:
        telescope = Telescope(self.space_, self.factors_, ((),) * len(self.space_.ends))
        return LearnedPosterior(telescope, self.prior_factors_, ChebyshevSettings())

    @property
    def _typical(self) -> TypicalSet:
        return self.typical_

    def _features(self, x: Any, name: str) -> Array:
        return numeric_rows(x, name)


def as_prior(prior: Any) -> Prior | None:
    """None stands for a prior that is to be learned."""
    if prior is None or isinstance(prior, str):
        if prior != "learn":
            raise ValueError(f"prior must be the distribution that theta was drawn from, or 'learn'; got {prior!r}.")
        return None
    return prior if isinstance(prior, Prior) else Prior(prior)


def _check_theta(prior: Prior | None, theta: Any, rows: Array) -> Array:
    if prior is None:
        return as_theta(theta)
    try:
        return as_theta(theta, prior.names if prior.is_named else None, len(prior.names))
    except ValueError as error:
        if rows.shape[1:] == (len(prior.names),):
            raise ValueError(f"{error} x would fit the prior: are the arguments of fit(theta, x) swapped?") from None
        raise


def _check_runs(theta: Array, rows: Array) -> Array:
    """Which runs succeeded."""
    if len(theta) != len(rows) or not rows.size:
        raise ValueError(
            f"x needs one row of data per row of theta; got shapes {theta.shape} for theta and {rows.shape} for x."
        )
    succeeded = finite_rows(rows)
    if succeeded.sum() < MIN_SIMULATIONS:
        raise ValueError(
            f"fit needs at least {MIN_SIMULATIONS} simulations, and thousands to be accurate, but got "
            f"n_samples={len(rows)}, of which {(~succeeded).sum()} failed (NaN or infinity in x). "
            + ("Simulate more." if succeeded.any() else "All runs failed: check the simulator.")
        )
    return succeeded
