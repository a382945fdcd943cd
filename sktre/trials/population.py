"""`Population`: a prior under which groups, such as subjects, have parameters that are alike."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sktre._saving import Saved
from sktre.data.messages import brief
from sktre.data.validation import Array
from sktre.parameters.marginals import Marginal, is_scipy_univariate, scipy_marginal
from sktre.parameters.prior import Prior
from sktre.simulation.functions import preserve, revive


class Population(Saved):
    """The prior for `given(groups=...)`: each group's parameters are drawn from distributions that they share.

    Parameters
    ----------
    hyperprior : Prior, or anything that `Prior` takes
        Of the hyperparameters, such as the mean and the sd of a parameter among subjects.
    members : callable
        From a dict of arrays, one for each hyperparameter, to a dict of SciPy distributions, one for each of a group's
        parameters. One that it leaves out keeps the prior that the model was fitted on.

    Examples
    --------
    >>> from scipy import stats
    >>> from sktre import Population
    >>> hyperprior = {"mu": stats.norm(0, 5), "tau": stats.halfcauchy(0, 5)}
    >>> schools = Population(hyperprior, lambda h: {"effect": stats.norm(h["mu"], h["tau"])})
    >>> schools.hyperprior.names
    ['mu', 'tau']
    """

    __module__ = "sktre"

    def __init__(self, hyperprior: Any, members: Callable[[dict[str, Array]], Mapping[str, Any]]) -> None:
        if not callable(members):
            raise TypeError(f"members must be a function from hyperparameters to distributions; got {members!r}.")
        self.hyperprior = hyperprior if isinstance(hyperprior, Prior) else Prior(hyperprior)
        self.members = members

    def laws(self, hyper: Array, names: Sequence[str], own: Prior) -> list[Marginal]:
        """Of the parameters `names`, given the rows `hyper`. They take and give values `(groups, len(hyper))`."""
        laws = self.members(dict(zip(self.hyperprior.names, hyper.T, strict=True)))
        if isinstance(laws, Mapping) and own.joint is None:
            laws = {**dict(zip(names, own.marginals, strict=True)), **laws}
        if not isinstance(laws, Mapping) or set(laws) != set(names) or not all(map(is_scipy_univariate, laws.values())):
            got = brief(list(laws)) if isinstance(laws, Mapping) else repr(laws)
            raise ValueError(f"members must return a dict of SciPy distributions for {brief(names)}; got {got}.")
        return [scipy_marginal(laws[name]) for name in names]

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state["attributes"]["members"] = preserve(self.members)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.members = revive(state["attributes"]["members"], "members")

    def __repr__(self) -> str:
        return f"Population({self.hyperprior!r})"
