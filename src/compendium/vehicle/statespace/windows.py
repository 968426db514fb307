"""The errors of short free runs, and their Gauss-Newton normal equations."""

from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from compendium.arrays import Floats, Ints, subsample_evenly
from compendium.vehicle.dataset import TrajectoryDataset
from compendium.vehicle.statespace.integrator import Parameters
from compendium.vehicle.statespace.system import build_drive, build_states, run_freely

FOLD_COUNT, GROUP_COUNT = 4, 20
"""The windows form consecutive groups for the jackknife, and those form the validation folds."""
_FOLD_SIZE = GROUP_COUNT // FOLD_COUNT
MAX_WINDOW_COUNT = 600
_MAX_STEP_COUNT = 45_000
_MAX_OVERLAP = 4
_MAX_BLOCK_COUNT = 16
_CHECKPOINTS = (1 / 8, 1 / 4, 1 / 2, 3 / 4, 1)
"""The fractions of a window at which its error is measured."""
_REDUNDANCY = 1.5
"""The number of a window's errors on one axis that count as one independent observation."""
_HUBER_THRESHOLD = 2.0
ERROR_FLOOR = 1e-4
"""The smallest error scale, relative to a velocity's RMS."""


class NormalEquations(NamedTuple):
    """JᵀJ of shape (group_count, P, P) and Jᵀe of shape (group_count, P), for weighted errors e."""

    hessians: Floats
    gradients: Floats


class Simulation(NamedTuple):
    """The free runs of all windows under `parameters`, with what a `Linearization` needs.

    Attributes
    ----------
    parameters : Parameters
    errors : ndarray of shape (window_count, checkpoint_count, d)
        Over `velocity_scale`.
    features : ndarray of shape (window_count, block_count, F)
        The mean of each term in each block.
    velocity, jacobians : ndarray
        The `outputs` and `jacobians` of `integrate`.
    """

    parameters: Parameters
    errors: Floats
    features: Floats
    velocity: Floats
    jacobians: Floats


class Linearization(NamedTuple):
    """A simulation's errors, to first order in accelerations that are added during its blocks.

    Attributes
    ----------
    simulation : Simulation
    scale : ndarray of shape (checkpoint_count, d)
        The typical error.
    weights : ndarray of shape (window_count, checkpoint_count * d)
        With these, the sum of squared errors has the gradient of the robust loss.
    errors : ndarray of the same shape
        Weighted.
    influence : ndarray of shape (window_count, checkpoint_count * d, d, block_count)
        The derivative of each weighted error by each axis's acceleration during each block.
    """

    simulation: Simulation
    scale: Floats
    weights: Floats
    errors: Floats
    influence: Floats

    def compute_gradient(self, errors: Floats, equations: Ints, columns: Ints) -> Floats:
        """Compute Jᵀ`errors` for the coefficients at (`equations`, `columns`)."""
        by_block = np.einsum("we,weib->iwb", errors, self.influence)
        return np.tensordot(by_block, self.simulation.features)[equations, columns]

    def build_normal_equations(
        self, equations: Ints, columns: Ints, groups: list[slice], pool: Executor
    ) -> NormalEquations:
        """Build them for each group of windows. `equations` must be sorted."""
        size, (_, error_count, d, _) = len(columns), self.influence.shape
        edges = np.searchsorted(equations, np.arange(d + 1))
        hessians, gradients = np.empty((len(groups), size, size)), np.empty((len(groups), size))

        def build_group(index: int, group: slice) -> None:
            features = np.take(self.simulation.features[group], columns, axis=2)
            jacobian = np.empty((len(features), error_count, size))
            for axis, part in enumerate(map(slice, edges, edges[1:])):
                np.matmul(self.influence[group, :, axis], features[..., part], jacobian[..., part])
            matrix = jacobian.reshape(-1, size)
            np.matmul(matrix.T, matrix, hessians[index])
            gradients[index] = self.errors[group].ravel() @ matrix

        list(pool.map(build_group, range(len(groups)), groups))
        return NormalEquations(hessians, gradients)


