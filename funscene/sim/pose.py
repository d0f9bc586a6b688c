"""The gripper's pose, and rotation conversions.

The conversions use MuJoCo, because SciPy's take longer than a physics step.
"""

from dataclasses import dataclass

import mujoco
import numpy as np


@dataclass(frozen=True)
class Pose:
    """A pose of the gripper in the world frame."""

    position: np.ndarray  # (3,) midpoint of the fingertips, in meters.
    rotation: np.ndarray  # (3, 3). The gripper points along z and closes along y.

    def translate_forward(self, distance_m: float) -> Pose:
        """Return this pose moved by `distance_m` along its own z axis."""
        return Pose(self.position + distance_m * self.rotation[:, 2], self.rotation)

    def compute_error(self, position: np.ndarray, rotation: np.ndarray) -> np.ndarray:
        """Return the (6,) twist from `position` and `rotation` to this pose: meters, radians."""
        rotation_error = matrix_to_rotation_vector(self.rotation @ rotation.T)
        return np.concatenate([self.position - position, rotation_error])


def matrix_to_rotation_vector(matrix: np.ndarray) -> np.ndarray:
    """Convert a (3, 3) rotation `matrix` to a (3,) axis scaled by its angle in radians."""
    quaternion, vector = np.empty(4), np.empty(3)
    mujoco.mju_mat2Quat(quaternion, matrix.ravel())
    mujoco.mju_quat2Vel(vector, quaternion, 1)
    return vector


def rotation_vector_to_matrix(vector: np.ndarray) -> np.ndarray:
    """Convert a (3,) rotation `vector`, whose norm is in radians, to a (3, 3) matrix."""
    quaternion, matrix = np.array([1.0, 0, 0, 0]), np.empty(9)
    mujoco.mju_quatIntegrate(quaternion, vector, 1)
    mujoco.mju_quat2Mat(matrix, quaternion)
    return matrix.reshape(3, 3)
