"""`read_log` on synthetic logs, beside each format's library, or the first release for NMEA."""

import struct
import sys
import tempfile
from functools import reduce
from operator import xor
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.comparison import Comparison, compare_within
from benchmarks.release import extract_release

_START_S = 1_700_000_000
_DIRECTORY = tempfile.TemporaryDirectory()
_COMPARE_ROLL = compare_within(1e-6, "roll")


def _list_rows(row_count):
    """List microseconds at 10 Hz, and six signals of which the first is roll in radians."""
    t = np.arange(row_count) / 10
    signals = 0.2 * np.sin(np.outer(t, [0.8, 0.7, 0.1, 0.9, 0.5, 0.3]) + 1)
    return zip(range(10**7, 10**7 + 10**5 * row_count, 10**5), *signals.T.tolist(), strict=True)


def _write_file(name, parts):
    path = Path(_DIRECTORY.name, name)
    path.write_bytes(b"".join(parts))
    return path


def _read_roll(path, inputs=()):
    from compendium.logs import ReadOptions, read_log

    return read_log(path, options=ReadOptions(inputs=inputs)).table["roll"].to_numpy()


def compare_bag(storage, row_count):
    """Odometry and one command. The peer deserializes every message."""
    from rosbags import rosbag1, rosbag2
    from rosbags.highlevel import AnyReader
    from rosbags.typesys import Stores, get_typestore

    is_ros1, path = storage == "bag", Path(_DIRECTORY.name, f"dive.{storage}")
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_JAZZY)
    serialize = store.serialize_ros1 if is_ros1 else store.serialize_cdr
    deserialize = store.deserialize_ros1 if is_ros1 else store.deserialize_cdr
    types = {"/odom": "nav_msgs/msg/Odometry", "/thrust": "std_msgs/msg/Float64"}
    # An all-zero message, with two empty frame names.
    header = bytes(20) if is_ros1 else b"\0\1\0\0" + bytes(8) + 2 * b"\1\0\0\0\0\0\0\0"
    odometry = deserialize(header + bytes(680), types["/odom"])
    stamp, attitude, twist = odometry.header.stamp, odometry.pose.pose.orientation, odometry.twist
    mcap = rosbag2.StoragePlugin.MCAP
    writer = (
        rosbag1.Writer(path) if is_ros1 else rosbag2.Writer(path, version=9, storage_plugin=mcap)
    )
    with writer:
        connections = [writer.add_connection(*item, typestore=store) for item in types.items()]
        for us, roll, _, thrust, u, v, r in _list_rows(row_count):
            time_ns = _START_S * 10**9 + 1000 * us
            stamp.sec, stamp.nanosec = divmod(time_ns, 10**9)
            attitude.x, attitude.w = np.sin(roll / 2), np.cos(roll / 2)
            twist.twist.linear.x, twist.twist.linear.y, twist.twist.angular.z = u, v, r
            for connection, message in zip(
                connections, (odometry, store.types[types["/thrust"]](thrust)), strict=True
            ):
                writer.write(connection, time_ns, serialize(message, connection.msgtype))

    def read_with_rosbags():
        parts = []
        with AnyReader([path]) as reader:
            for connection, _, data in reader.messages():
                message = reader.deserialize(data, connection.msgtype)
                if connection.topic == "/odom":
                    parts.append(message.pose.pose.orientation.x)
        return 2 * np.arcsin(parts)

    return Comparison(lambda: _read_roll(path, ["/thrust"]), read_with_rosbags, _COMPARE_ROLL)


def _read_with_pymavlink(path, message_types, field):
    from pymavlink import mavutil

    connection, values = mavutil.mavlink_connection(str(path)), []
    while message := connection.recv_match(type=message_types):
        if message.get_type() == message_types[0]:
            values.append(getattr(message, field))
    connection.close()
    return np.array(values)


