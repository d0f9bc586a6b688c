"""The edit log, `edits.jsonl`: an append-only log of user-asserted and robot-verified edits.

This module reads and writes the file. `funscene.store.edit_replay` applies it to a graph.
"""

from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from funscene.memory.atomic_files import write_atomically
from funscene.memory.scene_directory import EDIT_LOG_FILE
from funscene.scene.edits import Edit
from funscene.scene.errors import SceneError
from funscene.scene.graph import format_validation_error


def read_edit_log(scene_directory: Path) -> list[Edit]:
    """Return all entries of the edit log, oldest first, including undone edits and undo entries.

    A missing file is an empty log. An invalid line raises `SceneError`.
    """
    path = scene_directory / EDIT_LOG_FILE
    edits = []
    for line_number, line in enumerate(_read_log_text(path).split("\n"), 1):
        if not line.strip():
            continue
        try:
            edits.append(Edit.model_validate_json(line))
        except ValidationError as error:
            raise SceneError(
                f"Line {line_number} of the edit log {path} is not a valid edit:\n"
                f"{format_validation_error(error)}\nCorrect or delete that line."
            ) from error
    return edits


def append_to_edit_log(scene_directory: Path, edits: Sequence[Edit]) -> None:
    """Append `edits` to the edit log. The caller must hold `lock_scene`.

    The file is replaced atomically, so that readers never see a partial line.
    """
    path = scene_directory / EDIT_LOG_FILE
    lines = [edit.model_dump_json(exclude_none=True) for edit in edits]
    if existing_text := _read_log_text(path).rstrip():
        lines.insert(0, existing_text)
    write_atomically(path, "\n".join(lines) + "\n")


def _read_log_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except FileNotFoundError, NotADirectoryError:
        return ""
    except UnicodeError as error:
        raise SceneError(f"The edit log {path} is not UTF-8 text. Save it as UTF-8.") from error
