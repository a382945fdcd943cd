"""Trawl processes: stationary series whose autocorrelation and marginal law are chosen separately."""

from sktre.trawl.autocorrelations import Autocorrelation
from sktre.trawl.fitting import fit_trawl
from sktre.trawl.marginals import Marginal
from sktre.trawl.simulator import TrawlSimulator

__all__ = ["Autocorrelation", "Marginal", "TrawlSimulator", "fit_trawl"]
