"""Simulation-based inference by telescoping ratio estimation, as scikit-learn estimators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sktre._version import __version__ as __version__

if TYPE_CHECKING:
    from sktre.comparison import compare as compare
    from sktre.data.simulations import FailedRunsWarning as FailedRunsWarning
    from sktre.estimators.calibrated import CalibratedRatio as CalibratedRatio
    from sktre.estimators.chebyshev import ChebyshevPosteriorSampler as ChebyshevPosteriorSampler
    from sktre.estimators.density import DensityRatio as DensityRatio
    from sktre.estimators.density import RatioDensity as RatioDensity
    from sktre.estimators.gibbs import GibbsNormalSampler as GibbsNormalSampler
    from sktre.estimators.likelihood import LikelihoodEstimator as LikelihoodEstimator
    from sktre.estimators.ratio import RatioEstimator as RatioEstimator
    from sktre.estimators.telescoping import TelescopingRatioEstimator as TelescopingRatioEstimator
    from sktre.inference import infer as infer
    from sktre.model import UnusualObservationWarning as UnusualObservationWarning
    from sktre.parameters.prior import Prior as Prior
    from sktre.pipeline import Pipeline as Pipeline
    from sktre.posterior.given import Posterior as Posterior
    from sktre.posterior.support import BeyondSimulationsError as BeyondSimulationsError
    from sktre.rounds import Rounds as Rounds
    from sktre.sampling.density import ChebyshevDensity as ChebyshevDensity
    from sktre.sequential.runs import Runs as Runs
    from sktre.simulation.simulator import Simulator as Simulator
    from sktre.trials.population import Population as Population

# Loaded on first use, so that a worker that only simulates never pays for the estimators.
_HOMES = {
    "CalibratedRatio": "estimators.calibrated",
    "ChebyshevDensity": "sampling.density",
    "ChebyshevPosteriorSampler": "estimators.chebyshev",
    "DensityRatio": "estimators.density",
    "FailedRunsWarning": "data.simulations",
    "GibbsNormalSampler": "estimators.gibbs",
    "BeyondSimulationsError": "posterior.support",
    "LearnedPrior": "posterior.telescope",
    "Posterior": "posterior.given",
    "LikelihoodEstimator": "estimators.likelihood",
    "Pipeline": "pipeline",
    "Population": "trials.population",
    "Prior": "parameters.prior",
    "RatioDensity": "estimators.density",
    "RatioEstimator": "estimators.ratio",
    "Rounds": "rounds",
    "Runs": "sequential.runs",
    "Simulator": "simulation.simulator",
    "TelescopingRatioEstimator": "estimators.telescoping",
    "UnusualObservationWarning": "model",
    "compare": "comparison",
    "infer": "inference",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sktre' has no attribute {name!r}")
    return getattr(import_module(f"sktre.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_HOMES]
