"""The package in fresh environments, outside its checkout and under a path with spaces."""

import os
import subprocess
import sys

import pytest

from compendium.resources import CHECKOUT
from compendium.studies.registry import STUDIES

pytestmark = pytest.mark.slow


@pytest.fixture
def directory(tmp_path):
    (path := tmp_path / "my work").mkdir()
    subprocess.run([sys.executable, "-m", "venv", path / "env"], check=True)
    return path


def run_program(directory, program, *arguments):
    environment = os.environ | {"COMPENDIUM_DATA": str(directory / "no records")}
    command = [directory / "env/bin" / program, *arguments]
    subprocess.run(command, cwd=directory, env=environment, check=True)


def check_quick_run(directory):
    run_program(directory, "compendium", "run", "--quick")
    for study in STUDIES:
        assert (directory / "results" / study / "simulated/scores.csv").exists()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_runs_studies_and_a_copied_notebook(source, directory):
    if source == "wheel":
        run_program(directory, "pip", "wheel", "--quiet", "--no-deps", CHECKOUT)
    package = next(directory.glob("*.whl"), f"git+{CHECKOUT.as_uri()}")
    run_program(directory, "pip", "install", "--quiet", package)
    check_quick_run(directory)
    run_program(directory, "compendium", "notebooks", "copies")
    run_program(directory, "papermill", "copies/00_overview.ipynb", "overview.ipynb")


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="the lower bounds are those of Python 3.11")
def test_lower_bounds_run_the_studies_and_readers(directory):
    run_program(directory, "pip", "install", "--quiet", "uv")
    package = f"{CHECKOUT}[ardupilot,parquet,px4,ros]"
    install = ["uv", "pip", "install", "--quiet", "--python", directory / "env/bin/python"]
    run_program(directory, *install, "--resolution", "lowest-direct", "--editable", package)
    check_quick_run(directory)
    run_program(directory, *install, "hypothesis", "openpyxl", "pynmea2", "pytest")
    run_program(directory, "pytest", "--quiet", CHECKOUT / "tests/logs")
