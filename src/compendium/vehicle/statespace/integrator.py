"""The compiled state transition x(k + 1) = f(x(k), u(k)) of `VehicleDynamics`.

In velocities divided by `velocity_scale`, the acceleration is ν̇ = Θφ = A(ν)ν + f. The matrix A(ν)
holds the Coriolis and damping terms, and f is bounded for bounded inputs. The implicit midpoint
rule changes the kinetic energy by exactly h ν̄ᵀM(Aν̄ + f), where ν̄ is the mean velocity of the step,
so the discrete model is dissipative at any step size h.

The state is: velocities, logged pose components, `LAG_COUNT` lags of each control, the modes of
the disturbance on each velocity, and a flag that is 0 while the lags have no value.
"""

from typing import NamedTuple

import numpy as np

from compendium.arrays import Floats, Ints
from compendium.jit import compile_kernel
from compendium.vehicle.kinematics import Quaternion, multiply_quaternions, rotate_vector

LAG_COUNT = 5
"""The actuator's lag, and a cascade of further lags that shape its transient."""
VELOCITY_SIGNALS = ("{}", "|{}|", "~{}", "|~{}|")
"""The signals of each velocity, in order. "~" marks a value that saturates outside the data."""
ATTITUDE_SIGNALS = ("gx", "gy", "gz", "wind_x", "wind_y", "|wind|")
TRANSIENT_SIGNALS = tuple(f"rate{lag}({{}})" for lag in range(LAG_COUNT))
"""The input minus the output of each lag, which is zero in a steady state."""
CONTROL_SIGNALS = ("{}", "~{}", "|~{}|", "sat({})", *TRANSIENT_SIGNALS)
_PERTURBATION = 1e-6
_PADDED_SYSTEM = np.eye(6, 7).ravel()

# Without the runtime, numba does not count references to each array of `Parameters`. Inlining
# avoids copying that tuple on each call, and wrappers for Python would add to the compile time.
_compile_inner = compile_kernel(
    error_model="numpy",
    fastmath={"reassoc", "contract"},
    forceinline=True,
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
    _nrt=False,
)


class Parameters(NamedTuple):
    """All that the transition reads, for d velocities, m controls and F terms.

    Attributes
    ----------
    interval, substep_count : float, int
        The sample interval in seconds, and the number of integration steps in it.
    velocity_indices : ndarray of shape (d,)
        Among u, v, w, p, q, r.
    pose_indices : ndarray of shape (6,)
        The index in the state of x, y, z, roll, pitch and yaw, or −1 for one that is not logged.
    velocity_scale, velocity_limit : ndarray of shape (d,)
        The divisor of each velocity, and the scaled value at which its "~" signals saturate.
    barrier_rate : ndarray of shape (d,)
        The damping in 1/s that is added at twice `velocity_limit`. It starts at the limit.
    control_offset, control_scale, control_limit : ndarray of shape (m,)
    tilt_scale, wind_scale : float
    lag_gains : ndarray of shape (LAG_COUNT,)
        1 − exp(−interval / time constant) for each first-order lag of the cascade.
    mode_decays : ndarray of shape (mode_count,)
    factors : ndarray of shape (F, 3)
        Each term is the product of three signals.
    coefficients : ndarray of shape (d, F + hidden_count)
        Θ, in 1/s.
    implicit_tensor : ndarray of shape (1 + 2d, d²)
        The product of (1, ν, |ν|) with it is A(ν), flattened.
    hidden_weights : ndarray of shape (hidden_count, X)
        The residual network reads the first X terms.
    whitening : ndarray of shape (X − 1, X)
        Maps those terms to a vector whose norm is at most 1 on the training data.
    """

    interval: float
    substep_count: int
    velocity_indices: Ints
    pose_indices: Ints
    velocity_scale: Floats
    velocity_limit: Floats
    barrier_rate: Floats
    control_offset: Floats
    control_scale: Floats
    control_limit: Floats
    tilt_scale: float
    wind_scale: float
    lag_gains: Floats
    mode_decays: Floats
    factors: Ints
    coefficients: Floats
    implicit_tensor: Floats
    hidden_weights: Floats
    whitening: Floats


class Workspace(NamedTuple):
    """The intermediate values of one step."""

    signals: Floats
    system: Floats
    """The 6 × 7 augmented matrix, flattened. The identity pads it, so that its loops unroll."""
    features: Floats
    """The terms, then the hidden units' activations."""
    acceleration: Floats
    barrier: Floats
    matrix: Floats
    """A(ν), flattened."""
    velocity: Floats
    midpoint: Floats
    twist: Floats
    """All six body velocities in SI units."""


