"""Every command and Python example in the README and the manual, run on simulated logs."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from compendium import cli
from compendium.logs import RECORDS
from compendium.pipeline import check, reproduce, sweep
from compendium.resources import CHECKOUT
from compendium.simulate.bearings import simulate_bearings
from compendium.simulate.vehicle import Vehicle, multisine_thrust
from compendium.studies.bearings import Settings

NOTEBOOK_COMMAND = r"compendium (run|sweep|check)|papermill "
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]
BLOCKS = [
    (page.name, *block)
    for page in PAGES
    for block in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
]


def list_commands():
    """Each block, and again as a slow test if it executes a notebook."""
    blocks = [(page, code) for page, language, code in BLOCKS if language in ("sh", "")]
    return [pytest.param(code, False, id=page) for page, code in blocks] + [
        pytest.param(code, True, id=f"{page}-executed", marks=pytest.mark.slow)
        for page, code in blocks
        if re.search(NOTEBOOK_COMMAND, code)
    ]


def check_arguments(arguments, monkeypatch):
    """Run the command up to its first notebook, which checks its options and its data."""

    def stop_before_execution(jobs, *_):
        assert jobs
        for job in jobs:
            job.check_inputs()
        raise InterruptedError

    for module in (check, reproduce, sweep):
        monkeypatch.setattr(module, "execute_jobs", stop_before_execution)
    with pytest.raises(InterruptedError):
        cli.commands(arguments, standalone_mode=False)


def needs_absent_record(arguments):
    """With every file present, `fetch` only checks hashes, so no test uses the network."""
    names = RECORDS.keys() & set(arguments) or (RECORDS if arguments[0] == "fetch" else ())
    return not all(path.exists() for name in names for path in RECORDS[name].paths)


@pytest.fixture
def directory(tmp_path, write_ship_log):
    ship = pd.read_csv(write_ship_log(tmp_path / "trial.csv"))
    ship.assign(gyro_2=ship["roll (deg)"]).to_csv(tmp_path / "trial.csv", index=False)
    bearings = simulate_bearings(Settings.from_parameters().build_encounter(), 0.5, 1, seed=0)
    contact = np.column_stack([bearings.t, bearings.by_run[0], bearings.own])
    np.savetxt(tmp_path / "contact.csv", contact, delimiter=",", header="t,bearing,own_x,own_y")
    for seed, name in enumerate("abc"):
        run = Vehicle.read().simulate(multisine_thrust(np.arange(400) / 10, seed), 0.1).table
        run = run.rename(columns={"X": "thrust", "N": "rudder"})
        run[["u", "v", "r", "thrust", "rudder"]].to_csv(tmp_path / f"{name}.csv")
    return tmp_path


@pytest.mark.parametrize(("block", "executes_notebooks"), list_commands())
def test_commands(block, executes_notebooks, directory, monkeypatch):
    monkeypatch.chdir(directory)
    for line in block.splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program == "make":  # The targets have their own tests; `make test` is this one.
            subprocess.run(["make", "--dry-run", *arguments], cwd=CHECKOUT, check=True)
            continue
        if needs_absent_record(arguments):
            continue
        arguments += ["--quick"] * (arguments[0] == "run")
        if re.search(NOTEBOOK_COMMAND, line) and not executes_notebooks:
            if program == "compendium":
                check_arguments(arguments, monkeypatch)
            continue
        subprocess.run(
            [Path(sys.executable).with_name(Path(program).name), *arguments],
            cwd=directory,
            check=True,
        )


@pytest.mark.parametrize("page", sorted({page for page, kind, _ in BLOCKS if kind == "python"}))
def test_python_examples_run_in_order(page, directory, monkeypatch):
    monkeypatch.chdir(directory)
    namespace = {}
    for name, language, code in BLOCKS:
        if (name, language) == (page, "python"):
            exec(code, namespace)


def test_readme_tally_is_the_ledgers():
    readme = PAGES[0].read_text("utf-8")
    tally = pd.read_csv(CHECKOUT / "figures/overview/all/table1_tally.csv")
    for row in tally.astype(str).itertuples(index=False):
        assert f"| {' | '.join(row)} |" in readme
