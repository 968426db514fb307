"""Whether training data can identify a vehicle, and whether a test stays within their range."""

import numpy as np
import pandas as pd

from compendium.arrays import Floats, compute_scale
from compendium.vehicle.dataset import TrajectoryDataset
from compendium.vehicle.evaluation import VehicleEvaluation

_RANGE_MARGIN = 0.05


def compute_coverage(evaluation: VehicleEvaluation) -> pd.DataFrame:
    """Compare the test data with the training data, channel by channel.

    Parameters
    ----------
    evaluation : VehicleEvaluation

    Returns
    -------
    DataFrame
        One row per state and input, without inputs that are always zero. `kind` is "velocity",
        "pose" or "input". `outside` is the fraction of test samples beyond the training range by
        more than 5% of it. `own` is the fraction of an input's training variance that the other
        inputs and the damping terms do not explain; near 0, its effect is not identifiable.
    """
    layout, training = evaluation.layout, _build_channel_table(evaluation.training)
    test = _build_channel_table(evaluation.test).iloc[evaluation.rows]
    low, high = training.min(), training.max()
    margin = _RANGE_MARGIN * (high - low) + 1e-9
    table = pd.DataFrame({"outside": ((test < low - margin) | (test > high + margin)).mean()})
    state_count = len(layout.states)
    counts = np.diff([0, len(layout.velocities), state_count, len(table)])
    table["kind"] = np.repeat(["velocity", "pose", "input"], counts)
    inputs = training.iloc[:, state_count:].to_numpy()
    own = _compute_unexplained_variance(inputs, evaluation.training.velocity)
    table["own"] = np.r_[[np.nan] * state_count, own]
    return table[(table["kind"] != "input") | training.any() | test.any()]


def _compute_unexplained_variance(inputs: Floats, velocity: Floats) -> Floats:
    """Compute the reciprocal of each input's variance inflation factor."""
    columns = np.hstack([inputs, velocity, velocity * np.abs(velocity)])
    columns = (columns - columns.mean(axis=0)) / compute_scale(columns)
    gram = columns.T @ columns / len(columns) + 1e-10 * np.eye(columns.shape[1])
    return 1 / np.diag(np.linalg.inv(gram))[: inputs.shape[1]]


def _build_channel_table(runs: TrajectoryDataset) -> pd.DataFrame:
    layout = runs.layout
    wind = {"wind along x": runs.wind[:, 0], "wind along y": runs.wind[:, 1]}
    controls = runs.controls[:, : len(layout.controls)]
    values = np.hstack([runs.state[:, layout.state_indices], controls])
    table = pd.DataFrame(values, columns=[*layout.states, *layout.controls])
    return table.assign(**wind) if layout.has_wind else table