def allocate_workspace(p: Parameters) -> Workspace:
    """Allocate the arrays that one call of `integrate` works in."""
    d, m = len(p.velocity_scale), len(p.control_scale)
    signal_count = 1 + len(VELOCITY_SIGNALS) * d + len(ATTITUDE_SIGNALS) + len(CONTROL_SIGNALS) * m
    vectors = map(np.zeros, (p.coefficients.shape[1], d, d, d * d, d, 6, 6))
    return Workspace(np.ones(signal_count), _PADDED_SYSTEM.copy(), *vectors)


@_compile_inner
def _turn(attitude: Quaternion, x: float, y: float, z: float) -> Quaternion:
    """Rotate by the vector (x, y, z), in radians about the body axes."""
    square = (x * x + y * y + z * z) / 4
    if square < 0.0025:  # These Taylor series in the half angle are exact to rounding.
        gain = 1 - square * (1 / 6 - square * (1 / 120 - square * (1 / 5040 - square / 362880)))
        cosine = 1 - square * (1 / 2 - square * (1 / 24 - square * (1 / 720 - square / 40320)))
    else:
        half_angle = np.sqrt(square)
        gain, cosine = np.sin(half_angle) / half_angle, np.cos(half_angle)
    return multiply_quaternions(attitude, (gain * x / 2, gain * y / 2, gain * z / 2), cosine)


@_compile_inner
def _read_attitude(state: Floats, pose_indices: Ints) -> Quaternion:
    attitude = (0.0, 0.0, 0.0, 1.0)
    for axis in (2, 1, 0):
        if pose_indices[3 + axis] >= 0:
            angle = state[pose_indices[3 + axis]]
            attitude = _turn(
                attitude, angle * (axis == 0), angle * (axis == 1), angle * (axis == 2)
            )
    return attitude


@_compile_inner
def _write_attitude(state: Floats, pose_indices: Ints, attitude: Quaternion) -> None:
    """Store the Euler angles, each within π of its previous value."""
    x, y, z, w = attitude
    angles = (
        np.arctan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y)),
        np.arcsin(min(max(2 * (w * y - z * x), -1.0), 1.0)),
        np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)),
    )
    for axis in range(3):
        index = pose_indices[3 + axis]
        if index >= 0:
            turn_count = np.rint((state[index] - angles[axis]) / (2 * np.pi))
            state[index] = angles[axis] + 2 * np.pi * turn_count


@_compile_inner
def _advance_controls(p: Parameters, state: Floats, drive: Floats, signals: Floats) -> None:
    """Advance the lags of the controls, and set the controls' signals."""
    m = len(p.control_scale)
    start = len(state) - 1 - len(p.mode_decays) * len(p.velocity_scale) - LAG_COUNT * m
    first = len(signals) - len(CONTROL_SIGNALS) * m
    for j in range(m):
        source, gain, limit = drive[j], 1 / p.control_scale[j], p.control_limit[j]
        for lag in range(LAG_COUNT):
            index = start + lag * m + j
            state[index] = source + state[-1] * (1 - p.lag_gains[lag]) * (state[index] - source)
            signals[first + (4 + lag) * m + j] = (source - state[index]) * gain
            source = state[index]
        value = (state[start + j] - p.control_offset[j]) * gain
        saturated = min(max(value, -limit), limit)
        signals[first + j] = value
        signals[first + m + j] = saturated
        signals[first + 2 * m + j] = abs(saturated)
        signals[first + 3 * m + j] = value / np.sqrt(0.1 + value * value)
    state[-1] = 1.0


