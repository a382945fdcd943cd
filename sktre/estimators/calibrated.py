"""Post-hoc calibration of a ratio estimator, one monotone map per factor."""

import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.model_selection import KFold, check_cv
from sklearn.utils.validation import check_is_fitted, check_memory

from sktre._random import Seed, stream
from sktre.data.rows import pick_rows
from sktre.data.schema import Schema
from sktre.data.validation import Array, as_indexable, check_choice, check_paired, finite_rows, warn
from sktre.estimators.learned import FailedRunsWarning, warn_of_failed_runs
from sktre.estimators.trained import MIN_SIMULATIONS
from sktre.estimators.warm import clone_to_fit, is_warm
from sktre.estimators.wrapper import Wrapper, is_frozen, thawed
from sktre.factors.calibration import METHODS, LogitMap, Pairs, fit_map
from sktre.features.typical import TypicalSet
from sktre.parameters.check import check_drawn_from
from sktre.posterior.learned import LearnedPosterior
from sktre.simulation.fingerprint import fingerprint

_MIN_ROWS = 10
_MAX_ROWS = 10_000  # a map of three numbers gains nothing from more
_NEGATIVES = 64_000


class CalibratedRatio(Wrapper):
    """Correct each factor of a ratio estimator on simulations that it was not trained on.

    Parameters
    ----------
    estimator : estimator
        It is cloned and fitted. In a `FrozenEstimator` it is used as it is, and all rows calibrate it.
    method : {"sigmoid", "beta", "isotonic", None}, default="sigmoid"
        Platt scaling, beta calibration, isotonic regression, or none.
    cv : int or splitter, optional
        By default a tenth of the rows are held out. Otherwise the maps are fitted on out-of-fold
        logits, and the estimator on all rows.
    memory : str or joblib.Memory, optional
        Caches the wrapped fit, so that a grid over `method` trains once per split.
    random_state : int or generator, default=0
        Seed of the split and of the negatives.

    Attributes
    ----------
    estimator_ : estimator
        The fitted estimator, uncalibrated.
    maps_ : tuple of callables
        For each factor the map from logit to logit, or None where a map would have done harm.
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
        theta, x, rng = (
            as_indexable(theta, "theta"),
            as_indexable(x, "x"),
            stream(self.random_state, "calibration"),
        )
        check_paired(theta, x)
        if is_frozen(self.estimator):
            estimator, schema, typical, n_failed, held_out = self._use_frozen(theta, x)
        else:
            estimator, n_failed, held_out = self._train(theta, x, rng)
            schema, typical = estimator.schema_, None

        maps: tuple[LogitMap | None, ...] = (None,) * len(estimator.blocks_)
        if (n_rows := sum(len(rows) for _, _, rows in held_out)) < _MIN_ROWS:
            warn(f"Only {n_rows} runs are left to calibrate on, so nothing was calibrated. Simulate more.")
        elif self.method is not None:
            factors = zip(_contrasts(held_out, rng), estimator.blocks_, strict=True)
            maps = tuple(fit_map(self.method, pairs, len(block)) for pairs, block in factors)
        warn_of_failed_runs(n_failed, len(x))
        self.estimator_, self.schema_, self.typical_, self.maps_, self.n_failed_ = (
            estimator,
            schema,
            typical,
            maps,
            n_failed,
        )
        return self

    def _use_frozen(self, theta: Any, x: Any) -> tuple[Any, Schema, TypicalSet, int, list["_HeldOut"]]:
        """These rows, not the training rows, now say which observations the model is good for."""
        estimator = thawed(self.estimator)
        check_is_fitted(estimator)
        x = estimator.schema_.conform(x, "x", type(estimator).__name__, any_length=True)
        theta, rows = estimator._theta(theta), estimator._features(x, "x")
        if (prior := estimator._posterior.space.prior) is not None:
            check_drawn_from(prior, theta, rows)
        schema, good = Schema.of(x, estimator.schema_.is_series), finite_rows(rows)
        if good.sum() < _MIN_ROWS:
            raise ValueError(f"Calibration needs at least {_MIN_ROWS} runs that did not fail; got {good.sum()}.")
        held_out = [(estimator._posterior, theta[good], rows[good])]
        if self.method is None:  # nothing was done about another length
            return estimator, estimator.schema_, estimator._typical, int((~good).sum()), held_out
        return estimator, schema, TypicalSet.fit(rows[good]), int((~good).sum()), held_out

    def _train(self, theta: Any, x: Any, rng: np.random.Generator) -> tuple[Any, int, list["_HeldOut"]]:
        cached, n, earlier = check_memory(self.memory).cache(_fit_quietly), len(x), getattr(self, "estimator_", None)

        def fit(theta: Any, x: Any, earlier: Any) -> Any:
            estimator = clone_to_fit(self.estimator, earlier)
            return cached(estimator, theta, x, None if self.memory is None else fingerprint(estimator))

        if self.cv is None and is_warm(self.estimator):
            is_test = stream(0, "calibration").random(n) < 0.1  # by position, so that no later fit trains on these
            splits = [(np.flatnonzero(~is_test), np.flatnonzero(is_test))]
        elif self.cv is None:
            size = min(max(n // 10, 2 * _MIN_ROWS), n // 2, n - MIN_SIMULATIONS, _MAX_ROWS)
            test, train = np.split(rng.permutation(n), [max(size, 0)])
            splits = [(np.sort(train), np.sort(test))]
        else:
            cv = (
                KFold(self.cv, shuffle=True, random_state=int(rng.integers(2**31)))
                if isinstance(self.cv, Integral)
                else self.cv
            )
            splits = list(check_cv(cv).split(theta))
        held_out = []
        for train, test in splits:
            estimator = fit(pick_rows(theta, train), pick_rows(x, train), earlier if self.cv is None else None)
            if not len(test):
                return estimator, estimator.n_failed_, []
            test = test[:: -(-len(test) // _MAX_ROWS)]
            conformed = estimator.schema_.conform(pick_rows(x, test), "x", type(estimator).__name__, any_length=True)
            rows = estimator._features(conformed, "x")
            good = finite_rows(rows)
            held_out.append((estimator._posterior, estimator._theta(pick_rows(theta, test))[good], rows[good]))
        if self.cv is None:
            return estimator, estimator.n_failed_ + int((~good).sum()), held_out
        estimator = fit(theta, x, earlier)
        return estimator, estimator.n_failed_, held_out

    @property
    def _posterior(self) -> LearnedPosterior:
        posterior = self.estimator_._posterior
        maps = tuple(
            inner if own is None else (*inner, own)
            for inner, own in zip(posterior.telescope.maps, self.maps_, strict=True)
        )
        return replace(posterior, telescope=replace(posterior.telescope, maps=maps))

    @property
    def _typical(self) -> TypicalSet:
        return self.estimator_._typical if self.typical_ is None else self.typical_


_HeldOut = tuple[LearnedPosterior, Array, Array]  # a posterior, and the θ and x of runs that it has not seen


def _fit_quietly(estimator: Any, theta: Any, x: Any, code: str | None) -> Any:
    """The wrapper warns of failed runs itself, over all rows. `code` tells a cache of edits to a user's functions."""
    with warnings.catch_warnings(action="ignore", category=FailedRunsWarning):
        return estimator.fit(theta, x)


def _contrasts(held_out: list[_HeldOut], rng: np.random.Generator) -> list[Pairs]:
    """Each factor's pairs, over all folds."""
    n_rows = min(sum(len(theta) for _, theta, _ in held_out), _MAX_ROWS)
    count, pieces = 2 * int(np.clip(_NEGATIVES // (2 * n_rows), 16, 32)), []
    for posterior, theta, x in held_out:
        kept = np.sort(rng.permutation(len(x))[: -(-_MAX_ROWS // len(held_out))])
        z = posterior.space.to_standard(theta[kept])[0][:, None]
        for rows, code in posterior.encoded(x[kept], 256):
            pieces.append(
                [
                    posterior.telescope.contrast(block, code, z[rows], count * min(len(block), 3), rng)[0]
                    for block in posterior.space.blocks
                ]
            )
    return [Pairs(*map(np.concatenate, zip(*factor, strict=True))) for factor in zip(*pieces, strict=True)]