def compare_tlog(row_count):
    """Attitude, velocity and servo outputs. The peer is a `recv_match` loop."""
    from pymavlink.dialects.v20.ardupilotmega import MAVLink

    sender = MAVLink(None, 1, 1)
    path = _write_file(
        "dive.tlog",
        (
            struct.pack(">Q", _START_S * 10**6 + us) + message.pack(sender)
            for us, *row in _list_rows(row_count)
            for message in (
                sender.attitude_encode(us // 1000, *row),
                sender.local_position_ned_encode(us // 1000, *row),
                sender.servo_output_raw_encode(us % 2**32, 0, *[int(1500 + 900 * row[2])] * 8),
            )
        ),
    )
    message_types = ["ATTITUDE", "LOCAL_POSITION_NED", "SERVO_OUTPUT_RAW"]
    return Comparison(
        lambda: _read_roll(path, ["SERVO_OUTPUT_RAW.servo1_raw"]),
        lambda: _read_with_pymavlink(path, message_types, "roll"),
        _COMPARE_ROLL,
    )


def compare_dataflash(row_count):
    """Attitude, gyros, velocity and servo outputs. The peer is a `recv_match` loop."""
    fields = {"ATT": "Roll,Pitch,Yaw", "IMU": "GyrX,GyrY,GyrZ", "XKF1": "VN,VE,VD", "RCOU": "A,B,C"}
    formats = [(128, 89, "FMT", "BBnNZ", "Type,Length,Name,Format,Columns")]
    formats += [(i, 23, name, "Qfff", f"TimeUS,{fields[name]}") for i, name in enumerate(fields)]
    parts = [
        b"\xa3\x95\x80" + struct.pack("<BB4s16s64s", code, size, *map(str.encode, texts))
        for code, size, *texts in formats
    ]
    for us, *row in _list_rows(row_count):
        for code, values in enumerate((np.degrees(row[:3]), row[1:4], row[2:5], row[3:])):
            parts.append(b"\xa3\x95" + struct.pack("<BQfff", code, us, *values))
    path = _write_file("dive.bin", parts)
    return Comparison(
        lambda: _read_roll(path, ["RCOU.A"]),
        lambda: np.radians(_read_with_pymavlink(path, list(fields), "Roll")),
        _COMPARE_ROLL,
    )


def compare_ulog(row_count):
    """Three topics that are read, among twenty, as PX4 logs many. The peer is `ULog(path)`."""
    from pyulog import ULog

    def encode_message(kind, payload):
        return struct.pack("<Hc", len(payload), kind) + payload

    topics = {"vehicle_attitude": "q", "vehicle_angular_velocity": "xyz", "actuator_outputs": "x"}
    topics |= {f"other_{index}": "x" for index in range(17)}
    parts = [b"ULog\x01\x12\x35\x01" + bytes(8)]
    for topic, field in topics.items():
        parts.append(encode_message(b"F", f"{topic}:uint64_t timestamp;float[4] {field};".encode()))
    for code, topic in enumerate(topics):
        parts.append(encode_message(b"A", struct.pack("<BH", 0, code) + topic.encode()))
    for us, roll, *row in _list_rows(row_count):
        for code in range(len(topics)):
            values = row[:4] if code else (np.cos(roll / 2), np.sin(roll / 2), 0, 0)
            parts.append(encode_message(b"D", struct.pack("<HQ4f", code, us, *values)))
    path = _write_file("dive.ulg", parts)
    return Comparison(
        lambda: _read_roll(path, ["actuator_outputs.x[0]"]),
        lambda: 2 * np.arcsin(ULog(str(path)).get_dataset("vehicle_attitude").data["q[1]"]),
        _COMPARE_ROLL,
    )


def compare_nmea(clock, row_count):
    """`$PSXN,23` after a logger's timestamps, and for the clock "ZDA" among a Seapath's others."""
    times = pd.date_range("2024-03-13 23:00", periods=row_count, freq="100ms")
    lines = []
    for t, (_, roll, pitch, _, heave, *_) in zip(
        times.to_pydatetime(), _list_rows(row_count), strict=True
    ):
        bodies = [f"PSXN,23,{20 * roll:.2f},{9 * pitch:.2f},134.16,{5 * heave:.2f}"]
        if clock == "ZDA":
            hhmmss = f"{t:%H%M%S.%f}"[:9]
            position = f"INGGA,{hhmmss},5307.012403,S,06724.614243,W,1,12,0.7,-4.87,M,13.38,M,,"
            bodies = [f"INZDA,{hhmmss},{t:%d,%m,%Y},,", position, "PSXN,20,1,0,0,0", *bodies]
        prefix = t.isoformat(timespec="microseconds")
        lines += [f"{prefix}Z ${b}*{reduce(xor, b.encode()):02X}\r\n".encode() for b in bodies]
    path, release_directory = _write_file("motion.log", lines), Path(_DIRECTORY.name, "release")

    def read_with_release():
        # Each side runs in its own process, which has not yet imported the package.
        if not release_directory.exists():
            extract_release(release_directory)
            sys.path.insert(0, str(release_directory / "src"))
        roll = _read_roll(path)
        assert sys.modules["compendium"].__file__.startswith(str(release_directory))
        return roll

    return Comparison(lambda: _read_roll(path), read_with_release, _COMPARE_ROLL)
