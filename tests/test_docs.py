"""The examples in the README and the manual run as printed."""

import runpy
from pathlib import Path

import el_nino
import energy_demand
import joblib
import numpy as np
import pandas as pd
import pytest
from run_page import run_page

ROOT = Path(__file__).parent.parent
MARKDOWN = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [page for page in MARKDOWN if "```python" in page.read_text(encoding="utf-8")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs(page, tmp_path):
    run_page(page, tmp_path)


def test_the_demo_saves_a_figure_and_a_model(tmp_path, capsys):
    el_nino.main(str(tmp_path), "1500")
    assert "skew" in capsys.readouterr().out
    assert (tmp_path / "el_nino.png").stat().st_size > 10_000
    assert "skew" in joblib.load(tmp_path / "el_nino.joblib").parameter_names_


@pytest.mark.parametrize(
    ("separator", "spelling"), [(",", "%Y-%m-%d"), (";", "%d/%m/%Y"), (";", "%d.%m.%y"), ("\t", "%m/%d/%Y")]
)
def test_the_energy_example_reads_files_as_people_save_them(tmp_path, separator, spelling):
    days = pd.date_range("2019-01-01", periods=60)
    table = pd.DataFrame({"period": days.strftime(spelling), "respondent": "A", "value": np.arange(60) / 2})
    table.loc[3, "respondent"] = "a"
    text = table.drop(index=7).to_csv(sep=separator, index=False, decimal="," if separator == ";" else ".")
    (tmp_path / "demand.csv").write_text(f"Demand\n\n{text}{2 * separator}\n\n", encoding="utf-8")
    demand = energy_demand.read_demand(tmp_path / "demand.csv")
    assert list(demand.index) == list(days)
    assert demand["A"].to_numpy() == pytest.approx(np.where(np.arange(60) == 7, np.nan, np.arange(60) / 2), nan_ok=True)


def test_the_energy_example_names_the_true_line(tmp_path):
    (tmp_path / "demand.csv").write_text("Demand\nperiod,respondent,value\n\n2019-01-31,A,many\n", encoding="utf-8")
    with pytest.raises(SystemExit, match="line 4 has the value 'many'"):
        energy_demand.main(tmp_path / "demand.csv")


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("heights", "P(tau > 0.025)"),
        ("covariate_shift", "weighted"),
        ("density_estimation", "RatioDensity"),
        ("grid_search", "isotonic"),
        ("telescope_or_one_classifier", "frequency"),
    ],
)
def test_example_runs(name, printed, capsys):
    runpy.run_module(name)
    assert printed in capsys.readouterr().out
