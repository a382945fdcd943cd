"""Write the models of the current format that are not saved yet. A file that exists is never written again."""

import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from scipy import stats
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

import sktre
from sktre._saving import FORMAT
from sktre.embeddings import ImageEmbedding, SeriesEmbedding, SetEmbedding
from sktre.summaries import SeriesSummary
from sktre.trawl import TrawlSimulator, TrawlTable, fit_trawl


def outputs(model, theta, x):
    if isinstance(model, sktre.ChebyshevDensity):
        return {"cdf": model.cdf(theta)}
    if isinstance(model, sktre.Posterior) and "mu" in model.parameter_names:  # of groups
        return {"table": model.describe().to_numpy()}
    if isinstance(model, sktre.Posterior):
        return {"log_prob": model.log_prob(theta)}
    if isinstance(model, TrawlTable):
        return {"table": model.describe(pd.DataFrame(x.T)).to_numpy()}
    if isinstance(model, sktre.DensityRatio):
        return {"log_ratio": model.log_ratio(theta)}
    if isinstance(model, sktre.RatioDensity):
        return {"log_prob": model.score_samples(theta), "draws": model.sample(5, random_state=0)}
    if isinstance(model, sktre.LikelihoodEstimator):  # its draws go through accept-or-reject steps
        return {"log_likelihood": model.log_likelihood(theta, x), "log_prob": model.log_prob(theta, x)}
    draws = model.sample(x[0], 5, random_state=0)
    return {"log_prob": model.log_prob(theta, x), "log_ratio": model.log_ratio(theta, x, True), "draws": draws}


def likelihood_models(rng, small):
    prior = sktre.Prior({"rate": stats.uniform(0.1, 0.7), "size": stats.lognorm(0.3)})
    theta = prior.sample(1000, random_state=0)
    counts = rng.poisson(20 * theta[:, 1:] * np.exp(-theta[:, :1] * np.arange(6))).astype(float)
    counts[-50:] = np.nan
    with warnings.catch_warnings(action="ignore", category=sktre.FailedRunsWarning):
        yield (
            "likelihood_of_counts",
            sktre.LikelihoodEstimator(prior, **small).fit(theta, counts),
            theta[:3],
            counts[:3],
        )
    delays = prior.sample(2000, random_state=0)
    trials = np.column_stack([delays[:, 0] + rng.exponential(0.2, 2000), rng.normal(delays[:, 1], 0.2)])
    one_trial = sktre.LikelihoodEstimator(prior, **small).fit(delays, trials)
    yield "trials", one_trial.given(trials=trials[:1].repeat(3, axis=0)), delays[:1] * [0.9, 1], trials[:3]
    population = sktre.Population({"mu": stats.uniform(0.8, 0.4)}, lambda h: {"size": stats.norm(h["mu"], 0.1)})
    yield "groups", one_trial.given(groups=[trials[:1]], prior=population), delays[:1], trials[:3]
    dispersed = rng.negative_binomial(2, delays[:, :1])
    yield "dispersed", sktre.LikelihoodEstimator(prior, **small).fit(delays, dispersed), delays[:3], dispersed[:3]
    series = rng.normal(0, theta[:, 1:], (1000, 40))
    for j in range(1, 40):
        series[:, j] += theta[:, 0] * series[:, j - 1]
    yield "likelihood_of_series", sktre.LikelihoodEstimator(prior, **small).fit(theta, series), theta[:3], series[:3]
    spectrum = (theta[:, :1] + np.abs(np.fft.fftfreq(48)) * 8) ** -1.5
    ring = theta[:, 1:] * np.fft.ifft(np.fft.fft(rng.normal(size=(1000, 48))) * spectrum).real
    yield "likelihood_view", sktre.TelescopingRatioEstimator(prior, **small).fit(theta, ring), theta[:3], ring[:3]


