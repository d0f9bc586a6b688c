"""A top-down plot of the camera trajectory over the capture's points."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from funscene.capture.frame_sampling import sample_uniformly
from funscene.capture.validation import CaptureReport

MAX_SIDE_PX = 1000
MIN_SIDE_PX = 420
MARGIN_PX = 60
MAX_FRAMES = 40
MAX_RANGE_M = 5
# Points more than this above the highest camera are omitted: a ceiling would occlude the room.
MAX_HEIGHT_ABOVE_CAMERA_M = 0.5
PATH_COLOR = (217, 100, 0)
START_COLOR = (11, 128, 72)
END_COLOR = (194, 43, 43)


def draw_camera_path(report: CaptureReport) -> Image.Image:
    """Return an orthographic top view of the capture in `report`, with its camera trajectory."""
    axes = report.manhattan_frame.axes  # Axis 1 is up.
    camera_positions = np.array([source.pose[:3, 3] for source in report.capture.frames]) @ axes
    points, colors = _backproject_frame_samples(report, axes)
    # Painter's algorithm: higher points are drawn later.
    order = points[:, 1].argsort()
    order = order[points[order, 1] < camera_positions[:, 1].max() + MAX_HEIGHT_ABOVE_CAMERA_M]

    floor_coordinates = np.vstack([points[order], camera_positions])[:, [0, 2]]
    px_per_m = (MAX_SIDE_PX - 2 * MARGIN_PX) / max(np.ptp(floor_coordinates, axis=0).max(), 1)
    offsets_m = floor_coordinates - floor_coordinates.min(0)
    pixels = np.rint(offsets_m * px_per_m + MARGIN_PX).astype(int)
    point_pixels = pixels[: len(order)]
    path_pixels = [tuple(pixel) for pixel in pixels[len(order) :].tolist()]

    width, height = np.maximum(pixels.max(0) + MARGIN_PX, MIN_SIDE_PX)
    canvas = np.full((height, width, 3), 250, np.uint8)
    for pixel_offset in ((0, 0), (1, 0), (0, 1), (1, 1)):
        x, y = (point_pixels + pixel_offset).T
        canvas[y, x] = colors[order]
    image = Image.fromarray(canvas)
    draw = ImageDraw.Draw(image)
    font = ImageFont.load_default(16)
    draw.line(path_pixels, "white", 6)
    draw.line(path_pixels, PATH_COLOR, 3)
    draw.circle(path_pixels[-1], 7, END_COLOR, "white", 2)
    draw.circle(path_pixels[0], 7, START_COLOR, "white", 2)
    title = f"{len(path_pixels)} frames from above: green at the start, red at the end"
    draw.text((16, 12), title, "black", font)
    draw.line([(16, height - 16), (16 + px_per_m, height - 16)], "black", 2)
    draw.text((16, height - 38), "1 m", "black", font)
    return image


def _backproject_frame_samples(
    report: CaptureReport, axes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return (N, 3) points along `axes` and their (N, 3) colors, from up to MAX_FRAMES frames."""
    points = []
    colors = []
    for source in sample_uniformly([sample.source for sample in report.frame_samples], MAX_FRAMES):
        stride = max(1, max(source.size_wh) // 200)
        view = source.load_depth_view(stride)
        y, x = np.nonzero((view.depth_m > 0) & (view.depth_m < MAX_RANGE_M))
        points.append(view.camera.backproject_pixels(np.c_[x, y], view.depth_m[y, x]) @ axes)
        rgb = source.load_rgb()
        height, width = rgb.shape[:2]
        colors.append(rgb[(y * stride).clip(0, height - 1), (x * stride).clip(0, width - 1)])
    return np.concatenate(points), np.concatenate(colors)
