import signal
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

from compendium import InputError
from compendium.pipeline.reproduce import run_studies
from compendium.resources import CHECKOUT

# The command with a fixed result for its notebook, signalling itself when half of that is written.
INTERRUPTED_COMMAND = """
import os, pathlib, signal, sys
from compendium import cli
from compendium.pipeline.jobs import Job, Result

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits SIG_IGN.
signal_number, write_bytes = int(sys.argv.pop()), pathlib.Path.write_bytes

def write_then_signal(path, content):
    write_bytes(path, content)
    if path.name == "scores.csv" and signal_number:
        print("signalled", flush=True)
        os.kill(os.getpid(), signal_number)

manifest = {"study": "pitch", "record": "simulated", "source": "a", "inputs": []}
files = {"scores.csv": b"%d" % signal_number, "notebook.ipynb": b'{"cells": []}'}
Job.execute, Job.check_inputs = lambda *_: Result(manifest, files), lambda _: None
pathlib.Path.write_bytes = write_then_signal
cli.main()
"""


def read_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.mark.parametrize(
    ("study", "parameters", "expected"),
    [
        ("pitch", {"particels": "3"}, "did you mean 'particles'"),
        ("pitch", {"particles": "many"}, "particles = 'many'"),
        ("pitch", {"particles": "2.5"}, "particles"),
        ("pitch", {"particles": "1000000000"}, "particles"),
        ("pitch", {"particles": True}, "not a boolean"),
        ("pitch", {"samples": "70"}, "too short"),
        ("roll", {"horizons": "5,-1"}, "horizons"),
        ("roll", {"noise": "nan"}, "noise"),
        ("roll", {"duration": "60"}, "too short"),
        ("roll", {"limits": "yaw=3"}, "yaw"),
        ("rol", {}, "unknown study"),
    ],
)
def test_bad_input_fails_before_execution(study, parameters, expected, tmp_path):
    with pytest.raises(InputError, match=expected):
        run_studies([study], ["simulated"], parameters, output_directory=tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_only_reference_runs_may_write_to_figures():
    with pytest.raises(InputError, match="only the reference runs"):
        run_studies(["pitch"], quick=True, output_directory=CHECKOUT / "figures")


def test_absent_record_is_an_error_if_requested(compendium, tmp_path):
    options = {"cwd": tmp_path, "COMPENDIUM_DATA": tmp_path}
    failed = compendium("run", "pitch", "--data", "palmer", succeeds=False, **options)
    assert failed.stderr.count("\n") == 1 and "compendium fetch" in failed.stderr


def test_logs_with_one_unsafe_name_are_separate_reproducible_and_escaped(
    compendium, write_ship_log, tmp_path
):
    name = "=横摇 $x^$ <b>{a}'\".csv"
    logs = [write_ship_log(tmp_path / str(seed) / name, 300, seed) for seed in (1, 2)]
    command = ["run", "pitch", "--data", logs[0], "--data", logs[1], "--quick"]
    compendium(*command, cwd=tmp_path)
    runs = sorted((tmp_path / "results/pitch").iterdir())
    scores = [(run / "scores.csv").read_text("utf-8") for run in runs]
    assert len(runs) == 2 and scores[0] != scores[1]
    assert not any(line.startswith(("=", '"=')) for line in scores[0].splitlines())
    notebook = nbformat.read(runs[0] / "notebook.ipynb", 4)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert not any(o.get("name") == "stderr" or "<b>" in str(o.get("data")) for o in outputs)

    (runs[0] / "notes.txt").write_text("notes")
    images = [(run / "fig03_grey_svr.pdf").read_bytes() for run in runs]
    compendium(*command[:4], "--quick", "--force", cwd=tmp_path)
    assert [(run / "scores.csv").read_text("utf-8") for run in runs] == scores
    assert [(run / "fig03_grey_svr.pdf").read_bytes() for run in runs] == images
    assert (runs[0] / "notes.txt").read_text() == "notes"


def test_signal_during_publishing_keeps_the_previous_results(tmp_path):
    command = [sys.executable, "-c", INTERRUPTED_COMMAND, "run", "pitch", "--data", "simulated"]
    subprocess.run([*command, "0"], cwd=tmp_path, check=True)
    expected = read_tree(tmp_path)
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        arguments = [*command, "--force", str(int(signal_number))]
        process = subprocess.run(arguments, cwd=tmp_path, capture_output=True)
        assert process.returncode and b"signalled" in process.stdout
        assert read_tree(tmp_path) == expected


def test_sigterm_stops_a_running_notebook(tmp_path):
    command = [Path(sys.executable).with_name("compendium"), "run", "pitch", "--data", "simulated"]
    with subprocess.Popen(
        [*command, "-p", "generations", "9999"], cwd=tmp_path, stderr=subprocess.PIPE
    ) as process:
        try:
            assert b"to run" in process.stderr.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(5)
            process.terminate()
            assert process.wait(60) != 0
        finally:
            process.kill()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("fetch_status", [0, 2])
def test_make_reproduce_runs_whether_or_not_fetch_succeeds(fetch_status, tmp_path):
    script = f'#!/bin/sh\necho "$1" >> "$0.log"\n[ "$1" != fetch ] || exit {fetch_status}\n'
    (tmp_path / "compendium").write_text(script)
    (tmp_path / "compendium").chmod(0o755)
    subprocess.run(["make", "reproduce", f"BIN={tmp_path}", "CORE="], cwd=CHECKOUT, check=True)
    assert (tmp_path / "compendium.log").read_text().split() == ["fetch", "run"]
