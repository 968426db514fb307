"""Dead reckoning for many free runs at once, from whichever velocities a vehicle has."""

import numpy as np

from compendium.arrays import Floats, Ints
from compendium.rotations import convert_quaternion_to_euler
from compendium.vehicle.dataset import Layout, TrajectoryDataset
from compendium.vehicle.kinematics import integrate_poses


def compute_poses(layout: Layout, attitude: Floats, velocity: Floats) -> Floats:
    """Integrate `velocity`, of shape (runs, samples, velocities), from each run's `attitude`.

    Returns an array of shape (runs, samples, 7): the displacement, then the quaternion.
    """
    poses, twists = np.zeros((*velocity.shape[:2], 7)), np.zeros((*velocity.shape[:2], 6))
    poses[:, 0, 3:], twists[..., layout.velocity_indices] = attitude, velocity
    integrate_poses(poses, twists, layout.step, layout.is_level)
    return poses


def integrate_pose(runs: TrajectoryDataset, origins: Ints, velocity: Floats) -> Floats:
    """Integrate `velocity`, of shape (origins, steps, velocities), into the twelve states."""
    with_start = np.concatenate([runs.velocity[origins, None], velocity], axis=1)
    poses = compute_poses(runs.layout, runs.attitude[origins], with_start)
    poses = np.concatenate([poses[..., :3], convert_quaternion_to_euler(poses[..., 3:])], axis=2)
    states = np.zeros((*velocity.shape[:2], 12))
    states[..., runs.layout.velocity_indices] = velocity
    states[..., 6:] = poses[:, 1:] + (runs.state[origins, None, 6:] - poses[:, :1])
    return states
