"""Bearings and the observer's track."""

import numpy as np
import pandas as pd
import pytest
from pyproj import Geod

from compendium.constants import KNOT
from compendium.errors import InputError
from compendium.logs import RECORDS, ReadOptions, load_logs, read_log


@pytest.fixture
def eastward():
    """20 km along 70° N, where true north turns by half a degree, watching a fixed mark."""
    lon, lat = np.linspace(-20.5, -20.0, 30), np.full(30, 70.0)
    bearing = Geod(ellps="WGS84").inv(lon, lat, np.full(30, -20.2), np.full(30, 70.1))[0] % 360
    return pd.DataFrame({"t": 60.0 * np.arange(30), "bearing": bearing, "lat": lat, "lon": lon})


def test_projected_bearings_meet_at_the_mark(eastward):
    table = read_log(eastward).table
    azimuth, _, distance = Geod(ellps="WGS84").inv(-20.5, 70.0, -20.2, 70.1)
    mark = distance * np.exp(1j * np.radians(azimuth))
    expected = np.degrees(np.angle(mark - table["own_y"] - 1j * table["own_x"])) % 360
    np.testing.assert_allclose(table["bearing"], expected, atol=1e-3)
    assert np.abs(eastward["bearing"] - expected).max() > 0.4


def test_hemispheres_and_minutes(eastward):
    expected = read_log(eastward).table
    formatted = eastward.assign(
        lat="70°00'00\"N", lon=[f"20° {60 * (-x - 20):.8f}' W" for x in eastward["lon"]]
    )
    separate = eastward.assign(lon=-eastward["lon"], side="W")
    for table in (formatted, separate):
        pd.testing.assert_frame_equal(read_log(table).table, expected, atol=1e-3)


def test_nmea_style_coordinates_are_refused(eastward):
    with pytest.raises(InputError, match="decimal degrees"):
        read_log(eastward.assign(lat=7000.0))


def test_units_are_converted(bearings, assert_reads_as):
    table = bearings.assign(bearing=np.radians(bearings["bearing"]), own_x=bearings["own_x"] / 1852)
    table = table.rename(columns={"own_x": "Own X (nmi)"})
    with pytest.raises(InputError, match="units="):
        read_log(table)
    assert_reads_as(read_log(table, options=ReadOptions(units="rad")), bearings)


def test_missing_bearing_is_dropped_and_never_filled(bearings, assert_reads_as):
    log = read_log(bearings.assign(bearing=bearings["bearing"].mask(bearings.index == 7)))
    assert_reads_as(log, bearings.drop(7))
    assert (log.dropped, log.filled) == ({"missing value": 1}, ())


def test_relative_bearing_is_not_taken_for_a_true_one(bearings):
    with pytest.raises(InputError, match=r"heading that .* is relative to"):
        read_log(bearings.rename(columns={"bearing": "relative bearing"}), "bearings")


def test_two_runs_in_one_file(bearings):
    with pytest.raises(InputError, match="own file"):
        read_log(pd.concat([bearings, bearings.assign(bearing=90.0)]))


@pytest.fixture
def sonar():
    """An observer on a circle of 600 m at 3 m/s, and the table that its log should give."""
    t = np.arange(0, 900, 2.0)
    angle = t / 200
    position = {"own_x": 600 * (1 - np.cos(angle)), "own_y": 600 * np.sin(angle)}
    expected = pd.DataFrame({"bearing": (350 + t / 20) % 360} | position, pd.Index(t, name="t"))
    log = expected.reset_index().assign(heading=np.degrees(angle), **{"speed (kn)": 3 / KNOT})
    return log.assign(
        relative_bearing=(log["bearing"] - log["heading"] + 180) % 360 - 180
    ), expected


@pytest.mark.parametrize(
    "dropped", [["bearing"], ["own_x", "own_y"], ["bearing", "own_x", "own_y"], ["heading"]]
)
def test_relative_bearings_and_dead_reckoning(sonar, dropped):
    table, expected = sonar
    pd.testing.assert_frame_equal(read_log(table.drop(columns=dropped)).table, expected, atol=0.05)


def test_dead_reckoning_integrates_rows_without_a_bearing(sonar):
    table, expected = sonar
    table = table[["t", "bearing", "heading", "speed (kn)"]].copy()
    table.loc[100:300, "bearing"] = np.nan
    expected = expected.drop(expected.index[100:301])
    pd.testing.assert_frame_equal(read_log(table).table, expected, atol=0.05)


def test_dead_reckoning_prefers_course_to_heading(sonar):
    table, expected = sonar
    table = table[["t", "bearing", "speed (kn)"]].assign(COG=table["heading"], heading=45.0)
    pd.testing.assert_frame_equal(read_log(table).table, expected, atol=0.05)


def test_dead_reckoning_holds_a_course_until_the_next_is_logged():
    columns = {"t": [0, 60, 120, 180], "bearing": 40, "heading": [90, 90, 180, 180]}
    table = read_log(pd.DataFrame(columns | {"speed (m/s)": 2})).table
    np.testing.assert_allclose(table.iloc[-1, 1:], [240, -120])


def test_speed_without_unit_is_refused(sonar):
    table = sonar[0][["t", "bearing", "heading"]].assign(speed=5.8)
    with pytest.raises(InputError, match="knots or metres a second"):
        read_log(table)


def test_yaw_is_a_heading_only_when_named(sonar):
    table = sonar[0].drop(columns="bearing").rename(columns={"heading": "yaw"})
    with pytest.raises(InputError, match="own_heading"):
        read_log(table)
    log = read_log(table, options=ReadOptions(columns={"own_heading": "yaw"}))
    pd.testing.assert_frame_equal(log.table, sonar[1])


@pytest.mark.skipif(not RECORDS["mrclam"].present, reason="mrclam has not been fetched")
def test_mrclam_bearings_point_at_the_true_positions():
    train, test = load_logs("mrclam", "bearings")
    assert (len(train), len(test)) == (17, 34)
    for log in train + test:
        table = log.table
        true = np.arctan2(table["target_x"] - table["own_x"], table["target_y"] - table["own_y"])
        assert np.median(np.abs((table["bearing"] - np.degrees(true) + 180) % 360 - 180)) < 2
