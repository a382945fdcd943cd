"""A fit neither depends on the state that the caller left torch in, nor changes it."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
import torch
from known_posteriors import G
from sklearn.base import clone
from skorch.callbacks import Callback

from sktre import DensityRatio, TelescopingRatioEstimator
from sktre.embeddings import SetEmbedding

THETA = G.prior.sample(200, random_state=0)
X = np.random.default_rng(0).normal(THETA, 1, (200, 4))


@contextmanager
def float64_by_default():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def fit(**options):
    return TelescopingRatioEstimator(G.prior, random_state=0, **options).fit(THETA, X)


def outputs(embedding):
    models = [fit(), fit(head="free"), pickle.loads(pickle.dumps(fit(embedding=embedding)))]
    ratio = DensityRatio(random_state=0).fit(X + 1, X)
    return np.array([ratio.log_ratio(X[:5]), *(model.log_ratio(THETA[:5], X[:5]) for model in models)])


@pytest.fixture(scope="module")
def usual_outputs():
    return outputs(SetEmbedding(width=2))


@pytest.mark.parametrize(
    "state", [torch.inference_mode, torch.no_grad, partial(torch.autocast, "cpu"), float64_by_default]
)
def test_the_callers_mode_changes_nothing(state, usual_outputs):
    embedding = SetEmbedding(width=2)
    with state():
        assert np.array_equal(outputs(copy.deepcopy(embedding)), usual_outputs)


@pytest.mark.parametrize("state", [torch.inference_mode, float64_by_default])
def test_a_module_built_in_that_mode_is_trained(state):
    with state():
        module = torch.nn.Sequential(torch.nn.LazyLinear(3), torch.nn.BatchNorm1d(3))
        model = fit(embedding=module)
    assert np.corrcoef(model.predict(X)[:, 0], X.mean(axis=1))[0, 1] > 0.9


def test_a_fit_takes_one_thread_and_leaves_new_threads_their_count():
    """A thread that began during a fit would keep a count of one, and pass it on after a fit of its own."""
    counts = set()

    def in_a_new_thread(function):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(function).result()

    class Count(Callback):
        def on_epoch_end(self, net, **unused):
            counts.add((torch.get_num_threads(), in_a_new_thread(torch.get_num_threads)))

    model = TelescopingRatioEstimator(G.prior, random_state=0)
    model.callbacks = [Count()]
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        in_a_new_thread(lambda: model.fit(THETA, X))
        model.fit(THETA, X)
        assert counts == {(1, 3)}
        assert torch.get_num_threads() == in_a_new_thread(torch.get_num_threads) == 3
    finally:
        torch.set_num_threads(before)


def same_weights(first, second):
    return all(map(torch.equal, first.state_dict().values(), second.state_dict().values(), strict=True))


@pytest.mark.parametrize("copied", [lambda model: model, clone, lambda model: pickle.loads(pickle.dumps(model))])
def test_frozen_weights_stay(copied):
    module = SetEmbedding(width=2)
    module.layers[0].requires_grad_(False)
    model = copied(TelescopingRatioEstimator(G.prior, embedding=module, warm_start=True, random_state=0))
    trained = model.fit(THETA, X).embedding_.module
    assert same_weights(trained.layers[0], module.layers[0])
    assert not same_weights(trained.layers[1], module.layers[1])
    model.embedding.requires_grad_(False)
    assert same_weights(model.fit(THETA, X).embedding_.module, trained)


def test_a_frozen_part_runs_as_in_evaluation():
    def module(dropout):
        torch.manual_seed(0)
        frozen = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.BatchNorm1d(3), torch.nn.Dropout(dropout))
        return torch.nn.Sequential(frozen.requires_grad_(False), torch.nn.BatchNorm1d(3))

    with torch.random.fork_rng():
        with_dropout, without = module(0.5), module(0.0)
    trained = fit(embedding=with_dropout).embedding_.module
    assert same_weights(trained[0], with_dropout[0])
    assert trained[1].running_mean.abs().sum() > 0
    assert same_weights(trained, fit(embedding=without).embedding_.module)


class Scaled(SetEmbedding):
    def __init__(self, *, factor):
        super().__init__(width=2)
        self.factor = factor
        self.last = torch.nn.Linear(6, 2)

    def forward(self, x, lengths=None):
        return self.factor * self.last(super().forward(x, lengths))


def test_a_subclass_with_its_own_signature_is_copied_and_saved():
    module, x = Scaled(factor=2.0), torch.tensor(X[:3]).float()
    for other in copy.copy(module), copy.deepcopy(module), pickle.loads(pickle.dumps(module)):
        assert torch.equal(other(x), module(x))
    model = clone(TelescopingRatioEstimator(G.prior, embedding=module, random_state=0)).fit(THETA, X)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(X[:3]), model.predict(X[:3]))
