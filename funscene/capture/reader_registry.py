"""The reader registry: locates the capture under a path, detects its format and opens it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from itertools import compress
from pathlib import Path

import numpy as np

from funscene.capture.capture import Capture, Reader
from funscene.capture.lens import Lens, get_image_size, has_same_aspect_ratio
from funscene.capture.overrides import apply_capture_overrides
from funscene.capture.tree import PARSE_ERRORS, Folder, open_tree
from funscene.scene.errors import CaptureError, FrameError
from funscene.scene.settings import CaptureOptions

# The first reader that matches a directory is used, so the least specific ones are last.
BUILT_IN_READERS = (
    "record3d", "stray", "scanner_app", "polycam", "ros", "arkitscenes", "scannetpp", "scannet",
    "scannet_sens", "replica", "tum", "seven_scenes", "nerfstudio", "colmap", "open3d_log", "plain",
)  # fmt: skip
MAX_SEARCH_DEPTH = 6  # directory levels between the user's path and a capture
MAX_DIRECTORIES_PER_LEVEL = 300
MIN_OUTLIER_DISTANCE_M = 2.0
IMAGE_SIZE_PROBE_COUNT = 20  # the approximate number of frames to try, until one is readable


@cache
def load_readers() -> list[Reader]:
    """Return the readers of the entry point group `funscene.readers`, then the built-in ones."""
    readers = []
    for entry_point in entry_points(group="funscene.readers"):
        try:
            readers.append(entry_point.load())
        except Exception as error:  # third-party code may raise any exception
            raise CaptureError(
                f"Cannot load the reader {entry_point.value}: {error}. Uninstall or fix it."
            ) from error
    return readers + [
        import_module(f"funscene.capture.readers.{name}") for name in BUILT_IN_READERS
    ]


def find_captures(root: Folder) -> Iterator[tuple[Reader, Folder]]:
    """Yield the outermost directories under `root` that a reader matches, breadth first."""
    directories = [root]
    for _ in range(MAX_SEARCH_DEPTH + 1):
        subdirectories = []
        for directory in directories[:MAX_DIRECTORIES_PER_LEVEL]:
            try:
                matches = (reader for reader in load_readers() if reader.recognises(directory))
                if reader := next(matches, None):
                    yield reader, directory
                else:
                    subdirectories += directory.list_subdirectories()
            except PermissionError:
                if directory is root:
                    raise
        directories = subdirectories


def open_capture(path: Path, options: CaptureOptions | None = None) -> Capture:
    """Open the capture in the directory, archive or file at `path`, and apply `options`.

    Decodes one colour image, for its size. Raises `CaptureError` unless `path` contains exactly
    one capture and that has a usable frame.
    """
    options = options or CaptureOptions()
    try:
        reader, directory = _find_single_capture(path)
        capture = replace(reader.read(directory, options), layout=reader.LAYOUT, place=str(path))
    except FrameError as error:
        raise CaptureError(
            f"{error}.\nCopy or export the scan again, with depth and camera poses."
        ) from error
    except OSError as error:
        raise CaptureError(
            f"Cannot read {error.filename or path}: {error.strerror or error}."
        ) from error
    except PARSE_ERRORS as error:
        raise CaptureError(f"{path} is damaged ({error}). Copy or export it again.") from error
    if not capture.frames:
        cause = (
            f"The first of {len(capture.skipped)} errors: {capture.skipped[0]}."
            if capture.skipped
            else "It has no colour images."
        )
        raise CaptureError(
            f"{path} has no frame with colour, depth and a usable pose. {cause}\n"
            "Export the scan again, with depth and camera poses."
        )
    return _scale_intrinsics(_remove_pose_outliers(apply_capture_overrides(capture, options)))


def _find_single_capture(path: Path) -> tuple[Reader, Folder]:
    root = open_tree(path)
    captures = list(find_captures(root))
    if len(captures) > 1:
        path_list = "".join(f"\n  {directory.place}" for _, directory in captures[:6])
        raise CaptureError(
            f"{path} contains {len(captures)} captures. Name one, or use funscene batch:{path_list}"
        )
    if captures:
        return captures[0]
    if archives := [file.path for file in root.files(r".*\.(zip|r3d)") if file.path]:
        if len(archives) == 1:
            return _find_single_capture(archives[0])
        raise CaptureError(
            f"{path} contains {len(archives)} archives. Name one, such as {archives[0]}."
        )
    layout_names = ", ".join(reader.LAYOUT for reader in load_readers())
    hint = ""
    if root.has_file(r".*\.(jpe?g|png|heic|mp4|mov|glb|obj|ply|usdz)"):
        hint = " Images, a video or a mesh are not enough: export the raw depth and poses too."
    raise CaptureError(
        f"{path} matches no layout that funscene supports.{hint} The supported layouts are: "
        f"{layout_names}.\ndocs/captures.md lists the files of each, and a plain layout for your "
        "own data."
    )


def _scale_intrinsics(capture: Capture) -> Capture:
    """Scale the intrinsics of all frames to the size of the first readable colour image."""
    errors = []
    for source in capture.frames[:: max(1, len(capture.frames) // IMAGE_SIZE_PROBE_COUNT)]:
        try:
            image_size = get_image_size(source.read_rgb())
            break
        except FrameError as error:
            errors.append(error)
    else:
        raise CaptureError(
            f"No frame of {capture.place} can be read. The first error: "
            f"{errors[0]}.\nCopy or export the scan again."
        )
    calibration_size = source.lens.size_wh
    if calibration_size and not has_same_aspect_ratio(calibration_size, image_size):
        raise CaptureError(
            f"The intrinsics are for {calibration_size[0]}x{calibration_size[1]} images, but "
            f"{source.name} is {image_size[0]}x{image_size[1]}. "
            "Pass the correct ones: --intrinsics FX,FY,CX,CY"
        )

    @cache
    def scale_lens(lens: Lens) -> Lens:
        # A frame that declares a different size from the probed frame retains that size.
        if lens.size_wh and lens.size_wh != calibration_size:
            return lens.scale_to_size(lens.size_wh)
        return lens.scale_to_size(image_size)

    frames = [replace(source, lens=scale_lens(source.lens)) for source in capture.frames]
    return replace(capture, frames=frames)


def _remove_pose_outliers(capture: Capture) -> Capture:
    """Skip each frame whose position is far from the median of its 5-frame window.

    Such a pose is a tracking failure, and would displace every detection in the frame.
    """
    positions = np.array([source.pose[:3, 3] for source in capture.frames])
    if len(positions) < 5:
        return capture
    median_step_m = np.median(np.linalg.norm(np.diff(positions, axis=0), axis=1))
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(positions, ((2, 2), (0, 0)), "reflect"), 5, 0
    )
    distances_m = np.linalg.norm(positions - np.median(windows, -1), axis=1)
    is_outlier = distances_m > max(MIN_OUTLIER_DISTANCE_M, 10 * median_step_m)
    error_messages = [
        f"the pose of {capture.frames[index].name} is {distances_m[index]:.0f} m from the "
        "adjacent poses"
        for index in np.flatnonzero(is_outlier)
    ]
    frames = list(compress(capture.frames, ~is_outlier))
    return replace(capture, frames=frames, skipped=capture.skipped + error_messages)
