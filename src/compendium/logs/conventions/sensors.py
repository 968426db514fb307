"""The exports of motion sensors: Xsens, WitMotion, and the Sensor Logger phone app."""

import re

import pandas as pd

from compendium.logs.conventions.channels import convert_quaternion_frames, define_channels
from compendium.logs.dates import unwrap_clock
from compendium.logs.names import EULER, QUATERNION
from compendium.logs.numbers import parse_numbers
from compendium.logs.raw import Column, RawTable
from compendium.logs.timestamps import compute_median_step
from compendium.logs.units import split_words

_MTI_TICK_S, _DOT_TICK_S = 1e-4, 1e-6
_XSENS_FRAME = re.compile(r"Coordinate system:\s*(ENU|NWU|NED)", re.I)


def define_sensor_export(raw: RawTable) -> None:
    """Define what a recognised sensor's export leaves unlabelled."""
    fields = {"".join(split_words(column.name)): column for column in raw.columns}
    if fields.keys() & {"sampletimefine", "packetcounter"} or {"counter", "quatw"} <= set(fields):
        _define_xsens(raw, fields)
    elif {"time", "secondselapsed"} <= set(fields) and fields.keys() & set(EULER):
        define_channels(raw, EULER, [fields.get(name) for name in EULER], "rad")
        raw.assumed.append("Sensor Logger's angles are in radians, about the phone's own axes.")
        raw.rank = 0
    elif (chip := fields.get("chiptime")) and chip.cells.nunique() > len(raw) / 2:
        # WitMotion's other time column is the computer's time of receipt.
        raw.channels["time"] = chip


def _define_xsens(raw: RawTable, fields: dict[str, Column]) -> None:
    is_dot = "eulerx" in fields or "quatw" in fields or "DeviceTag" in raw.preamble
    if (column := fields.get("sampletimefine")) and column.cells.notna().any():
        ticks = unwrap_clock(parse_numbers(column, raw.decimal)[0], 2.0**32)
        if raw.rate_hz:
            is_dot = raw.rate_hz * compute_median_step(ticks) > 1e5
        tick_s, family = (_DOT_TICK_S, "DOT") if is_dot else (_MTI_TICK_S, "MTi")
        raw.channels["time"] = Column(column.name, pd.Series(ticks * tick_s), "s")
        raw.assumed.append(
            f'"{column.name}" counts ticks of {tick_s:g} s, as on an Xsens {family}.'
        )
    if "counter" in fields:
        raw.channels["counter"] = fields["counter"]
    names = ("eulerx", "eulery", "eulerz") if "eulerx" in fields else EULER
    columns = [fields.get(name) for name in names]
    # The maker's own names start with a capital.
    define_channels(raw, EULER, [c if c and c.name[0].isupper() else None for c in columns], "deg")
    if "quatq0" in fields:
        define_channels(raw, QUATERNION, [fields.get(f"quatq{i}") for i in (1, 2, 3, 0)], "")
    stated = _XSENS_FRAME.search(raw.preamble)
    world = stated[1].upper() if stated else "ENU" if "DeviceTag" in raw.preamble else "NED"
    if world != "NED" and "roll" not in raw.channels:
        if "qw" not in raw.channels:
            define_channels(raw, QUATERNION, [fields.get(f"quat{axis}") for axis in "xyzw"], "")
        convert_quaternion_frames(raw, world, "FLU")
        raw.assumed.append(f"The quaternions are converted from {world} and FLU to NED and FRD.")
    elif world != "NED":
        raw.assumed.append(f"The angles are in {world}, with pitch positive bow down, as logged.")
