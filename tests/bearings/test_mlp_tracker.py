import numpy as np
import pytest

from compendium.bearings.geometry import Bearings, wrap_degrees
from compendium.bearings.mlp import INPUT_SETS, BackPropagationNetwork, SwarmNetwork
from compendium.bearings.mlp_tracker import NetworkTracker
from compendium.simulate.bearings import simulate_bearings


def test_one_iteration_a_second_up_to_the_limit():
    compute_times = NetworkTracker(SwarmNetwork()).compute_iteration_times
    np.testing.assert_allclose(compute_times(np.array([0.0, 60])), np.arange(1, 61))
    np.testing.assert_allclose(compute_times(np.array([0.0, 3000]))[[0, -1]], [3, 3000])


@pytest.mark.parametrize("inputs", INPUT_SETS)
@pytest.mark.parametrize("network_type", [SwarmNetwork, BackPropagationNetwork])
def test_later_samples_do_not_change_earlier_estimates(network_type, inputs, encounter):
    bearings = simulate_bearings(encounter.until(250), 0.5, 1, 0).select_runs(0)
    later = bearings.t > 200
    changed = Bearings(bearings.t, bearings.bearing + 40 * later, *(bearings.own.T + 900 * later))
    tracker = NetworkTracker(network_type(inputs=inputs))
    first, second, truncated = (
        tracker(b).newest_deg for b in (bearings, changed, bearings.until(200))
    )
    np.testing.assert_array_equal(first[:200], second[:200])
    np.testing.assert_array_equal(first[:200], truncated)
    assert first[200] != second[200]


def test_network_follows_bearings_across_north(encounter):
    crossing = Bearings(encounter.t, (encounter.true_bearings - 134) % 360, *encounter.own.T)
    tracker = NetworkTracker(SwarmNetwork())
    assert tracker.compute_training_error(crossing) < 0.5
    assert (
        abs(wrap_degrees(tracker(crossing).refine(crossing).bearing_deg - crossing.bearing[-1]))
        < 0.1
    )


def test_seeds_determine_the_runs(encounter):
    bearings = simulate_bearings(encounter.until(60), 0.5, 3, 0)
    first, second = (NetworkTracker(SwarmNetwork(), seeds)(bearings) for seeds in ([4, 5], [4, 6]))
    assert (first.bearing_deg == second.bearing_deg).tolist() == [True, False]


def test_history_is_trained_without_the_reference(encounter):
    bearings = simulate_bearings(encounter, 0.5, 1, 0)
    tracker = NetworkTracker(SwarmNetwork(), iterations=30)
    same, offset = (tracker.train_on_history(bearings, bearings.bearing + d) for d in (0, 50))
    np.testing.assert_allclose(same.reference_rmse, same.training_rmse)
    np.testing.assert_array_equal(offset.training_rmse, same.training_rmse)
    assert offset.reference_mae[0, -1] == pytest.approx(50, abs=1)
