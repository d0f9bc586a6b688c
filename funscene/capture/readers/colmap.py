"""Reader for FunGraph3D: a metric COLMAP text model with colour and depth images.

cameras.txt     id, model, width, height, parameters
images.txt      id, qw qx qy qz, tx ty tz (world-to-camera), camera, name; then a line of keypoints
rgb/NAME.jpg, depth/NAME.png
"""

import re
from dataclasses import replace
from functools import partial

import numpy as np

from funscene.capture.capture import Capture, FrameSource, gather, paired
from funscene.capture.files import (
    DEPTH,
    PICTURE,
    by_stem,
    key_of,
    read_depth_m,
    read_rgb,
    read_rows,
)
from funscene.capture.lens import Lens
from funscene.capture.poses import quaternion_to_pose
from funscene.capture.tree import File, Folder
from funscene.scene.errors import FrameError
from funscene.scene.settings import CaptureOptions

LAYOUT = "colmap"
MODEL_PATH_PREFIXES = ("", "colmap/", "sparse/", "sparse/0/")
CAMERAS_PATHS = [f"{prefix}cameras.txt" for prefix in MODEL_PATH_PREFIXES]
IMAGES_PATHS = [f"{prefix}images.txt" for prefix in MODEL_PATH_PREFIXES]
SINGLE_FOCAL_MODELS = ("SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL")
CAMERA_MODELS = (*SINGLE_FOCAL_MODELS, "PINHOLE", "OPENCV", "FULL_OPENCV", "OPENCV_FISHEYE")


def recognises(directory: Folder) -> bool:
    """Match `images.txt` together with a colour directory."""
    return bool(directory.find_file(*IMAGES_PATHS) and directory.folder("rgb", "images"))


def read(directory: Folder, options: CaptureOptions) -> Capture:
    """Read the images in `directory` that are registered in the model. Others are not frames."""
    cameras_file = directory.need_file(*CAMERAS_PATHS)
    images_file = directory.need_file(*IMAGES_PATHS)
    with cameras_file.wrap_parse_errors("COLMAP's cameras"):
        lenses_by_id = {row[0]: _parse_camera(row) for row in read_rows(cameras_file)}
    # A keypoint line may be empty or absent, but never ends in an image name.
    image_rows = {
        key_of(" ".join(row[9:]).rpartition("/")[2]): row
        for row in read_rows(images_file)
        if len(row) > 9 and re.fullmatch(PICTURE, row[-1].lower())
    }
    depth_files = by_stem(directory.need_folder("depth").files(DEPTH))

    def create_frame(color_file: File) -> FrameSource:
        key = key_of(color_file.name)
        row = image_rows[key]
        qw, qx, qy, qz, *translation = map(float, row[1:8])
        world_to_camera = quaternion_to_pose(
            translation, [qx, qy, qz, qw], f"the pose of {color_file.name}"
        )
        depth_file = paired(depth_files, key, color_file.place, "depth")
        return FrameSource(
            color_file.stem,
            lenses_by_id[row[8]],
            np.linalg.inv(world_to_camera),
            partial(read_rgb, color_file),
            partial(read_depth_m, depth_file),
        )

    color_files = directory.need_folder("rgb", "images").files(PICTURE)
    registered_files = [file for file in color_files if key_of(file.name) in image_rows]
    if not registered_files:
        raise FrameError(f"{images_file.place} has a pose for none of the images")
    return Capture(*gather(registered_files, create_frame))


def _parse_camera(row: list[str]) -> Lens:
    if (model := row[1]) not in CAMERA_MODELS:
        raise ValueError(f"the camera model {model} is not supported")
    parameters = [float(field) for field in row[4:]]
    if model in SINGLE_FOCAL_MODELS:
        parameters = parameters[:1] + parameters  # fx = fy
    distortion = parameters[4:] + [0.0] * (8 - len(parameters))  # at least 4 coefficients
    return replace(
        Lens.of(parameters[:4], (int(row[2]), int(row[3]))),
        distortion=tuple(distortion),
        is_fisheye=model == "OPENCV_FISHEYE",
    )
