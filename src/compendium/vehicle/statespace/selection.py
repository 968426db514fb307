"""The three nested forms of the model, fitted in turn, and the choice among them."""

from concurrent.futures import Executor
from itertools import repeat
from typing import NamedTuple

import numpy as np

from compendium.arrays import Floats
from compendium.vehicle.dataset import TrajectoryDataset
from compendium.vehicle.statespace.disturbance import compute_innovations
from compendium.vehicle.statespace.estimation import TOLERANCE, Estimate, PhysicalProblem
from compendium.vehicle.statespace.integrator import Parameters
from compendium.vehicle.statespace.network import NetworkProblem
from compendium.vehicle.statespace.system import Structure, compute_lag_gain
from compendium.vehicle.statespace.windows import (
    Linearization,
    NormalEquations,
    Windows,
    compute_score,
)

_MIN_GAIN = 0.02
"""The fraction by which a larger form must lower the validation score."""
_EXACT_SCORE = 0.003
"""Below this score, relative to the velocities' RMS, a larger form would fit integration error."""
_ACTUATOR_LAGS = (1 / 32, 1 / 16, 1 / 8)
"""The time constants to try, as fractions of the window."""
_MAX_SUBSTEP_COUNT = 8
_NETWORK_ROUND_COUNT = 4
"""The limit on the linearisations against which a chosen network is trained in turn."""
_RIGID_BODY_TOLERANCE = 1e-4
"""The small form's coefficients are precise, so if chosen it must converge within their errors."""


class FittedForm(NamedTuple):
    """One form of the model.

    Attributes
    ----------
    parameters : Parameters
    members : list of Parameters
        With the physical terms refitted without each fold.
    errors : ndarray of shape (window_count, checkpoint_count, d)
        Of each window, under a refit without its fold.
    """

    parameters: Parameters
    members: list[Parameters]
    errors: Floats


class _PhysicalFit(NamedTuple):
    problem: PhysicalProblem
    estimate: Estimate
    linear: Linearization
    equations: NormalEquations


