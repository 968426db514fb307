import re
from dataclasses import replace
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from pyproj import Geod

from compendium import Bearings, InputError, solve_motion
from compendium.bearings.baselines import solve_polynomial
from compendium.bearings.convergence import Convergence
from compendium.bearings.evaluation import BearingsDataset, BearingsEvaluation
from compendium.bearings.geometry import compute_bearing, compute_length
from compendium.bearings.mlp import SwarmNetwork
from compendium.bearings.mlp_tracker import HistoryErrors, NetworkSolution
from compendium.constants import KNOT
from compendium.evaluation.intervals import Estimate
from compendium.evaluation.seeds import derive_seeds
from compendium.logs import RECORDS
from compendium.simulate.bearings import simulate_bearings
from compendium.studies.bearings import (
    CLAIMS,
    Settings,
    evaluate_accuracy,
    evaluate_claims,
    extract_segments,
    load_data,
)


@pytest.fixture
def encounter():
    return Settings.from_parameters().build_encounter()


def write_log(path, bearings):
    columns = {"time": bearings.t, "bearing": bearings.by_run[0]}
    pd.DataFrame(columns | dict(zip(["own_x", "own_y"], bearings.own.T, strict=True))).to_csv(
        path, index=False
    )
    return str(path)


def test_history_does_not_depend_on_later_bearings(encounter):
    bearings = simulate_bearings(encounter, 0.5, 3, 1)
    later = bearings.t > 525
    changed = Bearings(bearings.t, bearings.bearing + 9 * later, *(bearings.own.T + 300 * later))
    estimators, results = {"polynomial": solve_polynomial}, []
    for measured in (bearings, changed):
        evaluation = BearingsEvaluation(BearingsDataset("case", measured, encounter), solve_motion)
        history = evaluation.run_estimators(estimators).evaluate_history(estimators, 4, 3)
        results.append(
            [evaluation.compute_errors_in_time(m, history)[1] for m in evaluation.solutions]
        )
    assert (np.equal(*results) == [True, True, True, False]).all()


def build_evaluation(encounter, error_deg, noise_deg=0.5):
    """Give the network a constant error, and the polynomial one of 0.16°."""
    dataset = BearingsDataset("case", simulate_bearings(encounter, 0.5, 4, 0), encounter, noise_deg)
    evaluation = BearingsEvaluation(dataset, solve_motion)
    estimates = np.tile(encounter.true_bearings, (4, 1))
    improved = evaluation.improved
    evaluation.solutions["polynomial"] = replace(improved, bearing_deg=estimates[:, -1] + 0.16)
    evaluation.solutions["paper"] = NetworkSolution(
        own=improved.own,
        state=improved.state,
        bearing_deg=estimates[:, -1] + error_deg,
        network=SwarmNetwork(),
        weights=None,
        iteration_times=encounter.t,
        newest_deg=estimates + error_deg,
    )
    return evaluation


@pytest.mark.parametrize(
    ("error_deg", "expected"),
    [
        (0.1, {"final", "in_time", "trained", "beats_polynomial", "final_rmse", "levels_off"}),
        (-0.15, {"in_time", "trained", "beats_polynomial", "levels_off"}),
        (0.3, {"levels_off"}),
    ],
)
def test_accuracy_verdicts_follow_the_errors(encounter, error_deg, expected):
    history = HistoryErrors(*np.full((3, 4, 500), abs(error_deg)))
    results = evaluate_accuracy(build_evaluation(encounter, error_deg), history)
    assert results["final"].measured.value == pytest.approx(abs(error_deg))
    assert {key for key in results if results[key].verdict == "reproduced"} == expected


def test_absolute_errors_are_judged_only_in_the_papers_scenario(encounter):
    results = evaluate_accuracy(build_evaluation(encounter, 0.3, noise_deg=None))
    assert results["final"].verdict == "not testable"
    assert results["beats_polynomial"].verdict == "not reproduced"
    short = evaluate_accuracy(build_evaluation(encounter.until(600), 0.1))
    assert (short["in_time"].verdict, short["final"].verdict) == ("reproduced", "not testable")


def test_convergence_verdicts_follow_the_step_counts(encounter):
    sizes = {"paper": (15, 30), "bp": (30, 3), 10: (20, 10), 100: (10, 100)}
    trainings = {k: [Convergence(np.ones(n), True, cost)] * 4 for k, (n, cost) in sizes.items()}
    history = HistoryErrors(*np.ones((3, 4, 10)))
    evaluation = build_evaluation(encounter, 0.3)
    table = evaluate_claims(evaluation, {"bearings": trainings}, history, Estimate(3, 2, 4))
    verdicts = dict(zip(CLAIMS, table["verdict"], strict=True))
    assert {k for k in CLAIMS if verdicts[k] == "reproduced"} == {"fewer_steps", "more_particles"}
    assert {verdicts[k] for k in ("third_of_steps", "fewer_evaluations", "faster")} == {
        "not reproduced"
    }


def test_tuning_and_neighbouring_seeds_share_nothing_with_scored_runs():
    settings = Settings.from_parameters(runs=3, seed=1)
    assert not set(settings.derive_tuning_seeds(400)) & {
        *derive_seeds(1, 20_000),
        *derive_seeds(2, 20_000),
    }
    source = load_data(settings)
    assert not np.isin(source.tuning_bearings.bearing, source.dataset.bearings.bearing).any()


