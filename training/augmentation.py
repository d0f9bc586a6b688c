"""Random crops of photos, and degradations that make them resemble the frames of a scan."""

from collections import Counter
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from training.dataset import Annotation

LONG_SIDE_RANGE = (0.7, 2.5)  # a photo's long side after scaling, relative to the view's
MAX_UPSCALE = 3.0
MAX_ROLL_DEGREES = 20
MIN_VISIBLE_FRACTION = 0.35  # of a box's area; a box that is cropped further is ignored
MIN_BOX_SIDE = 2.5
PADDING_RGB = (114, 114, 114)


def sample_transform(
    image_wh: np.ndarray,
    view_wh: np.ndarray,
    annotations: Sequence[Annotation],
    long_side: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return a (2, 3) affine transform from photo to view coordinates.

    The view usually contains an annotated instance, with each category equally likely.
    """
    scale = min(long_side / image_wh.max(), MAX_UPSCALE)
    angle = np.radians(rng.triangular(-1, 0, 1) * MAX_ROLL_DEGREES) * (rng.random() < 0.55)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    stretch, shear = np.exp(rng.triangular(-0.25, 0, 0.25)), rng.normal(0, 0.06)
    linear = scale * rotation @ [[stretch * rng.choice([-1, 1]), 0], [shear, 1 / stretch]]
    centre = rng.uniform(0, image_wh)
    instances = [annotation for annotation in annotations if not annotation.is_ignored]
    if instances and rng.random() < 0.75:
        counts = Counter(instance.category for instance in instances)
        probabilities = [1 / counts[instance.category] / len(counts) for instance in instances]
        corners = np.reshape(
            instances[rng.choice(len(instances), p=probabilities)].box_xyxy, (2, 2)
        )
        centre = corners.mean(0) + rng.uniform(-0.4, 0.4, 2) * view_wh / scale
    margin = np.minimum(view_wh / scale, image_wh) / 2 * 0.92
    return np.c_[linear, view_wh / 2 - linear @ np.clip(centre, margin, image_wh - margin)]


def warp_image(
    pyramid: Sequence[np.ndarray], transform: np.ndarray, size: np.ndarray
) -> np.ndarray:
    """Apply `transform` to `pyramid[0]`, or to the half-size `pyramid[1]` if it would alias."""
    linear, shift = transform[:, :2], transform[:, 2]
    image = pyramid[0]
    if abs(np.linalg.det(linear)) < 0.6**2:
        image = pyramid[1]
        linear = linear * np.divide(pyramid[0].shape[1::-1], image.shape[1::-1])
    matrix = np.c_[linear, shift + linear @ [0.5, 0.5] - 0.5]  # OpenCV indexes pixel centres
    return cv2.warpAffine(image, matrix, size.tolist(), borderValue=PADDING_RGB)


def warp_annotations(
    annotations: Sequence[Annotation], transform: np.ndarray, region_xyxy: np.ndarray
) -> list[Annotation]:
    """Apply `transform` to `annotations`, and clip them to `region_xyxy` of the view."""
    boxes = np.reshape([annotation.box_xyxy for annotation in annotations], (-1, 4))
    linear = transform[:, :2]
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2 @ linear.T + transform[:, 2]
    radii = (boxes[:, 2:] - boxes[:, :2]) / 2
    # The mean of the rotated rectangle's bounds and those of its inscribed ellipse.
    radii = (radii @ np.abs(linear).T + np.sqrt(radii**2 @ (linear**2).T)) / 2
    low, high = region_xyxy.reshape(2, 2)
    warped = np.c_[(centres - radii).clip(low, high), (centres + radii).clip(low, high)]
    sides = warped[:, 2:] - warped[:, :2]
    is_visible = sides.prod(1) > MIN_VISIBLE_FRACTION * 4 * radii.prod(1)
    is_visible |= sides.min(1) > (high - low).max() / 6
    return [
        Annotation(annotation.category, tuple(box), annotation.is_ignored or not visible)
        for annotation, box, visible, side in zip(
            annotations, warped, is_visible, sides.min(1), strict=True
        )
        if side > MIN_BOX_SIDE
    ]


def degrade_image(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Simulate motion blur, a low-resolution sensor, defocus, noise, sharpening and JPEG."""
    size = np.array(image.shape[1::-1])
    # 800 / 256 = 3.1 is the upscaling of an ARKitScenes frame.
    factor = np.exp(rng.uniform(0.1, 1.2) * rng.uniform(0.5, 1)) if rng.random() < 0.7 else 1.0
    if factor > 1:
        image = cv2.GaussianBlur(image, (0, 0), 0.33 * factor)
        image = cv2.resize(image, (size / factor).astype(int).tolist())
    if rng.random() < 0.35:
        kernel = np.zeros((13, 13), np.float32)
        x, y = np.round(rng.uniform(-6, 6, 2) * rng.uniform(0.3, 1) / factor).astype(int).tolist()
        cv2.line(kernel, (6 - x, 6 - y), (6 + x, 6 + y), (1.0,))
        radius = max(abs(x), abs(y))
        kernel = kernel[6 - radius : 7 + radius, 6 - radius : 7 + radius]
        image = cv2.filter2D(image, -1, kernel / kernel.sum())
    if rng.random() < 0.15:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 1.8) / factor**0.5)
    if rng.random() < 0.35:
        noise = rng.integers(0, 256, image.shape, np.uint8)
        amplitude = rng.uniform(0.01, 0.07)
        image = cv2.addWeighted(image, 1, noise, amplitude, -127.5 * amplitude)
    if rng.random() < 0.15:
        amount = rng.uniform(0.3, 1.2)
        image = cv2.addWeighted(image, 1 + amount, cv2.GaussianBlur(image, (5, 5), 0), -amount, 0)
    if rng.random() < 0.5:
        quality = int(rng.integers(45, 96))
        _, encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])
        image = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
    return cv2.resize(image, size.tolist(), interpolation=cv2.INTER_CUBIC) if factor > 1 else image


def jitter_colors(images_rgb: Tensor) -> Tensor:
    """Randomize the hue, saturation, gamma and exposure of (B, H, W, 3) images in 0..255."""
    batch_size, device = len(images_rgb), images_rgb.device

    def sample_uniform(low: float, high: float, channel_count: int = 1) -> Tensor:
        return torch.empty(batch_size, 1, 1, channel_count, device=device).uniform_(low, high)

    images = images_rgb / 255
    permuted = images.roll(int(torch.randint(1, 3, ())), 3)
    images = torch.where(sample_uniform(0, 1) < 0.12, permuted, images)
    gray = images.mean(3, keepdim=True)
    images = torch.lerp(gray, images, sample_uniform(0.45, 1.4)).clamp(0, 1)
    gain = sample_uniform(0.55, 1.3) * sample_uniform(0.9, 1.1, 3)
    images = images ** sample_uniform(-0.35, 0.45).exp() * gain + sample_uniform(-0.04, 0.08)
    return images.clamp(0, 1) * 255
