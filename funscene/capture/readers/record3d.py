"""Reader for Record3D: an `.r3d` archive, or the EXR + JPG export.

metadata                        poses as qx qy qz qw x y z, OpenGL axes; K in column-major order
rgbd/N.jpg, N.depth, N.conf     LZFSE float32 metres and uint8 confidence
or metadata.json, rgb/N.jpg, depth/N.exr
"""

from functools import partial

import numpy as np

from funscene.capture.capture import Capture, FrameSource, gather, paired
from funscene.capture.files import (
    by_stem,
    convert_depth_to_meters,
    key_of,
    read_depth_m,
    read_json,
    read_rgb,
    validate_image_size,
)
from funscene.capture.lens import Lens
from funscene.capture.poses import FLIP_AXES, Y_UP, quaternion_to_pose
from funscene.capture.tree import File, Folder
from funscene.scene.errors import CaptureError, FrameError
from funscene.scene.settings import CaptureOptions

LAYOUT = "record3d"
MAX_COMPRESSED_BYTES = 2**24
IDENTITY_POSE = [0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0]


def recognises(directory: Folder) -> bool:
    """Match `rgbd/`, or `metadata.json` with `rgb/` and without pose files."""
    is_exr_export = (
        directory.find_file("metadata.json")
        and directory.folder("rgb")
        and not directory.folder("pose", "poses")
    )
    return bool(directory.folder("rgbd") or is_exr_export)


def read(directory: Folder, options: CaptureOptions) -> Capture:
    """Read `directory`, transforming its poses by `initPose` into the gravity-aligned frame."""
    metadata_file = directory.need_file("metadata", "metadata.json")
    with metadata_file.wrap_parse_errors("Record3D's metadata"):
        fields = read_json(metadata_file)
        size_wh = int(fields["w"]), int(fields["h"])
        pose_rows = list(fields["poses"])
        default_lens = Lens.of(np.reshape(fields["K"], (3, 3)).T, size_wh)
        frame_intrinsics = fields.get("perFrameIntrinsicCoeffs")
        initial_pose = _parse_pose(
            fields.get("initPose") or IDENTITY_POSE, f"initPose in {metadata_file.place}"
        )
    if len(pose_rows) > 1 and all(row == pose_rows[0] for row in pose_rows):
        raise CaptureError(
            f"{directory.place} has no poses: the front (Face ID) camera "
            "is not tracked. Record with LiDAR."
        )
    color_directory = directory.need_folder("rgbd", "rgb")
    depth_directory = directory.folder("rgbd") or directory.need_folder("depth")
    depth_files = by_stem(depth_directory.files(r"\d+\.(depth|exr)"))
    confidence_files = by_stem(color_directory.files(r"\d+\.conf"))
    aspect_ratio = size_wh[0] / size_wh[1]

    def create_frame(color_file: File) -> FrameSource:
        index = int(color_file.stem)
        key = key_of(color_file.name)
        if index >= len(pose_rows):
            raise FrameError(f"{color_file.place} has no pose in {metadata_file.name}")
        pose = _parse_pose(pose_rows[index], f"pose {index} in {metadata_file.place}")
        depth_file = paired(depth_files, key, color_file.place, "depth")
        confidence_file = confidence_files.get(key)
        return FrameSource(
            color_file.stem,
            Lens.of(frame_intrinsics[index], size_wh) if frame_intrinsics else default_lens,
            initial_pose @ pose @ FLIP_AXES,
            partial(read_rgb, color_file),
            partial(_read_depth_m, depth_file, aspect_ratio),
            partial(_read_lzfse, confidence_file, "u1", aspect_ratio) if confidence_file else None,
        )

    color_files = color_directory.files(r"\d+\.(jpe?g|png)")
    return Capture(*gather(color_files, create_frame), Y_UP, is_opengl=True)


def _parse_pose(row: list[float], description: str) -> np.ndarray:
    return quaternion_to_pose(row[4:], row[:4], description)


def _read_depth_m(file: File, aspect_ratio: float) -> np.ndarray:
    if file.suffix == ".exr":
        return read_depth_m(file)
    return convert_depth_to_meters(_read_lzfse(file, "<f4", aspect_ratio))


def _read_lzfse(file: File, dtype: str, aspect_ratio: float) -> np.ndarray:
    """Decompress an (H, W) array whose width / height is `aspect_ratio`."""
    import lzfse

    with file.wrap_parse_errors("LZFSE"):
        if len(data := file.read_bytes()) > MAX_COMPRESSED_BYTES:
            raise ValueError(f"it is over the limit of {MAX_COMPRESSED_BYTES >> 20} MB")
        try:
            values = np.frombuffer(lzfse.decompress(data), dtype)
        except lzfse.error as error:
            raise ValueError("it does not decompress") from error
        # Older metadata omits the depth resolution, but depth has the colour's aspect ratio.
        width = round((len(values) * aspect_ratio) ** 0.5)
        validate_image_size(width, len(values) // max(width, 1))
        return values.reshape(-1, width)
