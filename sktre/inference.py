"""`infer`: one call from a simulator and a data set to a checked posterior."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from sklearn import pipeline
from tqdm.std import tqdm

from sktre._progress import only_progress_bar
from sktre._random import Seed
from sktre.data.messages import brief
from sktre.data.validation import check_count
from sktre.parameters.prior import Prior
from sktre.posterior.given import Posterior
from sktre.rounds import Rounds
from sktre.simulation.simulator import BaseSimulator, Simulator


def infer(
    simulator: Any,
    prior: Any,
    x_obs: Any = None,
    *,
    trials: Any = None,
    n_simulations: int = 10_000,
    simulations: Any = None,
    vectorized: bool = True,
    robust: bool = False,
    conditions: Any = None,
    n_jobs: int | None = None,
    memory: Any = None,
    random_state: Seed = None,
) -> Posterior:
    """The posterior of one data set, from rounds of simulations that close in on it.

    It warns if the posterior's own `check` finds it inaccurate, or finds that the model does not fit the data.

    Parameters
    ----------
    simulator : function, simulator object, or Pipeline
        A `function(theta, rng)` as in `Simulator`, or a Pipeline of a simulator and the transformers that summarise x.
    prior : Prior, or anything that `Prior` takes
    x_obs : the data, shaped like one run of the simulator
        NaN marks a value that is missing.
    trials : table, in place of `x_obs`
        Independent trials of one θ, each shaped like one run. NaN marks one with no response.
    n_simulations : int, default=10_000
        The most runs that this call makes, for any purpose.
    simulations, robust, conditions
        As in `Rounds`.
    vectorized : bool, default=True
        Whether a function maps `(n, d)` parameters to `n` rows of data, or `(d,)` to one row.
    n_jobs, memory, random_state
        As in `Simulator`, and by default a simulator object's own. With `memory`, an interrupted call resumes.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy import stats
    >>> from sktre import infer
    >>> times = np.linspace(0, 3, 10)
    >>> def decay(theta, rng):
    ...     return rng.normal(np.exp(-theta * times), 0.02)
    >>> posterior = infer(decay, {"rate": stats.expon()}, np.exp(-1.2 * times), n_simulations=200, random_state=0)
    >>> posterior.describe()["mean"].round(1).to_dict()
    {'rate': 1.2}
    """
    n_simulations = check_count(n_simulations, "n_simulations", minimum=0)
    simulator, summaries = split_simulator(simulator, vectorized)
    simulator = simulator.with_settings(n_jobs, memory, random_state)
    options = {"x_obs": x_obs, "trials": trials, "conditions": conditions, "summaries": summaries}
    options |= {"simulations": simulations, "robust": robust}
    with (
        only_progress_bar("Inferring", n_simulations, "runs") as bar,
        finished_rounds(simulator, prior, n_simulations, bar, options) as rounds,
    ):
        posterior = rounds.posterior()
    posterior.model = replace(posterior.model, simulator=simulator)
    return posterior


@contextmanager
def finished_rounds(
    simulator: BaseSimulator, prior: Any, n_simulations: int, bar: tqdm, options: dict[str, Any]
) -> Iterator[Rounds]:
    """`Rounds` with those `options`, after all its runs. Until the block ends, an interrupted call can resume."""
    prior = prior if isinstance(prior, Prior) else Prior(prior)
    columns = _simulator_columns(simulator, prior)
    with simulator.session(n_simulations, call=(repr(prior), options["x_obs"], options["trials"])) as session:
        rounds = Rounds(
            prior, n_simulations=n_simulations, memory=simulator.memory, random_state=session.seed, **options
        )
        while (theta := rounds.ask()) is not None:
            for rows, x in session.chunks(theta[:, columns]):
                rounds.tell(theta[rows], x)
                bar.update(len(x))
            rounds.n_simulations = n_simulations - session.n_probes
        yield rounds


def split_simulator(simulator: Any, vectorized: bool) -> tuple[BaseSimulator, list[Any]]:
    """The simulator as an object, and the summaries that follow it."""
    steps = [step for _, step in simulator.steps] if isinstance(simulator, pipeline.Pipeline) else [simulator]
    first, *summaries = (step for step in steps if step not in (None, "passthrough"))
    if not isinstance(first, BaseSimulator) and not callable(first):
        raise TypeError(
            f"simulator must be a function(theta, rng), a simulator object, or a Pipeline that starts with one; got "
            f"{first!r}. The simulator comes first, and the prior second."
        )
    if others := [step for step in summaries if not hasattr(step, "transform")]:
        raise TypeError(f"The steps after the simulator must transform x; got {others[0]!r}. Pass pipeline[:-1].")
    return first if isinstance(first, BaseSimulator) else Simulator(first, vectorized=vectorized), summaries


def _simulator_columns(simulator: BaseSimulator, prior: Prior) -> list[int]:
    """The prior's columns, in the order in which the simulator takes them."""
    names = simulator.parameter_names
    if names is None or (not prior.is_named and len(names) == len(prior.names)):
        return list(range(len(prior.names)))
    if sorted(names) != sorted(prior.names):
        raise ValueError(
            f"The simulator's parameters are {brief(names)}, but the prior has {brief(prior.names)}. "
            "Rename them to match."
        )
    return [prior.names.index(name) for name in names]
