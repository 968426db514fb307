from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from compendium import InputError, SwarmSVR, VehicleDynamics
from compendium.simulate.vehicle import (
    multisine_thrust,
)
from compendium.vehicle.baselines import ARX, Fossen, Koopman, PersistenceModel, SINDy
from compendium.vehicle.dataset import TrajectoryDataset
from compendium.vehicle.kinematics import STATE, VELOCITY
from compendium.vehicle.svr import IncrementSVR, StateSVR

pytestmark = pytest.mark.filterwarnings("ignore::compendium.vehicle.ranges.ExtrapolationWarning")
MODELS = {
    "paper": StateSVR(SwarmSVR(3, 2, 3, shuffle=True, random_state=0), False, 40, 100),
    "improved": VehicleDynamics(iterations=5),
    "increment_svr": IncrementSVR(fit_pairs=100),
    "arx": ARX(),
    "fossen": Fossen(),
    "sindy": SINDy(),
    "koopman": Koopman(20),
    "persistence": PersistenceModel(),
}


ORIGINS = np.array([0, 5, 100, 200])


@pytest.fixture(scope="module")
def training(simulate_manoeuvre):
    return [simulate_manoeuvre(0), simulate_manoeuvre(1)]


@pytest.fixture(scope="module")
def fitted(training):
    return {name: clone(model).fit(training) for name, model in MODELS.items()}


@pytest.mark.parametrize("name", MODELS)
def test_forecast_reads_no_future_state_or_input(fitted, simulate_manoeuvre, name):
    log, start = simulate_manoeuvre(2), np.array([200])
    changed = log.table.copy()
    changed.iloc[201:, :12] = 0.3
    changed.iloc[220:, 12:] += 5
    before = fitted[name].forecast(TrajectoryDataset.from_logs([log]), start, 30)
    after = fitted[name].forecast(
        TrajectoryDataset.from_logs([replace(log, table=changed)]), start, 30
    )
    np.testing.assert_array_equal(before[:, :20], after[:, :20])
    assert (name == "persistence") == np.array_equal(before[:, 20], after[:, 20])


@pytest.mark.parametrize("name", ["paper", "improved"])
def test_same_seed_gives_same_model(fitted, training, name):
    runs = TrajectoryDataset.from_logs(training)
    again = clone(MODELS[name]).fit(training).forecast(runs, ORIGINS, 20)
    np.testing.assert_array_equal(again, fitted[name].forecast(runs, ORIGINS, 20))


@pytest.mark.parametrize(("model", "tolerance"), [(ARX(), 1e-5), (VehicleDynamics(), 1e-2)])
def test_delayed_linear_system_is_recovered_from_runs_with_gaps(
    model, tolerance, build_cart_table, read_table
):
    # A pair across the gap, or from one run into the next, would spoil an exact fit.
    # `improved` is not quite exact, because its first-order lags only approximate a delay.
    gapped = build_cart_table(0).drop(range(150, 260)).drop(70)
    model.fit([read_table(gapped, "thrust"), read_table(build_cart_table(1), "thrust")])
    test = build_cart_table(2)
    simulated = model.simulate(test.iloc[:51], test[["thrust"]].iloc[50:-1])
    np.testing.assert_allclose(simulated["u"], test["u"][50:], atol=tolerance)


def test_improved_tracks_held_out_manoeuvre(fitted, simulate_manoeuvre):
    truth = simulate_manoeuvre(2).table
    errors = {
        name: (model.simulate(truth.iloc[0], truth.iloc[:-1]) - truth[list(STATE)].to_numpy())
        for name, model in fitted.items()
    }
    sizes = {name: np.sqrt((e[list(VELOCITY)] ** 2).mean(axis=None)) for name, e in errors.items()}
    assert sizes["improved"] < min(sizes["arx"], sizes["paper"], sizes["persistence"]) / 4
    assert errors["improved"][["roll", "pitch", "yaw"]].abs().max(axis=None) < 0.5


