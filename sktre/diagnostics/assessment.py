"""The two questions that the rounds answer about their own posterior, in plain words."""

from typing import Self

import numpy as np
import pandas as pd

from sktre._saving import learned
from sktre.data.messages import brief
from sktre.data.validation import Array
from sktre.diagnostics.report import Finding, Report
from sktre.sequential.misfit import LEVEL
from sktre.sequential.search import Answer

TOLERATED_ERROR = 0.3  # sds


@learned("assessment")
class Assessment:
    """`errors` are in sds. The fields after it are those of `Misfit`, with the columns by name."""

    parameter_names: tuple[str, ...]
    n_runs: int
    set_aside: tuple[str, ...]
    errors: Array
    wild: tuple[str, ...]
    scatter_p: float
    pattern_p: float
    scatter: float
    shape_p: float

    @classmethod
    def of(cls, answer: Answer, parameter_names: tuple[str, ...], column_names: list[str], n_runs: int) -> Self:
        set_aside, wild = (
            tuple(column_names[j] for j in columns) for columns in (answer.set_aside, answer.misfit.wild)
        )
        return cls(parameter_names, n_runs, set_aside, answer.errors, wild, *answer.misfit[1:])

    def report(self) -> Report:
        errors = pd.DataFrame({"error": self.errors}, index=pd.Index(self.parameter_names, name="parameter"))
        findings = [self.accuracy(), self.fit()]
        return Report(findings, metrics=errors, unusual_features=[*self.set_aside, *self.wild], n_runs=self.n_runs)

    def accuracy(self) -> Finding:
        question = "Is this posterior accurate here?"
        worst = int(self.errors.argmax())
        largest = f"about {self.errors[worst]:.2f} posterior sds, in {self.parameter_names[worst]!r}"
        if self.errors[worst] <= TOLERATED_ERROR:
            return Finding("accuracy", True, f"{question} Yes. Its largest error is {largest}.")
        inexact = [self.parameter_names[j] for j in np.flatnonzero(self.errors > TOLERATED_ERROR)]
        advice = "Simulate more. With simulations=posterior.simulations, infer keeps the runs so far."
        return Finding(
            "accuracy", False, f"{question} No, not in {brief(inexact)}. It may be off by {largest}.", advice
        )

    def fit(self) -> Finding:
        question = "Does the model fit these data?"
        faults = [f"It cannot explain the values {brief(self.wild, 20)}."] if self.wild else []
        if self.scatter_p < LEVEL:
            faults.append(f"The data lie {self.scatter:.1f} times as far from what it expects as its own runs do.")
        if self.pattern_p < LEVEL:
            faults.append("The data stay above or below what it expects over whole stretches, as if it lacked a term.")
        if self.shape_p < LEVEL:
            faults.append("The trials are distributed otherwise than its own.")
        aside = f" The values {brief(self.set_aside, 20)} were set aside, as it cannot explain them." * bool(
            self.set_aside
        )
        if not faults:
            advice = "Look at those values." if self.set_aside else ""
            return Finding("fit", True, f"{question} Yes. They look like its runs near the posterior.{aside}", advice)
        advice = "Check the units and the prior's range, and give the simulator what it lacks."
        if self.wild and not self.set_aside:
            advice += " If those values are mistakes, pass robust=True or replace them with NaN."
        return Finding("fit", False, f"{question} No. {' '.join(faults)}{aside}", advice)
