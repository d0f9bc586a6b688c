"""Oriented boxes, rotations and voxels. Lengths are in metres, and quaternions are xyzw."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

UNIT_CUBE_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))


@dataclass(frozen=True)
class OrientedBox:
    """An oriented bounding box in world coordinates."""

    center: np.ndarray  # (3,)
    size: np.ndarray  # (3,), side lengths along `axes`
    axes: np.ndarray  # (3, 3); the columns are the box's unit axes

    @classmethod
    def from_bounds(cls, bounds: np.ndarray, axes: np.ndarray) -> Self:
        """Create a box from `bounds` (2, 3), its minimum and maximum coordinates along `axes`."""
        return cls(axes @ bounds.mean(0), np.abs(bounds[1] - bounds[0]), axes)

    def compute_corners(self) -> np.ndarray:
        """Return the corners (8, 3) in world coordinates."""
        return self.center + (UNIT_CUBE_CORNERS * self.size) @ self.axes.T

    def compute_half_extents(self, directions: np.ndarray) -> np.ndarray:
        """Return the box's half extents (N,) along the unit columns of `directions` (3, N)."""
        return np.abs(directions.T @ self.axes) @ self.size / 2

    def compute_axis_distances(self, points: np.ndarray) -> np.ndarray:
        """Return the signed distances (..., 3) of `points` (..., 3) along each box axis.

        A distance is measured from the nearer face, and is negative between the two faces.
        """
        return np.abs((points - self.center) @ self.axes) - self.size / 2

    def compute_distance(self, points: ArrayLike) -> np.ndarray:
        """Return the point-to-box distances (...,) of `points` (..., 3); 0 inside the box."""
        return np.linalg.norm(self.compute_axis_distances(np.asarray(points)).clip(0), axis=-1)


def normalize_vectors(vectors: ArrayLike) -> np.ndarray:
    """Scale `vectors` to unit length along the last axis. A zero vector stays zero."""
    array = np.asarray(vectors, float)
    return array / np.linalg.norm(array, axis=-1, keepdims=True).clip(1e-12)


def compute_facing_axes(normal: np.ndarray, up: np.ndarray) -> np.ndarray:
    """Return the axes (3, 3) of a vertical surface: the columns are right, up and outward.

    Outward is the horizontal component of `normal` (3,), and right is as seen from that side.
    `up` (3,) is a unit vector. If `normal` is parallel to it, outward is an arbitrary horizontal.
    """
    outward = normal - (normal @ up) * up
    if np.linalg.norm(outward) < 1e-6:
        outward = np.cross(up, np.eye(3)[np.abs(up).argmin()])
    outward = normalize_vectors(outward)
    return np.column_stack([np.cross(up, outward), up, outward])


def axis_angle_to_matrix(axis: np.ndarray, angle_rad: float) -> np.ndarray:
    """Return the matrix (3, 3) of a right-handed rotation by `angle_rad` about the unit `axis`."""
    return _import_rotation_class().from_rotvec(axis * angle_rad).as_matrix()


def matrix_to_quaternion(matrix: np.ndarray) -> np.ndarray:
    """Convert a rotation `matrix` (..., 3, 3) to an xyzw quaternion (..., 4) with w >= 0."""
    return _import_rotation_class().from_matrix(matrix).as_quat(canonical=True)


def quaternion_to_matrix(quaternion_xyzw: ArrayLike) -> np.ndarray:
    """Convert `quaternion_xyzw` (..., 4), of any nonzero norm, to a rotation matrix (..., 3, 3)."""
    return _import_rotation_class().from_quat(quaternion_xyzw).as_matrix()


def _import_rotation_class() -> Any:
    from scipy.spatial.transform import Rotation  # slow to import, and unused by most questions

    return Rotation


def compute_voxel_keys(points: np.ndarray, voxel_size_m: float) -> np.ndarray:
    """Return int64 spatial hash keys (N,) for `points` (N, 3), equal within a voxel.

    Keys repeat every 2**21 voxels along each axis.
    """
    indices = np.floor(points / voxel_size_m).astype(np.int64) & (2**21 - 1)
    return indices[:, 0] << 42 | indices[:, 1] << 21 | indices[:, 2]


def compute_weighted_median(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the lower weighted median (...) of `values` (N, ...) along the first axis.

    `weights` is non-negative and has the shape of `values`. A column whose weights are all zero
    yields its minimum.
    """
    if len(values) == 1:  # frequent, and np.quantile has a fixed overhead of about 0.1 ms
        return values[0].copy()
    has_weight = weights.any(0)
    if not has_weight.all():  # np.quantile rejects such a column, so weight its minimum
        weights = np.where(has_weight, weights, values == values.min(0))
    return np.quantile(values, 0.5, axis=0, weights=weights, method="inverted_cdf")


def find_nearby_pairs(
    points: Sequence[ArrayLike], boxes: Sequence[OrientedBox], max_distance_m: float
) -> Iterator[tuple[int, int, float]]:
    """Yield (point index, box index, distance) for each point within `max_distance_m` of a box."""
    from scipy.spatial import KDTree  # slow to import, and `ask` may not need it

    tree = KDTree(np.reshape(np.array(points, float), (-1, 3)))
    for box_index, box in enumerate(boxes):
        search_radius_m = np.linalg.norm(box.size) / 2 + max_distance_m
        point_indices = sorted(tree.query_ball_point(box.center, search_radius_m))
        distances_m = box.compute_distance(tree.data[point_indices])
        for point_index, distance_m in zip(point_indices, distances_m, strict=True):
            if distance_m <= max_distance_m:
                yield point_index, box_index, float(distance_m)
