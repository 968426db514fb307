"""The commands that people wait for, side by side with the first release."""

import shutil
import subprocess
import sys
import tarfile
from io import BytesIO
from pathlib import Path

from benchmarks.measure import call_in_subprocess, measure_process

CHECKOUT = Path(__file__).parents[1]
RELEASE = "1759fcb"
TREE = ["src", "data", "notebooks"]
PROGRAM = [sys.executable, "-c", "from compendium.cli import main; main()"]
COMMANDS = {
    "forecast ship.csv": 5,
    "calm ship.csv --limit roll=3": 5,
    "run pitch roll --data short.csv --force": 1,
    "run --quick --force": 1,
}
"""Each command, and the number of runs of which the fastest counts."""
EDITS = {"a figure": ("extra_record", "extra_log"), "the prose": ("## The data", "## Data")}


def time_release(temporary_directory):
    """Yield the rows of a table. Each side runs from a copy, with compiled kernels."""
    root = Path(temporary_directory)
    trees = _copy_trees(root)
    call_in_subprocess(root, root / "compiled", "logs.write_logs", root / "logs", 1)

    def time_command(tree, command):
        environment = {
            "PYTHONPATH": str(tree / "src"),
            "COMPENDIUM_CACHE": str(root / "fits"),
            "COMPENDIUM_DATA": str(root / "no records"),
        }
        arguments = [*PROGRAM, *command.split()]
        arguments += ["--out", tree / "results"] * command.startswith("run")
        return measure_process(arguments, root / "compiled", root / "logs", environment)[0]

    yield ["Command", "Now (s)", "Before (s)", "Ratio"]
    for tree in trees:
        time_command(tree, "run --quick")
    for command, repeat_count in COMMANDS.items():
        times = [[time_command(tree, command) for tree in trees] for _ in range(repeat_count)]
        yield _format_row(
            f"`{command.removesuffix(' --force')}`", *map(min, zip(*times, strict=True))
        )

    command, notebook = "run pitch --data short.csv", trees[0] / "notebooks/02_pitch.ipynb"
    first = time_command(trees[0], f"{command} --force")
    for name, (old, new) in EDITS.items():
        text = notebook.read_text("utf-8")
        assert old in text
        notebook.write_text(text.replace(old, new), "utf-8")
        label = f"`{command}` after editing {name}, against its first run"
        yield _format_row(label, time_command(trees[0], command), first)


def time_reproduction(temporary_directory):
    """Yield the time of `compendium run` on each side's reference records, compiling included."""
    root, seconds = Path(temporary_directory, "reproduce"), []
    for tree in _copy_trees(root):
        environment = {"PYTHONPATH": str(tree / "src"), "COMPENDIUM_CACHE": str(root / "fits")}
        seconds.append(measure_process([*PROGRAM, "run"], root / "compiled", tree, environment)[0])
    yield ["Command", "Now (s)", "Before (s)", "Ratio"]
    yield _format_row("`make reproduce`", *seconds)


def extract_release(directory):
    archive = subprocess.check_output(["git", "archive", RELEASE, *TREE], cwd=CHECKOUT)
    with tarfile.open(fileobj=BytesIO(archive)) as file:
        file.extractall(directory, filter="data")


def _copy_trees(root):
    current, release = root / "current", root / "release"
    ignored = shutil.ignore_patterns("__pycache__", ".*")
    for name in TREE:
        shutil.copytree(CHECKOUT / name, current / name, ignore=ignored)
    extract_release(release)
    return current, release


def _format_row(label, now, before):
    return [label, f"{now:.3g}", f"{before:.3g}", f"**{before / now:.1f}×**"]
