"""The table that compares rival models."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning

from sktre.data.messages import brief, warn
from sktre.data.validation import Array
from sktre.model import UnusualObservationWarning


def evidence_table(names: Sequence[Any], log_evidence: Array, error: Array, misfit: str) -> pd.DataFrame:
    """`error` is that of each log Bayes factor against the best. It warns where that could change the verdict.

    A `misfit` says why even the best does not fit. That is the only warning then, since more runs would not help.
    """
    columns = {
        "probability": softmax(log_evidence),
        "log_bayes_factor": log_evidence - log_evidence.max(),
        "error": error,
    }
    table = pd.DataFrame(columns, index=pd.Index(list(names), name="model", tupleize_cols=False))
    if misfit:
        warn(misfit, UnusualObservationWarning)
    elif len(undecided := table.query("error > 1 and log_bayes_factor + 2 * error > -3")):
        warn(f"The Bayes factors of {brief(list(undecided.index))} are rough. Simulate more.", ConvergenceWarning)
    return table
