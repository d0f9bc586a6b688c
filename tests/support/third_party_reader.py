"""A third-party reader, modelled on the first release of `funscene/capture/readers/plain.py`.

It imports and calls every name that the template used, with the same argument order. These are
the plug-in interface: if this file has to change, installed readers break.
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
from funscene.capture.lens import Lens, read_lens
from funscene.capture.poses import read_pose
from funscene.capture.tree import File, Folder
from funscene.scene.errors import CaptureError
from funscene.scene.settings import CaptureOptions

LAYOUT = "third-party"


def recognises(directory: Folder) -> bool:
    return bool(directory.folder("color", "rgb") and directory.folder("pose"))


def read(directory: Folder, options: CaptureOptions) -> Capture:
    color_files = directory.need_folder("color", "rgb").files(PICTURE)
    depth_files = by_stem(directory.need_folder("depth").files(DEPTH))
    pose_files = by_stem(directory.need_folder("pose").files(r".*\.txt"))
    intrinsics_files, confidence_files = (
        by_stem(subdirectory.files()) if subdirectory else {}
        for subdirectory in (directory.folder("intrinsics"), directory.folder("confidence"))
    )
    default_lens: Lens | None = given_lens(options, directory)
    if default_lens is None and not intrinsics_files:
        raise CaptureError(f"{directory.place} has no intrinsics.")

    def create_frame(color_file: File) -> FrameSource:
        name = color_file.stem
        key = key_of(color_file.name)
        return FrameSource(
            name,
            default_lens or read_lens(paired(intrinsics_files, key, name, "intrinsics")),
            read_pose(paired(pose_files, key, name, "pose")),
            partial(read_rgb, color_file),
            partial(read_depth_m, paired(depth_files, key, name, "depth")),
            partial(read_confidence, confidence_files[key]) if key in confidence_files else None,
        )

    return Capture(*gather(color_files, create_frame))
