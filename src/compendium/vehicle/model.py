"""The base class of the vehicle models, and the validation of their arguments."""

from collections.abc import Mapping, Sequence
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from compendium.arrays import Floats, Ints
from compendium.errors import InputError
from compendium.logs import Log, ReadOptions, read_log
from compendium.logs.names import EULER, QUATERNION
from compendium.rotations import convert_quaternion_to_euler
from compendium.validation import check_integer, convert_array
from compendium.vehicle.dataset import Layout, TrajectoryDataset

MIN_PAIRS = 100
History: TypeAlias = Mapping[str, float] | pd.Series | pd.DataFrame


class VehicleModel(BaseEstimator):
    """The interface of all vehicle models. Subclasses implement `_fit` and `_forecast`.

    Attributes
    ----------
    layout_ : Layout
        The training data's states, inputs and sample interval.
    """

    def fit(
        self,
        runs: Log | pd.DataFrame | Sequence[Log | pd.DataFrame] | TrajectoryDataset,
        inputs: str | Sequence[str] = (),
    ) -> Self:
        """Fit to one run or several.

        Parameters
        ----------
        runs : Log, DataFrame, a list of those, or TrajectoryDataset
            A DataFrame has the columns of a vehicle log, and is passed through `read_log`.
        inputs : str or list of str
            The input columns of each DataFrame. A Log already names its own.
        """
        self.__dict__.pop("layout_", None)
        if not isinstance(runs, TrajectoryDataset):
            runs = TrajectoryDataset.from_logs(_convert_runs(runs, inputs))
        check_training_data(runs)
        self._fit(runs)
        self.layout_ = runs.layout
        return self

    def _fit(self, runs: TrajectoryDataset) -> None:
        raise NotImplementedError

    def forecast(self, runs: TrajectoryDataset, origins: Ints, steps: int) -> Floats:
        """Run freely from several rows. Of the rows after an origin, only the inputs are read.

        Parameters
        ----------
        runs : TrajectoryDataset
        origins : ndarray of shape (origin_count,)
            Row indices, each with `steps` later rows in its run.
        steps : int

        Returns
        -------
        ndarray of shape (origin_count, steps, 12)
            The states after each step, in SI units.
        """
        check_is_fitted(self, "layout_")
        check_integer("steps", steps, 1, int(runs.following_count[origins].min(initial=len(runs))))
        return self._forecast(runs, origins, steps)

    def _forecast(self, runs: TrajectoryDataset, origins: Ints, steps: int) -> Floats:
        raise NotImplementedError

    def simulate(
        self,
        initial_state: History,
        inputs: pd.DataFrame | ArrayLike,
    ) -> pd.DataFrame:
        """Run freely under given inputs.

        Parameters
        ----------
        initial_state : mapping, Series or DataFrame
            Every velocity by name, and any of the pose, which is otherwise zero, in SI units. A
            DataFrame holds the samples up to the start, with their inputs. Without one, the
            vehicle is assumed to have been in a steady state.
        inputs : DataFrame or array_like of shape (steps, input_count)
            With the training inputs' names, or in their order. A single input may be 1-D. Row k
            acts from row k of the result to row k + 1.

        Returns
        -------
        DataFrame of shape (steps + 1, state_count)
            In SI units with unwrapped angles, indexed by seconds from the start.
        """
        check_is_fitted(self, "layout_")
        layout = self.layout_
        future = convert_inputs(inputs, layout)
        past = convert_history(initial_state, future.iloc[0], layout)
        start, steps = len(past) - 1, len(future)
        table = past.iloc[np.minimum(np.arange(start + steps + 1), start)].reset_index(drop=True)
        table.loc[start : start + steps - 1, list(layout.inputs)] = future.to_numpy()
        runs = TrajectoryDataset.from_table(table, layout)
        states = np.vstack([runs.state[start], self.forecast(runs, np.array([start]), steps)[0]])
        states = states[:, layout.state_indices]
        # Continue the caller's count of whole turns.
        states += past[list(layout.states)].to_numpy()[-1] - states[0]
        times = pd.Index(np.arange(steps + 1) * layout.step, name="t")
        return pd.DataFrame(states, times, list(layout.states))


