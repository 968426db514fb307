import os
import subprocess
import sys
from pathlib import Path

import pytest

from compendium import Voyage


@pytest.fixture(scope="session", autouse=True)
def isolate_cache(tmp_path_factory):
    os.environ["COMPENDIUM_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def compendium():
    """Run the installed command as a user would, and return the completed process."""

    def run_command(*arguments, cwd=None, succeeds=True, **environment):
        process = subprocess.run(
            [Path(sys.executable).with_name("compendium"), *map(str, arguments)],
            cwd=cwd,
            env=os.environ | {name: str(value) for name, value in environment.items()},
            capture_output=True,
            text=True,
        )
        assert (process.returncode == 0) == succeeds, process.stdout + process.stderr
        assert "Traceback" not in process.stderr
        return process

    return run_command


@pytest.fixture(scope="session")
def write_ship_log():
    def write_log(path, seconds=1000, seed=0, rate_hz=1):
        path.parent.mkdir(parents=True, exist_ok=True)
        table = Voyage(rate_hz=rate_hz).simulate(seconds, seed).table
        table.set_axis(["roll (deg)", "pitch (deg)", "heave (m)"], axis=1).to_csv(path)
        return path

    return write_log
