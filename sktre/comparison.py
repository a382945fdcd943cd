"""`compare`: which of several simulators the data favour.

P(model | data) ∝ p(data | model) = ∫ prior(θ) p(data | θ) dθ
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from sktre._progress import only_progress_bar
from sktre._random import Seed, entropy, stream
from sktre.data.steps import is_stateless
from sktre.data.validation import check_count
from sktre.diagnostics.evidence import evidence_table
from sktre.inference import finished_rounds, split_simulator


def compare(
    models: Mapping[Any, tuple[Any, Any]],
    x_obs: Any = None,
    *,
    trials: Any = None,
    n_simulations: int = 10_000,
    vectorized: bool = True,
    conditions: Any = None,
    n_jobs: int | None = None,
    memory: Any = None,
    random_state: Seed = None,
) -> pd.DataFrame:
    """Probabilities and Bayes factors of rival models. It warns if none of them fits the data.

    Parameters
    ----------
    models : dict
        From each model's name to its `(simulator, prior)`. All must simulate the same columns.
    n_simulations : int, default=10_000
        For each model.
    x_obs, trials, vectorized, conditions, n_jobs, memory, random_state
        As in `infer`. Only a call with a `random_state` resumes from `memory`.

    Returns
    -------
    DataFrame
        By name: the `probability` at even odds, the `log_bayes_factor` against the best, and that one's `error`.
    """
    pairs = list(models.values()) if isinstance(models, Mapping) else []
    if len(pairs) < 2 or not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise ValueError("models must be a dict from at least two names to pairs (simulator, prior).")
    n_simulations = check_count(n_simulations, "n_simulations")
    simulators = [split_simulator(simulator, vectorized) for simulator, _ in pairs]
    if len({repr(summaries) for _, summaries in simulators}) > 1:
        raise ValueError("The models must have the same summaries, or their evidences are those of different data.")
    if not all(map(is_stateless, simulators[0][1])):
        raise ValueError(
            "Summaries would be fitted to each model apart. Fit them once, and wrap them in FrozenEstimator."
        )

    seed = entropy(random_state)
    evidences = []
    with only_progress_bar("Comparing", n_simulations * len(pairs), "runs") as bar:
        for k, ((simulator, summaries), (_, prior)) in enumerate(zip(simulators, pairs, strict=True)):
            simulator = simulator.with_settings(n_jobs, memory, entropy(stream(seed, "compare", k)))
            options = {"x_obs": x_obs, "trials": trials, "conditions": conditions, "summaries": summaries}
            with finished_rounds(simulator, prior, n_simulations, bar, options) as rounds:
                evidences.append(rounds.evidence())
    log_evidence, error, fits = map(np.array, zip(*evidences, strict=True))
    if (log_evidence == -np.inf).all():
        raise ValueError("The data hold values that none of the models can give. Check their units and columns.")

    best = log_evidence.argmax()
    error = np.hypot(error, error[best]) * (np.arange(len(error)) != best)
    misfit = "None of the models fits the data, so the best is only the least bad. See why with infer's check."
    return evidence_table(list(models), log_evidence, error, "" if fits.any() else misfit)
