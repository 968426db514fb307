"""MAVLink, ArduPilot dataflash and PX4 messages. All use NED world axes and FRD body axes."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from compendium.logs.conventions.channels import define_channels, define_clock, split_messages
from compendium.logs.dates import unwrap_clock
from compendium.logs.names import ANGULAR, EARTH_VELOCITY, EULER, POSITION, QUATERNION
from compendium.logs.numbers import parse_numbers
from compendium.logs.raw import Column, RawTable

_RATES = (ANGULAR, "rollspeed pitchspeed yawspeed", "rad/s")
_LOCAL_POSITION = [(POSITION, "x y z", "m"), (EARTH_VELOCITY, "vx vy vz", "m/s")]
_DATAFLASH_ATTITUDE = (EULER, "Roll Pitch Yaw", "deg")
_DATAFLASH_FILTER = [
    _DATAFLASH_ATTITUDE,
    (POSITION, "PN PE PD", "m"),
    (EARTH_VELOCITY, "VN VE VD", "m/s"),
]
STATE_MESSAGES: dict[str, Sequence[tuple[tuple[str, ...], str, str]]] = {
    "ATTITUDE": [(EULER, "roll pitch yaw", "rad"), _RATES],
    "ATTITUDE_QUATERNION": [(QUATERNION, "q2 q3 q4 q1", ""), _RATES],
    "LOCAL_POSITION_NED": _LOCAL_POSITION,
    "GLOBAL_POSITION_INT": [(EARTH_VELOCITY, "vx vy vz", "cm/s")],
    "AHRS2": [(EULER, "roll pitch yaw", "rad")],
    "ATT": [_DATAFLASH_ATTITUDE],
    "XKF1": _DATAFLASH_FILTER,
    "NKF1": _DATAFLASH_FILTER,
    "IMU": [(ANGULAR, "GyrX GyrY GyrZ", "rad/s")],
    "AHR2": [_DATAFLASH_ATTITUDE],
    "vehicle_attitude": [(QUATERNION, "q[1] q[2] q[3] q[0]", ""), _RATES],
    "vehicle_angular_velocity": [(ANGULAR, "xyz[0] xyz[1] xyz[2]", "rad/s")],
    "vehicle_local_position": _LOCAL_POSITION,
    "vehicle_odometry": [(ANGULAR, " ".join(f"angular_velocity[{i}]" for i in range(3)), "rad/s")],
}
"""The channels, fields and unit of each message that holds a state, in order of preference."""
INSTANCE_FIELDS = {"IMU": "I", "XKF1": "C", "NKF1": "C"}
"""The dataflash field that numbers a message's sensors or filter cores."""
_CLOCK_FIELDS = {
    "time_boot_ms": 1e-3,
    "time_usec": 1e-6,
    "timeus": 1e-6,
    "timems": 1e-3,
    "timestamp_sample": 1e-6,
    "timestamp": 1e-6,
}
_METADATA_FIELDS = (*_CLOCK_FIELDS, "target", "target_system", "target_component", "port")
_VALIDITY_FIELDS = {
    "xy_valid": POSITION[:2],
    "z_valid": POSITION[2:],
    "v_xy_valid": EARTH_VELOCITY[:2],
    "v_z_valid": EARTH_VELOCITY[2:],
}
DATAFLASH_MESSAGES = (*STATE_MESSAGES, "GPS")
"""The dataflash messages that are decoded without being requested."""
_GPS_EPOCH_S, _WEEK_S, _LEAP_S = 315_964_800, 604_800, 18
_EXPORTED_FIELD = re.compile(r"([A-Z][A-Z0-9_]+)\.(\w+)")


