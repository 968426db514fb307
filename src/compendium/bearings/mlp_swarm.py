"""The network's training by a particle swarm, compiled as one loop.

It takes the path of `optimize.pso.Swarm` from the same seed, whose Python step costs more than
scoring these small networks does. The path depends on the errors only through comparisons. Those
are made in single precision, and repeated in double precision wherever rounding could decide them.
"""

import math

import numpy as np

from compendium.arrays import Floats
from compendium.bearings.mlp_kernels import (
    Schedule,
    Training,
    propagate_forward,
    record_step,
    scale_samples,
)
from compendium.jit import compile_kernel
from compendium.optimize.pso import BOUNDARY_RULES

_compile = compile_kernel(nogil=True, fastmath=True, error_model="numpy")
_INTERMEDIATE, _NEAREST = map(BOUNDARY_RULES.index, ("intermediate", "nearest"))
_BATCH_SIZE = 64
_MAX_ERROR = 1e30  # `fastmath` kernels may assume that nothing is infinite.
_UNKNOWN = -1.0
_FUSED_INPUT_COUNT = 3
_TANH_ERROR = 8e-6
_ROUNDING_ERROR = 2e-7


@compile_kernel(inline="always", fastmath=True, error_model="numpy")
def _approximate_tanh(x: np.float32) -> np.float32:
    """Lambert's continued fraction in single precision, within `_TANH_ERROR` of tanh."""
    z = min(max(x, np.float32(-6.2)), np.float32(6.2))
    s = z * z
    numerator = np.float32(4729725) + s * (np.float32(135135) + s * (np.float32(990) + s))
    denominator = np.float32(945945) + s * (np.float32(13860) + s * np.float32(45))
    denominator = np.float32(16216200) + s * denominator
    return z * (np.float32(34459425) + s * numerator) / (np.float32(34459425) + s * denominator)


