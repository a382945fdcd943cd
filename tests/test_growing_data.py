"""Training on more data than memory holds, and training on when more arrive."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from known_posteriors import ORDINARY, G
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

from sktre import CalibratedRatio, ChebyshevPosteriorSampler, FailedRunsWarning, Pipeline, TelescopingRatioEstimator
from sktre.embeddings import SetEmbedding
from sktre.features import scaling, views
from sktre.training import batches, inputs
from sktre.training.examples import Examples

MODEL = ORDINARY["gamma-Poisson"]


def test_a_file_is_never_read_whole_even_with_failed_runs_and_sorted_rows(tmp_path, monkeypatch):
    for module, name in (batches, "_BUFFER_VALUES"), (views, "_SAMPLE_VALUES"), (scaling, "_SAMPLE_VALUES"):
        monkeypatch.setattr(module, name, 2**20)
    monkeypatch.setattr(inputs, "_CACHED_VALUES", 0)
    theta, rng = np.sort(G.prior.sample(200_000, random_state=0), axis=0), np.random.default_rng(0)
    x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", float, (len(theta), 150))
    x[:], x[:, :1], x[::100] = np.arange(150), rng.normal(theta, 0.5), np.nan
    model = Pipeline([("last", CalibratedRatio(TelescopingRatioEstimator(G.prior, width=8, random_state=0)))])
    tracemalloc.start()
    with pytest.warns(FailedRunsWarning, match="2,000 of"):
        model.fit(theta, np.load(tmp_path / "x.npy", mmap_mode="r"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 3
    assert G.error(model.sample(np.r_[1, 1:150], 10_000, random_state=0), 1.0) < 0.05


def test_buffers_serve_every_row_once_an_epoch(monkeypatch):
    monkeypatch.setattr(batches, "_BUFFER_VALUES", 1000)
    examples = Examples(lambda rows: {"row": rows}, 1, {}, {}, twins=np.arange(5000))
    source, _ = batches.split(examples, 3, 64, "cpu", np.random.default_rng(0))
    served = np.concatenate([batch.inputs["row"].numpy() for _ in range(2) for batch in source])[:5000]
    assert np.array_equal(np.sort(served), np.arange(5000))
    assert abs(served[:500].mean() - 2500) < 500


@pytest.mark.parametrize("head", ["mixture", "free"])
def test_a_warm_start_begins_where_the_last_fit_ended_and_gains_from_more(head):
    (theta, x), test = MODEL.pairs(10_000, seed=0), MODEL.pairs(2000, seed=1)
    first = TelescopingRatioEstimator(MODEL.prior, head=head, warm_start=True, random_state=0).fit(theta[:500], x[:500])
    more = pickle.loads(pickle.dumps(first)).fit(theta, x)
    assert more.score(*test) > first.score(*test)
    assert MODEL.error(more.sample([10, 10], 10_000, random_state=0), [10, 10]) < 0.1
    # A cold fit on so few would be far off.
    more.fit(*MODEL.pairs(40, seed=2))
    assert MODEL.error(more.sample([10, 10], 10_000, random_state=0), [10, 10]) < 0.12


@pytest.mark.parametrize("outside", [True, False])
def test_a_warm_start_reaches_through_wrappers_and_keeps_the_transformers(outside):
    core, whiten = TelescopingRatioEstimator(MODEL.prior, warm_start=True, random_state=0), ("whiten", PCA(whiten=True))
    inner = core if outside else Pipeline([whiten, ("last", core)])
    model = ChebyshevPosteriorSampler(CalibratedRatio(inner))
    model = Pipeline([whiten, ("last", model)]) if outside else model
    test = MODEL.pairs(1000, seed=1)
    before = model.fit(*MODEL.pairs(5000, seed=0)).score(*test)
    assert model.fit(*MODEL.pairs(150, seed=2)).score(*test) > before - 0.03
    assert not hasattr(core, "model_")


def test_a_warm_start_refuses_other_parameters_and_new_columns():
    theta, x = G.pairs(1000, seed=0)
    model = TelescopingRatioEstimator("learn", warm_start=True, random_state=0).fit(theta, x * [1, 0])
    with pytest.raises(ValueError, match="the prior changed"):
        model.fit(theta / 5 + 2, x * [1, 0])
    with pytest.raises(ValueError, match="Column 1 of x varies now"):
        model.fit(theta, x * [1, 1])


def test_a_warm_start_matches_columns_by_name():
    theta, x = MODEL.pairs(4000, seed=0)
    theta, x = pd.DataFrame(theta, columns=["first", "second"]), pd.DataFrame(x, columns=["u", "v"])
    model = TelescopingRatioEstimator(MODEL.prior, warm_start=True, random_state=0).fit(theta[:2000], x[:2000])
    twin = pickle.loads(pickle.dumps(model)).fit(theta.iloc[:, ::-1], x.iloc[:, ::-1])
    assert np.array_equal(twin.predict(x[:3]), model.fit(theta, x).predict(x[:3]))


def test_a_warm_start_trains_an_embedding_on():
    theta = G.prior.sample(3000, random_state=0)
    x = np.random.default_rng(0).normal(theta, 1, (3000, 4))
    model = TelescopingRatioEstimator(G.prior, embedding=SetEmbedding(width=8), warm_start=True, random_state=0)
    cold = model.fit(theta[:1000], x[:1000]).history_["valid_loss"]
    assert model.fit(theta, x).history_["valid_loss"][0] < (cold[0] + cold.min()) / 2
    assert G.error(model.sample([0, 2, 0.5, 1.5], 10_000, random_state=0), 1.0) < 0.15


@pytest.mark.parametrize(
    "change",
    [
        {"prior": [stats.gamma(2.01), stats.gamma(5, scale=2)]},
        {"prior": "learn"},
        {"prior": dict(zip("ab", MODEL.prior.marginals, strict=True))},
        {"blocks": [[1], [0]]},
        {"head": "free"},
        {"n_components": 2},
        {"width": 7},
        {"embedding": SetEmbedding()},
        {"classifier": LogisticRegression()},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_warm_start_refuses_another_model_and_keeps_the_last(change):
    theta, x = MODEL.pairs(100, seed=0)
    model = TelescopingRatioEstimator(MODEL.prior, warm_start=True, random_state=0).fit(theta, x)
    fitted = model.model_
    with pytest.raises(ValueError, match="warm_start=False"):
        model.set_params(**change).fit(theta, x)
    assert model.model_ is fitted
