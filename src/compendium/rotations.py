"""Conversion between unit quaternions and Euler angles.

Quaternions are (x, y, z, w) and rotate body axes into world axes. Euler angles are roll, pitch
and yaw in radians, applied in the order yaw, pitch, roll.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from compendium.arrays import Floats


def convert_euler_to_quaternion(angles: Floats) -> Floats:
    """Convert Euler angles of shape (n, 3) to quaternions of shape (n, 4)."""
    return Rotation.from_euler("xyz", np.array(angles)).as_quat()


def convert_quaternion_to_euler(quaternions: Floats) -> Floats:
    """Convert quaternions of shape (..., n, 4) to angles of shape (..., n, 3), unwrapped over n."""
    angles = Rotation.from_quat(np.array(quaternions).reshape(-1, 4)).as_euler("xyz")
    return np.unwrap(angles.reshape(*quaternions.shape[:-1], 3), axis=-2)
