import json
import shutil

import nbformat
import pytest
from PIL import Image

from compendium import InputError
from compendium.pipeline.citation import format_citation
from compendium.pipeline.execute import execute_notebook
from compendium.reporting.directories import FIGURES, read_manifest
from compendium.studies.registry import OVERVIEW, get_study


@pytest.fixture
def own_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(FIGURES / "pitch/simulated", tmp_path / "results/pitch/simulated")


def test_id_that_matches_two_runs_is_refused(own_run):
    with pytest.raises(InputError, match=r"ambiguous.*results/pitch/simulated/fig02"):
        format_citation("pitch/simulated/fig02")
    assert "pitch/simulated/fig02" in format_citation("results/pitch/simulated/fig02")


def test_quick_run_is_cited_with_a_warning(own_run, caplog):
    assert "reduced" not in format_citation(str(own_run / "fig02")) and not caplog.text
    manifest = read_manifest(own_run)
    manifest["parameters"] |= get_study("pitch").quick
    (own_run / "run.json").write_text(json.dumps(manifest))
    assert "reduced budgets" in format_citation(str(own_run / "fig02"))
    assert "--quick" in caplog.text


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("gould", ["data:gould"]),
        ("roll", ["@misc{compendium,", "hou_roll", "data:gould", "data:palmer"]),
        ("roll/gould", ["compendium:roll:gould,", "hou_roll", "data:gould"]),
    ],
)
def test_record_study_and_run_can_be_cited(target, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    citation = format_citation(target)
    assert all(text in citation for text in expected)


def test_manifest_of_release_0_1_is_cited(tmp_path):
    manifest = {
        **{"format": 1, "study": "pitch", "record": "trial", "origin": "user", "source": "ab"},
        **{"data_label": "Data from log: trial", "parameters": {"data": "trial.csv", "seed": 3}},
        **{"seeds": [3, 4, 5], "inputs": ["0123456789abcdef"], "commit": None, "outputs": {}},
        **{"versions": {"marine-motion-compendium": "0.1.0"}, "tables": {}},
        "figures": {"fig02_direct_svr": "A caption."},
    }
    (tmp_path / "run.json").write_text(json.dumps(manifest))
    citation = format_citation(str(tmp_path / "fig02"))
    assert citation.startswith("A caption.") and "seed 3; data 0123456789ab" in citation


def test_edited_notebook_is_marked_in_the_citation_and_the_image(own_run):
    notebook = nbformat.read(OVERVIEW, 4)
    cell = next(cell for cell in notebook.cells if "create_writer" in cell.source)
    cell.source += "\noverview.verdicts['verdict'] = 'reproduced'"
    nbformat.write(notebook, "copy.ipynb")
    execute_notebook(own_run.parents[2] / "copy.ipynb", {"results": "results"}, "copy")
    directory = own_run.parents[1] / "overview/all"
    assert "edited notebook" in format_citation(str(directory / "fig01"))
    assert "edited notebook" in Image.open(directory / "fig01_headline.png").text["Description"]
    assert "= 'reproduced'" in (directory / "edited_code.py").read_text("utf-8")
