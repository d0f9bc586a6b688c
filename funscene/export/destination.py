"""Validates an export's destination, and writes to it atomically."""

import os
import sqlite3
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from funscene.memory.atomic_files import fsync_directory_tree
from funscene.memory.scene_directory import (
    BUILD_OUTPUTS,
    CACHE_DIRECTORY,
    CONVERSATIONS_DIRECTORY,
    EDIT_LOG_FILE,
    NAMED_FRAMES_FILE,
    SCENE_MARKER_FILE,
)
from funscene.scene.errors import RequestError

RESERVED_SCENE_NAMES = {
    *BUILD_OUTPUTS,
    CACHE_DIRECTORY,
    EDIT_LOG_FILE,
    NAMED_FRAMES_FILE,
    CONVERSATIONS_DIRECTORY,
    SCENE_MARKER_FILE,
}


@contextmanager
def stage_output_files(
    paths: Sequence[Path], scene_directory: Path, force: bool, is_bag: bool
) -> Generator[list[Path]]:
    """Yield a temporary path for each of `paths`, and rename them to `paths` on success.

    All `paths` must be in one directory, and must not be files of the scene in `scene_directory`.
    Existing ones are replaced only with `force`, and a directory only if `is_bag` and it is a bag.
    """

    def validate_destinations() -> None:
        for path in paths:
            _validate_destination(path, scene_directory, force, is_bag)

    try:
        validate_destinations()
        with TemporaryDirectory(prefix=".funscene-export-", dir=paths[0].parent) as temporary_name:
            staging_directory = Path(temporary_name, "new")
            staging_directory.mkdir()
            yield [staging_directory / path.name for path in paths]
            fsync_directory_tree(staging_directory)
            validate_destinations()  # A file may have appeared during a slow export.
            for path in reversed(paths):
                if is_bag and os.path.lexists(path):
                    # A rename cannot replace a non-empty directory.
                    path.rename(Path(temporary_name, "old"))
                (staging_directory / path.name).replace(path)
    except (OSError, sqlite3.OperationalError) as error:  # A bag is an SQLite database.
        cause = getattr(error, "strerror", None) or error
        raise RequestError(f"Cannot write {paths[0]}: {cause}.") from error


def _validate_destination(path: Path, scene_directory: Path, force: bool, is_bag: bool) -> None:
    if not path.parent.is_dir():
        raise RequestError(f"The directory {path.parent} does not exist. Create it first.")
    if _is_reserved_scene_path(path, scene_directory):
        raise RequestError(f"{path} belongs to the scene itself. Choose another path.")
    if path.is_dir() and not (is_bag and _is_bag_directory(path)):
        raise RequestError(f"{path} is a directory. Choose a path that does not exist.")
    if path.exists() and not (path.is_dir() or path.is_file()):
        raise RequestError(f"{path} is not a regular file. Choose another path.")
    if os.path.lexists(path) and not force:
        raise RequestError(f"{path} already exists. Choose another, or add --force to replace it.")


def _is_reserved_scene_path(path: Path, scene_directory: Path) -> bool:
    """Follow symlinks, and ignore case because some file systems are case-insensitive."""
    real_path = Path(os.path.realpath(path))
    reserved_paths = (os.path.realpath(scene_directory / name) for name in RESERVED_SCENE_NAMES)
    if any(real_path.is_relative_to(reserved_path) for reserved_path in reserved_paths):
        return True
    return any(
        ancestor.name.lower() in RESERVED_SCENE_NAMES
        and ancestor.parent.is_dir()
        and ancestor.parent.samefile(scene_directory)
        for ancestor in (real_path, *real_path.parents)
    )


def _is_bag_directory(path: Path) -> bool:
    """Return whether `path` contains a ROS 2 bag and nothing else."""
    data_files = [entry for entry in path.iterdir() if entry.name != "metadata.yaml"]
    has_metadata = (path / "metadata.yaml").is_file()
    return has_metadata and all(file.suffix == ".db3" and file.is_file() for file in data_files)
