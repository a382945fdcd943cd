"""Simulation-based inference by telescoping ratio estimation, as scikit-learn estimators."""

# All are lazy, so that a worker that only simulates never pays for the estimators.
from sktre._version import __version__ as __version__
lazy from sktre.comparison import compare
lazy from sktre.data.simulations import FailedRunsWarning
lazy from sktre.estimators.calibrated import CalibratedRatio
lazy from sktre.estimators.chebyshev import ChebyshevPosteriorSampler
lazy from sktre.estimators.density import DensityRatio, RatioDensity
lazy from sktre.estimators.gibbs import GibbsNormalSampler
lazy from sktre.estimators.likelihood import LikelihoodEstimator
lazy from sktre.estimators.ratio import RatioEstimator
lazy from sktre.estimators.telescoping import TelescopingRatioEstimator
lazy from sktre.inference import infer
lazy from sktre.model import UnusualObservationWarning
lazy from sktre.parameters.prior import Prior
lazy from sktre.pipeline import Pipeline
lazy from sktre.posterior.given import Posterior
lazy from sktre.posterior.support import BeyondSimulationsError
lazy from sktre.posterior.telescope import LearnedPrior
lazy from sktre.rounds import Rounds
lazy from sktre.sampling.density import ChebyshevDensity
lazy from sktre.sequential.runs import Runs
lazy from sktre.simulation.simulator import Simulator
lazy from sktre.trials.population import Population

__all__ = [
    "BeyondSimulationsError",
    "CalibratedRatio",
    "ChebyshevDensity",
    "ChebyshevPosteriorSampler",
    "DensityRatio",
    "FailedRunsWarning",
    "GibbsNormalSampler",
    "LearnedPrior",
    "LikelihoodEstimator",
    "Pipeline",
    "Population",
    "Posterior",
    "Prior",
    "RatioDensity",
    "RatioEstimator",
    "Rounds",
    "Runs",
    "Simulator",
    "TelescopingRatioEstimator",
    "UnusualObservationWarning",
    "compare",
    "infer",
]
