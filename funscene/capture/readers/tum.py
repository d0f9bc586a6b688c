"""Reader for TUM RGB-D. Colour, depth and poses are not synchronized.

rgb.txt, depth.txt      seconds and a path; depth has 5,000 units per metre
groundtruth.txt         seconds, x y z, qx qy qz qw; camera-to-world, OpenCV axes
"""

import re
from functools import partial

import numpy as np

from funscene.capture.capture import Capture, FrameSource, gather
from funscene.capture.files import read_depth_m, read_rgb, read_rows, read_table
from funscene.capture.given import ASSUMED_INTRINSICS_WARNING, PRIMESENSE_LENS, given_lens
from funscene.capture.lens import Lens
from funscene.capture.poses import Z_UP, Trajectory, find_nearest_timestamp
from funscene.capture.tree import File, Folder
from funscene.scene.settings import CaptureOptions

LAYOUT = "tum"
DEPTH_UNITS_PER_M = 5000
FREIBURG_LENSES = {
    "1": Lens(517.3, 516.5, 318.6, 255.3, (640, 480), (0.2624, -0.9531, -0.0054, 0.0026, 1.1633)),
    "2": Lens(520.9, 521.0, 325.1, 249.7, (640, 480), (0.2312, -0.7849, -0.0033, -0.0001, 0.9172)),
    "3": Lens(535.4, 539.2, 320.1, 247.6, (640, 480)),
}


def recognises(directory: Folder) -> bool:
    """Match `rgb.txt`, or `groundtruth.txt` together with `rgb/`."""
    return bool(
        directory.find_file("rgb.txt")
        or (directory.find_file("groundtruth.txt") and directory.folder("rgb"))
    )


def read(directory: Folder, options: CaptureOptions) -> Capture:
    """Associate each colour image with the nearest depth image and an interpolated pose."""
    trajectory_file = directory.need_file("groundtruth.txt")
    rows = read_table(trajectory_file, 8)
    trajectory = Trajectory(rows[:, 0], rows[:, 1:4], rows[:, 4:], trajectory_file.place)
    depth_entries = _read_image_list(directory.need_file("depth.txt"))
    depth_times_s = np.array([time_s for time_s, _ in depth_entries])
    lens = given_lens(options, directory) or _find_freiburg_lens(directory)

    def create_frame(color_entry: tuple[float, str]) -> FrameSource:
        time_s, color_path = color_entry
        color_file = directory.need_file(color_path)
        _, depth_path = depth_entries[find_nearest_timestamp(depth_times_s, time_s, "depth")]
        depth_file = directory.need_file(depth_path)
        return FrameSource(
            color_file.stem,
            lens or PRIMESENSE_LENS,
            trajectory.interpolate_pose(time_s),
            partial(read_rgb, color_file),
            partial(read_depth_m, depth_file, DEPTH_UNITS_PER_M),
        )

    color_entries = _read_image_list(directory.need_file("rgb.txt"))
    warnings = [] if lens else [ASSUMED_INTRINSICS_WARNING]
    return Capture(*gather(color_entries, create_frame), Z_UP, warnings=warnings)


def _read_image_list(file: File) -> list[tuple[float, str]]:
    """Return (timestamp in seconds, relative path) for each row, sorted by timestamp."""
    with file.wrap_parse_errors("a list of timestamps and images"):
        return sorted((float(row[0]), " ".join(row[1:])) for row in read_rows(file))


def _find_freiburg_lens(directory: Folder) -> Lens | None:
    """Return the intrinsics of the camera in the name of `directory` or its parent, as in "fr3"."""
    camera_numbers = re.findall(
        r"(?i)(?<![a-z])(?:fr|freiburg)[_-]?([123])", f"{directory.parent.name}/{directory.name}"
    )
    return FREIBURG_LENSES[camera_numbers[-1]] if camera_numbers else None
