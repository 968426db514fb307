import numpy as np
from scipy.spatial.transform import Rotation

from compendium.vehicle.kinematics import integrate_poses, rotate_to_body_axes


def test_kinematics_agree_with_scipy():
    random = np.random.default_rng(0)
    start = Rotation.from_quat(random.normal(size=(20, 4)))
    velocity = random.normal(size=(20, 6))
    attitude = start.as_quat()
    rotated = rotate_to_body_axes(attitude, velocity[:, :3].copy())
    np.testing.assert_allclose(rotated, start.inv().apply(velocity[:, :3]), atol=1e-12)
    poses = np.pad(attitude[:, None], ((0, 0), (0, 1), (3, 0)))
    integrate_poses(poses, np.stack([velocity] * 2, axis=1), 0.3, (False, False))
    position, attitude = np.hsplit(poses[:, 1], [3])
    end = start * Rotation.from_rotvec(0.3 * velocity[:, 3:])
    assert (Rotation.from_quat(attitude) * end.inv()).magnitude().max() < 1e-12
    travel = 0.15 * (start.apply(velocity[:, :3]) + end.apply(velocity[:, :3]))
    np.testing.assert_allclose(position, travel, atol=1e-12)
