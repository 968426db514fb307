"""Streams with different clocks, and the faults of real vehicle logs."""

import zipfile

import numpy as np
import pandas as pd
import pytest

from compendium.errors import InputError
from compendium.logs import ReadOptions, read_log
from compendium.logs.cleaning import Readings
from compendium.logs.formats.memory import read_memory

THRUST = ReadOptions(inputs=["thrust"], units="rad")
LINEAR, POSITION = ["u", "v", "w"], ["x", "y", "z"]


def interleave(*tables):
    return pd.concat(tables).sort_values("t", kind="stable").reset_index(drop=True)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("rate", [None, 7])
def test_each_row_holds_the_latest_earlier_sample(seed, rate):
    """Each value is its own timestamp. Odd seeds make the leading stream uneven too."""
    rng = np.random.default_rng(seed)
    state_t = np.cumsum(rng.uniform(0.02, 0.6, 300) if seed % 2 else np.full(300, 0.2))
    input_t = np.cumsum(rng.uniform(0.01, 0.3, 900))
    table = interleave(
        pd.DataFrame({"t": state_t, "u": state_t}), pd.DataFrame({"t": input_t, "thrust": input_t})
    )
    table["t"] += 1.7e9
    log = read_log(table, options=ReadOptions(inputs=["thrust"], rate=rate))
    start_s = pd.Timestamp(log.start_time).timestamp() - 1.7e9
    t = start_s + log.table.index.to_numpy()
    assert len(t) > 100 and log.rate_hz == (rate or log.rate_hz)
    assert (log.table.to_numpy() <= t[:, None] + 1e-3).all()
    if rate or not seed % 2:
        # start_time is rounded to milliseconds.
        latest = input_t[np.searchsorted(input_t, t - 1e-3) - 1]
        assert (log.table["thrust"] >= latest).all()


@pytest.mark.parametrize(("delay_s", "lag"), [(0, 0), (0.013, 0), (-0.013, 0), (0.05, 1)])
def test_states_and_inputs_on_separate_rows(delay_s, lag, vehicle, assert_reads_as):
    inputs = vehicle[["t", "thrust"]].assign(t=vehicle["t"] + delay_s)
    log = read_log(interleave(vehicle.drop(columns="thrust"), inputs), options=THRUST)
    expected = vehicle.assign(thrust=vehicle["thrust"].shift(lag), t=vehicle["t"] - lag / 10)
    assert_reads_as(log, expected.dropna())


@pytest.mark.parametrize(
    ("step_s", "input_step_s", "delay_s"), [(0.1, 0.1, 0.02), (0.5, 0.05, 0.25)]
)
def test_row_is_timed_after_the_input_of_its_step(step_s, input_step_s, delay_s):
    """Each value is its own timestamp."""
    state_t = step_s * np.arange(200)
    input_t = np.arange(0, state_t[-1] + step_s, input_step_s) + 0.02
    table = interleave(
        pd.DataFrame({"t": state_t, "u": state_t}), pd.DataFrame({"t": input_t, "thrust": input_t})
    )
    log = read_log(table.assign(t=table["t"] + 1.7e9), options=THRUST)
    t = pd.Timestamp(log.start_time).timestamp() - 1.7e9 + log.table.index.to_numpy()
    np.testing.assert_allclose(t - log.table["u"], delay_s, atol=1e-3)
    assert (t - log.table["thrust"]).between(-1e-3, input_step_s).all()


