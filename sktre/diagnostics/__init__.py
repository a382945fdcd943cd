"""Checks of whether a posterior can be trusted. They take a `Posterior`, or any object that keeps the contract."""

from sktre.diagnostics.calibration import Coverage, RankTest, coverage, rank_test, ranks
from sktre.diagnostics.checks import check
from sktre.diagnostics.export import convergence, to_arviz
from sktre.diagnostics.metrics import classifier_metrics, reliability
from sktre.diagnostics.predictive import posterior_predictive, predictive_check
from sktre.diagnostics.report import Finding, Report
from sktre.diagnostics.scorers import coverage_scorer, cross_entropy_scorer
from sktre.diagnostics.two_sample import c2st

__all__ = [
    "Coverage",
    "Finding",
    "RankTest",
    "Report",
    "c2st",
    "check",
    "classifier_metrics",
    "convergence",
    "coverage",
    "coverage_scorer",
    "cross_entropy_scorer",
    "posterior_predictive",
    "predictive_check",
    "rank_test",
    "ranks",
    "reliability",
    "to_arviz",
]
