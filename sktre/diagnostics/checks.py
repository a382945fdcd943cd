"""All the diagnostics in one call, with a verdict in plain words.

In effect, the levels of the tests add up to less than 5%. A flaw must also be large enough to matter, or any learned
posterior would fail on enough simulations.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from sktre._random import Seed, stream
from sktre.data.messages import brief
from sktre.data.validation import Array
from sktre.diagnostics.calibration import Coverage, coverage_with_factors, rank_statistics, rank_test
from sktre.diagnostics.held_out import HeldOut
from sktre.diagnostics.metrics import metrics_table
from sktre.diagnostics.models import for_data, model_of, posterior_of
from sktre.diagnostics.observation import observation_findings
from sktre.diagnostics.report import Finding, Report
from sktre.diagnostics.trials import trial_findings
from sktre.estimators.nesting import cores_of
from sktre.posterior.given import Posterior

_LEVEL = 0.005
_HARMLESS = 0.04  # the largest gap between a nominal and an actual probability that is let pass
_FRESH_SIMULATIONS = 1000
_NO_SIMULATIONS = "it needs fresh simulations. Pass theta and x."
_OWN_RUNS = "This posterior holds near its data alone, so its own runs were used, and not those that were passed."
_SINGLE_TRIALS = "Coverage, ranks and information are those of the posterior of a single trial."
_LEAST_GAIN = 0.01  # nats
_MORE = "Simulate more, or give the estimator better summaries of the data."


def check(
    estimator: Any, theta: Any = None, x: Any = None, x_obs: Any = None, *, n_samples: int = 500, random_state: Seed = 0
) -> Report:
    """Check coverage, bias and information on simulations that the estimator was not fitted on.

    About 1,000 are enough, and a `Pipeline` with a simulator makes them itself. Given `x_obs`, it also checks that
    the data look like the simulations, and that their posterior does not press against an edge of the prior. A
    simulator is then run 500 more times, to see whether the fitted model reproduces the data. A `Posterior` brings
    its own `x_obs`, and one from rounds its own runs too.
    """
    estimator = for_data(estimator, x_obs)
    if isinstance(estimator, Posterior) and estimator.assessment is not None and x_obs is None:
        return replace(estimator.assessment.report(), scope="" if theta is None else _OWN_RUNS)
    if isinstance(estimator, Posterior) and estimator.trials and x_obs is None:
        return _check_trials(estimator, theta, x, n_samples, random_state)
    with cores_of(estimator):
        return _check(estimator, theta, x, x_obs, n_samples, random_state)


def _check_trials(posterior: Posterior, theta: Any, x: Any, n_samples: int, random_state: Seed) -> Report:
    """Simulations test the model of a single trial."""
    findings, impossible = trial_findings(dict(posterior.trials))
    model = posterior.model
    if (theta is None and x is None and model.simulator is None) or not model.typical:
        report = Report([Finding.not_assessed(name, _NO_SIMULATIONS) for name in ("coverage", "ranks", "information")])
    else:
        report = replace(_check(model, theta, x, None, n_samples, random_state), scope=_SINGLE_TRIALS)
    return replace(report, findings=report.findings + findings, unusual_features=impossible)


def _check(estimator: Any, theta: Any, x: Any, x_obs: Any, n_samples: int, random_state: Seed) -> Report:
    model = model_of(estimator, theta)
    given = posterior_of(estimator, x_obs) if isinstance(estimator, Posterior) else None
    if given is not None:
        x_obs = given.x_obs
    rng = stream(random_state, "diagnostics")
    if theta is None and x is not None:
        raise ValueError("x needs the theta that it was simulated at. Pass both, and observed data as x_obs.")
    if theta is None and model.simulator is not None:
        theta = model.prior_draws(_FRESH_SIMULATIONS, rng)
    if theta is None and x_obs is None:
        raise ValueError(
            "theta and x are required, since the estimator is not a Pipeline with a simulator and a prior to draw from."
        )

    held_out = None
    mean_cdf = None
    if theta is None:
        report = Report([Finding.not_assessed(name, _NO_SIMULATIONS) for name in ("coverage", "ranks", "information")])
    else:
        held_out = HeldOut.read(model, theta, x, given)
        statistics = rank_statistics(held_out, n_samples, rng)
        mean_cdf = statistics.mean_cdf
        covered = coverage_with_factors(held_out, statistics.credibility, rng)
        metrics = _metrics_if_any(held_out, rng)
        findings = [
            _coverage_finding(covered),
            _bias_finding(statistics.ranks, held_out.names),
            _information_finding(held_out, metrics),
        ]
        report = Report(
            findings, covered, statistics.ranks, metrics, scope=_scope(held_out, given), n_runs=len(statistics.ranks)
        )
    if x_obs is None:
        return report
    findings, unusual = observation_findings(model, x_obs, given, held_out, mean_cdf, rng)
    return replace(report, findings=report.findings + findings, unusual_features=unusual)


def _scope(held_out: HeldOut, given: Posterior | None) -> str:
    """What the simulations test, where that is the posterior from which the user's is derived."""
    conditions = []
    if held_out.is_from_proposal:
        conditions.append("under the distribution that the model was trained on, since theta follows that one")
    if given is not None and given.fixed and held_out.posterior is not given.amortized:
        conditions.append("with no parameter fixed")
    if not conditions:
        return ""
    return f"Coverage, ranks and information are those of the posterior {', and '.join(conditions)}."


