import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from compendium import InputError, VehicleDynamics, load_model, save_model
from compendium.simulate.vehicle import add_noise, multisine_thrust, varying_thrust
from compendium.vehicle.baselines import ARX
from compendium.vehicle.dataset import TrajectoryDataset
from compendium.vehicle.diagnostics import compute_band_coverage, compute_peak_ratio
from compendium.vehicle.evaluation import VehicleEvaluation, evaluate_models
from compendium.vehicle.ranges import ExtrapolationWarning


@pytest.fixture(scope="module")
def noisy_log(simulate_manoeuvre):
    return add_noise(simulate_manoeuvre(0, 150), 0.02, 0)


@pytest.fixture(scope="module")
def rov_model(noisy_log):
    return VehicleDynamics().fit(noisy_log)


@pytest.mark.parametrize("history_length", [1, 3, 30, 200])
def test_step_loop_equals_simulate(rov_model, noisy_log, history_length):
    history, future = (
        noisy_log.table.iloc[201 - history_length : 201],
        noisy_log.table.iloc[200:260],
    )
    expected = rov_model.simulate(history, future)
    states = [rov_model.initialize_state(history)]
    for inputs in future[list(noisy_log.inputs)].to_numpy():
        states.append(rov_model.step(states[-1], inputs))
    table = pd.DataFrame(states, columns=rov_model.state_names_)
    np.testing.assert_array_equal(table[expected.columns], expected)


def test_forecast_equals_simulate(rov_model, noisy_log):
    runs, table = TrajectoryDataset.from_logs([noisy_log]), noisy_log.table
    expected = rov_model.simulate(table.iloc[:201], table.iloc[200:260]).iloc[1:]
    np.testing.assert_allclose(
        rov_model.forecast(runs, np.array([200]), 60)[0], expected, atol=1e-9
    )


def test_restart_from_own_output_continues_the_run(ship_model):
    inputs = pd.DataFrame({"rudder": np.linspace(0, 0.4, 120), "propeller": 1.0})
    whole = ship_model.simulate({"u": 1, "v": 0, "r": 0}, inputs).reset_index(drop=True)
    rest = ship_model.simulate(whole.iloc[:61].join(inputs), inputs.iloc[60:])
    np.testing.assert_allclose(rest, whole.iloc[60:], atol=1e-8)


def test_linearize_recovers_discrete_first_order_system(read_table):
    thrust, u = np.repeat(np.random.default_rng(0).normal(size=150), 4), np.zeros(600)
    for k in range(599):
        u[k + 1] = 0.9 * u[k] + 0.05 * thrust[k]
    table = pd.DataFrame({"t": np.arange(600) / 10, "u": u, "thrust": thrust})
    model = VehicleDynamics().fit(read_table(table, "thrust"))
    a, b = model.linearize(model.initialize_state(table.iloc[:50]), [0.2])
    np.testing.assert_allclose([a[0, 0], b[0, 0]], [0.9, 0.05], rtol=2e-3)


def test_linearize_predicts_a_small_perturbation(rov_model, noisy_log):
    random, inputs = np.random.default_rng(0), noisy_log.table[list(noisy_log.inputs)].iloc[99]
    state, inputs = rov_model.initialize_state(noisy_log.table.iloc[:100]), inputs.to_numpy()
    a, b = rov_model.linearize(state, inputs)
    state_change, input_change = (1e-7 * random.normal(size=len(x)) for x in (state, inputs))
    change = rov_model.step(state + state_change, inputs + input_change) - rov_model.step(
        state, inputs
    )
    np.testing.assert_allclose(a @ state_change + b @ input_change, change, atol=1e-10)


def test_coefficient_intervals_hold_the_simulator_values(rov_model, vehicle):
    table = rov_model.coefficients_.merge(vehicle.list_coefficients(), on=["term", "equation"])
    deviations = (table["value_x"] - table["value_y"]).abs() / table["standard_error"]
    assert len(table) == 37 and (deviations < 2).mean() > 0.8 and deviations.max() < 4
    surge_drag = table.set_index(["term", "equation"]).loc["u|u|", "u"]
    assert surge_drag["standard_error"] < 0.02 * abs(surge_drag["value_y"])


def test_bands_cover_about_ninety_percent(rov_model, noisy_log, simulate_manoeuvre):
    test = add_noise(simulate_manoeuvre(1, 150), 0.02, 1)
    case = VehicleEvaluation("", *(TrajectoryDataset.from_logs([log]) for log in (noisy_log, test)))
    coverage = compute_band_coverage(rov_model, case, 40).mean(axis=1)
    assert coverage.between(0.8, 0.97).all(), coverage


def test_rank_one_training_extrapolates_to_reversed_thrust(vehicle):
    log = vehicle.simulate(varying_thrust(np.arange(1501) / 10), 0.1)
    model = VehicleDynamics().fit(replace(log, table=log.table.iloc[:751]))
    with pytest.warns(ExtrapolationWarning):
        states = model.simulate(log.table.iloc[:751], log.table.iloc[750:-1])
    errors = states.to_numpy()[:, :6] - log.table.to_numpy()[750:, :6]
    assert np.sqrt(np.mean(errors**2)) < 0.3
    assert compute_peak_ratio(model, TrajectoryDataset.from_logs([log]), 0) < 3


def test_extreme_inputs_stay_bounded_for_ten_minutes(rov_model, noisy_log):
    assert compute_peak_ratio(rov_model, TrajectoryDataset.from_logs([noisy_log]), 0) < 3


