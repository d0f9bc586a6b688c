"""Renders one smooth camera trajectory past the room's cabinet, with any intrinsics.

Poses are camera-to-world, with OpenCV's axes.
"""

import math
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from tests.support.raycast_room import BOXES, COLORS, look_at

FRAME_COUNT = 8  # frame i has the timestamp i seconds
GPS_LATITUDE = "51.50735"  # written to every file that has a location field
OPENCV_TO_OPENGL = np.diag([1.0, -1, -1, 1])  # right-multiplies a pose
PORTRAIT_ROLL_RAD = np.pi / 2  # a phone held upright: the ceiling is at the left of the image
PALETTE = np.array([(0, 0, 0)] + [COLORS[label] for label, _, _ in BOXES.values()], np.uint8)
UNIT_CUBE_CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T - 0.5


class WrittenCapture(NamedTuple):
    """The location of a written capture, and the values that a reader must recover."""

    path: Path  # what a user passes on the command line
    room_to_world: np.ndarray
    frame_count: int  # of the frames with colour, depth and a usable pose


class Intrinsics(NamedTuple):
    """Integer pixel coordinates are pixel centres. `distortion` is k1 k2 p1 p2 k3."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple = (0.0,) * 5

    @property
    def matrix(self):
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1.0]])

    def scale_to_size(self, width, height):
        """Return the intrinsics of the same field of view at `width` x `height` pixels."""
        scale_x, scale_y = width / self.width, height / self.height
        cx, cy = (self.cx + 0.5) * scale_x - 0.5, (self.cy + 0.5) * scale_y - 0.5
        return Intrinsics(
            width, height, self.fx * scale_x, self.fy * scale_y, cx, cy, self.distortion
        )


def create_phone_intrinsics(time_s=None, width=1920, portrait=False):
    """Return iPhone intrinsics. If `time_s` is set, the focal length varies by up to 3%."""
    focal_px = 1450 * (1 if time_s is None else 1 + 0.03 * np.cos(2.3 * time_s))
    full_resolution = Intrinsics(1920, 1440, focal_px, focal_px, 978.0, 696.0)
    landscape = full_resolution.scale_to_size(width, width * 3 // 4)
    if not portrait:
        return landscape
    _, height, fx, fy, cx, cy, _ = landscape
    return Intrinsics(height, width, fy, fx, cy, cx)


def create_transform(translation=(0, 0, 0), axes="z", degrees=0):
    """Return a (4, 4) rigid transform, rotating by the Euler angles `degrees` about `axes`."""
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler(axes, degrees, degrees=True).as_matrix()
    matrix[:3, 3] = translation
    return matrix


ROOM_TO_Z_UP = create_transform((2.1, -0.7, 0.15), "z", 37)
ROOM_TO_Y_UP = create_transform((0.4, -1.2, -0.6), "xy", (-90, 25))


def compute_camera_pose(time_s, roll_rad=0.0):
    """Return the pose (4, 4) at `time_s` in the room's frame."""
    x = -0.5 + 1.2 * time_s / (FRAME_COUNT - 1)
    position = (x, 0.1 + 0.25 * x**2, 1.15 + 0.06 * np.sin(3 * x))
    return look_at(position, (0.1 + 0.3 * x, 1.6, 0.8), roll_rad + 0.05 * np.sin(5 * x))


def get_quaternion_xyzw(pose):
    return Rotation.from_matrix(pose[:3, :3]).as_quat().tolist()


def get_translation(pose):
    return pose[:3, 3].tolist()


@lru_cache(4)
def _compute_rays(intrinsics):
    """Return each pixel's x and y at z = 1: (H, W) each, or (1, W) and (H, 1) if undistorted."""
    width, height, fx, fy, cx, cy, (k1, k2, p1, p2, k3) = intrinsics
    x = u = ((np.arange(width) - cx) / fx).astype(np.float32)[None]
    y = v = ((np.arange(height) - cy) / fy).astype(np.float32)[:, None]
    # Invert the distortion by fixed-point iteration.
    for _ in range(20 if any(intrinsics.distortion) else 0):
        r2 = x * x + y * y
        radial = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
        x, y = (
            (u - 2 * p1 * x * y - p2 * (r2 + 2 * x * x)) / radial,
            (v - 2 * p2 * x * y - p1 * (r2 + 2 * y * y)) / radial,
        )
    return x, y


