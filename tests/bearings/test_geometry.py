import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime

from compendium import Bearings, InputError
from compendium.bearings.geometry import PolarFrame, compute_departure, wrap_degrees
from compendium.bearings.mle import compute_cramer_rao_bound
from compendium.bearings.mle_solver import arctan2, compute_sights
from compendium.constants import KNOT
from compendium.simulate.bearings import build_standard_encounter, compute_track


def test_arctan2_agrees_with_numpy():
    angles = np.linspace(-np.pi, np.pi, 2001)
    actual = [arctan2(3 * np.sin(angle), 3 * np.cos(angle)) for angle in angles]
    np.testing.assert_allclose(actual, angles, atol=1e-12)


def test_sines_and_cosines_agree_with_numpy():
    angles = np.linspace(-20, 20, 2001)
    np.testing.assert_allclose(compute_sights(angles), [np.sin(angles), np.cos(angles)], 0, 1e-13)


def test_polar_coordinates_convert_back(encounter):
    frame = PolarFrame.from_track(encounter.t, encounter.own)
    state, _ = frame.to_cartesian(frame.to_polar(encounter.last_state))
    np.testing.assert_allclose(state, encounter.last_state)


def test_a_steady_track_has_no_departure():
    t = np.array([0.0, 1, 5, 6, 20])
    assert compute_departure(t, 6e6 + compute_track(t, 12, [(0, 33)])) < 1e-6


@pytest.mark.parametrize("scenario", ["paper", "standard"])
def test_the_bound_agrees_with_numerical_derivatives(scenario, encounter):
    """The reference works in bearing, range, course and speed, unlike the package."""
    e = encounter if scenario == "paper" else build_standard_encounter()
    limit = compute_cramer_rao_bound(e.t, e.own, e.last_state, noise_deg=0.7)

    def compute_bearings(elements):
        bearing, distance, course, speed = elements
        last = distance * np.exp(1j * np.radians(bearing))
        velocity = speed * KNOT * np.exp(1j * np.radians(course))
        own = (e.own - e.own[-1]) @ [1j, 1]
        return np.degrees(np.unwrap(np.angle(last + velocity * (e.t - e.t[-1]) - own)))

    elements = np.array([limit.bearing_deg, limit.range_m, limit.course_deg, limit.speed_kn])
    np.testing.assert_allclose(
        wrap_degrees(compute_bearings(elements) - e.true_bearings), 0, atol=1e-9
    )
    jacobian = approx_fprime(elements, compute_bearings, 1e-7 * elements)
    expected = 0.7 * np.sqrt(np.diag(np.linalg.inv(jacobian.T @ jacobian)))
    actual = [limit.bearing_sd_deg, limit.range_sd_m, limit.course_sd_deg, limit.speed_sd_kn]
    np.testing.assert_allclose(actual, expected, rtol=1e-3)


T = np.arange(10.0)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ([T[:5]] * 4, "too few bearings: 5"),
        ([T, T, T, T[:9]], r"shape \(10,\) to match `bearing`; got \(10,\), \(10,\), \(9,\)"),
        ([T, np.where(T == 3, np.nan, T), T, T], r"bearing must be finite; got nan at index \[3\]"),
        ([T, np.empty((0, 10)), T, T], "non-empty"),
        ([T, np.broadcast_to(T, (10**9, 10)), T, T], "at most"),
        ([T, T, 1e300 * T, T], "own_x"),
        ([T[::-1], T, T, T], "must increase"),
        ([T, ["north"] * 10, T, T], "numbers"),
    ],
)
def test_unusable_arrays_are_refused(arrays, message):
    with pytest.raises(InputError, match=message):
        Bearings(*arrays)


@pytest.mark.parametrize(
    "times",
    [
        pd.Series(pd.date_range("2020-01-01", periods=10, freq="s", tz="Europe/Oslo")),
        np.datetime64("2020-01-01", "ms") + 1000 * np.arange(10),
        pd.to_timedelta(T, "s"),
    ],
)
def test_timestamps_become_seconds(times):
    np.testing.assert_array_equal(Bearings(times, T, T, T).t, T)


def test_until_rejects_nan():
    with pytest.raises(InputError, match="time"):
        Bearings(T, T, T, T).until(np.nan)
