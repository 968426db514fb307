"""The CF conventions for flags, signs and times."""

import netCDF4
import numpy as np
import pytest

from compendium.logs import read_log

T = np.arange(100) / 10
MOTION = np.sin(T + 1)
TIME = (T, {"units": "seconds since 2024-03-04"})


@pytest.fixture
def read_variables(tmp_path):
    """Write {name: (values, attributes)}, of which the first is the coordinate, and read it."""

    def read(**variables):
        dimension = next(iter(variables))
        with netCDF4.Dataset(tmp_path / "a.nc", "w") as dataset:
            dataset.createDimension(dimension, len(T))
            for name, (values, attributes) in variables.items():
                variable = dataset.createVariable(name, values.dtype, dimension)
                variable.setncatts(attributes)
                variable[:] = values
        return read_log(tmp_path / "a.nc")

    return read


@pytest.mark.parametrize(
    ("meanings", "masks", "codes", "bad", "reported"),
    [
        (
            "quality_good sensor_nonfunctional outside_valid_range",
            None,
            [0, 1, 2],
            [1, 2],
            "stated",
        ),
        ("good probably_good bad", [3, 3, 3], [1, 2, 3], [3], None),
        ("low_battery hardware_fault", [1, 2], None, [2, 3], "low_battery"),
        ("no_error not_evaluated suspect fail", None, "0, 1, 2, 3", [3], "suspect"),
        ("valid not_valid invalid no_qc_performed", None, [0, 1, 2, 3], [1, 2], None),
    ],
)
def test_quality_flags(meanings, masks, codes, bad, reported, read_variables):
    flags = np.zeros(100, "i2")
    flags[[20, 40, 60]] = 1, 2, 3
    attributes = {"flag_meanings": meanings, "flag_masks": masks, "flag_values": codes}
    log = read_variables(
        time=TIME,
        roll=(MOTION, {"units": "degree", "ancillary_variables": "qc"}),
        qc=(flags, {key: value for key, value in attributes.items() if value}),
    )
    assert log.filled == tuple(20 * code for code in bad)
    assert [reported in note for note in log.assumed] == ([True] if reported else [])


@pytest.mark.parametrize(
    ("attributes", "channel", "sign"),
    [
        ({"standard_name": "platform_heave_up"}, "heave", -1),
        ({"standard_name": "platform_heave_down"}, "heave", 1),
        ({"standard_name": "platform_heave", "positive": "UP"}, "heave", -1),
        ({"standard_name": "platform_heave", "long_name": "Heave, positive up"}, "heave", -1),
        ({"standard_name": "platform_pitch_fore_up"}, "pitch", 1),
        ({"standard_name": "platform_pitch_fore_down"}, "pitch", -1),
        ({"standard_name": "platform_roll_starboard_down"}, "roll", 1),
        ({"standard_name": "platform_roll_starboard_up"}, "roll", -1),
    ],
)
def test_signs(attributes, channel, sign, read_variables):
    unit = "m" if channel == "heave" else "degree"
    log = read_variables(time=TIME, ch1=(MOTION, attributes | {"units": unit}))
    np.testing.assert_allclose(log.table[channel], sign * MOTION)


@pytest.mark.parametrize(
    ("name", "unit", "channel"),
    [
        ("platform_roll_rate_starboard_up", "degree s-1", "roll_rate"),
        ("platform_heave_rate_up", "m s-1", "heave_rate"),
    ],
)
def test_signs_of_rates(name, unit, channel, read_variables):
    rate = (MOTION, {"standard_name": name, "units": unit})
    log = read_variables(time=TIME, pitch=(MOTION, {"units": "degree"}), ch1=rate)
    np.testing.assert_allclose(log.table[channel], -MOTION)


@pytest.mark.parametrize(
    ("values", "units"),
    [
        (27_091 + T / 86400, "days since 1950-01-01"),
        (T / 60, "minutes after 2024-03-04"),
        (1000 * T, "milliseconds since 2024-03-04 02:00:00 +02:00"),
    ],
)
def test_time_is_found_by_its_units(values, units, read_variables):
    log = read_variables(JULD=(values, {"units": units}), roll=(MOTION, {"units": "degree"}))
    assert (log.rate_hz, log.start_time) == (10, "2024-03-04T00:00:00.000")


def test_heave_makes_a_log_with_velocities_a_ship(read_variables):
    speed = (MOTION, {"units": "m/s"})
    log = read_variables(time=TIME, heave=(MOTION, {}), surge_velocity=speed, sway_velocity=speed)
    assert log.kind == "ship"
