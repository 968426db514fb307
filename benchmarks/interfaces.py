"""The time and memory of each command, at the usual size and at ten times that."""

import sys
from pathlib import Path

from benchmarks.measure import call_in_subprocess, measure_process

COMMANDS = [
    "--help",
    "list",
    "inspect ship.csv",
    "forecast ship.csv",
    "calm ship.csv --limit roll=3",
    "run pitch --data ship.csv --quick --force",
    "run roll --data ship.csv --quick --force",
    "run bearings --data contact.csv --quick --force",
    "run vehicle --data vehicle.csv --inputs tau_X,tau_Z,tau_K,tau_N --quick --force",
]


def time_commands(temporary_directory):
    usual, large = Path(temporary_directory, "usual"), Path(temporary_directory, "large")
    for directory, size in [(usual, 1), (large, 10)]:
        call_in_subprocess(
            temporary_directory,
            Path(temporary_directory, "compiled"),
            "logs.write_logs",
            directory,
            size,
        )
    yield ["Command", "First ever", "Usual size", "Ten times the size"]
    for number, command in enumerate(COMMANDS):
        arguments = [Path(sys.executable).with_name("compendium"), *command.split()]
        cache = Path(temporary_directory, f"command-{number}")
        runs = [measure_process(arguments, cache, directory) for directory in (usual, usual, large)]
        cells = [f"{seconds:.2f} s, {megabytes:.0f} MB" for seconds, megabytes in runs]
        yield [f"`{command.removesuffix(' --force')}`", *cells]
