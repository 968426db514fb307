from functools import partial

import numpy as np
import pytest
from scipy.optimize import least_squares

from compendium import Bearings, solve_motion
from compendium.bearings.baselines import (
    fit_polynomial,
    solve_instrumental,
    solve_pseudo_linear,
    track_polynomial,
)
from compendium.bearings.evaluation import (
    REGION_DIMENSIONS,
    UNITS,
    BearingsDataset,
    BearingsEvaluation,
    estimate_paired_ratio,
)
from compendium.bearings.filter_bank import solve_filter_bank
from compendium.bearings.geometry import Encounter, compute_bearing, compute_direction, wrap_degrees
from compendium.bearings.mle import compute_cramer_rao_bound, solve_maximum_likelihood
from compendium.simulate.bearings import compute_track, simulate_bearings

solve_steady = partial(solve_motion, assume_steady=True)


def evaluate_steady(*fields):
    return BearingsEvaluation(BearingsDataset(*fields), solve_steady)


@pytest.fixture(scope="module")
def clean(encounter):
    return evaluate_steady(
        "clean", simulate_bearings(encounter, 0.5, 1500, seed=11), encounter, 0.5
    )


def draw_encounter(seed):
    """Uneven times, any bearing, and ranges from 500 m to 30 km."""
    random = np.random.default_rng(seed)
    t = np.sort(random.uniform(0, 1500, random.choice([12, 40, 300])))
    own = compute_track(t, 10, [(start, random.uniform(0, 360)) for start in (0, 500, 1000)])
    start = 500 * 60 ** random.uniform() * compute_direction(random.uniform(0, 360))
    return Encounter(
        t, own, start + compute_track(t, random.uniform(0, 25), [(0, random.uniform(0, 360))])
    )


def compute_residuals(state, bearings):
    track = state[:2] + np.outer(bearings.t - bearings.t[-1], state[2:])
    return wrap_degrees(bearings.bearing - compute_bearing(track - bearings.own))


def test_maximum_likelihood_matches_scipy_started_at_truth():
    compared = 0
    for seed in range(60):
        e = draw_encounter(seed)
        limit = compute_cramer_rao_bound(e.t, e.own, e.last_state, 0.5)
        if limit.range_sd_m > 0.1 * limit.range_m:
            continue
        bearings = simulate_bearings(e, 0.5, 1, seed).select_runs(0)
        actual = solve_maximum_likelihood(bearings)
        fit = least_squares(
            compute_residuals, e.last_state, args=(bearings,), x_scale="jac", ftol=1e-13
        )
        covariance = np.linalg.inv(fit.jac.T @ fit.jac) * 2 * fit.cost / (len(e.t) - 4)
        assert np.all(np.abs(actual.state - fit.x) < 0.01 * np.sqrt(np.diag(covariance)))
        np.testing.assert_allclose(np.diag(actual.covariance), np.diag(covariance), rtol=0.01)
        compared += 1
    assert compared > 30


@pytest.mark.parametrize(
    "solve", [solve_steady, solve_maximum_likelihood, solve_pseudo_linear, solve_instrumental]
)
def test_exact_bearings_give_the_true_track(solve, encounter):
    solution = solve(simulate_bearings(encounter, 0, 1, 0).select_runs(0))
    np.testing.assert_allclose(solution.state, encounter.last_state, rtol=1e-5)
    assert (solution.course_deg, solution.speed_kn) == pytest.approx((150, 18), rel=1e-5)


def test_exact_bearings_are_not_flagged(encounter):
    solution = solve_steady(simulate_bearings(encounter, 0, 1, 0).select_runs(0))
    assert solution.consistent
    assert not solution.outliers.any()


@pytest.mark.parametrize("element", UNITS)
def test_improved_is_within_a_tenth_of_the_bound(clean, element):
    assert 0.9 < clean.estimate_bound_ratio("improved", element).value < 1.1


@pytest.mark.parametrize("target", UNITS | REGION_DIMENSIONS)
def test_regions_cover_as_stated(clean, target):
    assert 0.92 < clean.estimate_coverage(target).value < 0.98


def test_noise_is_estimated_and_false_alarms_are_rare(clean):
    assert clean.improved.noise_deg.mean() == pytest.approx(0.5, rel=0.01)
    assert 0.002 < np.mean(~clean.improved.consistent) < 0.02
    assert clean.improved.observable.all()


def test_outliers_degrade_ml_but_not_improved(clean, encounter):
    contaminated = evaluate_steady(
        "contaminated",
        simulate_bearings(encounter, 0.5, 300, 11, outlier_fraction=0.05),
        encounter,
        0.5,
    )
    contaminated.run_estimators({"ml": solve_maximum_likelihood})
    for element in UNITS:
        before = clean.compute_errors("improved", element)
        assert (
            estimate_paired_ratio(contaminated.compute_errors("improved", element), before).high
            < 1.25
        )
        assert estimate_paired_ratio(contaminated.compute_errors("ml", element), before).low > 3
    is_outlier = np.abs(contaminated.bearings.bearing - clean.bearings.bearing[:300]) > 1
    assert np.mean(contaminated.improved.outliers != is_outlier) < 1e-4


