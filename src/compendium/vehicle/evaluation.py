"""Vehicle models trained on some runs and scored on others: one step, n steps and free runs."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np
from sklearn.base import clone

from compendium.arrays import Bools, Floats, Ints, compute_scale, subsample_evenly
from compendium.caching import cache_result
from compendium.errors import InputError
from compendium.evaluation.intervals import Estimate, bootstrap_statistic, estimate_rmse_ratio
from compendium.evaluation.metrics import ScoreRow, build_score_rows
from compendium.logs.names import ANGULAR, LINEAR, POSITION
from compendium.parallel import open_thread_pool
from compendium.vehicle.dataset import TrajectoryDataset
from compendium.vehicle.kinematics import STATE, VELOCITY
from compendium.vehicle.model import VehicleModel

Mode = Literal["one_step", "n_step", "free_run"]
Model = TypeVar("Model", bound=VehicleModel)

HORIZONS_S = (0.0, 1.0, 10.0)
"""0 stands for one sample."""
DIVERGENCE_FACTOR = 3.0
"""A run has diverged if a velocity exceeds this multiple of its maximum in the data."""
_BLOCK_S = 10.0
_BATCH_SIZE = 2000
_GROUPS = {"linear": LINEAR, "angular": ANGULAR, "velocity": VELOCITY, "position": POSITION}
_GROUPS["all"] = STATE
_HORIZON_STEPS = (10, 100)
"""Further horizons in samples, where they are under 10 s."""


@dataclass
class ModelResult:
    """One model's results. Errors are squared, with the twelve states along the last axis."""

    models: Sequence[VehicleModel]
    """One fitted model per seed."""
    one_step: Floats
    """Of shape (seeds, test rows, 12)."""
    n_step: Floats
    """Of shape (seeds, origins, horizons, 12), at the evaluation's `steps`."""
    free_run: Floats
    """Of shape (seeds, test rows, 12)."""
    predicted: dict[str, Floats]
    """The `one_step` and `free_run` states, of shape (seeds, test rows, 12)."""
    diverged: float
    """The fraction of the n-step and free runs that diverged."""
    seconds: float
    """The mean time to fit one model."""


