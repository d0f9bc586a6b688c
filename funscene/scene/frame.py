"""Pinhole cameras, projection and back-projection, and posed RGB-D frames.

Cameras use OpenCV's axes: x right, y down, z forward. Lengths are in metres.
"""

from dataclasses import dataclass, replace

import numpy as np

from funscene.scene.geometry import normalize_vectors


@dataclass(frozen=True)
class Camera:
    """A posed pinhole camera without distortion."""

    intrinsics: np.ndarray  # (3, 3); integer pixel coordinates are pixel centres
    camera_to_world: np.ndarray  # (4, 4)

    @property
    def position(self) -> np.ndarray:
        """The optical centre (3,) in world coordinates."""
        return self.camera_to_world[:3, 3]

    @property
    def rotation(self) -> np.ndarray:
        """The camera-to-world rotation matrix (3, 3)."""
        return self.camera_to_world[:3, :3]

    @property
    def focal_px(self) -> float:
        """The horizontal focal length in pixels."""
        return float(abs(self.intrinsics[0, 0]))

    def apply_quarter_turns(self, turn_count: int, size_wh: tuple[int, int]) -> Camera:
        """Return the camera of `np.rot90(image, turn_count)`, for an image of size `size_wh`."""
        if not turn_count:
            return self
        (fx, _, cx), (_, fy, cy), _ = self.intrinsics
        # One anticlockwise turn maps the pixel (x, y) to (y, width - 1 - x).
        intrinsics = np.array([[fy, 0, cy], [0, fx, size_wh[0] - 1 - cx], [0, 0, 1]])
        pose = self.camera_to_world[:, [1, 0, 2, 3]] * [1, -1, 1, 1]
        return Camera(intrinsics, pose).apply_quarter_turns(turn_count - 1, size_wh[::-1])

    def compute_rays(self, pixels_xy: np.ndarray) -> np.ndarray:
        """Return the world directions (..., 3) of `pixels_xy` (..., 2), scaled to unit depth."""
        pixel_to_world = self.rotation @ np.linalg.inv(self.intrinsics)
        return pixels_xy @ pixel_to_world[:, :2].T + pixel_to_world[:, 2]

    def backproject_pixels(self, pixels_xy: np.ndarray, depths_m: np.ndarray) -> np.ndarray:
        """Return the back-projection (..., 3) of `pixels_xy` (..., 2) into world coordinates.

        `depths_m` (...,) are measured along the camera's z axis.
        """
        return self.position + self.compute_rays(pixels_xy) * depths_m[..., None]

    def project_points(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the pixel coordinates (..., 2) and depths (...,) of world `points` (..., 3).

        A point behind the camera has a negative depth.
        """
        homogeneous = (points - self.position) @ self.rotation @ self.intrinsics.T
        return homogeneous[..., :2] / np.abs(homogeneous[..., 2:]).clip(1e-6), homogeneous[..., 2]


@dataclass(frozen=True)
class DepthView:
    """A depth map and its camera."""

    camera: Camera
    depth_m: np.ndarray  # (H, W), along the camera's z axis; 0 where invalid

    def subsample_pixels(self, stride: int) -> DepthView:
        """Return every `stride`-th row and column, with the intrinsics scaled to match."""
        intrinsics = np.diag([1 / stride, 1 / stride, 1]) @ self.camera.intrinsics
        camera = replace(self.camera, intrinsics=intrinsics)
        return DepthView(camera, self.depth_m[::stride, ::stride].copy())

    def apply_quarter_turns(self, turn_count: int) -> DepthView:
        """Rotate the depth map and its camera anticlockwise by `turn_count` times 90 degrees."""
        height, width = self.depth_m.shape
        depth_m = np.ascontiguousarray(np.rot90(self.depth_m, turn_count))
        return DepthView(self.camera.apply_quarter_turns(turn_count, (width, height)), depth_m)

    def compute_points_and_normals(
        self, baseline_px: int = 1
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return world points (N, 3), their unit normals (N, 3) and their pixel mask (H, W).

        Normals are central differences over `baseline_px` pixels on each side, oriented towards
        the camera. A pixel is omitted unless it and those four neighbours have valid depth.
        """
        height, width = self.depth_m.shape
        pixels = np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1)
        depths_m = np.where(self.depth_m > 0, self.depth_m, np.nan)
        points = self.camera.backproject_pixels(pixels, depths_m)
        offset = baseline_px
        padded = np.pad(points, ((offset, offset), (offset, offset), (0, 0)), mode="edge")
        tangents_x = padded[offset:-offset, 2 * offset :] - padded[offset:-offset, : -2 * offset]
        tangents_y = padded[2 * offset :, offset:-offset] - padded[: -2 * offset, offset:-offset]
        normals = np.cross(tangents_y, tangents_x)
        valid_mask = np.isfinite(normals).all(-1) & (self.depth_m > 0)
        points, normals = points[valid_mask], normalize_vectors(normals[valid_mask])
        signs = np.sign(((self.camera.position - points) * normals).sum(-1, keepdims=True))
        return points, normals * signs, valid_mask

    def sample_depths(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the depths (N,) of world `points` (N, 3), and the depths (N,) at their pixels.

        The second array is NaN for a point that projects outside the image.
        """
        pixels, point_depths = self.camera.project_points(points)
        max_xy = np.subtract(self.depth_m.shape[::-1], 0.5)
        is_in_image = (point_depths > 0) & ((pixels > -0.5) & (pixels < max_xy)).all(-1)
        x, y = np.rint(pixels[is_in_image]).astype(int).T
        measured_depths = np.full(len(points), np.nan)
        measured_depths[is_in_image] = self.depth_m[y, x]
        return point_depths, measured_depths


@dataclass(frozen=True)
class Frame(DepthView):
    """A posed RGB-D frame."""

    name: str
    rgb: np.ndarray  # (H, W, 3) uint8, registered to `depth_m`
