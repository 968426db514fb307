from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest

from compendium import (
    CalmForecaster,
    InputError,
    ReadOptions,
    Voyage,
    load_model,
    read_log,
    save_model,
)
from compendium.ship.limits import convert_limits, find_calm_windows

LOG = Voyage(rate_hz=2, noise=0.03).simulate(3000)
PAST, FUTURE = replace(LOG, table=LOG.table.iloc[:2000]), LOG.table.iloc[2000:]
MOTIONS = {name: column.to_numpy() for name, column in FUTURE.items()}


def test_windows_match_worked_example():
    motions = {
        "roll": np.array([0, 0, 0, -3, 0, 0, 0, 0.0]),
        "pitch": np.array([0, 0, 0, 4, 0, 0, 0, 2.0]),
        "heave": np.array([0, 1, 1, 1, 1, 1, 1, 1.0]),
    }

    def find_windows(**limits):
        return find_calm_windows(convert_limits(limits), motions, 2, 2).astype(int).tolist()

    assert find_windows(roll=1, pitch=1) == [1, 0, 0, 1, 1, 0]
    assert find_windows(roll=(-4, 1)) == find_windows(inclination=5.01) == [1] * 6
    assert find_windows(inclination=4.99) == [1, 0, 0, 1, 1, 1]
    assert find_windows(heave_rate=1.9) == [0, 1, 1, 1, 1, 1]


@pytest.mark.parametrize(
    "limits",
    [{"roll": 2.5, "pitch": 1.5}, {"roll": (-2, 4)}, {"inclination": 3, "heave_rate": 0.7}],
)
def test_probability_is_calibrated_for_present_and_later_windows(limits):
    origins = np.arange(0, len(FUTURE) - 30, 3)
    probabilities = CalmForecaster(limits, 6, max_start=4).fit(PAST).replay(FUTURE, origins)
    is_calm = find_calm_windows(convert_limits(limits), MOTIONS, 2, 12)
    for start in (0, 8):
        probability, outcome = probabilities[:, start], is_calm[origins + start]
        assert np.mean((probability - outcome) ** 2) < 0.7 * outcome.var()
        for low, high in [(0, 0.2), (0.2, 0.8), (0.8, 1)]:
            selected = (probability >= low) & (probability <= high)
            assert outcome[selected].mean() == pytest.approx(probability[selected].mean(), abs=0.15)


@pytest.fixture(scope="module")
def fitted():
    return CalmForecaster({"roll": 3}, 8).fit(PAST)


def test_replay_equals_update(fitted):
    table = FUTURE.iloc[:150].copy()
    table.iloc[20, 0], table.iloc[50:90, 2] = -999, np.nan
    live = deepcopy(fitted)
    expected = [live.update(sample) for sample in table.to_numpy()]
    assert np.ptp(expected) > 0.5
    np.testing.assert_allclose(deepcopy(fitted).replay(table, np.arange(150))[:, 0], expected)


@pytest.mark.parametrize("fault", ["zero", "held", "missing", "fill"])
@pytest.mark.parametrize("start", [100, 233])
def test_dead_sensor_never_gives_a_go(fitted, fault, start):
    table = FUTURE.iloc[: start + 200].copy()
    values = {"zero": 0.0, "held": table.iloc[start - 1, 0], "missing": np.nan, "fill": -999.0}
    table.iloc[start:, 0] = values[fault]
    forecaster = deepcopy(fitted)
    assert not forecaster.replay(table, np.arange(start + 1, len(table))).any()
    assert forecaster.status_ == "degraded" and "roll is lost" in forecaster.status_reason_


def test_loaded_forecaster_says_no_go_until_it_has_warmed_up(tmp_path):
    forecaster = CalmForecaster({"roll": 30}, 8).fit(PAST)
    assert forecaster.probability() == 1
    save_model(forecaster, tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    assert (loaded.probability(), loaded.status_) == (0, "warming_up")
    assert loaded.replay(FUTURE.iloc[500:700], np.array([10, 199]))[:, 0].tolist() == [0, 1]


def test_unlabelled_angle_that_could_be_radians_needs_units():
    table = np.radians(PAST.table[["roll"]].iloc[:600]).reset_index()
    with pytest.raises(InputError, match="units"):
        CalmForecaster({"roll": 2}, 8).fit(table)
    log = read_log(table, options=ReadOptions(units="rad"))
    assert CalmForecaster({"roll": 0.3}, 8).fit(log).probability() < 0.1


@pytest.mark.parametrize(
    ("offset", "limit", "reason"), [(180, 5, "mean roll"), (0, 0.01, "never stayed")]
)
def test_unmet_limit_is_explained(offset, limit, reason, fitted):
    forecaster = CalmForecaster({"roll": limit}, 8).fit(
        replace(PAST, table=PAST.table[:600] + offset)
    )
    assert reason in forecaster.limit_reason_ and forecaster.probability() == 0
    assert fitted.limit_reason_ == ""


@pytest.mark.parametrize("limit", [(2, 1), (1, 2, 3), "2", (0, np.inf)])
def test_invalid_limit_is_rejected(limit):
    with pytest.raises(InputError, match="limit of roll"):
        CalmForecaster({"roll": limit}, 8)
