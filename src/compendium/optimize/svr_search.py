"""Cross-validation of many SVR settings on one data set, sharing work between nearby settings."""

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from compendium.arrays import Bools, Floats, Ints
from compendium.optimize.cholesky import compile_loop
from compendium.optimize.svr_decomposition import MAX_DENSE_SAMPLES, Solver, create_solver

MAX_LOSS_SLOPE = 4.0
"""The assumed limit of d ln(squared error) / d ln(parameter), which bounds unsolved folds."""
# Up to this distance in ln(C, γ, ε), a solved setting is a better start than another fold.
_WARM_START_RADIUS = 3.0
_MAX_HISTORY_SETTINGS, _MAX_HISTORY_COEFFICIENTS = 1000, 2**23


class Hyperparameters(NamedTuple):
    C: float
    gamma: float
    epsilon: float


class _Solution(NamedTuple):
    setting: Hyperparameters
    fold_losses: Floats
    """NaN for a fold that was skipped."""
    betas: dict[int, Floats]
    """For each solved fold, as (output_count, n)."""
    largest_beta: float


class CrossValidation:
    """The mean loss over folds and outputs of an RBF SVR.

    The loss is the mean squared error or, given a `tolerance`, the fraction of predictions that
    miss by more than it, with ties broken by the squared error.

    A fold that is not solved yet counts with a lower bound: its squared error at nearby settings,
    reduced by `MAX_LOSS_SLOPE`. That slope doubles whenever a solved fold contradicts it. The
    fraction of misses is not continuous, so its bound is 0.

    Parameters
    ----------
    x, y : ndarray of shape (n, feature_count) and (n, output_count)
    training_rows : sequence of ndarray of shape (n,)
        One mask per fold.
    tolerance : float or None
    """

    def __init__(
        self, x: Floats, y: Floats, training_rows: Sequence[Bools], tolerance: float | None
    ) -> None:
        self._x, self._targets = x, np.array(y.T, order="C")
        self._training_rows = training_rows
        self._tolerance = tolerance
        self._slope = MAX_LOSS_SLOPE
        self._has_warm_starts = len(x) <= MAX_DENSE_SAMPLES
        coefficient_count = len(training_rows) * y.size if self._has_warm_starts else 1
        self._capacity = min(_MAX_HISTORY_SETTINGS, _MAX_HISTORY_COEFFICIENTS // coefficient_count)
        # Newest first. A row of `_history` is ln(C, γ, ε, largest |β|, each fold's loss).
        self._solutions: list[_Solution] = []
        self._history = np.empty((0, 4 + len(training_rows)))

    def compute_losses(
        self, settings: Sequence[Hyperparameters], cutoffs: Floats, pool: Executor
    ) -> Floats:
        """Compute one loss per setting, or infinity as soon as its bound exceeds its cutoff."""
        losses, start = np.full(len(settings), np.inf), 0
        # Starts and bounds come from earlier batches only, so that thread timing has no effect.
        # The first batches are small, which leaves few settings without a start.
        while start < len(settings):
            batch_size = max(2, 2 * len(self._solutions)) if self._has_warm_starts else len(losses)
            jobs = []
            batch = range(start, min(start + batch_size, len(settings)))
            # The most flexible models take longest, so starting them first balances the threads.
            for index in sorted(batch, key=lambda i: -settings[i].C * settings[i].gamma ** 2):
                lower, upper, neighbours = self._consult_history(settings[index])
                if lower.mean() <= cutoffs[index]:
                    arguments = settings[index], cutoffs[index], lower, upper, neighbours
                    jobs.append((index, lower, pool.submit(self._solve_folds, *arguments)))
            solutions = [job.result() for _, _, job in jobs]
            for (index, lower, _), solution in zip(jobs, solutions, strict=True):
                if not np.isnan(loss := solution.fold_losses.mean()):
                    losses[index] = loss
                if (solution.fold_losses < lower).any():
                    self._slope *= 2
            self._extend_history(solutions)
            start += batch_size
        return losses

    def _consult_history(self, setting: Hyperparameters) -> tuple[Floats, Floats, Ints]:
        """Return each fold's lower and upper bound, and the index of its nearest solution or −1."""
        values = np.empty((3, len(self._training_rows)))
        neighbours = np.empty(len(self._training_rows), np.int64)
        _scan_history(self._history, _compute_logarithm(setting), self._slope, values, neighbours)
        if self._tolerance is not None:
            values[0], values[1] = -np.inf, 0
        return np.exp(values[0]), np.exp(np.minimum(values[1], 700)), neighbours

    def _extend_history(self, solutions: list[_Solution]) -> None:
        rows = [_compute_logarithm([*s.setting, s.largest_beta, *s.fold_losses]) for s in solutions]
        self._solutions = [*solutions, *self._solutions][: max(self._capacity, len(solutions))]
        self._history = np.vstack([*rows, self._history])[: len(self._solutions)]

    def _solve_folds(
        self,
        setting: Hyperparameters,
        cutoff: float,
        lower: Floats,
        upper: Floats,
        neighbours: Ints,
    ) -> _Solution:
        solver, c = create_solver(self._x, setting.gamma), setting.C
        losses, bounds = np.full(len(lower), np.nan), lower.copy()
        solved: dict[int, Floats] = {}
        betas, largest_beta = np.zeros_like(self._targets), 0.0
        # The least certain fold first: it is the likeliest to take the mean over the cutoff.
        for fold in np.argsort(lower - upper, kind="stable").tolist():
            if self._has_warm_starts and neighbours[fold] >= 0:
                neighbour = self._solutions[neighbours[fold]]
                is_bounded = neighbour.largest_beta >= min(c, neighbour.setting.C)
                betas = neighbour.betas[fold] * (c / neighbour.largest_beta if is_bounded else 1)
            else:
                betas = betas.copy()
            max_loss = cutoff * len(bounds) - (bounds.sum() - bounds[fold])
            loss = self._solve_fold(solver, setting, fold, betas, max_loss, is_first=not solved)
            if loss is None:
                break
            if self._has_warm_starts:
                solved[fold] = betas
            largest_beta = max(largest_beta, float(np.abs(betas).max()))
            losses[fold] = bounds[fold] = loss
            if loss > max_loss:
                break
        return _Solution(setting, losses, solved, min(largest_beta, c))

    def _solve_fold(
        self,
        solver: Solver,
        setting: Hyperparameters,
        fold: int,
        betas: Floats,
        max_loss: float,
        is_first: bool,
    ) -> float | None:
        """Return the fold's loss, or None if only some of its outputs exceed `max_loss` already."""
        train, output_count, loss = self._training_rows[fold], len(betas), 0.0
        # One output can rule out a poor setting. Otherwise one call for all outputs is cheaper.
        group_size = 1 if is_first and self._has_warm_starts else output_count
        for start in range(0, output_count, group_size):
            if start and loss > max_loss:
                return None
            outputs = slice(start, start + group_size)
            _, errors = solver.solve(
                self._targets[outputs], train, setting.C, setting.epsilon, betas[outputs]
            )
            loss += self._sum_output_losses(errors[:, ~train]) / output_count
        return loss

    def _sum_output_losses(self, errors: Floats) -> float:
        row_count = errors.shape[1]
        if self._tolerance is None:
            return float(np.square(errors).sum()) / row_count
        # The tie-breaker, summed over all fits, is worth less than one wrong point.
        squared = np.square(errors).mean(axis=1)
        fit_count = len(self._training_rows) * len(self._targets)
        miss_count = np.count_nonzero(np.abs(errors) > self._tolerance)
        return float(miss_count + (squared / (1 + squared)).sum() / fit_count) / row_count


def _compute_logarithm(values: Sequence[float]) -> Floats:
    return np.log(np.maximum(values, 1e-300))


@compile_loop
def _scan_history(
    history: Floats, setting: Floats, slope: float, values: Floats, neighbours: Ints
) -> None:
    """Write each fold's nearest row, and to `values` its bounds on ln(loss) and its distance."""
    lower, upper, nearest = values[0], values[1], values[2]
    for fold in range(len(neighbours)):
        lower[fold], upper[fold] = -np.inf, np.inf
        nearest[fold], neighbours[fold] = _WARM_START_RADIUS, -1
    for index in range(len(history)):
        row = history[index]
        c_step, gamma_step, epsilon_step = (
            setting[0] - row[0],
            setting[1] - row[1],
            setting[2] - row[2],
        )
        # The margin covers the solver's tolerance.
        change = slope * np.sqrt(c_step**2 + gamma_step**2 + epsilon_step**2) + 1e-3
        if row[3] < row[0]:  # No coefficient reached C, so only a C below the largest one matters.
            c_step = min(setting[0] - row[3], 0.0)
        # A larger C and a larger γ both make the fit more flexible, so opposite steps cancel.
        distance = np.sqrt((c_step + gamma_step) ** 2 + gamma_step**2 + epsilon_step**2)
        for fold in range(len(neighbours)):
            loss = row[4 + fold]
            if not np.isnan(loss):
                lower[fold] = max(lower[fold], loss - change)
                upper[fold] = min(upper[fold], loss + change)
                if distance < nearest[fold]:
                    nearest[fold], neighbours[fold] = distance, index
