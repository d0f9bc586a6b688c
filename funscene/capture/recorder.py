"""Writes frames from arrays to a capture in the plain layout."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from funscene.capture.capture import MAX_FRAMES
from funscene.capture.files import (
    INVALID_DEPTH_VALUE,
    MILLIMETERS_PER_M,
    convert_depth_to_meters,
    validate_image_size,
)
from funscene.capture.lens import Lens, get_image_size, validate_aspect_ratio
from funscene.capture.poses import validate_pose
from funscene.scene.errors import CaptureError, FrameError


class Recorder:
    """Appends frames to a new capture in the directory `folder`, which must be absent or empty."""

    def __init__(self, folder: str | Path) -> None:
        self.path = Path(folder).expanduser()
        self.frame_count = 0
        if self.path.exists() and (not self.path.is_dir() or any(self.path.iterdir())):
            raise CaptureError(f"{self.path} is not empty. Name a new directory to record into.")
        for name in ("color", "depth", "pose", "intrinsics"):
            (self.path / name).mkdir(parents=True)

    def add(
        self, rgb: ArrayLike, depth: ArrayLike, camera_to_world: ArrayLike, intrinsics: ArrayLike
    ) -> str:
        """Write one frame and return its name. An invalid frame raises and writes nothing.

        `rgb` is (H, W, 3) uint8. `depth` is float metres or integer millimetres, with the same
        field of view at any resolution. `camera_to_world` is (4, 4) with OpenCV's axes, and
        `intrinsics` is the (3, 3) camera matrix of `rgb`.
        """
        rgb, depth = np.asarray(rgb), np.squeeze(depth)
        if (
            rgb.dtype != np.uint8
            or rgb.shape[2:] != (3,)
            or depth.ndim != 2
            or depth.dtype.itemsize < 2
        ):
            raise FrameError(
                f"Expected (H, W, 3) uint8 colour and (H, W) depth of 16 bits or more, not "
                f"{rgb.shape} {rgb.dtype} and {depth.shape} {depth.dtype}."
            )
        if self.frame_count >= MAX_FRAMES:
            raise CaptureError(f"A recording has at most {MAX_FRAMES:,} frames.")
        try:
            for image in (rgb, depth):
                validate_image_size(*get_image_size(image))
            lens = Lens.of(intrinsics)
            pose = validate_pose(camera_to_world, "The pose")
        except ValueError as error:
            raise FrameError(
                f"The frame's size, pose or intrinsics are invalid: {error}."
            ) from error
        validate_aspect_ratio(get_image_size(rgb), get_image_size(depth), "Colour and depth")

        name = f"{self.frame_count:06d}"
        depth_mm = np.rint(convert_depth_to_meters(depth) * MILLIMETERS_PER_M)
        depth_mm = np.where(depth_mm < INVALID_DEPTH_VALUE, depth_mm, 0).astype(np.uint16)
        Image.fromarray(depth_mm).save(self.path / "depth" / f"{name}.png", compress_level=1)
        np.savetxt(self.path / "pose" / f"{name}.txt", pose)
        np.savetxt(self.path / "intrinsics" / f"{name}.txt", lens.matrix)
        # A concurrent build lists frames by colour image, so write that last and atomically.
        temporary_path = self.path / ".draft"
        Image.fromarray(rgb).save(temporary_path, "JPEG", quality=95, subsampling=0)
        temporary_path.replace(self.path / "color" / f"{name}.jpg")
        self.frame_count += 1
        return name
