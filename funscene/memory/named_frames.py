"""`frames.json`: a scene's named coordinate frames, such as a robot's `map`."""

import json
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from funscene.memory.atomic_files import write_atomically
from funscene.memory.scene_directory import NAMED_FRAMES_FILE, lock_scene
from funscene.scene.edits import Anchor
from funscene.scene.errors import SceneError

type MatrixRow = tuple[float, float, float, float]


class Alignment(BaseModel, allow_inf_nan=False):
    """The rigid transform from the capture's world frame to a named frame."""

    matrix: tuple[MatrixRow, MatrixRow, MatrixRow, MatrixRow]  # Homogeneous, in meters.
    method: str  # "matrix", "pairs" or "cloud".
    error_m: float | None = None  # The maximum residual for "pairs"; the inlier RMSE for "cloud".
    # Nodes at the time of the alignment. If they no longer match, the scene is of another scan.
    anchors: list[Anchor] = []


_ALIGNMENTS_ADAPTER = TypeAdapter(dict[str, Alignment])


def read_alignments(scene_directory: Path) -> dict[str, Alignment]:
    """Return the stored alignments by frame name, or {} if the file is missing."""
    path = scene_directory / NAMED_FRAMES_FILE
    try:
        return _ALIGNMENTS_ADAPTER.validate_python(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return {}
    except (ValueError, ValidationError, RecursionError) as error:
        raise SceneError(f"{path} is damaged. Delete it, and run: funscene align") from error


def save_alignment(scene_directory: Path, frame_name: str, alignment: Alignment) -> None:
    """Store `alignment` as `frame_name`, replacing any alignment of that name."""
    with lock_scene(scene_directory):
        alignments = read_alignments(scene_directory) | {frame_name: alignment}
        text = _ALIGNMENTS_ADAPTER.dump_json(alignments, indent=1).decode() + "\n"
        write_atomically(scene_directory / NAMED_FRAMES_FILE, text)