def test_coarse_clock_keeps_the_order_of_rows():
    table = pd.DataFrame({"t": np.arange(600) // 20, "u": np.arange(600.0)})
    table["thrust"] = table["u"].where(table.index % 2 == 1)
    table["u"] = table["u"].where(table.index % 2 == 0)
    log = read_log(table, options=THRUST)
    assert log.rate_hz == 10
    assert (log.table["thrust"] == log.table["u"] - 1).all()


@pytest.mark.parametrize("step", [2, 5])
@pytest.mark.parametrize("columns", [{}, {"u": "u"}])
def test_slow_dvl_sets_the_rate(step, columns, vehicle, assert_reads_as):
    table = vehicle.copy()
    table.loc[table.index % step > 0, LINEAR] = np.nan
    log = read_log(table, options=ReadOptions(inputs=["thrust"], units="rad", columns=columns))
    middle_thrust = vehicle["thrust"].shift(-2 if step == 5 else 0)
    assert_reads_as(log, vehicle.assign(thrust=middle_thrust)[::step])
    assert (log.filled, log.dropped) == ((), {})


def test_stated_rate_holds_a_slow_dvl(vehicle):
    table = vehicle.copy()
    table.loc[table.index % 5 > 0, LINEAR] = np.nan
    log = read_log(table, options=ReadOptions(inputs=["thrust"], units="rad", rate=10))
    np.testing.assert_allclose(log.table[["u", "r"]], table[["u", "r"]].ffill()[:396])


def test_slow_position_is_omitted_unless_named(vehicle):
    vehicle.loc[vehicle.index % 10 > 0, POSITION] = np.nan
    log = read_log(vehicle, options=THRUST)
    assert log.rate_hz == 10 and "x" not in log.table
    assert any('columns={"x": "x"} keeps it' in note for note in log.assumed)
    log = read_log(vehicle, options=ReadOptions(units="rad", columns={"x": "x"}))
    np.testing.assert_allclose(log.table["x"], vehicle["x"].ffill())


@pytest.mark.parametrize("step", [5, 30])
def test_slow_heave_is_held_or_omitted(step, ship, assert_reads_as):
    ship.loc[ship.index % step > 0, "heave"] = np.nan
    assert_reads_as(read_log(ship), ship.ffill() if step == 5 else ship.drop(columns="heave"))


def test_silent_input_is_a_gap(vehicle):
    inputs = vehicle[["t", "thrust"]].drop(range(100, 200))
    log = read_log(interleave(vehicle.drop(columns="thrust"), inputs), options=THRUST)
    assert len(log.segments) == 2 and log.segments[0].index[-1] < 10.3


@pytest.mark.parametrize("container", ["directory", "zip", "list"])
@pytest.mark.parametrize("name", ["thrust", "commands/thrust", "commands"])
def test_files_are_joined(container, name, vehicle, tmp_path):
    directory = tmp_path / "run"
    directory.mkdir()
    dated = pd.to_datetime(1.7e9 + vehicle["t"], unit="s").dt.round("ms")
    vehicle.drop(columns="thrust").assign(t=dated).to_csv(directory / "states.csv", index=False)
    commands = pd.DataFrame({"time_ms": 1_700_000_000_000 + 100 * vehicle.index})
    commands.assign(thrust=vehicle["thrust"])[::2].to_csv(directory / "commands.csv", index=False)
    with zipfile.ZipFile(tmp_path / "run.zip", "w") as archive:
        for path in directory.iterdir():
            archive.write(path, f"run/{path.name}")
    source = {"directory": directory, "zip": tmp_path / "run.zip", "list": [*directory.iterdir()]}
    log = read_log(source[container], options=ReadOptions(inputs=[name]))
    np.testing.assert_allclose(log.table[name], np.repeat(vehicle["thrust"][::2], 2))
    np.testing.assert_allclose(log.table["u"], vehicle["u"])


def test_complementary_files_are_joined_but_runs_are_not(ship, write_file, assert_reads_as):
    attitude = write_file(ship.drop(columns="heave").to_csv(index=False), "attitude.csv")
    heave = write_file(ship[["time", "heave"]].to_csv(index=False), "heave.csv")
    second_run = write_file(ship.to_csv(index=False), "second.csv")
    assert_reads_as(read_log([attitude, heave]), ship)
    with pytest.raises(InputError, match='"roll": "attitude/roll"'):
        read_log([attitude, second_run])
    log = read_log([attitude, second_run], options=ReadOptions(columns={"roll": "attitude/roll"}))
    assert_reads_as(log, ship.drop(columns="heave"))


def test_files_on_different_clocks_are_refused(vehicle, write_file):
    states = write_file(vehicle.drop(columns="thrust").to_csv(index=False), "states.csv")
    commands = vehicle[["t", "thrust"]].assign(t=vehicle["t"] + 1.7e9)
    with pytest.raises(InputError, match="must share a clock"):
        read_log([states, write_file(commands.to_csv(index=False))], options=THRUST)


def test_gap_in_an_optional_channel_is_held(ship):
    ship.loc[100:199, "heave"] = np.nan
    raw = read_memory(ship)
    readings = Readings(raw, {c.name: c for c in raw.columns[1:]}, ReadOptions())
    samples = readings.resample_to_grid(optional=["heave"])
    assert not len(samples.breaks) and not samples.filled.any()
    np.testing.assert_array_equal(samples.table["heave"], ship["heave"].ffill())


@pytest.mark.parametrize("rows", [[40], [40, 41, 42], range(100, 160)])
@pytest.mark.parametrize("value", [-32.768, 9.99, -48.3, 0.0])
def test_dvl_dropout_is_dropped(value, rows, vehicle):
    table = vehicle.copy()
    table.loc[rows, LINEAR] = value
    log = read_log(table, options=THRUST)
    assert sum(log.dropped.values()) == len(rows)
    assert log.table["u"].between(0.79, 1.21).all()


def test_abrupt_stop_of_a_planar_odometry_is_no_dropout(vehicle):
    vehicle[["v", "w"]] = 0.0
    vehicle.loc[100:159, "u"] = 0.0
    assert read_log(vehicle, options=THRUST).dropped == {}


def test_sprint_after_a_long_stop_is_no_dropout(vehicle):
    vehicle[LINEAR] = 0.0
    vehicle.loc[300:339, "u"] = 6 * np.sin(np.linspace(0, np.pi, 40))
    assert read_log(vehicle, options=THRUST).dropped == {}


def test_velocity_validity_flag_affects_only_the_velocities(vehicle):
    log = read_log(vehicle.assign(velocity_valid=vehicle.index != 30), options=THRUST)
    assert log.table.iloc[30][["u", "r"]].tolist() == [vehicle["u"][29], vehicle["r"][30]]


@pytest.mark.parametrize(
    ("levels", "value", "is_fill"),
    [
        ([-60, 0, 40, 80], -99, False),
        ([0, 30], -99, False),
        ([0], -99, False),
        ([1100, 1500, 1900], 999, False),
        ([-1, 0, 1], -99, True),
        ([1100, 1500, 1900], -999, True),
        ([-100, 100], -9999, True),
    ],
)
def test_command_is_a_fill_value_only_far_outside_its_range(levels, value, is_fill, vehicle):
    vehicle["thrust"] = np.resize(np.repeat([*levels, value], 5), len(vehicle))
    log = read_log(vehicle, options=THRUST)
    assert log.dropped == ({"fill value": (vehicle["thrust"] == value).sum()} if is_fill else {})
