"""Gravity alignment: estimates the Manhattan frame and the floor height from surface normals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from funscene.capture.capture import FrameSource
from funscene.capture.frame_sampling import FrameSample
from funscene.scene.frame import Camera
from funscene.scene.geometry import compute_facing_axes, normalize_vectors

MAX_FRAME_SAMPLES = 60  # approximate
TYPICAL_PITCH_RAD = np.radians(20)  # handheld cameras point slightly downwards
QUARTER_TURN_PRIORS = (0.15, 0, -0.15, 0)  # score terms that favour images stored upright
# The dataset format's up vector is retained if the estimate is within this angle of it.
MAX_DECLARED_UP_ERROR_RAD = np.radians(5)
DECLARED_UP_SCORE_BONUS = 0.6
# A horizontal surface is a floor candidate only if the camera's height above it is in this range.
CAMERA_HEIGHT_RANGE_M = (0.7, 2.3)


@dataclass(frozen=True)
class ManhattanFrame:
    """The dominant orthogonal directions of a room, and its floor."""

    axes: np.ndarray  # (3, 3); the columns are one wall direction, up, and the other wall direction
    floor: float | None  # the coordinate along `up` in metres; None if no floor was observed

    @property
    def up(self) -> np.ndarray:
        """The unit vector (3,) opposite to gravity."""
        return self.axes[:, 1]


def estimate_manhattan_frame(
    frame_samples: Sequence[FrameSample],
    declared_up: np.ndarray | None = None,
    fixed_up: ArrayLike | None = None,
) -> ManhattanFrame:
    """Estimate up, the wall directions and the floor height from `frame_samples`.

    `declared_up` (3,), from the dataset format, is used unless the surfaces contradict it.
    `fixed_up` (3,), such as the user's `--up`, is always used.
    """
    samples = frame_samples[:: max(1, len(frame_samples) // MAX_FRAME_SAMPLES)]
    surfaces = [sample.view.compute_points_and_normals() for sample in samples]
    points = np.concatenate([surface[0] for surface in surfaces])
    normals = np.concatenate([surface[1] for surface in surfaces])
    cameras = [sample.view.camera for sample in samples]
    if fixed_up is None:
        up = _estimate_up(points, normals, cameras, declared_up)
    else:
        up = normalize_vectors(fixed_up)

    axes = compute_facing_axes(up, up)
    horizontal_normals = normals @ axes[:, 2] + 1j * (normals @ axes[:, 0])
    # The circular mean modulo 90 degrees: the fourth power maps all four walls to one angle.
    yaw_rad = np.angle((horizontal_normals**4).sum()) / 4
    axes = compute_facing_axes(axes @ [np.sin(yaw_rad), 0, np.cos(yaw_rad)], up)
    camera_height = float(np.median([camera.position @ up for camera in cameras]))
    floor = _estimate_floor_height(points[normals @ up > 0.9] @ up, camera_height, points @ up)
    return ManhattanFrame(axes, floor)


def compute_quarter_turns(frames: Sequence[FrameSource], up: np.ndarray) -> list[int]:
    """Return the anticlockwise quarter turns that align the top of each of `frames` with `up`.

    A frame uses the count that is best on average, unless another is clearly better for it.
    """
    poses = np.array([source.pose for source in frames])
    cosines = _compute_image_up_vectors(poses, frames[0].lens.matrix) @ up
    default_turns = int(cosines.mean(1).argmax())
    is_exception = cosines.max(0) > cosines[default_turns] + 0.5
    return np.where(is_exception, cosines.argmax(0), default_turns).tolist()


def _compute_image_up_vectors(poses: np.ndarray, intrinsics: np.ndarray) -> np.ndarray:
    """Return the world direction (4, N, 3) of each image's top, after 0 to 3 quarter turns."""
    right, down = poses[:, :3, 0], poses[:, :3, 1] * np.sign(intrinsics[1, 1])
    return np.array([-down, right, down, -right])