class Windows:
    """Overlapping stretches of the training runs, each simulated from its first sample.

    Parameters
    ----------
    runs : TrajectoryDataset
    length : int
        In samples.
    pool : Executor
        Runs the folds side by side.
    max_count : int
        The limit that bounds the time of a fit, however long the runs are.
    """

    def __init__(
        self,
        runs: TrajectoryDataset,
        length: int,
        pool: Executor,
        max_count: int = MAX_WINDOW_COUNT,
    ):
        self.runs, self.pool, self._drive = runs, pool, build_drive(runs)
        self._stride = -(-length // _MAX_BLOCK_COUNT)
        self._block_count = length // self._stride
        self._blocks = (
            np.unique(np.ceil(np.array(_CHECKPOINTS) * self._block_count).astype(int)) - 1
        )
        self.steps = (self._blocks + 1) * self._stride
        origins = runs.find_origins(int(self.steps[-1]))
        max_count = min(max_count, _MAX_STEP_COUNT // length, _MAX_OVERLAP * len(origins) // length)
        self.origins = subsample_evenly(origins, max(max_count, 2 * GROUP_COUNT))
        self._redundancy = _REDUNDANCY * max(1, len(self.origins) * length / len(runs))
        edges = np.cumsum([0, *map(len, np.array_split(self.origins, GROUP_COUNT))]).tolist()
        self.groups = list(map(slice, edges, edges[1:]))
        self.folds = list(map(slice, edges[::_FOLD_SIZE], edges[_FOLD_SIZE::_FOLD_SIZE]))
        rows = self.origins[:, None] + self.steps
        self._truth, self._is_measured = runs.velocity[rows], runs.measured[rows, None]
        self._states: dict[float, Floats] = {}

    def compute_errors(self, parameters: Parameters) -> Floats:
        """Compute errors over `velocity_scale`, of shape (window_count, checkpoint_count, d)."""
        return self.compute_held_out_errors([parameters] * FOLD_COUNT)

    def compute_held_out_errors(self, members: list[Parameters]) -> Floats:
        """Compute the errors of each fold's windows under that fold's member."""
        return self._convert_to_errors(members[0], self._run(members))

    def compute_loss(self, errors: Floats, scale: Floats) -> float:
        """Compute the pseudo-Huber loss, as a negative log-likelihood."""
        losses = np.sqrt(1 + (errors / scale / _HUBER_THRESHOLD) ** 2) - 1
        return float(_HUBER_THRESHOLD**2 * losses.sum() / self._redundancy)

    def simulate(self, p: Parameters) -> Simulation:
        """Run every window, and record its terms and Jacobians."""
        layout, shape, d = (
            self.runs.layout,
            (len(self.origins), self._block_count),
            len(p.coefficients),
        )
        features = np.zeros((*shape, len(p.factors)))
        jacobians = np.zeros((*shape, d, d + 3 * (layout.has_tilt or layout.has_body_wind)))
        velocity = self._run([p] * FOLD_COUNT, features=features, jacobians=jacobians)
        features /= self._stride * p.substep_count
        errors = self._convert_to_errors(p, velocity)
        return Simulation(p, errors, features, velocity, jacobians)

    def linearize(self, simulation: Simulation) -> Linearization:
        """Linearise the robust loss by the adjoint method over blocks, at the errors' own scale."""
        p, errors, _, velocity, jacobians = simulation
        (count, _, d, size), scale = jacobians.shape, compute_error_scale(errors)
        robustness = (1 + (errors / scale / _HUBER_THRESHOLD) ** 2) ** -0.25
        weights = (robustness * self._is_measured / scale).reshape(
            count, -1
        ) / self._redundancy**0.5

        duration = self._stride * p.interval
        rates = _append_kinematics(p, jacobians, velocity)
        resolvent = np.linalg.inv(np.eye(size) - duration / 2 * rates)
        adjoint = weights[..., None] * np.tile(np.eye(d, size), (len(self._blocks), 1))
        influence = np.zeros((self._block_count, count, weights.shape[1], d))
        for block in reversed(range(self._block_count)):
            # A block has no influence on the checkpoints before it.
            later = slice(d * np.searchsorted(self._blocks, block), None)
            halfway = adjoint[:, later] @ resolvent[:, block]
            influence[block, :, later] = duration * halfway[..., :d]
            adjoint[:, later] = 2 * halfway - adjoint[:, later]
        weighted = weights * errors.reshape(count, -1)
        return Linearization(
            simulation, scale, weights, weighted, np.moveaxis(influence, 0, 3).copy()
        )

    def _run(self, members: list[Parameters], **records: Floats) -> Floats:
        if (gain := float(members[0].lag_gains[0])) not in self._states:
            self._states[gain] = build_states(members[0], self.runs, self.origins)
        shape = (self._block_count, len(members[0].velocity_scale))

        def run_fold(p: Parameters, fold: slice) -> Floats:
            states, origins = self._states[gain][fold], self.origins[fold]
            parts = {name: record[fold] for name, record in records.items()}
            return run_freely(p, states, self._drive, origins, shape, self._stride, **parts)

        return np.concatenate(list(self.pool.map(run_fold, members, self.folds)))

    def _convert_to_errors(self, p: Parameters, velocity: Floats) -> Floats:
        return (velocity[:, self._blocks] - self._truth) / p.velocity_scale * self._is_measured


def compute_error_scale(errors: Floats) -> Floats:
    """Compute the RMS over windows, with the largest 2% of the errors winsorised."""
    magnitudes = np.minimum(np.abs(errors), np.quantile(np.abs(errors), 0.98, axis=0))
    return np.sqrt(np.mean(magnitudes**2, axis=0) + ERROR_FLOOR**2)


def compute_score(errors: Floats) -> float:
    """Compute the geometric mean of the error scales over checkpoints and axes."""
    return float(np.exp(np.log(compute_error_scale(errors)).mean()))


def _append_kinematics(p: Parameters, jacobians: Floats, velocity: Floats) -> Floats:
    """Add the rows of δθ̇ = δω − ω × δθ, where δθ is a small turn about the body axes."""
    d, size = jacobians.shape[2:]
    if size == d:
        return jacobians
    selection, is_logged = np.eye(6)[3:, p.velocity_indices], p.pose_indices[3:, None] >= 0
    rows = np.zeros((*jacobians.shape[:2], 3, size))
    rows[..., :d] = selection * p.velocity_scale
    if is_logged[:2].all():
        cross_products = np.cross(selection.T[:, None], np.eye(3)).reshape(d, 9)
        rows[..., d:] = (velocity.reshape(-1, d) @ cross_products).reshape(*rows.shape[:3], 3)
    else:
        rows *= is_logged
    return np.concatenate([jacobians, rows], axis=2)
