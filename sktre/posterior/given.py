"""The posterior that users hold: the distribution of θ for one data set."""

from typing import Any

import numpy as np
import pandas as pd

from sktre._random import Seed, stream
from sktre._saving import Saved
from sktre.data.tables import as_table, column_names
from sktre.data.validation import Array, as_theta
from sktre.posterior import estimates
from sktre.posterior.amortized import AmortizedPosterior
lazy from sktre.diagnostics.assessment import Assessment
lazy from sktre.diagnostics.checks import check
lazy from sktre.diagnostics.report import Report
lazy from sktre.model import Model
lazy from sktre.sequential.runs import Runs
lazy from sktre.trials.summed import SummedTrials


class Posterior(Saved):
    """The distribution of θ for one data set. Get one from `infer`, or from a fitted estimator's `given`.

    Attributes
    ----------
    parameter_names : list of str
        The columns of `sample`.
    fixed : dict
        The parameters that are held at a value.
    x_obs : the data, as they were given
    simulations : Runs or None
        Those of `infer` or `Rounds`, as `.theta` and `.x`.
    set_aside : list of str
        The values of the data that `robust=True` left out.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy import stats
    >>> from sktre import Prior, TelescopingRatioEstimator
    >>> prior = Prior({"a": stats.norm(), "b": stats.norm()})
    >>> theta = prior.sample(3000, random_state=0)
    >>> x = np.random.default_rng(0).normal(theta.sum(axis=1), 0.5)
    >>> model = TelescopingRatioEstimator(prior, random_state=0).fit(theta, x)
    >>> model.given(1.5, fixed={"b": 0.5}).describe()["mean"].round(1).to_dict()
    {'a': 0.8, 'b': 0.5}
    """

    __module__ = "sktre"

    simulations: Runs | None = None
    assessment: Assessment | None = None
    trials: tuple[tuple[str, SummedTrials], ...] = ()  # by group

    def __init__(
        self, model: Model, amortized: AmortizedPosterior, x_obs: Any, features: Array, fixed: dict[str, float]
    ) -> None:
        self.model = model
        self.amortized = amortized
        self.x_obs = x_obs
        self.features = features
        self.fixed = fixed

    @property
    def parameter_names(self) -> list[str]:
        return self.model.parameter_names

    @property
    def set_aside(self) -> list[str]:
        return list(self.assessment.set_aside) if self.assessment else []

    def sample(self, n_samples: int = 1000, random_state: Seed = None, *, return_ess: bool = False) -> Any:
        """Draws, as `(n_samples, d)`.

        With `return_ess`, also return the effective sample size, which is `n_samples` except under SMC.
        """
        n_samples = estimates.check_draws(n_samples, 1, len(self.parameter_names))
        ((draws, ess),) = self.amortized.draws(self.features, n_samples, stream(random_state, "sample"))
        return (draws[0], ess) if return_ess else draws[0]

    def log_prob(self, theta: Any) -> Array:
        """The normalised log density of the parameters that are not fixed: `(n,)`.

        `theta` holds just those, or all the columns of `sample`.
        """
        return self.amortized.log_prob(self._read(theta)[None], self.features)[0]

    def describe(self, level: float = 0.9) -> pd.DataFrame:
        """A table by parameter: mean, sd, median, joint mode, and the ends of the central interval."""
        tails = estimates.central_tails(level)
        theta = estimates.table_draws(self.amortized, self.features, tails)
        table = estimates.table(theta, tails, self.parameter_names)
        if (quantities := self.model.quantities) is None:
            return table
        rows = quantities.rows(self.with_nuisance(theta[: 1 + len(theta) // 4], 0))
        further = [name for name in rows if name not in table.index]
        added = estimates.table(np.column_stack([rows[name] for name in further]), tails, further)
        return pd.concat([table, added]).rename_axis(columns=quantities.title(rows))

    def predictive(self, n_samples: int = 1000, random_state: Seed = None) -> Any:
        """One run of the simulator for each of `n_samples` draws. It needs `infer`, or a Pipeline with a simulator."""
        draw_seed, noise_seed = stream(random_state, "predictive").integers(2**31, size=2).tolist()
        return self.model.simulate(self.with_nuisance(self.sample(n_samples, draw_seed), draw_seed), noise_seed)

    def with_nuisance(self, theta: Array, random_state: Seed = None) -> Array:
        """Draws `theta`, and after them any parameters that were integrated out, such as a series' measurement's."""
        whole = self.model.with_nuisance
        if whole is None or self.trials:
            return theta
        u = stream(random_state, "nuisance").random((len(theta), len(whole.transform.axes) - theta.shape[1]))
        return whole.continued(theta, self.features, u)

    def check(self, theta: Any = None, x: Any = None) -> Report:
        """Check this posterior, and whether the model fits its data, on the fresh simulations `theta` and `x`.

        With a simulator in the Pipeline neither is needed. What there are no simulations for is "not assessed".
        A posterior from rounds is checked on its own runs, and simulates nothing.
        """
        return check(self, theta, x)

    def _read(self, theta: Any) -> Array:
        theta = as_table(theta)
        free = [name for name in self.parameter_names if name not in self.fixed]
        is_whole = np.shape(theta)[-1:] == (len(self.parameter_names),) and (len(free) > 1 or np.ndim(theta) > 1)
        if not self.fixed or is_whole or set(self.fixed) & set(column_names(theta) or ()):
            return self.model.read_theta(theta)
        values = as_theta(theta, free)
        whole = np.tile([self.fixed.get(name, np.nan) for name in self.parameter_names], (len(values), 1))
        whole[:, [name in free for name in self.parameter_names]] = values
        return whole

    def __repr__(self) -> str:
        return self.describe().to_string()

    def _repr_html_(self) -> str:
        # The classes keep MathJax from reading a "$" in a name as mathematics.
        return self.describe().to_html(classes="tex2jax_ignore mathjax_ignore")
