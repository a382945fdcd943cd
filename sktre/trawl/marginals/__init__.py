"""Marginal families. A region of area s has the marginal's law "to the power s"."""

from typing import Any

from sktre.data.validation import check_choice
from sktre.trawl.marginals.base import Gaussian, Marginal
from sktre.trawl.marginals.counts import NegativeBinomial, Poisson
from sktre.trawl.marginals.gamma import Gamma, VarianceGamma
from sktre.trawl.marginals.inverse_gaussian import NIG, InverseGaussian, ScaleFreeNIG

MARGINALS: dict[str, type[Marginal]] = {
    "gaussian": Gaussian,
    "poisson": Poisson,
    "negative_binomial": NegativeBinomial,
    "gamma": Gamma,
    "inverse_gaussian": InverseGaussian,
    "variance_gamma": VarianceGamma,
    "nig": NIG,
    "scale_free_nig": ScaleFreeNIG,
}


def marginal_family(marginal: Any) -> type[Marginal]:
    """The family of a name, or of a subclass."""
    if isinstance(marginal, type) and issubclass(marginal, Marginal):
        return marginal
    check_choice(marginal, MARGINALS, "marginal")
    return MARGINALS[marginal]
