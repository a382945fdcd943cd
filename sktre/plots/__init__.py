"""Plots, as scikit-learn Displays: `from_estimator` computes and draws, and `plot` draws again.

Those of one data set also have `from_posterior`. To overlay several, pass the first one's `ax_` to the next as `ax`.
"""

from sktre.plots.chebyshev import ChebyshevDisplay
from sktre.plots.corner import CornerDisplay
from sktre.plots.coverage import CoverageDisplay
from sktre.plots.forecast import ForecastDisplay
from sktre.plots.gibbs import GibbsDisplay
from sktre.plots.ranks import RankDisplay
from sktre.plots.reliability import ReliabilityDisplay
from sktre.plots.series import SeriesDisplay
from sktre.plots.training import TrainingDisplay

__all__ = [
    "ChebyshevDisplay",
    "CornerDisplay",
    "CoverageDisplay",
    "ForecastDisplay",
    "GibbsDisplay",
    "RankDisplay",
    "ReliabilityDisplay",
    "SeriesDisplay",
    "TrainingDisplay",
]
