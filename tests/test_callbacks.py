"""Training runs through skorch, and takes its callbacks."""

import pickle
import signal
import subprocess
import sys

import numpy as np
import pytest
import sklearn
import torch
from known_posteriors import G
from skorch import callbacks
from torch.optim.lr_scheduler import LambdaLR, OneCycleLR, ReduceLROnPlateau

from sktre import TelescopingRatioEstimator
from sktre.training.examples import Examples
from sktre.training.settings import Settings
from sktre.training.trainer import Trainer

THETA, X = G.pairs(500, seed=0)


def fit(*given, x=X, **options):
    model = TelescopingRatioEstimator(G.prior, random_state=0, **options)
    model.callbacks = list(given)
    return model.fit(THETA, x)


class Recorder(callbacks.Callback):
    def initialize(self):
        self.events_, self.rows_, self.weights_ = [], [], []
        return self

    def on_train_begin(self, net, **unused):
        self.events_.append("begin")
        self.weights_.append(net.module_.arrays())

    def on_batch_end(self, net, training, **unused):
        self.events_.append("train" if training else "valid")

    def on_epoch_end(self, net, **unused):
        self.rows_.append(net.history[-1])
        self.weights_.append(net.module_.arrays())

    def on_train_end(self, net, **unused):
        self.events_.append("end")


def same(first, second):
    return all(np.array_equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize("head", ["mixture", "free"])
@pytest.mark.parametrize("n_noise", [0, 10], ids=["one view", "several views"])
def test_callbacks_see_one_whole_training_and_do_not_change_it(head, n_noise):
    x = np.column_stack([X, np.random.default_rng(1).normal(size=(500, n_noise))])
    recorder, lines = Recorder(), []
    model = fit(callbacks.EpochTimer, ("mine", recorder), callbacks.PrintLog(sink=lines.append), x=x, head=head)
    assert np.array_equal(model.log_ratio(THETA, x), fit(x=x, head=head).log_ratio(THETA, x))
    assert recorder.events_[0] == "begin" and recorder.events_[-1] == "end"
    assert set(recorder.events_[1:-1]) == {"train", "valid"}
    for name in "train_loss", "valid_loss":
        assert [row[name] for row in recorder.rows_] == list(model.history_[name])
    assert len(lines) == 2 + len(recorder.rows_) and "dur" in lines[0]


def test_nothing_is_printed_unless_asked(capsys):
    fit()
    assert capsys.readouterr().out == ""
    fit(callbacks.PrintLog(), callbacks.ProgressBar())
    assert "valid_loss" in capsys.readouterr().out


def test_early_stopping_ends_training_with_a_fitted_model():
    model = fit(callbacks.EarlyStopping(patience=2, threshold=10, threshold_mode="abs", sink=len))
    assert len(model.history_["valid_loss"]) == 3
    assert G.error(model.sample(1.0, 4000, random_state=0), 1.0) < 0.2


def test_a_callback_may_stop_in_the_middle_of_a_round():
    class Stop(callbacks.Callback):
        def on_batch_end(self, net, **unused):
            if len(net.history) == 2:
                raise KeyboardInterrupt

    assert len(fit(Stop()).history_["valid_loss"]) == 1


@pytest.mark.parametrize("hook", ["on_batch_end", "on_epoch_end", "on_train_end"])
def test_ctrl_c_during_a_callback_reaches_the_caller(hook):
    pressed = type("Pressed", (callbacks.Callback,), {hook: lambda *_, **__: signal.raise_signal(signal.SIGINT)})
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            fit(pressed())
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)


def test_a_nan_loss_raises_before_early_stopping_can_hide_it():
    class Spoil(callbacks.Callback):
        def on_epoch_begin(self, net, **unused):
            if len(net.history) == 2:
                next(net.module_.parameters()).data.fill_(np.nan)

    with pytest.raises(RuntimeError, match="diverged"):
        fit(Spoil(), callbacks.EarlyStopping(patience=1))


def test_a_scheduler_sets_the_rate():
    recorder = Recorder()
    fit(callbacks.LRScheduler(LambdaLR, lr_lambda=lambda epoch: 0.0), recorder)
    assert same(recorder.weights_[0], recorder.weights_[-1])


@pytest.mark.parametrize(
    "options",
    [
        {"policy": OneCycleLR, "max_lr": 0.01, "total_steps": 10_000, "step_every": "batch"},
        {"policy": ReduceLROnPlateau, "monitor": "valid_loss"},
    ],
)
def test_a_scheduler_leaves_no_optimiser_in_the_saved_model(options):
    model = fit(callbacks.LRScheduler(**options))
    assert G.error(model.sample(1.0, 4000, random_state=0), 1.0) < 0.2
    assert b"sktre.training" not in pickle.dumps(model)


def test_clipped_gradients_are_the_ones_used():
    recorder = Recorder()
    fit(callbacks.GradientNormClipping(0.0), recorder)
    assert not recorder.weights_[-1]["head_output"].any()  # as it began


def test_a_freezer_stops_the_weights_that_it_names():
    recorder = Recorder()
    fit(callbacks.Freezer("trunk*"), recorder)
    first, *_, last = recorder.weights_
    assert all(
        np.array_equal(first[name], last[name]) == name.startswith("trunk") for name in first if "context" not in name
    )


def test_a_checkpoint_holds_the_weights_that_were_judged(tmp_path):
    recorder = Recorder()
    model = fit(callbacks.Checkpoint(dirname=str(tmp_path), f_pickle="net.pkl", load_best=True), recorder)
    assert same(torch.load(tmp_path / "params.pt"), model.model_.amortized.telescope.factors.weights)
    assert same(
        recorder.weights_[1 + model.history_["valid_loss"].argmin()], model.model_.amortized.telescope.factors.weights
    )
    assert same(
        pickle.loads((tmp_path / "net.pkl").read_bytes()).module_.arrays(),
        model.model_.amortized.telescope.factors.weights,
    )


def test_metadata_routing_changes_nothing():
    with sklearn.config_context(enable_metadata_routing=True):
        routed = fit()
    assert same(routed.model_.amortized.telescope.factors.weights, fit().model_.amortized.telescope.factors.weights)


def test_other_things_are_refused_as_callbacks():
    with pytest.raises(TypeError, match="list of skorch callbacks"):
        fit(print)


def test_a_fit_does_not_wait_for_the_import_of_torchs_compiler():
    program = (
        "import sys, numpy, sktre; x = numpy.linspace(0, 1, 50); sktre.DensityRatio(random_state=0).fit(x, x);"
        "assert 'torch._dynamo' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_trainer_takes_any_module_and_criterion():
    class SquaredError(torch.nn.Module):
        tolerance = 1e-6

        def forward(self, outputs, y):
            return (outputs - y).T ** 2

    x = np.random.default_rng(0).normal(size=(500, 2))
    examples = Examples(lambda rows: {"input": x[rows]}, 2, {}, {"y": x @ [[1.0], [-0.5]]}, twins=np.arange(500))
    module = torch.nn.Linear(2, 1)
    torch.nn.init.zeros_(module.weight)
    torch.nn.init.zeros_(module.bias)
    Trainer(module, SquaredError(), examples, Settings(learning_rate=0.1), np.random.default_rng(0)).finish()
    assert module.weight[0].tolist() == pytest.approx([1, -0.5], abs=0.03)
