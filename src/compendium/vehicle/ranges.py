"""The range of a vehicle's training data, and the warning for a simulation that leaves it."""

import warnings

import numpy as np

from compendium.arrays import Floats
from compendium.vehicle.dataset import WIND, TrajectoryDataset

_MARGIN = 0.1
"""The tolerated excess, as a fraction of a variable's largest magnitude or range."""


class ExtrapolationWarning(UserWarning):
    """A simulation's input, velocity or tilt is outside the range of the training data."""


class TrainingRange:
    """The least and greatest value of each input, velocity, roll and pitch.

    Parameters
    ----------
    runs : TrajectoryDataset
        The training data.
    """

    def __init__(self, runs: TrajectoryDataset) -> None:
        layout = runs.layout
        values = dict(zip(layout.controls, runs.controls.T, strict=False))
        if layout.has_wind:
            values[WIND[0]] = np.r_[0, np.linalg.norm(runs.wind, axis=1)]
        for name, index in zip(layout.states, layout.state_indices, strict=True):
            if name in (*layout.velocities, "roll", "pitch"):
                values[name] = runs.state[:, index]
        self.names, self.state_count = [*layout.states, *layout.inputs], len(layout.states)
        self.bounds, self.limits = np.tile([[-np.inf], [np.inf]], (2, 1, len(self.names)))
        for index, name in enumerate(self.names):
            if name in values:
                low, high = self.bounds[:, index] = values[name].min(), values[name].max()
                margin = _MARGIN * max(high - low, 0.2 * abs(high)) + 1e-6
                self.limits[:, index] = low - margin, high + margin

    def check_point(self, state: Floats, inputs: Floats) -> None:
        """Warn of each variable outside the range. The text is constant, so it is shown once."""
        values = np.concatenate((state[: self.state_count], inputs))
        for index in ((values < self.limits[0]) | (values > self.limits[1])).nonzero()[0]:
            self._warn(index, "is")

    def check_run(self, states: Floats, inputs: Floats) -> None:
        """Warn of each variable outside the range in any row, inputs first."""
        columns = [*states.T, *inputs.T]
        for index in [*range(self.state_count, len(columns)), *range(self.state_count)]:
            (low, high), column = self.limits[:, index], columns[index]
            if (excess := np.maximum(low - column, column - high)).max() > 0:
                self._warn(index, f"reaches {column[excess.argmax()]:.4g},")

    def _warn(self, index: int, verb: str) -> None:
        low, high = self.bounds[:, index]
        advice = "Check its unit; angles are in radians. " if index >= self.state_count else ""
        warnings.warn(
            f"{self.names[index]} {verb} outside its training range of {low:.4g} to {high:.4g}. "
            f"{advice}The model is extrapolating.",
            ExtrapolationWarning,
            stacklevel=4,
        )