class Selection:
    """Fit the forms `rigid_body`, `coupled` and `residual`, and choose by cross-validation.

    Parameters
    ----------
    runs : TrajectoryDataset
    max_iterations : int
        The limit on each Levenberg-Marquardt search.
    seed : int
        For the initial weights of the network.
    pool : Executor

    Attributes
    ----------
    forms : dict of FittedForm
    chosen : str
    parameters : Parameters
        The chosen form's, with the barrier set.
    selected, values, standard_errors : ndarray
        The indices in `structure.terms` of its physical terms, and their scaled coefficients.
    """

    def __init__(
        self, runs: TrajectoryDataset, max_iterations: int, seed: int, pool: Executor
    ) -> None:
        self.structure = structure = Structure(runs)
        self.windows = windows = Windows(runs, structure.window, pool)
        self.forms: dict[str, FittedForm] = {}
        self.chosen = "rigid_body"
        problem, estimate = self._start_rigid_body(runs)
        best = self._add_physical("rigid_body", problem, estimate, min(max_iterations, 12))
        if compute_score(best.linear.simulation.errors) > _EXACT_SCORE:
            values = np.zeros(len(structure.terms))
            values[problem.selected] = best.estimate.values
            # Without an actuator lag, its transient is always zero.
            is_lagged = problem.parameters.lag_gains[0] < 1
            used = np.flatnonzero(
                [is_lagged or "rate0" not in str(t.signals) for t in structure.terms]
            )
            problem = PhysicalProblem(structure, problem.parameters, used)
            estimate = best.estimate._replace(values=values[used])
            coupled = self._add_physical("coupled", problem, estimate, min(max_iterations, 7))
            if self.chosen == "coupled":
                best = coupled
                self._add_residual(coupled.linear, seed)
        if self.chosen == "rigid_body":
            best = self._add_physical(
                "rigid_body",
                best.problem,
                best.estimate,
                min(max_iterations, 12),
                _RIGID_BODY_TOLERANCE,
            )

        problem, estimate, linear, equations = best
        self.selected, self.values = problem.selected, estimate.values
        self.standard_errors = problem.compute_standard_errors(windows, estimate, linear, equations)
        self.parameters = self._add_barrier(self.forms[self.chosen].parameters, linear)

    def compute_held_out_innovations(self) -> Floats:
        """Compute the one-step errors of each fold's rows under the refit without that fold."""
        runs, origins = self.windows.runs, self.windows.origins
        starts = [
            origins[fold.start] for fold in self.windows.folds[1:] if fold.start < len(origins)
        ]
        rows = runs.find_origins()
        parts = np.split(rows, np.searchsorted(rows + 1, starts))
        members = self.forms[self.chosen].members
        return np.sum(
            list(self.windows.pool.map(compute_innovations, members, repeat(runs), parts)), axis=0
        )

    def _start_rigid_body(self, runs: TrajectoryDataset) -> tuple[PhysicalProblem, Estimate]:
        """Fit roughly on few windows, and choose the integration step and the actuator lag."""
        structure, window = self.structure, self.structure.window
        selected = np.flatnonzero([term.is_rigid_body for term in structure.terms])
        problem = PhysicalProblem(structure, structure.parameters, selected)
        estimate = Estimate(np.zeros(len(selected)), np.ones(len(runs.layout.velocities)))
        # Short runs are nearly linear in the coefficients, so they need no starting point.
        short_windows = Windows(runs, max(1, window // 8), self.windows.pool, 300)
        estimate, _ = problem.minimize(short_windows, estimate, 4, _RIGID_BODY_TOLERANCE)
        windows = Windows(runs, max(1, window // 2), self.windows.pool, 150)
        estimate, simulation = problem.minimize(windows, estimate, 4, _RIGID_BODY_TOLERANCE)

        parameters, score = simulation.parameters, compute_score(simulation.errors)
        speeds = np.quantile(np.abs(runs.velocity), 0.99, axis=0) / parameters.velocity_scale
        diagonals, d = parameters.implicit_tensor[:, :: len(speeds) + 1], len(speeds)
        stiffness = -(diagonals[0] + 2 * speeds @ diagonals[1 + d :]).min()
        # Only precise data can tell a finer step from a coarser one.
        count = np.ceil(stiffness * parameters.interval / (0.25 if score < 0.1 else 2.0))
        best = problem.parameters._replace(substep_count=int(np.clip(count, 1, _MAX_SUBSTEP_COUNT)))
        for gain in np.unique(compute_lag_gain(window * np.array(_ACTUATOR_LAGS)))[::-1]:
            gains = np.r_[gain, best.lag_gains[1:]]
            problem.parameters = best._replace(lag_gains=gains)
            trial, simulation = problem.minimize(windows, estimate, 3, _RIGID_BODY_TOLERANCE)
            trial_score = compute_score(simulation.errors)
            if trial_score > 0.995 * score:
                break
            best, estimate, score = problem.parameters, trial, trial_score
        problem.parameters = best
        return problem, estimate

    def _add_physical(
        self,
        name: str,
        problem: PhysicalProblem,
        start: Estimate,
        iterations: int,
        tolerance: float = TOLERANCE,
    ) -> _PhysicalFit:
        estimate, simulation = problem.minimize(self.windows, start, iterations, tolerance)
        linear = self.windows.linearize(simulation)
        equations = linear.build_normal_equations(
            *problem.entries, self.windows.groups, self.windows.pool
        )
        members = problem.refit_without_folds(estimate, equations)
        errors = self.windows.compute_held_out_errors(members)
        self.forms[name] = FittedForm(simulation.parameters, members, errors)
        if self._is_better(errors):
            self.chosen = name
        return _PhysicalFit(problem, estimate, linear, equations)

    def _add_residual(self, linear: Linearization, seed: int) -> None:
        physical, windows = self.forms[self.chosen], self.windows
        problem = NetworkProblem(linear.simulation, self.structure.acceleration_scale)
        weights = problem.draw_start(seed)
        fits = windows.pool.map(
            lambda fold: problem.fit(linear, weights, fold)[1][fold], windows.folds
        )
        changes = np.concatenate(list(fits))
        np.divide(changes, linear.weights, out=changes, where=linear.weights > 0)
        # The effects of leaving a fold out of the physical fit and of the network's fit add.
        errors = physical.errors + changes.reshape(physical.errors.shape)
        self.forms["residual"] = physical._replace(errors=errors)
        for _ in range(_NETWORK_ROUND_COUNT * self._is_better(errors)):
            weights = problem.fit(linear, weights)[0]
            simulation = windows.simulate(problem.add_network(physical.parameters, weights))
            if compute_score(simulation.errors) >= compute_score(linear.simulation.errors):
                break
            members = [problem.add_network(member, weights) for member in physical.members]
            self.forms["residual"] = FittedForm(simulation.parameters, members, errors)
            self.chosen, linear = "residual", windows.linearize(simulation)

    def _is_better(self, errors: Floats) -> bool:
        return compute_score(errors) < (1 - _MIN_GAIN) * compute_score(
            self.forms[self.chosen].errors
        )

    def _add_barrier(self, parameters: Parameters, linear: Linearization) -> Parameters:
        """Set the barrier to balance the largest bounded force at twice `velocity_limit`."""
        # The network's activations are at most 1.
        largest = np.ones(parameters.coefficients.shape[1])
        largest[: len(parameters.factors)] = np.abs(linear.simulation.features).max(axis=(0, 1))
        forces, structure = np.abs(parameters.coefficients) * largest, self.structure
        damping = [index for index in self.selected if structure.terms[index].kind == "damping"]
        forces[structure.equations[damping], structure.columns[damping]] = 0
        return parameters._replace(
            barrier_rate=forces.sum(axis=1) / (2 * parameters.velocity_limit)
        )
