"""Reader for Replica, as rendered for iMAP and NICE-SLAM.

results/frameN.jpg, results/depthN.png, traj.txt    row N is a 4x4 camera-to-world, OpenCV axes
../cam_params.json                                  intrinsics, and depth units per metre
"""

from functools import partial
from typing import Any

from funscene.capture.capture import Capture, FrameSource, gather, paired
from funscene.capture.files import by_stem, key_of, read_depth_m, read_json, read_rgb, read_table
from funscene.capture.lens import Lens
from funscene.capture.poses import Z_UP, validate_pose
from funscene.capture.tree import File, Folder
from funscene.scene.errors import FrameError
from funscene.scene.settings import CaptureOptions

LAYOUT = "replica"
DEFAULT_CAMERA = {
    "w": 1200,
    "h": 680,
    "fx": 600,
    "fy": 600,
    "cx": 599.5,
    "cy": 339.5,
    "scale": 6553.5,
}


def recognises(directory: Folder) -> bool:
    """Match `results/`, if it contains frames or `traj.txt` is next to it."""
    if (image_directory := directory.folder("results")) is None:
        return False
    return bool(directory.find_file("traj.txt")) or image_directory.has_file(
        r"(frame|depth)\d+\.\w+"
    )


def read(directory: Folder, options: CaptureOptions) -> Capture:
    """Read `directory`, using `DEFAULT_CAMERA` if there is no `cam_params.json`."""
    trajectory_file = directory.need_file("traj.txt")
    pose_rows = read_table(trajectory_file, 16)
    image_directory = directory.need_folder("results")
    camera_file = directory.find_file("cam_params.json", "../cam_params.json")
    with (camera_file or trajectory_file).wrap_parse_errors("camera parameters"):
        fields: Any = read_json(camera_file) if camera_file else DEFAULT_CAMERA
        fields = fields.get("camera", fields)
        lens = Lens.of(
            [fields[name] for name in ("fx", "fy", "cx", "cy")], (fields["w"], fields["h"])
        )
        if not 1 <= (units_per_m := float(fields["scale"])) < 1e6:
            raise ValueError(f"its scale is {units_per_m}, outside [1, 1e6)")
    depth_files = by_stem(image_directory.files(r"depth\d+\.png"), "depth")

    def create_frame(color_file: File) -> FrameSource:
        digits = color_file.stem[len("frame") :]
        if (index := int(digits)) >= len(pose_rows):
            raise FrameError(f"{color_file.place} has no row in {trajectory_file.name}")
        depth_file = paired(depth_files, key_of(digits), color_file.place, "depth")
        return FrameSource(
            color_file.stem,
            lens,
            validate_pose(pose_rows[index], f"row {index} of {trajectory_file.place}"),
            partial(read_rgb, color_file),
            partial(read_depth_m, depth_file, units_per_m),
        )

    return Capture(*gather(image_directory.files(r"frame\d+\.(jpe?g|png)"), create_frame), Z_UP)