class VehicleEvaluation:
    """One case: training runs, test runs, and the results of each model added so far.

    Every score pools all of a model's seeds, and its interval resamples seeds and blocks of
    samples. In the methods, `target` is one of `targets` or "state", which is all states in
    units of their standard deviation. `horizon` is in seconds, and applies to "n_step" only.

    Parameters
    ----------
    case : str
        The value of the column `case` in `scores.csv`.
    training, test : TrajectoryDataset
    scored : ndarray of bool, of shape (len(test),), optional
        The test rows to score. The others are only history. By default all.
    origins : int
        The largest number of starting points for "n_step".

    Attributes
    ----------
    results : dict of str to ModelResult
    rows, origins : ndarray of int
        The test rows that are scored, and those from which "n_step" forecasts start.
    steps : list of int
        The "n_step" horizons in samples.
    state_std : ndarray of shape (12,)
        Each state's standard deviation over the test runs: the divisor of its NRMSE.
    """

    def __init__(
        self,
        case: str,
        training: TrajectoryDataset,
        test: TrajectoryDataset,
        scored: Bools | None = None,
        origins: int = 400,
    ) -> None:
        self.case, self.training, self.test, self.layout = case, training, test, training.layout
        self.continues_training = scored is not None
        scored = np.ones(len(test), bool) if scored is None else scored
        # A prediction starts from the row before the first one that it is scored on.
        starts = test.find_origins()
        self.rows = starts[scored[starts + 1]] + 1
        steps = {self.layout.count_steps(seconds) for seconds in HORIZONS_S}
        # At 10 Hz and below they would add nothing, or exceed the longest horizon.
        self.steps = sorted(steps | set(_HORIZON_STEPS if max(steps) > _HORIZON_STEPS[-1] else ()))
        starts = test.find_origins_with_history(self.steps[-1])
        self.origins = subsample_evenly(starts[scored[starts + 1]], origins)
        if len(self.origins) < min(origins, 10):
            raise InputError(
                "the test data are too short: they need a stretch of "
                f"{HORIZONS_S[-1]:g} s and 40 samples more, without a gap"
            )
        self.state_std = compute_scale(test.state)
        velocity = np.vstack([training.state, test.state[self.rows]])[:, :6]
        self._velocity_bound = DIVERGENCE_FACTOR * np.abs(velocity).max(axis=0) + 1e-6
        self.results: dict[str, ModelResult] = {}

    @property
    def targets(self) -> list[str]:
        """Each state, and each group of which the vehicle has at least one state."""
        states = self.layout.states
        return [*states, *(name for name, group in _GROUPS.items() if set(group) & set(states))]

    def add_fitted(
        self,
        name: str,
        models: Sequence[VehicleModel],
        seconds: float = np.nan,
        observed: TrajectoryDataset | None = None,
    ) -> None:
        """Score fitted models.

        Parameters
        ----------
        name : str
            The value of the column `model` in `scores.csv`.
        models : sequence of VehicleModel
            One per seed.
        seconds : float
            The mean time to fit one.
        observed : TrajectoryDataset, optional
            A noisy copy of the test runs, from which the forecasts start instead.
        """
        starts = self.test if observed is None else observed
        one_step, n_step, free_run, peaks = _predict(
            models, starts, self.rows, self.origins, self.steps
        )
        truth = self.test.state[self.rows]
        self.results[name] = ModelResult(
            models,
            (one_step - truth) ** 2,
            (n_step - self.test.state[self.origins[:, None] + self.steps]) ** 2,
            (free_run - truth) ** 2,
            {"one_step": one_step, "free_run": free_run},
            float(np.mean(~(peaks <= self._velocity_bound).all(axis=-1))),
            seconds,
        )

    def pool_errors(self, squared: Floats, target: str) -> Floats:
        """Reduce squared errors of shape (..., 12) to `target`. "position" is a distance."""
        if target == "state":
            indices = self.layout.state_indices
            return (squared[..., indices] / self.state_std[indices] ** 2).mean(axis=-1)
        if target not in self.targets:
            raise InputError(f"target must be 'state' or one of {self.targets}; got {target!r}")
        names = [name for name in _GROUPS.get(target, [target]) if name in self.layout.states]
        selected = squared[..., [STATE.index(name) for name in names]]
        return selected.sum(axis=-1) if target == "position" else selected.mean(axis=-1)

    def get_squared_errors(self, model: str, target: str, mode: Mode, horizon: float = 0) -> Floats:
        """Get a model's squared errors, of shape (seeds, test rows or origins)."""
        squared = getattr(self.results[model], mode)
        if mode == "n_step":
            if (step := self.layout.count_steps(horizon)) not in self.steps or horizon < 0:
                horizons = ", ".join(f"{count * self.layout.step:g}" for count in self.steps)
                raise InputError(f"horizon must be one of {horizons} s; got {horizon!r}")
            squared = squared[:, self.test.measured[self.origins + step], self.steps.index(step)]
        return self.pool_errors(squared, target)

    def compute_rmse(self, model: str, target: str, mode: Mode, horizon: float = 0) -> float:
        """Compute a model's RMSE, without an interval."""
        return float(np.sqrt(self.get_squared_errors(model, target, mode, horizon).mean()))

    def estimate_rmse(self, model: str, target: str, mode: Mode, horizon: float = 0) -> Estimate:
        """Estimate a model's RMSE, in the target's SI unit."""
        squared = self.get_squared_errors(model, target, mode, horizon)
        return bootstrap_statistic(np.sqrt, squared, block=self._get_block_length(squared, mode))

    def estimate_ratio(
        self, model: str, reference: str, target: str, mode: Mode, horizon: float = 0
    ) -> Estimate:
        """Estimate the RMSE of `model` over that of `reference`, paired by sample."""
        errors, reference_errors = (
            np.sqrt(self.get_squared_errors(name, target, mode, horizon))
            for name in (model, reference)
        )
        return estimate_rmse_ratio(errors, reference_errors, self._get_block_length(errors, mode))

    def estimate_training_ratio(self, model: str, reference: str) -> Estimate:
        """Estimate the ratio of two models' one-step "state" errors on the training runs."""
        rows = subsample_evenly(self.training.find_origins(), _BATCH_SIZE)

        def compute_errors(name: str) -> Floats:
            states = predict_one_step(self.results[name].models, self.training, rows)
            return np.sqrt(self.pool_errors((states - self.training.state[rows + 1]) ** 2, "state"))

        block = int(np.ceil(len(rows) * self.layout.count_steps(_BLOCK_S) / len(self.training)))
        return estimate_rmse_ratio(compute_errors(model), compute_errors(reference), block)

    @cache_result
    def build_scores(self) -> list[ScoreRow]:
        """Build rows with `rmse` for every target, and `nrmse` for each state and for "state"."""
        step, rows = self.layout.step, []
        duration = round(np.bincount(self.test.run_index[self.rows]).max() * step, 6)
        modes: list[tuple[Mode, float]] = [("one_step", round(step, 6)), ("free_run", duration)]
        modes += [("n_step", round(steps * step, 6)) for steps in self.steps]
        for model, result in self.results.items():
            for target in [*self.targets, "state"]:
                for mode, horizon in modes:
                    error = self.estimate_rmse(model, target, mode, horizon)
                    metrics = {"nrmse" if target == "state" else "rmse": error}
                    if target in STATE:
                        std = self.state_std[STATE.index(target)]
                        metrics["nrmse"] = Estimate(*np.divide(error, std))
                    rows += build_score_rows(self.case, model, target, mode, horizon, metrics)
            diverged = {"diverged": Estimate(result.diverged)}
            rows += build_score_rows(self.case, model, "velocity", "free_run", duration, diverged)
        return rows

    def _get_block_length(self, errors: Floats, mode: Mode) -> int:
        """Get the number of evenly spaced errors in one bootstrap block."""
        count = errors.shape[1]
        if mode == "free_run":  # Drift is correlated over the whole run: use the longest blocks.
            return count
        return int(np.ceil(count * self.layout.count_steps(_BLOCK_S) / len(self.rows)))


