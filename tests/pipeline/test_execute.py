import json
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

from compendium.errors import RunError
from compendium.pipeline.execute import execute_notebook
from compendium.resources import NOTEBOOKS
from compendium.studies.registry import get_study


@pytest.mark.parametrize("code", ["1 / 0", "import sys; sys.exit(0)", "import os; os._exit(0)"])
def test_notebook_that_stops_early_is_a_failure(code, tmp_path):
    notebook = nbformat.read(NOTEBOOKS / "02_pitch.ipynb", 4)
    notebook.cells = [nbformat.v4.new_code_cell(source) for source in (code, "pass")]
    nbformat.write(notebook, tmp_path / "broken.ipynb")
    with pytest.raises(RunError, match="broken"):
        execute_notebook(tmp_path / "broken.ipynb", {}, "broken")


def test_plain_papermill_runs_and_rejects_an_unknown_parameter(write_ship_log, tmp_path):
    write_ship_log(tmp_path / "my.csv", seconds=300)
    command = [
        Path(sys.executable).with_name("papermill"),
        NOTEBOOKS / "02_pitch.ipynb",
        "out.ipynb",
    ]
    command += ["-y", json.dumps(get_study("pitch").quick), "-p", "data", "my.csv"]
    failed = subprocess.run([*command, "-p", "generation", "2"], cwd=tmp_path, capture_output=True)
    assert failed.returncode and b"did you mean 'generations'" in failed.stderr
    assert not (tmp_path / "results").exists()
    subprocess.run([*command, "-p", "generations", "2"], cwd=tmp_path, check=True)
    manifest = json.loads((tmp_path / "results/pitch/my/run.json").read_text())
    assert manifest["parameters"]["generations"] == 2
