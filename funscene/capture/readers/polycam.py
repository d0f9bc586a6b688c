"""Reader for Polycam's raw export. `location/` contains a street address, and is never opened.

keyframes/[corrected_]images/T.jpg, [corrected_]cameras/T.json      t_00 to t_23; OpenGL axes
keyframes/depth/T.png, confidence/T.png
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
    read_json,
    read_rgb,
)
from funscene.capture.lens import Lens
from funscene.capture.poses import FLIP_AXES, Y_UP, validate_pose
from funscene.capture.tree import File, Folder
from funscene.scene.settings import CaptureOptions

LAYOUT = "polycam"


def recognises(directory: Folder) -> bool:
    """Match the `keyframes` directory, which the search reaches from the export's root."""
    return bool(
        directory.folder("cameras", "corrected_cameras")
        and directory.folder("images", "corrected_images")
    )


def read(directory: Folder, options: CaptureOptions) -> Capture:
    """Read `directory`, using the corrected images and cameras if it has both."""
    corrected_directories = map(directory.folder, ("corrected_images", "corrected_cameras"))
    is_corrected = all(
        subdirectory and subdirectory.has_file(".*") for subdirectory in corrected_directories
    )
    prefix = "corrected_" if is_corrected else ""
    camera_files = by_stem(directory.need_folder(f"{prefix}cameras").files(r".*\.json"))
    depth_files = by_stem(directory.need_folder("depth").files(DEPTH))
    confidence_directory = directory.folder("confidence")
    confidence_files = by_stem(confidence_directory.files(PICTURE)) if confidence_directory else {}

    def create_frame(color_file: File) -> FrameSource:
        key = key_of(color_file.name)
        camera_file = paired(camera_files, key, color_file.place, "camera")
        with camera_file.wrap_parse_errors("a camera"):
            fields = read_json(camera_file)
            lens = Lens.of(
                [fields[name] for name in ("fx", "fy", "cx", "cy")],
                (fields["width"], fields["height"]),
            )
            pose_values = [fields[f"t_{row}{column}"] for row in range(3) for column in range(4)]
            pose = validate_pose(pose_values, camera_file.place)
        return FrameSource(
            color_file.stem,
            lens,
            pose @ FLIP_AXES,
            partial(read_rgb, color_file),
            partial(read_depth_m, paired(depth_files, key, color_file.place, "depth")),
            partial(read_confidence, confidence_files[key]) if key in confidence_files else None,
        )

    color_files = directory.need_folder(f"{prefix}images").files(PICTURE)
    return Capture(*gather(color_files, create_frame), Y_UP, is_opengl=True)
