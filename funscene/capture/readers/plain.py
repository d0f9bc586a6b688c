"""Reader for funscene's own layout, which `funscene.Recorder` writes. See docs/captures.md.

This module is also the template for third-party readers. A reader defines `LAYOUT`, `recognises`
and `read`, as `funscene.capture.capture.Reader` specifies.
"""

from functools import partial

from funscene.capture.capture import Capture, FrameSource, gather, paired
from funscene.capture.files import (
    DEPTH,
    PICTURE,
    by_stem,
    key_of,
    read_confidence,
    read_depth_m,
    read_rgb,
)
from funscene.capture.given import given_lens
from funscene.capture.lens import read_lens
from funscene.capture.poses import read_pose
from funscene.capture.tree import File, Folder
from funscene.scene.errors import CaptureError
from funscene.scene.settings import CaptureOptions

LAYOUT = "plain"
COLOR_DIRECTORY_NAMES = ("color", "colour", "rgb")
POSE_DIRECTORY_NAMES = ("pose", "poses")


def recognises(directory: Folder) -> bool:
    """Match two of the three required subdirectories, so that `read` can name a missing one."""
    required_names = (COLOR_DIRECTORY_NAMES, ("depth",), POSE_DIRECTORY_NAMES)
    return sum(bool(directory.folder(*names)) for names in required_names) >= 2


def read(directory: Folder, options: CaptureOptions) -> Capture:
    """Read one frame per colour image in `directory`, matching its other files by name."""
    # List the colour images first: a concurrent `Recorder` writes each after its other files.
    color_files = directory.need_folder(*COLOR_DIRECTORY_NAMES).files(PICTURE)
    depth_files = by_stem(directory.need_folder("depth").files(DEPTH))
    pose_files = by_stem(directory.need_folder(*POSE_DIRECTORY_NAMES).files(r".*\.txt"))
    intrinsics_files = _index_optional_files(directory.folder("intrinsics"))
    confidence_files = _index_optional_files(directory.folder("confidence"))
    default_lens = given_lens(options, directory)
    if default_lens is None and not intrinsics_files:
        raise CaptureError(
            f"{directory.place} has no intrinsics.txt. Add it, or pass --intrinsics FX,FY,CX,CY."
        )

    def create_frame(color_file: File) -> FrameSource:
        name = color_file.stem
        key = key_of(color_file.name)
        if default_lens and key not in intrinsics_files:
            lens = default_lens
        else:
            lens = read_lens(paired(intrinsics_files, key, name, "intrinsics"))
        return FrameSource(
            name,
            lens,
            read_pose(paired(pose_files, key, name, "pose")),
            partial(read_rgb, color_file),
            partial(read_depth_m, paired(depth_files, key, name, "depth")),
            partial(read_confidence, confidence_files[key]) if key in confidence_files else None,
        )

    frames, error_messages = gather(color_files, create_frame)
    return Capture(frames, error_messages)


def _index_optional_files(directory: Folder | None) -> dict[object, File]:
    return by_stem(directory.files()) if directory else {}
