"""Post-hoc calibration of a ratio estimator, one monotone map per factor."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold, check_cv

from sktre._parallel import shared
from sktre._random import Seed, stream
from sktre.data.messages import warn
from sktre.data.rows import evenly_spaced, flat_rows
from sktre.data.simulations import FailedRunsWarning, Simulations, warn_of_failed_runs
from sktre.data.validation import Array, check_choice, finite_rows
from sktre.estimators.nesting import cores_of, fitted_model, is_warm, read_simulations, thawed
from sktre.estimators.trained import MIN_SIMULATIONS
from sktre.estimators.wrapper import Wrapper, clone_to_fit
from sktre.factors.calibration import METHODS, Pairs, fit_map
from sktre.factors.maps import LogitMap
from sktre.features.reach import Reach
from sktre.features.scaling import ColumnScaler
from sktre.features.typical import TypicalSet
from sktre.model import Model
from sktre.parameters.check import check_drawn_from
from sktre.posterior.telescope import TelescopePosterior
from sktre.simulation.cache import remembered

_MIN_ROWS = 10
_MAX_ROWS = 10_000  # a map of three numbers gains nothing from more
_NEGATIVES = 64_000
_PERIODS = (10, 25)  # one row in so many is held out
_ENOUGH_ROWS = 400  # to show a map that matters
_FALLBACK_FOLDS = 3
_FIT_SECONDS = 1.0  # at the least


class _HeldOut(NamedTuple):
    """A posterior, and the runs that it has not seen and that did not fail."""

    posterior: TelescopePosterior
    theta: Array
    x: Array
    n_distinct: int
    n_failed: int

    @classmethod
    def of(cls, model: Model, simulations: Simulations) -> Self:
        assert isinstance(model.amortized, TelescopePosterior)
        features = model.observer.for_lengths_of(simulations.x)(simulations.x, "x")
        succeeded = finite_rows(features)
        kept = np.flatnonzero(succeeded)
        kept = kept[evenly_spaced(len(kept), _MAX_ROWS)]
        theta = model.read_theta(simulations.labelled_theta)
        n_distinct = len(np.unique(simulations.twins[kept]))
        return cls(model.amortized, theta[kept], features[kept], n_distinct, int((~succeeded).sum()))


class CalibratedRatio(Wrapper):
    """Correct each factor of a ratio estimator on simulations that it was not trained on.

    Parameters
    ----------
    estimator : estimator
        It is cloned and fitted. In a `FrozenEstimator` it is used as it is, and all rows calibrate it.
    method : {"sigmoid", "beta", "isotonic", None}, default="sigmoid"
        Platt scaling, beta calibration, isotonic regression, or none.
    cv : int or splitter, optional
        By default a tenth of the rows are held out, or from 4,000 rows on less, down to a 25th.
        Otherwise the maps are fitted on out-of-fold
        logits, and the estimator on all rows. Rows that share a θ stay on one side either way.
    memory : str, path or joblib.Memory, optional
        Caches the wrapped fit, so that a grid over `method` trains once per split.
    random_state : int or generator, default=0
        Seed of the folds and of the negatives.

    Attributes
    ----------
    estimator_ : estimator
        The fitted estimator, uncalibrated.
    maps_ : tuple of callables
        For each factor the map from logit to logit, or None where chance could explain a map's gain.
    """

    __module__ = "sktre"

    def __init__(
        self,
        estimator: Any,
        *,
        method: str | None = "sigmoid",
        cv: Any = None,
        memory: Any = None,
        random_state: Seed = 0,
    ) -> None:
        self.estimator = estimator
        self.method = method
        self.cv = cv
        self.memory = memory
        self.random_state = random_state

    def fit(self, theta: Any, x: Any) -> Self:
        """Fit the wrapped estimator, unless it is frozen, and then the maps."""
        self._check_estimator()
        check_choice(self.method, METHODS, "method")
        if x is None:
            raise ValueError("x is required. Expected array-like (array or non-string sequence), got None.")
        simulations = read_simulations(self.estimator, theta, x)
        rng = stream(self.random_state, "calibration")
        schema = typical = period = None
        if isinstance(self.estimator, FrozenEstimator):
            estimator = thawed(self.estimator)
            model = fitted_model(estimator)
            held_out = [_recalibration_rows(model, simulations)]
            n_failed = held_out[0].n_failed
            if self.method is not None:  # these rows now say which observations the model is good for
                schema = model.observer.for_lengths_of(simulations.x).schema
                typical = _typical_set(model, held_out[0])
        elif (period := self._held_out_period(simulations)) is not None:
            estimator, held_out = self._train_on_most(simulations, period)
            n_failed = estimator.n_failed_ + sum(rows.n_failed for rows in held_out)
        else:
            estimator, held_out = self._train_on_folds(simulations, rng)
            n_failed = estimator.n_failed_
        maps = self._fit_maps(held_out, estimator.blocks_, rng)
        warn_of_failed_runs(n_failed, len(simulations))

        self.estimator_ = estimator
        self.maps_ = maps
        self.schema_ = schema
        self.typical_ = typical
        self.held_out_period_ = period
        self.n_failed_ = n_failed
        return self

    @property
    def model_(self) -> Model:  # type: ignore[override]
        """The wrapped estimator's model, with the maps on its factors."""
        inner = self.estimator_.model_
        model = replace(inner, amortized=inner.amortized.calibrated(self.maps_))
        if self.typical_ is None:
            return model
        # A frozen estimator's own simulator is not the one that these maps are for.
        observer = replace(inner.observer, schema=self.schema_)
        return replace(model, observer=observer, typical=(*inner.typical, self.typical_), simulator=None)

    def _held_out_period(self, simulations: Simulations) -> int | None:
        """One group of rows in how many is kept from training, or None for folds.

        A warm start keeps the last fit's. If that trained on all rows, only folds can leave any unseen.
        """
        if self.cv is not None:
            return None
        if is_warm(self.estimator) and hasattr(self, "estimator_"):
            return self.held_out_period_
        n_groups = simulations.groups.max() + 1
        period = np.clip(n_groups // _ENOUGH_ROWS, *_PERIODS)
        return int(np.clip(n_groups // (2 * _MIN_ROWS), 2, period))

    def _train_on_most(self, simulations: Simulations, period: int) -> tuple[Any, list[_HeldOut]]:
        is_test = simulations.one_in(period, "calibration")
        if (~is_test).sum() < MIN_SIMULATIONS or not is_test.any():
            return self._final_fit(simulations)(), []
        estimator = self._final_fit(simulations, ~is_test)()
        return estimator, [_HeldOut.of(estimator.model_, simulations.take(is_test))]

    def _train_on_folds(self, simulations: Simulations, rng: np.random.Generator) -> tuple[Any, list[_HeldOut]]:
        cv = _FALLBACK_FOLDS if self.cv is None else self.cv
        if isinstance(cv, Integral):
            cv = KFold(cv, shuffle=True, random_state=int(rng.integers(2**31)))
        # Twins go where the first of them goes.
        masks = ([np.isin(simulations.twins, rows) for rows in pair] for pair in check_cv(cv).split(simulations.theta))
        splits = [(is_train, is_test) for is_train, is_test in masks if is_test.any()]
        fits: list[Callable[[], Any]] = [
            partial(_fit_rows, self.memory, clone_to_fit(self.estimator, None), simulations, rows) for rows, _ in splits
        ]
        with cores_of(self):
            *folds, final = shared([*fits, self._final_fit(simulations)], _FIT_SECONDS)
        pairs = zip(folds, splits, strict=True)
        return final, [_HeldOut.of(fold.model_, simulations.take(is_test)) for fold, (_, is_test) in pairs]

    def _final_fit(self, simulations: Simulations, rows: Array | None = None) -> Callable[[], Any]:
        estimator = clone_to_fit(self.estimator, getattr(self, "estimator_", None))
        return partial(_fit_rows, self.memory, estimator, simulations, rows)

    def _fit_maps(
        self, held_out: list[_HeldOut], blocks: list[list[str]], rng: np.random.Generator
    ) -> tuple[LogitMap | None, ...]:
        n_distinct = sum(rows.n_distinct for rows in held_out)
        if n_distinct < _MIN_ROWS:
            warn(f"Only {n_distinct} distinct runs are left to calibrate on, so nothing was calibrated. Simulate more.")
        if n_distinct < _MIN_ROWS or self.method is None:
            return (None,) * len(blocks)
        independence = n_distinct / sum(len(rows.theta) for rows in held_out)
        factors = zip(_contrasts(held_out, rng), blocks, strict=True)
        return tuple(fit_map(self.method, pairs, len(block), independence) for pairs, block in factors)


def _fit_rows(memory: Any, estimator: Any, simulations: Simulations, rows: Array | None) -> Any:
    chosen = simulations if rows is None else simulations.take(rows)
    return remembered(memory, _fit_quietly, estimator, *chosen.as_arguments())


def _fit_quietly(estimator: Any, theta: Any, x: Any) -> Any:
    """The wrapper warns of failed runs itself, over all rows."""
    with warnings.catch_warnings(action="ignore", category=FailedRunsWarning):
        return estimator.fit(theta, x)


def _recalibration_rows(model: Model, simulations: Simulations) -> _HeldOut:
    rows = _HeldOut.of(model, simulations)
    if len(rows.x) < _MIN_ROWS:
        raise ValueError(f"Calibration needs at least {_MIN_ROWS} runs that did not fail; got {len(rows.x)}.")
    width = len(model.typical[0].top)
    repeat_size = getattr(rows.posterior.telescope.factors.feature_view(), "repeat_size", 0)
    if rows.x[0].size != width and (not repeat_size or rows.x[0].size % repeat_size):
        raise ValueError(
            f"x has {rows.x[0].size} features, but the frozen estimator is expecting {width}. Only summaries, an "
            "embedding or pooled repeats can be recalibrated for another length."
        )
    if simulations.proposal is not None:
        check_drawn_from(simulations.proposal, simulations.theta, simulations.x)  # type: ignore[arg-type]
    elif not rows.posterior.could_have_drawn(model.read_theta(simulations.labelled_theta)):
        raise ValueError("theta is not distributed as it was in the frozen estimator's fit. Draw it from prior_.")
    return rows


def _typical_set(model: Model, rows: _HeldOut) -> TypicalSet:
    x = flat_rows(rows.x)
    scaler = ColumnScaler.fit(x)
    earlier = model.typical[0].reach
    z = rows.posterior.transform.to_standard(rows.theta)[0]
    return TypicalSet.fit(x, Reach.fit(scaler if earlier is None else earlier.view, x, z), scaler)


def _contrasts(held_out: list[_HeldOut], rng: np.random.Generator) -> list[Pairs]:
    """Each factor's pairs, over all folds."""
    n_rows = min(sum(len(rows.theta) for rows in held_out), _MAX_ROWS)
    count = 2 * int(np.clip(_NEGATIVES // (2 * n_rows), 16, 32))
    pieces: list[list[Pairs]] = [[] for _ in held_out[0].posterior.blocks]
    for posterior, theta, x, *_ in held_out:
        kept = evenly_spaced(len(x), _MAX_ROWS // len(held_out))
        z = posterior.transform.to_standard(theta[kept])[0][:, None]
        for rows, encoding in posterior.encoded(x[kept], 256) if len(kept) else ():
            for block, own in zip(posterior.transform.blocks, pieces, strict=True):
                own.append(posterior.telescope.contrast(block, encoding, z[rows], count * min(len(block), 3), rng)[0])
    return [Pairs(*map(np.concatenate, zip(*own, strict=True))) for own in pieces]
