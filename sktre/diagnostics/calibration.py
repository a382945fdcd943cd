"""Coverage and ranks: where the true θ falls among the posterior's draws.

If θ is drawn from the prior and x simulated from it, θ is one more draw from the exact posterior. So its
rank among the draws is uniform, whether they are ordered by one parameter or by their density:

    rank_j = P_q(θ'_j < θ_j | x)        credibility = P_q(q(θ' | x) > q(θ | x) | x)
"""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from sktre._progress import progress_bar
from sktre._random import Seed, stream
from sktre.data.validation import Array, as_theta, check_count, check_size
from sktre.diagnostics.factors import TIE, factor_credibility
from sktre.diagnostics.held_out import HeldOut, held_out_for
from sktre.estimators.nesting import cores_of
from sktre.posterior.amortized import AmortizedPosterior

_LEVELS = np.arange(1, 100) / 100
_KEPT_DRAWS = 100  # of each row, for its mean CDF


@dataclass(frozen=True, repr=False)
class Coverage:
    """How often the highest-density region of each level holds the true θ.

    Attributes
    ----------
    name : str
    credibility : array
        For each simulation, the level of the smallest region that holds its θ.
    factors : list of Coverage
        The same for each factor, given the true earlier parameters.
    """

    name: str
    credibility: Array
    factors: list[Coverage] = field(default_factory=list)

    @property
    def levels(self) -> Array:
        """0.01, 0.02, ..., 0.99."""
        return _LEVELS.copy()

    @property
    def empirical(self) -> Array:
        """The share of simulations covered at each level. Below the level means overconfident."""
        return np.searchsorted(np.sort(self.credibility), _LEVELS, side="right") / len(self.credibility)

    @property
    def standard_error(self) -> Array:
        """The sampling error of `empirical` for an exact posterior."""
        return np.sqrt(_LEVELS * (1 - _LEVELS) / len(self.credibility))

    @property
    def w1(self) -> float:
        """The coverage error: the mean distance between `empirical` and `levels`."""
        return float(np.abs(self.empirical - _LEVELS).mean())

    @property
    def w1_noise(self) -> float:
        """The `w1` to expect of an exact posterior on this many simulations."""
        return float(self.standard_error.mean() * np.sqrt(2 / np.pi))

    def __repr__(self) -> str:
        lines = [f"{_summary(self)} (an exact posterior would have an error near {self.w1_noise:.3f})"]
        lines += [f"  {_summary(factor)}" for factor in self.factors]
        return "\n".join(lines)


class RankTest(NamedTuple):
    """A Kolmogorov-Smirnov test of each column. `band` holds at once for all levels and all columns."""

    distance: Array
    band: float
    pvalue: float
    passed: bool


class RankStatistics(NamedTuple):
    """What one pass over the posterior's draws shows, for each simulation."""

    ranks: Array
    credibility: Array
    mean_cdf: Array  # the posterior's mean of each parameter's prior CDF


def coverage(estimator: Any, theta: Any, x: Any = None, *, n_samples: int = 1000, random_state: Seed = 0) -> Coverage:
    """The coverage of the joint posterior and of each factor, on simulations that it was not fitted on.

    Failed runs are dropped. A `Pipeline` that starts with a simulator needs no `x`.

    Examples
    --------
    >>> import numpy as np
    >>> from sktre import GibbsNormalSampler
    >>> from sktre.diagnostics import coverage
    >>> rng = np.random.default_rng(0)
    >>> mu, tau = rng.normal(size=(500, 1)), rng.gamma(2, size=(500, 1))
    >>> exact = GibbsNormalSampler(mu_precision=1, tau_shape=2, tau_scale=1)
    >>> coverage(exact, np.hstack([mu, tau]), rng.normal(mu, tau**-0.5, (500, 10))).w1 < 0.03
    True
    """
    with cores_of(estimator):
        return measure_coverage(held_out_for(estimator, theta, x), n_samples, random_state)


