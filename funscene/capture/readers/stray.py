"""Reader for Stray Scanner.

rgb.mp4, depth/N.png, confidence/N.png      N is the video frame index and the odometry row
odometry.csv                                named columns x y z qx qy qz qw; OpenCV axes
camera_matrix.csv                           3x3, for the video's size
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
    read_rows,
)
from funscene.capture.lens import Lens, read_lens
from funscene.capture.poses import Y_UP, quaternion_to_pose
from funscene.capture.tree import Folder
from funscene.capture.video import VideoReader
from funscene.scene.errors import FrameError
from funscene.scene.settings import CaptureOptions

LAYOUT = "stray-scanner"
POSE_COLUMNS = ["x", "y", "z", "qx", "qy", "qz", "qw"]
INTRINSICS_COLUMNS = ["fx", "fy", "cx", "cy"]


def recognises(directory: Folder) -> bool:
    """Match either CSV file."""
    return bool(directory.find_file("odometry.csv", "camera_matrix.csv"))


def read(directory: Folder, options: CaptureOptions) -> Capture:
    """Read one frame per odometry row, using the row's intrinsics if it has those columns."""
    odometry_file = directory.need_file("odometry.csv")
    with odometry_file.wrap_parse_errors("Stray Scanner's odometry"):
        first_row, *rows = read_rows(odometry_file)
        columns = [name.lower() for name in first_row]
        if not set(POSE_COLUMNS) <= set(columns):  # a file without a header has only the pose
            if len(first_row) != len(POSE_COLUMNS):
                raise ValueError(f"its first row does not name {', '.join(POSE_COLUMNS)}")
            columns = POSE_COLUMNS
            rows.insert(0, first_row)
    shared_lens: Lens | None = None
    if not set(INTRINSICS_COLUMNS) <= set(columns):
        shared_lens = read_lens(directory.need_file("camera_matrix.csv"))
    depth_files = by_stem(directory.need_folder("depth").files(DEPTH))
    confidence_directory = directory.folder("confidence")
    confidence_files = by_stem(confidence_directory.files(PICTURE)) if confidence_directory else {}
    video = VideoReader(directory.need_file("rgb.mp4", "rgb.mov"), len(rows))

    def create_frame(row_index: int) -> FrameSource:
        # Trailing columns may be empty, so the row can be shorter than the header.
        row = dict(zip(columns, map(float, rows[row_index]), strict=False))
        frame_index = int(row.get("frame", row_index))
        if not 0 <= frame_index < len(video):
            raise FrameError(f"the video has no frame {frame_index}")
        name = f"{frame_index:06d}"
        key = key_of(name)
        pose_values = [row[column] for column in POSE_COLUMNS]
        description = f"frame {frame_index} in {odometry_file.place}"
        return FrameSource(
            name,
            shared_lens or Lens.of([row[column] for column in INTRINSICS_COLUMNS]),
            quaternion_to_pose(pose_values[:3], pose_values[3:], description),
            partial(video.read_rgb, frame_index),
            partial(read_depth_m, paired(depth_files, key, f"frame {name}", "depth")),
            partial(read_confidence, confidence_files[key]) if key in confidence_files else None,
        )

    return Capture(*gather(range(len(rows)), create_frame), Y_UP)
