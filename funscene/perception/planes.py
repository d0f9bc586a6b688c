"""RANSAC fitting of vertical planes to noisy depth, and intersection of pixel rays with them."""

from dataclasses import dataclass

import numpy as np

from funscene.scene.frame import Camera
from funscene.scene.geometry import compute_facing_axes, normalize_vectors

RANSAC_HYPOTHESIS_COUNT = 64
MIN_PLANE_POINTS = 12
# Below a grazing angle of 10 degrees, an error of one pixel spans too much of the plane.
MIN_RAY_INCIDENCE_COSINE = 0.17


@dataclass(frozen=True)
class Plane:
    """A vertical plane in world coordinates."""

    axes: np.ndarray  # (3, 3); the columns are right, up and out (the normal)
    offset: float  # the plane's coordinate along its normal, in metres
    inlier_fraction: float  # of the points that it was fitted to

    def compute_signed_distances(self, points: np.ndarray) -> np.ndarray:
        """Return the distance in metres of each of `points` (..., 3); positive in front."""
        return points @ self.axes[:, 2] - self.offset


def estimate_depth_noise_m(range_m: float) -> float:
    """Return the typical error of a consumer depth sensor, which is quadratic in `range_m`."""
    return 0.005 + 0.003 * range_m**2


def fit_vertical_plane(
    points: np.ndarray, up: np.ndarray, camera_position: np.ndarray
) -> Plane | None:
    """Fit the dominant vertical plane to `points` (N, 3); its normal faces `camera_position`.

    Projected along the unit vector `up`, the plane is a line. That line is found by seeded RANSAC
    with a truncated quadratic score (MSAC), and refined twice by PCA of the inliers. Returns None
    if there are fewer than `MIN_PLANE_POINTS` inliers, or if they have no vertical extent.
    """
    if len(points) < MIN_PLANE_POINTS:
        return None
    range_m = float(np.median(np.linalg.norm(points - camera_position, axis=1)))
    tolerance_m = estimate_depth_noise_m(range_m)
    centroid = points.mean(0)
    heights = (points - centroid) @ up
    projected = points - centroid - np.outer(heights, up)

    rng = np.random.default_rng(0)
    starts, ends = projected[rng.integers(len(projected), size=(2, RANSAC_HYPOTHESIS_COUNT))]
    normals = normalize_vectors(np.cross(ends - starts, up))
    residuals = np.abs(projected @ normals.T - (starts * normals).sum(1)) / tolerance_m
    # A hypothesis from two coincident points has a zero normal, and scores 0.
    scores = (1 - residuals**2).clip(0).sum(0) * normals.any(1)
    is_inlier = residuals[:, scores.argmax()] < 1

    for _ in range(2):
        if is_inlier.sum() < MIN_PLANE_POINTS:
            return None
        inlier_mean = projected[is_inlier].mean(0)
        line_direction = np.linalg.eigh(np.cov(projected[is_inlier].T))[1][:, -1]
        normal = np.cross(line_direction, up)
        is_inlier = np.abs((projected - inlier_mean) @ normal) < tolerance_m
    if heights[is_inlier].std() < tolerance_m / 3:
        return None  # the inliers are a strip of a horizontal surface, such as a table top
    normal *= 1 if (camera_position - centroid - inlier_mean) @ normal > 0 else -1
    axes = compute_facing_axes(normal, up)
    return Plane(axes, float((centroid + inlier_mean) @ axes[:, 2]), float(is_inlier.mean()))


def intersect_rays_with_plane(
    camera: Camera, pixels_xy: np.ndarray, plane: Plane
) -> np.ndarray | None:
    """Return the (N, 3) world points at which the rays of `pixels_xy` (N, 2) intersect `plane`.

    Returns None if any ray points away from the plane or meets it at a grazing angle.
    """
    rays = normalize_vectors(camera.compute_rays(pixels_xy))
    incidence_cosines = -rays @ plane.axes[:, 2]
    if incidence_cosines.min() < MIN_RAY_INCIDENCE_COSINE:
        return None
    ranges_m = plane.compute_signed_distances(camera.position) / incidence_cosines
    return camera.position + rays * ranges_m[:, None]


def compute_enclosed_rectangle(
    camera: Camera, box_xyxy: np.ndarray, plane: Plane, fill: float = 1
) -> np.ndarray | None:
    """Return the upright rectangle on `plane` whose 2D bounding box is `box_xyxy`.

    The result is (2, 2): the lower and upper bounds, in metres, along the plane's right and up
    axes. It is None if `intersect_rays_with_plane` fails for a corner of the box.

    In an oblique view, a rectangle's bounding box is larger than the rectangle. Each of the box's
    four edges touches one corner of the rectangle, which gives four linear equations. `fill`
    interpolates between that solution (1) and the rectangle whose edge midpoints lie on the
    box's edges (0).
    """
    x0, y0, x1, y1 = box_xyxy - 0.5  # from pixel edges to pixel centers
    corners_xy = np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1]])
    corners_xyz = intersect_rays_with_plane(camera, corners_xy, plane)
    if corners_xyz is None:
        return None
    corners = corners_xyz @ plane.axes[:, :2]
    next_corners = np.roll(corners, -1, 0)
    midpoints = (corners + next_corners) / 2
    edge_normals = normalize_vectors((next_corners - corners) @ [[0, -1], [1, 0]])
    edge_normals *= np.sign(((midpoints - corners.mean(0)) * edge_normals).sum(1, keepdims=True))
    coefficients = np.c_[edge_normals.clip(max=0), edge_normals.clip(min=0)]
    # The equations are ill-conditioned near a camera roll of 45 degrees, so they only correct an
    # initial estimate, by ridge regression.
    initial = np.r_[midpoints.min(0), midpoints.max(0)]
    residuals = (edge_normals * midpoints).sum(1) - coefficients @ initial
    correction = np.linalg.solve(
        coefficients.T @ coefficients + 0.02 * np.eye(4), coefficients.T @ residuals
    )
    bounds = (initial + fill * correction).reshape(2, 2)
    half_size = np.maximum(bounds[1] - bounds[0], 0.15 * (initial[2:] - initial[:2])) / 2
    return bounds.mean(0) + np.outer([-1, 1], half_size)
