import shutil

import pytest

from compendium.pipeline import cache
from compendium.pipeline.jobs import Job
from compendium.reporting.directories import Result
from compendium.resources import NOTEBOOKS

MANIFEST = {"study": "pitch", "record": "r", "source": "abc", "inputs": []}


def test_stale_reason_names_what_changed(write_ship_log, tmp_path):
    log = write_ship_log(tmp_path / "ship.csv", seconds=50)

    def create_job(**parameters):
        return Job("pitch", {"data": str(log)} | parameters)

    directory = create_job().publish(Result(MANIFEST, {"scores.csv": b"1"}), tmp_path)
    assert create_job().get_stale_reason(tmp_path) is None
    assert create_job(seed=1).get_stale_reason(tmp_path) == "parameter seed changed"
    for name in ("compendium.optimize", "the version of numpy", "the notebook"):
        assert name in create_job().dependencies
        edited = create_job().dependencies | {name: "other"}
        assert cache.get_stale_reason(directory / cache.STAMP, edited) == f"{name} changed"
    (directory / "scores.csv").unlink()
    write_ship_log(log, seconds=51)
    assert create_job().get_stale_reason(tmp_path) == f"input {log}, output scores.csv changed"


@pytest.mark.parametrize(
    ("module", "expected"),
    [
        ("activation.py", {"pitch", "vehicle", None}),
        ("logs/schemas/vehicle.py", {"pitch", "vehicle", None}),
        ("ship/grey.py", {"pitch", None}),
        ("simulate/vehicle.py", {"vehicle", None}),
        ("studies/roll.py", {None}),
    ],
)
def test_edit_invalidates_only_its_dependents(module, expected, tmp_path, monkeypatch):
    package = shutil.copytree(
        cache.PACKAGE, tmp_path / "copy", ignore=shutil.ignore_patterns("__py*")
    )
    monkeypatch.setattr(cache, "PACKAGE", package)

    def hash_notebooks():
        notebook = NOTEBOOKS / "tutorial_your_log.ipynb"  # Its study is None.
        return {s: cache.hash_dependencies(notebook, {}, s) for s in ("pitch", "vehicle", None)}

    before = hash_notebooks()
    (package / module).write_text((package / module).read_text("utf-8") + "EDITED = 1\n", "utf-8")
    assert {
        study for study, hashes in hash_notebooks().items() if hashes != before[study]
    } == expected


def test_tutorial_depends_on_the_study_that_it_runs():
    dependencies = cache.hash_dependencies(NOTEBOOKS / "tutorial_your_log.ipynb", {})
    assert {"04_roll.ipynb", "data/studies/roll.toml", "compendium.ship"} <= dependencies.keys()


@pytest.mark.parametrize(
    "covariates", [["probe.csv"], ["probe.csv:level"], "wind, probe.csv:level"]
)
def test_covariate_file_is_a_dependency(covariates, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "probe.csv").write_text("t,level")
    assert (
        "input probe.csv" in Job("roll", {"data": "a.csv", "covariates": covariates}).dependencies
    )
