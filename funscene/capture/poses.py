"""Pose validation, conversion to 4x4 matrices, and interpolation by timestamp.

A `description` parameter names the origin of the data in the message of a `FrameError`.
"""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from funscene.capture.files import read_numbers
from funscene.capture.tree import File
from funscene.scene.errors import FrameError
from funscene.scene.geometry import (
    axis_angle_to_matrix,
    matrix_to_quaternion,
    normalize_vectors,
    quaternion_to_matrix,
)

# `pose @ FLIP_AXES` converts between OpenGL's and OpenCV's camera axes, in either direction.
FLIP_AXES = np.diag([1.0, -1.0, -1.0, 1.0])
Y_UP = np.array([0.0, 1, 0])
Z_UP = np.array([0.0, 0, 1])
MAX_GAP_S = 0.5  # between two poses that are interpolated
MAX_EXTRAPOLATION_S = 0.02  # from the nearest pose, where interpolation is not possible
MAX_SKEW_S = 0.05  # between the timestamps of a colour image and its depth image


def validate_pose(numbers: ArrayLike, description: str) -> np.ndarray:
    """Return `numbers`, a row-major 4x4 or 3x4 matrix, as a (4, 4) pose.

    Raises `FrameError` unless it is a finite rigid transform.
    """
    values = np.asarray(numbers, float).ravel()
    if len(values) not in (12, 16):
        raise FrameError(f"{description} has {len(values)} numbers, not the 16 of a 4x4 pose")
    if not (np.abs(values) < 1e8).all() or not values[:12].any():
        raise FrameError(f"{description} is not finite (tracking was lost)")
    pose = np.eye(4)
    pose.flat[: len(values)] = values
    rotation = pose[:3, :3]
    is_orthonormal = np.abs(rotation.T @ rotation - np.eye(3)).max() < 0.02
    is_rotation = is_orthonormal and np.linalg.det(rotation) > 0
    if not is_rotation or np.abs(pose[3] - [0, 0, 0, 1]).max() > 1e-3:
        raise FrameError(f"{description} is not a rotation and a translation in row-major order")
    return pose


def read_pose(file: File) -> np.ndarray:
    """Read a (4, 4) pose from a text `file`; see `validate_pose`."""
    return validate_pose(read_numbers(file), file.place)


def quaternion_to_pose(
    position: ArrayLike, quaternion_xyzw: ArrayLike, description: str
) -> np.ndarray:
    """Return the (4, 4) pose with `position` (3,) and the unit `quaternion_xyzw` (4,)."""
    if not abs(np.linalg.norm(np.asarray(quaternion_xyzw, float)) - 1) < 0.05:
        raise FrameError(f"{description} has no unit quaternion (tracking was lost)")
    rotation = quaternion_to_matrix(quaternion_xyzw)
    return validate_pose(np.column_stack([rotation, np.asarray(position, float)]), description)


def axis_angle_to_pose(
    position: np.ndarray, axis_angle: np.ndarray, description: str
) -> np.ndarray:
    """Return the (4, 4) pose with `position` (3,) and the rotation vector `axis_angle` (3,)."""
    if not (np.abs(axis_angle) < 100).all():
        raise FrameError(f"{description} is not finite (tracking was lost)")
    rotation = axis_angle_to_matrix(axis_angle, 1)
    return validate_pose(np.column_stack([rotation, position]), description)


class Trajectory:
    """Timestamped poses: `times_s` (N,), `positions` (N, 3) and `quaternions_xyzw` (N, 4).

    Invalid poses are dropped. Raises `FrameError` if none remains.
    """

    def __init__(
        self,
        times_s: ArrayLike,
        positions: ArrayLike,
        quaternions_xyzw: ArrayLike,
        description: str,
    ) -> None:
        columns = [np.asarray(array, float) for array in (times_s, positions, quaternions_xyzw)]
        rows = np.column_stack(columns).reshape(-1, 8)
        rows = rows[(np.abs(rows) < 1e12).all(1)]
        rows = rows[np.abs(np.linalg.norm(rows[:, 4:], axis=1) - 1) < 0.05]
        if not len(rows):
            raise FrameError(f"{description} has no poses")
        self._rows = rows[np.unique(rows[:, 0], return_index=True)[1]]  # sorted by time
        self._times_s = self._rows[:, 0].copy()
        self._description = description

    @classmethod
    def from_poses(cls, times_s: ArrayLike, poses: np.ndarray, description: str) -> Self:
        """Create a trajectory from `times_s` (N,) and `poses` (N, 4, 4)."""
        return cls(times_s, poses[:, :3, 3], matrix_to_quaternion(poses[:, :3, :3]), description)

    def interpolate_pose(self, time_s: float, max_gap_s: float = MAX_GAP_S) -> np.ndarray:
        """Return the (4, 4) pose at `time_s`, interpolating across at most `max_gap_s`.

        Otherwise return the nearest pose, or raise `FrameError` if it is further away than both
        `MAX_EXTRAPOLATION_S` and the excess of `max_gap_s` over its default.
        """
        next_index = int(self._times_s.searchsorted(time_s))
        start = self._rows[max(next_index - 1, 0)]
        end = self._rows[min(next_index, len(self._rows) - 1)]
        if 0 < end[0] - start[0] <= max_gap_s:
            fraction = (time_s - start[0]) / (end[0] - start[0])
            end = np.r_[end[:4], end[4:] * np.copysign(1, start[4:] @ end[4:])]  # the shorter arc
            row = start + fraction * (end - start)  # nlerp, which is close to slerp at small angles
        else:
            row = min(start, end, key=lambda candidate: abs(candidate[0] - time_s))
            if not abs(row[0] - time_s) <= max(MAX_EXTRAPOLATION_S, max_gap_s - MAX_GAP_S):
                raise FrameError(f"{self._description} has no pose near {time_s:.3f} s")
        return quaternion_to_pose(row[1:4], normalize_vectors(row[4:]), self._description)


def find_nearest_timestamp(
    times_s: np.ndarray, time_s: float, description: str, tolerance_s: float = MAX_SKEW_S
) -> int:
    """Return the index in the sorted `times_s` (N,) that is nearest to `time_s`.

    Raises `FrameError` if the difference exceeds `tolerance_s`.
    """
    next_index = int(times_s.searchsorted(time_s))
    candidates = [index for index in (next_index - 1, next_index) if 0 <= index < len(times_s)]
    nearest_index = min(candidates, key=lambda index: abs(times_s[index] - time_s), default=None)
    if nearest_index is None or not abs(times_s[nearest_index] - time_s) <= tolerance_s:
        raise FrameError(
            f"there is no {description} within {tolerance_s * 1000:.0f} ms of {time_s:.3f} s"
        )
    return nearest_index
