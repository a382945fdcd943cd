"""Whether trials are distributed like the runs near their posterior, by Neyman's smooth test of their ranks.

Each trial is ranked, column by column, among the runs whose conditions are nearest to its own. If the model fits, the
ranks are uniform, and the means of their Legendre polynomials are independent normals.
"""

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy import stats
from scipy.spatial import KDTree

from sktre.features.scaling import ColumnScaler
from sktre.sampling.smc import effective_size
from sktre.sequential.neighbourhood import Neighbourhood
from sktre.sequential.sampler import over_reference
from sktre.trials.summed import SummedTrials

_DEGREE = 4
_CANDIDATES = 12_000
_LEAST_RUNS = 300
_PEERS = 30


def distribution_p(runs: Neighbourhood, summed: SummedTrials) -> float:
    rng = np.random.default_rng(0)
    rows = np.flatnonzero(runs.in_region)[-_CANDIDATES:]
    log_weight = over_reference(summed.transform, summed, runs.z[rows]) - runs.design.log_ratio(runs.z[rows])
    near = runs.x[rows[np.argsort(-log_weight)[: max(int(effective_size(log_weight)), _LEAST_RUNS)]]]
    trials = summed.trials

    # The jitter breaks ties between equal conditions, and with no conditions makes the peers a random few.
    both = np.nan_to_num(np.vstack([near, trials])[:, runs.is_condition])
    places = np.hstack([ColumnScaler.fit(both)(both), 1e-3 * rng.random((len(both), 1))])
    _, peers = KDTree(places[: len(near)]).query(places[len(near) :], k=min(_PEERS, len(near)))
    own, others = (np.nan_to_num(x[..., ~runs.is_condition], nan=np.inf) for x in (trials[:, None], near[peers]))
    n_below = (others < own).sum(axis=1) + rng.random(own[:, 0].shape) * (1 + (others == own).sum(axis=1))
    polynomials = legvander(2 * n_below / (peers.shape[1] + 1) - 1, _DEGREE)[..., 1:]
    variance = (1 / len(trials) + 1 / len(near)) / (2 * np.arange(1, _DEGREE + 1) + 1)
    return float(stats.chi2.sf((polynomials.mean(axis=0) ** 2 / variance).sum(), _DEGREE * polynomials.shape[1]))
