from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from compendium import InputError, ReadOptions, read_log

T = np.arange(400) / 2
MOTION = pd.DataFrame({"t (s)": T, "roll (deg)": np.sin(T), "heave (m)": np.cos(0.9 * T)})


def test_recognised_channels_are_named_and_converted():
    columns = {
        "roll_rate (rad/s)": np.cos(T),
        "Heave velocity up (cm/s)": np.sin(0.9 * T),
        "acc_z (g)": np.cos(0.8 * T),
        "rudder_angle_deg": np.sign(np.sin(0.01 * T + 2)),
        "wave elevation (m)": np.sin(0.7 * T),
        "temperature": T,
    }
    log = read_log(MOTION.assign(**columns))
    assert list(log.table)[2:] == [
        "roll_rate",
        "heave_rate",
        "rudder",
        "wave_elevation",
        "heave_acceleration",
    ]
    assert log.unused == ("temperature",) and log.units["roll_rate"] == "deg/s"
    np.testing.assert_allclose(log.table["roll_rate"], np.degrees(np.cos(T)))
    np.testing.assert_allclose(log.table["heave_rate"], -np.sin(0.9 * T) / 100)
    np.testing.assert_allclose(log.table["heave_acceleration"], 9.81 * np.cos(0.8 * T))


def test_heading_gives_yaw_rate_and_body_velocities():
    heading, surge = 3 * np.sin(0.5 * T), 5 + np.sin(T)
    north, east = surge * np.cos(np.radians(heading)), surge * np.sin(np.radians(heading))
    log = read_log(MOTION.assign(heading=heading % 360, vel_north_ms=north, vel_east_ms=east))
    np.testing.assert_allclose(log.table["yaw_rate"].iloc[1:], 2 * np.diff(heading), atol=1e-6)
    np.testing.assert_allclose(log.table["surge_velocity"], surge)
    assert "heading" not in log.table


def test_gap_in_a_covariate_drops_no_row_and_survives_slicing():
    log = read_log(MOTION.assign(roll_rate=np.where((T >= 50) & (T < 80), np.nan, np.cos(T))))
    assert len(log.table) == 400 and not log.breaks and not log.dropped
    assert log.get_readings().isna().sum().tolist() == [0, 0, 60]
    assert replace(log, table=log.table.iloc[:110]).get_readings().isna().sum().tolist() == [
        0,
        0,
        10,
    ]


def test_named_columns_are_added():
    table = MOTION.assign(tension=np.cos(T), gyro=np.sin(2 * T))
    options = ReadOptions(covariates=["tension"], columns={"pitch_rate": "gyro"})
    assert list(read_log(table, options=options).table) == [
        "roll",
        "heave",
        "pitch_rate",
        "tension",
    ]
    with pytest.raises(InputError, match="tensoin"):
        read_log(table, options=ReadOptions(covariates=["tensoin"]))


@pytest.mark.parametrize("suffix", ["", ":level"])
def test_second_file_is_joined_without_look_ahead(tmp_path, suffix):
    probe_times = np.arange(-1, 201, 0.3)
    MOTION.to_csv(tmp_path / "ship.csv", index=False)
    pd.DataFrame({"t (s)": probe_times, "level": probe_times}).to_csv(
        tmp_path / "probe.csv", index=False
    )
    options = ReadOptions(covariates=[f"{tmp_path / 'probe.csv'}{suffix}"])
    table = read_log(tmp_path / "ship.csv", options=options).table
    ages = T - table.iloc[:, 2].to_numpy()
    assert table.shape == (400, 3) and ages.min() > -1e-6 and ages.max() < 0.31
