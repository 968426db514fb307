import numpy as np
import pandas as pd
import pytest

from compendium.vehicle.baselines import PersistenceModel
from compendium.vehicle.dataset import TrajectoryDataset
from compendium.vehicle.diagnostics import (
    compare_turning_circles,
    compute_errors_by_horizon,
    leave_out_each_run,
)
from compendium.vehicle.evaluation import VehicleEvaluation, evaluate_models


def test_each_run_is_tested_once_and_never_trains(build_cart_table, read_table):
    logs = [read_table(build_cart_table(0, count), "thrust") for count in (400, 300, 60, 200)]
    sizes = [(c.case, len(c.training), len(c.test)) for c in leave_out_each_run(logs, 9, 50)]
    assert sizes == [("run 1", 560, 400), ("run 2", 660, 300), ("run 4", 760, 200)]
    assert not list(leave_out_each_run(logs[:2], 9, 50))


def test_spike_counts_equally_at_every_horizon(read_table):
    t = np.arange(600) / 10
    runs = TrajectoryDataset.from_logs([read_table(pd.DataFrame({"t": t, "u": 0.03 * t}))])
    case = VehicleEvaluation("ramp", runs, runs, origins=10)
    runs.state[case.origins[-1] + 100, 0] += 2
    evaluate_models([case], "persistence", [PersistenceModel()])
    errors = compute_errors_by_horizon(case, "persistence")["u"]
    drift = 0.03 * errors.index.to_numpy()
    assert errors.index[[0, -1]].tolist() == pytest.approx([0.1, 10])
    np.testing.assert_allclose(errors, 0.9 * drift**2 + 0.1 * (drift + 2) ** 2)


def test_only_turning_circles_are_compared(ship_model, simulate_ship, read_table):
    rudders = [0.3 * np.sin(np.arange(300) / 20), np.clip((np.arange(400) - 20) / 8, 0, 1) / 2]
    logs = [read_table(simulate_ship(rudder, 1.0), "rudder", "propeller") for rudder in rudders]
    case = VehicleEvaluation("", *[TrajectoryDataset.from_logs(logs)] * 2)
    case.add_fitted("improved", [ship_model])
    ((label, circles),) = compare_turning_circles(case, ["improved"]).items()
    assert label == "rudder +29°, run 2"
    assert circles["improved"].advance == pytest.approx(circles["truth"].advance, rel=0.02)
