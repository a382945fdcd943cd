"""`Rounds`: ask for parameters, be told their simulations, and close in on the posterior of one data set."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from sktre._random import Seed, entropy, stream
from sktre._saving import Saved, from_plain, to_plain
from sktre._version import __version__
from sktre.data.messages import warn
from sktre.data.rows import is_blank, join_rows, pick_rows
from sktre.data.schema import Schema
from sktre.data.simulations import warn_of_failed_runs
from sktre.data.steps import schema_before
from sktre.data.tables import align_rows, as_table
from sktre.data.validation import Array, as_theta, check_count, check_paired
from sktre.diagnostics.assessment import Assessment
from sktre.model import Model, UnusualObservationWarning
from sktre.parameters.prior import Prior
from sktre.parameters.transform import Transform
from sktre.posterior.given import Posterior
from sktre.sequential.reading import Reading, as_runs
from sktre.sequential.runs import Order, Runs, adopted
from sktre.sequential.schedule import Aim, round_size
from sktre.sequential.search import Search
from sktre.simulation.cache import kept_under
from sktre.trials.evidence import Evidence, evidence_of
from sktre.trials.search import TrialSearch

_LEAST_SIMULATIONS = 50


class Rounds(Saved):
    """What `infer` loops over, for a simulator that you run yourself. It can be pickled between any two calls.

    Parameters
    ----------
    prior : Prior, or anything that `Prior` takes
    x_obs : the data, shaped like one run of the simulator
        NaN marks a value that is missing.
    trials : table, in place of `x_obs`
        Independent trials of one θ, each shaped like one run. NaN marks one with no response.
    n_simulations : int, default=10_000
        The most runs that will be asked for.
    simulations : an earlier posterior's `simulations`, or `(theta, x)` drawn from the prior, optional
        Runs to start from. They do not count against `n_simulations`, which may then be 0.
    robust : bool, default=False
        Whether to set aside single values, or trials, that the model cannot explain.
    conditions : list of names or column numbers, optional
        The columns of x that the experimenter sets, as in `LikelihoodEstimator`.
    summaries : list of transformers, optional
        Applied in turn to the data and to every run. Those that need fitting are fitted to the first round.
    memory : str, path or joblib.Memory, optional
        A folder that keeps each round's aim, so that a repeat with the same runs asks for the same θ on any machine.
    random_state : int or generator, optional

    Examples
    --------
    >>> import numpy as np
    >>> from scipy import stats
    >>> from sktre import Rounds
    >>> rng = np.random.default_rng(0)
    >>> rounds = Rounds({"mean": stats.norm(0, 10)}, x_obs=3.0, n_simulations=400, random_state=0)
    >>> while (theta := rounds.ask()) is not None:
    ...     rounds.tell(theta, rng.normal(theta, 0.1))
    >>> rounds.posterior().describe()["mean"].round(1).to_dict()
    {'mean': 3.0}
    """

    __module__ = "sktre"

    def __init__(
        self,
        prior: Any,
        x_obs: Any = None,
        *,
        trials: Any = None,
        n_simulations: int = 10_000,
        simulations: Any = None,
        robust: bool = False,
        conditions: Any = None,
        summaries: Any = (),
        memory: Any = None,
        random_state: Seed = None,
    ) -> None:
        if (x_obs is None) == (trials is None):
            raise ValueError("Either trials or x_obs is required: the rounds spend their simulations on one data set.")
        self.prior = prior if isinstance(prior, Prior) else Prior(prior)
        self.x_obs = copy.deepcopy(x_obs if trials is None else trials)
        self.are_trials = trials is not None
        self.robust = robust
        self.conditions = conditions
        self.summaries = tuple(summaries)
        self.memory = memory
        self._seed = entropy(random_state)
        self._aim = Aim.at_prior(Transform.build(self.prior, self.prior.sample(2, 0), None, ...))
        self.simulations = None if simulations is None else adopted(simulations, self._aim.proposal)
        self._n_adopted = self._n_held
        self.n_simulations = check_count(n_simulations, "n_simulations", max(_LEAST_SIMULATIONS - self._n_held, 0))
        self._schema: Schema | None = None
        self._reading: Reading | None = None
        self._features: Array | None = None
        self._order: Order | None = None
        self._is_owed = np.zeros(0, bool)
        self._told: list[tuple[Array, Any]] = []
        if self.simulations is not None:
            self._conformed(self.simulations.x)

    def ask(self) -> Array | None:
        """The rows of θ that are owed, in the prior's order: `(n, d)`. None once the budget is spent."""
        if self._order is None and self._n_left > 0:
            self._aim, theta = self._remembered(self._next_round)
            self._order = Order(theta)
            self._is_owed = np.ones(len(theta), bool)
        return None if self._order is None else self._order.theta[self._is_owed]

    def tell(self, theta: Any, x: Any) -> None:
        """Hand in the runs `x` for any of the owed rows `theta`, in any order. A run that failed or was lost is NaN."""
        if self._order is None:
            raise ValueError("No runs are owed. Call ask() first, and tell the rows that it returns, each once.")
        theta = as_table(theta)
        if not np.size(theta):
            return
        x = align_rows(theta, as_table(x))
        theta = as_theta(theta, self.prior.names if self.prior.is_named else None, len(self.prior.names))
        x = as_runs(x, len(theta))
        check_paired(theta, x)
        places = self._order.places_of(theta, self._is_owed)
        self._told.append((places, self._conformed(x)))
        self._is_owed[places] = False
        if not self._is_owed.any():
            self._close_round(self._order)

    def posterior(self) -> Posterior:
        """From the rounds that are complete. It warns if its own `check` fails."""
        rng = stream(self._seed, "posterior", self._n_held)
        search = self._search()
        answer = search.answer(self._last_aim(search, rng), rng)
        assert self._reading is not None
        names = tuple(self.prior.names)
        inferred = tuple(range(len(names)))
        model = Model(self._reading.observer, answer.posterior, names, self.prior.is_named, inferred, self.prior)
        posterior = Posterior(model, answer.posterior, self.x_obs, answer.posterior.ratio.observed, {})
        posterior.simulations = self.simulations
        labels = [f"trial {row}" for row in range(len(search.observed))] if self.are_trials else self._reading.names
        posterior.assessment = Assessment.of(answer, names, labels, self._n_held)
        if not np.isnan(search.observed).any():  # or else failures are an outcome like any other
            warn_of_failed_runs(self._n_held - search.n_succeeded, self._n_held)
        _warn_of(posterior.assessment)
        return posterior

    def evidence(self) -> Evidence:
        """The `log_evidence` of the data, its `error`, and whether the model `fits`. `compare` tabulates these."""
        rng = stream(self._seed, "evidence", self._n_held)
        search = self._search()
        return evidence_of(search.neighbourhood(self._last_aim(search, rng)), self.are_trials, rng)

    def _last_aim(self, search: Search, rng: np.random.Generator) -> Aim:
        return self._aim if self._order or self._n_held > self._n_adopted else search.first_aim(self._aim, rng)

    @property
    def _n_held(self) -> int:
        return 0 if self.simulations is None else len(self.simulations)

    @property
    def _n_left(self) -> int:
        return self.n_simulations + self._n_adopted - self._n_held

    @property
    def _can_aim(self) -> bool:
        """While every run has failed, up to half of the budget goes to the prior, and then the search says why."""
        if self.simulations is None:
            return False
        x = self.simulations.x
        has_failed_wholly = not isinstance(x, list) and np.all(pd.isna(x))
        return not has_failed_wholly or self._n_left <= self.n_simulations / 2

    def _next_round(self) -> tuple[Aim, Array]:
        rng = stream(self._seed, "round", self._n_held)
        aim = self._aim
        if self._can_aim:
            search = self._search()
            aim = search.next_aim(aim, rng) if self._n_held > self._n_adopted else search.first_aim(aim, rng)
        return aim, aim.proposal.draw(round_size(aim, self._n_held, self._n_left, self.n_simulations), rng)

    def _remembered(self, plan: Callable[[], tuple[Aim, Array]]) -> tuple[Aim, Array]:
        """A fit's last digits depend on the machine, and stored runs are found again only by the very same θ."""
        if self.memory is None or not self._can_aim:
            return plan()
        assert self.simulations is not None
        search = self._search()
        data = (self.simulations.theta, self.simulations.x, search.features.shape, self.x_obs, self.summaries)
        settings = (
            self.prior,
            self._seed,
            self._n_left,
            self.n_simulations,
            self.robust,
            search.is_condition,
            __version__,
        )
        return from_plain(kept_under(self.memory, (data, settings), lambda: to_plain(plan())))

    def _conformed(self, x: Any) -> Any:
        """In the layout of the first runs. Those are compared with the data at once, before more are spent."""
        if is_blank(x):
            return x
        if self._schema is not None:
            return self._schema.conform(x, "x", any_length=bool(self.summaries))
        schema = schema_before(self.summaries, x)
        if self.summaries:  # which may take runs of many lengths, and need a whole round to be fitted
            schema.conform(self.x_obs, "trials" if self.are_trials else "x_obs", any_length=True)
        else:
            Reading.fit(self.x_obs, self.are_trials, np.zeros(0), x, ()).mask_of(self.conditions, "conditions")
        self._schema = schema
        return x

    def _close_round(self, order: Order) -> None:
        places, parts = zip(*self._told, strict=True)
        x = as_runs(pick_rows(join_rows(parts), np.argsort(np.concatenate(places))), len(order.theta))
        runs = Runs(order.theta, x, (self._aim.proposal,), (len(x),))
        self.simulations = runs if self.simulations is None else self.simulations.followed_by(runs)
        self._order = None
        self._told = []

    def _search(self) -> Search:
        """Each run is read once, since summaries may be slow."""
        if self.simulations is None:
            raise ValueError("No round is complete yet. Tell the runs for all the rows that ask() returns.")
        x = self.simulations.x
        if self._reading is None:
            self._reading = Reading.fit(self.x_obs, self.are_trials, self.simulations.theta, x, self.summaries)
        if self._features is None:
            self._features = self._reading(x)
        elif len(self._features) < len(x):
            self._features = np.vstack([self._features, self._reading(pick_rows(x, slice(len(self._features), None)))])
        is_condition = self._reading.mask_of(self.conditions, "conditions")
        kind = TrialSearch if self.are_trials else Search
        return kind(self.simulations, self._features, self._reading.observed, is_condition, self.robust)


def _warn_of(assessment: Assessment) -> None:
    for finding, category in (assessment.accuracy(), ConvergenceWarning), (assessment.fit(), UnusualObservationWarning):
        if finding.advice:
            warn(f"{finding.message} {finding.advice}", category)
