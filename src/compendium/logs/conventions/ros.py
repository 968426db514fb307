"""ROS messages. REP 103 gives SI units, ENU world axes and FLU body axes, or NED with `_ned`."""

import re
from collections import defaultdict

import pandas as pd

from compendium.logs.conventions.channels import (
    convert_quaternion_frames,
    define_channels,
    define_clock,
    negate_channels,
    split_messages,
)
from compendium.logs.names import ANGULAR, EARTH_VELOCITY, LINEAR, POSITION, QUATERNION
from compendium.logs.numbers import parse_numbers
from compendium.logs.raw import Column, RawTable
from compendium.logs.units import split_words

STATE_TYPES = (
    "nav_msgs/msg/Odometry",
    "sensor_msgs/msg/Imu",
    "geometry_msgs/msg/PoseWithCovarianceStamped",
    "geometry_msgs/msg/PoseStamped",
    "geometry_msgs/msg/TwistWithCovarianceStamped",
    "geometry_msgs/msg/TwistStamped",
)
"""The message types that hold a state, in order of preference."""
_COMMAND_WORDS = {"cmd", "command", "setpoint", "target", "desired", "goal", "ref", "reference"}
_WORLD_WORDS = {"map", "odom", "world", "earth"}
_EXPORTED_FIELD = re.compile(r"field\.|\.?(header\.stamp|pose\.pose\.|twist\.twist\.)", re.I)
_UNSTAMPED_FIELD = re.compile(
    r"(/pose|/twist|/wrench)*(/(position|orientation|linear\w*|angular\w*|force|torque))?/[^/]*$",
    re.I,
)
_WRAPPER = re.compile(r"^(field\.|\.)?(pose\.|twist\.)*")


def is_state_topic(topic: str, message_type: str) -> bool:
    """Test for a measured state. Commands and setpoints use the same message types."""
    return message_type in STATE_TYPES and not _COMMAND_WORDS & set(split_words(topic))


def split_plotjuggler_export(raw: RawTable) -> list[RawTable]:
    """Split PlotJuggler's CSV, with `__time` and `/TOPIC/FIELD`, into a table for each topic."""
    columns = [column for column in raw.columns if column.name.startswith("/")]
    receipts = next((column for column in raw.columns if column.name.lower() == "__time"), None)
    if not (receipts and columns):
        return [raw]
    stamped = {m[1] for c in columns if (m := re.match("(.+)/header/stamp", c.name, re.I))}
    by_topic: dict[str, list[Column]] = defaultdict(list)
    for column in columns:
        name = column.name
        topics = [topic for topic in stamped if name.startswith(f"{topic}/")]
        topic = max(topics, key=len) if topics else _UNSTAMPED_FIELD.sub("", name)
        field, cells = name[len(topic) + 1 :].replace("/", "."), column.cells
        if field.lower() == "header.stamp":  # In seconds, where rostopic writes nanoseconds.
            cells = pd.Series(1e9 * parse_numbers(column, raw.decimal)[0])
        by_topic[topic or name].append(Column(field, cells))
    tables = split_messages(raw, by_topic, receipts, _define_topic)
    # Without a standard message, the columns are matched by name, as in any table.
    return tables if any(table.channels.keys() - {"time"} for table in tables) else [raw]


def define_ros_export(raw: RawTable) -> None:
    """Recognise one topic as `rostopic echo -p`, rosbag_to_csv or bagpy writes it."""
    if any(_EXPORTED_FIELD.match(column.name) for column in raw.columns):
        _define_topic(raw, raw.title)


def _define_topic(raw: RawTable, topic: str) -> None:
    define_ros_clock(raw)
    # A bare Twist is a command, but a single file is what the user chose to read.
    is_state = any(
        re.search(r"header\.|orientation\.|twist\.twist", c.name, re.I) for c in raw.columns
    )
    if not _COMMAND_WORDS & set(split_words(topic)) and (is_state or not topic):
        define_ros_states(raw)
        raw.rank = -len(raw.channels)


def define_ros_clock(raw: RawTable) -> None:
    """Define the time as `header.stamp`, and mark the header's fields as metadata."""
    fields = _index_fields(raw)
    raw.metadata_names = tuple(
        column.name for name, column in fields.items() if name.startswith(("header.", "layout."))
    )
    stamp = [column for name, column in fields.items() if name.startswith("header.stamp")]
    parts = [parse_numbers(column, raw.decimal)[0] for column in sorted(stamp, key=_is_fraction)]
    if parts:
        seconds = parts[0] + 1e-9 * parts[1] if len(parts) > 1 else 1e-9 * parts[0]
        define_clock(raw, re.sub(r"(?i)(?<=stamp)\..*", "", stamp[0].name), seconds)


def define_ros_states(raw: RawTable) -> None:
    """Define the pose and velocities that the message has, in NED and FRD axes."""
    fields = _index_fields(raw)

    def get_vector(name: str, axes: str = "xyz") -> list[Column | None]:
        return [fields.get(f"{name}.{axis}") for axis in axes]

    def get_words(name: str) -> set[str]:
        return set(split_words(str(fields[name].cells.iloc[0]))) if name in fields else set()

    frame, child_frame = get_words("header.frame_id"), get_words("child_frame_id")
    if "optical" in (child_frame or frame):  # A camera's axes, in which z points forward.
        return
    world = "NED" if frame & {"ned", "frd"} else "ENU"
    is_frd = child_frame & {"ned", "frd"} or (world == "NED" and "flu" not in child_frame)
    body = "FRD" if is_frd else "FLU"
    world_axes = "xyz" if world == "NED" else "yxz"
    define_channels(raw, POSITION, get_vector("position", world_axes), "m")
    # An Imu message without an orientation has a covariance of -1.
    covariance = fields.get("orientation_covariance[0]") or fields.get("orientation_covariance0")
    if not covariance or not (covariance.cells == -1).all():
        define_channels(raw, QUATERNION, get_vector("orientation", "xyzw"), "")
    # Odometry's twist is in its child frame, and a stamped twist in its own.
    if frame & _WORLD_WORDS and "orientation.w" not in fields and "child_frame_id" not in fields:
        define_channels(raw, EARTH_VELOCITY, get_vector("linear", world_axes), "m/s")
    else:
        define_channels(raw, LINEAR, get_vector("linear"), "m/s")
        angular = "angular_velocity" if "angular_velocity.z" in fields else "angular"
        define_channels(raw, ANGULAR, get_vector(angular), "rad/s")
    convert_quaternion_frames(raw, world, body)
    negate_channels(raw, ["z", "down_velocity"] if world == "ENU" else [])
    negate_channels(raw, ["v", "w", "q", "r"] if body == "FLU" else [])
    if raw.channels.keys() - {"time"}:
        action = "kept" if (world, body) == ("NED", "FRD") else "converted to NED and FRD"
        raw.assumed.append(
            f"{raw.title or 'The ROS message'}: {world} world and {body} body axes are {action}. "
            "Inputs stay as logged, and no tf transform is applied."
        )


def _index_fields(raw: RawTable) -> dict[str, Column]:
    return {_WRAPPER.sub("", column.name.lower()): column for column in raw.columns}


def _is_fraction(column: Column) -> bool:
    return column.name.lower().endswith(("nsec", "nsecs", "nanosec"))
