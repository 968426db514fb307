"""What `compendium run` recomputes after an edit, on a copy of the package with a tiny study."""

import shutil

import nbformat
import pytest

from compendium.resources import CHECKOUT

METHOD = """
from compendium.caching import cache_result

@cache_result
def fit_model(path):
    with open(path, "a") as file:
        file.write("x")
    return 1
"""
CELLS = {
    "setup": """
from pathlib import Path
import pandas as pd
from compendium.ship.method import fit_model
from compendium.reporting.artifacts import ArtifactWriter
from compendium.reporting.style import create_figure
report = ArtifactWriter(
    Path(out), "pitch", "a", "user", "Test", source="a", inputs=[], parameters={}, seeds=[0]
)
value = fit_model("calls.txt")""",
    "figure": 'report.add_figure("fig01", create_figure()[0], "First caption.")',
    "save": 'report.save(scores=pd.DataFrame({"value": [value]}))',
}


@pytest.fixture
def checkout(tmp_path):
    for name in ("src", "data"):
        shutil.copytree(CHECKOUT / name, tmp_path / name)
    (tmp_path / "src/compendium/ship/method.py").write_text(METHOD)
    notebook = nbformat.read(CHECKOUT / "notebooks/02_pitch.ipynb", 4)
    notebook.cells = [
        nbformat.v4.new_markdown_cell("First prose."),
        *(cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", [])),
        *map(nbformat.v4.new_code_cell, CELLS.values()),
    ]
    shutil.copytree(CHECKOUT / "notebooks", tmp_path / "notebooks")
    nbformat.write(notebook, tmp_path / "notebooks/02_pitch.ipynb")
    return tmp_path


def test_only_an_edited_method_or_force_repeats_a_fit(compendium, checkout):
    def edit_and_run(file="notebooks/02_pitch.ipynb", old="", new="", *options):
        (checkout / file).write_text(
            (checkout / file).read_text("utf-8").replace(old, new), "utf-8"
        )
        command = ["run", "pitch", "--data", "simulated", *options]
        notes = compendium(*command, cwd=checkout, PYTHONPATH=checkout / "src").stderr
        return "to run" in notes, len((checkout / "calls.txt").read_text())

    notebook, run = "notebooks/02_pitch.ipynb", checkout / "results/pitch/a"
    assert edit_and_run() == (True, 1)
    assert edit_and_run(notebook, "First caption", "Second caption") == (True, 1)
    assert edit_and_run(notebook, "First prose", "Second prose") == (False, 1)
    executed = nbformat.read(run / "notebook.ipynb", 4)
    assert executed.cells[0].source == "Second prose."
    assert "Second caption" in str(executed.cells[-2].outputs)
    assert edit_and_run("src/compendium/ship/method.py", "return 1", "return 22") == (True, 2)
    assert (run / "scores.csv").read_text() == "value\n22\n"
    assert edit_and_run(notebook, "", "", "--force") == (True, 3)
