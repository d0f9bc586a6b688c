"""A coarse point cloud of the whole scene, for queries about the surfaces near an instance."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from funscene.capture.frame_sampling import FrameSample
from funscene.scene.geometry import OrientedBox, compute_voxel_keys

VOXEL_SIZE_M = 0.03


class ScenePointCloud:
    """The voxel-downsampled points and normals of `frame_samples`, built on the first query."""

    def __init__(self, frame_samples: Sequence[FrameSample]) -> None:
        self._frame_samples = frame_samples

    @cached_property
    def _tree_and_normals(self) -> tuple[KDTree, np.ndarray]:
        clouds = [sample.view.compute_points_and_normals() for sample in self._frame_samples]
        points = np.concatenate([frame_points for frame_points, _, _ in clouds])
        normals = np.concatenate([frame_normals for _, frame_normals, _ in clouds])
        _, indices = np.unique(compute_voxel_keys(points, VOXEL_SIZE_M), return_index=True)
        return KDTree(points[indices]), normals[indices]

    def query_neighborhood(
        self, center: np.ndarray, axes: np.ndarray, radius_m: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the (N, 3) points within `radius_m` of `center`, and their (N, 3) normals.

        Both are in the local frame whose origin is `center` and whose basis is the columns of
        `axes`.
        """
        tree, normals = self._tree_and_normals
        indices = tree.query_ball_point(center, radius_m, return_sorted=True)
        return (tree.data[indices] - center) @ axes, normals[indices] @ axes

    def has_support_surface(self, box: OrientedBox) -> bool:
        """Whether a surface, such as a shelf or a wall, lies 0.1 to 0.2 m under or beside `box`."""
        radius_m = np.linalg.norm(box.size) / 2 + 0.25
        points, _ = self.query_neighborhood(box.center, box.axes, radius_m)
        distances_m = (np.abs(points) - box.size / 2).max(1)
        is_below_top = points[:, 1] < box.size[1] / 2 - 0.05
        return bool(((distances_m > 0.1) & (distances_m < 0.2) & is_below_top).sum() >= 10)
