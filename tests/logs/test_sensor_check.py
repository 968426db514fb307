import numpy as np
import pandas as pd
import pytest

from compendium import Voyage, read_log
from compendium.logs.registry import RECORDS
from compendium.logs.sensor_check import FILL_VALUE, FROZEN, REPEATED, SPIKE, SensorCheck

CHANNELS = ["roll", "pitch", "heave"]


def simulate_series(rate_hz):
    return Voyage(rate_hz=rate_hz).simulate(600).table.to_numpy().copy()


def classify(series, rate_hz, channels=CHANNELS):
    return SensorCheck(channels, rate_hz, series).classify_samples(series)


@pytest.mark.parametrize("rate_hz", [1, 2, 10])
@pytest.mark.parametrize(
    ("value", "code"), [(30.0, SPIKE), (-999.0, FILL_VALUE), (1e36, FILL_VALUE)]
)
def test_only_the_bad_samples_are_rejected(rate_hz, value, code):
    series, rows = simulate_series(rate_hz), [0, 7, 300, 301, 302, 600 * rate_hz - 1]
    series[rows, 0] = value
    codes = classify(series, rate_hz)
    assert np.argwhere(codes > REPEATED).tolist() == [[row, 0] for row in rows]
    assert (codes[rows, 0] == code).all()


@pytest.mark.parametrize("rate_hz", [1, 10])
def test_sudden_large_motion_is_accepted(rate_hz):
    t = np.arange(600 * rate_hz) / rate_hz
    envelope = 1 + 7 * np.exp(-(((t - 400) / 10) ** 2))
    assert (classify(simulate_series(rate_hz) * envelope[:, None], rate_hz) <= REPEATED).all()


def test_coarse_sensor_in_a_calm_is_not_frozen():
    series = np.round(simulate_series(10) * [0.01, 0.1, 1], 2)
    assert (classify(series, 10) <= REPEATED).all()


@pytest.mark.parametrize(("noise", "delay"), [(0, 4), (0.005, 40)])
def test_dead_sensor_is_rejected_until_it_moves_again(noise, delay):
    series = simulate_series(2)
    series[500:900, 0] = noise * np.random.default_rng(0).normal(size=400)
    codes = classify(series, 2)[:, 0]
    assert (codes[500 + delay : 900] == FROZEN).all() and (codes[902:] <= REPEATED).all()


@pytest.mark.parametrize("rate_hz", [1, 2, 10])
def test_harbour_after_a_sea_passage_is_accepted_and_noise_of_its_size_is_not(rate_hz):
    series, start = simulate_series(rate_hz), 200 * rate_hz
    series[start:] *= 0.01
    assert (classify(series, rate_hz) != FROZEN).all()
    series[start:] = np.random.default_rng(0).permutation(series[start:]) / 2
    assert (classify(series, rate_hz)[start + 20 * rate_hz :] == FROZEN).all()


def test_lasting_offset_is_accepted_after_a_few_seconds():
    series = simulate_series(2)
    series[500:, 0] += 60
    rejected = np.flatnonzero(classify(series, 2)[:, 0] > REPEATED)
    assert rejected[0] == 500 and rejected[-1] < 510


def test_rudder_may_rest_and_step():
    rudder = np.repeat([0.0, 35.0, 0.0], 1000)[:, None]
    assert (classify(rudder, 2, ["rudder"]) <= REPEATED).all()


def test_codes_do_not_depend_on_batching_or_later_samples():
    series = simulate_series(2)
    series[300, 0], series[400:450, 1], series[600:620] = 40, 0.5, np.nan
    check = SensorCheck(CHANNELS, 2, series[:100])
    streamed = np.vstack([check.classify_samples(row[None]) for row in series])
    np.testing.assert_array_equal(streamed, classify(series, 2))


@pytest.mark.parametrize("max_rate_hz", [None, 2])
@pytest.mark.parametrize(
    ("lost", "value"), [(["heave"], np.nan), (["roll"], 0.0), (CHANNELS, -999.0)]
)
def test_readings_reach_the_end_of_the_file(max_rate_hz, lost, value):
    table = pd.DataFrame(simulate_series(10), columns=CHANNELS).assign(t=np.arange(6000) / 10)
    clean = read_log(table, max_rate_hz=max_rate_hz).table
    table.loc[5500:, lost] = value
    log = read_log(table, max_rate_hz=max_rate_hz)
    readings = log.get_readings()
    assert log.table.index[-1] < 551 and list(log.get_final_faults()) == lost
    np.testing.assert_allclose(readings.index, clean.index)
    assert readings.loc[551:, lost].isna().all(axis=None)
    np.testing.assert_allclose(readings.drop(columns=lost), clean.drop(columns=lost))


@pytest.mark.parametrize("name", ["palmer", "gould", "okeanos", "polarstern", "gunnerus"])
def test_no_measured_motion_is_rejected(name):
    if not RECORDS[name].present:
        pytest.skip(f"{name} has not been fetched")
    assert not read_log(name).dropped.keys() & {"spike", "frozen sensor"}
