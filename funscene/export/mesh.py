"""Exports a colored mesh, by TSDF fusion of the capture's keyframes in Open3D."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from funscene.capture.capture import Capture
from funscene.capture.validation import CaptureReport, validate_capture
from funscene.export.cloud import is_truncated_ply
from funscene.export.export_data import ExportData
from funscene.memory.point_cloud import MAX_RANGE_M
from funscene.registration.open3d_loader import load_open3d
from funscene.scene.errors import CaptureError, RequestError
from funscene.scene.frame import Frame
from funscene.scene.geometry import compute_voxel_keys
from funscene.scene.progress import Progress
from funscene.store.scene_store import SceneSnapshot

VOXEL_M = 0.015
BLOCK_VOXELS = 8
TRUNCATION_VOXELS = 4.0  # On each side of a surface.
# A scan whose surface occupies more patches than this gets larger voxels, to bound the memory.
MAX_PATCHES = 8000
PATCH_M = 0.24
MIN_VOXEL_WEIGHT = 0.5  # Below one view, because much of a room is in only one keyframe.
MAX_SURFACE_DISTANCE_M = 0.05
MIN_SURFACE_OVERLAP = 0.5  # A fraction of the capture's surface. Its own scene has over 0.9.
MIN_OBSERVED_NODE_FRACTION = 0.3  # An imported graph may cover more than this capture does.


def write_mesh(data: ExportData, capture: Capture, path: Path, progress: Progress) -> None:
    """Write a PLY mesh in the export frame to `path`. `capture` must overlap the scene."""
    o3d = load_open3d()
    report = validate_capture(capture, progress)
    if report.problems:
        raise CaptureError("\n".join(report.problems))
    for warning in report.warnings:
        progress.report_message(warning)
    surface_points = _sample_surface_points(report)
    if len(surface_points) and not _is_capture_of_scene(data.snapshot, surface_points):
        raise RequestError(
            f"{capture.place} does not show this scene: their surfaces do not overlap. "
            "--capture must be the capture that the scene was built from."
        )
    patch_count = len(np.unique(compute_voxel_keys(surface_points, PATCH_M)))
    voxel_m = VOXEL_M * max(1, patch_count / MAX_PATCHES) ** 0.5
    # ScalableTSDFVolume is not an option: in Open3D 0.20 it stays empty for any input.
    grid = o3d.t.geometry.VoxelBlockGrid(
        ("tsdf", "weight", "color"), (o3d.core.float32,) * 3, (1, 1, 3), voxel_m, BLOCK_VOXELS
    )
    # Open3D fuses in float32, which is too coarse for map coordinates, so use a local origin.
    grid_to_world = np.eye(4)
    grid_to_world[:3, 3] = report.keyframes[0].source.camera.position
    for keyframe in progress.track_items(report.keyframes, "Fusing"):
        _integrate_frame(o3d, grid, keyframe.source.load_frame(), grid_to_world)
    mesh = None
    if grid.hashmap().size():
        mesh = grid.extract_triangle_mesh(MIN_VOXEL_WEIGHT).to_legacy()
    if mesh is None or not mesh.has_triangles():
        raise RequestError(f"{capture.place} has no surface within {MAX_RANGE_M} m of the camera.")
    mesh.compute_vertex_normals()
    mesh.transform(data.transform.matrix @ grid_to_world)
    if not o3d.io.write_triangle_mesh(str(path), mesh) or is_truncated_ply(path):
        raise OSError("Open3D wrote an incomplete file; the disk may be full")


def _integrate_frame(o3d: Any, grid: Any, frame: Frame, grid_to_world: np.ndarray) -> None:
    # Open3D allocates blocks from these pixels, and raises if none of them is in range.
    sampled_depth_m = frame.depth_m[:-3:4, :-3:4]
    if not ((sampled_depth_m > 0) & (sampled_depth_m < MAX_RANGE_M)).any():
        return
    depth = o3d.t.geometry.Image(np.array(frame.depth_m, np.float32, order="C"))
    color = o3d.t.geometry.Image(np.array(frame.rgb / np.float32(255), np.float32, order="C"))
    grid_to_camera = np.linalg.inv(np.linalg.inv(grid_to_world) @ frame.camera.camera_to_world)
    intrinsics = o3d.core.Tensor(np.array(frame.camera.intrinsics, float))
    extrinsics = o3d.core.Tensor(np.array(grid_to_camera, float))
    depth_scale = 1.0  # Depth is already in metres.
    parameters = intrinsics, extrinsics, depth_scale, MAX_RANGE_M, TRUNCATION_VOXELS
    blocks = grid.compute_unique_block_coordinates(depth, *parameters)
    grid.integrate(blocks, depth, color, *parameters)


def _sample_surface_points(report: CaptureReport) -> np.ndarray:
    """Return a sparse (N, 3) sample of the keyframes' points within `MAX_RANGE_M`."""
    samples = []
    for keyframe in report.keyframes:
        points, _, valid_mask = keyframe.view.compute_points_and_normals()
        samples.append(points[keyframe.view.depth_m[valid_mask] < MAX_RANGE_M])
    return np.concatenate(samples)


def _is_capture_of_scene(snapshot: SceneSnapshot, surface_points: np.ndarray) -> bool:
    """Compare `surface_points` with the scene's point cloud, or without one, with its nodes."""
    if len(snapshot.cloud):
        tree = KDTree(snapshot.cloud["xyz"], balanced_tree=False)
        distances, _ = tree.query(surface_points[::10], distance_upper_bound=MAX_SURFACE_DISTANCE_M)
        return bool(np.isfinite(distances).mean() >= MIN_SURFACE_OVERLAP)
    nodes = snapshot.graph.nodes
    if not nodes:
        return True
    distances, _ = KDTree(surface_points).query([node.center for node in nodes])
    radii = np.linalg.norm([node.size for node in nodes], axis=1) / 2
    return bool((distances < radii + MAX_SURFACE_DISTANCE_M).mean() >= MIN_OBSERVED_NODE_FRACTION)
