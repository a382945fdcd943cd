"""Many trials, groups and rival models against exact answers: `python benchmarks/trials.py STUDY [FOLDER]`.

The studies are the functions in `STUDIES`. `groups` and `rivals` read `eight_schools.json`, its `_posterior.csv` and
`radiata_pine.csv` (Williams, 1959) from FOLDER. Seconds are the processor's.
"""

import contextlib
import io
import json
import sys
import time
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from known_posteriors import Array, distance, levels_of
from raw_data import SharpModel, uniform
from scipy import stats
from trial_models import TRIAL_MODELS, diffuse, diffusion_log_density
lazy import torch
lazy from sbi.inference import MNLE, MCMCPosterior
lazy from sbi.neural_nets import likelihood_nn
lazy from sbi.utils import BoxUniform, mcmc_transform

from sktre import LikelihoodEstimator, Population, Prior, TelescopingRatioEstimator, compare, infer

DIFFUSION = TRIAL_MODELS["diffusion"]
N_SIMULATIONS = 100_000


def timed(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    started = time.process_time()
    return work(*arguments, **options), time.process_time() - started


@cache
def fitted(name: str) -> LikelihoodEstimator:
    model = TRIAL_MODELS[name]
    estimator = LikelihoodEstimator(model.prior, conditions=model.conditions, random_state=0)
    print(f"{name}: fit in {timed(estimator.fit, *model.pairs(N_SIMULATIONS, 0))[1]:.0f} s", flush=True)
    return estimator


def accuracy(folder: Path) -> None:
    """Ten data sets each."""
    for name, n_trials in [("diffusion", 400), *((name, 100) for name in TRIAL_MODELS)]:
        estimator = fitted(name)
        errors, seconds = [], []
        for seed in range(100, 110):
            _, trials = TRIAL_MODELS[name].data_set(n_trials, seed)
            draws, spent = timed(estimator.sample_pooled, trials, 1000, seed)
            errors.append(TRIAL_MODELS[name].error(draws, trials))
            seconds.append(spent)
        print(
            f"{name}, {n_trials}: mean {np.mean(errors):.2f}, worst {max(errors):.2f}, {np.mean(seconds):.2f} s",
            flush=True,
        )


def coverage(folder: Path) -> None:
    """Of 90% intervals, over all parameters."""
    weak = TRIAL_MODELS["weak parameter"]
    telescope = TelescopingRatioEstimator(weak.prior, random_state=0).fit(*weak.pairs(5000, 0))
    for name, estimator, count in ("diffusion", fitted("diffusion"), 25), ("weak parameter", telescope, 50):
        for n_trials in 10, 100, 1000:
            covered, seconds = [], []
            for seed in range(n_trials, n_trials + count):
                theta, trials = TRIAL_MODELS[name].data_set(n_trials, seed)
                with contextlib.suppress(ValueError):  # a refusal
                    draws, spent = timed(estimator.sample_pooled, trials, 300, seed)
                    covered.append(np.abs((draws < theta).mean(axis=0) - 0.5) < 0.45)
                    seconds.append(spent)
            print(
                f"{name}, {n_trials}: {np.mean(covered):.2f} of {len(covered)} answered, {np.mean(seconds):.2f} s",
                flush=True,
            )


def rounds(folder: Path) -> None:
    for n_trials in 400, 700, 1000:
        _, trials = DIFFUSION.data_set(n_trials, n_trials)
        options = {"trials": trials, "conditions": [0], "n_simulations": 200_000, "random_state": 0}
        posterior, seconds = timed(infer, diffuse, DIFFUSION.prior, **options)
        error = DIFFUSION.error(posterior.sample(2000, 0), trials)
        print(f"{n_trials} trials: {error:.2f} in {seconds:.0f} s. {posterior.check().verdict}", flush=True)


SUBJECTS = Population(
    {
        "slope mean": stats.norm(2, 0.5),
        "slope sd": stats.halfnorm(0, 0.5),
        "a mean": stats.norm(1.5, 0.3),
        "a sd": stats.halfnorm(0, 0.3),
    },
    lambda h: {"slope": stats.norm(h["slope mean"], h["slope sd"]), "a": stats.norm(h["a mean"], h["a sd"])},
)


def subjects(count: int) -> list[Array]:
    rng = np.random.default_rng(0)
    theta = DIFFUSION.prior.sample(count, 0)
    theta[:, :2] = rng.normal([2, 1.5], [0.4, 0.2], (count, 2))
    return [diffuse(row[None].repeat(100, axis=0), rng) for row in theta]


def exact_subjects(tables: list[Array]) -> Array:
    """Draws of h by importance sampling over each subject's exact posterior, and of each θ given h."""
    rng = np.random.default_rng(0)
    exact = SharpModel(DIFFUSION.prior, diffuse, None, lambda theta, x: diffusion_log_density(theta, x).sum(axis=1))
    banks = [exact.weighted_draws(table, size=12_000, pilot=1500)[:2] for table in tables]
    banks = [theta[rng.choice(len(theta), 3000, p=weight)] for theta, weight in banks]

    def members(h: Array, theta: Array) -> Array:
        scores = (theta[:, :2] - h[:, None, ::2]) / h[:, None, 1::2]
        return np.exp(-(scores**2).sum(axis=-1) / 2) / (h[:, 1:2] * h[:, 3:]) + 1e-300

    def log_likelihood(hyper: Array, _: Array) -> Array:
        parts = np.array_split(hyper, len(hyper) // 100)
        return np.concatenate([sum(np.log(members(h, theta).mean(axis=1)) for theta in banks) for h in parts])

    hyper, weight, _ = SharpModel(SUBJECTS.hyperprior, diffuse, None, log_likelihood).weighted_draws(
        np.zeros(0), 6000, 600
    )
    hyper = hyper[rng.choice(len(hyper), 2000, p=weight)]
    sums = (members(hyper, theta).cumsum(axis=1) for theta in banks)
    picks = [(total < rng.random((len(total), 1)) * total[:, -1:]).sum(axis=1) for total in sums]
    return np.hstack([hyper, *(theta[pick] for theta, pick in zip(banks, picks, strict=True))])


def groups(folder: Path) -> None:
    data = json.loads((folder / "eight_schools.json").read_text(encoding="utf-8"))
    rng = np.random.default_rng(0)
    prior = Prior({"effect": stats.norm(0, 25)})
    effect, sd = prior.sample(30_000, 0), rng.uniform(8, 20, (30_000, 1))
    school = LikelihoodEstimator(prior, conditions=[0], random_state=0).fit(
        effect, np.hstack([sd, rng.normal(effect, sd)])
    )
    population = Population(
        {"mu": stats.norm(0, 5), "tau": stats.halfcauchy(0, 5)}, lambda h: {"effect": stats.norm(h["mu"], h["tau"])}
    )
    posterior, seconds = timed(
        school.given, groups=[[pair] for pair in zip(data["sigma"], data["y"], strict=True)], prior=population
    )
    draws = np.roll(posterior.sample(2000, 0), -2, axis=1)
    reference = pd.read_csv(folder / "eight_schools_posterior.csv")
    error = distance(draws, np.quantile(reference, levels_of(draws), axis=0))
    print(f"eight schools: {error:.2f} in {seconds:.0f} s; P(tau < 0.5) {(draws[:, -1] < 0.5).mean():.3f}", end=" ")
    print(f"against {(reference['tau'] < 0.5).mean():.3f}", flush=True)

    estimator = fitted("diffusion")
    draws, seconds = timed(lambda: estimator.given(groups=subjects(20), prior=SUBJECTS).sample(2000, 0))
    exact = exact_subjects(subjects(20))
    errors = np.abs(np.sort(draws, axis=0) - np.sort(exact, axis=0)).mean(axis=0) / exact.std(axis=0)
    print(f"20 subjects: mean {errors.mean():.2f}, hyperparameters {errors[:4].round(2)}, {seconds:.0f} s", flush=True)
    print(f"200 subjects: {timed(estimator.given, groups=subjects(200), prior=SUBJECTS)[1]:.0f} s")


class NormalGamma:
    """The prior of the pines' intercept, slope and precision."""

    precision = stats.gamma(3, scale=1 / 180_000)

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        precision = self.precision.rvs((n, 1), random_state=rng)
        return np.hstack([rng.normal([3000, 185], (precision * [0.06, 6]) ** -0.5), precision])

    def log_prob(self, theta: Array) -> Array:
        line = stats.norm.logpdf(theta[:, :2], [3000, 185], (theta[:, 2:] * [0.06, 6]) ** -0.5)
        return line.sum(axis=1) + self.precision.logpdf(theta[:, 2])


COUNT_LAWS = {
    "Poisson": ([stats.gamma(2, scale=2)], stats.poisson),
    "geometric": ([uniform(0.05, 0.95)], lambda p: stats.nbinom(1, p)),
    "negative binomial": (
        [stats.gamma(2, scale=2), stats.loguniform(1, 20)],
        lambda m, k: stats.nbinom(k, k / (k + m)),
    ),
}


def rivals(folder: Path) -> None:
    pines = pd.read_csv(folder / "radiata_pine.csv")
    strength, *densities = pines.to_numpy(float).T[-3:]

    def regression(density: Array) -> Callable:
        return lambda theta, rng: rng.normal(
            theta[:, :1] + theta[:, 1:2] * (density - density.mean()), theta[:, 2:] ** -0.5
        )

    models = {name: (regression(each), NormalGamma()) for name, each in zip(pines.columns[-2:], densities, strict=True)}
    print(*timed(compare, models, strength, n_simulations=20_000, random_state=0), sep="\n", flush=True)

    def counter(law: Callable) -> Callable:
        return lambda theta, rng: law(*theta.T).rvs(len(theta), random_state=rng)

    models = {name: (counter(law), prior) for name, (prior, law) in COUNT_LAWS.items()}
    for size in 2, 10:
        counts = stats.nbinom(size, size / (size + 3)).rvs(40, random_state=size)
        table, seconds = timed(compare, models, trials=counts, n_simulations=50_000, random_state=0)
        draws = {name: Prior(prior).sample(200_000, 0).T[..., None] for name, (prior, _) in COUNT_LAWS.items()}
        evidence = np.array(
            [law(*draws[name]).pmf(counts).prod(axis=1).mean() for name, (_, law) in COUNT_LAWS.items()]
        )
        print(
            table.assign(exact=evidence / evidence.sum(), exact_log=np.log(evidence / evidence.max())).round(3),
            seconds,
            flush=True,
        )


def mnle(folder: Path) -> None:
    """sbi's defaults, with the coherence as a fifth parameter that each trial fixes."""

    def tensor(values: Any) -> Any:
        return torch.tensor(np.array(values), dtype=torch.float32)

    theta, x = DIFFUSION.pairs(N_SIMULATIONS, 0)
    ends = tensor([*(marginal.support() for marginal in DIFFUSION.prior.marginals), (-1, 1)]).T
    torch.manual_seed(0)
    trainer = MNLE(BoxUniform(*ends), likelihood_nn("mnle", log_transform_x=True), show_progress_bars=False)
    with contextlib.redirect_stdout(io.StringIO()):
        network, seconds = timed(
            trainer.append_simulations(tensor(np.hstack([theta, x[:, :1]])), tensor(x[:, :0:-1])).train
        )
    print(f"MNLE: fit in {seconds:.0f} s", flush=True)
    prior = BoxUniform(*ends[:, :4])
    for seed in range(100, 103):
        _, trials = DIFFUSION.data_set(100, seed)

        def potential(theta: Any, x_o: Any, trials: Array = trials) -> Any:
            theta = theta.reshape(-1, 4)
            inputs = torch.cat(
                [theta.repeat(len(trials), 1), tensor(trials[:, :1]).repeat_interleave(len(theta), 0)], 1
            )
            outcomes = tensor(trials[:, :0:-1]).repeat_interleave(len(theta), 0)
            with torch.no_grad():
                return network.log_prob(outcomes[None], inputs).reshape(len(trials), -1).sum(0) + prior.log_prob(theta)

        sampler = MCMCPosterior(potential, prior, theta_transform=mcmc_transform(prior))
        theirs, seconds = timed(sampler.sample, (1000,), x=tensor(trials[:1, :0:-1]), show_progress_bars=False)
        ours, own_seconds = timed(fitted("diffusion").sample_pooled, trials, 1000, seed)
        print(f"MNLE {DIFFUSION.error(theirs.numpy(), trials):.2f} in {seconds:.1f} s;", end=" ")
        print(f"sktre {DIFFUSION.error(ours, trials):.2f} in {own_seconds:.2f} s", flush=True)


STUDIES = {study.__name__: study for study in (accuracy, coverage, rounds, groups, rivals, mnle)}

if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".* rows of x hold NaN|Pooling")
    for chosen in sys.argv[1].split(","):
        STUDIES[chosen](Path(*sys.argv[2:]))
