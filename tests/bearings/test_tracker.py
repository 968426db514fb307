import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from compendium import Bearings, InputError, TrackPrior, read_log, solve_motion, track_target
from compendium.bearings.evaluation import (
    BearingsDataset,
    BearingsEvaluation,
    PooledEvaluation,
    estimate_median,
)
from compendium.bearings.geometry import Encounter, compute_length, wrap_degrees
from compendium.simulate.bearings import build_turn_encounter, compute_track, simulate_bearings


def get_true_range(encounter):
    return compute_length(encounter.target[-1] - encounter.own[-1])


def solve_with_errors(encounter, errors, **options):
    bearings = Bearings(encounter.t, encounter.true_bearings + errors, *encounter.own.T)
    return solve_motion(bearings, **options)


def assert_covers(solution, encounter):
    assert solution.range_low_m < get_true_range(encounter) < solution.range_high_m


@pytest.fixture
def noise(encounter):
    return np.random.default_rng(1).normal(0, 0.5, len(encounter.t))


@pytest.fixture
def bearings(encounter):
    return simulate_bearings(encounter, 0.5, 1, 2).select_runs(0)


def test_exact_bearings_give_the_true_track(encounter):
    solution = solve_with_errors(encounter, 0)
    assert solution.range_m == pytest.approx(get_true_range(encounter), rel=2e-3)
    assert (solution.course_deg, solution.speed_kn) == pytest.approx((150, 18), abs=0.2)
    assert solution.consistent
    assert not solution.outliers.any()
    true_ranges = compute_length(encounter.target - encounter.own)
    np.testing.assert_allclose(solution.ranges_m, true_ranges, rtol=0.01)


def test_steady_target_costs_little_against_the_steady_fit(encounter):
    dataset = BearingsDataset("steady", simulate_bearings(encounter, 0.5, 16, 3), encounter, 0.5)
    evaluation = BearingsEvaluation(dataset, solve_motion)
    assert evaluation.estimate_ratio("improved", "steady", "range").value < 1.25
    assert evaluation.compute_covered_mask("range").all()
    assert evaluation.improved.consistent.mean() > 0.9
    assert evaluation.improved.noise_deg.mean() == pytest.approx(0.5, rel=0.03)


def test_turns_are_covered_and_timed_where_the_steady_fit_fails():
    evaluations, turn_times = [], []
    for seed in range(24):
        encounter, turn_time = build_turn_encounter((30, 60)[seed % 2], seed)
        dataset = BearingsDataset("turn", simulate_bearings(encounter, 0.3, 1, seed), encounter)
        evaluations.append(BearingsEvaluation(dataset, solve_motion))
        turn_times.append(turn_time)
    pooled = PooledEvaluation("turn", evaluations)
    outcomes = pooled.build_track_table()
    assert outcomes["covered"].mean() >= 0.875
    assert pooled.compute_covered_mask("range", "steady").mean() < 0.5
    assert (outcomes["range_high_m"] / outcomes["range_low_m"]).median() < 2.5
    assert np.mean(np.abs(pooled.improved.turn_time_s - turn_times) < 30) > 0.6
    expected = [item.compute_errors("improved", "range")[0] for item in evaluations]
    np.testing.assert_allclose(pooled.compute_errors("improved", "range"), expected)


def test_prior_for_a_reactive_target_covers_a_turn_that_mimics_another_range():
    t = np.arange(0, 901, 2.0)
    own = compute_track(t, 6, [(0, 260), (450, 170)])
    # A target that copies a fraction of the observer's track looks steady, and nearer.
    target = np.array([-3000, -5000]) + compute_track(t, 10, [(0, 120)]) - 0.4 * own
    encounter = Encounter(t, own, target)
    errors = np.random.default_rng(0).normal(0, 0.2, len(t))
    steady = solve_with_errors(encounter, errors, assume_steady=True)
    assert steady.consistent
    assert steady.range_high_m < 0.8 * get_true_range(encounter)
    prior = TrackPrior(reaction_probability=0.9, steady_probability=0.01, turn_duration_s=5)
    assert_covers(solve_with_errors(encounter, errors, prior=prior), encounter)


def test_correlated_errors_are_estimated_and_not_flagged(encounter):
    landmark = Encounter(encounter.t, encounter.own, np.tile([900.0, 700.0], (len(encounter.t), 1)))
    white = np.random.default_rng(0).standard_normal((8, len(encounter.t)))
    errors = 0.15 + 0.5 * lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], white)
    solution = solve_with_errors(landmark, errors)
    assert solution.consistent.all()
    assert not solve_with_errors(landmark, errors, assume_steady=True).consistent.any()
    assert np.median(solution.correlated_noise_deg) == pytest.approx(0.42, abs=0.12)
    assert 5 < np.median(solution.correlation_time_s) < 30
    assert np.abs(solution.range_m / get_true_range(landmark) - 1).max() < 0.03