def test_only_ships_under_way_and_reporting_become_tracks():
    def build_reports(mmsi, knots, interval):
        t = np.arange(0, 1500.0, interval)
        start = np.ones(len(t))
        lon, lat, _ = Geod(ellps="WGS84").fwd(-start, 50 * start, 70 * start, knots * KNOT * t)
        return pd.DataFrame({"mmsi": mmsi, "lat": lat, "lon": lon}, t)

    table = pd.concat(
        [build_reports(1, 10, 10), build_reports(2, 1, 10), build_reports(3, 10, 200)]
    ).sort_index()
    runs = np.array([x[-1] - x[0] for x in extract_segments(table, np.arange(701.0))])
    np.testing.assert_allclose(compute_length(runs), [7000 * KNOT] * 2)
    np.testing.assert_allclose(compute_bearing(runs), 70)


@pytest.mark.skipif(not RECORDS["solent-ais"].present, reason="solent-ais is not fetched")
def test_intervals_hold_on_held_out_ships():
    source = load_data(Settings.from_parameters(data="solent-ais", seed=3))
    outcomes = BearingsEvaluation(source.dataset, solve_motion).build_track_table()
    assert "synthesised" in source.label
    assert source.is_development.sum() == 25
    assert outcomes.loc[~source.is_development, "covered"].mean() >= 0.8


@pytest.mark.skipif(not RECORDS["mrclam"].present, reason="mrclam is not fetched")
def test_mrclam_separates_landmarks_and_tunes_on_robot_1():
    source = load_data(Settings.from_parameters(data="mrclam"))
    assert [sum(c.is_landmark == flag for c in source.contacts) for flag in (1, 0)] == [45, 6]
    assert any(
        c.is_development and c.dataset.bearings is source.tuning_bearings for c in source.contacts
    )


def test_unusable_logs_are_refused_before_the_work(tmp_path, encounter):
    path = write_log(tmp_path / "short.csv", simulate_bearings(encounter, 0.5, 1, 0))
    table = pd.read_csv(path)
    table.head(6).to_csv(path, index=False)
    with pytest.raises(InputError, match="short: too few bearings: 6"):
        load_data(Settings.from_parameters(data=path))
    table[["time", "bearing"]].to_csv(path, index=False)
    with pytest.raises(InputError, match="observer's position"):
        load_data(Settings.from_parameters(data=path))


@pytest.mark.parametrize(
    "parameters", [{"noise": -1}, {"range_unit": "kn"}, {"second_turn": 100}, {"particels": 5}]
)
def test_bad_parameters_are_named(parameters):
    with pytest.raises(InputError, match=next(iter(parameters))):
        Settings.from_parameters(**parameters)


def test_a_users_log_in_latitude_and_longitude_is_solved(tmp_path, encounter, compendium):
    """Uneven times, bearings that cross north, an outlier, and no truth."""
    random, earth = np.random.default_rng(1), Geod(ellps="WGS84")
    kept = np.r_[0, np.sort(random.choice(np.arange(1, 700), 400, replace=False)), 700]

    def project_to_earth(track):
        start = np.ones(len(kept))
        return earth.fwd(
            5 * start, 60 * start, compute_bearing(track) - 134, compute_length(track)
        )[:2]

    own, target = project_to_earth(encounter.own[kept]), project_to_earth(encounter.target[kept])
    bearing, _, distance = earth.inv(*own, *target)
    bearing += random.normal(0, 0.05, len(kept)) + 20 * (kept == kept[100])
    columns = {"time": encounter.t[kept], "bearing": bearing % 360, "lon": own[0], "lat": own[1]}
    pd.DataFrame(columns).to_csv(tmp_path / "contact.csv", index=False)

    compendium("run", "bearings", "--data", "contact.csv", "--quick", "--out", "out", cwd=tmp_path)
    output_directory = tmp_path / "out/bearings/contact"
    actual = pd.read_csv(output_directory / "solution.csv", index_col="model").loc["improved"]
    assert actual["observable"]
    assert actual["consistent"]
    assert actual["range_m"] == pytest.approx(distance[-1], rel=0.03)
    assert actual["range_low_m"] < distance[-1] < actual["range_high_m"]
    last = pd.read_csv(output_directory / "track.csv").iloc[-1]
    assert list(last.index) == ["t", "model", *actual.index]
    assert (last["t"], last["range_m"]) == (700, actual["range_m"])
    assert abs(actual["course_deg"] - 16) < 3 * actual["course_sd_deg"]
    assert abs(actual["speed_kn"] - 18) < 3 * actual["speed_sd_kn"]
    assert (output_directory / "extra_chart.png").exists()
    cells = nbformat.read(output_directory / "notebook.ipynb", 4).cells
    assert not [o for c in cells for o in c.get("outputs", []) if o.get("name") == "stderr"]


def test_the_manuals_example_finds_its_target():
    page = (Path(__file__).parents[2] / "docs/bearings.md").read_text(encoding="utf-8")
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names)
    solution = names["solution"]
    assert (
        abs(solution.range_m - np.hypot(names["east"], names["north"])[-1])
        < 3 * solution.range_sd_m
    )