def ranks(estimator: Any, theta: Any, x: Any = None, *, n_samples: int = 1000, random_state: Seed = 0) -> Array:
    """The share of posterior draws below the true value, per simulation and parameter: `(n, d)`.

    They are uniform for an exact posterior, and show the bias that coverage can miss. Failed runs are dropped.
    """
    held_out = held_out_for(estimator, theta, x)
    with cores_of(estimator):
        return rank_statistics(held_out, n_samples, stream(random_state, "diagnostics"), with_density=False).ranks


def rank_test(ranks: Any, alpha: float = 0.01) -> RankTest:
    """Test that `ranks` are uniform. Exact ranks leave the band anywhere with probability `alpha` at most."""
    ordered = np.sort(as_theta(ranks), axis=0)
    n, d = ordered.shape
    if not 0 < alpha < 1 or ordered.min() < 0 or ordered.max() > 1:
        raise ValueError(f"ranks and alpha must lie between 0 and 1; got ranks up to {ordered.max()}, alpha={alpha}.")
    uniform = (np.arange(n)[:, None] + 0.5) / n
    distance = np.abs(ordered - uniform).max(axis=0) + 0.5 / n
    band = float(stats.kstwo.isf(alpha / d, n))
    pvalue = min(1.0, d * float(stats.kstwo.sf(distance.max(), n)))
    return RankTest(distance, band, pvalue, passed=bool(distance.max() <= band))


def measure_coverage(held_out: HeldOut, n_samples: int, random_state: Seed) -> Coverage:
    rng = stream(random_state, "diagnostics")
    credibility = rank_statistics(held_out, n_samples, rng).credibility
    return coverage_with_factors(held_out, credibility, rng)


def rank_statistics(
    held_out: HeldOut, n_samples: int, rng: np.random.Generator, with_density: bool = True
) -> RankStatistics:
    """Without the density, which takes as long as the draws, the credibility is NaN."""
    n, d = held_out.theta.shape
    n_samples = check_count(n_samples, "n_samples")
    check_size(n_samples * d, f"{n_samples:,} draws")
    measure = partial(_measure_ranks, n_samples=n_samples, with_density=with_density)
    parts = []
    with progress_bar("Checking", n, "simulations") as bar:
        for own_ranks, credibility, draws in held_out.in_tasks(measure, n_samples, rng):
            parts.append((own_ranks, credibility, held_out.prior_cdf(draws).mean(axis=1)))
            bar.update(len(draws))
    return RankStatistics(*map(np.concatenate, zip(*parts, strict=True)))


def _measure_ranks(
    posterior: AmortizedPosterior, theta: Array, x: Any, rng: np.random.Generator, n_samples: int, with_density: bool
) -> tuple[Array, Array, Array]:
    """The ranks, the credibility, and some of the draws."""
    truth = theta[:, None]
    if with_density:
        draws, log_density = posterior.scored_draws(x, n_samples, rng)
        credibility = _rank(-posterior.relative_log_prob(truth, x), -log_density, TIE, rng)
    else:
        draws = posterior.all_draws(x, n_samples, rng)
        credibility = np.full(len(theta), np.nan)
    return _rank(truth, draws, 0, rng), credibility, draws[:, :_KEPT_DRAWS]


def coverage_with_factors(held_out: HeldOut, credibility: Array, rng: np.random.Generator) -> Coverage:
    """The joint coverage for `credibility`, with that of each factor."""
    names = held_out.factor_names
    columns = [credibility] if len(names) == 1 else list(factor_credibility(held_out, rng).T)
    factors = [Coverage(name, column) for name, column in zip(names, columns, strict=True)]
    return Coverage("joint", credibility, factors)


def _rank(truth: Array, draws: Array, tie: float, rng: np.random.Generator) -> Array:
    """Ties are broken at random, which makes the rank exactly uniform for discrete values too."""
    below = (draws < truth - tie).sum(axis=1)
    up_to = (draws <= truth + tie).sum(axis=1)
    return (below + rng.random(below.shape) * (up_to - below + 1)) / (draws.shape[1] + 1)


def _summary(covered: Coverage) -> str:
    return f"{covered.name}: coverage error {covered.w1:.3f}, 90% regions cover {covered.empirical[89]:.1%}"
