"""The default prior, as SciPy laws by name: around one series or several, wider, or in another series' units."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from sktre.data.messages import brief
from sktre.parameters.prior import Prior
from sktre.trawl.autocorrelations import autocorrelation_family
from sktre.trawl.family import Family, RoughEstimates
from sktre.trawl.marginals import marginal_family
from sktre.trawl.process import Cycle, Measurement
from sktre.trawl.simulator import TrawlSimulator

type Laws = dict[str, Any]

_WIDENING = 2


class Units(NamedTuple):
    """Where a series lies, and how far it spreads."""

    location: float = 0.0
    scale: float = 1.0

    def into(self, other: Units) -> Units:
        """The shift and the factor that take values in these units to those of `other`."""
        factor = other.scale / self.scale
        return Units(other.location - factor * self.location, factor)


def given_laws(prior: Any) -> Laws:
    if isinstance(prior, Prior) and prior.joint is None:
        prior = dict(zip(prior.names, prior.marginals, strict=True))
    if not isinstance(prior, Mapping | None):
        raise TypeError(f"prior must be a dict of SciPy distributions by name. For {prior!r}, build a Pipeline.")
    return dict(prior or {})


def default_laws(simulator: TrawlSimulator, estimates: Sequence[RoughEstimates], given: Laws) -> Laws:
    """For the simulator's parameters that are not `given`, laws that span those of all the `estimates`."""
    families: list[type[Family]] = [
        autocorrelation_family(simulator.acf),
        Cycle,
        marginal_family(simulator.marginal),
        Measurement,
    ]
    each = [{k: law for family in families for k, law in family.default_prior(rough).items()} for rough in estimates]
    names = simulator.parameter_names
    missing = [name for name in names if name not in each[0] and name not in given]
    extra = [name for name in given if name not in names]
    if missing or extra:
        raise ValueError(
            f"The parameters are {brief(names)}. prior must give those without a default, {brief(missing)}, and no "
            f"others: {brief(extra)}. For an NIG with a default prior, use marginal='scale_free_nig'."
        )
    return {name: _spanning([laws[name] for laws in each]) for name in names if name not in given}


def can_widen(law: Any) -> bool:
    """A uniform ends where its parameter does. A wider window would stand in for an autocorrelation that is wrong."""
    return _kind(law) in ("norm", "lognorm", "gamma")


def widened(law: Any) -> Any:
    if _kind(law) == "gamma":
        return stats.gamma(law.mean() ** 2 / law.var(), scale=_WIDENING * law.var() / law.mean())
    centre, spread = _centre_and_spread(law)
    return _like(law, centre, _WIDENING * spread)


def in_other_units(prior: Prior, family: type[Family], change: Units) -> Prior:
    """The default `prior` of a series that has been through `change`."""
    laws = dict(zip(prior.names, prior.marginals, strict=True))
    for name in family.locations:
        centre, spread = _centre_and_spread(laws[name])
        laws[name] = _like(laws[name], change.location + change.scale * centre, change.scale * spread)
    for name in family.scales:
        centre, spread = _centre_and_spread(laws[name])
        laws[name] = _like(laws[name], centre + np.log(change.scale), spread)
    return Prior(laws)


def _spanning(laws: list[Any]) -> Any:
    first = laws[0]
    if _kind(first) == "loguniform":
        ends = [law.support() for law in laws]
        return stats.loguniform(np.min(ends), np.max(ends))
    if len(laws) == 1 or _kind(first) not in ("norm", "lognorm"):
        return first
    centres, spreads = np.transpose([_centre_and_spread(law) for law in laws])
    return _like(first, (centres.min() + centres.max()) / 2, np.hypot(spreads.max(), np.ptp(centres) / 2))


def _kind(law: Any) -> str | None:
    return getattr(getattr(law, "dist", None), "name", None)


def _centre_and_spread(law: Any) -> tuple[float, float]:
    """Of a normal, or of the logarithm of a log-normal."""
    if _kind(law) == "norm":
        return law.mean(), law.std()
    centre, above = np.log(law.ppf(stats.norm.cdf([0, 1])))
    return centre, above - centre


def _like(law: Any, centre: float, spread: float) -> Any:
    return stats.norm(centre, spread) if _kind(law) == "norm" else stats.lognorm(spread, scale=np.exp(centre))
