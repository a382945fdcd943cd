"""Which marginals to try on a series. Whole numbers may be counts, or rounded measurements."""

from typing import Any

import numpy as np
from scipy import stats

from sktre.data.validation import Array
from sktre.trawl.marginals import marginal_family
from sktre.trawl.series import Series

CONTINUOUS = "scale_free_nig"

_EVIDENCE = 3.0  # nats. Short of it, the size of the numbers decides
_LARGE_MEAN = 200
_FEW_VALUES = 2.5  # with a smaller sd, no continuous law is like whole numbers
_PRIOR_RANGE = 10  # of the logarithm of a variance over a mean, which a Poisson law does not have to guess


def marginals_to_try(series: Series) -> list[str]:
    """The likeliest first. Each later one is for where the fits before it fail their check."""
    if not series.are_counts:
        return [CONTINUOUS]
    values = series.seen
    independent = len(values) * np.tanh(1 / series.rough_estimates(1).timescale)  # (1 − ρ²) / (1 + ρ²)
    mean = values.mean()
    p = min(mean / values.var(), 1 - 1e-6)
    dispersed = independent * stats.nbinom(mean * p / (1 - p), p).logpmf(values).mean()
    poisson = independent * stats.poisson(mean).logpmf(values).mean()
    poisson += np.log(_PRIOR_RANGE * np.sqrt(independent / (4 * np.pi)))
    counts = ["poisson", "negative_binomial"] if poisson > dispersed else ["negative_binomial"]
    if values.std() < _FEW_VALUES and mean < 2 * values.var() + 1:
        return counts
    gain = max(poisson, dispersed) - independent * _rounded_log_likelihood(values)
    return [*counts, CONTINUOUS] if gain > (_EVIDENCE if mean > _LARGE_MEAN else -_EVIDENCE) else [CONTINUOUS]


def check_support(marginal: Any, series: Series) -> None:
    family = marginal_family(marginal)
    if family.is_count and not series.are_counts:
        raise ValueError(f"marginal={marginal!r} needs counts, but the series holds other numbers. Leave it at 'auto'.")
    if family.is_positive and series.seen.min() < 0:
        raise ValueError(f"marginal={marginal!r} is positive, but the series goes below zero. Leave it at 'auto'.")


def _rounded_log_likelihood(values: Array) -> float:
    """For each value, under the best of three continuous laws with the values' mean and variance."""
    mean = values.mean()
    variance = values.var()
    spread = np.sqrt(np.log1p(variance / mean**2))
    laws = [
        stats.norm(mean, variance**0.5),
        stats.gamma(mean**2 / variance, scale=variance / mean),
        stats.lognorm(spread, scale=mean * np.exp(-(spread**2) / 2)),
    ]
    return max(np.log(law.cdf(values + 0.5) - law.cdf(values - 0.5) + 1e-300).mean() for law in laws)
