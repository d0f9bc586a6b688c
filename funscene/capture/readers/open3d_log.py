"""Reader for Redwood and Open3D. Log entry k belongs to the k-th image of each directory.

image/ (or color/, rgb/), depth/        uint16 millimetres
*.log, here or in a subdirectory        three integers, then a 4x4 camera-to-world in OpenCV axes
"""

from functools import partial

from funscene.capture.capture import Capture, FrameSource, gather
from funscene.capture.files import DEPTH, PICTURE, read_depth_m, read_numbers, read_rgb
from funscene.capture.given import ASSUMED_INTRINSICS_WARNING, PRIMESENSE_LENS, given_lens
from funscene.capture.poses import validate_pose
from funscene.capture.tree import File, Folder
from funscene.scene.errors import CaptureError
from funscene.scene.settings import CaptureOptions

LAYOUT = "open3d"
COLOR_DIRECTORY_NAMES = ("image", "color", "rgb")
NUMBERS_PER_ENTRY = 3 + 16


def recognises(directory: Folder) -> bool:
    """Match colour images with a log, or `image/` with `depth/`, unless there are pose files."""
    if not directory.folder(*COLOR_DIRECTORY_NAMES) or directory.folder("pose", "poses"):
        return False
    return bool(_find_logs(directory) or (directory.folder("image") and directory.folder("depth")))


def read(directory: Folder, options: CaptureOptions) -> Capture:
    """Read `directory`, which must have equal numbers of poses, colour images and depth images."""
    log_files = _find_logs(directory)
    log_files = [file for file in log_files if file.name.lower() == "trajectory.log"] or log_files
    if len(log_files) != 1:
        log_list = ", ".join(file.place for file in log_files) or "no .log file, so no poses"
        raise CaptureError(
            f"{directory.place} needs one trajectory, and has {log_list}. "
            "Keep one, as trajectory.log."
        )
    (log_file,) = log_files
    numbers = read_numbers(log_file)
    color_files = directory.need_folder(*COLOR_DIRECTORY_NAMES).files(PICTURE)
    depth_files = directory.need_folder("depth").files(DEPTH)
    pose_count = len(numbers) / NUMBERS_PER_ENTRY
    if not pose_count == len(color_files) == len(depth_files):
        raise CaptureError(
            f"{log_file.place} has {pose_count:g} poses, for {len(color_files)} colour and "
            f"{len(depth_files)} depth images. They are paired by index, so the counts must agree."
        )
    entries = numbers.reshape(-1, NUMBERS_PER_ENTRY)
    lens = given_lens(options, directory)

    def create_frame(index: int) -> FrameSource:
        return FrameSource(
            color_files[index].stem,
            lens or PRIMESENSE_LENS,
            validate_pose(entries[index, 3:], f"entry {index} of {log_file.place}"),
            partial(read_rgb, color_files[index]),
            partial(read_depth_m, depth_files[index]),
        )

    warnings = [] if lens else [ASSUMED_INTRINSICS_WARNING]
    return Capture(*gather(range(len(color_files)), create_frame), warnings=warnings)


def _find_logs(directory: Folder) -> list[File]:
    """Return the `.log` files at most one level down; only those named "*traj*", if any is."""
    directories = [directory, *directory.list_subdirectories()]
    log_files = [file for parent in directories for file in parent.files(r".*\.log")]
    return [file for file in log_files if "traj" in file.name.lower()] or log_files