def check_training_data(training: TrajectoryDataset) -> None:
    """Raise `InputError` if `training` has fewer than `MIN_PAIRS` pairs of consecutive samples."""
    if (pair_count := len(training.find_origins())) < MIN_PAIRS:
        raise InputError(
            f"the training data are too short: {pair_count} pairs of consecutive samples, "
            f"and a model needs {MIN_PAIRS}"
        )


def _convert_runs(runs: object, inputs: str | Sequence[str]) -> list[Log]:
    items = list(runs) if isinstance(runs, list | tuple) else [runs]
    if not items or not all(isinstance(item, Log | pd.DataFrame) for item in items):
        raise InputError(f"runs must be a Log, a DataFrame or a list of those; got {runs!r:.60}")
    names = (inputs,) if isinstance(inputs, str) else tuple(inputs)
    if not names and any(isinstance(item, pd.DataFrame) for item in items):
        raise InputError("inputs must name the DataFrame's input columns, as in inputs=['thrust']")
    if names and any(isinstance(item, Log) and item.inputs != names for item in items):
        raise InputError(f"inputs={list(names)} differs from the inputs that a Log was read with")
    options = ReadOptions(inputs=names)
    return [run if isinstance(run, Log) else read_log(run, "vehicle", options) for run in items]


def convert_inputs(inputs: pd.DataFrame | ArrayLike, layout: Layout) -> pd.DataFrame:
    """Convert the `inputs` of `simulate` to a finite table with the layout's input columns."""
    names = list(layout.inputs)
    if not isinstance(inputs, pd.DataFrame):
        inputs = pd.DataFrame(convert_array("inputs", inputs, (1, 2)))
        if len(inputs.columns) != len(names):
            raise InputError(
                f"inputs must have a row per step and the columns {', '.join(names)}; "
                f"got shape {inputs.shape}"
            )
        inputs.columns = names
    return _select_numbers(inputs, names, "inputs")


def convert_history(initial: object, first_inputs: pd.Series, layout: Layout) -> pd.DataFrame:
    """Convert an `initial_state` to a finite table, with `first_inputs` for missing inputs."""
    if not isinstance(initial, Mapping | pd.Series | pd.DataFrame):
        raise InputError("initial_state must name its values, as in {'u': 0.5, 'r': 0}")
    table = initial if isinstance(initial, pd.DataFrame) else pd.DataFrame([dict(initial)])
    if set(QUATERNION) <= set(table):
        parts = _select_numbers(table, QUATERNION, "initial_state").to_numpy()
        lengths = np.linalg.norm(parts, axis=1, keepdims=True)
        if np.abs(lengths - 1).max() > 0.1:
            raise InputError("initial_state's qx, qy, qz and qw are not a unit quaternion")
        angles = zip(EULER, convert_quaternion_to_euler(parts / lengths).T, strict=True)
        table = table.assign(**{name: values for name, values in angles if name not in table})
    defaults = (
        dict.fromkeys(layout.states[len(layout.velocity_indices) :], 0.0) | first_inputs.to_dict()
    )
    table = table.assign(**{name: value for name, value in defaults.items() if name not in table})
    return _select_numbers(table, [*layout.states, *layout.inputs], "initial_state")


def _select_numbers(table: pd.DataFrame, names: Sequence[str], argument: str) -> pd.DataFrame:
    if missing := [name for name in names if name not in table]:
        raise InputError(f"{argument} lacks {', '.join(missing)}")
    numbers = table[list(names)]
    if (numbers.dtypes != np.float64).any():
        numbers = numbers.apply(pd.to_numeric, errors="coerce").astype(float)
    if len(numbers) == 0 or not np.isfinite(numbers.to_numpy()).all():
        raise InputError(f"{argument} must have at least one row, and only finite numbers")
    return numbers
