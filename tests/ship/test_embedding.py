import numpy as np
import pytest

from compendium import InputError, Voyage
from compendium.ship import embedding
from compendium.simulate.chaos import simulate_henon, simulate_lorenz


@pytest.fixture(scope="module")
def roll():
    return Voyage().simulate(1080, seed=3).table["roll"].to_numpy()


def build_scan(estimates):
    radii = np.tile(np.geomspace(0.1, 1, 8), (len(estimates), 1))
    sums = radii ** np.array(estimates)[:, None]
    return embedding.DimensionScan(np.arange(1, len(estimates) + 1), radii, sums, 6.6)


def test_henon_dimension_matches_known_value():
    scan = embedding.scan_dimensions(simulate_henon(4000), 1, 6)
    assert scan.select_dimension() == 2
    assert scan.estimates[1:5] == pytest.approx(1.22, abs=0.05)
    assert np.median(scan.local_slopes[2, :7]) == pytest.approx(1.22, abs=0.1)


def test_lorenz_dimension_matches_known_value():
    x = simulate_lorenz(10_000)
    scan = embedding.scan_dimensions(x, embedding.select_delay(x), 8)
    assert scan.select_dimension() in (3, 4)
    assert scan.estimates[3:] == pytest.approx(2.05, abs=0.15)  # Trajectories differ by ±0.1.


@pytest.mark.parametrize("decimals", [12, 1])
def test_white_noise_fills_every_dimension_even_when_rounded(decimals):
    x = np.random.default_rng(0).normal(size=4000).round(decimals)
    scan = embedding.scan_dimensions(x, 1, 5)
    assert scan.select_dimension() == 5
    assert scan.estimates == pytest.approx([1, 2, 3, 4, 5], rel=0.07)  # Edge effects bias it low.


def test_rule_can_select_the_printed_dimension():
    assert build_scan(np.minimum(np.arange(1, 33), 20) / 3).select_dimension() == 20


def test_rule_ignores_a_single_level_step_and_follows_the_tolerance():
    scan = build_scan([1, 2, 2, 3, 3.15, 3.3, 3.45, 3.46, 3.47, 3.48])
    assert (scan.select_dimension(0.03), scan.select_dimension(0.06)) == (7, 4)


def test_dimension_is_selected_inside_the_scan_on_a_random_sea(roll):
    assert 6 < embedding.scan_dimensions(roll[::10], 2).select_dimension() < 30


def test_single_dimension_estimate_matches_the_scan():
    x = simulate_henon(800)
    expected = embedding.scan_dimensions(x, 1, 4).estimates[-1]
    assert embedding.estimate_correlation_dimension(x, 1, 4) == pytest.approx(expected)


def test_compiled_counts_equal_those_of_nolds(roll):
    by_nolds, compiled = (
        embedding.scan_dimensions(roll, 16, 4, None, flag) for flag in (True, False)
    )
    np.testing.assert_array_equal(by_nolds.sums, compiled.sums)


def test_selection_uses_the_sums_of_nolds(monkeypatch):
    def report_flat_sums(*_, rvals, **__):
        return 0, (np.log(rvals), np.log(0.5 + np.sqrt(rvals) / 100), 0)

    monkeypatch.setattr(embedding.nolds, "corr_dim", report_flat_sums)
    assert embedding.scan_dimensions(simulate_henon(400), 1, 3).estimates.max() < 0.1


def test_scan_with_a_tolerance_stops_at_the_same_selection(roll):
    whole, stopped = (embedding.scan_dimensions(roll, 16, 32, t, False) for t in (None, 0.03))
    assert stopped.select_dimension() == whole.select_dimension() == stopped.dimensions[-1] - 3
    np.testing.assert_array_equal(stopped.sums, whole.sums[: len(stopped.sums)])


def test_compiled_lyapunov_exponent_equals_that_of_nolds(roll):
    by_nolds, compiled = (
        embedding.estimate_lyapunov_exponent(roll[:4800:8], 2, 9, flag) for flag in (True, False)
    )
    assert compiled == pytest.approx(by_nolds)


def test_scan_ends_early_on_a_short_series():
    assert embedding.scan_dimensions(simulate_henon(225), 1).dimensions[-1] == 6


def test_delay_matches_the_lag_inside_nolds(roll):
    for x in (roll[:1500] + 40, roll[:4500:3]):
        assert embedding.find_nolds_delay(x) == embedding.select_delay(x) > 3


def test_nolds_delay_does_not_depend_on_our_rule(roll, monkeypatch):
    expected = embedding.select_delay(roll[:600])
    monkeypatch.setattr(embedding, "select_delay", lambda x: expected + 3)
    assert embedding.find_nolds_delay(roll[:600]) == expected


def test_henon_lyapunov_exponent_matches_known_value():
    exponent = embedding.estimate_lyapunov_exponent(simulate_henon(1500), 1, 2)
    assert exponent == pytest.approx(0.42, abs=0.04)


def test_mutual_information_minimum_is_a_quarter_period():
    x = np.sin(2 * np.pi * np.arange(20_000) / 100.3)
    x += 0.4 * np.random.default_rng(0).normal(size=len(x))
    information = embedding.compute_mutual_information(x, 60)
    assert embedding.find_first_minimum(information) == pytest.approx(25, abs=2)


def test_henon_has_no_false_neighbours_in_two_dimensions():
    fractions = embedding.compute_false_neighbours(simulate_henon(3000), 1, 3)
    assert fractions[0] > 0.5 and fractions[1:].max() < 0.01


def test_neighbours_match_a_full_sort_outside_the_theiler_window():
    vectors, origins = np.random.default_rng(0).normal(size=(200, 3)).cumsum(0), 2 * np.arange(200)
    distances = np.linalg.norm(vectors[:, None] - vectors, axis=2)
    distances[np.abs(origins[:, None] - origins) <= 20] = np.inf
    actual = embedding.find_neighbours(vectors, origins, 2, 4)
    np.testing.assert_array_equal(actual, distances.argsort()[:, :4])


@pytest.mark.parametrize(
    ("x", "message"),
    [(simulate_henon(100), "at least"), (np.ones(500), "constant"), ([np.nan] * 500, "finite")],
)
def test_invalid_series_is_rejected(x, message):
    with pytest.raises(InputError, match=message):
        embedding.scan_dimensions(x, 1)
