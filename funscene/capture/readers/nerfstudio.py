"""Reader for nerfstudio's `transforms.json`, including the SplaTAM and NeRFCapture variants.

Poses are camera-to-world with OpenGL axes. Intrinsics are at the top level or in each frame.
The format's +Z is only nominally up, so up is estimated.
"""

from dataclasses import replace
from functools import partial
from typing import Any

from funscene.capture.capture import Capture, FrameSource, gather
from funscene.capture.files import MILLIMETERS_PER_M, read_depth_m, read_json, read_rgb
from funscene.capture.lens import Lens
from funscene.capture.poses import FLIP_AXES, validate_pose
from funscene.capture.tree import Folder, compute_natural_sort_key
from funscene.scene.errors import FrameError
from funscene.scene.settings import CaptureOptions

LAYOUT = "nerfstudio"
CAMERA_MODELS = ("OPENCV", "OPENCV_FISHEYE", "PINHOLE", "SIMPLE_PINHOLE")


def recognises(directory: Folder) -> bool:
    """Match `transforms.json`."""
    return bool(directory.find_file("transforms.json"))


def read(directory: Folder, options: CaptureOptions) -> Capture:
    """Read the frames that `transforms.json` lists. Those without depth are skipped."""
    transforms_file = directory.need_file("transforms.json")
    with transforms_file.wrap_parse_errors("nerfstudio's transforms"):
        defaults = read_json(transforms_file)
        entries = sorted(
            defaults.pop("frames"), key=lambda entry: compute_natural_sort_key(entry["file_path"])
        )
        units_per_m = 1 / float(defaults.get("integer_depth_scale", 1 / MILLIMETERS_PER_M))
        if (model := defaults.get("camera_model", "OPENCV")) not in CAMERA_MODELS:
            raise ValueError(f"its camera_model {model} is not one of {', '.join(CAMERA_MODELS)}")
    is_fisheye = model == "OPENCV_FISHEYE"
    distortion_keys = ("k1", "k2", "k3", "k4") if is_fisheye else ("k1", "k2", "p1", "p2", "k3")

    def create_frame(entry: dict[str, Any]) -> FrameSource:
        fields = defaults | entry
        color_path = entry["file_path"]
        if not (depth_path := entry.get("depth_file_path") or entry.get("depth_path")):
            raise FrameError(
                f"{color_path} has no depth: {transforms_file.name} names no depth_file_path"
            )
        color_file = directory.need_file(color_path, f"{color_path}.png", f"{color_path}.jpg")
        lens = Lens.of(
            [fields[key] for key in ("fl_x", "fl_y", "cx", "cy")], (fields["w"], fields["h"])
        )
        distortion = tuple(float(fields.get(key, 0)) for key in distortion_keys)
        return FrameSource(
            color_path.removeprefix("./").removesuffix(color_file.name[len(color_file.stem) :]),
            replace(lens, distortion=distortion, is_fisheye=is_fisheye),
            validate_pose(entry["transform_matrix"], f"the pose of {color_path}") @ FLIP_AXES,
            partial(read_rgb, color_file),
            partial(read_depth_m, directory.need_file(depth_path), units_per_m),
        )

    return Capture(*gather(entries, create_frame), is_opengl=True)
