"""MAVLink telemetry, ArduPilot dataflash and PX4 logs, and their CSV exports."""

import struct
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

from compendium.errors import InputError
from compendium.logs import ReadOptions, read_log
from compendium.logs.conventions.autopilots import STATE_MESSAGES

mavlink = pytest.importorskip("pymavlink.dialects.v20.ardupilotmega")
pytest.importorskip("pyulog")

EULER, STATES = ["roll", "pitch", "yaw"], [*"uvwpqrxyz", "roll", "pitch", "yaw"]


@pytest.fixture
def dive(vehicle):
    """The vehicle, with what an autopilot logs: NED velocity, a quaternion and PWM."""
    attitude = Rotation.from_euler("xyz", np.array(vehicle[EULER]))
    vehicle[["vn", "ve", "vd"]] = attitude.apply(np.array(vehicle[[*"uvw"]]))
    vehicle[["qx", "qy", "qz", "qw"]] = attitude.as_quat()
    vehicle["pwm"] = (1000 + 25 * vehicle["thrust"]).astype(int)
    vehicle["us"] = 50_000_000 + 100_000 * vehicle.index
    return vehicle[:120]


def encode_tlog(dive, is_version_1=False):
    sender, data = mavlink.MAVLink(None, 1, 1), b""
    for index, r in enumerate(dive.itertuples()):
        messages = [
            sender.heartbeat_encode(12, 3, 0, 0, 4),
            sender.manual_control_encode(1, index, 2 * index, 500, -index, 0),
            sender.servo_output_raw_encode(r.us, 0, r.pwm, *[1500] * 7),
            sender.attitude_encode(r.us // 1000, r.roll, r.pitch, r.yaw, r.p, r.q, r.r),
            sender.local_position_ned_encode(r.us // 1000, r.x, r.y, r.z, r.vn, r.ve, r.vd),
        ]
        for message in messages:
            receipt = struct.pack(">Q", 1_700_000_000_000_000 + 100_000 * index)
            data += receipt + message.pack(sender, force_mavlink1=is_version_1)
    return data


def encode_dataflash(dive):
    layouts = {
        "RCOU": ("QHH", "QHH", "TimeUS,C1,C2"),
        "ATT": ("Qcfff", "Qhfff", "TimeUS,DesRoll,Roll,Pitch,Yaw"),
        "IMU": ("QBfff", "QBfff", "TimeUS,I,GyrX,GyrY,GyrZ"),
        "XKF1": ("QBffffff", "QBffffff", "TimeUS,C,VN,VE,VD,PN,PE,PD"),
    }
    data = b"\xa3\x95\x80" + struct.pack(
        "<BB4s16s64s", 128, 89, b"FMT", b"BBnNZ", b"Type,Length,Name,Format,Columns"
    )
    for code, (name, (types, packing, names)) in enumerate(layouts.items()):
        size, texts = 3 + struct.calcsize("<" + packing), map(str.encode, (name, types, names))
        data += b"\xa3\x95\x80" + struct.pack("<BB4s16s64s", code, size, *texts)
    for r in dive.itertuples():
        for name, values in [
            ("RCOU", (r.pwm, 1500)),
            ("ATT", (0, *np.degrees([r.roll, r.pitch, r.yaw]))),
            ("IMU", (1, 7, 8, 9)),
            ("IMU", (0, r.p, r.q, r.r)),
            ("XKF1", (0, r.vn, r.ve, r.vd, r.x, r.y, r.z)),
        ]:
            header = bytes([0xA3, 0x95, list(layouts).index(name)])
            data += header + struct.pack("<" + layouts[name][1], r.us, *values)
    return data


def encode_dataflash_text(dive):
    lines = [
        "FMT, 128, 89, FMT, BBnNZ, Type,Length,Name,Format,Columns",
        "FMT, 1, 75, MSG, QZ, TimeUS,Message",
        "FMT, 2, 15, RCOU, QHH, TimeUS,C1,C2",
        "FMT, 3, 24, IMU, QBfff, TimeUS,I,GyrX,GyrY,GyrZ",
        "FMT, 4, 48, XKF1, QBfffffffff, TimeUS,C,Roll,Pitch,Yaw,VN,VE,VD,PN,PE,PD",
        'MSG, 1, Frame: "vectored, 6 thrusters',
    ]
    for r in dive.itertuples():
        states = [*np.degrees([r.roll, r.pitch, r.yaw]), r.vn, r.ve, r.vd, r.x, r.y, r.z]
        lines += [f"RCOU, {r.us}, {r.pwm}, 1500", f"IMU, {r.us}, 1, 7, 8, 9"]
        lines += [f"IMU, {r.us}, 0, {r.p}, {r.q}, {r.r}"]
        lines += [f"XKF1, {r.us}, 0, {', '.join(map(str, states))}"]
    return "\r\n".join([*lines, ""]).encode()


PX4_TOPICS = {
    "actuator_outputs": {"output[2]": ["pwm", "z"]},
    "vehicle_attitude": {"q[4]": ["qw", "qx", "qy", "qz"]},
    "vehicle_angular_velocity": {"xyz[3]": [*"pqr"]},
    "vehicle_local_position": {
        **{axis: [axis] for axis in "xyz"},
        **{"vx": ["vn"], "vy": ["ve"], "vz": ["vd"]},
    },
}


def encode_ulog(dive):
    def encode_message(kind, payload):
        return struct.pack("<Hc", len(payload), kind) + payload

    data = b"ULog\x01\x12\x35\x01" + bytes(8)
    for topic, fields in PX4_TOPICS.items():
        parts = (name.partition("[") for name in fields)
        declarations = "".join(f"float{bracket}{size} {name};" for name, bracket, size in parts)
        data += encode_message(b"F", f"{topic}:uint64_t timestamp;{declarations}".encode())
    for code, topic in enumerate(PX4_TOPICS):
        data += encode_message(b"A", struct.pack("<BH", 0, code) + topic.encode())
    for row in dive.to_dict("records"):
        for code, fields in enumerate(PX4_TOPICS.values()):
            values = [row[name] for names in fields.values() for name in names]
            data += encode_message(
                b"D", struct.pack(f"<HQ{len(values)}f", code, row["us"], *values)
            )
    return data


ENCODERS = {
    "SERVO_OUTPUT_RAW.servo1_raw": encode_tlog,
    "SERVO_OUTPUT_RAW": lambda dive: encode_tlog(dive, is_version_1=True),
    "RCOU/C1": encode_dataflash,
    "RCOU.C1": encode_dataflash_text,
    "output[0]": encode_ulog,
}


@pytest.mark.parametrize("name", ENCODERS)
def test_states_and_input(name, dive, write_file, capsys):
    path = write_file(ENCODERS[name](dive), "dive")
    log = read_log(path, options=ReadOptions(inputs=[name]))
    np.testing.assert_allclose(log.table[STATES], dive[STATES], atol=1e-5)
    np.testing.assert_array_equal(log.table[log.inputs[0]], dive["pwm"])
    assert not any("truncated" in note for note in log.assumed)
    assert read_log(path).table.equals(log.table.drop(columns=list(log.inputs)))
    np.testing.assert_allclose(
        read_log(path, "ship").table["roll"], np.degrees(dive["roll"]), atol=1e-4
    )
    assert not capsys.readouterr().out


@pytest.mark.parametrize(
    "encode", [encode_tlog, encode_dataflash, encode_dataflash_text, encode_ulog]
)
def test_truncated_log_gives_its_complete_messages(encode, dive, write_file):
    log = read_log(write_file(encode(dive)[:-5]))
    np.testing.assert_allclose(log.table[STATES].iloc[:119], dive[STATES][:119], atol=1e-5)
    assert any("truncated" in note for note in log.assumed)


def test_dataflash_takes_its_date_from_the_first_gps_fix(dive, write_file):
    gps = b"FMT, 5, 17, GPS, QIH, TimeUS,GMS,GWk\nGPS, 50000000, 0, 0\nGPS, 51000000, 19000, 2288\n"
    log = read_log(write_file(encode_dataflash_text(dive) + gps))
    assert log.start_time == "2023-11-12T00:00:00.000"
    np.testing.assert_allclose(log.table[STATES], dive[STATES], atol=1e-5)


def test_tlog_takes_its_date_from_the_receiver(dive, write_file):
    assert read_log(write_file(encode_tlog(dive))).start_time == "2023-11-14T22:13:20.000"


def test_mavlink_fields_and_units_are_those_of_the_dialect():
    messages = {message.msgname: message for message in mavlink.mavlink_map.values()}
    names = messages.keys() & STATE_MESSAGES.keys()
    assert len(names) == 5
    for name in names:
        for _, fields, unit in STATE_MESSAGES[name]:
            assert set(fields.split()) <= set(messages[name].fieldnames)
            assert {messages[name].fieldunits_by_name.get(f, "") for f in fields.split()} == {unit}


def test_damaged_tlog_frame_is_skipped(dive, write_file):
    data = bytearray(encode_tlog(dive))
    data[data.index(struct.pack("<f", dive["roll"][50]))] ^= 0xFF
    log = read_log(write_file(bytes(data)), "ship")
    assert (log.dropped, log.filled) == ({"bad checksum": 1}, (50,))


def test_damaged_dataflash_is_reported_without_output(dive, write_file, capfd):
    data = encode_dataflash(dive)
    middle = data.index(b"\xa3\x95\x01", len(data) // 2)
    log = read_log(write_file(data[:middle] + bytes(20) + data[middle:]))
    assert len(log.table) == len(dive) and any("20 bytes" in note for note in log.assumed)
    with pytest.raises(InputError, match="no length"):
        read_log(write_file(data.replace(b"\x0fRCOU", b"\x00RCOU")))
    assert capfd.readouterr() == ("", "")


def test_unstamped_command_joins_across_a_reboot(dive, write_file):
    dive = dive.assign(us=dive["us"].where(dive.index < 70, dive["us"] - 50_000_000))
    log = read_log(write_file(encode_tlog(dive)), options=ReadOptions(inputs=["MANUAL_CONTROL.x"]))
    np.testing.assert_array_equal(log.table["MANUAL_CONTROL.x"], dive.index)
    np.testing.assert_allclose(log.table[STATES], dive[STATES], atol=1e-5)


def test_depth_alone_is_no_velocity(dive, write_file):
    log = read_log(write_file(encode_dataflash(dive.assign(vn=0.0, ve=0.0))))
    assert log.kind == "ship"


def test_mavlogdump_export_with_interleaved_messages(dive, write_file):
    receipt = {"timestamp": 1.7e9 + dive["t"]}
    attitude = dive[EULER].assign(time_boot_ms=dive["us"] // 1000, yawspeed=dive["r"])
    servo = pd.DataFrame(
        {"SERVO_OUTPUT_RAW.time_usec": dive["us"], "SERVO_OUTPUT_RAW.servo1_raw": dive["pwm"]}
    )
    table = pd.concat([attitude.add_prefix("ATTITUDE.").assign(**receipt), servo.assign(**receipt)])
    path = write_file(table.sort_values("timestamp").to_csv(index=False))
    log = read_log(path, options=ReadOptions(inputs=["servo1_raw"]))
    np.testing.assert_allclose(log.table[[*EULER, "r", "servo1_raw"]], dive[[*EULER, "r", "pwm"]])


def test_dataflash_export(dive):
    angles = np.degrees(dive[EULER]).rename(columns=str.title)
    log = read_log(angles.assign(timestamp=1.7e9 + dive["t"], TimeUS=dive["us"], DesRoll=0.5))
    assert (log.rate_hz, log.units["roll"], log.columns["time"]) == (10, "deg", "TimeUS")


def test_dataflash_export_gives_its_first_instance(dive):
    cores = [
        pd.DataFrame({"TimeUS": dive["us"], "C": core, "VN": 1.0, "Roll": dive["roll"] + core})
        for core in (0, 1)
    ]
    log = read_log(pd.concat(cores).sort_values("TimeUS", kind="stable"), "ship")
    np.testing.assert_allclose(log.table["roll"], dive["roll"])
    assert (log.rate_hz, log.dropped) == (10, {"later instance of XKF1": len(dive)})


def test_ulog2csv_directory(dive, tmp_path):
    for topic, fields in PX4_TOPICS.items():
        table = pd.DataFrame({"timestamp": dive["us"]})
        for field, names in fields.items():
            for index, name in enumerate(names):
                table[f"{field.split('[')[0]}[{index}]" if "[" in field else field] = dive[name]
        table.to_csv(tmp_path / f"log_3_{topic}_0.csv", index=False)
    log = read_log(tmp_path, options=ReadOptions(inputs=["output[0]"]))
    np.testing.assert_allclose(log.table[[*STATES, "output[0]"]], dive[[*STATES, "pwm"]], atol=1e-9)
    assert read_log(tmp_path / "log_3_vehicle_attitude_0.csv").kind == "ship"


def test_missing_library_gives_the_install_command(dive, write_file, monkeypatch):
    monkeypatch.delitem(sys.modules, "compendium.logs.formats.ulog", raising=False)
    monkeypatch.setitem(sys.modules, "pyulog", None)
    with pytest.raises(InputError, match=r"needs pyulog.*pip install .*pyulog"):
        read_log(write_file(encode_ulog(dive)))