def _estimate_up(
    points: np.ndarray,
    normals: np.ndarray,
    cameras: Sequence[Camera],
    declared_up: np.ndarray | None,
) -> np.ndarray:
    """Choose among the six axis directions of a room, by the camera poses and the floor."""
    poses = np.array([camera.camera_to_world for camera in cameras])
    positions, forward = poses[:, :3, 3], poses[:, :3, 2]
    image_ups = _compute_image_up_vectors(poses, cameras[0].intrinsics)
    initial_ups = normalize_vectors(
        (np.cos(TYPICAL_PITCH_RAD) * image_ups - np.sin(TYPICAL_PITCH_RAD) * forward).sum(1)
    )
    stride = len(normals) // 20_000 + 1
    points, normals = points[::stride], normals[::stride]

    def score_up(up: np.ndarray) -> float:
        turns = int((image_ups @ up).mean(1).argmax())
        rms_roll = np.sqrt(np.square(image_ups[(turns + 1) % 4] @ up).mean())
        vertical_motion = np.std(positions @ up) / (np.linalg.norm(positions.std(0)) + 0.2)
        pose_score = (
            (image_ups[turns] @ up).mean()
            - 1.5 * rms_roll
            - 0.4 * vertical_motion
            + QUARTER_TURN_PRIORS[turns]
        )
        if not len(normals):
            return float(pose_score)
        cosines, heights = normals @ up, points @ up
        floor = _estimate_floor_height(heights[cosines > 0.9], np.median(positions @ up), heights)
        floor_bonus = 0 if floor is None else 0.25
        net_upward_fraction = (cosines > 0.9).mean() - (cosines < -0.9).mean()
        inlier_fraction = _compute_inlier_fractions(up[None], normals)[0]
        return float(pose_score + inlier_fraction + floor_bonus + 0.3 * net_upward_fraction)

    estimated_up = max((_fit_vertical_axis(normals, up) for up in initial_ups), key=score_up)
    if declared_up is None:
        return estimated_up
    declared_up = normalize_vectors(declared_up)
    cosine = estimated_up @ declared_up
    if cosine > np.cos(MAX_DECLARED_UP_ERROR_RAD):
        return declared_up
    if cosine > 0.7 and len(normals):
        fractions = _compute_inlier_fractions(np.array([estimated_up, declared_up]), normals)
        if fractions[0] - fractions[1] > 0.1:  # `declared_up` is the same axis, but tilted
            return estimated_up
    if score_up(declared_up) + DECLARED_UP_SCORE_BONUS > score_up(estimated_up):
        return declared_up
    return estimated_up


def _compute_inlier_fractions(ups: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """For each of `ups` (K, 3), return the fraction of `normals` parallel or orthogonal to it."""
    cosines = np.abs(
        ups.astype(np.float32) @ normals[:: len(normals) // 3000 + 1].T.astype(np.float32)
    )
    return (cosines > np.cos(0.2)).mean(1) + (cosines < np.sin(0.12)).mean(1)


def _fit_vertical_axis(normals: np.ndarray, initial_up: np.ndarray) -> np.ndarray:
    """Return the direction near `initial_up` to which most `normals` are parallel or orthogonal.

    Uses RANSAC, then least-squares refinement with a shrinking inlier tolerance.
    """
    if not len(normals):
        return initial_up
    rng = np.random.default_rng(0)
    normals = normals[rng.integers(len(normals), size=12_000)]
    # A hypothesis is the normal of a horizontal surface, or the cross product of two wall normals.
    cross_products = np.cross(normals[:600], normals[600:1200])
    cross_products = normalize_vectors(cross_products[np.linalg.norm(cross_products, axis=1) > 0.5])
    hypotheses = np.vstack([normals[:400], cross_products, initial_up])
    hypotheses *= np.where(hypotheses @ initial_up < 0, -1, 1)[:, None]
    scores = _compute_inlier_fractions(hypotheses, normals) * (hypotheses @ initial_up)
    up = hypotheses[scores.argmax()]
    for tolerance_rad in (0.25, 0.2, 0.15, 0.12, 0.12, 0.1):
        cosines = normals @ up
        parallel = normals[np.abs(cosines) > np.cos(tolerance_rad)]
        orthogonal = normals[np.abs(cosines) < np.sin(tolerance_rad)]
        # The last term regularizes the directions that no surface constrains.
        scatter = orthogonal.T @ orthogonal - parallel.T @ parallel - 100 * np.outer(up, up)
        refined_up = np.linalg.eigh(scatter)[1][:, 0]
        up = refined_up * np.sign(refined_up @ up)
    return up


def _estimate_floor_height(
    upward_heights: np.ndarray, camera_height: float, all_heights: np.ndarray
) -> float | None:
    """Return the lowest cluster of `upward_heights`, those of upward-facing points, or None."""
    min_distance_m, max_distance_m = CAMERA_HEIGHT_RANGE_M
    candidates = upward_heights[
        (upward_heights < camera_height - min_distance_m)
        & (upward_heights > camera_height - max_distance_m)
    ]
    if len(candidates) < max(20, 0.003 * len(all_heights)):
        return None
    floor = float(np.median(candidates[candidates < np.quantile(candidates, 0.03) + 0.08]))
    has_points_below = (all_heights < floor - 0.15).mean() > 0.02  # then it is a table top
    return None if has_points_below else floor
