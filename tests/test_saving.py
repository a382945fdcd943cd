import io
import pickle
import re
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
from known_posteriors import G
from write_models import outputs

from sktre import TelescopingRatioEstimator, _saving

SAVED = sorted(Path(__file__).parent.glob("saved/format_*/*.joblib"))


def test_the_current_format_has_saved_models():
    assert f"format_{_saving.FORMAT}" in {path.parent.name for path in SAVED}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_saved_model_gives_its_outputs_and_names_nothing_private(path):
    model, expected = joblib.load(path), np.load(path.with_suffix(".npz"))
    for name, values in outputs(model, expected["theta"], expected["x"]).items():
        assert values == pytest.approx(expected[name], abs=2e-3), name

    modules = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    Recorder(io.BytesIO(pickle.dumps(model))).load()
    assert {module for module in modules if module.startswith(("sktre", "torch", "skorch"))} <= {
        "sktre",
        "sktre.trawl",
        "sktre.embeddings",
        "sktre.summaries",
    }


def test_a_new_process_knows_every_kind_that_an_estimator_can_hold():
    script = "import sktre; sktre.Pipeline, sktre.LikelihoodEstimator; print(*sktre._saving._CLASSES)"
    known = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    source = "".join(path.read_text(encoding="utf-8") for path in Path(_saving.__file__).parent.glob("likelihood/*.py"))
    assert set(re.findall(r'@learned\("(\w+)"', source)) <= set(known)


def test_a_model_holds_no_training_data(fitted_g):
    few = TelescopingRatioEstimator(G.prior, random_state=0).fit(*G.pairs(500, seed=0))
    assert len(pickle.dumps(fitted_g)) < len(pickle.dumps(few)) + 2000


def test_a_later_format_is_refused_by_both_numbers(fitted_g, monkeypatch):
    with monkeypatch.context() as future:
        future.setattr(_saving, "FORMAT", 99)
        future.setattr(_saving, "__version__", "7.0")
        saved = pickle.dumps(fitted_g)
    with pytest.raises(ValueError, match=rf"format 99 by sktre 7\.0.*format {_saving.FORMAT}"):
        pickle.loads(saved)
