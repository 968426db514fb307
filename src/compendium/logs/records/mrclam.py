"""The `mrclam` record: one log of bearings for each robot and each subject that it saw.

A measurement gives a barcode and a bearing in radians, anticlockwise from the robot's heading.
Motion capture gives that heading, anticlockwise from the x axis, and every true position.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from compendium.arrays import Floats
from compendium.logs.log import Log
from compendium.logs.options import ReadOptions
from compendium.logs.read import read_log
from compendium.logs.registry import Record

POSITION_SCALE = 100.0
_ROBOTS = (1, 2, 3)


def read_mrclam(
    record: Record, _options: ReadOptions, _max_rate_hz: float | None
) -> tuple[list[Log], list[Log]]:
    """Return the logs of robot 1, and those of robots 2 and 3.

    Each table also has the truth, `target_x` and `target_y`. Subjects without one are skipped.
    """
    directory = record.paths[0].parent
    barcodes = dict(_read_numbers(directory / "Barcodes.dat"))
    poses = {robot: _read_numbers(directory / f"Robot{robot}_Groundtruth.dat") for robot in _ROBOTS}
    # Rows of time, x and y. Interpolating in a single row gives a fixed position.
    landmarks = _read_numbers(directory / "Landmark_Groundtruth.dat")
    tracks = {int(row[0]): row[None] for row in landmarks} | poses
    logs: dict[int, list[Log]] = {robot: [] for robot in _ROBOTS}
    for robot, pose in poses.items():
        measurements = _read_numbers(directory / f"Robot{robot}_Measurement.dat")
        for subject, track in tracks.items():
            rows = measurements[measurements[:, 1] == barcodes[subject]]
            if subject != robot and len(rows) > 1:
                logs[robot].append(_build_log(rows, pose, track))
    return logs[1], logs[2] + logs[3]


def _read_numbers(path: Path) -> Floats:
    return np.loadtxt(path, ndmin=2)


def _build_log(measurements: Floats, pose: Floats, target: Floats) -> Log:
    t, first = np.unique(measurements[:, 0], return_index=True)
    heading = np.interp(t, pose[:, 0], np.unwrap(pose[:, 3]))
    own_x, own_y, target_x, target_y = (
        POSITION_SCALE * np.interp(t, track[:, 0], track[:, axis])
        for track in (pose, target)
        for axis in (1, 2)
    )
    bearing = (90 - np.degrees(heading + measurements[first, 3])) % 360
    columns = {"t (s)": t - t[0], "bearing (deg)": bearing, "own_x (m)": own_x, "own_y (m)": own_y}
    log = read_log(pd.DataFrame(columns), "bearings")
    table = log.table.assign(target_x=target_x, target_y=target_y)
    return replace(log, table=table, units=log.units | {"target_x": "m", "target_y": "m"})
