import numpy as np
import pytest

from compendium import InputError
from compendium.bearings.geometry import Encounter, wrap_degrees
from compendium.constants import KNOT
from compendium.simulate.bearings import compute_track, simulate_bearings
from compendium.studies.bearings import Settings


@pytest.fixture
def encounter():
    return Settings.from_parameters().build_encounter()


def test_courses_are_clockwise_from_north():
    t = np.array([0.0, 1800, 3600, 5400])
    track = compute_track(t, 2, [(0, 0), (1800, 90), (3600, 180)])
    np.testing.assert_allclose(track, [[0, 0], [0, 1852], [1852, 1852], [1852, 0]], atol=1e-9)
    west = Encounter(t, track, track + np.array([-5, 0]))
    np.testing.assert_allclose(west.true_bearings, 270)


def test_scenario_matches_printed_values(encounter):
    assert encounter.true_bearings[0] == pytest.approx(130)
    assert np.linalg.norm(encounter.target[0]) == pytest.approx(8.6 * 1852)
    east, north = np.diff(encounter.own, axis=0).T
    np.testing.assert_allclose(np.hypot(east, north), 4 * KNOT)
    courses = np.degrees(np.arctan2(east, north))[[179, 180, 479, 480]]
    np.testing.assert_allclose(courses, [133, 50, 50, 150])
    np.testing.assert_allclose(encounter.last_state[2:], 18 * KNOT * np.array([0.5, -(0.75**0.5)]))


def test_outliers_are_added_to_the_same_noise(encounter):
    clean, contaminated = (
        simulate_bearings(encounter, 0.5, 50, 1),
        simulate_bearings(encounter, 0.5, 80, 1, outlier_fraction=0.05),
    )
    assert wrap_degrees(clean.bearing - encounter.true_bearings).std() == pytest.approx(
        0.5, rel=0.02
    )
    offsets = wrap_degrees(contaminated.bearing[:50] - clean.bearing)
    offsets = offsets[np.abs(offsets) > 1e-9]
    assert len(offsets) / clean.bearing.size == pytest.approx(0.05, rel=0.1)
    assert 5 <= np.abs(offsets).min() < np.abs(offsets).max() <= 30
    assert np.mean(offsets > 0) == pytest.approx(0.5, abs=0.05)


def test_huge_run_count_is_rejected(encounter):
    with pytest.raises(InputError, match="run_count"):
        simulate_bearings(encounter, 0.5, 10**9, 0)
