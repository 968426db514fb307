"""`compendium run --quick`: every notebook, on every record that is present."""

import json
import re
import shutil
import subprocess
from functools import cache, partial

import nbformat
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from compendium.evaluation.verdicts import VERDICTS
from compendium.logs import RECORDS
from compendium.pipeline import execute
from compendium.reporting.directories import hash_file
from compendium.resources import CHECKOUT, NOTEBOOKS
from compendium.studies import pitch, roll
from compendium.studies.comparison import baselines
from compendium.studies.registry import STUDIES, get_study

FAST_RECORDS = {"vehicle": "bluerov2", "pitch": "palmer", "bearings": "mrclam", "roll": "gould"}
RUNS = [
    pytest.param(
        (study, record),
        id=f"{study}/{record}",
        marks=[] if record in ("simulated", FAST_RECORDS[study]) else pytest.mark.slow,
    )
    for study in STUDIES
    for record in get_study(study).records
]
PAPERS_FIGURES = {"vehicle": 4, "pitch": 3, "bearings": 7, "roll": 7}


@pytest.fixture(scope="module")
def run_simulations(compendium, tmp_path_factory):
    root = tmp_path_factory.mktemp("quick")
    command = ["run", "--quick", "--out", root / "my results"]
    return root / "my results", partial(compendium, *command, COMPENDIUM_DATA=root / "no records")


@pytest.fixture(scope="module")
def output_directory(run_simulations):
    directory, run_command = run_simulations
    notes = run_command().stderr
    assert "pitch on palmer: skipped" in notes and "compendium fetch" in notes
    return directory


@pytest.fixture(scope="module")
def run_record(compendium, tmp_path_factory):
    directory = tmp_path_factory.mktemp("records")

    @cache
    def run_study(study, record):
        if not RECORDS[record].present:
            pytest.skip(f"{record} is absent")
        compendium("run", study, "--data", record, "--quick", "--out", directory)
        return directory / study / record

    return run_study


@pytest.fixture(params=RUNS)
def run(request, run_record):
    study, record = request.param
    if record in RECORDS:
        return run_record(study, record)
    return request.getfixturevalue("output_directory") / study / record


def test_result_files_have_their_documented_form(run):
    scores, claims = (pd.read_csv(run / name) for name in ("scores.csv", "claims.csv"))
    keys = ["case", "model", "target", "mode", "horizon_s", "metric"]
    assert list(scores) == [*keys, "value", "low", "high"]
    assert {"paper", "improved"} <= set(scores["model"]) and not scores.duplicated(keys).any()
    assert set(scores["mode"]) <= {"one_step", "n_step", "free_run", "estimate"}
    assert np.isfinite(scores.query("metric == 'rmse' and model == 'improved'")["value"]).any()
    assert list(claims) == ["case", "claim", "published", "measured", "low", "high", "verdict"]
    assert len(claims) and set(claims["verdict"]) <= set(VERDICTS)


def test_manifest_accounts_for_every_file_and_images_carry_it(run):
    manifest = json.loads((run / "run.json").read_text("utf-8"))
    written = {path.name: hash_file(path) for path in run.glob("[!.]*") if path.name != "run.json"}
    assert manifest["format"] == 1 and manifest["outputs"] == written
    assert bool(manifest["inputs"]) == (run.name != "simulated")
    for name in manifest["figures"]:
        assert f"{name}.pdf" in written
        metadata = Image.open(run / f"{name}.png").text
        assert metadata["Title"] == f"{run.parent.name}/{run.name}/{name}"
        assert "seed 0" in metadata["Description"]


def test_executed_notebook_is_clean(run):
    text = (run / "notebook.ipynb").read_text("utf-8")
    assert '"stderr"' not in text and 'The finding appears here.*"\n' not in text
    assert str(CHECKOUT) not in text and str(run.parents[2]) not in text


@pytest.mark.parametrize("study", STUDIES)
def test_each_of_the_papers_figures_is_written(output_directory, study):
    numbers = {
        int(path.name[3:5]) for path in (output_directory / study / "simulated").glob("fig*.png")
    }
    assert numbers == set(range(1, PAPERS_FIGURES[study] + 1))


