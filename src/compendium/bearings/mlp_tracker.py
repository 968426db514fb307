"""The paper's two uses of its network: training as bearings arrive, and on a whole history."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from compendium.arrays import Floats, subsample_evenly
from compendium.bearings.geometry import Bearings, wrap_degrees
from compendium.bearings.mle import solve_from_curve
from compendium.bearings.mlp import Network, build_schedule, scale_rows, unscale_outputs
from compendium.bearings.solution import Solution
from compendium.caching import cache_result
from compendium.optimize.pso import MAX_GENERATIONS
from compendium.parallel import open_thread_pool
from compendium.validation import check_integer

_MAX_HISTORY_SAMPLES = 1000


@dataclass(frozen=True, kw_only=True)
class NetworkSolution(Solution):
    """A solution fitted to a network's bearings, with the network's state in each run."""

    network: Network
    weights: Floats
    """The final weights."""
    iteration_times: Floats
    """Seconds, shared by the runs."""
    newest_deg: Floats
    """The newest bearing as estimated after each iteration, from the bearings up to then."""

    def refine(self, bearings: Bearings) -> Solution:
        """Continue from `weights` by gradient steps on the same `bearings`, and solve again."""

        def refine_run(run: int, weights: Floats) -> Floats:
            samples = self.network.build_samples(bearings.select_runs(run))
            inputs, targets = scale_rows(samples[:-1]), scale_rows(samples[-1])
            weights = self.network.refine_weights(weights, inputs, targets)
            return unscale_outputs(self.network.predict(weights, inputs), samples[-1])

        by_run = np.atleast_2d(self.weights)
        with open_thread_pool() as pool:
            curves = np.array(list(pool.map(refine_run, range(len(by_run)), by_run)))
        return solve_from_curve(bearings, bearings.squeeze_runs(curves))


class HistoryErrors(NamedTuple):
    """Errors over a whole history in degrees, each of shape (seed_count, iterations)."""

    reference_rmse: Floats
    reference_mae: Floats
    training_rmse: Floats


@dataclass(frozen=True)
class NetworkTracker:
    """An estimator that trains a network as the bearings arrive, then fits a track to its curve.

    It takes one iteration a second. Call it on `Bearings` to get a `NetworkSolution`.

    Parameters
    ----------
    network : Network
    seeds : sequence of int
        One for each run. Runs beyond the last seed are not solved.
    iterations : int
        The most iterations. A longer log has them spread evenly.

    Examples
    --------
    >>> from compendium.bearings.mlp import SwarmNetwork
    >>> t = np.arange(200.0)
    >>> solution = NetworkTracker(SwarmNetwork())(Bearings(t, 40 + t / 100, 2 * t, 0 * t))
    >>> print(solution.bearing_deg.round())
    42.0
    """

    network: Network
    seeds: Sequence[int] = (0,)
    iterations: int = 1000

    def __post_init__(self) -> None:
        check_integer("iterations", self.iterations, 1, MAX_GENERATIONS)
        check_integer("len(seeds)", len(self.seeds), 1, 100_000)

    def __call__(self, bearings: Bearings) -> NetworkSolution:
        runs = map(bearings.select_runs, range(min(len(bearings.by_run), len(self.seeds))))
        with open_thread_pool() as pool:
            results = zip(*pool.map(self._track_run, runs, self.seeds), strict=True)
        newest, curves, weights = (bearings.squeeze_runs(np.array(part)) for part in results)
        return NetworkSolution(
            **vars(solve_from_curve(bearings, curves)),
            network=self.network,
            weights=weights,
            iteration_times=self.compute_iteration_times(bearings.t),
            newest_deg=newest,
        )

    def compute_iteration_times(self, t: Floats) -> Floats:
        """Compute the time of each iteration on a log sampled at `t`, in seconds."""
        count = int(np.clip(round(t[-1] - t[0]), 1, self.iterations))
        return np.linspace(t[0], t[-1], count + 1)[1:]

    def compute_training_error(self, bearings: Bearings) -> float:
        """Compute the final network's RMS distance from the measured `bearings`, in degrees.

        It is the geometric mean over the seeds, which cycle through the runs.
        """

        def compute_log_error(index: int, seed: int) -> float:
            run = bearings.select_runs(index % len(bearings.by_run))
            mse = np.mean((self._track_run(run, seed)[1] - run.unwrapped) ** 2)
            return np.log(np.maximum(mse, 1e-18)) / 2

        with open_thread_pool() as pool:
            logs = list(pool.map(compute_log_error, range(len(self.seeds)), self.seeds))
        return float(np.exp(np.mean(logs)))

    @cache_result
    def train_on_history(self, bearings: Bearings, reference: Floats) -> HistoryErrors:
        """Train with all bearings known from the start. The seeds cycle through the runs.

        Parameters
        ----------
        bearings : Bearings
            At most 1000 evenly spaced samples are used.
        reference : ndarray of shape (run_count, sample_count)
            The bearings, in degrees, against which the network is scored and never trained.
        """
        indices = subsample_evenly(np.arange(len(bearings.t)), _MAX_HISTORY_SAMPLES)

        def train_run(index: int, seed: int) -> Floats:
            run = index % len(bearings.by_run)
            samples = self.network.build_samples(bearings.select_runs(run))[:, indices]
            inputs, measured = scale_rows(samples[:-1]), samples[-1]
            weights, _ = self.network.train(inputs, scale_rows(measured), self.iterations, seed)
            is_new = np.r_[True, np.diff(weights, axis=0).any(axis=1)]
            outputs = np.array([self.network.predict(row, inputs) for row in weights[is_new]])
            curves = unscale_outputs(outputs, measured)
            errors = wrap_degrees(curves - reference[run, indices])
            metrics = [
                np.sqrt(np.mean(errors**2, axis=1)),
                np.abs(errors).mean(axis=1),
                np.sqrt(np.mean((curves - measured) ** 2, axis=1)),
            ]
            return np.array(metrics)[:, np.cumsum(is_new) - 1]

        with open_thread_pool() as pool:
            by_seed = list(pool.map(train_run, range(len(self.seeds)), self.seeds))
        return HistoryErrors(*np.swapaxes(by_seed, 0, 1))

    def _track_run(self, bearings: Bearings, seed: int) -> tuple[Floats, Floats, Floats]:
        """Return the newest bearing after each iteration, the final curve and the weights."""
        history = self.network.build_samples(bearings)
        counts = np.searchsorted(bearings.t, self.compute_iteration_times(bearings.t), "right")
        schedule = build_schedule(history, counts)
        weights, _, outputs = self.network.train_on_schedule(schedule, seed)
        newest = schedule.centres[-1, counts - 1] + outputs * schedule.half_ranges[-1, counts - 1]
        outputs = self.network.predict(weights[-1], scale_rows(history[:-1]))
        return newest, unscale_outputs(outputs, history[-1]), weights[-1].copy()
