"""Reader for ARKitScenes, and for SceneFun3D, which is derived from it.

COLOR/VIDEO_SECONDS.png, COLOR_intrinsics/VIDEO_SECONDS.pincam, DEPTH/VIDEO_SECONDS.png
*.traj      seconds, axis-angle, translation; world-to-camera, OpenCV axes
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from funscene.capture.capture import Capture, FrameSource, gather
from funscene.capture.files import read_confidence, read_depth_m, read_numbers, read_rgb, read_table
from funscene.capture.lens import Lens
from funscene.capture.poses import Z_UP, Trajectory, axis_angle_to_pose, find_nearest_timestamp
from funscene.capture.tree import File, Folder
from funscene.scene.errors import FrameError
from funscene.scene.settings import CaptureOptions


class _Stream(NamedTuple):
    """A colour directory, with the depth directory and the trajectory files that match it."""

    color_name: str
    depth_name: str
    trajectory_names: tuple[str, ...]


LAYOUT = "arkitscenes"
LOWRES_TRAJECTORY_NAMES = ("lowres_wide.traj", "lowres_poses.traj")
# In order of preference. The hires poses are in a different world frame from the others.
STREAMS = [
    _Stream("hires_wide", "hires_depth", ("hires_poses.traj",)),
    _Stream("wide", "highres_depth", LOWRES_TRAJECTORY_NAMES),
    _Stream("wide", "lowres_depth", LOWRES_TRAJECTORY_NAMES),
    _Stream("vga_wide", "lowres_depth", LOWRES_TRAJECTORY_NAMES),
    _Stream("lowres_wide", "lowres_depth", LOWRES_TRAJECTORY_NAMES),
]
TIMESTAMPED_FILE_PATTERN = r".*_\d+\.\d+\.(png|jpe?g|pincam)"
TIMESTAMP_TOLERANCE_S = 0.02


def recognises(directory: Folder) -> bool:
    """Match a colour directory of `STREAMS`. The generic name `wide` also needs a sibling."""
    if any(directory.folder(name) for name, _, _ in STREAMS if name != "wide"):
        return True
    return bool(directory.folder("wide") and directory.folder("wide_intrinsics", "highres_depth"))


def read(directory: Folder, options: CaptureOptions) -> Capture:
    """Read the first complete stream in `directory`, interpolating its trajectory."""
    present_streams = [stream for stream in STREAMS if directory.folder(stream.color_name)]
    complete_streams = [
        stream
        for stream in present_streams
        if directory.folder(stream.depth_name) and directory.find_file(*stream.trajectory_names)
    ]
    stream = (complete_streams or present_streams)[0]
    trajectory = _read_trajectory(directory.need_file(*stream.trajectory_names))
    depth_index = _TimestampIndex(directory.need_folder(stream.depth_name))
    pincam_index = _TimestampIndex(directory.need_folder(f"{stream.color_name}_intrinsics"))
    color_index = _TimestampIndex(directory.need_folder(stream.color_name))
    confidence_files: dict[str, File] = {}
    if stream.depth_name == "lowres_depth" and (subdirectory := directory.folder("confidence")):
        confidence_files = {file.stem: file for file in _TimestampIndex(subdirectory).files}

    def create_frame(color_file: File) -> FrameSource:
        time_s = _parse_timestamp_s(color_file)
        depth_file = depth_index.find_nearest_file(time_s, "depth")
        pincam_file = pincam_index.find_nearest_file(time_s, ".pincam")
        with pincam_file.wrap_parse_errors("intrinsics"):
            width, height, *intrinsics = read_numbers(pincam_file)
            lens = Lens.of(intrinsics, (width, height))
        confidence_file = confidence_files.get(depth_file.stem)
        return FrameSource(
            color_file.stem,
            lens,
            trajectory.interpolate_pose(time_s),
            partial(read_rgb, color_file),
            partial(read_depth_m, depth_file),
            partial(read_confidence, confidence_file) if confidence_file else None,
        )

    color_files = color_index.files
    if len(depth_index.files) < len(color_files) / 2:  # only some images have laser depth
        matches, _ = gather(
            depth_index.files,
            lambda file: color_index.find_nearest_file(_parse_timestamp_s(file), "colour"),
        )
        matched_files = set(matches)
        color_files = [file for file in color_files if file in matched_files]
    return Capture(*gather(color_files, create_frame), Z_UP)


def _read_trajectory(file: File) -> Trajectory:
    def parse_row(row: np.ndarray) -> tuple[float, np.ndarray]:
        return row[0], np.linalg.inv(axis_angle_to_pose(row[4:], row[1:4], file.place))

    timed_poses, _ = gather(read_table(file, 7), parse_row)
    if not timed_poses:
        raise FrameError(f"{file.place} has no poses")
    times_s, poses = zip(*timed_poses, strict=True)
    return Trajectory.from_poses(times_s, np.array(poses), file.place)


def _parse_timestamp_s(file: File) -> float:
    return float(file.stem.rpartition("_")[2])


class _TimestampIndex:
    """The files of a directory, sorted by the timestamps in their names."""

    def __init__(self, directory: Folder) -> None:
        self.files = sorted(directory.files(TIMESTAMPED_FILE_PATTERN), key=_parse_timestamp_s)
        self._times_s = np.array([_parse_timestamp_s(file) for file in self.files])

    def find_nearest_file(self, time_s: float, description: str) -> File:
        index = find_nearest_timestamp(self._times_s, time_s, description, TIMESTAMP_TOLERANCE_S)
        return self.files[index]
