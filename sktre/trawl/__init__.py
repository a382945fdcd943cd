"""Trawl processes: stationary series whose autocorrelation and marginal law are chosen separately."""

from sktre.trawl.autocorrelations import Autocorrelation
from sktre.trawl.comparison import compare_trawls
from sktre.trawl.fitted import ChangeOfUnits as ChangeOfUnits
from sktre.trawl.fitting import fit_trawl
from sktre.trawl.marginals import Marginal
from sktre.trawl.prediction import forecast, impute
from sktre.trawl.simulator import TrawlSimulator
from sktre.trawl.table import TrawlTable

__all__ = [
    "Autocorrelation",
    "Marginal",
    "TrawlSimulator",
    "TrawlTable",
    "compare_trawls",
    "fit_trawl",
    "forecast",
    "impute",
]