def models():
    rng = np.random.default_rng(0)
    prior = sktre.Prior({"mean": stats.uniform(-1, 2), "count": stats.randint(1, 4)})
    theta = prior.sample(400, random_state=0)
    x = rng.normal(theta[:, [0, 1, 0]], 0.5)
    small = {"width": 4, "random_state": 0}
    telescope = sktre.TelescopingRatioEstimator(prior, **small)
    for name, model in {
        "telescope": telescope,
        "learned_prior": sktre.TelescopingRatioEstimator("learn", head="free", **small),
        "ratio": sktre.RatioEstimator(prior, **small),
        "classifier": sktre.RatioEstimator(prior, classifier=LogisticRegression(), random_state=0),
        "gibbs": sktre.GibbsNormalSampler(mu_precision=1, tau_shape=2, tau_scale=1),
    }.items():
        yield name, model.fit(theta, x), theta[:3], x[:3]
    noisier = rng.normal(x, 1)  # or nothing would need a map
    for name, method in {"isotonic": "isotonic", "chebyshev": "beta"}.items():
        calibrated = sktre.CalibratedRatio(FrozenEstimator(telescope), method=method).fit(theta, noisier)
        assert any(calibrated.maps_)
        if name == "chebyshev":
            calibrated = sktre.ChebyshevPosteriorSampler(FrozenEstimator(calibrated)).fit(theta, noisier)
        yield name, calibrated, theta[:3], x[:3]
    yield "posterior", telescope.given(x[0], prior={"mean": stats.uniform(-0.9, 1.8)}), theta[:3], x[:3]
    with warnings.catch_warnings(action="ignore"):
        simulate = sktre.Simulator(lambda theta, rng: rng.normal(theta, 0.5))
        yield "rounds", sktre.infer(simulate, prior, [0.5, 1.0], n_simulations=120, random_state=0), theta[:3], x[:3]
    yield "density_ratio", sktre.DensityRatio(random_state=0).fit(x, x + 1), x[:3], x[:3]
    yield "chebyshev_density", sktre.ChebyshevDensity(np.ones_like, (-2, 2)), x[:3, 0], x[:3]
    yield "ratio_density", sktre.RatioDensity(random_state=0).fit(x[:, 0]), x[:3, 0], x[:3]

    sets = rng.normal(theta[:, :1], theta[:, 1:], (400, 12))
    embedded = sktre.TelescopingRatioEstimator(prior, embedding=SetEmbedding(width=2), **small)
    yield "embedding", embedded.fit(theta, sets), theta[:3], sets[:3]
    yield "pooled_repeats", sktre.TelescopingRatioEstimator(prior, **small).fit(theta, sets), theta[:3], sets[:3]
    scattered = np.column_stack([x[:, 0], sets])
    yield (
        "scattered_repeats",
        sktre.TelescopingRatioEstimator(prior, **small).fit(theta, scattered),
        theta[:3],
        scattered[:3],
    )
    images = sets.reshape(400, 3, 4)
    embedded = sktre.TelescopingRatioEstimator(prior, embedding=ImageEmbedding(width=2), **small)
    yield "image_embedding", embedded.fit(theta, images), theta[:3], images[:3]
    yield from likelihood_models(rng, small)

    simulator = TrawlSimulator(length=50, random_state=0)
    prior = sktre.Prior({name: stats.uniform(1, 2) for name in simulator.parameter_names})
    theta, last = prior.sample(300, random_state=0), sktre.TelescopingRatioEstimator(prior, **small)
    steps = [("simulate", simulator), ("summarize", SeriesSummary(increments=True)), ("posterior", last)]
    pipeline = sktre.Pipeline(steps).fit(theta)
    series = simulator.transform(theta)
    yield "pipeline", pipeline, theta[:3], series[:3]

    with warnings.catch_warnings(action="ignore"):
        options = {"acf": "exponential", "marginal": "gaussian", "n_simulations": 300, "random_state": 0}
        yield "trawl", fit_trawl(series[0], **options), [[1, 2, 2]], series[:1]
        yield "trawl_table", fit_trawl(pd.DataFrame(series[:2].T), **options), theta[:1], series[:2]

    embedded = sktre.TelescopingRatioEstimator(prior, embedding=SeriesEmbedding(width=2), **small)
    yield "series_embedding", embedded.fit(theta, series), theta[:3], series[:3]

    theta = prior.sample(300, random_state=1)
    longer = TrawlSimulator(length=80, random_state=0).transform(theta)
    recalibrated = sktre.CalibratedRatio(FrozenEstimator(pipeline)).fit(theta, longer)
    yield "frozen_recalibration", recalibrated, theta[:3], longer[:3]

    prior = sktre.Prior(stats.multivariate_normal([0, 1], [[1, 0.6], [0.6, 1]]), names=["a", "b"])
    theta = prior.sample(400, random_state=0)
    x = rng.normal(theta, 0.5)
    yield "joint_prior", sktre.TelescopingRatioEstimator(prior, **small).fit(theta, x), theta[:3], x[:3]

    prior = sktre.Prior({"a": stats.norm(), "b": stats.gamma(3)})
    theta = prior.sample(30_000, random_state=0)
    x = rng.normal(theta @ [[1, 1, 0], [0, 1, 1]], 0.5)
    yield "whitened", sktre.TelescopingRatioEstimator(prior, **small).fit(theta, x), theta[:3], x[:3]

    simulator = sktre.Simulator(lambda theta, rng: rng.normal(theta, 0.5), random_state=0)
    steps = [("simulate", simulator), ("posterior", sktre.TelescopingRatioEstimator(prior, **small))]
    yield "function", sktre.Pipeline(steps).fit(theta[:400]), theta[:3], simulator.transform(theta[:3])


if __name__ == "__main__":
    folder = Path(__file__).parent / f"format_{FORMAT}"
    folder.mkdir(exist_ok=True)
    for name, model, theta, x in models():
        if (path := folder / f"{name}.joblib").exists():
            continue
        joblib.dump(model, path, compress=9)
        np.savez(folder / f"{name}.npz", theta=theta, x=x, **outputs(model, theta, x))
