"""Camera poses along a simulated handheld trajectory."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import PchipInterpolator
from scipy.ndimage import gaussian_filter1d

JITTER_STD_M = 0.012
ROLL_STD_DEGREES = 2.0


class Waypoint(NamedTuple):
    """The camera position and look-at target at `frame_index`, as (3,) points in meters."""

    frame_index: int
    camera_position: ArrayLike
    target: ArrayLike


def compute_look_at_pose(
    camera_position: np.ndarray, target: np.ndarray, roll_degrees: float = 0.0
) -> np.ndarray:
    """Return the 4x4 camera-to-world pose at `camera_position` that looks at `target`.

    Both are (3,) points in meters, in a world with +Z up. The camera has OpenCV axes, and is
    rotated by `roll_degrees` about its optical axis.
    """
    forward = (target - camera_position) / np.linalg.norm(target - camera_position)
    horizontal_right = np.cross(forward, [0.0, 0.0, 1.0])
    horizontal_right /= np.linalg.norm(horizontal_right)
    roll = np.radians(roll_degrees)
    right = np.cos(roll) * horizontal_right + np.sin(roll) * np.cross(forward, horizontal_right)
    pose = np.eye(4)
    pose[:3] = np.column_stack([right, np.cross(forward, right), forward, camera_position])
    return pose


def sample_handheld_path(
    waypoints: Sequence[Waypoint], rng: np.random.Generator
) -> list[np.ndarray]:
    """Return a 4x4 camera-to-world pose for each frame from 0 to that of the last waypoint.

    Interpolates `waypoints`, and adds low-pass filtered Gaussian jitter drawn from `rng`.
    """
    frames = np.arange(waypoints[-1].frame_index + 1)
    jitter = gaussian_filter1d(rng.standard_normal((len(frames), 7)), 1.0, axis=0)
    jitter /= jitter.std()
    # PCHIP never overshoots a waypoint, so the camera cannot intersect the furniture.
    curve = PchipInterpolator(
        [waypoint.frame_index for waypoint in waypoints],
        [np.concatenate([waypoint.camera_position, waypoint.target]) for waypoint in waypoints],
    )
    path = curve(frames) + JITTER_STD_M * jitter[:, :6]
    rolls = ROLL_STD_DEGREES * jitter[:, 6]
    return [
        compute_look_at_pose(row[:3], row[3:], roll) for row, roll in zip(path, rolls, strict=True)
    ]
