import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

from compendium import InputError
from compendium.pipeline.sweep import run_sweep


@pytest.fixture(scope="module")
def command(write_ship_log, tmp_path_factory):
    log = write_ship_log(tmp_path_factory.mktemp("logs") / "ship.csv", seconds=300)
    log.with_name("bad.csv").write_text("no log\n")
    data = ["--data", log.with_name("bad.csv"), "--data", log]
    return ["sweep", "pitch", *data, "-p", "max_order", "2", "-p", "max_order", "4", "--quick"]


@pytest.fixture(scope="module")
def local(compendium, command, tmp_path_factory):
    out = tmp_path_factory.mktemp("local")
    return out / "sweep-pitch", compendium(*command, "--out", out, succeeds=False)


def test_bad_log_is_reported_and_the_rest_finish(local):
    directory, process = local
    assert "2 of 4 runs failed" in process.stderr and "bad.csv" in process.stderr
    scores = pd.read_csv(directory / "scores.csv").query("model == 'paper' and metric == 'rmse'")
    assert scores["max_order"].tolist() == [2, 4] and scores["value"].nunique() == 2
    assert (directory / "summary.png").exists()


@pytest.mark.slow
def test_cluster_gives_the_same_table(compendium, command, local, tmp_path):
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster:
        address = cluster.scheduler_address
        compendium(*command, "--out", tmp_path, "--scheduler", address, succeeds=False)
    assert (tmp_path / "sweep-pitch/scores.csv").read_text() == (
        local[0] / "scores.csv"
    ).read_text()


@pytest.mark.slow
def test_one_worker_resumes_after_a_kill_and_gives_the_same_table(
    compendium, command, local, tmp_path
):
    arguments = [*command, "--out", tmp_path, "--workers", "1"]
    with subprocess.Popen([Path(sys.executable).with_name("compendium"), *arguments]) as process:
        while not (stamps := list(tmp_path.rglob(".stamp"))) and process.poll() is None:
            time.sleep(0.1)
        process.kill()
    finished = stamps[0].stat().st_mtime_ns
    assert "1 are already done" in compendium(*arguments, succeeds=False).stderr
    assert stamps[0].stat().st_mtime_ns == finished
    assert (tmp_path / "sweep-pitch/scores.csv").read_text() == (
        local[0] / "scores.csv"
    ).read_text()


def test_bad_value_or_too_many_runs_fail_before_execution(tmp_path):
    with pytest.raises(InputError, match="folds"):
        run_sweep("pitch", [], {"folds": [5, 1]}, output_directory=tmp_path)
    with pytest.raises(InputError, match="at most"):
        run_sweep(
            "pitch", [], {"seed": range(200), "particles": range(1, 200)}, output_directory=tmp_path
        )
    assert not list(tmp_path.iterdir())
