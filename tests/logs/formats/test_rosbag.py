"""ROS bags and their CSV exports. The expected frames come from rotation matrices."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

from compendium.errors import InputError
from compendium.logs import ReadOptions, raw, read_log
from compendium.pipeline.cache import hash_dependencies
from compendium.simulate.vehicle import Vehicle, multisine_thrust
from compendium.studies.registry import get_study

START_S = 1_700_000_000
ENU_FROM_NED = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]])
FLU_FROM_FRD = np.diag([1, -1, -1])
EULER, QUATERNION = ["roll", "pitch", "yaw"], ["qx", "qy", "qz", "qw"]
THRUST = ReadOptions(inputs=["/thrust"])
STORAGES = ["ros1", "sqlite3", "mcap"]


def build_odometry(table, start_s=START_S, is_ned=False):
    """The fields of nav_msgs/Odometry for a table in NED and FRD."""
    world, body = (np.eye(3), np.eye(3)) if is_ned else (ENU_FROM_NED, FLU_FROM_FRD)
    attitude = Rotation.from_euler("xyz", np.array(table[EULER])).as_matrix()
    vectors = {
        "pose.pose.position": table[[*"xyz"]].to_numpy() @ world.T,
        "pose.pose.orientation": Rotation.from_matrix(world @ attitude @ body).as_quat(),
        "twist.twist.linear": table[[*"uvw"]].to_numpy() @ body,
        "twist.twist.angular": table[[*"pqr"]].to_numpy() @ body,
    }
    fields = pd.DataFrame(
        {f"{k}.{'xyzw'[i]}": part for k, parts in vectors.items() for i, part in enumerate(parts.T)}
    )
    stamp_ns = start_s * 10**9 + (table["t"] * 1e9).round().astype(int).to_numpy()
    fields["header.stamp.sec"], fields["header.stamp.nanosec"] = np.divmod(stamp_ns, 10**9)
    return fields.assign(**{"header.frame_id": "world_ned" if is_ned else "odom"})


def list_messages(message_type, t, fields, latency_s=0):
    records = [(message_type, values) for values in fields.to_dict("records")]
    return list(zip(START_S + t + latency_s, records, strict=True))


def list_topics(vehicle, **odometry):
    # The receipt times come in bursts, so only the header's are usable.
    latency_s = 0.002 + 0.1 * (3 - vehicle.index % 4)
    fields, thrust = build_odometry(vehicle, **odometry), pd.DataFrame({"data": vehicle["thrust"]})
    return {
        "/odom": list_messages("nav_msgs/msg/Odometry", vehicle["t"], fields, latency_s),
        "/thrust": list_messages("std_msgs/msg/Float64", vehicle["t"], thrust),
    }


def assert_states_equal(log, vehicle):
    expected = vehicle.drop(columns=["t", "thrust"])
    assert log.rate_hz == 10
    np.testing.assert_allclose(log.table[expected.columns], expected, atol=1e-9)


@pytest.mark.parametrize(
    ("storage", "compression"),
    [*((s, None) for s in STORAGES), ("ros1", "BZ2"), ("sqlite3", "FILE"), ("mcap", "STORAGE")],
)
def test_odometry_and_thrust(storage, compression, vehicle, write_bag):
    log = read_log(write_bag(list_topics(vehicle[:60]), storage, compression), options=THRUST)
    assert_states_equal(log, vehicle[:60])
    np.testing.assert_array_equal(log.table["/thrust"], vehicle["thrust"][:60])
    assert (log.name, log.start_time) == (
        "dive" if storage == "ros1" else "dive.2",
        "2023-11-14T22:13:20.000",
    )
    assert any("ENU world and FLU body axes are converted" in note for note in log.assumed)


def test_ned_frame_is_kept(vehicle, write_bag):
    assert_states_equal(read_log(write_bag(list_topics(vehicle[:60], is_ned=True))), vehicle[:60])


@pytest.mark.parametrize("storage", STORAGES[1:])
def test_every_path_to_a_ros2_bag(storage, vehicle, write_bag, tmp_path):
    bag = write_bag(list_topics(vehicle[:30]), storage)
    file = next(bag.glob("dive*"))
    archive = shutil.make_archive(tmp_path / "zipped", "zip", tmp_path, bag.name)
    for path in (bag / "metadata.yaml", file, shutil.copy(file, tmp_path / "renamed"), archive):
        assert_states_equal(read_log(path, options=THRUST), vehicle[:30])
    assert read_log(bag / "metadata.yaml").sha256 == read_log(bag).sha256
    (bag / "metadata.yaml").unlink()
    assert_states_equal(read_log(bag, options=THRUST), vehicle[:30])


def test_unstamped_topic_joins_a_simulated_clock(vehicle, write_bag):
    topics = list_topics(vehicle[:60])
    fields = build_odometry(vehicle[:60], start_s=0)
    topics["/odom"] = list_messages("nav_msgs/msg/Odometry", vehicle["t"][:60], fields)
    log = read_log(write_bag(topics), options=THRUST)
    np.testing.assert_array_equal(log.table["/thrust"], vehicle["thrust"][:60])


def test_imu_and_dvl_are_joined_and_a_command_is_no_state(vehicle, write_bag):
    vehicle, twist_type = vehicle[:100], "geometry_msgs/msg/TwistStamped"
    fields, t = build_odometry(vehicle).assign(**{"header.frame_id": "base_link"}), vehicle["t"]
    imu = fields.rename(
        columns=lambda n: n.replace("pose.pose.", "").replace(
            "twist.twist.angular", "angular_velocity"
        )
    )
    dvl = fields.rename(columns=lambda name: name.replace("twist.twist.lin", "twist.lin"))
    motors = pd.DataFrame({"data": [[x, 0, -x] for x in vehicle["thrust"]]})
    bag = write_bag(
        {
            "/imu/data": list_messages("sensor_msgs/msg/Imu", t, imu),
            "/dvl": list_messages(twist_type, t, dvl)[::2],
            "/cmd_vel": list_messages(twist_type, t, dvl.assign(**{"twist.linear.x": 9.0})),
            "/motors": list_messages("std_msgs/msg/Float64MultiArray", t, motors),
        }
    )
    log = read_log(bag, options=ReadOptions(inputs=["/motors"]))
    assert (log.rate_hz, log.inputs) == (5, tuple(f"/motors/data[{i}]" for i in range(3)))
    np.testing.assert_allclose(
        log.table[[*"uvwpqr", *EULER]], vehicle[[*"uvwpqr", *EULER]][::2], atol=1e-9
    )
    assert read_log(bag, options=ReadOptions(inputs=["data[2]"])).inputs == ("data[2]",)
    ship = read_log(bag, "ship")
    assert ship.rate_hz == 10 and "/motors/data[0]" in ship.unused
    np.testing.assert_allclose(ship.table["pitch"], np.degrees(vehicle["pitch"]), atol=1e-9)


def test_two_odometry_topics_are_listed(vehicle, write_bag):
    topics = list_topics(vehicle[:30]) | {"/truth": list_topics(2 * vehicle[:30])["/odom"]}
    bag = write_bag(topics)
    with pytest.raises(InputError, match=r'"/odom", "/truth" each .*{"u": "/odom/u"}'):
        read_log(bag, "vehicle")
    assert_states_equal(read_log(bag, options=ReadOptions(columns={"u": "/odom/u"})), vehicle[:30])
    with pytest.raises(InputError, match=r'{"qw": "/odom/qw"}'):
        read_log(bag, "ship")
    assert read_log(bag, "ship", ReadOptions(columns={"qw": "/odom/qw"})).rate_hz == 10


@pytest.mark.parametrize("storage", STORAGES)
def test_truncated_bag_gives_one_line(storage, vehicle, write_bag):
    bag = write_bag(list_topics(vehicle[:60]), storage)
    file = bag if bag.is_file() else next(bag.glob("dive*"))
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=r"^[^\n]*ROS bag[^\n]*truncated or damaged.$"):
        read_log(bag)


@pytest.mark.parametrize(
    ("storage", "compression"), [("ros1", "BZ2"), ("sqlite3", "FILE"), ("mcap", "STORAGE")]
)
def test_size_limit_holds_after_decompression(storage, compression, write_bag, monkeypatch):
    text = [(START_S, ("std_msgs/msg/String", {"data": "a" * 10**6}))]
    bag = write_bag({"/text": text}, storage, compression)
    monkeypatch.setattr(raw, "MAX_BYTES", 10**5)
    with pytest.raises(InputError, match="larger than the limit"):
        read_log(bag)


@pytest.mark.parametrize("prefix", ["field.", ".", ""], ids=["rostopic", "rosbag_to_csv", "bagpy"])
def test_csv_exports(prefix, vehicle, write_file):
    fields = build_odometry(vehicle)
    seconds, nanoseconds = fields.pop("header.stamp.sec"), fields.pop("header.stamp.nanosec")
    if prefix == "field.":
        fields["header.stamp"] = seconds * 10**9 + nanoseconds
    else:
        fields["header.stamp.secs"], fields["header.stamp.nsecs"] = seconds, nanoseconds
    table = fields.add_prefix(prefix).assign(time=START_S + vehicle.index // 8 * 0.8)
    for text in (table.to_csv(index=False), table.to_csv(index=False).upper()):
        assert_states_equal(read_log(write_file(text)), vehicle)


@pytest.mark.parametrize("stamp", ["seconds", "parts", None])
def test_plotjuggler_export(stamp, vehicle, write_file):
    fields, t = build_odometry(vehicle).drop(columns="header.frame_id"), START_S + vehicle["t"]
    if stamp != "parts":
        fields = fields.drop(columns=["header.stamp.sec", "header.stamp.nanosec"])
    if stamp == "seconds":
        fields["header.stamp"] = t
    odometry = fields.rename(columns=lambda name: f"/rov/odom/{name.replace('.', '/')}")
    commands = pd.DataFrame({"/thrust/data": vehicle["thrust"], "/cmd_vel/linear/x": 9.0})
    table = pd.concat([odometry.assign(__time=t), commands.assign(__time=t + 0.002)])
    path = write_file(table.sort_values("__time").sort_index(axis=1).to_csv(index=False))
    log = read_log(path, options=THRUST)
    assert_states_equal(log, vehicle)
    np.testing.assert_allclose(log.table["/thrust"], vehicle["thrust"])


def test_plotjuggler_export_without_a_standard_message(ship, assert_reads_as):
    table = ship.set_axis(["__time", "/imu/roll", "/imu/pitch", "/heave"], axis=1)
    assert_reads_as(read_log(table), ship)


def test_camera_imu_is_no_state(vehicle, write_bag):
    fields, t = build_odometry(vehicle[:30]), vehicle["t"][:30]
    imu = fields.rename(columns=lambda name: name.removeprefix("pose.pose."))
    camera = imu.assign(**{"header.frame_id": "camera_imu_optical_frame"})
    topics = {"/camera/imu": camera, "/imu": imu}
    bag = write_bag({k: list_messages("sensor_msgs/msg/Imu", t, v) for k, v in topics.items()})
    assert any('"/imu" is read' in note for note in read_log(bag).assumed)


@pytest.mark.parametrize("storage", ["ros1", "mcap"])
def test_empty_and_repeated_message_types(storage, vehicle, write_bag):
    topics = list_topics(vehicle[:30])
    topics |= {"/tick": [(START_S, ("std_msgs/msg/Empty", {}))], "/other": topics["/thrust"]}
    log = read_log(write_bag(topics, storage), options=ReadOptions(inputs=["/other"]))
    assert_states_equal(log, vehicle[:30])
    np.testing.assert_array_equal(log.table["/other"], vehicle["thrust"][:30])


def test_bag_without_type_definitions(vehicle, write_bag):
    """ROS 2 stores none before Iron."""
    file = next(write_bag(list_topics(vehicle[:30]), "sqlite3").glob("*.db3"))
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("DROP TABLE message_definitions")
        database.execute("UPDATE schema SET schema_version = 3")
    assert_states_equal(read_log(file, options=THRUST), vehicle[:30])


def test_changed_bag_makes_a_run_stale(vehicle, write_bag):
    bag, notebook = write_bag(list_topics(vehicle[:10])), get_study("vehicle").notebook
    parameters = {"data": [str(bag)]}
    before = hash_dependencies(notebook, parameters, "vehicle")
    with next(bag.glob("dive*")).open("ab") as file:
        file.write(b"\0")
    assert hash_dependencies(notebook, parameters, "vehicle") != before


@pytest.mark.slow
def test_study_of_a_bag_equals_that_of_its_csv(write_bag, tmp_path):
    log = Vehicle.read().simulate(multisine_thrust(np.arange(900) / 10, 7), 0.1)
    table, inputs = log.table.reset_index(), [f"tau{i}" for i in range(len(log.inputs))]
    table = table.rename(columns=dict(zip(log.inputs, inputs, strict=True)))
    table[QUATERNION] = Rotation.from_euler("xyz", np.array(table[EULER])).as_quat()
    table.drop(columns=EULER).to_csv(tmp_path / "dive.csv", index=False)
    thrust = pd.DataFrame({"data": table[inputs].to_numpy().tolist()})
    bag = write_bag(
        {
            "/odom": list_messages(
                "nav_msgs/msg/Odometry", table["t"], build_odometry(table), 0.004
            ),
            "/thrust": list_messages("std_msgs/msg/Float64MultiArray", table["t"], thrust),
        }
    )
    scores = []
    for path, names in ((bag, "/thrust"), (tmp_path / "dive.csv", ",".join(inputs))):
        output_directory = tmp_path / f"results-{path.name}"
        command = ["run", "vehicle", "--quick", "--data", path, "--inputs", names]
        subprocess.run(
            [
                sys.executable,
                "-c",
                "from compendium.cli import main; main()",
                *command,
                "--out",
                output_directory,
            ],
            check=True,
        )
        scores.append(pd.read_csv(next(output_directory.glob("vehicle/dive*/scores.csv"))))
    pd.testing.assert_frame_equal(*(s.drop(columns="case") for s in scores), rtol=1e-3)