def define_message(raw: RawTable, message: str, instance: int = 0) -> None:
    """Define the clock and the states of a table that holds one type of message."""
    fields = {column.name.lower(): column for column in raw.columns}
    raw.matches_names, raw.is_concurrent = False, True
    raw.metadata_names = tuple(fields[name].name for name in _METADATA_FIELDS if name in fields)
    for name, unit_s in _CLOCK_FIELDS.items():
        if name in fields and "time" not in raw.channels:
            ticks = parse_numbers(fields[name], raw.decimal)[0]
            # SERVO_OUTPUT_RAW counts microseconds in 32 bits, which wrap after 72 minutes.
            wraps = 0.99 * 2**32 < np.nanmax(ticks, initial=0) < 2**32
            define_clock(
                raw, fields[name].name, unit_s * (unwrap_clock(ticks, 2.0**32) if wraps else ticks)
            )
    if message not in STATE_MESSAGES:
        return
    raw.rank = list(STATE_MESSAGES).index(message) + len(STATE_MESSAGES) * instance
    for channels, names, unit in STATE_MESSAGES[message]:
        define_channels(raw, channels, [fields.get(name) for name in names.lower().split()], unit)
    for name, channels in _VALIDITY_FIELDS.items():
        for column in filter(None, map(raw.channels.get, channels if name in fields else ())):
            column.faults = {"flagged invalid": (fields[name].cells == 0).to_numpy()}
    # Without horizontal aiding, the filter gives only depth and its rate.
    north = raw.channels.get(EARTH_VELOCITY[0])
    if north and (not north.cells.any() or any(rows.all() for rows in north.faults.values())):
        for channel in (*EARTH_VELOCITY, *POSITION[:2]):
            raw.channels.pop(channel, None)
    raw.assumed.append("The autopilot's NED world and FRD body axes are kept.")


def apply_gps_date(tables: list[RawTable]) -> list[RawTable]:
    """Move the tables' clocks from boot time to UTC, if a GPS receiver had a fix."""
    timed = [table for table in tables if "time" in table.channels]
    for table in timed:
        fields = {column.name: column.cells for column in table.columns}
        if fields.keys() >= {"GWk", "GMS"}:
            weeks = fields["GWk"].where(fields["GWk"] > 0)
            utc = _GPS_EPOCH_S - _LEAP_S + _WEEK_S * weeks + fields["GMS"] / 1e3
        elif "time_utc_usec" in fields:
            utc = fields["time_utc_usec"].where(fields["time_utc_usec"] > 0) / 1e6
        else:
            continue
        if len(offsets := (utc - table.channels["time"].cells).dropna()):
            for clock in (other.channels["time"] for other in timed):
                clock.cells = clock.cells + round(offsets.median(), 3)
            break
    return tables


def split_mavlink_export(raw: RawTable) -> list[RawTable]:
    """Split the CSV of `mavlogdump.py` into a table for each message. Others are unchanged."""
    names = {column.name.lower(): column for column in raw.columns}
    if "timeus" in names:
        _define_dataflash_export(raw, names)
    by_message: dict[str, list[Column]] = defaultdict(list)
    for column in raw.columns:
        if match := _EXPORTED_FIELD.fullmatch(column.name):
            by_message[match[1]].append(Column(match[2], column.cells))
    has_clock = any(
        c.name.lower() in _CLOCK_FIELDS for columns in by_message.values() for c in columns
    )
    if "timestamp" not in names or not (has_clock or "ATTITUDE" in by_message):
        return [raw]
    return split_messages(raw, by_message, names["timestamp"], define_message)


def _define_dataflash_export(raw: RawTable, names: dict[str, Column]) -> None:
    """The export of one dataflash message has field names without the message's."""
    message = "XKF1" if "vn" in names else "ATT" if "roll" in names else "IMU" * ("gyrx" in names)
    if instance_column := names.get(INSTANCE_FIELDS.get(message, "").lower()):
        instances = parse_numbers(instance_column, raw.decimal)[0]
        is_other = instances > np.nanmin(instances, initial=np.inf)
        raw.count_dropped(f"later instance of {message}", is_other)
        for column in raw.columns:
            column.cells = column.cells[~is_other].reset_index(drop=True)
    define_message(raw, message)
    raw.matches_names = True


def define_px4_exports(tables: list[RawTable]) -> None:
    """Recognise the files of `ulog2csv`, which are named LOG_TOPIC_INSTANCE, by their attitude."""
    names = {
        table: {c.name.lower() for c in table.columns} for table in tables if table.matches_names
    }
    if not any(own >= {"timestamp", "q[0]", "q[3]"} for own in names.values()):
        return
    for table in (table for table, own in names.items() if "timestamp" in own):
        match = re.search(r"(vehicle_[a-z_]+)_(\d)$", table.title)
        if match or "q[0]" not in names[table] or re.search(r"_\d$", table.title):
            define_message(table, match[1] if match else "", int(match[2]) if match else 0)
        else:
            define_message(table, "vehicle_attitude")
