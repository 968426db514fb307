"""`python -m benchmarks [WORD...]`: the rows whose work has one of the words.

The words `commands`, `release` and `reproduce` each select a table. The last runs only on request.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import interfaces, release
from benchmarks.measure import call_in_subprocess

ROWS = {
    "SVR search, pitch: 500 × 2, 30 generations": ("svr.compare_pitch", 500, 2, 30),
    "SVR search, pitch: 200 × 4, 200 generations": ("svr.compare_pitch", 200, 4, 200),
    "SVR search, pitch: 1000 × 8, 10 generations": ("svr.compare_pitch", 1000, 8, 10),
    "SVR search, vehicle: 750 × 18, 12 outputs": ("svr.compare_vehicle", 750, 0),
    "SVR search, vehicle: 300 × 18, 5% noise": ("svr.compare_vehicle", 300, 0.05),
    "SVR fit, pitch: 50,000 × 8": ("svr.compare_large_fit", 50_000),
    "ESN: 30 minutes": ("ship.compare_esn", 30),
    "ESN: 5 hours": ("ship.compare_esn", 300),
    "d and τ: Lorenz, 4000 points": ("ship.compare_dimension_scan", "Lorenz", 4000),
    "d and τ: Hénon, 400,000 points": ("ship.compare_dimension_scan", "Hénon", 400_000),
    "PSO network: 700 bearings": ("bearings.compare_network", 700),
    "PSO network: 3600 bearings": ("bearings.compare_network", 3600),
    "1000 ML solutions: 700 bearings": ("bearings.compare_likelihood", 700),
    "1000 ML solutions: 3600 bearings": ("bearings.compare_likelihood", 3600),
    "30 turning targets: particle filter": ("tracking.compare_turns", "plain"),
    "30 turning targets: multiple-model filter": ("tracking.compare_turns", "multiple-model"),
    "Vehicle simulation: constant thrust, 150 s": ("vehicle.compare_simulation", "constant", 150),
    "Fitted vehicle model: free run, 150 s": ("vehicle.compare_fitted_model", 150),
    "Vehicle simulation: multisine, 600 s": ("vehicle.compare_simulation", "multisine", 600),
    "Reading a ROS 1 bag: 30 minutes": ("readers.compare_bag", "bag", 18_000),
    "Reading a ROS 2 bag: 30 minutes": ("readers.compare_bag", "mcap", 18_000),
    "Reading a ROS 2 bag: 5 hours": ("readers.compare_bag", "mcap", 180_000),
    "Reading a tlog: 30 minutes": ("readers.compare_tlog", 18_000),
    "Reading a tlog: 5 hours": ("readers.compare_tlog", 180_000),
    "Reading a dataflash log: 30 minutes": ("readers.compare_dataflash", 18_000),
    "Reading a dataflash log: 5 hours": ("readers.compare_dataflash", 180_000),
    "Reading a ULog: 30 minutes": ("readers.compare_ulog", 18_000),
    "Reading a ULog: 5 hours": ("readers.compare_ulog", 180_000),
    "Reading NMEA, timed by ZDA: 30 minutes": ("readers.compare_nmea", "ZDA", 18_000),
    "Reading NMEA, timed by ZDA: 5 hours": ("readers.compare_nmea", "ZDA", 180_000),
    "Reading NMEA, timed by a logger: 5 hours": ("readers.compare_nmea", "logger", 180_000),
    "AR: 2000 samples at 1 Hz": ("ship.compare_ar", 2000, 1),
    "AR: 14,400 samples at 2 Hz": ("ship.compare_ar", 7200, 2),
    "Vehicle model fit against Koopman: marinarium": ("vehicle.compare_koopman_fit", "marinarium"),
}


def run_comparisons(names, temporary_directory):
    yield [
        "Work",
        "Ours (s)",
        "Peer (s)",
        "Ratio",
        "First call; ever (s)",
        "MB, ours; peer",
        "Agreement",
    ]
    for number, name in enumerate(names):
        work = ROWS[name]
        run = partial(
            call_in_subprocess, temporary_directory, Path(temporary_directory, f"compiled-{number}")
        )
        (_, first_ever, _), _ = run("measure.time_side", work, "ours")
        (result, first, ours), our_memory = run("measure.time_side", work, "ours")
        (reference, _, peer), peer_memory = run("measure.time_side", work, "peer")
        yield [
            name,
            f"{ours:.3g}",
            f"{peer:.3g}",
            f"**{peer / ours:.1f}×**",
            f"{first:.2f}; {first_ever:.1f}",
            f"{our_memory:.0f}; {peer_memory:.0f}",
            run("measure.compare_results", work, result, reference)[0],
        ]


def print_table(rows):
    """Print a Markdown table as its rows arrive, and return its text."""
    lines = []
    for row in rows:
        lines.append(f"| {' | '.join(row)} |" + ("" if lines else "\n" + "|---" * len(row) + "|"))
        print(lines[-1], flush=True)
    print()
    return "\n".join(lines)


def main(words):
    names = [name for name in ROWS if not words or any(word in name for word in words)]
    with tempfile.TemporaryDirectory() as temporary_directory:
        # First, while this process is small: a child's peak memory starts at its parent's.
        if not words or "commands" in words:
            print_table(interfaces.time_commands(temporary_directory))
        if not words or "release" in words:
            print_table(release.time_release(temporary_directory))
        if "reproduce" in words:
            print_table(release.time_reproduction(temporary_directory))
        results = print_table(run_comparisons(names, temporary_directory)) if names else ""
    sys.exit("DISAGREE" in results)


main(sys.argv[1:])
