"""Faults, gaps and decimation. No later sample may reach an earlier row."""

import numpy as np
import pandas as pd
import pytest

from compendium.errors import InputError
from compendium.logs import ReadOptions, read_log


def build_faulty_table(seed, rate, rows=3000):
    """Jitter, short dropouts, missing cells and one long gap."""
    rng = np.random.default_rng(seed)
    t = (np.arange(rows) + rng.uniform(-0.2, 0.2, rows)) / rate
    table = pd.DataFrame({"t": t, "roll": rng.normal(size=rows), "pitch": rng.normal(size=rows)})
    table.loc[rng.random(rows) < 0.01, "pitch"] = np.nan
    kept = rng.random(rows) > 0.02
    kept[1200:1500] = False
    return table[kept].reset_index(drop=True)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("rate", "max_rate"), [(10, None), (100, 10)])
def test_later_samples_leave_earlier_rows_unchanged(seed, rate, max_rate):
    table = build_faulty_table(seed, rate)
    before = read_log(table, max_rate_hz=max_rate).table
    start = table.dropna()["t"].iloc[0]
    for cut in np.random.default_rng(seed).integers(50, 2500, 4):
        changed = table.copy()
        changed.loc[cut:, ["roll", "pitch"]] += 5
        after = read_log(changed, max_rate_hz=max_rate).table
        # Half a step, since the changed sample's own row may be that much before its stamp.
        earlier = before.index < table["t"][cut] - start - 0.5 / rate
        pd.testing.assert_frame_equal(after[earlier], before[earlier], check_exact=True)
        assert not after.equals(before)


@pytest.mark.parametrize("max_rate", [None, 10])
def test_start_of_a_log_reads_the_same_on_its_own(max_rate):
    table = build_faulty_table(0, 100)
    whole, start = (read_log(part, max_rate_hz=max_rate).table for part in (table, table[:700]))
    pd.testing.assert_frame_equal(start, whole.iloc[: len(start)], check_exact=True)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("rate", [1, 10, 25.6, 1 / 0.3])
def test_jitter_and_drift_lose_no_sample(seed, rate):
    rng, n = np.random.default_rng(seed), np.arange(5000)
    t = 1.7e9 + (n * 1.0002 + rng.uniform(-0.3, 0.3, len(n))) / rate
    log = read_log(pd.DataFrame({"t": t, "roll": np.sin(n)}))
    assert log.rate_hz == pytest.approx(rate, rel=1e-12)
    np.testing.assert_array_equal(log.table["roll"], np.sin(n))
    assert any("jitter" in note for note in log.assumed)


def test_short_dropout_is_held_and_long_gap_splits(ship):
    log = read_log(ship.drop([20, 21, *range(100, 150)]))
    assert (log.filled, log.breaks) == ((20, 21), (100,))
    assert (log.table["roll"].iloc[20:22] == ship["roll"][19]).all()
    assert log.segments[1].index[0] == 15.0


@pytest.mark.parametrize("mark", [-999, -9999.0, 999.9, 9.96921e36, np.inf])
def test_fill_value_affects_only_its_cell(mark, ship):
    ship.loc[40, "roll"] = mark
    log = read_log(ship)
    assert (log.dropped, log.filled) == ({"fill value": 1}, (40,))
    assert log.table.iloc[40].tolist() == [ship["roll"][39], *ship.iloc[40, 2:]]


def test_position_may_pass_through_a_fill_value(bearings):
    assert 999 in bearings["own_x"].to_numpy()
    assert read_log(bearings).dropped == {}


def test_rows_flagged_invalid(ship):
    log = read_log(ship.assign(valid=ship.index != 30))
    assert (log.dropped, log.filled) == ({"flagged invalid": 1}, (30,))


@pytest.mark.parametrize("heave", [0.0, np.nan, -999.0, "n/a"])
def test_dead_channel_is_omitted(heave, ship, assert_reads_as):
    assert_reads_as(read_log(ship.assign(heave=heave)), ship.drop(columns="heave"))


def test_sparse_channel_is_omitted_unless_named(ship):
    ship.loc[100:, "heave"] = np.nan
    assert read_log(ship).table.shape == (300, 2)
    assert read_log(ship, options=ReadOptions(columns={"heave": "heave"})).table.shape == (100, 3)


def test_frozen_stretch_is_a_gap(ship):
    ship.iloc[101:221, 1:] = ship.iloc[100, 1:]
    log = read_log(ship)
    # The check is causal, so it accepts the first repeats.
    [first_dropped] = log.breaks
    assert 101 < first_dropped < 125 and log.dropped == {"frozen sensor": 221 - first_dropped}


def test_frozen_sensor(ship):
    with pytest.raises(InputError, match="frozen"):
        read_log(ship.assign(roll=1.0, pitch=0.0, heave=0.0))


def test_roll_logged_from_0_to_360(ship, assert_reads_as):
    assert_reads_as(read_log(ship.assign(roll=ship["roll"] % 360)), ship)


def test_decimation_keeps_the_motion_and_removes_vibration():
    t = np.arange(12_000) / 100
    # At 10 Hz the vibration would alias to 0.2 Hz, among the waves.
    table = pd.DataFrame({"t": t, "roll": np.sin(0.6 * t) + np.sin(2 * np.pi * 29.8 * t)})
    log = read_log(table, max_rate_hz=10)
    assert (log.rate_hz, len(log.table)) == (10, 1200)
    settled = log.table["roll"].iloc[20:]
    # A fourth-order Butterworth filter at 4 Hz delays slow motion by 0.104 s.
    np.testing.assert_allclose(settled, np.sin(0.6 * (settled.index - 0.104)), atol=2e-3)


def test_log_that_is_slow_enough_is_not_filtered(ship, assert_reads_as):
    assert_reads_as(read_log(ship, max_rate_hz=10), ship)
