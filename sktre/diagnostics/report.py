"""The result of `check`, as text and as HTML."""

import textwrap
from dataclasses import dataclass, field
from html import escape
from typing import NamedTuple

import pandas as pd

from sktre.data.validation import Array
from sktre.diagnostics.calibration import Coverage

_WIDTH = 100


class Finding(NamedTuple):
    """One check. Advice on a check that passed is a caution."""

    name: str
    passed: bool
    message: str
    advice: str = ""
    is_assessed: bool = True

    @classmethod
    def not_assessed(cls, name: str, reason: str) -> Finding:
        return cls(name, True, f"not assessed: {reason}", is_assessed=False)

    @property
    def status(self) -> str:
        if not self.is_assessed:
            return "-"
        if not self.passed:
            return "FAIL"
        return "note" if self.advice else "ok"


@dataclass(frozen=True, repr=False)
class Report:
    """Print it, or leave it at the end of a notebook cell.

    Attributes
    ----------
    findings : list of Finding
    coverage : Coverage, or None without simulations
    ranks : array of shape (n, d), or None without simulations
    metrics : DataFrame, or None where the estimator has no log ratio
        For a posterior from rounds, each parameter's estimated "error" in posterior sds.
    unusual_features : list of str
        Those of the observation that are unlike the simulations, worst first.
    scope : str
        Says so where the simulations test the posterior before its prior was changed or a parameter was fixed.
    n_runs : int
        The simulations behind the findings.
    """

    findings: list[Finding]
    coverage: Coverage | None = None
    ranks: Array | None = None
    metrics: pd.DataFrame | None = None
    unusual_features: list[str] = field(default_factory=list)
    scope: str = ""
    n_runs: int = 0

    @property
    def passed(self) -> bool:
        """Whether no check found a fault."""
        return all(finding.passed for finding in self.findings)

    @property
    def verdict(self) -> str:
        if failed := [finding.name for finding in self.findings if not finding.passed]:
            return f"Do not trust this posterior yet. It fails on: {', '.join(failed)}."
        if not self.n_runs:
            return "No fault found, but most checks were not assessed."
        return f"Passed: no fault found on {self.n_runs:,} simulations."

    def __repr__(self) -> str:
        lines = [self.verdict, *textwrap.wrap(self.scope, _WIDTH), ""]
        for finding in self.findings:
            result = f"{finding.status:5} {finding.name}: {finding.message}"
            lines += textwrap.wrap(result, _WIDTH, subsequent_indent=6 * " ")
            if finding.advice:
                advice = f"Try: {finding.advice}"
                lines += textwrap.wrap(advice, _WIDTH, initial_indent=6 * " ", subsequent_indent=11 * " ")
        if self.metrics is not None:
            lines += ["", self.metrics.round(3).to_string()]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        heading = f"<p><b>{escape(self.verdict)}</b> {escape(self.scope)}</p>"
        rows = [(finding.status, finding.name, finding.message, finding.advice) for finding in self.findings]
        table = pd.DataFrame(rows, columns=["", "check", "result", "what to try"])
        findings = table.to_html(index=False, justify="left").replace("<td>", '<td style="text-align: left">')
        metrics = "" if self.metrics is None else self.metrics.round(3).to_html()
        # The classes keep MathJax from reading a "$" in a name as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{findings}{metrics}</div>'