def test_robust_fit_tolerates_25_percent_outliers(encounter):
    bearings, random = simulate_bearings(encounter, 0.5, 100, 3), np.random.default_rng(4)
    shape = bearings.bearing.shape
    corrupted = np.where(
        random.random(shape) < 0.25, random.uniform(0, 360, shape), bearings.bearing
    )
    evaluation = evaluate_steady("corrupted", bearings.replace_bearing(corrupted), encounter, 0.5)
    assert evaluation.improved.observable.all()
    assert evaluation.estimate_bound_ratio("improved").value < 1.5


@pytest.mark.parametrize("time", [60, 180, 280])
def test_unobservable_range_is_not_stated(time, encounter):
    early = encounter.until(time)
    evaluation = evaluate_steady("early", simulate_bearings(early, 0.5, 300, 5), early, 0.5)
    evaluation.run_estimators({"pseudo_linear": solve_pseudo_linear})
    assert not evaluation.improved.observable.any()
    assert np.isnan(evaluation.improved.state).all()
    assert evaluation.estimate_bound_ratio("improved").value < 1.3
    table = evaluation.build_solution_table()
    assert not table["observable"].any()
    assert evaluation.compute_covered_mask("range").mean() > 0.9
    assert table.loc[:, "range_m":"speed_sd_kn"].isna().all(axis=None)


@pytest.mark.parametrize("speed_kn", [0, 6])
def test_jitter_in_the_observers_position_is_no_manoeuvre(speed_kn, encounter):
    steady = Encounter(
        encounter.t, compute_track(encounter.t, speed_kn, [(0, 40)]), encounter.target
    )
    jittery = steady.own + np.random.default_rng(0).normal(0, 5, steady.own.shape)
    bearings = Bearings(steady.t, simulate_bearings(steady, 0.5, 100, 2).bearing, *jittery.T)
    assert not solve_steady(bearings).observable.any()


def test_a_target_that_turns_is_flagged(encounter):
    turning = encounter.target[0] + compute_track(encounter.t, 18, [(0, 150), (580, 220)])
    bearings = simulate_bearings(Encounter(encounter.t, encounter.own, turning), 0.5, 50, 6)
    assert not solve_steady(bearings).consistent.any()


@pytest.mark.parametrize(
    "solve",
    [
        solve_steady,
        solve_maximum_likelihood,
        solve_instrumental,
        lambda b: solve_filter_bank(b, 0.5),
    ],
)
def test_solution_is_invariant_to_rotation_and_translation(solve, encounter):
    bearings = simulate_bearings(encounter, 0.5, 1, 7).select_runs(0)
    turned = bearings.own @ [1j, 1] * np.exp(-1j * np.radians(134)) + (5.6e6 + 4e5j)
    moved = Bearings(bearings.t + 1.7e9, (bearings.bearing - 134) % 360, turned.imag, turned.real)
    assert np.ptp(moved.bearing) > 350
    original, transformed = solve(bearings), solve(moved)
    assert transformed.range_m == pytest.approx(original.range_m, rel=1e-4)
    assert wrap_degrees(transformed.course_deg + 134 - original.course_deg) == pytest.approx(
        0, abs=0.01
    )


def test_the_filter_and_instruments_are_efficient_where_pseudo_linear_is_biased(encounter):
    evaluation = evaluate_steady("few", simulate_bearings(encounter, 0.5, 60, 8), encounter, 0.5)
    evaluation.run_estimators({"filter": lambda bearings: solve_filter_bank(bearings, 0.5)})
    evaluation.run_estimators({"instrumental": solve_instrumental})
    evaluation.run_estimators({"pseudo_linear": solve_pseudo_linear})
    for element in UNITS:
        assert evaluation.estimate_ratio("filter", "improved", element).value < 1.2
        assert evaluation.estimate_ratio("instrumental", "improved", element).value < 1.05
    assert (
        evaluation.compute_errors("pseudo_linear", "range").max() < -0.5 * evaluation.truth.range_m
    )


def test_polynomial_matches_numpy_and_selects_degree(encounter):
    t = encounter.t
    measured = 357 + 1e-4 * (t - 200) ** 2 + np.random.default_rng(0).normal(0, 0.5, len(t))
    bearings = Bearings(t, measured % 360, *encounter.own.T)
    for given, used in ((5, 5), (None, 2)):
        expected = np.polynomial.Polynomial.fit(t, measured, used)(t)
        np.testing.assert_allclose(
            wrap_degrees(fit_polynomial(bearings, given) - expected), 0, atol=1e-8
        )


def test_polynomial_tracks_each_prefix(encounter):
    bearings = simulate_bearings(encounter, 0.5, 1, 0).select_runs(0)
    expected = [fit_polynomial(bearings.until(end))[-1] for end in (7, 300)]
    np.testing.assert_allclose(track_polynomial(bearings, [3, 7, 300.5]), [np.nan, *expected])


def test_fixed_target_has_no_course_error(encounter):
    landmark = Encounter(encounter.t, encounter.own, np.tile([900.0, 700.0], (len(encounter.t), 1)))
    evaluation = evaluate_steady("fixed", simulate_bearings(landmark, 0.5, 3, 0), landmark)
    assert np.isfinite(evaluation.compute_errors("improved", "speed")).all()
    assert np.isnan(evaluation.compute_errors("improved", "course")).all()
    assert np.isnan(evaluation.estimate_coverage("course").value)
