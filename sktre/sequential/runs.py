"""The runs that have been made, and those of the present round that are still owed."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.spatial import KDTree

from sktre._saving import Saved, learned
from sktre.data.messages import name_rows
from sktre.data.rows import join_rows
from sktre.data.simulations import Simulations
from sktre.data.validation import Array
from sktre.parameters.check import check_drawn_from
from sktre.parameters.selection import is_same_law
from sktre.sequential.proposal import Proposal
from sktre.sequential.reading import as_runs

_ROUNDING = 1e-5  # of a value: what float32 or a text file may have changed
_MOST_ROUNDING = 0.01  # of a column's spread


class Runs(Saved):
    """The simulations behind a posterior, with the distributions that they were drawn from.

    Pass it as `simulations=` to `infer` or `Rounds`, to spend more on the same data or to start on other data.

    Attributes
    ----------
    theta : array of shape (n, d)
    x : one row for each, as the simulator returned it
    sizes : tuple of int
        The runs in each round.
    """

    __module__ = "sktre"

    def __init__(self, theta: Array, x: Any, proposals: tuple[Proposal, ...], sizes: tuple[int, ...]) -> None:
        self.theta = theta
        self.x = x
        self.proposals = proposals
        self.sizes = sizes

    def followed_by(self, later: Self) -> Self:
        theta = np.concatenate([self.theta, later.theta])
        return type(self)(
            theta, join_rows([self.x, later.x]), self.proposals + later.proposals, self.sizes + later.sizes
        )

    def __len__(self) -> int:
        return len(self.theta)

    def __repr__(self) -> str:
        return f"Runs({len(self):,} in rounds of {', '.join(map(str, self.sizes))})"


def adopted(simulations: Any, from_prior: Proposal) -> Runs:
    """Earlier `Runs`, or a pair of θ and x, after checking that they were made under the same prior."""
    prior = from_prior.transform.proposal
    assert prior is not None
    if isinstance(simulations, Runs):
        if not is_same_law(prior, simulations.proposals[0].transform.proposal):
            raise ValueError("simulations were made under another prior. Use that one, or leave them out.")
        return simulations
    if not isinstance(simulations, tuple | list) or len(simulations) != 2:
        raise TypeError("simulations must be an earlier posterior's simulations, or a pair (theta, x).")
    read = Simulations.read(simulations[0], simulations[1], prior, prior)
    check_drawn_from(prior, read.theta, read.x)
    return Runs(read.theta.copy(), as_runs(read.x, len(read)), (from_prior,), (len(read),))


@learned("order")
class Order:
    """The rows of θ that one round has asked for."""

    theta: Array

    def places_of(self, theta: Array, is_owed: Array) -> Array:
        """For each row of `theta`, the number of an owed row that equals it but for rounding."""
        values, labels, counts = np.unique(theta, axis=0, return_inverse=True, return_counts=True)
        places = np.full(len(theta), -1)
        is_owed = is_owed.copy()
        rows_by_value = np.split(np.argsort(labels.ravel(), kind="stable"), np.cumsum(counts)[:-1])
        matches = self._tree.query_ball_point((values / self._tolerance).clip(-1e100, 1e100), 1, p=np.inf)
        for value, rows, near in zip(values, rows_by_value, matches, strict=True):
            near = np.array(near, int)[is_owed[near]]
            near = near[np.argsort(np.abs(self.theta[near] - value).sum(axis=1), kind="stable")][: len(rows)]
            places[rows[: len(near)]] = near
            is_owed[near] = False
        if (places < 0).any():
            raise ValueError(
                f"theta holds values that are not owed, in {name_rows(places < 0)}: they were told before, or never "
                "asked for. Nothing was kept. Tell rows of ask() as they came, with at least six significant digits."
            )
        return places

    @cached_property
    def _tolerance(self) -> Array:
        tolerance = _ROUNDING * np.abs(self.theta).max(axis=0) + 1e-300
        spread = np.ptp(self.theta, axis=0)
        return np.where(spread > 0, np.minimum(tolerance, _MOST_ROUNDING * spread), tolerance)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.theta / self._tolerance)
