import numpy as np
import pytest

from compendium.vehicle.dataset import TrajectoryDataset
from compendium.vehicle.folds import split_folds


@pytest.mark.parametrize(("count", "sizes"), [(1, [67, 67, 67]), (3, [201] * 3), (8, [402] * 4)])
def test_each_row_is_held_out_once_and_runs_stay_whole(simulate_manoeuvre, count, sizes):
    runs = TrajectoryDataset.from_logs([simulate_manoeuvre(seed, 20) for seed in range(count)])
    folds = list(split_folds(runs))
    assert [len(held) for _, held in folds] == sizes
    assert all(len(kept) + len(held) == len(runs) for kept, held in folds)
    np.testing.assert_array_equal(np.vstack([held.state for _, held in folds]), runs.state)
    assert all(kept.starts.sum() >= 2 for kept, _ in folds[1:-1])