def test_improved_trained_on_smooth_inputs_handles_step_inputs(fitted, vehicle):
    thrusts = multisine_thrust(np.arange(400) // 80 * 8.0, 3)
    runs, after_jumps = (
        TrajectoryDataset.from_logs([vehicle.simulate(thrusts, 0.1)]),
        np.arange(79, 340, 80),
    )
    origins = np.concatenate([after_jumps + delay for delay in range(5)])
    errors = (
        fitted["improved"].forecast(runs, origins, 30)
        - runs.state[runs.get_future_rows(origins, 30)]
    )
    assert np.sqrt(np.mean(errors[:, :, :6] ** 2)) < runs.velocity.std() / 4


def test_improved_does_not_depend_on_position_or_heading(fitted, simulate_manoeuvre):
    inputs = simulate_manoeuvre(2, 10).table
    start = dict.fromkeys(VELOCITY, 0.1) | {"roll": 0.1, "pitch": -0.2}
    reference = fitted["improved"].simulate(start, inputs)
    shifted = fitted["improved"].simulate(start | {"x": 500, "z": -40, "yaw": 20.0}, inputs)
    invariant = [*VELOCITY, "roll", "pitch"]
    np.testing.assert_allclose(shifted[invariant], reference[invariant], atol=1e-8)
    np.testing.assert_allclose(shifted["yaw"], reference["yaw"] + 20, atol=1e-8)
    track = Rotation.from_euler("z", 20).apply(reference[["x", "y", "z"]].to_numpy(copy=True))
    np.testing.assert_allclose(shifted[["x", "y", "z"]], track + np.array([500, 0, -40]), atol=1e-8)


@pytest.mark.parametrize("name", ["paper", "fossen"])
def test_forecast_is_invariant_to_heading_wraps_and_quaternion_signs(
    simulate_manoeuvre, read_table, name
):
    log = simulate_manoeuvre(0)
    table = log.table.reset_index().rename(columns={n: f"force_{n}_in" for n in log.inputs})
    assert np.ptp(table["yaw"]) > 2 * np.pi
    parts = Rotation.from_euler(
        "xyz", table[["roll", "pitch", "yaw"]].to_numpy(copy=True)
    ).as_quat()
    parts *= np.random.default_rng(0).choice([-1, 1], (len(table), 1))
    flipped = table.drop(columns=["roll", "pitch", "yaw"])
    flipped[["qx", "qy", "qz", "qw"]] = parts
    forecasts = []
    for version in (table, table.assign(yaw=table["yaw"] % (2 * np.pi) + 2 * np.pi), flipped):
        runs = TrajectoryDataset.from_logs([read_table(version, *table.columns[13:])])
        forecasts.append(clone(MODELS[name]).fit(runs).forecast(runs, ORIGINS, 20))
    np.testing.assert_allclose(forecasts[1:], [forecasts[0]] * 2, atol=1e-4)


def test_wind_is_rotated_by_predicted_heading(read_table):
    # A vane that spins at a steady rate is pushed along its own x axis by the wind's part shifted.
    t = np.arange(900) / 10
    direction, u = np.repeat(np.random.default_rng(0).uniform(0, 2 * np.pi, 90), 10), np.zeros(900)
    for k in range(899):
        u[k + 1] = 0.9 * u[k] + 0.1 * np.cos(direction[k] - 0.5 * t[k])
    table = pd.DataFrame({"t": t, "u": u, "r": 0.5, "yaw": 0.5 * t})
    table = table.assign(wind_speed=1.0, wind_direction=direction)
    model = ARX().fit(read_table(table.iloc[:600], "wind_speed", "wind_direction"))
    simulated = model.simulate(table.iloc[560:601], table.iloc[600:-1])
    np.testing.assert_allclose(simulated["u"], u[600:], atol=1e-4)


@pytest.mark.parametrize(
    ("state", "inputs", "message"),
    [
        ({"u": 0}, np.zeros((5, 6)), "initial_state lacks v, w"),
        (np.zeros(12), np.zeros((5, 6)), "must name its values"),
        (dict.fromkeys(VELOCITY, np.nan), np.zeros((5, 6)), "finite"),
        (dict.fromkeys(VELOCITY, 0), np.zeros((5, 4)), "columns X, Y, Z, K, M, N"),
        (dict.fromkeys(VELOCITY, 0), pd.DataFrame({"X": [1.0]}), "inputs lacks Y"),
    ],
)
def test_simulate_rejects_invalid_arguments(fitted, state, inputs, message):
    with pytest.raises(InputError, match=message):
        fitted["improved"].simulate(state, inputs)


@pytest.mark.parametrize("name", MODELS)
def test_unfitted_model_raises_not_fitted_error(training, name):
    with pytest.raises(NotFittedError):
        clone(MODELS[name]).simulate({"u": 0}, [1.0])
    with pytest.raises(NotFittedError):
        clone(MODELS[name]).forecast(TrajectoryDataset.from_logs(training), ORIGINS, 1)


def test_dataframe_and_series_give_same_result_as_log_and_table(build_cart_table, read_table):
    table = build_cart_table(0)
    expected = ARX().fit(read_table(table, "thrust")).simulate({"u": 0}, table)
    actual = ARX().fit(table, inputs="thrust").simulate({"u": 0}, table["thrust"])
    pd.testing.assert_frame_equal(actual, expected)
    with pytest.raises(InputError, match="inputs must name"):
        ARX().fit(table)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (VehicleDynamics(10**9), "iterations"),
        (VehicleDynamics(1, -1), "random_state"),
        (StateSVR(fit_pairs=10**9), "fit_pairs"),
        (StateSVR(search_pairs=0), "search_pairs"),
        (StateSVR(scaling="robust"), "scaling"),
    ],
)
def test_invalid_parameter_is_rejected_and_model_stays_unfitted(training, model, message):
    with pytest.raises(InputError, match=message):
        model.fit(training)
    with pytest.raises(NotFittedError):
        model.simulate({"u": 0}, [1.0])


def test_forecast_rejects_steps_beyond_end_of_run(fitted, training):
    with pytest.raises(InputError, match="steps must be an integer from 1 to 10"):
        fitted["fossen"].forecast(TrajectoryDataset.from_logs(training), np.array([590]), 11)
