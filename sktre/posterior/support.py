"""How much of a reweighted posterior may lie where nothing was simulated, and so nothing was learned."""

from functools import cached_property

import numpy as np

from sktre.data.validation import Array
from sktre.posterior.reweighted import Reweighted

MOST_UNSIMULATED = 0.01
_MOST_DRAWS = 20_000
_POSTERIOR_DRAWS = 1024
_EDGE_BAND = 0.5  # posterior sds; a normal with 1% of its mass past an edge has about as much this near it


class BeyondSimulationsError(ValueError):
    """The posterior would lie where nothing was simulated, so there is no answer to give."""

    __module__ = "sktre"

    REMEDY = (
        "Check the data's units. If the prior rules out the parameters behind such data, widen it; if it only makes "
        "them rare, move or narrow it toward them, or simulate more."
    )


class SimulatedRegion:
    """Where `n_simulations` draws from the proposal of `posterior` lie."""

    def __init__(self, posterior: Reweighted, n_simulations: int) -> None:
        self.posterior = posterior
        draws = posterior.base.prior_draws(min(n_simulations, _MOST_DRAWS), np.random.default_rng(0))
        assert draws is not None
        self.draws = draws[None]
        self.low = draws.min(axis=0)
        self.high = draws.max(axis=0)

    @cached_property
    def prior_share_outside(self) -> float:
        """The prior's mass where the proposal is too thin to have been drawn from, and the prior is far denser."""
        if self.posterior.prior is None:
            return 0.0
        theta = self.posterior.prior.sample(_MOST_DRAWS, 0)[None]
        proposed = self.posterior.base.log_prior(theta)
        is_thin = proposed < self.posterior.base.log_prior(self.draws).min() - 1e-9
        is_outside = ((theta < self.low) | (theta > self.high)).any(axis=-1)
        is_denser = self.posterior.log_prior(theta) > proposed + self.posterior.log_weight(self.draws).max() + np.log(2)
        return float(((is_thin | is_outside) & is_denser).mean())

    def share_unseen(self, row: Array) -> float:
        """The posterior's share out there, if the data are as likely there as they are on average."""
        if not self.prior_share_outside:
            return 0.0
        odds = self.prior_share_outside / max(np.exp(min(self.posterior.log_mean_weight(row), 0)), 1e-300)
        return odds / (1 + odds)

    def share_cut_off(self, draws: Array) -> float:
        """The share that the region's edges cut off, as the mirror image of the `draws` just inside them."""
        if not self.prior_share_outside:
            return 0.0
        log_prior = self.posterior.log_prior(draws[None])[0]
        share = float(((draws < self.low) | (draws > self.high)).any(axis=1).mean())
        for j, sd in enumerate(draws.std(axis=0)):
            for edge in self.low[j], self.high[j]:
                if (is_near := np.abs(draws[:, j] - edge) < _EDGE_BAND * sd).any():
                    mirrored = draws[is_near]
                    mirrored[:, j] = 2 * edge - mirrored[:, j]
                    log_odds = self.posterior.log_prior(mirrored[None])[0] - log_prior[is_near]
                    share += np.exp(np.minimum(log_odds, 0)).sum() / len(draws)
        return share

    def is_cut_off(self, x: Array) -> Array:
        """For each row, whether too much of its posterior lies past the edges."""
        if not self.prior_share_outside:
            return np.zeros(len(x), bool)
        shares = [self.share_cut_off(draws[0]) for draws, _ in self.posterior.draws(x, _POSTERIOR_DRAWS, None)]
        return np.array(shares) > MOST_UNSIMULATED


def share_in_far_tail(posterior: Reweighted, row: Array) -> float:
    """The share that lies farther out in the learned posterior than any of thousands of its draws."""
    base = posterior.base
    lowest = base.relative_log_prob(base.all_draws(row, 8 * _POSTERIOR_DRAWS, None), row).min()
    return float((base.relative_log_prob(posterior.all_draws(row, _POSTERIOR_DRAWS, None), row) < lowest).mean())
