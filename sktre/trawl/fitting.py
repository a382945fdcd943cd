"""The short path: a raw series in, and a fitted model in the series' own units out."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from sktre._random import Seed, entropy
from sktre.data.messages import brief
from sktre.data.series import unpadded
from sktre.data.validation import Array, as_numbers, check_count
from sktre.estimators.calibrated import CalibratedRatio
from sktre.estimators.telescoping import TelescopingRatioEstimator
from sktre.parameters.prior import Prior
from sktre.pipeline import Pipeline
from sktre.summaries import SeriesSummary
from sktre.trawl.autocorrelations import autocorrelation_family
from sktre.trawl.family import RoughEstimates
from sktre.trawl.marginals import marginal_family
from sktre.trawl.simulator import TrawlSimulator

_MIN_VALUES = 30


def fit_trawl(
    series: Any,
    *,
    acf: Any = "sup_ig",
    marginal: Any = "auto",
    prior: Mapping[str, Any] | None = None,
    time_step: float = 1.0,
    increments: bool = False,
    n_simulations: int = 30_000,
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> Pipeline:
    """Build and fit a calibrated `Pipeline` for one series. Then call, say, `describe(series)` on it.

    Parameters
    ----------
    series : array of shape (length,)
        Evenly spaced and stationary, in any units. NaN marks a gap, and the simulations get the same gaps.
    acf, marginal, time_step
        As in `TrawlSimulator`. The marginal "auto" is Poisson or negative binomial for counts, and
        "scale_free_nig" for anything else.
    prior : dict, optional
        SciPy distributions for any of the parameters. The others get a wide one around what the series shows.
    increments : bool, default=False
        As in `SeriesSummary`.
    n_simulations : int, default=30_000
    n_jobs : int, optional
    random_state : int or generator, optional

    Examples
    --------
    >>> from sktre.trawl import TrawlSimulator, fit_trawl
    >>> counts = TrawlSimulator("exponential", "poisson", 2000).simulate([[0.3, 12]], random_state=0)[0]
    >>> model = fit_trawl(counts, acf="exponential", n_simulations=2000, random_state=0)
    >>> print("{:.1f} {:.0f}".format(*model.describe(counts)["mean"]))
    0.3 12
    """
    values = _check_series(series)
    seed = entropy(random_state)
    seen = values[~np.isnan(values)]
    if isinstance(marginal, str) and marginal == "auto":
        marginal = _suitable_marginal(seen)
    gaps = np.flatnonzero(np.isnan(values)).tolist() or None
    simulator = TrawlSimulator(
        acf, marginal, len(values), time_step=time_step, gaps=gaps, n_jobs=n_jobs, random_state=seed
    )
    simulator.check_settings()
    _check_support(marginal, seen)

    full_prior = _complete_prior(prior, simulator, _rough_estimates(values, time_step))
    posterior = CalibratedRatio(TelescopingRatioEstimator(full_prior, random_state=seed))
    steps = [("simulate", simulator), ("summarize", SeriesSummary(increments=increments)), ("posterior", posterior)]
    theta = full_prior.sample(check_count(n_simulations, "n_simulations"), seed)
    return Pipeline(steps).fit(theta)


def _complete_prior(prior: Any, simulator: TrawlSimulator, rough: RoughEstimates) -> Prior:
    """The user's distributions, and the families' defaults for the other parameters."""
    if isinstance(prior, Prior) and prior.joint is None:
        prior = dict(zip(prior.names, prior.marginals, strict=True))
    if not isinstance(prior, Mapping | None):
        raise TypeError(f"prior must be a dict of SciPy distributions by name. For {prior!r}, build a Pipeline.")
    laws = {
        **autocorrelation_family(simulator.acf).default_prior(rough),
        **marginal_family(simulator.marginal).default_prior(rough),
        **(prior or {}),
    }
    names = simulator.parameter_names
    missing = [name for name in names if name not in laws]
    extra = [name for name in laws if name not in names]
    if missing or extra:
        raise ValueError(
            f"The parameters are {brief(names)}. prior must give those without a default, {brief(missing)}, and no "
            f"others: {brief(extra)}. For an NIG with a default prior, use marginal='scale_free_nig'."
        )
    return Prior({name: laws[name] for name in names})


def _check_series(series: Any) -> Array:
    index = getattr(series, "index", None)
    if isinstance(index, pd.PeriodIndex | pd.DatetimeIndex) and len(index) > 2:
        times = index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index
        with warnings.catch_warnings(action="ignore"):  # pandas is changing the type of this result
            frequency = times.freq or times.inferred_freq
        if frequency is None:
            raise ValueError(
                "The series' dates are not evenly spaced. Mark what is missing as NaN, with series.asfreq(...)."
            )
    values = np.squeeze(as_numbers(series, "series"))
    if values.ndim != 1 or np.isinf(values).any():
        raise ValueError(f"series must be one series of finite numbers, with NaN for gaps; got shape {values.shape}.")
    values = unpadded(values)
    if (~np.isnan(values)).sum() < _MIN_VALUES or np.nanmin(values) == np.nanmax(values):
        raise ValueError(f"series needs at least {_MIN_VALUES} values, and they must not all be equal.")
    return values


def _are_counts(values: Array) -> bool:
    return bool((values == np.round(values)).all() and values.min() >= 0)


def _suitable_marginal(values: Array) -> str:
    if _are_counts(values):
        dispersion = values.var() / values.mean()
        if 0.5 < dispersion < 1e4:  # beyond that, whole numbers are rounded measurements
            return "poisson" if dispersion < 1.25 else "negative_binomial"
    return "scale_free_nig"


def _check_support(marginal: Any, values: Array) -> None:
    if marginal_family(marginal).is_count and not _are_counts(values):
        raise ValueError(f"marginal={marginal!r} needs counts, but the series holds other numbers. Leave it at 'auto'.")
    if marginal in ("gamma", "inverse_gaussian") and values.min() < 0:
        raise ValueError(f"marginal={marginal!r} is positive, but the series goes below zero. Leave it at 'auto'.")


def _rough_estimates(values: Array, time_step: float) -> RoughEstimates:
    positions = np.flatnonzero(~np.isnan(values))
    seen = values[positions]
    spacing = np.diff(positions)
    z = (seen - seen.mean()) / seen.std()
    lag = int(np.bincount(spacing).argmax())  # 1, unless the gaps are regular
    correlation = 1 - np.mean(np.diff(z)[spacing == lag] ** 2) / 2
    steps = -lag / np.log(np.clip(correlation, 0.05, 1 - 1e-6))
    mean_range = seen.std() * np.clip(6 * np.sqrt(2 * steps / len(values)), 0.3, 1.5)
    return RoughEstimates(float(seen.mean()), float(seen.std()), float(steps * time_step), float(mean_range))
