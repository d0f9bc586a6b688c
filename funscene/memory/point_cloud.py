"""The scene's colored point cloud, and its PLY file.

A point cloud is a (N,) structured array of POINT_DTYPE.
"""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from plyfile import PlyData, PlyElement, PlyParseError

from funscene.scene.frame import Frame
from funscene.scene.geometry import compute_voxel_keys

VOXEL_M = 0.012
MAX_RANGE_M = 4.5  # At greater depths, sensor noise scatters points far from their surface.
SAMPLES_PER_LONG_SIDE = 214  # Pixels sampled along the longer side of a frame.
MIN_FRAMES_PER_MERGE = 16
POINT_DTYPE = np.dtype([("xyz", "<f8", 3), ("normal", "<f4", 3), ("rgb", "u1", 3), ("node", "<i4")])
# The memory layout of POINT_DTYPE with one field per PLY property, so that conversion is a view.
PLY_VERTEX_DTYPE = np.dtype(
    [(name, "<f8") for name in ("x", "y", "z")]
    + [(name, "<f4") for name in ("nx", "ny", "nz")]
    + [(name, "u1") for name in ("red", "green", "blue")]
    + [("node", "<i4")]
)
# `read_cloud` identifies the file by this comment, so stored scenes depend on its exact text.
PLY_COMMENT = "node is N on the points of the node nN, and 0 on the rest of the room"


def create_points(xyz: np.ndarray, normal: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    """Return a point cloud whose `node` field is 0.

    `xyz` is (N, 3), in meters. `normal` (unit vectors) and `rgb` (0 to 255) broadcast to (N, 3).
    """
    points = np.zeros(len(xyz), POINT_DTYPE)
    points["xyz"] = xyz
    points["normal"] = normal
    points["rgb"] = rgb
    return points


def voxel_downsample_cloud(points: np.ndarray, voxel_m: float) -> np.ndarray:
    """Return the first of `points` in each cubic voxel with a side of `voxel_m` meters."""
    _, first_indices = np.unique(compute_voxel_keys(points["xyz"], voxel_m), return_index=True)
    return points[first_indices]


def build_scene_cloud(frames: Iterable[Frame]) -> np.ndarray:
    """Return the back-projection of `frames` as one point cloud, with one point per voxel.

    Each voxel keeps the point that was measured at the smallest depth.
    """
    # Entry 0 of both lists is the merged cloud. The others are frames that are not yet merged.
    clouds = [np.zeros(0, POINT_DTYPE)]
    cloud_depths_m = [np.zeros(0)]

    def merge_clouds() -> None:
        points = np.concatenate(clouds)
        depths_m = np.concatenate(cloud_depths_m)
        order = depths_m.argsort(kind="stable")
        sorted_keys = compute_voxel_keys(points["xyz"], VOXEL_M)[order]
        selected_indices = order[np.unique(sorted_keys, return_index=True)[1]]
        clouds[:] = [points[selected_indices]]
        cloud_depths_m[:] = [depths_m[selected_indices]]

    for frame in frames:
        stride = max(1, round(max(frame.depth_m.shape) / SAMPLES_PER_LONG_SIDE))
        view = frame.subsample_pixels(stride)
        xyz, normals, valid_mask = view.compute_points_and_normals(baseline_px=2)
        rgb = frame.rgb[::stride, ::stride][valid_mask]
        frame_depths_m = view.depth_m[valid_mask]
        is_in_range = frame_depths_m < MAX_RANGE_M
        clouds.append(create_points(xyz, normals, rgb)[is_in_range])
        cloud_depths_m.append(frame_depths_m[is_in_range])
        # Merging only when new points outnumber merged ones keeps the total sort time near linear.
        if len(clouds) > MIN_FRAMES_PER_MERGE and sum(map(len, clouds[1:])) > len(clouds[0]):
            merge_clouds()
    merge_clouds()
    return clouds[0]


def write_cloud(path: Path, points: np.ndarray) -> None:
    """Write the point cloud `points` to `path` as binary little-endian PLY."""
    vertices = np.ascontiguousarray(points).view(PLY_VERTEX_DTYPE)
    _create_ply([PlyElement.describe(vertices, "vertex")]).write(path)


def read_cloud(path: Path) -> np.ndarray:
    """Return the read-only point cloud in `path`.

    It is empty if the file is damaged, or was not written by `write_cloud`.
    """
    empty_cloud = np.zeros(0, POINT_DTYPE)
    signature = _create_ply([]).header.removesuffix("end_header").encode()
    with path.open("rb") as file:
        # Checked first, because plyfile takes minutes to parse a large ASCII file or mesh.
        if file.read(len(signature)) != signature:
            return empty_cloud
        file.seek(0)
        try:
            vertices = PlyData.read(file, mmap="r")["vertex"].data
        except PlyParseError, KeyError, ValueError, OverflowError:
            return empty_cloud
        has_undeclared_vertices = len(file.read(POINT_DTYPE.itemsize)) == POINT_DTYPE.itemsize
    if vertices.dtype != PLY_VERTEX_DTYPE or has_undeclared_vertices:
        return empty_cloud
    # Copied out of the memory map, so that the file can be replaced while the cloud is in use.
    return np.frombuffer(vertices.tobytes(), POINT_DTYPE)


def _create_ply(elements: list[PlyElement]) -> PlyData:
    return PlyData(elements, byte_order="<", comments=[PLY_COMMENT])