@pytest.mark.parametrize("fraction", [0.05, 0.3])
def test_outliers_are_rejected(fraction, encounter):
    clean, contaminated = (simulate_bearings(encounter, 0.5, 1, 4, f) for f in (0, fraction))
    solution = solve_motion(contaminated)
    is_outlier = np.abs(contaminated.bearing - clean.bearing) > 1
    assert np.mean(solution.outliers != is_outlier) < 0.005
    assert solution.noise_deg == pytest.approx(0.5, rel=0.1)
    assert_covers(solution, encounter)


@pytest.mark.parametrize("indices", [[0, -1], slice(400, 425)])
def test_outliers_at_the_ends_or_in_a_run_are_rejected(indices, encounter, noise):
    noise[indices] += 15
    solution = solve_with_errors(encounter, noise)
    assert solution.outliers[indices].all()
    assert abs(wrap_degrees(solution.bearing_deg - encounter.true_bearings[-1])) < 0.25


def test_short_burst_after_a_gap_is_not_rejected():
    t = np.r_[np.arange(0, 300.0), np.arange(600, 605.0)]
    own = compute_track(t, 6, [(0, 0), (150, 90)])
    target = np.array([1500, 1500]) + compute_track(t, 12, [(0, 180), (320, 290)])
    encounter = Encounter(t, own, target)
    solution = solve_with_errors(encounter, np.random.default_rng(0).normal(0, 0.3, len(t)))
    assert not solution.outliers[-5:].any()
    assert abs(wrap_degrees(solution.bearing_deg - encounter.true_bearings[-1])) < 0.5


def test_burst_from_another_contact_is_rejected_between_gaps():
    t = np.r_[np.arange(0, 200.0), np.arange(300, 304.0), np.arange(400, 600.0)]
    own = compute_track(t, 6, [(0, 0), (150, 90)])
    encounter, is_other = Encounter(t, own, np.tile([900.0, 1500.0], (len(t), 1))), abs(t - 300) < 9
    errors = np.random.default_rng(0).normal(0, 0.3, len(t)) + 170 * is_other
    solution = solve_with_errors(encounter, errors)
    assert solution.outliers[is_other].all()
    assert solution.consistent
    assert_covers(solution, encounter)


def test_rounded_bearings_are_not_taken_for_exact_ones(encounter):
    solution = solve_with_errors(
        encounter, encounter.true_bearings.round() - encounter.true_bearings
    )
    assert solution.noise_deg > 0.25
    assert solution.consistent
    assert_covers(solution, encounter)


@pytest.mark.parametrize("speed_kn", [0, 6])
def test_steady_observer_gets_an_interval_and_no_range(speed_kn, encounter, noise):
    straight = compute_track(encounter.t, speed_kn, [(0, 40)])
    steady = Encounter(encounter.t, straight, encounter.target)
    jitter = np.random.default_rng(0).normal(0, 3, straight.shape)
    solution = solve_motion(
        Bearings(steady.t, steady.true_bearings + noise, *(straight + jitter).T)
    )
    assert not solution.observable
    assert np.isnan(solution.state).all()
    assert_covers(solution, steady)


def test_priors_alone_state_no_range(encounter):
    solution = solve_motion(simulate_bearings(encounter.until(260), 0.5, 4, 5))
    assert not solution.observable.any()
    assert np.isfinite(solution.range_high_m).any()


def test_constant_bearing_from_a_fixed_observer_is_unbounded(encounter, noise):
    zeros = 0 * encounter.t
    assert solve_motion(Bearings(encounter.t, 40 + noise, zeros, zeros)).range_high_m == np.inf


def test_random_bearings_give_no_range(encounter):
    t, own = encounter.t[::10], encounter.own[::10]
    solution = solve_motion(Bearings(t, np.random.default_rng(0).uniform(0, 360, len(t)), *own.T))
    assert (solution.observable, solution.range_low_m, solution.range_high_m) == (False, 0, np.inf)


def test_long_log_with_many_turns():
    t, rng = np.arange(0, 7201, 4.0), np.random.default_rng(5)
    own = compute_track(t, 6, [(400 * leg, (20, 130)[leg % 2]) for leg in range(18)])
    legs = [(start, rng.uniform(5, 145)) for start in range(0, 7200, 1100)]
    encounter = Encounter(t, own, np.array([3000, 6000]) + compute_track(t, 6, legs))
    solution = solve_with_errors(encounter, rng.normal(0, 0.25, len(t)))
    assert_covers(solution, encounter)
    assert not solution.consistent
    assert solution.residuals_deg.shape == t.shape
    assert solution.residuals_deg.std() == pytest.approx(0.25, rel=0.1)


