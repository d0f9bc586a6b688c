"""Intrinsics lookup for the dataset formats in which intrinsics are optional."""

from funscene.capture.files import read_json
from funscene.capture.lens import Lens, read_lens
from funscene.capture.tree import Folder
from funscene.scene.settings import CaptureOptions

PRIMESENSE_LENS = Lens(525, 525, 319.5, 239.5, (640, 480))
ASSUMED_INTRINSICS_WARNING = (
    "The capture has no intrinsics, so those of a PrimeSense camera are assumed. "
    "Override them with --intrinsics FX,FY,CX,CY."
)
INTRINSICS_FILE_NAMES = ("camera-intrinsics.txt", "intrinsics.txt")


def given_lens(options: CaptureOptions, *directories: Folder) -> Lens | None:
    """Return `options.intrinsics`, or else the first intrinsics in `directories`, or else None.

    Each directory is searched for a matrix in a text file, then for Open3D's JSON format.
    """
    if options.intrinsics:
        return Lens.of(options.intrinsics)
    for directory in directories:
        if file := directory.find_file(*INTRINSICS_FILE_NAMES):
            return read_lens(file)
        for file in directory.files(r".*(intrinsic|camera).*\.json"):
            with file.wrap_parse_errors("intrinsics"):
                if "intrinsic_matrix" in (fields := read_json(file)):
                    fx, _, _, _, fy, _, cx, cy, _ = fields["intrinsic_matrix"]  # column-major
                    return Lens.of((fx, fy, cx, cy), (fields["width"], fields["height"]))
    return None
