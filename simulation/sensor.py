"""A noise model of a structured-light RGB-D camera, applied to noiseless renders."""

import numpy as np
from scipy import ndimage

from funscene.sim.camera import FOCAL_PX, RenderedImage, backproject_depth

# A Kinect v1: 580 px focal length, 75 mm baseline, disparity in eighths of a pixel.
FOCAL_TIMES_BASELINE = 580 * 0.075
DISPARITY_STEP_PX = 1 / 8
DISPARITY_NOISE_PX = 0.05
LATERAL_NOISE_PX = 0.45
DEPTH_RANGE_M = (0.35, 6.0)
MIN_INCIDENCE_COSINE = 0.16  # readings drop out beyond about 80 degrees from the surface normal
OCCLUSION_RADII_PX = (2, 4, 7, 11, 16, 22)


def simulate_depth_image(rendered: RenderedImage, rng: np.random.Generator) -> np.ndarray:
    """Return the depth of `rendered` as (H, W) uint16 millimeters, with 0 for no reading.

    Adds lateral and disparity noise from `rng`, quantizes the disparity, and drops readings behind
    occlusion edges, at grazing angles and outside `DEPTH_RANGE_M`.
    """
    shape = rendered.depth.shape
    lateral_noise = LATERAL_NOISE_PX * np.stack(
        [_sample_smooth_noise(shape, 2, rng) for _ in range(2)]
    )
    depth = ndimage.map_coordinates(
        rendered.depth, np.indices(shape) + lateral_noise, order=0, mode="nearest"
    )
    disparity = FOCAL_TIMES_BASELINE / depth + DISPARITY_NOISE_PX * _sample_smooth_noise(
        shape, 3, rng
    )
    measured_depth = FOCAL_TIMES_BASELINE / (
        np.round(disparity / DISPARITY_STEP_PX) * DISPARITY_STEP_PX
    )

    dropout_noise = _sample_smooth_noise(shape, 2, rng)
    is_behind_edge = depth - ndimage.minimum_filter(depth, 5) > 0.04 * depth
    is_grazing = (
        _compute_incidence_cosine(rendered.depth) < MIN_INCIDENCE_COSINE + 0.04 * dropout_noise
    )
    is_out_of_range = (depth < DEPTH_RANGE_M[0]) | (depth > DEPTH_RANGE_M[1])
    measured_depth[(is_behind_edge & (dropout_noise > -0.4)) | is_grazing | is_out_of_range] = 0
    return np.round(measured_depth * 1000).astype(np.uint16)


def simulate_color_image(
    rendered: RenderedImage, rng: np.random.Generator, blur_px: float = 0.45, noise_std: float = 1.5
) -> np.ndarray:
    """Return the color of `rendered` as (H, W, 3) uint8 RGB, with camera artifacts.

    Applies ambient occlusion, vignetting, a Gaussian blur whose sigma is `blur_px`, and Gaussian
    noise of `noise_std` 8-bit levels.
    """
    rows, columns = np.indices(rendered.depth.shape)
    radius_squared = (rows / rows.max() - 0.5) ** 2 + (columns / columns.max() - 0.5) ** 2
    gain = _compute_ambient_occlusion(rendered.depth) * (1 - 0.2 * radius_squared)
    color = ndimage.gaussian_filter(rendered.color * gain[..., None], (blur_px, blur_px, 0))
    color += rng.normal(0, noise_std, color.shape)
    return np.clip(np.round(color), 0, 255).astype(np.uint8)


def _sample_smooth_noise(
    shape: tuple[int, ...], sigma_px: float, rng: np.random.Generator
) -> np.ndarray:
    noise = ndimage.gaussian_filter(rng.standard_normal(shape, dtype=np.float32), sigma_px)
    return noise / noise.std()


def _compute_incidence_cosine(depth: np.ndarray) -> np.ndarray:
    points = backproject_depth(depth)
    normals = np.cross(np.gradient(points, axis=0), np.gradient(points, axis=1))
    lengths = np.linalg.norm(normals, axis=-1) * np.linalg.norm(points, axis=-1)
    return np.abs((normals * points).sum(axis=-1)) / np.maximum(lengths, 1e-12)


def _compute_ambient_occlusion(depth: np.ndarray) -> np.ndarray:
    """Return an (H, W) brightness gain by screen-space ambient occlusion (SSAO) on `depth`.

    It darkens concave edges, which OpenGL's ambient light leaves as bright as open surfaces.
    """
    margin = max(OCCLUSION_RADII_PX)
    inverse_depth = np.pad(1 / depth, margin, mode="reflect", reflect_type="odd")
    height, width = depth.shape
    occlusion = []
    for ring_index, radius in enumerate(OCCLUSION_RADII_PX):
        radius_m = radius * depth / FOCAL_PX
        for angle in (np.arange(4) + ring_index * 0.38) * np.pi / 4:
            row, column = round(radius * np.sin(angle)), round(radius * np.cos(angle))
            forward_sample = inverse_depth[margin + row :, margin + column :][:height, :width]
            backward_sample = inverse_depth[margin - row :, margin - column :][:height, :width]
            # Inverse depth is linear across a plane, so opposite neighbors cancel out on one.
            slope = (
                np.maximum(depth - 2 / np.maximum(forward_sample + backward_sample, 1e-3), 0)
                / radius_m
            )
            # Attenuate at large depth discontinuities, where the occluder is too far to shade.
            occlusion.append(np.minimum(slope, 1) / (1 + (slope * radius_m / 0.03) ** 2))
    return 1 - 0.6 * ndimage.gaussian_filter(np.mean(occlusion, axis=0), 0.8)
