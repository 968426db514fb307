import numpy as np
import pandas as pd

from compendium.vehicle.dataset import TrajectoryDataset
from compendium.vehicle.pose import integrate_pose


def test_a_heeled_ship_without_pitch_turns_a_level_circle(read_table):
    t, heel, rate = np.arange(400) / 10, 0.3, 0.2
    table = pd.DataFrame({"t": t, "u": 2.0, "p": 0.0, "r": rate * np.cos(heel), "roll": heel})
    table = table.assign(yaw=rate * t, x=10 * np.sin(rate * t), y=10 - 10 * np.cos(rate * t))
    runs = TrajectoryDataset.from_logs([read_table(table)])
    states = integrate_pose(runs, np.array([0]), runs.velocity[None, 1:])[0]
    np.testing.assert_allclose(states, runs.state[1:], atol=1e-3)
