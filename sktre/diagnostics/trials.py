"""The findings that are particular to a posterior of many trials, or of groups of them."""

from collections.abc import Mapping

from sktre.data.messages import brief
from sktre.diagnostics.assessment import TOLERATED_ERROR
from sktre.diagnostics.report import Finding
from sktre.sequential.proposal import Proposal
from sktre.trials.outliers import impossible_trials
from sktre.trials.pooling import MORE_SIMULATIONS
from sktre.trials.summed import SummedTrials


def trial_findings(groups: Mapping[str, SummedTrials]) -> tuple[list[Finding], list[str]]:
    """The findings "accuracy" and "trials", and the impossible trials. A lone group has the empty name."""
    error = max(summed.trust.error for summed in groups.values())
    message = f"The estimator's error adds up to about {error:.2f} posterior sds, and the posterior allows for it."
    is_accurate = error <= TOLERATED_ERROR and all(summed.trust.is_whole for summed in groups.values())
    accuracy = Finding("accuracy", is_accurate, message, "" if is_accurate else MORE_SIMULATIONS)

    impossible = [
        f"trial {row}" + f" of {name}" * bool(name)
        for name, summed in groups.items()
        if len(summed.trials)
        for row in impossible_trials(summed, Proposal.prior(summed.transform))
    ]
    if not impossible:
        return [accuracy, Finding("trials", True, "Each trial is possible, given the others.")], []
    message = (
        f"Given the others, the model calls {brief(impossible, 20)} impossible. Such trials can decide the result."
    )
    advice = "Leave them out if they are mistakes, or let the simulator make such lapses too."
    return [accuracy, Finding("trials", False, message, advice)], impossible