def evaluate_models(
    evaluations: Sequence[VehicleEvaluation], name: str, models: Sequence[VehicleModel]
) -> None:
    """Fit copies of a model to each case's training runs, and score them on its test runs.

    Parameters
    ----------
    evaluations : sequence of VehicleEvaluation
        Cases with the same `training` object share one fit.
    name : str
        The key of the result in each case's `results`.
    models : sequence of VehicleModel
        One unfitted model per seed.
    """
    for training in {id(case.training): case.training for case in evaluations}.values():
        fitted, seconds = fit_models(models, training)
        for case in evaluations:
            if case.training is training:
                case.add_fitted(name, fitted, seconds)


@cache_result
def fit_models(models: Sequence[Model], runs: TrajectoryDataset) -> tuple[list[Model], float]:
    """Fit a copy of each of `models` to `runs`, and return them with the mean time in seconds."""
    start = time.perf_counter()
    fitted = [clone(model).fit(runs) for model in models]
    return fitted, (time.perf_counter() - start) / len(models)


@cache_result
def predict_one_step(
    models: Sequence[VehicleModel], runs: TrajectoryDataset, origins: Ints
) -> Floats:
    """Predict the sample after each of `origins`, with shape (len(models), len(origins), 12)."""
    batches = np.array_split(origins, len(origins) // _BATCH_SIZE + 1)
    return np.array([np.vstack([m.forecast(runs, b, 1)[:, 0] for b in batches]) for m in models])


@cache_result
def _predict(
    models: Sequence[VehicleModel],
    runs: TrajectoryDataset,
    rows: Ints,
    origins: Ints,
    steps: list[int],
) -> list[Floats]:
    """Predict in each mode, and find each n-step or free run's peak velocities, all by model."""
    parts = np.split(rows, np.flatnonzero(np.diff(runs.run_index[rows])) + 1)

    def predict_model(model: VehicleModel) -> tuple[Floats, Floats, Floats]:
        forecasts = model.forecast(runs, origins, steps[-1])
        whole_runs = [
            model.forecast(runs, part[:1] - 1, int(part[-1] - part[0]) + 1)[0, part - part[0]]
            for part in parts
        ]
        peaks = [np.abs(run[..., :6]).max(axis=-2) for run in (forecasts, *whole_runs)]
        return forecasts[:, np.subtract(steps, 1)], np.vstack(whole_runs), np.vstack(peaks)

    with open_thread_pool() as pool:
        results = pool.map(predict_model, models)
        return [
            predict_one_step(models, runs, rows - 1),
            *map(np.array, zip(*results, strict=True)),
        ]
