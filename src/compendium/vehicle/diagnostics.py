"""Tests of fitted vehicle models beyond their RMSE: bands, long runs, turns and held-out runs."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from compendium.arrays import Bools, Floats, Ints, subsample_evenly
from compendium.caching import cache_result
from compendium.errors import InputError
from compendium.logs import Log
from compendium.parallel import open_thread_pool
from compendium.vehicle.dataset import HISTORY, TrajectoryDataset
from compendium.vehicle.dynamics import VehicleDynamics
from compendium.vehicle.evaluation import VehicleEvaluation
from compendium.vehicle.kinematics import STATE
from compendium.vehicle.manoeuvres import TurningCircle, find_rudder_order, measure_turning_circle
from compendium.vehicle.model import VehicleModel
from compendium.vehicle.ranges import ExtrapolationWarning

_HORIZON_COUNT = 7
_STRESS_DURATION_S = 600.0
_STRESS_HOLDS_S = (600.0, 600.0, 600.0, 30.0, 3.0, 0.3)


def compute_errors_by_horizon(case: VehicleEvaluation, model: str) -> pd.DataFrame:
    """Compute the mean squared error of each state, at horizons from one sample to the longest.

    Every horizon predicts the same test samples, so a spike in the data counts equally in all.

    Parameters
    ----------
    case : VehicleEvaluation
    model : str
        A key of `case.results`. Its seeds are pooled.

    Returns
    -------
    DataFrame
        A row for each horizon in seconds, and a column for each of the twelve states.
    """
    result, longest = case.results[model], case.steps[-1]
    steps = np.unique(np.geomspace(1, longest, _HORIZON_COUNT).round().astype(int))
    errors = _compute_errors_at(result.models, case.test, case.origins + longest, steps[:-1])
    errors.append(result.n_step[:, :, -1].mean(axis=(0, 1)))
    return pd.DataFrame(errors, steps * case.layout.step, list(STATE))


@cache_result
def _compute_errors_at(
    models: Sequence[VehicleModel], test: TrajectoryDataset, rows: Ints, steps: Ints
) -> list[Floats]:
    def compute_error(count: int) -> Floats:
        if not len(ends := rows[test.measured[rows - count]]):
            return np.full(len(STATE), np.nan)
        states = np.array([model.forecast(test, ends - count, count)[:, -1] for model in models])
        return np.mean((states - test.state[ends]) ** 2, axis=(0, 1))

    with open_thread_pool() as pool:
        return list(pool.map(compute_error, steps.tolist()))


def compute_band_coverage(
    model: VehicleDynamics, case: VehicleEvaluation, origin_count: int
) -> pd.DataFrame:
    """Compute the fraction of measured velocities inside the 90% band of `simulate_ensemble`.

    Parameters
    ----------
    model : VehicleDynamics
        Fitted to the case's training runs.
    case : VehicleEvaluation
    origin_count : int
        The largest number of the case's origins to start from.

    Returns
    -------
    DataFrame
        A row for each horizon of 1 s and 10 s, and a column for each velocity.
    """
    return _compute_coverage(model, case.test, subsample_evenly(case.origins, origin_count))


@cache_result
def _compute_coverage(
    model: VehicleDynamics, test: TrajectoryDataset, origins: Ints
) -> pd.DataFrame:
    layout = test.layout
    steps = np.array([layout.count_steps(1), layout.count_steps(10)])

    def find_hits(origin: int) -> Bools:
        start = origin - min(test.preceding_count[origin], HISTORY - 1)
        history = test.build_table(slice(start, origin + 1))
        inputs = test.build_table(slice(origin, origin + steps[-1]))
        members = model.simulate_ensemble(history, inputs, random_state=origin)
        low, high = np.quantile(members[:, steps, : len(layout.velocities)], [0.05, 0.95], axis=0)
        truth = test.velocity[origin + steps]
        return (low <= truth) & (truth <= high)

    with (
        warnings.catch_warnings(action="ignore", category=ExtrapolationWarning),
        open_thread_pool() as pool,
    ):
        hits = list(pool.map(find_hits, origins.tolist()))
    horizons = pd.Index([1, 10], name="horizon (s)")
    return pd.DataFrame(np.mean(hits, axis=0), horizons, list(layout.velocities))


@cache_result
def compute_peak_ratio(model: VehicleDynamics, training: TrajectoryDataset, seed: int) -> float:
    """Run for ten minutes under extreme inputs, and compare the velocities with those in training.

    Each input switches at random between its least and greatest training value, or is held there.

    Parameters
    ----------
    model : VehicleDynamics
    training : TrajectoryDataset
        The runs that it was fitted to.
    seed : int

    Returns
    -------
    float
        The largest ratio of a velocity's peak to its training peak, over six runs.
    """
    layout, table, random = training.layout, training.build_table(), np.random.default_rng(seed)
    inputs, velocities = table[list(layout.inputs)], list(layout.velocities)
    step_count, peaks = layout.count_steps(_STRESS_DURATION_S), []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ExtrapolationWarning)
        for hold in map(layout.count_steps, _STRESS_HOLDS_S):
            is_high = random.random((-(-step_count // hold), inputs.shape[1])) < 0.5
            values = np.where(is_high, inputs.max(), inputs.min()).repeat(hold, axis=0)[:step_count]
            peaks.append(model.simulate(table.iloc[0], values)[velocities].abs().max(skipna=False))
    return float(np.max(np.array(peaks) / (table[velocities].abs().max().to_numpy() + 1e-6)))


def compare_turning_circles(
    case: VehicleEvaluation, models: Sequence[str]
) -> dict[str, dict[str, TurningCircle]]:
    """Predict each test run that is a turning circle, from its rudder order and measured inputs.

    Parameters
    ----------
    case : VehicleEvaluation
        The rudder is the first input with "rudder" in its name.
    models : sequence of str
        Keys of `case.results`. The first seed is used.

    Returns
    -------
    dict
        For each turn, by its rudder angle: "truth" and each model, until the rudder is eased.
    """
    test, layout, turns = case.test, case.layout, {}
    rudders = [index for index, name in enumerate(layout.controls) if "rudder" in name.lower()]
    if not rudders or not {"x", "y"} <= set(layout.states) or case.continues_training:
        return {}
    for rows in np.split(np.arange(len(test)), np.flatnonzero(test.starts)[1:]):
        rudder = test.controls[rows, rudders[0]]
        if (order := find_rudder_order(rudder, test.state[rows, 11])) is None:
            continue
        is_held = np.abs(rudder) > 0.85 * np.abs(rudder).max()
        origin, steps = rows[order], int(np.flatnonzero(is_held)[-1]) - order
        truth = test.build_table(slice(origin, origin + steps + 1))[list(layout.states)]
        tracks = {"truth": truth}
        for name in models:
            states = _run_from(case.results[name].models[0], test, origin, steps)
            tracks[name] = truth.copy()
            tracks[name].iloc[1:] = states[:, layout.state_indices]
        angle = np.degrees(np.median(rudder[is_held]))
        label = f"rudder {angle:+.0f}°, run {test.run_index[origin] + 1}"
        turns[label] = {name: measure_turning_circle(track) for name, track in tracks.items()}
    return turns


@cache_result
def _run_from(model: VehicleModel, test: TrajectoryDataset, origin: int, steps: int) -> Floats:
    return model.forecast(test, np.array([origin]), steps)[0]


def leave_out_each_run(
    logs: Sequence[Log], max_count: int, origins: int
) -> Iterator[VehicleEvaluation]:
    """Yield a case for each log, which tests on it and trains on all the others.

    Parameters
    ----------
    logs : sequence of Log
        With fewer than three there are no cases. A log that is too short to test on is skipped.
    max_count : int
        The largest number of logs to leave out, spread evenly.
    origins : int
        As for `VehicleEvaluation`.
    """
    if len(logs) < 3 or not max_count:
        return
    layout = TrajectoryDataset.from_logs(logs).layout
    for index in subsample_evenly(np.arange(len(logs)), max_count):
        training = TrajectoryDataset.from_logs([*logs[:index], *logs[index + 1 :]], layout)
        test = TrajectoryDataset.from_logs([logs[index]], layout)
        try:
            case = VehicleEvaluation(f"run {index + 1}", training, test, origins=origins)
        except InputError:
            continue
        yield case
