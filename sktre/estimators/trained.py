"""`fit` for the estimators that train their own factors."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from sktre._random import Seed, stream
from sktre.data.rows import flat_rows, pick_rows
from sktre.data.schema import Schema
from sktre.data.series import unpadded
from sktre.data.validation import (
    Array,
    Rows,
    as_rows,
    as_table,
    as_theta,
    check_paired,
    column_names,
    finite_rows,
    is_plain_array,
    match_columns,
)
from sktre.estimators.learned import LearnedEstimator, warn_of_failed_runs
from sktre.estimators.warm import check_continuable, check_no_new_columns
from sktre.factors.backend import is_usable_gpu
from sktre.factors.line import Factors
from sktre.factors.neural import NetworkFactors
from sktre.factors.telescope import Telescope
from sktre.features.embedding import Embedded
from sktre.features.scaling import ColumnScaler
from sktre.features.typical import TypicalSet
from sktre.parameters.check import check_drawn_from
from sktre.parameters.prior import Prior, as_prior
from sktre.parameters.space import Space
from sktre.posterior.learned import LearnedPosterior
from sktre.training.choice import fit_density, fit_factors
from sktre.training.settings import Settings

MIN_SIMULATIONS = 10
_PRIOR_DRAWS = 10_000
_TYPICAL_ROWS = 20_000


class TrainedEstimator(LearnedEstimator):
    prior: Any
    classifier: Any
    embedding: Any
    warm_start: bool
    device: str
    random_state: Seed

    space_: Space
    factors_: Factors
    prior_factors_: Factors | None
    embedding_: Embedded | None
    typical_: TypicalSet

    def fit(self, theta: Any, x: Any) -> Self:
        """Learn from simulations: row i of `x` was simulated at row i of `theta`, a draw from the prior."""
        settings, theta, x = self._settings(), as_table(theta), as_table(x)
        prior, names = as_prior(self.prior), column_names(theta)
        if is_warm := self.warm_start and hasattr(self, "factors_"):
            theta, x = self._theta(theta), x if is_plain_array(x) else match_columns(x, self.schema_.names, "x")
        rows = self._numeric(x, "x")
        theta = _check_theta(prior, theta, rows)
        succeeded = _check_runs(theta, rows)
        if prior is not None:
            check_drawn_from(prior, theta, rows)
        schema = Schema.of(x if column_names(x) else rows, self._reads_series)
        if is_warm:
            check_continuable(self, prior, theta, rows, settings)
            space, schema, n_before = self.space_, self.schema_.merge(schema), self.typical_.n_simulations
        else:
            space, n_before = Space.build(prior, theta, names, self._blocks()), 0
        z, rng = space.to_standard(theta)[0], stream(self.random_state, "telescope")
        good_z, good_rows = (z, rows) if succeeded.all() else (z[succeeded], pick_rows(rows, succeeded))
        embedded, factors, history, typical = self._train(space, good_z, good_rows, settings, rng, n_before)
        is_fewer = len(good_z) < n_before
        prior_factors = self.prior_factors_ if is_fewer else _fit_prior_factors(space, z, settings.device, rng)
        warn_of_failed_runs(len(rows) - len(good_z), len(rows))

        # Nothing is stored before this point, so a fit that fails leaves the last one whole.
        self.schema_, self.embedding_, self.typical_ = schema, embedded, typical
        self.space_, self.factors_, self.prior_factors_ = space, factors, prior_factors
        self.history_, self.n_failed_ = history, len(rows) - len(good_z)
        return self

    def _train(
        self, space: Space, z: Array, x: Any, settings: Settings, rng: np.random.Generator, n_before: int
    ) -> tuple[Embedded | None, Factors, dict[str, Array], TypicalSet]:
        """Train from nothing or, after `n_before` simulations, on from the last fit."""
        earlier: Any = self.factors_ if n_before else None
        if is_fewer := len(z) < n_before:  # so few must not undo what more have taught
            pace = (len(z) / n_before) ** 0.5 / 2
            settings = replace(settings, learning_rate=pace * settings.learning_rate, refits_start=False)
        if self.embedding is None:
            scaler = ColumnScaler.fit(flat_rows(x))
            if n_before:
                check_no_new_columns(self.typical_.scaler, scaler)
            factors, history = fit_factors(self.classifier, space, z, x, scaler, settings, rng, earlier)
            return None, factors, history, self.typical_ if is_fewer else TypicalSet.fit(x, scaler)
        if self.classifier is not None:
            raise ValueError(
                "An embedding is trained with sktre's own network. Pass embedding or classifier, not both."
            )
        from sktre.training.fitting import train_with_embedding

        earlier = (self.embedding_, earlier) if n_before else None
        embedded, factors, history = train_with_embedding(space, z, x, self.embedding, settings, rng, earlier)
        typical = TypicalSet.fit(embedded(pick_rows(x, slice(_TYPICAL_ROWS))))
        return embedded, factors, history, replace(typical, n_simulations=max(len(z), n_before))

    @property
    def _posterior(self) -> LearnedPosterior:
        factors = self.factors_
        if isinstance(factors, NetworkFactors) and is_usable_gpu(self.device):
            factors = factors.on(self.device)
        return LearnedPosterior(Telescope.plain(self.space_, factors), self.prior_factors_, self.typical_.n_simulations)

    @property
    def _typical(self) -> TypicalSet:
        return self.typical_

    def _features(self, x: Any, name: str) -> Array:
        rows = self._numeric(x, name)
        size = self.factors_.view.repeat_size if isinstance(self.factors_, NetworkFactors) else 0
        # Only an embedding, or whole pooled repeats, can be recalibrated for another length.
        if self.embedding_ is None and (not size or rows[0].size % size):
            self.schema_.conform(rows[:1], name, type(self).__name__)
        return rows if self.embedding_ is None else self.embedding_(rows)

    @property
    def _reads_series(self) -> bool:
        return getattr(self.embedding, "takes_lengths", False)

    def _numeric(self, x: Any, name: str) -> Any:
        """`x` as an array with at least two axes or, for an embedding, as a list of unequal rows."""
        rows = x if is_plain_array(x) else as_rows(x, name)
        if isinstance(rows, list) and self.embedding is None:
            raise ValueError(
                f"The rows of {name} differ in length. Pass an embedding, or summarise them first, "
                "for example with sktre.summaries.SeriesSummary in a sktre.Pipeline."
            )
        rows = rows if isinstance(rows, list) or rows.ndim > 1 else rows.reshape(-1, 1)
        if self._reads_series and len(rows) and rows[0].ndim == 1 and not finite_rows(rows).all():
            return [row if np.isnan(row).all() else unpadded(row) for row in rows]
        return rows

    def _feature_names(self) -> list[str] | None:
        return list(self.schema_.names) if self.schema_.names and self.embedding_ is None else None

    def _blocks(self) -> Any:
        raise NotImplementedError

    def _settings(self) -> Settings:
        raise NotImplementedError


def _fit_prior_factors(space: Space, z: Array, device: str, rng: np.random.Generator) -> Factors | None:
    """The conditionals of a prior that is not the reference. `z` are the simulations' parameters."""
    if space.prior is not None:
        if space.prior.joint is None or len(space.ends) == 1:
            return None
        z = space.to_standard(space.prior.sample(_PRIOR_DRAWS, rng))[0]
    return fit_density(None, space, z, Settings(device=device), rng)


def _check_theta(prior: Prior | None, theta: Any, rows: Rows) -> Array:
    if prior is None:
        return as_theta(theta)
    try:
        return as_theta(theta, prior.names if prior.is_named else None, len(prior.names))
    except ValueError as error:
        if len(rows) and rows[0].shape == (len(prior.names),):
            raise ValueError(f"{error} x would fit the prior: are the arguments of fit(theta, x) swapped?") from None
        raise


def _check_runs(theta: Array, rows: Rows) -> Array:
    """Which runs succeeded."""
    check_paired(theta, rows)
    succeeded = finite_rows(rows)
    if succeeded.sum() < MIN_SIMULATIONS:
        raise ValueError(
            f"fit needs at least {MIN_SIMULATIONS} simulations, and thousands to be accurate, but got "
            f"n_samples={len(rows)}, of which {(~succeeded).sum()} failed (NaN or infinity in x). "
            + ("Simulate more." if succeeded.any() else "All runs failed: check the simulator.")
        )
    return succeeded
