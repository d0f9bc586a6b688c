"""Global point cloud registration: RANSAC on FPFH features, refined by point-to-plane ICP."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from funscene.registration.open3d_loader import load_open3d
from funscene.scene.errors import RequestError

COARSE_VOXEL_M = 0.08
FINE_VOXEL_M = 0.025
MAX_RANSAC_ATTEMPTS = 6
MIN_POINTS = 200
MAX_EXTENT_RATIO = 60  # A target this many times larger than the source is probably not in meters.
# Overlap is the inlier fraction of the smaller cloud. A floor and a wall give 0.4 with any room.
MIN_OVERLAP = 0.55
EARLY_STOP_OVERLAP = 0.9


def register_clouds(
    source_points: np.ndarray, target: str | Path | ArrayLike
) -> tuple[np.ndarray, float]:
    """Return the (4, 4) rigid transform from `source_points` to `target`, and the inlier RMSE.

    `source_points` is (N, 3). `target` is (M, 3), or a PLY, PCD or XYZ file. All lengths are in
    meters. Raises `RequestError` if the best overlap is below MIN_OVERLAP.
    """
    open3d = load_open3d()
    if len(source_points) < MIN_POINTS:
        raise RequestError("This scene has no points. Align it with a matrix or with point pairs.")
    target_points = _load_target_points(target)
    target_extent = _compute_robust_extent(target_points)
    if target_extent > MAX_EXTENT_RATIO * _compute_robust_extent(source_points):
        raise RequestError(
            f"The cloud is {target_extent:.0f} units across. Is it in metres? If so, crop it to "
            "the room."
        )
    # Both clouds are centered, because ICP loses accuracy far from the origin.
    source_center = np.median(source_points, 0)
    target_center = np.median(target_points, 0)
    clouds = [
        open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
        for points in (source_points - source_center, target_points - target_center)
    ]
    coarse_clouds = [_downsample_with_normals(cloud, COARSE_VOXEL_M) for cloud in clouds]
    fine_clouds = [_downsample_with_normals(cloud, FINE_VOXEL_M) for cloud in clouds]

    registration = open3d.pipelines.registration
    neighborhood = open3d.geometry.KDTreeSearchParamHybrid(6 * COARSE_VOXEL_M, 100)
    features = [registration.compute_fpfh_feature(cloud, neighborhood) for cloud in coarse_clouds]
    best_result = None
    best_overlap = 0.0
    for seed in range(MAX_RANSAC_ATTEMPTS):
        open3d.utility.random.seed(seed)
        result = registration.registration_ransac_based_on_feature_matching(
            *coarse_clouds,
            *features,
            mutual_filter=True,
            max_correspondence_distance=1.5 * COARSE_VOXEL_M,
            checkers=[
                registration.CorrespondenceCheckerBasedOnEdgeLength(0.9),
                registration.CorrespondenceCheckerBasedOnDistance(1.5 * COARSE_VOXEL_M),
            ],
        )
        for cloud_pair, voxel_m in ((coarse_clouds, COARSE_VOXEL_M), (fine_clouds, FINE_VOXEL_M)):
            estimator = registration.TransformationEstimationPointToPlane()
            result = registration.registration_icp(
                *cloud_pair, 2 * voxel_m, result.transformation, estimator
            )
        reverse_result = registration.evaluate_registration(
            *reversed(fine_clouds), 2 * FINE_VOXEL_M, np.linalg.inv(result.transformation)
        )
        if (overlap := max(result.fitness, reverse_result.fitness)) > best_overlap:
            best_result = result
            best_overlap = overlap
        if best_overlap > EARLY_STOP_OVERLAP:
            break
    if best_result is None or best_overlap < MIN_OVERLAP:
        raise RequestError(
            f"The clouds overlap by at most {best_overlap:.0%}, and the minimum is "
            f"{MIN_OVERLAP:.0%}, so nothing was stored. Is it this room, in metres? Otherwise use "
            "point pairs."
        )
    matrix = np.array(best_result.transformation)
    matrix[:3, 3] += target_center - matrix[:3, :3] @ source_center
    return matrix, round(best_result.inlier_rmse, 4)


def _load_target_points(target: str | Path | ArrayLike) -> np.ndarray:
    """Return the finite points of the file or array `target`, as (M, 3)."""
    if isinstance(target, str | Path):
        path = Path(target)
        path.stat()  # Raises for a missing file, which Open3D would read as an empty cloud.
        target = load_open3d().io.read_point_cloud(str(path), format=path.suffix[1:].lower()).points
    points = np.asarray(target, float).reshape(-1, 3)
    points = points[np.isfinite(points).all(1)]
    if len(points) < MIN_POINTS:
        raise RequestError(
            f"The cloud has {len(points)} readable points, and the minimum is {MIN_POINTS}. "
            "Pass a PLY, PCD or XYZ file."
        )
    return points


def _compute_robust_extent(points: np.ndarray) -> float:
    """Return the diagonal of the box between the 2nd and 98th percentiles of (N, 3) `points`."""
    lower, upper = np.quantile(points, [0.02, 0.98], axis=0)
    return float(np.linalg.norm(upper - lower))


def _downsample_with_normals(cloud: Any, voxel_m: float) -> Any:
    downsampled = cloud.voxel_down_sample(voxel_m)
    downsampled.estimate_normals(load_open3d().geometry.KDTreeSearchParamHybrid(3 * voxel_m, 30))
    # The cloud is centered on the origin, and the surfaces of a room face its center.
    downsampled.orient_normals_towards_camera_location()
    return downsampled
