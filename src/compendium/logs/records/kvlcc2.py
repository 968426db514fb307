"""The KVLCC2 tanker: HSVA's zigzags at model scale, and MARIN's turning circles at full scale."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from compendium.arrays import Floats
from compendium.logs.log import Log
from compendium.logs.options import ReadOptions
from compendium.logs.read import read_log
from compendium.logs.registry import Record

SCALE = 320 / 7
"""The ship's length between perpendiculars over that of HSVA's model."""
_RATE_HZ = 20.0


def read_kvlcc2(
    record: Record, options: ReadOptions, max_rate_hz: float | None
) -> tuple[list[Log], list[Log]]:
    """Return the zigzags and the turning circles, both at HSVA's scale and rate, in body axes."""
    logs: dict[str | None, list[Log]] = {"train": [], "test": []}
    for file, path in zip(record.files, record.paths, strict=True):
        columns = _read_zigzag(path) if file.role == "train" else _read_turning_circle(path)
        log = read_log(_build_table(*columns), "vehicle", options, max_rate_hz)
        logs[file.role].append(replace(log, sha256=file.sha256))
    return logs["train"], logs["test"]


def _read_zigzag(path: Path) -> Floats:
    """Read time, x, y, yaw, ẋ, ẏ, yaw rate, rudder and propeller speed, with angles in degrees."""
    return np.loadtxt(path, skiprows=4, usecols=(0, 1, 2, 3, 4, 5, 6, 8, 9), encoding="latin-1").T


def _read_turning_circle(path: Path) -> Floats:
    """Read the same columns, Froude-scaled to HSVA's model and interpolated to its rate."""
    columns = np.loadtxt(path, skiprows=3, usecols=(0, 1, 2, 4, 5, 6, 8, 9, 10)).T
    # The times are printed to three figures, but the sample interval is constant.
    index = np.arange(columns.shape[1])
    columns[0] = index * (index @ columns[0]) / (index @ index)
    columns[3], root = np.unwrap(columns[3], period=360), np.sqrt(SCALE)
    columns /= np.array([root, SCALE, SCALE, 1, root, root, 1 / root, 1, 60 / root])[:, None]
    times = np.arange(int(columns[0, -1] * _RATE_HZ) + 1) / _RATE_HZ
    return np.array([np.interp(times, columns[0], column) for column in columns])


def _build_table(*columns: Floats) -> pd.DataFrame:
    t, x, y, yaw, x_rate, y_rate, r, rudder, propeller = columns
    velocity = (x_rate + 1j * y_rate) * np.exp(-1j * np.radians(yaw))
    return pd.DataFrame(
        {
            "t (s)": t,
            "u (m/s)": velocity.real,
            "v (m/s)": velocity.imag,
            "r (deg/s)": r,
            "x (m)": x,
            "y (m)": y,
            "yaw (deg)": yaw,
            "rudder (deg)": rudder,
            "propeller": propeller,
        }
    )
