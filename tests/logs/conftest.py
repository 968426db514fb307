"""Small synthetic logs whose right reading is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation


@pytest.fixture
def ship():
    """30 s at 10 Hz, in degrees and metres."""
    t = np.arange(300) / 10
    motion = {"roll": 3 * np.sin(t / 1.5), "pitch": np.cos(t / 1.1), "heave": np.sin(t / 0.9) / 2}
    return pd.DataFrame({"time": t, **motion}).round(2)


@pytest.fixture
def vehicle():
    """A turning, rolling vehicle whose pose and body velocities agree. Yaw is not wrapped."""
    t = np.arange(400) / 10
    roll, pitch, yaw = 0.2 * np.sin(t), 0.1 * np.sin(0.7 * t), 0.25 * t + 0.3 * np.sin(t / 2)
    d_roll, d_pitch, d_yaw = 0.2 * np.cos(t), 0.07 * np.cos(0.7 * t), 0.25 + 0.15 * np.cos(t / 2)
    body = np.column_stack([1 + 0.2 * np.sin(t / 3), 0.1 * np.cos(t / 2), 0.05 * np.sin(t)])
    attitude = Rotation.from_euler("ZYX", np.column_stack([yaw, pitch, roll]))
    table = pd.DataFrame({"t": t, "roll": roll, "pitch": pitch, "yaw": yaw})
    table[["u", "v", "w"]] = body
    table["p"] = d_roll - d_yaw * np.sin(pitch)
    table["q"] = d_pitch * np.cos(roll) + d_yaw * np.cos(pitch) * np.sin(roll)
    table["r"] = d_yaw * np.cos(pitch) * np.cos(roll) - d_pitch * np.sin(roll)
    table[["x", "y", "z"]] = np.cumsum(attitude.apply(body), axis=0) / 10
    table["thrust"] = 20 + 5 * np.sin(t / 4)
    return table


@pytest.fixture
def bearings():
    """Uneven times, and bearings that pass through north."""
    i = np.arange(90)
    own = {"own_x": 55.5 * i, "own_y": -80.0 * abs(i - 45)}
    return pd.DataFrame({"time": 20.0 * i + i % 3, "bearing": (350 + 0.25 * i) % 360, **own})


@pytest.fixture
def write_file(tmp_path):
    """Write text or bytes to a file, and return its path."""

    def write(content, name="trial.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content.encode(encoding) if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def assert_reads_as():
    """Check a log against a table whose first column is the time."""

    def assert_log_equals(log, expected, tolerance=1e-9):
        time, *channels = expected.columns
        assert sorted(log.table.columns) == sorted(channels)
        np.testing.assert_allclose(log.table.index, expected[time], atol=1e-6)
        np.testing.assert_allclose(log.table[channels], expected[channels], atol=tolerance)

    return assert_log_equals


@pytest.fixture
def write_bag(tmp_path):
    """Write {topic: [(receipt time in s, message), …]} as a bag, and return its path.

    A message is (type, {field path: value}). Its other fields are zero.
    """
    pytest.importorskip("rosbags")
    from rosbags import rosbag1, rosbag2, typesys

    def build_message(store, message_type, values, prefix=""):
        arguments = {}
        for name, (node, detail) in store.fielddefs[message_type][1]:
            path = prefix + name
            if node.name == "NAME":
                arguments[name] = build_message(store, detail, values, f"{path}.")
            elif node.name == "BASE":
                arguments[name] = values.get(path, "" if detail[0] == "string" else 0)
            elif detail[0][0].name == "NAME":
                arguments[name] = []
            else:
                arguments[name] = np.array(values.get(path, [0] * detail[1]), detail[0][1][0])
        return store.types[message_type](**arguments)

    def write(topics, storage="mcap", compression=None):
        is_ros1 = storage == "ros1"
        store = typesys.get_typestore(typesys.Stores["ROS1_NOETIC" if is_ros1 else "ROS2_JAZZY"])
        serialize = store.serialize_ros1 if is_ros1 else store.serialize_cdr
        if is_ros1:
            writer = rosbag1.Writer(path := tmp_path / "dive.bag")
            if compression:
                writer.set_compression(writer.CompressionFormat.BZ2)
        else:
            plugin = rosbag2.StoragePlugin[storage.upper()]
            writer = rosbag2.Writer(path := tmp_path / "dive.2", version=9, storage_plugin=plugin)
            if compression:
                writer.set_compression(
                    rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD
                )
        with writer:
            records = []
            for topic, messages in topics.items():
                connection = writer.add_connection(topic, messages[0][1][0], typestore=store)
                records += [(t, connection, *message) for t, message in messages]
            for t, connection, message_type, values in sorted(records, key=lambda r: r[0]):
                data = serialize(build_message(store, message_type, values), message_type)
                writer.write(connection, round(t * 1e6) * 1000, data)
        return path

    return write