def _find_index_range(values, low, high, axis):
    """Return the slice of rows or columns whose `values` may lie between `low` and `high`."""
    indices = np.flatnonzero((values.max(axis) >= low) & (values.min(axis) <= high))
    return slice(indices[0], indices[-1] + 1) if len(indices) else slice(0, 0)


def cast_rays(intrinsics, pose):
    """Return the depth (H, W) in metres, 0 where no box is hit, and indices (H, W) into `PALETTE`.

    Uses the slab method of ray-box intersection.
    """
    x, y = _compute_rays(intrinsics)
    with np.errstate(divide="ignore"):
        inverse_directions = [
            1 / (a * x + (b * y + c)) for a, b, c in pose[:3, :3].astype(np.float32)
        ]
    depth_m = np.full((intrinsics.height, intrinsics.width), np.inf, np.float32)
    box_indices = np.zeros(depth_m.shape, np.uint8)
    for index, (_, center, size) in enumerate(BOXES.values(), 1):
        corners = center + UNIT_CUBE_CORNERS * size - pose[:3, 3]
        camera_corners = corners @ pose[:3, :3]
        window = np.s_[:, :]
        if (camera_corners[:, 2] > 0).all():
            u, v = camera_corners[:, :2].T / camera_corners[:, 2]
            window = (
                _find_index_range(y, v.min(), v.max(), 1),
                _find_index_range(x, u.min(), u.max(), 0),
            )
        t_enter, t_exit = 0, depth_m[window]
        for inverse_direction, low, high in zip(
            inverse_directions, *corners[[0, -1]].tolist(), strict=True
        ):
            t_low, t_high = low * inverse_direction[window], high * inverse_direction[window]
            t_enter = np.maximum(t_enter, np.minimum(t_low, t_high))
            t_exit = np.minimum(t_exit, np.maximum(t_low, t_high))
        is_hit = t_enter < t_exit
        np.copyto(depth_m[window], t_enter, where=is_hit)
        box_indices[window][is_hit] = index
    depth_m[box_indices == 0] = 0
    return depth_m, box_indices


@cache
def _render_view(intrinsics, time_s, roll_rad):
    return cast_rays(intrinsics, compute_camera_pose(time_s, roll_rad))


def render_depth(intrinsics, time_s, roll_rad=0.0):
    """Return the depth (H, W) in metres at `time_s`."""
    return _render_view(intrinsics, time_s, roll_rad)[0].copy()


def render_rgb(intrinsics, time_s, roll_rad=0.0):
    """Return the image (H, W, 3) at `time_s`. One over 960 pixels is upsampled, for speed."""
    width, height = intrinsics.width, intrinsics.height
    stride = math.ceil(max(width, height) / 960)
    reduced_intrinsics = intrinsics.scale_to_size(width // stride, height // stride)
    _, box_indices = _render_view(reduced_intrinsics, time_s, roll_rad)
    rgb = PALETTE.take(box_indices, axis=0)
    return cv2.resize(rgb, (width, height), interpolation=cv2.INTER_NEAREST)


def render_lidar_depth(intrinsics, time_s, roll_rad=0.0):
    """Return the depth in metres at a phone's LiDAR resolution. It has no invalid pixels."""
    size = (256, 192) if intrinsics.width > intrinsics.height else (192, 256)
    return render_depth(intrinsics.scale_to_size(*size), time_s, roll_rad)


def corrupt_low_confidence_depth(depth_m, levels=(0, 1, 2)):
    """Return depth and confidence. The top seventh has confidence `levels[0]` and wrong depth."""
    confidence = np.full(depth_m.shape, levels[2], np.uint8)
    confidence[: len(depth_m) // 3] = levels[1]
    confidence[: len(depth_m) // 7] = levels[0]
    return np.where(confidence == levels[0], depth_m * 0.8, depth_m), confidence


def compute_surface_distances(points):
    """Return the distance from each of `points` (..., 3) to the nearest face of `BOXES`."""
    distances = np.inf
    for _, center, size in BOXES.values():
        axis_distances = np.abs(np.subtract(points, center)) - np.divide(size, 2)
        outside_distances = np.linalg.norm(np.maximum(axis_distances, 0), axis=-1)
        distances = np.minimum(distances, outside_distances - np.minimum(axis_distances.max(-1), 0))
    return distances
