"""Rigid-body kinematics, η̇ = J(η)ν, with unit quaternions so that no attitude is singular.

Quaternions are (x, y, z, w) and turn body axes into world axes. Euler angles are roll, pitch and
yaw, applied in the order yaw, pitch, roll.
"""

import numpy as np

from compendium.arrays import Floats
from compendium.jit import compile_kernel
from compendium.logs.names import ANGULAR, EULER, LINEAR, POSITION

Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]

VELOCITY, POSE = LINEAR + ANGULAR, POSITION + EULER
STATE = VELOCITY + POSE
"""The twelve states, in the order of the paper's tables."""
WORLD_Z = (0.0, 0.0, 1.0)
STATE_UNITS = dict(zip(STATE, np.repeat(["m/s", "rad/s", "m", "rad"], 3).tolist(), strict=True))

_compile_kernel = compile_kernel(nogil=True, error_model="numpy")


@_compile_kernel
def compute_cross_product(a: Floats | tuple[float, ...], b: Floats | Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@_compile_kernel
def rotate_vector(
    attitude: Floats | Quaternion, vector: Floats | Vector, direction: float
) -> Vector:
    """Rotate from body to world axes if `direction` is 1, and back if it is −1."""
    once = compute_cross_product(attitude, vector)
    twice, w = compute_cross_product(attitude, once), direction * attitude[3]
    return (
        vector[0] + 2 * (w * once[0] + twice[0]),
        vector[1] + 2 * (w * once[1] + twice[1]),
        vector[2] + 2 * (w * once[2] + twice[2]),
    )


@_compile_kernel
def multiply_quaternions(
    a: Floats | Quaternion, vector: Floats | Vector, scalar: float
) -> Quaternion:
    """Compute the quaternion product a ⊗ (vector, scalar)."""
    normal = compute_cross_product(a, vector)
    return (
        a[3] * vector[0] + scalar * a[0] + normal[0],
        a[3] * vector[1] + scalar * a[1] + normal[1],
        a[3] * vector[2] + scalar * a[2] + normal[2],
        a[3] * scalar - a[0] * vector[0] - a[1] * vector[1] - a[2] * vector[2],
    )


@_compile_kernel
def advance_attitude(
    attitude: Quaternion, before: Floats, after: Floats, step: float, is_level: tuple[bool, bool]
) -> Quaternion:
    """Turn by the mean rates of two rows of six velocities. `is_level` holds roll or pitch at 0."""
    p, q, r = before[3] + after[3], before[4] + after[4], before[5] + after[5]
    if is_level[0] or is_level[1]:
        vertical = rotate_vector(attitude, WORLD_Z, -1.0)
        p = r * vertical[0] / vertical[2] if is_level[0] else p
        q = r * vertical[1] / vertical[2] if is_level[1] else q
    half_angle = step * np.sqrt(p * p + q * q + r * r) / 4
    gain = step / 4 * (np.sin(half_angle) / half_angle if half_angle > 0 else 1.0)
    return multiply_quaternions(attitude, (gain * p, gain * q, gain * r), np.cos(half_angle))


@_compile_kernel
def integrate_poses(
    poses: Floats, twists: Floats, step: float, is_level: tuple[bool, bool]
) -> None:
    """Fill in each run's poses from its first, by the trapezium rule.

    Parameters
    ----------
    poses : ndarray of shape (run_count, sample_count, 7)
        The position, then the quaternion.
    twists : ndarray of shape (run_count, sample_count, 6)
        The body velocities.
    step : float
    is_level : (bool, bool)
        As for `advance_attitude`.
    """
    for run in range(len(poses)):
        pose, twist = poses[run], twists[run]
        attitude = (pose[0, 3], pose[0, 4], pose[0, 5], pose[0, 6])
        start = rotate_vector(attitude, (twist[0, 0], twist[0, 1], twist[0, 2]), 1.0)
        for k in range(1, len(pose)):
            attitude = advance_attitude(attitude, twist[k - 1], twist[k], step, is_level)
            end = rotate_vector(attitude, (twist[k, 0], twist[k, 1], twist[k, 2]), 1.0)
            for axis in range(3):
                pose[k, axis] = pose[k - 1, axis] + step * (start[axis] + end[axis]) / 2
            pose[k, 3], pose[k, 4], pose[k, 5], pose[k, 6] = attitude
            start = end


def rotate_to_body_axes(attitude: Floats, vectors: Floats | Vector) -> Floats:
    """Rotate each row's world vector, or one for all, into that row's body axes."""
    rotated = np.empty((len(attitude), 3))
    _rotate_rows(
        np.array(attitude, order="C"),
        np.array(np.broadcast_to(vectors, rotated.shape), order="C"),
        rotated,
    )
    return rotated


@_compile_kernel
def _rotate_rows(attitude: Floats, vectors: Floats, rotated: Floats) -> None:
    for row in range(len(attitude)):
        a, v = attitude[row], vectors[row]
        rotated[row, 0], rotated[row, 1], rotated[row, 2] = rotate_vector(
            (a[0], a[1], a[2], a[3]), (v[0], v[1], v[2]), -1.0
        )
