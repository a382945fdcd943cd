"""The short path: raw series in, and a fitted, checked model in the series' own units out."""

from collections.abc import Mapping
from typing import Any

from sktre._random import Seed, entropy
from sktre.data.messages import warn
from sktre.data.validation import check_count
from sktre.model import UnusualObservationWarning
from sktre.summaries import SeriesSummary
from sktre.trawl.autocorrelations import autocorrelation_family
from sktre.trawl.choice import CONTINUOUS, check_support, marginals_to_try
from sktre.trawl.faults import faults_of_fit
from sktre.trawl.fitted import Training
from sktre.trawl.marginals import marginal_family
from sktre.trawl.priors import given_laws
from sktre.trawl.series import Series
from sktre.trawl.simulator import TrawlSimulator
from sktre.trawl.table import TrawlTable
from sktre.trawl.training import Plan


def fit_trawl(
    series: Any,
    *,
    acf: Any = "sup_ig",
    marginal: Any = "auto",
    periodic: bool = False,
    window: Any = "auto",
    noise: Any = "auto",
    with_measurement: bool = False,
    prior: Mapping[str, Any] | None = None,
    time_step: float = 1.0,
    increments: bool = False,
    n_simulations: int = 30_000,
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> Any:
    """Fit a trawl process, and warn if it does not reproduce the series. Then call, say, `describe(series)`.

    Parameters
    ----------
    series : array, Series or DataFrame
        Stationary, in any units. NaN, or a time that the index skips, is a gap. Each column of a DataFrame is a series.
    acf, marginal, periodic, time_step
        As in `TrawlSimulator`. The marginal "auto" is Poisson or negative binomial for whole numbers that these fit
        better, and "scale_free_nig" for anything else.
    window, noise : float or "auto", default="auto"
        How the series was measured, as in `TrawlSimulator`. "auto" lets the data decide, and is 0 for counts.
    with_measurement : bool, default=False
        Whether θ has columns for those too. Otherwise it is the underlying trawl's, and they are integrated out.
    prior : dict, optional
        SciPy distributions for any of the parameters. The others get a wide one around what the series shows.
    increments : bool, default=False
        As in `SeriesSummary`.
    n_simulations : int, default=30_000
        A pilot of 4,000 comes first, and is run again if the prior has to be widened.
    n_jobs : int, optional
    random_state : int or generator, optional

    Returns
    -------
    Pipeline, or TrawlTable for several series

    Examples
    --------
    >>> from sktre.trawl import TrawlSimulator, fit_trawl
    >>> counts = TrawlSimulator("exponential", "poisson", 2000).simulate([[0.3, 12]], random_state=0)[0]
    >>> model = fit_trawl(counts, acf="exponential", n_simulations=2000, random_state=0)
    >>> print("{:.1f} {:.0f}".format(*model.describe(counts)["mean"]))
    0.3 12
    """
    columns = Series.read_all(series)
    seed = entropy(random_state)
    simulator = TrawlSimulator(acf, periodic=periodic, time_step=time_step, n_jobs=n_jobs, random_state=seed)
    summary = SeriesSummary(increments=increments, spectrum=True)
    n_simulations = check_count(n_simulations, "n_simulations")
    plan = Plan(simulator, summary, given_laws(prior), n_simulations, with_measurement, seed)

    candidates = [_candidates(column, marginal, plan) for column in columns]
    best: dict[int, tuple[Training, list[str]]] = {}
    while any(candidates):
        tried = next(own[0] for own in candidates if own)
        group = [j for j, own in enumerate(candidates) if own[:1] == [tried]]
        for j in group:
            check_support(tried, columns[j])
        training = plan.with_model(tried, window, noise).train([columns[j] for j in group])
        for j in group:
            faults = faults_of_fit(training, columns[j], seed)
            if j not in best or not faults:
                best[j] = training, faults
            candidates[j] = candidates[j][1:] if faults else []

    for j, (_, faults) in sorted(best.items()):
        if faults:
            subject = "the series" if len(columns) == 1 else repr(columns[j].name)
            warn(f"The trawl does not fit {subject}, so do not trust it. {' '.join(faults)}", UnusualObservationWarning)
    if len(columns) == 1:
        return best[0][0].pipeline(columns[0])
    trainings = tuple(dict.fromkeys(training for training, _ in best.values()))
    return TrawlTable(trainings, {columns[j].name: trainings.index(training) for j, (training, _) in best.items()})


def _candidates(series: Series, marginal: Any, plan: Plan) -> list[Any]:
    """The marginals to try in turn. A prior may name the parameters of just one of them."""
    if not (isinstance(marginal, str) and marginal == "auto"):
        return [marginal]
    if plan.simulator.periodic:
        return [CONTINUOUS]
    possible = ["poisson", "negative_binomial", CONTINUOUS] if series.are_counts else []
    given = plan.given.keys() - autocorrelation_family(plan.simulator.acf).bounds.keys()
    named = [each for each in possible if given & marginal_family(each).bounds.keys()]
    return named[:1] or marginals_to_try(series)
