"""Motion sensors' own exports, and clocks and angles without a unit."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

from compendium import errors
from compendium.errors import InputError
from compendium.logs import ReadOptions, read_log

STAMPS = pd.date_range("2024-03-04 12:00", periods=300, freq="100ms")


@pytest.fixture
def attitude(ship):
    return ship.drop(columns="heave")


@pytest.mark.parametrize(
    ("preamble", "names", "ticks"),
    [
        ("DeviceTag:,1\nOutputRate:,10Hz\n\n", ["Euler_X", "Euler_Y"], 100_000),
        ("", ["Euler_X", "Euler_Y"], 100_000),
        ("// Coordinate system: ENU\n", ["Roll", "Pitch"], 1000),
    ],
)
def test_xsens_tick_depends_on_the_family(
    preamble, names, ticks, attitude, write_file, assert_reads_as
):
    table = attitude.set_axis(["SampleTimeFine", *names], axis=1)
    table["SampleTimeFine"] = (2**32 - 50 * ticks + ticks * table.index) % 2**32
    table["UTC_Valid"] = 7 * (table.index > 100)
    log = read_log(write_file(preamble + table.to_csv(index=False)))
    assert_reads_as(log, attitude)
    assert log.units["roll"] == "deg"


@pytest.mark.parametrize(("frame", "pitch_sign"), [("ENU", -1), ("NWU", -1), ("NED", 1)])
def test_xsens_quaternions(frame, pitch_sign, attitude, write_file, assert_reads_as):
    angles = np.column_stack(
        [attitude["roll"], pitch_sign * attitude["pitch"], 9 * attitude["time"]]
    )
    quaternions = Rotation.from_euler("xyz", angles, degrees=True).as_quat()
    table = pd.DataFrame(quaternions, columns=[f"Quat_q{i}" for i in (1, 2, 3, 0)])
    text = table.assign(SampleTimeFine=1000 * table.index).to_csv(index=False, sep="\t")
    assert_reads_as(read_log(write_file(f"// Coordinate system: {frame}\n{text}")), attitude)


def test_witmotion_uses_its_chip_time_and_not_its_temperature(attitude, assert_reads_as):
    table = pd.DataFrame({"Angle X(°)": attitude["roll"], "AngleY(deg)": attitude["pitch"]})
    table["T(°)"] = 25 + table.index / 1000
    with pytest.raises(InputError, match="no times"):
        read_log(table)
    table["Time"], table["Chip Time()"] = STAMPS.floor("700ms"), STAMPS
    assert_reads_as(read_log(table), attitude)


def test_sensor_logger_angles_are_radians(attitude, assert_reads_as):
    table = np.radians(attitude).assign(
        time=STAMPS.as_unit("ns").astype(int), seconds_elapsed=attitude["time"]
    )
    assert_reads_as(read_log(table), attitude)


def test_radians_that_wrap_at_two_pi(attitude, assert_reads_as):
    wrapped = np.radians(attitude) % (2 * np.pi)
    assert_reads_as(read_log(wrapped.assign(time=attitude["time"])), attitude)


@pytest.mark.parametrize("rate", [10.24, 20.48, 81.92, 1 / 0.123])
def test_rate_is_exact(rate, attitude):
    table = attitude.assign(time=attitude.index / rate)
    assert read_log(table).rate_hz == pytest.approx(rate, rel=1e-12)
    for stated in (table.drop(columns="time"), table.assign(time=table["time"] * 1.01)):
        assert read_log(stated, options=ReadOptions(rate=rate)).rate_hz == rate


@pytest.mark.parametrize(("name", "scale"), [("time (ms)", 1), ("time (s)", 1e6)])
def test_impossible_rate_is_refused(name, scale, attitude):
    table = attitude.assign(time=scale * attitude["time"]).rename(columns={"time": name})
    with pytest.raises(InputError, match="no motion sensor"):
        read_log(table)
    unit = "s" if scale == 1 else "us"
    assert read_log(table, options=ReadOptions(columns={"time": f"time({unit})"})).rate_hz == 10


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.assign(time=5e7 + 1e6 * table["time"]),
        lambda table: table.assign(time=0.5 + table["time"] / 86400),
        lambda table: table.assign(**{"heel angle (deg)": -table["roll"]}).iloc[:, ::-1],
    ],
    ids=["microseconds since boot", "fraction of a day", "two candidates"],
)
def test_advice_works_when_followed(change, attitude, monkeypatch):
    monkeypatch.setattr(errors, "is_command_line", True)
    with pytest.raises(InputError) as caught:
        read_log(table := change(attitude))
    argument = shlex.split(re.search(r"--column ('.*?'|\S+)", str(caught.value))[1])[0]
    log = read_log(table, options=ReadOptions(columns=dict([argument.split("=")])))
    assert log.rate_hz == 10
    np.testing.assert_allclose(log.table["roll"].abs(), attitude["roll"].abs())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("2023-11-14T22:13:20.000Z,3,127257,10,255,8,ff,ff,7f,06,01,00,00,ff\n" * 9, "NMEA 2000"),
        (b"\x02\x00\x02\x00" + bytes(40) + b"Time      PtfmRoll  " + bytes(99), "OpenFAST"),
    ],
    ids=["NMEA 2000", "OpenFAST"],
)
def test_unsupported_format_is_named(content, cause, write_file):
    with pytest.raises(InputError, match=f"{cause}(?!.*column)"):
        read_log(write_file(content))