@_compile_inner
def _compute_acceleration(
    p: Parameters, work: Workspace, attitude: Quaternion, drive: Floats
) -> None:
    """Evaluate Θφ at `work.midpoint`."""
    d, signals, features = len(p.velocity_scale), work.signals, work.features
    for i in range(d):
        value, limit = work.midpoint[i], p.velocity_limit[i]
        signals[1 + i], signals[1 + d + i] = value, abs(value)
        signals[1 + 2 * d + i] = min(max(value, -limit), limit)
        signals[1 + 3 * d + i] = min(abs(value), limit)
        work.barrier[i] = p.barrier_rate[i] * max(abs(value) / limit - 1, 0.0) ** 2
    vertical = rotate_vector(attitude, (0.0, 0.0, 1.0), -1.0)
    wind = rotate_vector(attitude, (drive[-2] / p.wind_scale, drive[-1] / p.wind_scale, 0.0), -1.0)
    first = 1 + 4 * d
    signals[first], signals[first + 1] = vertical[0] / p.tilt_scale, vertical[1] / p.tilt_scale
    signals[first + 2], signals[first + 3], signals[first + 4] = vertical[2], wind[0], wind[1]
    signals[first + 5] = np.sqrt(wind[0] ** 2 + wind[1] ** 2)

    term_count, (hidden_count, width) = len(p.factors), p.hidden_weights.shape
    for f in range(term_count):
        features[f] = signals[p.factors[f, 0]] * signals[p.factors[f, 1]] * signals[p.factors[f, 2]]
    if hidden_count:
        squared_distance = 0.0
        for row in range(len(p.whitening)):
            total = 0.0
            for f in range(width):
                total += p.whitening[row, f] * features[f]
            squared_distance += total * total
        fade = np.exp(-(max(squared_distance - 1, 0.0) ** 2))
        for unit in range(hidden_count):
            total = 0.0
            for f in range(width):
                total += p.hidden_weights[unit, f] * features[f]
            features[term_count + unit] = fade * total / np.sqrt(1 + total * total)
    for i in range(d):
        total = -work.barrier[i] * work.midpoint[i]
        for f in range(term_count + hidden_count):
            total += p.coefficients[i, f] * features[f]
        work.acceleration[i] = total


@_compile_inner
def _solve_midpoint(p: Parameters, work: Workspace, half_step: float) -> None:
    """Solve ν̄ = ν + half_step (Aν̄ + f), with A and f from the previous `work.midpoint`."""
    d, matrix, system = len(p.velocity_scale), work.matrix, work.system
    for k in range(len(matrix)):
        matrix[k] = p.implicit_tensor[0, k]
    for f in range(d):
        value, magnitude = work.signals[1 + f], work.signals[1 + d + f]
        linear, absolute = p.implicit_tensor[1 + f], p.implicit_tensor[1 + d + f]
        for k in range(len(matrix)):
            matrix[k] += value * linear[k] + magnitude * absolute[k]
    for i in range(d):
        force = work.acceleration[i]
        matrix[i * d + i] -= work.barrier[i]
        for j in range(d):
            force -= matrix[i * d + j] * work.midpoint[j]
            system[7 * i + j] = (i == j) - half_step * matrix[i * d + j]
        system[7 * i + 6] = work.velocity[i] + half_step * force
    # M(I − half_step A) has a positive definite symmetric part, so no pivot is zero.
    for i in range(6):
        inverse = 1 / system[8 * i]
        for j in range(7):
            if j > i:
                entry = system[7 * i + j] = system[7 * i + j] * inverse
                for row in range(6):
                    if row != i:
                        system[7 * row + j] -= system[7 * row + i] * entry
    for i in range(6):
        work.midpoint[i] = system[7 * i + 6]


@_compile_inner
def _turn_at_midpoint(
    p: Parameters, work: Workspace, attitude: Quaternion, duration: float
) -> Quaternion:
    """Set `work.twist` from `work.midpoint`, and rotate about the logged axes for `duration`."""
    twist = work.twist
    for i in range(len(p.velocity_scale)):
        twist[p.velocity_indices[i]] = work.midpoint[i] * p.velocity_scale[i]
    has_roll, has_pitch = p.pose_indices[3] >= 0, p.pose_indices[4] >= 0
    has_yaw = p.pose_indices[5] >= 0 or (has_roll and has_pitch)
    return _turn(
        attitude,
        duration * twist[3] * has_roll,
        duration * twist[4] * has_pitch,
        duration * twist[5] * has_yaw,
    )


