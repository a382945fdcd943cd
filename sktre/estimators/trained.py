"""`fit` for the estimators that train their own factors."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn import config_context

from sktre._random import Seed, stream
from sktre.data.lookalike import Lookalike
from sktre.data.observer import NumberReader, Observer, as_numeric_rows
from sktre.data.rows import evenly_spaced, flat_rows, pick_rows
from sktre.data.schema import Schema
from sktre.data.simulations import Simulations, explain_failures, warn_of_failed_runs
from sktre.data.tables import axis_labels, match_columns
from sktre.data.validation import Array, finite_rows
from sktre.estimators.base import LearnedEstimator
from sktre.estimators.nesting import priors_of
from sktre.estimators.warm import check_continuable, check_no_new_columns, check_same_network
from sktre.factors.base import Factors, History, TrainingSet
from sktre.factors.telescope import Telescope
from sktre.features.embedding import Embedded
from sktre.features.reach import Reach
from sktre.features.scaling import ColumnScaler
from sktre.features.typical import TypicalSet
from sktre.model import Model
from sktre.parameters.check import check_drawn_from
from sktre.parameters.prior import Prior, as_prior
from sktre.parameters.selection import columns_of, is_same_law, marginal_prior
from sktre.parameters.transform import Transform
from sktre.posterior.telescope import TelescopePosterior
from sktre.training.settings import Settings
lazy from sktre.training.fitting import continue_factors, train_with_embedding

MIN_SIMULATIONS = 10
_PRIOR_DRAWS = 10_000
_TYPICAL_ROWS = 20_000


class Trained(NamedTuple):
    posterior: TelescopePosterior
    history: History
    embedded: Embedded | None = None


class TrainedEstimator(LearnedEstimator):
    prior: Any
    proposal: Any
    parameters: Any
    embedding: Any
    warm_start: bool
    device: str
    n_jobs: int | None
    random_state: Seed

    landmarks_: dict[int, int]

    def fit(self, theta: Any, x: Any) -> Self:
        """Learn from simulations: row i of `x` was simulated at row i of `theta`, a draw from the prior."""
        settings = self._settings()
        as_prior(self.prior)  # refuses None
        prior, proposal = priors_of(self)
        earlier = self.model_ if self.warm_start and hasattr(self, "model_") else None
        simulations = self._read(theta, x, prior, proposal, earlier)
        rows = as_numeric_rows(simulations.x, "x", self.embedding)
        succeeded = _check_runs(rows)
        _check_distinct(simulations.twins[succeeded])
        if proposal is not None:
            check_drawn_from(proposal, simulations.theta, rows)

        names = simulations.names or [f"theta_{j}" for j in range(simulations.theta.shape[1])]
        inferred = self._inferred(names, prior, proposal)
        theta = simulations.theta[:, inferred]
        schema = self._schema_of(simulations.x, rows)
        if earlier is None:
            transform = Transform.build(
                marginal_prior(proposal, inferred), theta, [names[j] for j in inferred], self._blocks()
            )
        else:
            assert isinstance(earlier.amortized, TelescopePosterior)
            assert earlier.observer.schema is not None
            check_continuable(self, simulations, inferred)
            self._check_same_network(earlier.amortized.telescope.factors, settings)
            transform = earlier.amortized.transform
            schema = earlier.observer.schema.merge(schema)

        z = transform.to_standard(theta)[0]
        good_rows = rows if succeeded.all() else pick_rows(rows, succeeded)
        good_twins = simulations.twins_among(succeeded)
        n_independent = len(np.unique(good_twins))
        n_before = earlier.typical[0].n_simulations if earlier else 0
        if is_fewer := n_independent < n_before:  # so few must not undo what more have taught
            pace = (n_independent / n_before) ** 0.5 / 2
            settings = replace(settings, learning_rate=pace * settings.learning_rate, is_fine_tuning=True)
            prior_factors = earlier.amortized.prior_factors  # type: ignore[union-attr]
        else:
            prior_factors = _fit_prior_factors(transform, z, simulations.twins, settings, self.random_state)

        rng = stream(self.random_state, "telescope")
        with config_context(transform_output="default"):  # for the transformers that are used inside
            if self.embedding is None:
                data = TrainingSet(
                    transform,
                    z[succeeded],
                    good_rows,
                    ColumnScaler.fit(flat_rows(good_rows)),
                    good_twins,
                    z[~succeeded],
                    pick_rows(rows, ~succeeded),
                )
                if earlier is not None:
                    check_no_new_columns(earlier.typical[0].scaler, data.scaler)
                trained = self._train(data, schema, prior_factors, settings, rng, earlier)
                typical = earlier.typical[0] if earlier and is_fewer else _typical_columns(data, trained)
            else:
                pair: Any = earlier and (self.embedding_, earlier.amortized.telescope.factors)  # type: ignore[attr-defined]
                embedded, factors, history = train_with_embedding(
                    transform, z[succeeded], good_rows, self.embedding, settings, rng, pair, good_twins
                )
                trained = Trained(
                    TelescopePosterior(Telescope.plain(transform, factors), prior_factors), history, embedded
                )
                typical = _typical_features(embedded, z[succeeded], good_rows, good_twins, n_before)
        n_failed = int((~succeeded).sum())
        warn_of_failed_runs(n_failed, len(rows))

        # Nothing is stored before this point, so a fit that fails leaves the last one whole.
        self.model_ = Model(
            observer=Observer(schema, NumberReader(trained.embedded), lookalike=Lookalike.fit(simulations.theta, rows)),
            amortized=replace(trained.posterior, n_simulations=typical.n_simulations),
            names=tuple(names),
            is_named=simulations.names is not None,
            inferred=tuple(inferred),
            prior=prior,
            proposal=None if self.proposal is None else proposal or "learn",
            typical=(typical,),
        )
        self.history_ = trained.history
        self.n_failed_ = n_failed
        self.landmarks_ = simulations.landmarks()
        return self

    @property
    def embedding_(self) -> Embedded | None:
        """The trained embedding, whose `module` is the trained copy of yours."""
        reader = self.model_.observer.reader
        assert isinstance(reader, NumberReader)
        return reader.embedding

    def _read(self, theta: Any, x: Any, prior: Prior | None, proposal: Prior | None, earlier: Any) -> Simulations:
        """Under a warm start, the labelled columns come in the order of the `earlier` model."""
        if x is None:
            raise ValueError("x is required. Expected array-like (array or non-string sequence), got None.")
        if earlier is None:
            return Simulations.read(theta, x, prior, proposal)
        names = list(earlier.names) if earlier.is_named else None
        simulations = Simulations.read(match_columns(theta, names, "theta"), x, prior, proposal)
        return replace(simulations, x=earlier.observer.schema.in_order(simulations.x, "x"), names=names)

    def _schema_of(self, x: Any, rows: Any) -> Schema:
        is_series = getattr(self.embedding, "takes_lengths", False)
        schema = Schema.of(x if hasattr(x, "columns") else rows, is_series)
        return replace(schema, axes=axis_labels(x))

    def _inferred(self, names: list[str], prior: Prior | None, proposal: Prior | None) -> list[int]:
        """The columns of θ to infer. The others are integrated out over the distribution that they were drawn from."""
        if self.parameters is None:
            return list(range(len(names)))
        inferred = columns_of(self.parameters, names, "parameters")
        others = [j for j in range(len(names)) if j not in inferred]
        if self.proposal is not None:
            wanted, drawn = (marginal_prior(distribution, others or inferred) for distribution in (prior, proposal))
            if wanted is None or drawn is None or (others and not is_same_law(wanted, drawn)):
                raise ValueError(
                    "With both proposal and parameters, prior and proposal must be independent, and agree on the "
                    "parameters that are left out. Infer them all, and keep the columns that you need."
                )
        return inferred

    def _train(
        self,
        data: TrainingSet,
        schema: Schema,
        prior_factors: Factors | None,
        settings: Settings,
        rng: np.random.Generator,
        earlier: Model | None,
    ) -> Trained:
        """Train from nothing, or on from the `earlier` model."""
        if earlier is None:
            factors, history = settings.head.fit(data, settings, rng)
        else:
            factors, history = continue_factors(data, earlier.amortized.telescope.factors, settings, rng)  # type: ignore[attr-defined]
        return Trained(TelescopePosterior(Telescope.plain(data.transform, factors), prior_factors), history)

    def _check_same_network(self, factors: Factors, settings: Settings) -> None:
        """Refuse a warm start if the fitted `factors` are not what `settings` ask for."""
        check_same_network(self, factors, settings, self._blocks())

    def _blocks(self) -> Any:
        raise NotImplementedError

    def _settings(self) -> Settings:
        raise NotImplementedError


def _typical_columns(data: TrainingSet, trained: Trained) -> TypicalSet:
    """Of one row for each θ: twins would make the range of the simulations look better known than it is."""
    independent = np.unique(data.twins)
    x = data.x if len(independent) == len(data.z) else pick_rows(data.x, independent)
    view = trained.posterior.telescope.factors.feature_view() or data.scaler
    return TypicalSet.fit(x, Reach.fit(view, flat_rows(x), data.z[independent]), data.scaler)


def _typical_features(embedded: Embedded, z: Array, x: Any, twins: Array, n_before: int) -> TypicalSet:
    independent = np.unique(twins)
    some = independent[evenly_spaced(len(independent), _TYPICAL_ROWS)]
    features = embedded(pick_rows(x, some))
    scaler = ColumnScaler.fit(features)
    typical = TypicalSet.fit(features, Reach.fit(scaler, features, z[some]), scaler)
    return replace(typical, n_simulations=max(len(independent), n_before))


def _fit_prior_factors(transform: Transform, z: Array, twins: Array, given: Settings, seed: Seed) -> Factors | None:
    """The conditionals of a prior that is not the reference. `z` are the simulations' parameters."""
    rng = stream(seed, "prior factors")
    if transform.proposal is None:
        data = TrainingSet.without_x(transform, z, twins)
    elif transform.proposal.joint is not None and len(transform.ends) > 1:
        data = TrainingSet.without_x(transform, transform.to_standard(transform.proposal.sample(_PRIOR_DRAWS, rng))[0])
    else:
        return None
    settings = Settings(max_epochs=given.max_epochs, device=given.device)
    return settings.head.fit(data, settings, rng)[0]


def _check_distinct(twins: Array) -> None:
    if (count := len(np.unique(twins))) < MIN_SIMULATIONS:
        raise ValueError(
            f"The simulations have only {count} distinct theta, and fit needs at least {MIN_SIMULATIONS}. "
            "Draw a new theta for each run."
        )


def _check_runs(rows: Any) -> Array:
    """Which runs succeeded."""
    succeeded = finite_rows(rows)
    if succeeded.sum() < MIN_SIMULATIONS:
        advice = "Simulate more." if succeeded.any() or not len(rows) else explain_failures(rows)
        raise ValueError(
            f"fit needs at least {MIN_SIMULATIONS} simulations, and thousands to be accurate, but got "
            f"n_samples={len(rows)}, of which {(~succeeded).sum()} failed (NaN or infinity in x). {advice}"
        )
    return succeeded