@compile_kernel(nogil=True)
def allocate_workspace(weight_count: int, input_count: int, batch_size: int) -> tuple:
    """Allocate `approximate_rmse`'s table of units, padded with zeros, and three rows of sums."""
    pair_count = (weight_count // (input_count + 2) + 1) // 2
    units = np.zeros((2 * pair_count, 2 + max(input_count, _FUSED_INPUT_COUNT)), np.float32)
    return units, np.zeros((3, batch_size), np.float32)


# Without the runtime, numba does not count references to the arrays on each call.
@compile_kernel(
    nogil=True, fastmath={"contract", "reassoc", "nnan", "nsz"}, error_model="numpy", _nrt=False
)
def approximate_rmse(
    weights: Floats, batches: np.ndarray, count: int, is_logistic: bool, cutoff: float, work: tuple
) -> float:
    """Approximate the RMSE over `count` samples, or return a lower bound that exceeds `cutoff`.

    `batches` is float32, of shape (batch_count, input_count + 1, batch_size).
    """
    (units, sums), input_count, size = work, batches.shape[1] - 1, batches.shape[2]
    width, bias, total = input_count + 2, weights[-1], 0.0
    # f(z) = (1 + tanh(z / 2)) / 2. A row of `units` holds half of c, v and w, in that order.
    for unit in range(len(weights) // width):
        for column in range(width):
            index = column + input_count if column < 2 else column - 2
            units[unit, column] = weights[unit * width + index] / 2
        bias += units[unit, 1]
    for batch in range((count + size - 1) // size):
        rows, outputs = batches[batch], sums[2]
        x, y, z = rows[0], rows[1], rows[min(2, input_count)]
        for k in range(size):
            outputs[k] = bias
        # Two units and three inputs in one loop hide the latency of tanh.
        for unit in range(0, len(units), 2):
            for row in range(_FUSED_INPUT_COUNT, input_count):
                for side in range(2):
                    weight, keep = units[unit + side, 2 + row], np.float32(row > _FUSED_INPUT_COUNT)
                    for k in range(size):
                        sums[side, k] = keep * sums[side, k] + weight * rows[row, k]
            a, b = _read_unit(units[unit]), _read_unit(units[unit + 1])
            for k in range(size):
                first = sums[0, k] + a[0] + a[2] * x[k] + a[3] * y[k] + a[4] * z[k]
                second = sums[1, k] + b[0] + b[2] * x[k] + b[3] * y[k] + b[4] * z[k]
                outputs[k] += a[1] * _approximate_tanh(first) + b[1] * _approximate_tanh(second)
        if is_logistic:
            for k in range(size):
                outputs[k] = _approximate_tanh(np.float32(0.5) * outputs[k])
        squares = np.float32(0)
        for k in range(min(size, count - batch * size)):
            residual = outputs[k] - rows[input_count, k]
            squares += residual * residual
        total += float(squares)
        if total > count * cutoff**2:
            break
    return math.sqrt(total / count)


@compile_kernel(inline="always")
def _read_unit(unit: np.ndarray) -> tuple:
    return unit[0], unit[1], unit[2], unit[3], unit[4]


def compute_tolerance(
    hidden: int, input_count: int, weight_limit: float, max_value: float
) -> float:
    """Bound the error of `approximate_rmse` on samples within ±`max_value`."""
    output_gain = 1 + hidden * weight_limit / 2
    magnitude = (input_count + 1) * (1 + weight_limit) * (1 + max_value) + hidden + _BATCH_SIZE / 2
    return output_gain * (_TANH_ERROR + _ROUNDING_ERROR * magnitude)


@_compile
def _compute_error(weights: Floats, scaled: Floats, count: int, is_logistic: bool) -> float:
    outputs, total = np.empty(count), 0.0
    propagate_forward(weights, scaled[:-1], is_logistic, 0, np.empty(count), outputs)
    for k in range(count):
        total += (outputs[k] - scaled[-1, k]) ** 2
    return total / count


# The paper's coefficients amplify rounding errors, so the caller's `fastmath` is not inherited.
@compile_kernel(nogil=True, fastmath=False, error_model="numpy")
def _move_particles(
    state: Floats,
    best: int,
    coefficients: Floats,
    limit: float,
    boundary: int,
    rng: np.random.Generator,
) -> None:
    """Update the positions and velocities, with the order of operations of `Swarm.advance`."""
    positions, velocities, bests = state[0], state[1], state[2]
    inertia, cognitive, social = coefficients[0], coefficients[1], coefficients[2]
    for i in range(positions.shape[0]):
        for j in range(positions.shape[1]):
            pull = cognitive * rng.random() * (bests[i, j] - positions[i, j])
            velocities[i, j] = inertia * velocities[i, j] + pull
    for i in range(positions.shape[0]):
        for j in range(positions.shape[1]):
            velocities[i, j] += social * rng.random() * (bests[best, j] - positions[i, j])
        for j in range(positions.shape[1]):
            velocities[i, j] = min(max(velocities[i, j], -2 * limit), 2 * limit)
            moved = positions[i, j] + velocities[i, j]
            bounded = min(max(moved, -limit), limit)
            if boundary == _INTERMEDIATE:
                bounded = moved if moved == bounded else 0.5 * (positions[i, j] + bounded)
            elif boundary != _NEAREST:  # The velocity limit rules out a second reflection.
                bounded = 2 * bounded - moved
            positions[i, j] = bounded


@_compile
def train_by_swarm(
    schedule: Schedule,
    is_logistic: bool,
    goal: float,
    training: Training,
    state: Floats,
    coefficients: Floats,
    limit: float,
    boundary: int,
    tolerance: float,
    rng: np.random.Generator,
) -> int:
    """Fill `training` until its error is below `goal`, and return the number of steps.

    `state` holds the particles' positions, velocities and personal bests. `boundary` is an index
    into `BOUNDARY_RULES`, and `tolerance` comes from `compute_tolerance`.
    """
    positions, bests, margin = state[0], state[2], 2 * tolerance
    scaled: Floats = np.empty(schedule.samples.shape)
    count = 0
    batches = np.zeros((scaled.shape[1] // _BATCH_SIZE + 1, len(scaled), _BATCH_SIZE), np.float32)
    work = allocate_workspace(bests.shape[1], len(scaled) - 1, _BATCH_SIZE)
    # Of each personal best: the approximate RMSE, and the exact MSE once it has been needed.
    rmses, errors = np.empty(len(bests)), np.empty(len(bests))
    for step in range(len(schedule.counts)):
        if schedule.counts[step] > count:
            count = schedule.counts[step]
            scale_samples(schedule, count, scaled)
            for row in range(len(scaled)):
                for k in range(count):
                    batches[k // _BATCH_SIZE, row, k % _BATCH_SIZE] = scaled[row, k]
            for i in range(len(bests)):
                rmses[i], errors[i] = _MAX_ERROR, _UNKNOWN
                if step:
                    rmses[i] = approximate_rmse(
                        bests[i], batches, count, is_logistic, _MAX_ERROR, work
                    )

        min_rmse = _MAX_ERROR
        for i in range(len(bests)):
            cutoff, error = rmses[i] + margin, _UNKNOWN
            rmse = approximate_rmse(
                positions[i], batches, count, is_logistic, 1.000001 * cutoff, work
            )
            is_better = rmse < rmses[i]
            if rmses[i] - margin <= rmse <= cutoff:
                if errors[i] == _UNKNOWN:
                    errors[i] = _compute_error(bests[i], scaled, count, is_logistic)
                error = _compute_error(positions[i], scaled, count, is_logistic)
                is_better = error < errors[i]
            if is_better:
                rmses[i], errors[i] = rmse, error
                for j in range(bests.shape[1]):
                    bests[i, j] = positions[i, j]
            min_rmse = min(min_rmse, rmses[i])

        best = -1
        for i in range(len(bests)):
            if rmses[i] <= min_rmse + margin:
                if errors[i] == _UNKNOWN:
                    errors[i] = _compute_error(bests[i], scaled, count, is_logistic)
                if best < 0 or errors[i] < errors[best]:
                    best = i
        training.errors[step] = errors[best]
        record_step(training, step, bests[best], scaled, count, is_logistic)
        if errors[best] < goal:
            return step + 1
        _move_particles(state, best, coefficients, limit, boundary, rng)
    return len(schedule.counts)
