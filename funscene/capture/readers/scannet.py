"""Reader for the output of ScanNet's exporter.

color/N.jpg, depth/N.png, pose/N.txt                    camera-to-world, OpenCV axes
intrinsic/intrinsic_color.txt, intrinsic_depth.txt      4x4
"""

from dataclasses import replace
from functools import partial

import numpy as np

from funscene.capture.capture import Capture, FrameSource, gather, paired
from funscene.capture.files import DEPTH, PICTURE, by_stem, key_of, read_depth_m, read_rgb
from funscene.capture.lens import Lens, read_lens
from funscene.capture.poses import Z_UP, read_pose
from funscene.capture.tree import File, Folder
from funscene.scene.settings import CaptureOptions

LAYOUT = "scannet"
COLOR_INTRINSICS_PATH = "intrinsic/intrinsic_color.txt"
DEPTH_INTRINSICS_PATH = "intrinsic/intrinsic_depth.txt"
# The exporter can resize the images, but leaves the intrinsics at the sensor's resolution.
SENSOR_SIZES = [(1296, 968), (640, 480)]


def recognises(directory: Folder) -> bool:
    """Match either intrinsics file."""
    return bool(directory.find_file(COLOR_INTRINSICS_PATH, DEPTH_INTRINSICS_PATH))


def read(directory: Folder, options: CaptureOptions) -> Capture:
    """Read one frame per colour image in `directory`. The depth intrinsics are optional."""
    lens = _read_sensor_lens(directory.need_file(COLOR_INTRINSICS_PATH))
    depth_intrinsics_file = directory.find_file(DEPTH_INTRINSICS_PATH)
    depth_lens = _read_sensor_lens(depth_intrinsics_file) if depth_intrinsics_file else None
    depth_files = by_stem(directory.need_folder("depth").files(DEPTH))
    pose_files = by_stem(directory.need_folder("pose").files(r".*\.txt"))

    def create_frame(color_file: File) -> FrameSource:
        key = key_of(color_file.name)
        return FrameSource(
            color_file.stem,
            lens,
            read_pose(paired(pose_files, key, color_file.place, "pose")),
            partial(read_rgb, color_file),
            partial(read_depth_m, paired(depth_files, key, color_file.place, "depth")),
            depth_lens=depth_lens,
        )

    return Capture(*gather(directory.need_folder("color").files(PICTURE), create_frame), Z_UP)


def _read_sensor_lens(file: File) -> Lens:
    """Read intrinsics, inferring which of `SENSOR_SIZES` they are for from the principal point."""
    lens = read_lens(file)
    for size_wh in SENSOR_SIZES:
        if np.abs(np.divide((lens.cx, lens.cy), size_wh) - 0.5).max() < 0.03:
            return replace(lens, size_wh=size_wh)
    return lens
