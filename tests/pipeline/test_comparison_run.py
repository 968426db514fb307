"""The comparison in `compendium run`, `cite`, `list` and `sweep`."""

import nbformat
import pandas as pd
import pytest

from compendium import InputError
from compendium.logs.registry import SHIP_RECORDS
from compendium.pipeline import execute
from compendium.pipeline.citation import format_citation
from compendium.pipeline.jobs import plan_jobs, select_runnable
from compendium.pipeline.listing import format_listing
from compendium.pipeline.sweep import run_sweep
from compendium.studies.registry import get_study


@pytest.fixture(autouse=True)
def hide_records(tmp_path, monkeypatch):
    monkeypatch.setenv("COMPENDIUM_DATA", str(tmp_path / "no records"))


def test_full_run_includes_the_comparison_unless_parameters_are_given():
    assert plan_jobs([], [], {}, quick=False)[-1].label == "comparison on all"
    assert "comparison" not in {job.study for job in plan_jobs([], [], {"seeds": 1}, quick=False)}


def test_several_logs_are_one_comparison():
    (job,) = plan_jobs(["comparison"], ["a.csv", "b.csv"], {}, quick=False)
    assert job.build_settings().data == ["a.csv", "b.csv"]


def test_reference_run_is_skipped_without_the_public_records():
    assert not select_runnable(plan_jobs(["comparison"], [], {}, quick=False), skip_missing=True)


def test_reference_run_depends_on_the_studies_the_records_and_the_stored_losses():
    names = " ".join(plan_jobs(["comparison"], [], {}, quick=False)[0].dependencies)
    expected = ["04_roll.ipynb", "data/studies/pitch.toml", "data/comparison", *SHIP_RECORDS]
    assert all(name in names for name in expected)
    assert "comparison" not in " ".join(plan_jobs(["roll"], [], {}, False)[0].dependencies)


def test_citation_and_listing_cover_the_comparison():
    citation = format_citation("comparison")
    assert all(f"{{data:{name}," in citation for name in SHIP_RECORDS)
    assert "{hou_roll," in citation and "{ansari2025chronos2," in citation
    assert "comparison: " in format_listing()


def test_sweep_is_refused(tmp_path):
    with pytest.raises(InputError, match="protocol is fixed"):
        run_sweep("comparison", [], {}, output_directory=tmp_path)


@pytest.mark.slow
def test_command_simulates_without_the_public_records(compendium, tmp_path):
    assert "compendium fetch" in compendium("run", "comparison", "--quick", cwd=tmp_path).stderr
    run = tmp_path / "results/comparison/simulated"
    assert not pd.read_csv(run / "scores.csv")["stored"].any()
    assert "Simulated data" in compendium("cite", run / "fig01").stdout
    cells = nbformat.read(run / "notebook.ipynb", 4).cells
    assert all(o.get("name") != "stderr" for cell in cells for o in cell.get("outputs", []))


@pytest.mark.slow
def test_notebook_simulates_without_the_public_records(tmp_path):
    parameters = {"out": str(tmp_path), "baselines": ["persistence"], "horizons": [5]}
    execute.execute_notebook(get_study("comparison").notebook, parameters, "comparison")
    assert (tmp_path / "comparison/simulated/fig01_ratios_pitch.pdf").exists()
