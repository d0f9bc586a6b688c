"""Undistortion and depth registration, which map colour and depth to one pinhole camera."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from funscene.capture.lens import Lens, get_image_size


def resample_image(image: np.ndarray, source: Lens, target: Lens) -> np.ndarray:
    """Resample `image`, taken with `source`, to the undistorted `target` at the same pose.

    Colour (H, W, 3) is interpolated bilinearly. Depth (H, W) uses the nearest neighbour, so that
    foreground and background are never blended.
    """
    source = source.scale_to_size(get_image_size(image))
    is_depth = image.ndim == 2
    assert target.size_wh is not None
    if (
        not source.is_distorted
        and source.size_wh == target.size_wh
        and np.allclose(source.matrix, target.matrix)
    ):
        return image
    if is_depth and not source.is_distorted:
        width, height = target.size_wh
        source_x = (np.arange(width) - target.cx) * (source.fx / target.fx) + source.cx
        source_y = (np.arange(height) - target.cy) * (source.fy / target.fy) + source.cy
        # Indices outside the image are clipped to a one-pixel border of zeros.
        columns = np.floor(source_x + 0.5).astype(int) + 1
        rows = np.floor(source_y + 0.5).astype(int) + 1
        return np.pad(image, 1).take(rows, 0, mode="clip").take(columns, 1, mode="clip")
    import cv2

    interpolation = cv2.INTER_NEAREST if is_depth else cv2.INTER_LINEAR
    return cv2.remap(image, *_compute_undistortion_maps(source, target), interpolation)


def register_depth(
    depth_m: np.ndarray, depth_lens: Lens, depth_to_color: np.ndarray, color_lens: Lens
) -> tuple[np.ndarray, Lens]:
    """Reproject `depth_m` (H, W) into the colour camera with a z-buffer.

    `depth_to_color` (4, 4) is the extrinsic transform. Returns the depth map and its undistorted
    intrinsics, which have the field of view of `color_lens` but may have a lower resolution.
    """
    assert color_lens.size_wh is not None
    depth_lens = depth_lens.scale_to_size(get_image_size(depth_m))
    pinhole = _remove_distortion(depth_lens)
    depth_m = resample_image(depth_m, depth_lens, pinhole)
    # The output is slightly coarser than the input, so that forward warping leaves no holes.
    scale = min(1, 0.85 * pinhole.fx / color_lens.fx)
    width, height = (max(1, round(length * scale)) for length in color_lens.size_wh)
    output_lens = _remove_distortion(color_lens.scale_to_size((width, height)))
    y, x = np.nonzero(depth_m)
    points = np.c_[x, y, np.ones(len(x))] @ np.linalg.inv(pinhole.matrix).T * depth_m[y, x, None]
    projected = (points @ depth_to_color[:3, :3].T + depth_to_color[:3, 3]) @ output_lens.matrix.T
    projected = projected[projected[:, 2] > 0.01]
    x, y = np.rint(projected[:, :2] / projected[:, 2:]).astype(int).T
    is_inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    z_buffer = np.full(height * width, np.inf, np.float32)
    np.minimum.at(z_buffer, (y * width + x)[is_inside], projected[is_inside, 2].astype(np.float32))
    return np.nan_to_num(z_buffer, posinf=0).reshape(height, width), output_lens


def _remove_distortion(lens: Lens) -> Lens:
    return replace(lens, distortion=(), is_fisheye=False)


@lru_cache(maxsize=4)
def _compute_undistortion_maps(source: Lens, target: Lens) -> tuple[np.ndarray, np.ndarray]:
    """Return the x and y coordinates in `source` of each pixel of `target`, for `cv2.remap`."""
    import cv2

    model = cv2.fisheye if source.is_fisheye else cv2
    coefficients = np.array(source.distortion or (0.0,) * 4)
    assert target.size_wh is not None
    return model.initUndistortRectifyMap(
        source.matrix, coefficients, np.eye(3), target.matrix, target.size_wh, cv2.CV_32FC1
    )
