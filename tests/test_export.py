import numpy as np
import pandas as pd
import polars as pl
import pytest

from sktre import GibbsNormalSampler
from sktre.diagnostics import convergence, to_arviz

CHAINS = np.random.default_rng(0).normal(size=(4, 500, 4))
NAMES = ["draw", "chain", "km/h", "km_h"]


def test_names_that_arviz_cannot_hold_are_respelled():
    posterior = to_arviz(CHAINS, NAMES).posterior
    assert list(posterior.data_vars) == ["draw_", "chain_", "km_h_", "km_h"]
    assert np.array_equal(np.stack(list(posterior.data_vars.values()), axis=-1), CHAINS)


def test_convergence_keeps_names_as_typed():
    apart = np.arange(4)[:, None, None] * [3, 0, 3, 0]
    table = convergence(CHAINS + apart, NAMES)
    assert list(table.index) == NAMES
    assert list(table["r_hat"] < 1.01) == [False, True, False, True]
    assert table.loc["chain", "ess"] == pytest.approx(2000, rel=0.2)


@pytest.mark.parametrize("make_table", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("names", [None, ["b", "a"]])
def test_a_table_keeps_its_labels(make_table, names):
    columns = {"a": CHAINS[0, :, 0], "b": CHAINS[0, :, 1]}
    posterior = to_arviz(make_table(columns), names).posterior
    for name, values in columns.items():
        assert np.array_equal(posterior[name][0], values)
    assert list(convergence(make_table(columns), names).index) == (names or ["a", "b"])


def test_a_repeated_name_is_refused():
    with pytest.raises(ValueError, match="4 distinct names"):
        to_arviz(CHAINS, ["a", "a", "b", "c"])


def test_a_posterior_is_drawn_from_under_its_names():
    posterior = to_arviz(GibbsNormalSampler(tau=4).given([1, 2, 3, 6]), n_samples=5000).posterior
    assert posterior["tau"].to_numpy().tolist() == [[4] * 5000]
    assert float(posterior["mu"].mean()) == pytest.approx(3, abs=0.02)
    assert float(posterior["mu"].std()) == pytest.approx(0.25, abs=0.02)