def _metrics_if_any(held_out: HeldOut, rng: np.random.Generator) -> pd.DataFrame | None:
    if getattr(held_out.posterior, "fixed", None) is not None:  # its ratio is still that of all the parameters
        return None
    try:
        held_out.posterior.log_ratios(held_out.theta[:1, None], held_out.x[:1], False)
    except ValueError, AttributeError, NotImplementedError:  # a flat prior has no ratio
        return None
    return metrics_table(held_out, rng)


def _coverage_finding(covered: Coverage) -> Finding:
    parts = [covered, *covered.factors] if len(covered.factors) > 1 else [covered]
    test = rank_test(np.column_stack([part.credibility for part in parts]), _LEVEL)
    allowed = max(test.band, _HARMLESS)
    flawed = [part for part, gap in zip(parts, test.distance, strict=True) if gap > allowed]

    worst = parts[test.distance.argmax()]
    largest = stats.ks_1samp(worst.credibility, stats.uniform.cdf, method="asymp")
    nominal = largest.statistic_location
    actual = nominal + largest.statistic_sign * largest.statistic
    owner = "" if worst is covered else f" of the factor {worst.name}"
    message = (
        f"The largest gap between nominal and actual coverage is {largest.statistic:.1%} ({allowed:.1%} is allowed): "
        f"{nominal:.1%} regions{owner} hold the truth {actual:.1%} of the time."
    )
    if not flawed:
        return Finding("coverage", True, message)
    is_narrow = actual < nominal
    message += " The posterior is " + ("overconfident: too narrow, or off target." if is_narrow else "too wide.")
    if factors := [part.name for part in flawed if part is not covered]:
        message += f" Factors at fault: {brief(factors)}."
    return Finding("coverage", False, message, f"Calibrate it with CalibratedRatio. {_MORE}")


def _bias_finding(ranks: Array, names: list[str]) -> Finding:
    test = rank_test(ranks, _LEVEL)
    faults = []
    for name, column, gap in zip(names, ranks.T, test.distance, strict=True):
        if gap <= max(test.band, _HARMLESS):
            continue
        shift = column.mean() - 0.5
        spread = np.abs(column - 0.5).mean() - 0.25
        if abs(shift) > abs(spread):
            faults.append(f"{name} is estimated too {'low' if shift > 0 else 'high'} (mean rank {column.mean():.2f})")
        else:
            faults.append(f"{name} has intervals that are too {'narrow' if spread > 0 else 'wide'}")
    if not faults:
        return Finding("ranks", True, "The truth falls evenly among the draws of each parameter.")
    advice = f"Make sure that these simulations come from the prior and simulator of the fit. {_MORE}"
    return Finding("ranks", False, "; ".join(faults) + ".", advice)


def _information_finding(held_out: HeldOut, metrics: pd.DataFrame | None) -> Finding:
    # Whatever its prior, a posterior that uses x prefers the θ that produced x to another one.
    other_theta = np.roll(held_out.theta, len(held_out.theta) // 2, axis=0)
    points = np.stack([held_out.theta, other_theta], axis=1)
    own, other = held_out.posterior.relative_log_prob(points, held_out.x).clip(min=-1e300).T
    preference = np.clip(own - other, -5, 5)
    gain = None if metrics is None else metrics["S"].iloc[-1]
    measured = "" if gain is None else f" (S = {gain:.2f} nats)"
    if preference.mean() < max(stats.sem(preference), 2 * _LEAST_GAIN):
        advice = f"Check that x depends on theta, and that their rows are in the same order. {_MORE}"
        return Finding("information", False, f"The posterior merely repeats the prior{measured}.", advice)
    if gain is not None and gain < 0:
        return Finding("information", False, f"The posterior predicts worse than the prior{measured}.", _MORE)
    return Finding("information", True, f"The data inform the posterior{measured}.")
