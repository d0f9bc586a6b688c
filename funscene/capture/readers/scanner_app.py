"""Reader for 3D Scanner App's "All Data" export.

`info.json` may contain a GPS location, and is never opened.

frame_N.jpg                     only for some frames
frame_N.json                    cameraPoseARFrame and intrinsics, row-major; OpenGL axes
depth_N.png, conf_N.png
"""

from functools import partial

from funscene.capture.capture import Capture, FrameSource, gather, paired
from funscene.capture.files import (
    by_stem,
    key_of,
    read_confidence,
    read_depth_m,
    read_json,
    read_rgb,
)
from funscene.capture.lens import Lens
from funscene.capture.poses import FLIP_AXES, Y_UP, validate_pose
from funscene.capture.tree import File, Folder
from funscene.scene.errors import CaptureError
from funscene.scene.settings import CaptureOptions

LAYOUT = "3d-scanner-app"


def recognises(directory: Folder) -> bool:
    """Match `frame_N.json` together with a colour or depth image."""
    has_camera = directory.has_file(r"frame_\d+\.json")
    return has_camera and directory.has_file(r"(frame_\d+\.jpe?g|depth_\d+\.png)")


def read(directory: Folder, options: CaptureOptions) -> Capture:
    """Read the frames in `directory` that have a colour image."""
    camera_files = by_stem(directory.files(r"frame_\d+\.json"), "frame")
    depth_files = by_stem(directory.files(r"depth_\d+\.png"), "depth")
    confidence_files = by_stem(directory.files(r"conf_\d+\.png"), "conf")
    if not depth_files:
        raise CaptureError(
            f'{directory.place} has no depth. Scan in a LiDAR mode, and export "All Data".'
        )

    def create_frame(color_file: File) -> FrameSource:
        key = key_of(color_file.name[len("frame") :])
        camera_file = paired(camera_files, key, color_file.place, "JSON")
        with camera_file.wrap_parse_errors("a camera"):
            fields = read_json(camera_file)
            lens = Lens.of(fields["intrinsics"])
            pose = validate_pose(fields["cameraPoseARFrame"], camera_file.place)
        return FrameSource(
            color_file.stem,
            lens,
            pose @ FLIP_AXES,
            partial(read_rgb, color_file),
            partial(read_depth_m, paired(depth_files, key, color_file.place, "depth")),
            partial(read_confidence, confidence_files[key]) if key in confidence_files else None,
        )

    color_files = directory.files(r"frame_\d+\.(jpe?g|png)")
    return Capture(*gather(color_files, create_frame), Y_UP, is_opengl=True)
