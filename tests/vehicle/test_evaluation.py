import numpy as np
import pandas as pd
import pytest

from compendium.vehicle.baselines import Fossen, PersistenceModel
from compendium.vehicle.dataset import TrajectoryDataset
from compendium.vehicle.evaluation import VehicleEvaluation, evaluate_models


def test_persistence_error_on_ramp_is_slope_times_horizon(read_table):
    t = np.arange(600) / 10
    runs = TrajectoryDataset.from_logs(
        [read_table(pd.DataFrame({"t": t, "u": 0.03 * t, "r": 0.04 * t}))]
    )
    case = VehicleEvaluation("ramp", runs, runs)
    evaluate_models([case], "persistence", [PersistenceModel()])
    for horizon in (0.1, 1, 10):
        error = case.estimate_rmse("persistence", "velocity", "n_step", horizon).value
        assert error == pytest.approx(horizon * 0.05 / np.sqrt(2))
    free = case.estimate_rmse("persistence", "u", "free_run").value
    assert free == pytest.approx(0.03 * np.sqrt(np.mean(t[1:] ** 2)))
    assert case.results["persistence"].diverged == 0


def test_unstable_run_is_counted_as_diverged(read_table):
    t = np.arange(300) / 10
    growing = TrajectoryDataset.from_logs(
        [read_table(pd.DataFrame({"t": t, "u": np.exp(0.2 * (t - 30))}))]
    )
    steady = TrajectoryDataset.from_logs([read_table(pd.DataFrame({"t": t, "u": 0.9}))])
    case = VehicleEvaluation("growth", growing, steady)
    evaluate_models([case], "fossen", [Fossen()])
    assert case.results["fossen"].diverged == 1


class OffsetModel(PersistenceModel):
    def __init__(self, offset=0.0):
        self.offset = offset

    def _forecast(self, runs, origins, steps):
        return super()._forecast(runs, origins, steps) + self.offset


@pytest.mark.parametrize("mode", ["one_step", "n_step", "free_run"])
def test_score_pools_seeds_and_interval_resamples_them(read_table, mode):
    table = pd.DataFrame({"t": np.arange(300) / 10, "u": 0.9})
    runs = TrajectoryDataset.from_logs([read_table(table)])
    case = VehicleEvaluation("steady", runs, runs)
    evaluate_models([case], "offset", [OffsetModel(1), OffsetModel(7)])
    assert case.estimate_rmse("offset", "u", mode, 1) == pytest.approx((5, 1, 7))
