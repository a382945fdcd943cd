"""Coverage and ranks: where the true θ falls among the posterior's draws.

If θ is drawn from the prior and x simulated from it, θ is one more draw from the exact posterior. So its
rank among the draws is uniform, whether they are ordered by one parameter or by their density.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.special import softmax

from sktre._progress import progress_bar
from sktre._random import Seed, stream
from sktre.data.rows import pick_rows
from sktre.data.validation import Array, as_theta, check_count, check_size
from sktre.diagnostics.subject import Subject
from sktre.posterior.telescope import TelescopePosterior

_LEVELS = np.arange(1, 100) / 100
_TIE = 1e-4  # log densities this close are equal, as they are for one discrete value
_CANDIDATES = 256  # stratified, per factor and row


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
    factors: list["Coverage"] = field(default_factory=list)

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
        """The mean distance between `empirical` and `levels`."""
        return float(np.abs(self.empirical - _LEVELS).mean())

    @property
    def w1_noise(self) -> float:
        """The `w1` to expect of an exact posterior on this many simulations."""
        return float(self.standard_error.mean() * np.sqrt(2 / np.pi))

    def __repr__(self) -> str:
        own = f"{self.name}: W1 {self.w1:.3f}, 90% regions cover {self.empirical[89]:.1%}"
        lines = [f"{own} (an exact posterior would have W1 near {self.w1_noise:.3f})"]
        return "\n".join(
            lines + [f"  {f.name}: W1 {f.w1:.3f}, 90% regions cover {f.empirical[89]:.1%}" for f in self.factors]
        )


class RankTest(NamedTuple):
    """A Kolmogorov-Smirnov test of each column. `band` holds at once for all levels and all columns."""

    distance: Array
    band: float
    pvalue: float
    passed: bool


class Survey(NamedTuple):
    """What one pass over the posterior's draws shows, for each simulation."""

    ranks: Array
    credibility: Array
    prior_level: Array  # the posterior's mean of each parameter's prior CDF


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
    subject, rng = Subject.of(estimator, theta, x), stream(random_state, "diagnostics")
    return coverage_of(subject, survey(subject, n_samples, rng), rng)


def ranks(estimator: Any, theta: Any, x: Any = None, *, n_samples: int = 1000, random_state: Seed = 0) -> Array:
    """The share of posterior draws below the true value, per simulation and parameter: `(n, d)`.

    They are uniform for an exact posterior, and show the bias that coverage can miss. Failed runs are dropped.
    """
    subject = Subject.of(estimator, theta, x)
    return survey(subject, n_samples, stream(random_state, "diagnostics"), with_density=False).ranks


def rank_test(ranks: Any, alpha: float = 0.01) -> RankTest:
    """Test that `ranks` are uniform. Exact ranks leave the band anywhere with probability `alpha` at most."""
    ordered = np.sort(as_theta(ranks), axis=0)
    n, d = ordered.shape
    if not 0 < alpha < 1 or ordered.min() < 0 or ordered.max() > 1:
        raise ValueError(f"ranks and alpha must lie between 0 and 1; got ranks up to {ordered.max()}, alpha={alpha}.")
    distance = np.abs(ordered - (np.arange(n)[:, None] + 0.5) / n).max(axis=0) + 0.5 / n
    band = float(stats.kstwo.isf(alpha / d, n))
    return RankTest(
        distance, band, min(1.0, d * float(stats.kstwo.sf(distance.max(), n))), bool(distance.max() <= band)
    )


def survey(subject: Subject, n_samples: int, rng: np.random.Generator, with_density: bool = True) -> Survey:
    n_samples = check_count(n_samples, "n_samples")
    check_size(n_samples * len(subject.names), f"{n_samples:,} draws")
    result = Survey(np.empty(subject.theta.shape), np.empty(len(subject.theta)), np.empty(subject.theta.shape))
    with progress_bar("Checking", len(subject.theta), "simulations") as bar:
        for rows, draws in subject.draws(n_samples, rng):
            truth = subject.theta[rows, None]
            result.ranks[rows] = _rank(truth, draws, 0, rng)
            result.prior_level[rows] = prior_levels(subject, draws[:, :100]).mean(axis=1)
            if with_density:
                x = pick_rows(subject.x, rows)
                depth = -subject.posterior.relative_log_prob(np.concatenate([truth, draws], axis=1), x)
                result.credibility[rows] = _rank(depth[:, :1], depth[:, 1:], _TIE, rng)
            bar.update(len(draws))
    return result


def prior_levels(subject: Subject, theta: Array) -> Array:
    """The prior's CDF of each parameter, as far as the test simulations show it."""
    ordered = subject.sorted_prior_draws
    levels = (np.arange(len(ordered)) + 0.5) / len(ordered)
    return np.stack([np.interp(theta[..., j], column, levels) for j, column in enumerate(ordered.T)], axis=-1)


def coverage_of(subject: Subject, found: Survey, rng: np.random.Generator) -> Coverage:
    names = subject.factor_names
    by_factor = found.credibility[:, None] if len(names) == 1 else _factor_credibility(subject, rng)
    return Coverage("joint", found.credibility, list(map(Coverage, names, by_factor.T)))


def _rank(truth: Array, draws: Array, tie: float, rng: np.random.Generator) -> Array:
    """Ties are broken at random, which makes the rank exactly uniform for discrete values too."""
    below, up_to = (draws < truth - tie).sum(axis=1), (draws <= truth + tie).sum(axis=1)
    return (below + rng.random(below.shape) * (up_to - below + 1)) / (draws.shape[1] + 1)


def _factor_credibility(subject: Subject, rng: np.random.Generator) -> Array:
    """By weighted candidates, which need neither a normaliser nor more than one run of the network."""
    posterior = subject.posterior
    assert isinstance(posterior, TelescopePosterior)
    transform = posterior.transform
    result = np.empty((len(subject.theta), len(transform.blocks)))
    for rows, encoding in posterior.encoded(subject.x, 32):
        z, log_reference = transform.to_standard(subject.theta[rows, None])
        for b, block in enumerate(transform.blocks):
            pairs, points = posterior.telescope.contrast(block, encoding, z, _CANDIDATES * len(block), rng)
            axes = [(transform.axes[j], points[..., j]) for j in block]
            density = pairs.negative + sum(axis.to_standard(axis.from_standard(at))[1] for axis, at in axes)
            excess = density - (pairs.positive[:, None] + log_reference[..., block].sum(axis=-1))
            share = (excess > _TIE) + (np.abs(excess) <= _TIE) * rng.random((len(z), 1))
            result[rows, b] = (softmax(pairs.negative + pairs.log_weight, axis=1) * share).sum(axis=1)
    return result.clip(0, 1)