@_compile_inner
def _advance_motion(
    p: Parameters,
    work: Workspace,
    state: Floats,
    attitude: Quaternion,
    drive: Floats,
    feature_sum: Floats,
) -> Quaternion:
    """Advance `state` by one sample, and return `attitude` after it.

    With both roll and pitch, the Euler angles in `state` are left for `_write_attitude` to update.
    """
    d, h, pose = len(p.velocity_scale), p.interval / p.substep_count, p.pose_indices
    first_mode = len(state) - 1 - len(p.mode_decays) * d
    # With roll or pitch missing, the ZYX kinematics are undetermined: angles integrate their rates.
    is_spatial = pose[3] >= 0 and pose[4] >= 0
    for i in range(d):
        work.velocity[i] = work.midpoint[i] = state[i] / p.velocity_scale[i]
    for substep in range(p.substep_count):
        for _ in range(2):
            _compute_acceleration(p, work, _turn_at_midpoint(p, work, attitude, h / 2), drive)
            _solve_midpoint(p, work, h / 2)
        for f in range(len(feature_sum)):
            feature_sum[f] += work.features[f]
        if substep == p.substep_count - 1:
            for i in range(d):
                total = 0.0
                for mode in range(len(p.mode_decays)):
                    total += state[first_mode + mode * d + i]
                    state[first_mode + mode * d + i] *= p.mode_decays[mode]
                work.midpoint[i] += total / p.velocity_scale[i] / 2
        halfway, twist = _turn_at_midpoint(p, work, attitude, h / 2), work.twist
        travel = rotate_vector(halfway, (twist[0], twist[1], twist[2]), 1.0)
        for axis in range(3):
            if pose[axis] >= 0:
                state[pose[axis]] += h * travel[axis]
            if pose[3 + axis] >= 0 and not is_spatial:
                state[pose[3 + axis]] += h * twist[3 + axis]
        if is_spatial:
            attitude = _turn_at_midpoint(p, work, attitude, h)
        else:
            attitude = _read_attitude(state, pose)
        for i in range(d):
            work.velocity[i] = work.midpoint[i] = 2 * work.midpoint[i] - work.velocity[i]
    for i in range(d):
        state[i] = work.velocity[i] * p.velocity_scale[i]
    return attitude


@_compile_inner
def _differentiate(
    p: Parameters,
    work: Workspace,
    state: Floats,
    attitude: Quaternion,
    drive: Floats,
    jacobian: Floats,
) -> None:
    """Differentiate the acceleration by the scaled velocities, then by turns about body axes."""
    d = len(p.velocity_scale)
    for column in range(-1, jacobian.shape[1]):
        for i in range(d):
            work.midpoint[i] = state[i] / p.velocity_scale[i] + _PERTURBATION * (i == column)
        axis, angle = column - d, _PERTURBATION
        turned = _turn(attitude, angle * (axis == 0), angle * (axis == 1), angle * (axis == 2))
        _compute_acceleration(p, work, turned, drive)
        for i in range(d):
            if column < 0:
                work.velocity[i] = work.acceleration[i]
            else:
                jacobian[i, column] = (work.acceleration[i] - work.velocity[i]) / _PERTURBATION


@compile_kernel(nogil=True, error_model="numpy", fastmath={"reassoc", "contract"}, _nrt=False)
def integrate(
    p: Parameters,
    work: Workspace,
    states: Floats,
    drive: Floats,
    origins: Ints,
    stride: int,
    noise: Floats,
    outputs: Floats,
    features: Floats,
    jacobians: Floats,
) -> None:
    """Advance each row of `states` in place by `block_count` blocks of `stride` samples.

    Parameters
    ----------
    p : Parameters
    work : Workspace
        From `allocate_workspace`.
    states : ndarray of shape (run_count, state_count)
    drive : ndarray of shape (row_count, m + 2)
        The controls, and the wind's two horizontal components in world axes.
    origins : ndarray of shape (run_count,)
        Each run's first row of `drive`.
    stride : int
    noise : ndarray of shape (run_count, block_count * stride, d), or empty
        Added to the velocities at each sample, in SI units.
    outputs : ndarray of shape (run_count, block_count, output_count)
        Receives the leading elements of the state at the end of each block.
    features : ndarray of shape (run_count, block_count, F), or empty
        Zeros, to which each block's terms are added once for each integration step.
    jacobians : ndarray of shape (run_count, block_count, d, d or d + 3), or empty
        Receives the Jacobian of the acceleration in the middle of each block.
    """
    d, pose = len(p.velocity_scale), p.pose_indices
    first_mode = states.shape[1] - 1 - len(p.mode_decays) * d
    for run in range(len(states)):
        state = states[run]
        for block in range(outputs.shape[1]):
            feature_sum = features[run, block] if len(features) else state[:0]
            attitude = _read_attitude(state, pose)
            for offset in range(stride):
                k = block * stride + offset
                row = drive[origins[run] + k]
                _advance_controls(p, state, row, work.signals)
                if len(jacobians) and offset == stride // 2:
                    _differentiate(p, work, state, attitude, row, jacobians[run, block])
                for i in range(d if len(noise) else 0):
                    # The first mode lasts for one sample.
                    state[first_mode + i] += noise[run, k, i]
                attitude = _advance_motion(p, work, state, attitude, row, feature_sum)
            if pose[3] >= 0 and pose[4] >= 0:
                _write_attitude(state, pose, attitude)
            for i in range(outputs.shape[2]):
                outputs[run, block, i] = state[i]
