import numpy as np
import pandas as pd
import pytest

from compendium import InputError
from compendium.vehicle.manoeuvres import (
    find_rudder_order,
    measure_turning_circle,
    measure_zigzag,
    simulate_turning_circle,
    simulate_zigzag,
)

START = {"u": 1, "v": 0, "r": 0}
pytestmark = pytest.mark.filterwarnings("ignore::compendium.vehicle.ranges.ExtrapolationWarning")


@pytest.mark.parametrize("side", [1, -1])
def test_circle_has_advance_of_one_radius_and_diameter_of_two(side):
    angle = np.linspace(0, 4, 2000)
    position = 5 + 20 * (np.sin(angle) + side * 1j * (1 - np.cos(angle))) * np.exp(2j)
    track = pd.DataFrame({"x": position.real, "y": position.imag, "yaw": 2 + side * angle})
    np.testing.assert_allclose(measure_turning_circle(track)[1:], [20, 20, 40], rtol=1e-5)
    assert np.isnan(measure_turning_circle(track.iloc[:1000]).tactical_diameter)


def test_overshoot_excludes_an_unfinished_swing():
    track = pd.DataFrame({"yaw": 1 + 0.3 * np.sin(np.linspace(0, 2.4 * np.pi, 2000))})
    np.testing.assert_allclose(measure_zigzag(track, 0.2).overshoot_angles, [0.1, 0.1], atol=1e-5)


def test_turning_circle_matches_the_reference_ship(ship_model, simulate_ship):
    expected = measure_turning_circle(simulate_ship(np.full(600, 0.55), 1.0))
    circle = simulate_turning_circle(ship_model, START, {"propeller": 1}, "rudder", 0.55, 150)
    np.testing.assert_allclose(circle[1:], expected[1:], rtol=0.02)
    assert circle.track["u"].iloc[-1] == pytest.approx(expected.track["u"].iloc[-1], rel=0.02)


def test_zigzag_matches_the_reference_ship_under_the_same_rudder(ship_model, simulate_ship):
    zigzag = simulate_zigzag(ship_model, START, {"propeller": 1}, "rudder", 0.35, 0.35, 80, 0.2)
    assert zigzag.track["rudder"].diff().abs().max() == pytest.approx(0.05)
    expected = measure_zigzag(simulate_ship(zigzag.track["rudder"], 1.0), 0.35).overshoot_angles
    assert len(expected) >= 3
    np.testing.assert_allclose(zigzag.overshoot_angles, expected, atol=0.02)


def test_rudder_order_is_found_only_in_a_turning_circle():
    index = np.arange(1000)
    rudder, yaw = np.clip((index - 100) / 40, 0, 1) * -0.6, np.maximum(index - 100, 0) / 100
    assert find_rudder_order(rudder, yaw) == 100
    assert find_rudder_order(rudder, yaw / 10) is None
    assert find_rudder_order(np.sin(index / 30), yaw) is None


@pytest.mark.parametrize(
    ("inputs", "rudder", "duration", "message"),
    [
        ({"propeller": 1}, "helm", 10, "rudder must be one of"),
        ({}, "rudder", 10, "inputs lacks propeller"),
        ({"propeller": 1}, "rudder", 1e12, "duration"),
    ],
)
def test_invalid_manoeuvre_is_rejected(ship_model, inputs, rudder, duration, message):
    with pytest.raises(InputError, match=message):
        simulate_turning_circle(ship_model, START, inputs, rudder, 0.3, duration)
