"""The model of a table of series."""

from typing import Any

import numpy as np
import pandas as pd

from sktre._random import Seed, stream
from sktre._saving import Saved
from sktre.data.messages import brief
from sktre.data.tables import as_table
from sktre.data.times import with_time_index
from sktre.data.validation import Array
from sktre.pipeline import Pipeline
from sktre.posterior.given import Posterior
from sktre.trawl.choice import check_support, marginals_to_try
from sktre.trawl.fitted import Training
from sktre.trawl.marginals import marginal_family
from sktre.trawl.quantities import family_name
from sktre.trawl.series import Series


class TrawlTable(Saved):
    """What `fit_trawl` returns for a DataFrame: one training for all the columns that share a marginal.

    The methods are an estimator's. Those for one observation take a column, or any series like it in any units.
    Those for many take the table, and give a row for each of its columns.
    """

    __module__ = "sktre.trawl"

    def __init__(self, trainings: tuple[Training, ...], training_of: dict[Any, int]) -> None:
        self.trainings = trainings
        self.training_of = training_of

    def for_series(self, series: Any) -> Pipeline:
        """The `Pipeline` of one series, with the prior and the simulator in its units."""
        return self._pipeline(Series.read(series), getattr(series, "name", None))

    def given(self, x_obs: Any, **options: Any) -> Posterior:
        """The `Posterior` of one series."""
        return self.for_series(x_obs).given(x_obs, **options)

    def sample(self, x_obs: Any, n_samples: int = 1000, random_state: Seed = None) -> Array:
        """Draw from the posterior of one series: `(n_samples, d)`."""
        return self.given(x_obs).sample(n_samples, random_state)

    def log_prob(self, theta: Any, x: Any) -> Array:
        """The log density of the posterior of one series: `(n,)`."""
        return self.given(x).log_prob(theta)

    def describe(self, x_obs: Any, level: float = 0.9) -> pd.DataFrame:
        """The table of one series, or those of a table's columns, indexed by column and parameter."""
        columns = Series.read_all(x_obs)
        if not isinstance(as_table(x_obs), pd.DataFrame):
            return self.given(x_obs).describe(level)
        names = [series.name for series in columns] if len(columns) > 1 else with_time_index(as_table(x_obs)).columns
        tables = {
            name: self._pipeline(s, name).describe(s.values, level) for name, s in zip(names, columns, strict=True)
        }
        by_marginal: dict[str, list[str]] = {}
        for name, table in tables.items():
            by_marginal.setdefault(table.columns.name.split(",")[0], []).append(str(name))
        titles = [f"{key} ({', '.join(own)})" if len(by_marginal) > 1 else key for key, own in by_marginal.items()]
        rows = pd.MultiIndex.from_tuples([(name, row) for name, table in tables.items() for row in table.index])
        joined = pd.concat(tables.values()).set_axis(rows.set_names(["column", "parameter"]))
        return joined.rename_axis(columns="; ".join(titles))

    def predict(self, x: Any, statistic: str = "mean") -> Array:
        """The posterior "mean", "median" or joint "mode" of each series: `(n, d)`."""
        return np.concatenate([model.predict([series], statistic) for model, series in self._each(x)])

    def predict_interval(self, x: Any, level: float = 0.9) -> Array:
        """Central credible intervals of each series: `(n, d, 2)`."""
        return np.concatenate([model.predict_interval([series], level) for model, series in self._each(x)])

    def sample_batch(self, x: Any, n_samples: int = 1000, random_state: Seed = None) -> Array:
        """Draw from the posterior of each series: `(n, n_samples, d)`."""
        rng = stream(random_state, "table")
        return np.concatenate([model.sample_batch([series], n_samples, rng) for model, series in self._each(x)])

    @property
    def parameter_names_(self) -> list[str]:
        """The columns of θ, where all series have one marginal."""
        if len(self.trainings) > 1:
            raise AttributeError("The columns differ in their marginals. Use for_series(series).parameter_names_.")
        return self.trainings[0].simulator.parameter_names

    def _each(self, x: Any) -> list[tuple[Pipeline, Array]]:
        """From the columns of a table, or from a list of series."""
        if isinstance(table := as_table(x), pd.DataFrame):
            pairs = [(self._pipeline(series, series.name), series.values) for series in Series.read_all(table)]
        else:
            listed = [x] if np.ndim(next(iter(x), 0)) == 0 else x
            pairs = [(self.for_series(series), Series.read(series).values) for series in listed]
        if len({tuple(model.parameter_names_) for model, _ in pairs}) > 1:
            raise ValueError("These series have different marginals, and so different parameters. Use describe.")
        return pairs

    def _pipeline(self, series: Series, name: Any) -> Pipeline:
        """A column's own training, or for a new series the one with the likeliest marginal."""
        if name in self.training_of or len(self.trainings) == 1:
            training = self.trainings[self.training_of.get(name, 0)]
            check_support(training.simulator.marginal, series)
            return training.pipeline(series)
        by_marginal = {marginal_family(each.simulator.marginal): each for each in self.trainings}
        for marginal in map(marginal_family, marginals_to_try(series)):
            if marginal in by_marginal:
                return by_marginal[marginal].pipeline(series)
        known = [family_name(each.simulator.marginal) for each in self.trainings]
        raise ValueError(f"None of the marginals {brief(known)} suits this series. Fit it with fit_trawl.")
