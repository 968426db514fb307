"""Validation folds inside a vehicle's training runs."""

from collections.abc import Iterator

import numpy as np

from compendium.arrays import Ints
from compendium.vehicle.dataset import TrajectoryDataset

Fold = tuple[TrajectoryDataset, TrajectoryDataset]
_MAX_FOLDS = 4


def split_folds(runs: TrajectoryDataset) -> Iterator[Fold]:
    """Yield (training, held out) for each run in turn.

    More than four runs are held out in four groups. If one run is most of the data, the thirds
    of the data are held out instead.

    Parameters
    ----------
    runs : TrajectoryDataset
    """
    lengths = np.bincount(runs.run_index)
    if lengths.max() > 2 / 3 * len(runs):
        fold_indices: Ints = np.arange(len(runs)) * 3 // len(runs)
    elif len(lengths) <= _MAX_FOLDS and lengths.min() > len(runs) / 20:
        fold_indices = runs.run_index
    else:
        midpoints = np.cumsum(lengths) - (lengths + 1) // 2
        fold_indices = (midpoints * _MAX_FOLDS // len(runs))[runs.run_index]
    for index in np.unique(fold_indices):
        yield runs.select_rows(fold_indices != index), runs.select_rows(fold_indices == index)
