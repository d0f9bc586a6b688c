"""A ray-cast room of flat-colored boxes, and a detector that finds them by color.

Together they exercise the whole pipeline except the neural networks, with exact ground truth.
"""

import cv2
import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.spatial.transform import Rotation

from funscene.models.detector import LazyModel
from funscene.models.presets import PerceptionModels
from funscene.scene.detections import Detections
from funscene.scene.frame import Camera, Frame

WIDTH, HEIGHT = 320, 240
INTRINSICS = np.array([[260, 0, 159.5], [0, 260, 119.5], [0, 0, 1.0]])
COLORS = {
    "handle": (200, 200, 200),
    "cabinet door": (170, 20, 20),
    "light switch": (250, 250, 250),
    "lamp": (240, 220, 40),
    "television": (10, 10, 30),
    "window": (150, 200, 255),
    None: (120, 130, 110),
}
# By name: the label, center and size in metres. +Z is up, and the panels face -Y.
BOXES = {
    "floor": (None, (0, 0, -0.05), (6, 6, 0.1)),
    "back wall": (None, (0, 2.05, 1.5), (6, 0.1, 3)),
    "left wall": (None, (-1.65, 0, 1.5), (0.1, 6, 3)),
    "carcass": (None, (0, 1.76, 0.45), (1.1, 0.48, 0.9)),
    "door": ("cabinet door", (-0.27, 1.51, 0.48), (0.48, 0.02, 0.72)),
    "door handle": ("handle", (-0.1, 1.47, 0.7), (0.025, 0.02, 0.16)),
    **{
        f"drawer {index}": ("cabinet door", (0.27, 1.51, 0.79 - 0.12 * index), (0.48, 0.02, 0.1))
        for index in range(3)
    },
    **{
        f"drawer {index} handle": ("handle", (0.27, 1.47, 0.79 - 0.12 * index), (0.16, 0.02, 0.025))
        for index in range(3)
    },
    "switch": ("light switch", (0.8, 1.997, 1.15), (0.08, 0.006, 0.12)),
    "lamp": ("lamp", (-0.3, 1.8, 1.08), (0.2, 0.2, 0.36)),
}
# The saved poses are in a tilted world frame, with an offset as large as map coordinates.
ROOM_TO_WORLD = np.eye(4)
ROOM_TO_WORLD[:3, :3] = Rotation.from_rotvec([0.9, -0.5, 0.4]).as_matrix()
ROOM_TO_WORLD[:3, 3] = 5e5, -5e6, 50


def transform_to_world(point):
    """Return the (3,) room `point` in the world frame of the saved poses."""
    return ROOM_TO_WORLD[:3, :3] @ point + ROOM_TO_WORLD[:3, 3]


def look_at(position, target, roll=0.0):
    """Return the (4, 4) camera-to-room pose at `position` facing `target`; `roll` is in radians."""
    forward = np.subtract(target, position) / np.linalg.norm(np.subtract(target, position))
    right = np.cross(forward, [0, 0, 1])
    right /= np.linalg.norm(right)
    pose = np.eye(4)
    pose[:3, :3] = (
        np.c_[right, np.cross(forward, right), forward] @ Rotation.from_euler("z", roll).as_matrix()
    )
    pose[:3, 3] = position
    return pose


def render_frame(pose, boxes=BOXES, name="frame"):
    """Ray-cast `boxes` from the (4, 4) `pose`, with the slab method. Empty pixels have depth 0."""
    camera = Camera(INTRINSICS, pose)
    pixels = np.stack(np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT)), -1)
    rays = camera.compute_rays(pixels) + 1e-12
    depth_m = np.full((HEIGHT, WIDTH), np.inf)
    rgb = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    for label, center, size in boxes.values():
        low_depths, high_depths = (
            (np.add(center, np.multiply(size, side)) - camera.position) / rays
            for side in (-0.5, 0.5)
        )
        entry_depth = np.minimum(low_depths, high_depths).max(-1)
        exit_depth = np.maximum(low_depths, high_depths).min(-1)
        is_hit = (entry_depth < exit_depth) & (entry_depth > 0) & (entry_depth < depth_m)
        depth_m[is_hit] = entry_depth[is_hit]
        rgb[is_hit] = COLORS[label]
    return Frame(camera, np.where(np.isfinite(depth_m), depth_m, 0), name, rgb)


def create_camera_path(frame_count=12):
    """Return `frame_count` poses that pass the cabinet from left to right."""
    return [
        look_at((x, 0.1 + 0.2 * x**2, 1.15), (0.1 + 0.3 * x, 1.6, 0.7), roll=0.05 * np.sin(5 * x))
        for x in np.linspace(-0.8, 0.9, frame_count)
    ]


def write_capture(directory, boxes=BOXES, drift_m=None, missing_depth_fractions=None):
    """Write a 7-Scenes capture of `boxes` to `directory`, and return `directory`.

    `drift_m` (3,) adds a second pass whose saved positions have that error.
    `missing_depth_fractions` maps a label to the fraction of its pixels that have no depth.
    """
    directory.mkdir(parents=True)
    np.savetxt(directory / "camera-intrinsics.txt", INTRINSICS)
    rng = np.random.default_rng(0)
    first_pass = create_camera_path()
    second_pass = create_camera_path(7)[::-1] if drift_m else []
    for index, pose in enumerate(first_pass + second_pass):
        frame = render_frame(pose, boxes)
        if index >= len(first_pass):
            pose[:3, 3] += drift_m
        for label, fraction in (missing_depth_fractions or {}).items():
            has_label = (frame.rgb == COLORS[label]).all(-1)
            frame.depth_m[has_label & (rng.random((HEIGHT, WIDTH)) < fraction)] = 0
        stem = directory / f"frame-{index:06d}"
        Image.fromarray(frame.rgb).save(f"{stem}.color.png")
        Image.fromarray(np.rint(frame.depth_m * 1000).astype(np.uint16)).save(f"{stem}.depth.png")
        np.savetxt(f"{stem}.pose.txt", ROOM_TO_WORLD @ pose)
    return directory


class ColorDetector:
    """Detects each connected region within `tolerance` of a label's color, and logs its calls."""

    def __init__(self, tolerance=0):
        self.tolerance = tolerance
        self.calls = []

    def detect(self, image_rgb, queries=()):
        self.calls.append((image_rgb.shape, list(queries)))
        boxes = []
        labels = []
        for label, color in COLORS.items():
            if label is None:
                continue
            components, _ = ndimage.label(self._compute_color_mask(image_rgb, color))
            for rows, columns in ndimage.find_objects(components):
                boxes.append([columns.start, rows.start, columns.stop, rows.stop])
                labels.append(label)
        return Detections.from_arrays(boxes, [0.8] * len(boxes), labels)

    def _compute_color_mask(self, rgb, color):
        low, high = (np.clip(np.add(color, sign * self.tolerance), 0, 255) for sign in (-1, 1))
        return cv2.inRange(np.ascontiguousarray(rgb), low, high) > 0


def wrap_detector(detector, **options):
    """Return `PerceptionModels` with only `detector`. `options` are fields of `LazyModel`."""
    model = LazyModel("colours", type(detector).__name__, lambda: detector, **options)
    return PerceptionModels([model])
