"""A vehicle's units, attitude and inputs."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from compendium.errors import InputError
from compendium.logs import ReadOptions, read_log

THRUST = ReadOptions(inputs=["thrust"])
EULER, RATES, POSITION = ["roll", "pitch", "yaw"], ["p", "q", "r"], ["x", "y", "z"]
QUATERNION = ["qx", "qy", "qz", "qw"]


def convert_angles(vehicle, degrees, wrap):
    table = vehicle.assign(yaw=vehicle["yaw"] % (2 * np.pi)) if wrap else vehicle.copy()
    table[degrees] = np.degrees(table[degrees])
    return table


@pytest.mark.parametrize("degrees", [[], EULER, RATES, EULER + RATES])
@pytest.mark.parametrize("evidence", ["wrap", "track"])
def test_unit_is_inferred(degrees, evidence, vehicle, assert_reads_as):
    vehicle = vehicle.drop(columns=POSITION) if evidence == "wrap" else vehicle
    log = read_log(convert_angles(vehicle, degrees, evidence == "wrap"), options=THRUST)
    assert_reads_as(log, vehicle)
    unit = "deg" if "yaw" in degrees else "rad"
    assert any(f"yaw: no unit is given; read as {unit} " in note for note in log.assumed)


def test_without_evidence_the_unit_is_required(vehicle, assert_reads_as):
    vehicle = vehicle.drop(columns=POSITION)[:100]
    with pytest.raises(InputError, match='units="deg" or units="rad"'):
        read_log(vehicle, options=THRUST)
    assert_reads_as(read_log(vehicle, options=ReadOptions(inputs=["thrust"], units="rad")), vehicle)


def test_labels_convert_to_si(vehicle, assert_reads_as):
    table = convert_angles(vehicle, EULER, wrap=True).assign(u=vehicle["u"] * 3600 / 1852)
    names = {"u": "u [kn]", "yaw": "Heading (°)", "r": "yaw_rate", "thrust": "thrust (N)"}
    log = read_log(table.rename(columns=names), options=THRUST)
    assert_reads_as(log, vehicle)
    assert (log.units["u"], log.units["r"], log.units["thrust"]) == ("m/s", "rad/s", "N")


@pytest.mark.parametrize("degrees", [[], RATES])
def test_quaternions_that_flip_sign(degrees, vehicle, assert_reads_as):
    quaternions = Rotation.from_euler("ZYX", vehicle[EULER[::-1]].to_numpy()).as_quat()
    flips = np.r_[1, np.random.default_rng(0).choice([-1.002, 0.998], len(vehicle) - 1)]
    table = convert_angles(vehicle, degrees, wrap=False).drop(columns=EULER)
    table[QUATERNION] = quaternions * flips[:, None]
    vehicle[QUATERNION] = quaternions
    assert_reads_as(read_log(table, options=THRUST), vehicle)


def test_only_named_columns_are_inputs(vehicle):
    log = read_log(vehicle.assign(du=vehicle["u"].diff()))
    assert (log.kind, log.inputs, log.unused) == ("vehicle", (), ("thrust", "du"))


def test_capitals_of_the_fields_notation(vehicle):
    table = vehicle.assign(X=vehicle["thrust"], T=vehicle["thrust"])
    log = read_log(table, options=ReadOptions(inputs=["X"]))
    assert (log.columns["x"], log.columns["X"], log.columns["time"]) == ("x", "X", "t")


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        (["thurst"], 'Did you mean "thrust"'),
        (["thrust", "thrust"], "twice"),
        (["u"], "state"),
        (["blank"], '"blank" has no'),
    ],
)
def test_bad_inputs(inputs, cause, vehicle):
    with pytest.raises(InputError, match=cause):
        read_log(vehicle.assign(blank=np.nan), options=ReadOptions(inputs=inputs))


def test_decimation_unwraps_before_filtering(vehicle):
    table = convert_angles(vehicle, EULER + RATES, wrap=True)
    table["wind (deg)"] = (5 * np.sin(vehicle["t"])) % 360
    log = read_log(table, options=ReadOptions(inputs=["wind"]), max_rate_hz=5)
    assert log.rate_hz == 5
    assert (np.cos(log.table["wind"]) > 0.99).all()
    assert log.table["yaw"].diff().abs().max() < 0.1