def test_solution_is_invariant_to_rotation_and_translation(bearings):
    turned = bearings.own @ [1j, 1] * np.exp(-1j * np.radians(134)) + (5.6e6 + 4e5j)
    moved = Bearings(bearings.t + 1.7e9, (bearings.bearing - 134) % 360, turned.imag, turned.real)
    original, transformed = solve_motion(bearings), solve_motion(moved)
    assert transformed.range_m == pytest.approx(original.range_m, rel=0.03)
    assert abs(wrap_degrees(transformed.bearing_deg + 134 - original.bearing_deg)) < 0.03


def test_each_run_is_solved_as_if_alone(encounter):
    runs = simulate_bearings(encounter, 0.5, 2, 6)
    together, alone = solve_motion(runs), solve_motion(runs.select_runs(1))
    assert (together.range_m[1], together.range_low_m[1]) == (alone.range_m, alone.range_low_m)
    assert together.covariance.shape == (2, 4, 4)


def test_speed_prior_scales_a_range_that_the_bearings_cannot_give(encounter):
    early = simulate_bearings(encounter.until(170), 0.1, 1, 0)
    slow, fast = (solve_motion(early, prior=TrackPrior(speed_kn=speed)) for speed in (5, 20))
    assert fast.range_high_m > 1.5 * slow.range_high_m


def test_track_rows_use_no_later_bearing(bearings):
    track = track_target(bearings, row_count=2)
    changed = bearings.replace_bearing(bearings.bearing + 3 * (bearings.t > 350))
    pd.testing.assert_frame_equal(track_target(changed, [350.5]), track[:1])
    assert track["t"].tolist() == [350, 700]
    assert track["range_low_m"].iloc[-1] == solve_motion(bearings).range_low_m


def test_log_is_solved_like_its_bearings(bearings):
    columns = {"t": bearings.t, "bearing": bearings.bearing}
    log = read_log(
        pd.DataFrame(columns | {"own_x": bearings.own[:, 0], "own_y": bearings.own[:, 1]})
    )
    assert solve_motion(log).range_m == pytest.approx(solve_motion(bearings).range_m)


def test_solution_table_flags_every_row_and_gives_one_interval(encounter):
    turning = encounter.target[0] + compute_track(encounter.t, 18, [(0, 150), (580, 220)])
    bearings = simulate_bearings(Encounter(encounter.t, encounter.own, turning), 0.1, 1, 6)
    evaluation = BearingsEvaluation(BearingsDataset("turn", bearings), solve_motion)
    table = evaluation.build_solution_table()
    assert list(table)[-3:] == ["consistent", "range_low_m", "range_high_m"]
    assert not table["consistent"].any()
    assert table["range_low_m"].notna().tolist() == [True, False]


def test_median_interval_uses_the_sign_test_ranks():
    assert tuple(estimate_median(np.arange(1.0, 21.0))) == (10.5, 6, 15)


@pytest.mark.parametrize(
    "options",
    [
        {"max_range_error": 0},
        {"max_range_error": "0.2"},
        {"min_manoeuvre_m": np.nan},
        {"assume_steady": "no"},
        {"prior": {"speed_kn": 5}},
        {"prior": TrackPrior(), "assume_steady": True},
        {"seed": -1},
    ],
)
def test_invalid_option_is_named(options, bearings):
    with pytest.raises(InputError, match=next(iter(options))):
        solve_motion(bearings, **options)


@pytest.mark.parametrize(
    "fields", [{"speed_kn": 0}, {"steady_probability": 0.95}, {"max_range_m": 20}]
)
def test_invalid_prior_is_named(fields):
    with pytest.raises(InputError, match=next(iter(fields))):
        TrackPrior(**fields)


def test_other_inputs_are_rejected(bearings):
    with pytest.raises(InputError, match="got ndarray"):
        solve_motion(np.zeros(20))
    with pytest.raises(InputError, match='kind "ship"'):
        solve_motion(read_log(pd.DataFrame({"t": [0, 1, 2], "roll (deg)": [1.0, 2.0, 0.0]})))
    with pytest.raises(InputError, match="at or after t = 7 s"):
        track_target(bearings, [3])
    with pytest.raises(InputError, match="too long"):
        solve_motion(Bearings(60.0 * np.arange(20_100), *np.zeros((3, 20_100))))