def test_three_velocities_without_pose_are_not_behind_arx(vehicle):
    logs = []
    for seed in (0, 1):
        log = add_noise(
            vehicle.simulate(multisine_thrust(np.arange(1500) / 10, seed), 0.1), 0.05, seed
        )
        logs.append(replace(log, table=log.table[["u", "v", "r", "X", "N"]], inputs=("X", "N")))
    case = VehicleEvaluation("", *(TrajectoryDataset.from_logs([log]) for log in logs))
    evaluate_models([case], "arx", [ARX()])
    evaluate_models([case], "improved", [VehicleDynamics()])
    improved, arx = (
        case.compute_rmse(name, "velocity", "n_step", 1) for name in ("improved", "arx")
    )
    assert improved < arx


def test_multi_step_fit_is_not_biased_by_sensor_noise(build_cart_table):
    table, test = build_cart_table(0, 2000), build_cart_table(1)
    table["u"] += np.random.default_rng(0).normal(scale=0.3 * table["u"].std(), size=len(table))
    model = VehicleDynamics().fit(table, inputs="thrust")
    with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):
        simulated = model.simulate(test.iloc[:2], test[["thrust"]].iloc[1:-1])
    assert np.std(simulated["u"].to_numpy() - test["u"][1:]) < 0.15 * test["u"].std()


def test_network_learns_a_thrust_loss_whatever_the_thread_count(monkeypatch):
    thrust, u = np.repeat(np.random.default_rng(0).uniform(-2, 2, 300), 10), np.zeros(3000)
    for k in range(2999):
        u[k + 1] = 0.9 * u[k] + 0.1 * thrust[k] * (1 - 0.7 * np.exp(-4 * (u[k] - 0.3) ** 2))
    table, results = pd.DataFrame({"t": np.arange(3000) / 10, "u": u, "thrust": thrust}), []
    for thread_count in ("1", "3"):
        monkeypatch.setenv("OMP_NUM_THREADS", thread_count)
        model = VehicleDynamics().fit(table[:2000], inputs="thrust")
        results.append(model.simulate(table[:2001], table[2000:-1])["u"].to_numpy())
    np.testing.assert_array_equal(*results)
    assert model.form_ == "residual"
    assert np.std(results[0] - u[2000:]) < 0.05 * u.std()


def test_rudder_in_degrees_warns_with_its_name(ship_model):
    start = {"u": 1, "v": 0, "r": 0}
    with pytest.warns(ExtrapolationWarning) as record:
        states = ship_model.simulate(start, [[35, 1]] * 200)
    assert "rudder reaches 35" in str(record[0].message) and np.isfinite(states).all(axis=None)
    with pytest.warns(ExtrapolationWarning, match="rudder is outside"):
        ship_model.step(ship_model.initialize_state(start), [35, 1])
    with warnings.catch_warnings(action="error"):
        ship_model.simulate(start, [[0.1, 1]] * 20)


def test_saved_model_gives_the_same_results(rov_model, noisy_log, tmp_path):
    save_model(rov_model, tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    history, future = noisy_log.table.iloc[:50], noisy_log.table.iloc[49:80]
    np.testing.assert_array_equal(
        loaded.simulate_ensemble(history, future), rov_model.simulate_ensemble(history, future)
    )
    pd.testing.assert_frame_equal(loaded.coefficients_, rov_model.coefficients_)
    pd.testing.assert_frame_equal(loaded.validation_, rov_model.validation_)


@pytest.mark.parametrize(
    ("state_length", "inputs", "message"),
    [
        (3, [0, 1], "state must have shape"),
        (None, [0], "inputs must have shape .* rudder, propeller"),
        (None, [np.nan, 1], "inputs must be finite"),
        (None, {"rudder": 0}, "inputs lacks propeller"),
        (None, ["a", 1], "inputs must be an array of numbers"),
    ],
)
def test_step_rejects_invalid_arguments(ship_model, state_length, inputs, message):
    state = ship_model.initialize_state({"u": 1, "v": 0, "r": 0})
    with pytest.raises(InputError, match=message):
        ship_model.step(state[:state_length], inputs)


def test_unfitted_step_and_huge_ensemble_are_rejected(ship_model):
    with pytest.raises(NotFittedError):
        VehicleDynamics().step([0.0], [0.0])
    with pytest.raises(InputError, match="member_count"):
        ship_model.simulate_ensemble({"u": 1, "v": 0, "r": 0}, [[0, 1]], 10**9)


@pytest.mark.parametrize("change", ["constant_input", "constant_axis", "short_segments", "wind"])
def test_degenerate_logs_give_a_finite_model(build_cart_table, read_table, change):
    table, inputs = build_cart_table(0, 240 if change == "short_segments" else 120), ["thrust"]
    if change == "constant_input":
        table["thrust"] = 2.0
    elif change == "constant_axis":
        table["r"] = 0.0
    elif change == "wind":
        table["wind_speed"], table["wind_direction"] = 2 + np.sin(table["t"]), 1.0
        inputs = ["wind_speed", "thrust", "wind_direction"]
    runs = TrajectoryDataset.from_logs([read_table(table, *inputs)])
    if change == "short_segments":
        runs = runs.select_rows(np.arange(240) % 5 < 4)
    model = VehicleDynamics().fit(runs)
    with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):
        members = model.simulate_ensemble(table.iloc[:5], table.iloc[4:60], 3)
    assert np.abs(members).max() < 10 * table["u"].abs().max()
    assert np.isfinite(model.coefficients_["standard_error"]).all()