def test_plotted_values_are_the_predictions(output_directory):
    run = output_directory / "pitch/simulated"
    plotted = pd.read_csv(run / "fig03_grey_svr.csv").query("series == 'Grey PSO-SVR, 1 s ahead'")
    predictions = pd.read_csv(run / "predictions.csv").query("model == 'paper'").head(len(plotted))
    np.testing.assert_allclose(
        plotted[["x", "y"]], predictions[["origin_s", "forecast"]] + [1, 0], rtol=1e-5
    )


def test_public_records_samples_are_not_written_as_plotted_values(run_record):
    tables = {path.stem for path in run_record("roll", "gould").glob("*.csv")}
    assert "extra_dimension" in tables and not any(name.startswith("fig") for name in tables)


def test_overview_lists_every_verdict(output_directory):
    claims = sum(len(pd.read_csv(path)) for path in output_directory.glob("*/*/claims.csv"))
    assert len(pd.read_csv(output_directory / "overview/all/ledger.csv")) == claims
    assert nbformat.read(output_directory / "00_overview.ipynb", 4).cells[-2].outputs


def test_second_run_does_no_work(run_simulations, output_directory):
    before = {path: path.stat().st_mtime_ns for path in output_directory.rglob("*")}
    assert "to run" not in run_simulations[1]().stderr
    assert {path: path.stat().st_mtime_ns for path in output_directory.rglob("*")} == before


def test_cite_gives_the_figure_the_paper_and_the_data(compendium, run_record):
    text = compendium("cite", run_record("roll", "gould") / "fig03_attractor.pdf").stdout
    caption = text.partition("\n")[0]
    assert caption.startswith("Roll in its first") and caption.endswith("Measured data: gould.")
    assert text.count("@misc{") == 3 and "Hou, Jianjun" in text and "OpenRVDAS" in text
    assert text.count("{") == text.count("}")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_tables_compile(output_directory, tmp_path):
    tables = "\\clearpage\n".join(
        path.read_text() for path in sorted(output_directory.rglob("*.tex"))
    )
    preamble = r"\documentclass{article}\usepackage{booktabs,adjustbox}\begin{document}"
    (tmp_path / "all.tex").write_text(f"{preamble}\n{tables}\\end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "all.tex"], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    "name",
    [
        "tutorial_false_skill",
        "tutorial_heading_loop",
        pytest.param("tutorial_your_log", marks=pytest.mark.slow),
    ],
)
def test_tutorial_runs_without_a_warning(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    executed = execute.execute_notebook(NOTEBOOKS / f"{name}.ipynb", {}, name)
    outputs = [output for cell in executed.cells for output in cell.get("outputs", [])]
    assert outputs and not any(output.get("name") == "stderr" for output in outputs)


def test_stored_notebooks_hold_no_absolute_path():
    for path in [*NOTEBOOKS.glob("*.ipynb"), *CHECKOUT.glob("figures/*/*/notebook.ipynb")]:
        outputs = [
            item for cell in nbformat.read(path, 4).cells for item in cell.get("outputs", [])
        ]
        assert not any(re.search(r"(^|\s)/\w+/", item.get("text", "")) for item in outputs), path


@pytest.mark.parametrize(("study", "record"), [("roll", "gould"), ("pitch", "palmer")])
def test_comparison_builds_the_notebooks_paper_model(run_record, study, record, monkeypatch):
    predictions = pd.read_csv(run_record(study, record) / "predictions.csv")
    expected = predictions.query("model == 'paper' and split == 1")["forecast"]
    module = {"roll": roll, "pitch": pitch}[study]
    settings = module.Settings.from_parameters(data=record, **get_study(study).quick)
    monkeypatch.setattr(module.Settings, "from_parameters", lambda **_: settings)
    data = module.load_data(settings)
    test = (data.splits if study == "roll" else data).tests[0]
    models = getattr(baselines, f"build_{study}_paper")(test)
    test.run("paper", *models, channels=roll.get_inputs(test))
    np.testing.assert_allclose(test.entries["paper"].forecasts[0].ravel(), expected, atol=1e-4)
