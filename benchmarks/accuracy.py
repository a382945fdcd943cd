"""Distance from the exact posterior on small models: `python benchmarks/accuracy.py [n_simulations]`."""

import sys
from typing import Any

import numpy as np
import pandas as pd
from doc_tables import publish
from known_posteriors import ORDINARY, UNSEEN, distance, levels_of

from sktre import CalibratedRatio, ChebyshevPosteriorSampler, Prior, RatioEstimator, TelescopingRatioEstimator

N_OBSERVATIONS = 10


def estimators(prior: Prior) -> dict[str, Any]:
    def stack(method: str = "sigmoid", **options: Any) -> ChebyshevPosteriorSampler:
        telescope = TelescopingRatioEstimator(prior, random_state=0, **options)
        return ChebyshevPosteriorSampler(CalibratedRatio(telescope, method=method))

    return {
        "telescope": TelescopingRatioEstimator(prior, random_state=0),
        "full stack": stack(),
        "free head": stack("beta", head="free"),
        "`RatioEstimator`": RatioEstimator(prior, random_state=0),
    }


def main(n_simulations: int = 10_000) -> None:
    table = {}
    for name, model in (ORDINARY | UNSEEN).items():
        observations = model.pairs(N_OBSERVATIONS, seed=1)[1]
        exact = [model.quantiles(x, levels_of(np.empty(10_000))) for x in observations]
        table[name] = {}
        for label, estimator in estimators(model.prior).items():
            draws = estimator.fit(*model.pairs(n_simulations, seed=0)).sample_batch(
                observations, 10_000, random_state=0
            )
            errors = list(map(distance, draws, exact, strict=True))
            table[name][label] = f"{np.mean(errors):.3f} ({max(errors):.3f})"
    publish("accuracy", pd.DataFrame(table).T.rename_axis("model"), is_whole=n_simulations == 10_000)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
