from dataclasses import replace

import numpy as np

from compendium.vehicle.dataset import TrajectoryDataset


def test_pairs_exclude_run_boundaries_gaps_and_filled_samples(simulate_manoeuvre):
    log = simulate_manoeuvre(0, 1)
    runs = TrajectoryDataset.from_logs([replace(log, breaks=(4,), filled=(7,)), log])
    assert set(range(22)) - set(runs.find_origins()) == {3, 6, 7, 10, 21}
    assert runs.get_past_rows(np.array([5, 12]), 3).tolist() == [[5, 4, 4], [12, 11, 11]]
