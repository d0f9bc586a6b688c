"""Reader for 7-Scenes and 3DMatch.

camera-intrinsics.txt           3x3
[seq-01/]frame-N.color.jpg      or .png
[seq-01/]frame-N.depth.png      uint16 millimetres, registered to the colour
[seq-01/]frame-N.pose.txt       4x4 camera-to-world, OpenCV axes
"""

from functools import partial
from typing import NamedTuple

from funscene.capture.capture import Capture, FrameSource, gather, paired
from funscene.capture.files import by_stem, read_depth_m, read_rgb
from funscene.capture.given import INTRINSICS_FILE_NAMES, given_lens
from funscene.capture.lens import Lens
from funscene.capture.poses import read_pose
from funscene.capture.tree import File, Folder, compute_natural_sort_key
from funscene.scene.errors import CaptureError
from funscene.scene.settings import CaptureOptions

LAYOUT = "7-scenes"
SUFFIX_PATTERNS = {"color": "jpe?g|png", "depth": "png", "pose": "txt"}  # by file type


class _FrameEntry(NamedTuple):
    name: str
    key: object
    files: dict[str, dict[object, File]]  # of the sequence, by file type and frame key
    lens: Lens


def recognises(directory: Folder) -> bool:
    """Match frame files in `directory` or in its `seq-*` subdirectories."""
    return bool(_find_sequences(directory))


def read(directory: Folder, options: CaptureOptions) -> Capture:
    """Read all sequences in `directory` as one capture."""
    entries = []
    for sequence in _find_sequences(directory):
        # The sequences of one room share the intrinsics file in their parent directory.
        directories = [sequence, sequence.parent] if _has_sequence_name(sequence) else [sequence]
        if (lens := given_lens(options, *directories)) is None:
            raise CaptureError(
                f"{sequence.place} has no {INTRINSICS_FILE_NAMES[0]}. Add it, with the colour "
                "camera's 3x3 matrix, or pass --intrinsics FX,FY,CX,CY."
            )
        files = {
            file_type: by_stem(sequence.files(rf"frame-\d+\.{file_type}\.({suffix_pattern})"))
            for file_type, suffix_pattern in SUFFIX_PATTERNS.items()
        }
        # A frame that has any of its files is listed, so that an incomplete one is reported.
        any_file_by_key = files["pose"] | files["depth"] | files["color"]
        prefix = "" if sequence is directory else f"{sequence.name}/"
        for key, file in sorted(
            any_file_by_key.items(), key=lambda item: compute_natural_sort_key(item[1].name)
        ):
            entries.append(_FrameEntry(prefix + file.name.partition(".")[0], key, files, lens))
    return Capture(*gather(entries, _create_frame))


def _create_frame(entry: _FrameEntry) -> FrameSource:
    color_file, depth_file, pose_file = (
        paired(entry.files[file_type], entry.key, entry.name, file_type)
        for file_type in ("color", "depth", "pose")
    )
    return FrameSource(
        entry.name,
        entry.lens,
        read_pose(pose_file),
        partial(read_rgb, color_file),
        partial(read_depth_m, depth_file),
    )


def _find_sequences(directory: Folder) -> list[Folder]:
    candidates = [directory, *filter(_has_sequence_name, directory.list_subdirectories())]
    frame_pattern = r"frame-\d+\.(color|depth|pose)\.\w+"
    return [candidate for candidate in candidates if candidate.has_file(frame_pattern)]


def _has_sequence_name(directory: Folder) -> bool:
    return directory.name.lower().startswith("seq-")
