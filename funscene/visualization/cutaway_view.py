"""An orthographic cutaway view of a point cloud, in which back-face culling removes near walls."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image
from scipy.ndimage import maximum_filter

from funscene.memory.point_cloud import VOXEL_M
from funscene.scene.geometry import compute_facing_axes

ELEVATION_RAD = np.radians(27)
MARGIN_PX = 70
WHITE_BLEND_FRACTION = 0.25  # Lightens the cloud, so that overlays contrast with it.


@dataclass(frozen=True)
class CutawayView:
    """An orthographic camera that looks down by ELEVATION_RAD."""

    axes: np.ndarray  # (3, 3). Its columns point right, down and toward the viewer.
    origin: np.ndarray  # (2,): the image's top left corner along the first two axes, in meters.
    px_per_m: float
    size_wh: tuple[int, int]

    @classmethod
    def from_points(
        cls,
        points: np.ndarray,
        viewer_direction: np.ndarray,
        up: np.ndarray,
        max_size_wh: tuple[int, int],
    ) -> Self:
        """Return the largest view of the (N, 3) `points` that fits in `max_size_wh` pixels.

        `viewer_direction` is a horizontal vector toward the viewer, and `up` is a unit vector. The
        image has the full width, and only the height that the points need.
        """
        right, _, horizontal_axis = compute_facing_axes(viewer_direction, up).T
        view_axis = np.cos(ELEVATION_RAD) * horizontal_axis + np.sin(ELEVATION_RAD) * up
        axes = np.column_stack([right, np.cross(right, view_axis), view_axis])
        projected_m = points @ axes[:, :2]
        extent_m = np.ptp(projected_m, axis=0).clip(0.5)
        px_per_m = float(((np.array(max_size_wh) - 2 * MARGIN_PX) / extent_m).min())
        size_wh = max_size_wh[0], round(extent_m[1] * px_per_m) + 2 * MARGIN_PX
        origin = (projected_m.min(0) + projected_m.max(0) - np.array(size_wh) / px_per_m) / 2
        return cls(axes, origin, px_per_m, size_wh)

    def project_points(self, points: np.ndarray) -> np.ndarray:
        """Return the (..., 2) pixel coordinates of the (..., 3) world `points`."""
        return (points @ self.axes[:, :2] - self.origin) * self.px_per_m

    def render_cloud(self, cloud: np.ndarray, background: tuple[int, int, int]) -> Image.Image:
        """Render the (N,) POINT_DTYPE `cloud` by point splatting, on the RGB color `background`."""
        cloud = cloud[cloud["normal"] @ self.axes[:, 2] > -0.1]
        width, height = self.size_wh
        x, y = np.rint(self.project_points(cloud["xyz"])).astype(int).T
        is_in_image = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        cloud, x, y = cloud[is_in_image], x[is_in_image], y[is_in_image]
        # A z-buffer of depth ranks, in which 0 is the background. Dilating it enlarges the points.
        order = (cloud["xyz"] @ self.axes[:, 2]).argsort()
        ranks = np.zeros((height, width), np.int32)
        np.maximum.at(ranks, (y[order], x[order]), np.arange(1, len(order) + 1, dtype=np.int32))
        splat_size_px = int(np.clip(np.ceil(1.3 * VOXEL_M * self.px_per_m), 2, 9))
        ranks = maximum_filter(ranks, splat_size_px)
        colors = cloud["rgb"][order] * (1 - WHITE_BLEND_FRACTION) + 255 * WHITE_BLEND_FRACTION
        return Image.fromarray(np.vstack([background, colors]).astype(np.uint8)[ranks])
